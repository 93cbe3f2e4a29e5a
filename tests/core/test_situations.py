"""Straight-line situations that trouble bufferizers. Each must come out with the fewest copies and the lowest peak."""

from support import HALF, MATRIX, ROW, checked, main


def test_body_that_captures_its_destination_gets_a_new_buffer():
    source = main("""(%a: !v WRITABLE) -> !v
        %rotated = linalg.map outs(%a : !v) (%old: f32) {
          %i = linalg.index 0 : index
          %j = affine.apply affine_map<(i) -> ((i + 5) mod 16)>(%i)
          %x = tensor.extract %a[%j] : !v
          linalg.yield %x : f32
        }
        return %rotated : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


def test_strided_slice_is_flattened_without_a_copy():
    source = main("""(%a: tensor<4x6x3xf32>, %scale: tensor<24xf32>) -> tensor<24xf32>
        %inner = tensor.extract_slice %a[0, 2, 1] [4, 3, 2] [1, 1, 1] : tensor<4x6x3xf32> to tensor<4x3x2xf32>
        %flat = tensor.collapse_shape %inner [[0, 1, 2]] : tensor<4x3x2xf32> into tensor<24xf32>
        %r = arith.mulf %scale, %flat : tensor<24xf32>
        return %r : tensor<24xf32>""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 96)


