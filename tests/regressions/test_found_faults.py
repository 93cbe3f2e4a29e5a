"""One program for each kind of fault that fuzzing or real inputs brought to light."""

import re

import numpy as np
import pytest
from support import bufferized, checked, function, main

from bufferize import Options, bufferize
from bufferize.check import check
from bufferize.extract.greedy import Greedy
from bufferize.inspection import list_rules
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.research.bench import Bench
from ir_bridge.execute import monitor


def test_a_copy_never_overlaps_even_if_nobody_reads_it():
    checked(
        main(
            "(%a: !v, %n: index) -> !v",
            "%s = tensor.extract_slice %a[0] [8] [2] : !v to !h",
            "%c = bufferization.alloc_tensor() copy(%s) : !h",
            "%f = linalg.fill ins(%f1 : f32) outs(%c : !h) -> !h",
            "%r = tensor.insert_slice %f into %a[%n] [8] [1] : !h into !v",
            "return %r : !v",
        ),
        inputs={1: "3"},
    )


def test_parallel_insertions_that_swap_two_tiles_keep_both():
    outcome = checked(
        main(
            "(%a: !v, %b: !v) -> (!v, !v)",
            "%r:2 = scf.forall (%i) in (16) shared_outs(%x = %a, %y = %b) -> (!v, !v) {",
            "  %p = tensor.extract_slice %x[%i] [1] [1] : !v to tensor<1xf32>",
            "  %q = tensor.extract_slice %y[%i] [1] [1] : !v to tensor<1xf32>",
            "  scf.forall.in_parallel {",
            "    tensor.parallel_insert_slice %p into %y[%i] [1] [1] : tensor<1xf32> into !v",
            "    tensor.parallel_insert_slice %q into %x[%i] [1] [1] : tensor<1xf32> into !v",
            "  }",
            "}",
            "return %r#0, %r#1 : !v, !v",
        )
    )
    assert outcome.copied == 3 * 64


def test_a_loop_of_one_trip_knows_its_variable():
    outcome = checked(
        main(
            "(%a: !v) -> !v",
            "%r = scf.forall (%i) in (1) shared_outs(%o = %a) -> !v {",
            "  scf.forall.in_parallel { tensor.parallel_insert_slice %o into %o[%i] [16] [1] : !v into !v }",
            "}",
            "return %r : !v",
        )
    )
    assert (outcome.copied, outcome.allocations) == (0, 0)


def test_of_two_unknown_sizes_the_slice_is_copied_and_not_the_whole():
    source = main(
        "(%a: !d WRITABLE, %from: index, %to: index, %n: index) -> !d",
        "%s = tensor.extract_slice %a[%from] [%n] [1] : !d to !d",
        "%r = tensor.insert_slice %s into %a[%to] [%n] [1] : !d into !d",
        "return %r : !d",
    )
    assert checked(source, inputs={0: "100", 1: "1", 2: "2", 3: "4"}).copied == 2 * 16


def test_a_structured_op_without_results_runs_for_its_effect():
    source = main(
        "(%a: tensor<4xi1>)",
        'linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%a : tensor<4xi1>) {',
        '^bb0(%x: i1): cf.assert %x, "must hold"',
        "  linalg.yield }",
        "return",
    )
    assert re.search(r"linalg.generic .* ins\(%arg0 : memref<4xi1>\)", bufferized(source).output)


def test_a_window_that_drops_some_of_its_unit_axes_under_dynamic_strides():
    source = main(
        "(%a: tensor<?x?x?x?xf32>, %p: tensor<2x1xf32>, %i: index) -> tensor<?x?x?x?xf32>",
        "%r = tensor.insert_slice %p into %a[%i, %i, %i, %i] [1, 2, 1, 1] [1, 1, 1, 1] : tensor<2x1xf32> into tensor<?x?x?x?xf32>",
        "return %r : tensor<?x?x?x?xf32>",
    )
    assert checked(source, inputs={0: "3x4x3x2", 2: "1"}).copied == 8


