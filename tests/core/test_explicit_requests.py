"""The bufferization dialect, memory spaces, layouts and globals."""

import re

import pytest
from support import ROW, bufferized, checked, main, spelled_out

from bufferize import BufferizeError, bufferize


def test_copy_into_an_alloc_tensor_stays_a_copy():
    source = main("""(%a: !d WRITABLE) -> !d
        %r = bufferization.alloc_tensor() copy(%a) : !d
        return %r : !d""")
    ran = checked(source, {0: "16"})
    assert (ran.copied, ran.allocations) == (ROW, 1)


def test_nofold_pad_stays_a_copy():
    source = main("""(%a: !v) -> !v
        %p = arith.negf %a : !v
        %r = tensor.pad %p nofold low[0] high[0] {
        ^bb0(%i: index):
          tensor.yield %f0 : f32
        } : !v to !v
        return %r : !v""")
    ran = checked(source)
    assert ran.copied == ROW


def test_tensor_that_the_program_frees_is_freed_once():
    source = main("""(%n: index) -> f32
        %size = arith.addi %n, %c1 : index
        %t = bufferization.alloc_tensor(%size) size_hint = %c8 : !d
        %filled = linalg.fill ins(%f3 : f32) outs(%t : !d) -> !d
        %x = tensor.extract %filled[%n] : !d
        bufferization.dealloc_tensor %filled : !d
        return %x : f32""")
    ran = checked(source)
    assert ran.allocations == 1