def test_pieces_of_a_concat_are_computed_in_their_windows():
    source = main("""(%a: !m) -> tensor<16x48xf32>
        %p = math.absf %a : !m
        %q = arith.mulf %p, %a : !m
        %r = arith.subf %q, %p : !m
        %all = tensor.concat dim(1) %r, %p, %q : (!m, !m, !m) -> tensor<16x48xf32>
        return %all : tensor<16x48xf32>""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 3 * MATRIX)


def test_splat_constant_is_filled_and_only_another_constant_is_copied():
    source = main("""(%a: tensor<4x16xf32>, %x: !v) -> (tensor<4xf32>, tensor<4xf32>)
        %ones = arith.constant dense<1.0> : tensor<4xf32>
        %ramp = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
        %p = linalg.matvec ins(%a, %x : tensor<4x16xf32>, !v) outs(%ramp : tensor<4xf32>) -> tensor<4xf32>
        %q = linalg.reduce { arith.addf } ins(%a : tensor<4x16xf32>) outs(%ones : tensor<4xf32>) dimensions = [1]
        return %p, %q : tensor<4xf32>, tensor<4xf32>""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (16, 32)


def test_output_map_that_skips_elements_keeps_the_fill():
    source = main("""(%a: !h) -> (!v, !v)
        %sevens = tensor.splat %f7 : !v
        %spread = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i + 1)>], iterator_types = ["parallel"]}
            ins(%a : !h) outs(%sevens : !v) {
        ^bb0(%x: f32, %old: f32):
          linalg.yield %x : f32
        } -> !v
        return %spread, %sevens : !v, !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 2 * ROW)


def test_generate_body_starts_each_element_from_a_clean_fill():
    source = main("""(%a: !v) -> !v
        %ones = tensor.splat %f1 : !v
        %r = tensor.generate {
        ^bb0(%i: index):
          %x = tensor.extract %a[%i] : !v
          %marked = tensor.insert %x into %ones[%i] : !v
          %third = tensor.extract %marked[%c3] : !v
          tensor.yield %third : f32
        } : !v
        return %r : !v""")
    ran = checked(source)
    assert ran.copied == 0
    assert ran.peak <= 2 * ROW


def test_old_cache_is_read_before_its_new_column_is_computed_in_place():
    source = main("""(%cache: !m WRITABLE, %token: !v, %at: index) -> (!v, !m)
        %key = arith.mulf %token, %token : !v
        %updated = tensor.insert_slice %key into %cache[0, %at] [16, 1] [1, 1] : !v into !m
        %zeros = tensor.splat %f0 : !v
        %scores = linalg.vecmat ins(%token, %cache : !v, !m) outs(%zeros : !v) -> !v
        return %scores, %updated : !v, !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


def test_chain_of_layers_alternates_between_its_input_and_one_buffer():
    layers = "".join(
        f"""
        %e{n} = tensor.empty() : !v
        %z{n} = linalg.fill ins(%f0 : f32) outs(%e{n} : !v) -> !v
        %x{n + 1} = linalg.matvec ins(%w, %x{n} : !m, !v) outs(%z{n} : !v) -> !v"""
        for n in range(6)
    )
    ran = checked(main("(%w: !m, %x0: !v WRITABLE) -> !v", f"{layers}\n return %x6 : !v"))
    assert (ran.copied, ran.peak) == (0, ROW)


def test_read_only_init_that_a_map_reads_becomes_an_input():
    source = main("""(%a: !m, %b: !m, %start: !m READ_ONLY) -> !m
        %r = linalg.map ins(%a, %b : !m, !m) outs(%start : !m) (%x: f32, %y: f32, %old: f32) {
          %product = arith.mulf %x, %y : f32
          %less = arith.subf %old, %product : f32
          linalg.yield %less : f32
        }
        return %r : !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, MATRIX)


def test_masked_writes_keep_the_other_lanes_of_a_shared_fill():
    source = main("""(%a: !v, %n: index) -> (!v, !v)
        %twos = tensor.splat %f2 : !v
        %lanes = vector.transfer_read %a[%c0], %f0 {in_bounds = [true]} : !v, vector<16xf32>
        %some = vector.create_mask %n : vector<16xi1>
        %five = vector.constant_mask [5] : vector<16xi1>
        %p = vector.mask %some { vector.transfer_write %lanes, %twos[%c0] {in_bounds = [true]} : vector<16xf32>, !v } : vector<16xi1> -> !v
        %q = vector.transfer_write %lanes, %twos[%c0], %five {in_bounds = [true]} : vector<16xf32>, !v
        return %p, %q : !v, !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 2 * ROW)


def test_vector_write_over_one_column_keeps_the_others():
    source = main("""(%a: !v) -> (!m, !m)
        %threes = tensor.splat %f3 : !m
        %lanes = vector.transfer_read %a[%c0], %f0 {in_bounds = [true]} : !v, vector<16xf32>
        %r = vector.transfer_write %lanes, %threes[%c0, %c0] {in_bounds = [true], permutation_map = affine_map<(i, j) -> (i)>} : vector<16xf32>, !m
        return %threes, %r : !m, !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 2 * MATRIX)


def test_update_between_a_pack_and_an_unpack_happens_where_the_matrix_lies():
    tiled = "tensor<2x4x4x8xf32>"
    layout = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [4, 8]"
    source = main(f"""(%a: !m WRITABLE, %offsets: {tiled}) -> !m
        %e = tensor.empty() : {tiled}
        %tiles = linalg.pack %a {layout} into %e : !m -> {tiled}
        %moved = linalg.sub ins(%tiles, %offsets : {tiled}, {tiled}) outs(%tiles : {tiled}) -> {tiled}
        %r = linalg.unpack %moved {layout} into %a : {tiled} -> !m
        return %r : !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)
    assert "linalg.transpose" not in ran.output


def test_activation_is_computed_inside_its_padded_buffer():
    source = main("""(%a: !v, %taps: tensor<17xf32>) -> !v
        %active = math.absf %a : !v
        %padded = tensor.pad %active low[13] high[3] {
        ^bb0(%i: index):
          tensor.yield %f1 : f32
        } : !v to tensor<32xf32>
        %zeros = tensor.splat %f0 : !v
        %r = linalg.conv_1d ins(%padded, %taps : tensor<32xf32>, tensor<17xf32>) outs(%zeros : !v) -> !v
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 3 * ROW)


def test_rows_that_move_back_in_their_own_buffer_move_last_first():
    source = main("""(%history: !m WRITABLE, %x: !v) -> !m
        %kept = tensor.extract_slice %history[0, 0] [14, 16] [1, 1] : !m to tensor<14x16xf32>
        %moved = tensor.insert_slice %kept into %history[2, 0] [14, 16] [1, 1] : tensor<14x16xf32> into !m
        %newest = arith.negf %x : !v
        %r = tensor.insert_slice %newest into %moved[0, 0] [1, 16] [1, 1] : !v into !m
        return %r : !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (14 * ROW, 0)


def test_results_are_views_of_an_argument_where_their_layout_allows():
    source = main("""(%a: !v) -> (!h, !v, !h)
        %front = tensor.extract_slice %a[0] [8] [1] : !v to !h
        %even = tensor.extract_slice %a[0] [8] [2] : !v to !h
        return %even, %a, %front : !h, !v, !h""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (HALF, HALF)


def test_tensor_that_is_returned_three_times_is_allocated_once():
    source = main("""(%a: tensor<?x?xf32>) -> (tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>)
        %r = arith.addf %a, %a : tensor<?x?xf32>
        return %r, %r, %r : tensor<?x?xf32>, tensor<?x?xf32>, tensor<?x?xf32>""")
    ran = checked(source)
    assert (ran.copied, ran.allocations) == (0, 1)


def test_of_two_writers_of_a_window_the_one_that_is_put_back_runs_last():
    source = main("""(%a: !m WRITABLE, %x: !v, %row: index) -> (!m, !v)
        %window = tensor.extract_slice %a[%row, 0] [1, 16] [1, 1] : !m to !v
        %kept = linalg.sub ins(%window, %x : !v, !v) outs(%window : !v) -> !v
        %r = tensor.insert_slice %kept into %a[%row, 0] [1, 16] [1, 1] : !v into !m
        %aside = linalg.max ins(%x, %window : !v, !v) outs(%window : !v) -> !v
        return %r, %aside : !m, !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, ROW)


def test_disjoint_slices_of_one_buffer_do_not_conflict():
    source = main("""(%a: !v WRITABLE) -> !v
        %even = tensor.extract_slice %a[0] [8] [2] : !v to !h
        %odd = tensor.extract_slice %a[1] [8] [2] : !v to !h
        %sums = linalg.add ins(%even, %odd : !h, !h) outs(%even : !h) -> !h
        %half = tensor.insert_slice %sums into %a[0] [8] [2] : !h into !v
        %differences = linalg.sub ins(%sums, %odd : !h, !h) outs(%odd : !h) -> !h
        %r = tensor.insert_slice %differences into %half[1] [8] [2] : !h into !v
        return %r : !v""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_offset_is_computed_ahead_of_the_op_that_writes_there():
    source = main("""(%a: !m WRITABLE, %x: !v, %n: index) -> !m
        %square = arith.mulf %x, %x : !v
        %row = arith.muli %n, %n : index
        %r = tensor.insert_slice %square into %a[%row, 0] [1, 16] [1, 1] : !v into !m
        return %r : !m""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)
