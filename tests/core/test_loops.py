"""Loops that carry tensors: sequential, parallel, and made of branches."""

import pytest
from support import MATRIX, ROW, checked, main

TRIPS = pytest.mark.parametrize("trips", ["0", "1", "4"])


def test_affine_loop_updates_its_tensor_in_place():
    source = main("""(%a: !v WRITABLE) -> !v
        %r = affine.for %i = 2 to 16 step 2 iter_args(%t = %a) -> !v {
          %back = affine.apply affine_map<(i) -> (i - 2)>(%i)
          %x = tensor.extract %t[%back] : !v
          %y = arith.mulf %x, %f2 : f32
          %next = tensor.insert %y into %t[%i] : !v
          affine.yield %next : !v
        }
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


@TRIPS
def test_loop_of_branches_overwrites_its_argument(trips):
    source = main("""(%n: index, %a: !v WRITABLE, %gain: !v) -> !v
        cf.br ^test(%n, %a : index, !v)
      ^test(%left: index, %t: !v):
        %done = arith.cmpi eq, %left, %c0 : index
        cf.cond_br %done, ^exit(%t : !v), ^step
      ^step:
        %next = arith.mulf %t, %gain : !v
        %fewer = arith.subi %left, %c1 : index
        cf.br ^test(%fewer, %next : index, !v)
      ^exit(%r: !v):
        return %r : !v""")
    ran = checked(source, {0: trips})
    assert (ran.copied, ran.peak) == (0, 0)


def test_tensor_from_outside_is_copied_straight_into_each_column():
    source = main("""(%w: !m, %xs: !m, %bias: !v) -> !m
        %e = tensor.empty() : !m
        %r = scf.for %j = %c0 to %c16 step %c1 iter_args(%t = %e) -> !m {
          %x = tensor.extract_slice %xs[%j, 0] [1, 16] [1, 1] : !m to !v
          %y = linalg.vecmat ins(%x, %w : !v, !m) outs(%bias : !v) -> !v
          %next = tensor.insert_slice %y into %t[0, %j] [16, 1] [1, 1] : !v into !m
          scf.yield %next : !m
        }
        return %r : !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (16 * ROW, MATRIX)


@TRIPS
def test_loop_rotates_three_buffers(trips):
    source = main("""(%n: index, %a: !v WRITABLE, %b: !v WRITABLE, %c: !v WRITABLE) -> (!v, !v)
        %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b, %z = %c) -> (!v, !v, !v) {
          %new = linalg.sub ins(%x, %z : !v, !v) outs(%x : !v) -> !v
          scf.yield %y, %z, %new : !v, !v, !v
        }
        return %r#2, %r#0 : !v, !v""")
    ran = checked(source, {0: trips})
    assert (ran.copied, ran.peak) == (0, 0)


@TRIPS
def test_loop_that_yields_an_outer_tensor_is_read_before_that_is_updated(trips):
    source = main("""(%n: index, %a: !v, %outer: !v WRITABLE) -> (!v, f32)
        %last = scf.for %i = %c0 to %n step %c2 iter_args(%t = %a) -> !v {
          scf.yield %outer : !v
        }
        %doubled = linalg.add ins(%outer, %outer : !v, !v) outs(%outer : !v) -> !v
        %x = tensor.extract %last[%c9] : !v
        return %doubled, %x : !v, f32""")
    ran = checked(source, {0: trips})
    assert (ran.copied, ran.peak) == (0, 0)


def test_old_value_that_is_needed_after_its_update_takes_turns_with_one_buffer():
    source = main("""(%samples: !m, %low: !v WRITABLE, %total: !v WRITABLE) -> (!v, !v)
        %r:2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%least = %low, %drops = %total) -> (!v, !v) {
          %x = tensor.extract_slice %samples[%i, 0] [1, 16] [1, 1] : !m to !v
          %lower = linalg.min ins(%least, %x : !v, !v) outs(%least : !v) -> !v
          %drop = arith.subf %least, %lower : !v
          %square = arith.mulf %drop, %drop : !v
          %sum = linalg.add ins(%drops, %square : !v, !v) outs(%drops : !v) -> !v
          scf.yield %lower, %sum : !v, !v
        }
        return %r#0, %r#1 : !v, !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


def test_best_so_far_trades_buffers_with_each_better_candidate():
    source = main("""(%candidates: !m, %first: !v WRITABLE) -> !v
        %r = scf.for %i = %c0 to %c16 step %c1 iter_args(%best = %first) -> !v {
          %row = tensor.extract_slice %candidates[%i, 0] [1, 16] [1, 1] : !m to !v
          %candidate = arith.negf %row : !v
          %new = tensor.extract %candidate[%c7] : !v
          %old = tensor.extract %best[%c7] : !v
          %is_worse = arith.cmpf oge, %new, %old : f32
          %next = scf.if %is_worse -> !v {
            scf.yield %best : !v
          } else {
            scf.yield %candidate : !v
          }
          scf.yield %next : !v
        }
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


@pytest.mark.parametrize(("step", "is_in_place"), [(4, True), (3, False)])
def test_tiles_of_the_init_are_updated_in_place_unless_they_overlap(step, is_in_place):
    tile = "tensor<16x4xf32>"
    source = main(f"""(%w: !m, %x: {tile}, %start: !m WRITABLE) -> !m
        %r = scf.for %j = %c0 to %c13 step %c{step} iter_args(%t = %start) -> !m {{
          %old = tensor.extract_slice %start[0, %j] [16, 4] [1, 1] : !m to {tile}
          %new = linalg.matmul ins(%w, %x : !m, {tile}) outs(%old : {tile}) -> {tile}
          %next = tensor.insert_slice %new into %t[0, %j] [16, 4] [1, 1] : {tile} into !m
          scf.yield %next : !m
        }}
        return %r : !m""")
    ran = checked(source)
    assert ((ran.copied, ran.peak) == (0, 0)) == is_in_place


def test_vector_that_is_written_aside_goes_back_where_it_was_read():
    source = main("""(%rows: !m, %start: !v WRITABLE) -> !v
        %aside = tensor.empty() : !v
        %r = scf.for %i = %c1 to %c6 step %c1 iter_args(%product = %start) -> !v {
          %x = vector.transfer_read %rows[%i, %c0], %f0 {in_bounds = [true]} : !m, vector<16xf32>
          %old = vector.transfer_read %product[%c0], %f0 {in_bounds = [true]} : !v, vector<16xf32>
          %new = arith.mulf %x, %old : vector<16xf32>
          %next = vector.transfer_write %new, %aside[%c0] {in_bounds = [true]} : vector<16xf32>, !v
          scf.yield %next : !v
        }
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


@TRIPS
def test_while_loop_whose_condition_computes_a_new_tensor_alternates_two_buffers(trips):
    source = main("""(%n: index, %w: !m, %start: !v WRITABLE) -> !v
        %zeros = tensor.splat %f0 : !v
        %r:2 = scf.while (%x = %start, %i = %c0) : (!v, index) -> (!v, index) {
          %y = linalg.vecmat ins(%x, %w : !v, !m) outs(%zeros : !v) -> !v
          %more = arith.cmpi ult, %i, %n : index
          scf.condition(%more) %y, %i : !v, index
        } do {
        ^bb0(%y: !v, %i: index):
          %j = arith.addi %i, %c1 : index
          scf.yield %y, %j : !v, index
        }
        return %r#0 : !v""")
    ran = checked(source, {0: trips})
    assert (ran.copied, ran.peak) == (0, ROW)


@TRIPS
def test_while_loop_whose_regions_carry_different_types(trips):
    source = main("""(%n: index, %start: !v WRITABLE) -> tensor<16xf64>
        %r:2 = scf.while (%i = %c0, %x = %start) : (index, !v) -> (tensor<16xf64>, index) {
          %wide = arith.extf %x : !v to tensor<16xf64>
          %more = arith.cmpi ult, %i, %n : index
          scf.condition(%more) %wide, %i : tensor<16xf64>, index
        } do {
        ^bb0(%wide: tensor<16xf64>, %i: index):
          %square = arith.mulf %wide, %wide : tensor<16xf64>
          %narrow = arith.truncf %square : tensor<16xf64> to !v
          %j = arith.addi %i, %c1 : index
          scf.yield %j, %narrow : index, !v
        }
        return %r#0 : tensor<16xf64>""")
    assert checked(source, {0: trips}).copied == 0


@TRIPS
def test_carried_tensor_that_grows_is_freed_as_it_is_replaced(trips):
    source = main("""(%n: index, %start: !d READ_ONLY) -> !d
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %start) -> !d {
          %negated = arith.negf %t : !d
          %next = tensor.concat dim(0) %t, %negated : (!d, !d) -> !d
          scf.yield %next : !d
        }
        return %r : !d""")
    assert checked(source, {0: trips, 1: "16"}).peak <= 2 * ROW * 2 ** int(trips)


def test_scratch_of_nested_loops_is_allocated_once():
    source = main("""(%w: !m, %start: !v WRITABLE) -> !v
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%outer = %start) -> !v {
          %s = scf.for %j = %c0 to %c2 step %c1 iter_args(%x = %outer) -> !v {
            %zeros = tensor.splat %f0 : !v
            %y = linalg.matvec ins(%w, %x : !m, !v) outs(%zeros : !v) -> !v
            %next = arith.addf %x, %y : !v
            scf.yield %next : !v
          }
          scf.yield %s : !v
        }
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.allocations) == (0, 1)


def test_tensor_from_outside_survives_until_the_last_iteration():
    source = main("""(%w: !m, %bias: !v WRITABLE) -> f32
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %f0) -> f32 {
          %row = tensor.extract_slice %w[%i, 0] [1, 16] [1, 1] : !m to !v
          %y = linalg.matvec ins(%w, %row : !m, !v) outs(%bias : !v) -> !v
          %x = tensor.extract %y[%i] : !v
          %next = arith.addf %sum, %x : f32
          scf.yield %next : f32
        }
        return %r : f32""")
    ran = checked(source)
    assert (ran.copied, ran.statistics.copied_bytes, ran.allocations) == (3 * ROW, 3 * ROW, 1)


@TRIPS
def test_carried_buffer_may_be_a_strided_view_at_first(trips):
    source = main("""(%n: index, %a: !m READ_ONLY) -> f32
        %column = tensor.extract_slice %a[0, 5] [16, 1] [1, 1] : !m to !v
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %column) -> !v {
          %row = tensor.extract_slice %a[%i, 0] [1, 16] [1, 1] : !m to !v
          scf.yield %row : !v
        }
        %x = tensor.extract %r[%c2] : !v
        return %x : f32""")
    ran = checked(source, {0: trips})
    assert (ran.copied, ran.peak) == (0, 0)


def test_iterations_of_a_forall_fill_scratch_of_their_own():
    source = main("""(%w: !m, %out: !v WRITABLE) -> !v
        %ones = tensor.splat %f1 : !v
        %r = scf.forall (%i) in (16) shared_outs(%shared = %out) -> !v {
          %row = tensor.extract_slice %w[%i, 0] [1, 16] [1, 1] : !m to !v
          %y = linalg.vecmat ins(%row, %w : !v, !m) outs(%ones : !v) -> !v
          %diagonal = tensor.extract %y[%i] : !v
          %piece = tensor.from_elements %diagonal : tensor<1xf32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %piece into %shared[%i] [1] [1] : tensor<1xf32> into !v
          }
        }
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


def test_forall_that_reads_the_tiles_of_other_iterations_does_not_race():
    source = main("""(%a: !m WRITABLE) -> !m
        %r = scf.forall (%i) in (16) shared_outs(%shared = %a) -> !m {
          %column = tensor.extract_slice %a[0, %i] [16, 1] [1, 1] : !m to !v
          %row = arith.negf %column : !v
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %row into %shared[%i, 0] [1, 16] [1, 1] : !v into !m
          }
        }
        return %r : !m""")
    ran = checked(source)
    assert ran.peak == MATRIX


def test_iterations_of_a_parallel_loop_share_no_scratch():
    source = main("""(%a: !v WRITABLE) -> f32
        %r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%f0) -> f32 {
          %marked = tensor.insert %f9 into %a[%i] : !v
          %x = tensor.extract %marked[%c1] : !v
          scf.reduce(%x : f32) {
          ^bb0(%left: f32, %right: f32):
            %sum = arith.addf %left, %right : f32
            scf.reduce.return %sum : f32
          }
        }
        return %r : f32""")
    ran = checked(source)
    assert ran.allocations == 4