def test_result_is_computed_in_the_memref_that_it_is_materialized_in():
    source = main("""(%a: !v, %out: memref<16xf32>)
        %r = arith.mulf %a, %a : !v
        bufferization.materialize_in_destination %r in restrict writable %out : (!v, memref<16xf32>) -> ()
        return""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_materialized_tensor_lands_in_its_destination():
    source = main("""(%a: !v, %out: !v) -> !v
        %r = bufferization.materialize_in_destination %a in %out : (!v, !v) -> !v
        return %r : !v""")
    ran = checked(source)
    assert "memref.copy %arg0, %arg1" in ran.output
    assert "return %arg1" in ran.output


def test_destination_that_cannot_be_written_is_refused():
    source = main("""(%a: !v, %out: !v READ_ONLY) -> !v
        %r = bufferization.materialize_in_destination %a in %out : (!v, !v) -> !v
        return %r : !v""")
    with pytest.raises(BufferizeError, match=r"^in.mlir:2:\d+: error: .*materialize_in_destination"):
        bufferize(source, name="in.mlir")


@pytest.mark.parametrize(("marks", "copied"), [("restrict", ROW), ("restrict writable", 0)])
def test_memref_is_written_through_a_tensor_only_if_that_is_writable(marks, copied):
    source = main(f"""(%buffer: memref<16xf32>, %i: index) -> f32
        %t = bufferization.to_tensor %buffer {marks} : memref<16xf32> to !v
        %u = tensor.insert %f5 into %t[%i] : !v
        %x = tensor.extract %u[%c1] : !v
        return %x : f32""")
    ran = checked(source)
    assert ran.copied == copied


def test_tensor_survives_a_store_to_its_buffer():
    source = main("""(%a: !v) -> (!v, f32)
        %t = arith.negf %a : !v
        %buffer = bufferization.to_buffer %t : !v to memref<16xf32>
        memref.store %f5, %buffer[%c1] : memref<16xf32>
        %x = memref.load %buffer[%c1] : memref<16xf32>
        return %t, %x : !v, f32""")
    ran = checked(source)
    assert ran.copied == ROW


def test_read_only_buffer_of_a_tensor_is_no_copy():
    source = main("""(%a: !v READ_ONLY) -> (!v, f32)
        %buffer = bufferization.to_buffer %a read_only : !v to memref<16xf32>
        %x = memref.load %buffer[%c1] : memref<16xf32>
        return %a, %x : !v, f32""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_read_only_buffer_survives_an_update_of_its_tensor():
    source = main("""(%a: !v WRITABLE) -> (!v, f32)
        %buffer = bufferization.to_buffer %a read_only : !v to memref<16xf32>
        %u = tensor.insert %f5 into %a[%c1] : !v
        %x = memref.load %buffer[%c1] : memref<16xf32>
        return %u, %x : !v, f32""")
    ran = checked(source)
    assert ran.copied <= ROW


def test_clone_of_a_tensors_buffer_is_the_programs_to_free():
    source = main("""(%a: !v) -> f32
        %t = arith.negf %a : !v
        %buffer = bufferization.to_buffer %t read_only : !v to memref<16xf32>
        %own = bufferization.clone %buffer : memref<16xf32> to memref<16xf32>
        %x = memref.load %own[%c1] : memref<16xf32>
        memref.dealloc %own : memref<16xf32>
        return %x : f32""")
    ran = checked(source)
    assert (ran.copied, ran.allocations) == (ROW, 2)


def test_argument_has_the_layout_that_it_asks_for():
    layout = "{bufferization.buffer_layout = affine_map<(i) -> (3 * i + 2)>, bufferization.writable = true}"
    source = main(f"""(%a: !v {layout}) -> f32
        %u = linalg.add ins(%a, %a : !v, !v) outs(%a : !v) -> !v
        %square = tensor.expand_shape %u [[0, 1]] output_shape [4, 4] : !v into tensor<4x4xf32>
        %x = tensor.extract %square[%c2, %c3] : tensor<4x4xf32>
        return %x : f32""")
    ran = checked(source)
    assert re.search(r"@main\(%arg0: memref<16xf32, (#map|strided)", ran.output)
    assert (ran.copied, ran.peak) == (0, 0)


def test_result_has_the_identity_layout_whatever_the_argument_has():
    layout = "{bufferization.buffer_layout = affine_map<(i, j) -> (j * 16 + i)>}"
    ran = checked(main(f"(%a: !m {layout}) -> !m", "return %a : !m"))
    assert re.search(r"-> \(?memref<16x16xf32>", ran.output)
    assert ran.allocations == 1


def test_memory_space_is_kept_through_loops_and_branches():
    source = main("""(%flag: i1, %a: !v) -> f32
        %t = bufferization.alloc_tensor() copy(%a) {memory_space = 3 : i64} : !v
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %t) -> !v {
          %next = scf.if %flag -> !v {
            %sum = linalg.add ins(%x, %t : !v, !v) outs(%x : !v) -> !v
            scf.yield %sum : !v
          } else {
            scf.yield %x : !v
          }
          scf.yield %next : !v
        }
        %y = tensor.extract %r[%c0] : !v
        return %y : f32""")
    ran = checked(source)
    assert set(re.findall(r"memref.alloc\(.*(, 3>|[^3]>)$", ran.output, re.M)) == {", 3>"}


def test_op_does_not_take_over_an_input_in_another_memory_space():
    source = main("""(%a: !v WRITABLE) -> f32
        %t = bufferization.alloc_tensor() {memory_space = 3 : i64} : !v
        %r = linalg.add ins(%a, %a : !v, !v) outs(%t : !v) -> !v
        %y = tensor.extract %r[%c0] : !v
        return %y : f32""")
    ran = checked(source)
    assert "outs(%alloc : memref<16xf32, 3>)" in ran.output


def test_clash_of_memory_spaces_is_refused_with_both_locations():
    source = main("""(%flag: i1) -> !v
        %p = bufferization.alloc_tensor() {memory_space = 1 : i64} : !v
        %q = bufferization.alloc_tensor() {memory_space = 2 : i64} : !v
        %r = scf.if %flag -> !v {
          scf.yield %p : !v
        } else {
          scf.yield %q : !v
        }
        return %r : !v""")
    with pytest.raises(BufferizeError, match="memory spaces") as refusal:
        bufferize(source, name="in.mlir")
    assert {"2", "3"} <= set(re.findall(r"in.mlir:(\d+):", str(refusal.value)))


STATE = spelled_out("ml_program.global private mutable @state(dense<2.0> : !v) : !v\n")


def test_global_is_updated_where_it_lies():
    source = STATE + main("""(%a: !v) -> f32
        %old = ml_program.global_load @state : !v
        %new = linalg.add ins(%old, %a : !v, !v) outs(%old : !v) -> !v
        ml_program.global_store @state = %new : !v
        %again = ml_program.global_load @state : !v
        %x = tensor.extract %again[%c3] : !v
        return %x : f32""")
    ran = checked(source)
    assert (ran.copied, ran.peak) == (0, 0)


def test_loaded_tensor_survives_a_store_to_its_global():
    source = STATE + main("""(%a: !v) -> (!v, !v)
        %old = ml_program.global_load @state : !v
        ml_program.global_store @state = %a : !v
        %new = ml_program.global_load @state : !v
        return %old, %new : !v, !v""")
    ran = checked(source)
    assert ran.copied >= 2 * ROW


def test_update_that_is_not_stored_leaves_the_global_alone():
    source = STATE + main("""() -> (f32, f32)
        %old = ml_program.global_load @state : !v
        %new = tensor.insert %f7 into %old[%c3] : !v
        %x = tensor.extract %new[%c3] : !v
        %again = ml_program.global_load @state : !v
        %y = tensor.extract %again[%c3] : !v
        return %x, %y : f32, f32""")
    ran = checked(source)
    assert ran.allocations <= 1


def test_immutable_global_becomes_a_constant():
    source = STATE.replace("mutable ", "") + main("""() -> !v
        %old = ml_program.global_load_const @state : !v
        %new = tensor.insert %f7 into %old[%c3] : !v
        return %new : !v""")
    assert 'memref.global "private" constant @state' in checked(source).output


def test_program_without_tensors_passes_through():
    source = main("(%buffer: memref<16xf32>)", "memref.store %f1, %buffer[%c0] : memref<16xf32>\n return")
    assert re.findall(r"memref\.\w+", bufferized(source).output) == ["memref.store"]