def test_a_tensor_from_a_memref_without_restrict_is_a_snapshot():
    source = main(
        "(%m: memref<16xf32>) -> f32",
        "%t = bufferization.to_tensor %m : memref<16xf32> to !v",
        "memref.store %f7, %m[%c0] : memref<16xf32>",
        "%x = tensor.extract %t[%c0] : !v",
        "return %x : f32",
    )
    assert monitor(bufferized(source).output, [np.ones(16, np.float32)]).results == [1]


def test_a_buffer_that_the_program_carries_on_is_not_reused_by_the_next_iteration():
    source = main(
        "(%m: memref<16xf32>) -> f32",
        "%r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%old = %m, %sum = %f0) -> (memref<16xf32>, f32) {",
        "  %next = arith.addf %sum, %f1 : f32",
        "  %t = tensor.splat %next : !v",
        "  %b = bufferization.to_buffer %t read_only : !v to memref<16xf32>",
        "  %x = memref.load %old[%c0] : memref<16xf32>",
        "  %total = arith.addf %next, %x : f32",
        "  scf.yield %b, %total : memref<16xf32>, f32",
        "}",
        "return %r#1 : f32",
    )
    report = monitor(bufferized(source).output, [np.zeros(16, np.float32)])
    assert (report.faults, report.results) == ([], [6])


def test_an_insertion_over_the_whole_destination_does_not_read_it():
    source = main(
        "(%a: !v READ_ONLY, %m: !m, %n: index) -> !m",
        "%whole = tensor.insert_slice %a into %a[0] [16] [1] : !v into !v",
        "%piece = tensor.cast %whole : !v to !d",
        "%r = tensor.insert_slice %piece into %m[1, 0] [1, %n] [1, 1] : !d into !m",
        "return %r : !m",
    )
    assert checked(source, inputs={2: "16"}, without=["equalities"]).copied == 64


def test_a_copy_of_a_memrefs_tensor_survives_a_later_store_to_it():
    source = main(
        "(%m: memref<16xf32>) -> f32",
        "%t = bufferization.to_tensor %m restrict : memref<16xf32> to !v",
        "%e = tensor.empty() : !v",
        "%copy = linalg.copy ins(%t : !v) outs(%e : !v) -> !v",
        "memref.store %f7, %m[%c0] : memref<16xf32>",
        "%x = tensor.extract %copy[%c0] : !v",
        "return %x : f32",
    )
    assert monitor(bufferized(source).output, [np.ones(16, np.float32)]).results == [1]


def test_a_tensor_that_was_stored_to_the_programs_memory_is_not_returned_there():
    source = main(
        "(%a: !v) -> !v",
        "%m = memref.alloca() : memref<16xf32>",
        "%x = arith.addf %a, %a : !v",
        "bufferization.materialize_in_destination %x in restrict writable %m : (!v, memref<16xf32>) -> ()",
        "return %x : !v",
    )
    report = monitor(bufferized(source).output, [np.ones(16, np.float32)])
    assert report.faults == [] and report.results[0].tolist() == [2] * 16


def test_a_frame_around_the_whole_tensor_writes_nothing():
    source = main(
        "(%a: tensor<4x1xi32> READ_ONLY, %b: tensor<1x1xi32> READ_ONLY, %i: index) -> tensor<4x1xi32>",
        "%element = tensor.extract_slice %a[%i, 0] [1, 1] [1, 1] : tensor<4x1xi32> to tensor<i32>",
        "%row = tensor.insert_slice %element into %b[0, 0] [1, 1] [1, 1] : tensor<i32> into tensor<1x1xi32>",
        "%r = tensor.insert_slice %row into %a[%i, 0] [1, 1] [1, 1] : tensor<1x1xi32> into tensor<4x1xi32>",
        "return %r : tensor<4x1xi32>",
    )
    assert checked(source, inputs={2: "2"}).copied == 0


def test_a_function_whose_tensors_are_all_dead_leaves_nothing_to_decide():
    source = main("()", "%t = bufferization.alloc_tensor() : !v", "return")
    assert "alloc" not in bufferized(source, function_boundaries=False).output


def test_an_empty_window_along_a_unit_axis_covers_nothing():
    source = main(
        "(%a: !v WRITABLE, %none: tensor<0xf32>, %i: index) -> f32",
        "%one = tensor.extract_slice %a[%i] [1] [1] : !v to tensor<1xf32>",
        "%doubled = linalg.add ins(%one, %one : tensor<1xf32>, tensor<1xf32>) outs(%one : tensor<1xf32>) -> tensor<1xf32>",
        "%x = tensor.extract %doubled[%c0] : tensor<1xf32>",
        "%same = tensor.insert_slice %none into %one[0] [0] [1] : tensor<0xf32> into tensor<1xf32>",
        "%y = tensor.extract %same[%c0] : tensor<1xf32>",
        "%r = arith.subf %x, %y : f32",
        "return %r : f32",
    )
    assert checked(source, inputs={2: "3"}, without=["order"]).copied == 0


@pytest.mark.parametrize(("source", "aliases"), [("%a", ['"arg 0"'] * 2), ("%new", ['"result 0"'])])
def test_a_result_that_comes_back_from_to_buffer_names_what_it_is_a_view_of(source, aliases):
    ran = checked(
        main(
            "(%a: !v READ_ONLY) -> (!v, !v)",
            "%new = arith.negf %a : !v",
            f"%b = bufferization.to_buffer {source} read_only : !v to memref<16xf32>",
            "%t = bufferization.to_tensor %b restrict : memref<16xf32> to !v",
            f"return {source}, %t : !v, !v",
        )
    )
    assert re.findall(r"may_alias = \[(.*?)]", ran.output) == aliases


def test_a_result_of_an_unknown_op_may_be_a_view_of_its_operand():
    source = main("(%a: !v) -> !v", '%r = "acme.view"(%a) : (!v) -> !v', "return %r : !v")
    output = bufferize(source, Options(allow_unknown_ops=True, unknown_layout="identity")).output
    assert 'may_alias = ["arg 0", "constant"]' in output


def test_a_buffer_that_the_program_writes_in_a_loop_starts_from_the_tensor_each_time():
    source = main(
        "(%a: !v WRITABLE) -> f32",
        "%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %f0) -> f32 {",
        "  %b = bufferization.to_buffer %a : !v to memref<16xf32>",
        "  %x = memref.load %b[%c0] : memref<16xf32>",
        "  memref.store %f7, %b[%c0] : memref<16xf32>",
        "  %next = arith.addf %sum, %x : f32",
        "  scf.yield %next : f32",
        "}",
        "return %r : f32",
    )
    report = monitor(bufferized(source).output, [np.ones(16, np.float32)])
    assert (report.faults, report.results) == ([], [3])


def test_greedy_does_without_a_spare_buffer_that_cannot_take_turns():
    source = main(
        "(%w: !m, %start: !v WRITABLE) -> !v",
        "%zeros = tensor.splat %f0 : !v",
        "%r = scf.for %i = %c0 to %c4 step %c1 iter_args(%x = %start) -> !v {",
        "  %y = linalg.matvec ins(%w, %x : !m, !v) outs(%zeros : !v) -> !v",
        "  scf.yield %y : !v",
        "}",
        "return %r : !v",
    )
    (planned,) = Bench.plan(load(source, "swap", Stages()), Options()).planned.values()
    turns = {option for option in planned.problem.options if option.name in ("release", "unused")}
    assert turns & set(planned.best.solution.chosen.values())
    solution = Greedy(planned.problem, turns).solve()
    check(solution.plan)
    assert not turns & set(solution.chosen.values())


def test_a_callee_that_is_passed_its_result_may_write_a_borrowed_memref():
    callee = """
    func.func private @double(%x: tensor<16xf32>, %m: memref<16xf32>) -> tensor<16xf32> {
      %e = bufferization.alloc_tensor() : tensor<16xf32>
      %c = linalg.copy ins(%x : tensor<16xf32>) outs(%e : tensor<16xf32>) -> tensor<16xf32>
      %one = arith.constant 1.0 : f32
      linalg.fill ins(%one : f32) outs(%m : memref<16xf32>)
      %y = linalg.add ins(%c, %c : tensor<16xf32>, tensor<16xf32>) outs(%e : tensor<16xf32>) -> tensor<16xf32>
      return %y : tensor<16xf32>
    }
    """
    caller = main(
        "(%from: memref<16xf32>, %all: tensor<32xf32> WRITABLE) -> tensor<32xf32>",
        "%x = bufferization.to_tensor %from restrict : memref<16xf32> to !v",
        "%y = func.call @double(%x, %from) : (!v, memref<16xf32>) -> !v",
        "%r = tensor.insert_slice %y into %all[0] [16] [1] : !v into tensor<32xf32>",
        "return %r : tensor<32xf32>",
    )
    checked(caller + callee)


def test_a_copy_around_a_window_needs_all_of_a_broadcast():
    source = main(
        "(%a: tensor<1xf32>) -> tensor<2xf32>",
        "%e = tensor.empty() : tensor<1xf32>",
        "%sum = linalg.add ins(%a, %a : tensor<1xf32>, tensor<1xf32>) outs(%e : tensor<1xf32>) -> tensor<1xf32>",
        "%twice = tensor.extract_slice %sum[0] [2] [0] : tensor<1xf32> to tensor<2xf32>",
        "%piece = linalg.exp ins(%sum : tensor<1xf32>) outs(%sum : tensor<1xf32>) -> tensor<1xf32>",
        "%r = tensor.insert_slice %piece into %twice[0] [1] [1] : tensor<1xf32> into tensor<2xf32>",
        "return %r : tensor<2xf32>",
    )
    checked(source, rewrite="none")


def test_a_store_whose_piece_is_there_already_changes_nothing():
    source = main(
        "() -> f32",
        "%k = arith.constant dense<4.0> : !v",
        "%x = tensor.insert %f1 into %k[%c0] : !v",
        "%m = memref.alloc() : memref<16xf32>",
        "bufferization.materialize_in_destination %x in writable %m : (!v, memref<16xf32>) -> ()",
        "%y = tensor.insert %f0 into %x[%c1] : !v",
        "bufferization.materialize_in_destination %y in restrict writable %m : (!v, memref<16xf32>) -> ()",
        "%r = memref.load %m[%c0] : memref<16xf32>",
        "memref.dealloc %m : memref<16xf32>",
        "return %r : f32",
    )
    checked(source)


def test_a_declared_reduction_of_one_element_is_not_fused_into_parallel_loops():
    source = main(
        "(%a: !v) -> !v",
        "%sum = linalg.generic {",
        '  indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["reduction"]',
        "} ins(%a : !v) outs(%a : !v) {",
        "^bb0(%x: f32, %y: f32):",
        "  %z = arith.addf %x, %y : f32",
        "  linalg.yield %z : f32",
        "} -> !v",
        "%e = tensor.empty() : !v",
        "%r = linalg.exp ins(%sum : !v) outs(%e : !v) -> !v",
        "return %r : !v",
    )
    assert '"reduction"' in checked(source, rewrite="fuse").output


def test_no_update_is_undone_inside_the_loop_that_a_scatter_stands_for():
    source = main("""(%a: tensor<2x2xi1> READ_ONLY, %flag: i1) -> (tensor<4xi1>, i1)
        %flat = tensor.collapse_shape %a [[0, 1]] : tensor<2x2xi1> into tensor<4xi1>
        %changed = tensor.insert %flag into %a[%c0, %c0] : tensor<2x2xi1>
        %where = arith.constant dense<[[2], [1]]> : tensor<2x1xindex>
        %row = tensor.extract_slice %changed[1, 0] [1, 2] [1, 1] : tensor<2x2xi1> to tensor<2xi1>
        %r = tensor.scatter %row into %flat[%where] scatter_dims([0]) unique : (tensor<2xi1>, tensor<4xi1>, tensor<2x1xindex>) -> tensor<4xi1>
        %old = tensor.extract %a[%c0, %c0] : tensor<2x2xi1>
        return %r, %old : tensor<4xi1>, i1""")
    assert checked(source).statistics.rules_fired.keys() & {rule.name for rule in list_rules() if "undo" in rule.file}


def test_shared_storage_does_not_expose_a_loop_result_to_stores_that_restrict_rules_out():
    source = main("""(%a: !v READ_ONLY, %rows: memref<4x16xf32>, %other: memref<4xf32>) -> (!v, f32)
        %first = math.absf %a : !v
        %second = arith.addf %first, %a : !v
        %x = tensor.extract %first[%c0] : !v
        %table = bufferization.to_tensor %rows restrict : memref<4x16xf32> to tensor<4x16xf32>
        %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%row = %second) -> !v {
          %next = tensor.extract_slice %table[%i, 0] [1, 16] [1, 1] : tensor<4x16xf32> to !v
          scf.yield %next : !v
        }
        memref.store %f0, %other[%c0] : memref<4xf32>
        return %last, %x : !v, f32""")
    assert checked(source).statistics.allocations == 1


def test_a_result_with_a_dynamic_size_of_one_can_be_written():
    callee = function(
        "private @f(%x: tensor<?x7xf32> READ_ONLY) -> tensor<?x7x1xf32>",
        "%t = arith.negf %x : tensor<?x7xf32>",
        "%e = tensor.empty(%c1) : tensor<?x7x1xf32>",
        "%v = linalg.broadcast ins(%t : tensor<?x7xf32>) outs(%e : tensor<?x7x1xf32>) dimensions = [2]",
        "return %v : tensor<?x7x1xf32>",
    )
    caller = main(
        "(%a: tensor<?x7xf32> READ_ONLY, %n: index) -> f32",
        "%v = func.call @f(%a) : (tensor<?x7xf32>) -> tensor<?x7x1xf32>",
        "%u = tensor.insert %f1 into %v[%c0, %c1, %c0] : tensor<?x7x1xf32>",
        "%y = tensor.extract %u[%c0, %n, %c0] : tensor<?x7x1xf32>",
        "return %y : f32",
    )
    assert checked(callee + caller, inputs={0: "1x7", 1: "1"}, rewrite="none").allocations == 1


def test_a_copy_of_a_memrefs_tensor_may_get_a_later_piece_early():
    outcome = checked(
        main(
            "(%m: memref<16xf32>, %x: !h READ_ONLY, %y: !h READ_ONLY) -> !v",
            "%t = bufferization.to_tensor %m restrict : memref<16xf32> to !v",
            "%r, %other = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %t, %q = %t) -> (!v, !v) {",
            "  scf.yield %q, %p : !v, !v",
            "}",
            "%late = arith.negf %x : !h",
            "%s = tensor.extract_slice %y[0] [4] [1] : !h to tensor<4xf32>",
            "%one = tensor.insert_slice %s into %r[0] [4] [1] : tensor<4xf32> into !v",
            "%two = tensor.insert_slice %late into %one[8] [8] [1] : !h into !v",
            "return %two : !v",
        ),
        rewrite="none",
    )
    assert outcome.copied <= 64 + 16  # Without the late piece.


def test_two_results_that_are_one_arena_are_marked_as_aliases():
    outcome = checked(
        main(
            "(%a: tensor<16xi32> READ_ONLY) -> (!v, !v)",
            "%i = arith.muli %a, %a : tensor<16xi32>",
            "%r = arith.sitofp %i : tensor<16xi32> to !v",
            "return %r, %r : !v, !v",
        )
    )
    assert outcome.peak == 64 and 'bufferize.may_alias = ["result 0"]' in outcome.output
