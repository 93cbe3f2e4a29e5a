"""Native execution, and the monitor's agreement with it."""

import numpy as np
import pytest

from ir_bridge.execute import CannotRun, Crashed, Executable, TimedOut, monitor, run

M = "memref<4x4xf32>"
MATRIX = np.arange(16, dtype="f4").reshape(4, 4)
DOUBLE = f"""func.func @main(%a: {M}) -> ({M} {{bufferize.may_alias = ["arg 0"]}}) {{
  linalg.add ins(%a, %a : {M}, {M}) outs(%a : {M})
  return %a : {M}
}}"""


def assert_both_give(text, arguments, *expected):
    report = monitor(text, arguments)
    assert report.faults == []
    for results in (run(text, arguments), report.results):
        assert [result.tolist() for result in results] == [np.asarray(value).tolist() for value in expected]


def test_scalars_dynamic_shapes_layouts_and_constants():
    strided = "memref<?xi16, strided<[3], offset: 2>>"
    text = f"""memref.global "private" constant @g : memref<2xf32> = dense_resource<blob>
    func.func @main(%a: {strided}, %x: f64, %flag: i1) -> (i1, memref<?xi16>, f64, memref<2xf32> {{bufferize.may_alias = ["constant"]}}) {{
      %c0 = arith.constant 0 : index
      %n = memref.dim %a, %c0 : {strided}
      %b = memref.alloc(%n) : memref<?xi16>
      memref.copy %a, %b : {strided} to memref<?xi16>
      %g = memref.get_global @g : memref<2xf32>
      return %flag, %b, %x, %g : i1, memref<?xi16>, f64, memref<2xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ blob: "0x040000000000803F00000040" }} }} #-}}"""
    for size in (0, 3):
        assert_both_give(text, [np.arange(size), 2.5, True], True, np.arange(size), 2.5, [1, 2])


def test_views_of_an_arena():
    transposed = "memref<4x4xf32, strided<[1, 4]>>"
    text = f"""func.func @main(%a: {M}) -> memref<2x8xf32> {{
      %at = arith.constant 64 : index
      %arena = memref.alloc() : memref<128xi8>
      %v = memref.view %arena[%at][] : memref<128xi8> to {M}
      %t = memref.transpose %a (i, j) -> (j, i) : {M} to {transposed}
      memref.copy %t, %v : {transposed} to {M}
      %flat = memref.collapse_shape %v [[0, 1]] : {M} into memref<16xf32>
      %wide = memref.expand_shape %flat [[0, 1]] output_shape [2, 8] : memref<16xf32> into memref<2x8xf32>
      %r = memref.alloc() : memref<2x8xf32>
      memref.copy %wide, %r : memref<2x8xf32> to memref<2x8xf32>
      memref.dealloc %arena : memref<128xi8>
      return %r : memref<2x8xf32>
    }}"""
    assert_both_give(text, [MATRIX], MATRIX.T.reshape(2, 8))


def test_op_that_reads_what_it_overwrote_sees_the_damage():
    text = DOUBLE.replace(
        f"linalg.add ins(%a, %a : {M}, {M}) outs(%a : {M})",
        f"linalg.transpose ins(%a : {M}) outs(%a : {M}) permutation = [1, 0]",
    )
    assert_both_give(text, [MATRIX], np.tril(MATRIX) + np.tril(MATRIX, -1).T)


def test_ownership_by_pointer_comparison():
    text = f"""func.func @main(%a: {M}, %flag: i1) -> ({M} {{bufferize.may_alias = ["arg 0"]}}) {{
      %b = memref.alloc() : {M}
      linalg.mul ins(%a, %a : {M}, {M}) outs(%b : {M})
      %r = arith.select %flag, %a, %b : {M}
      %base, %rest:5 = memref.extract_strided_metadata %r : {M} -> memref<f32>, index, index, index, index, index
      %p = memref.extract_aligned_pointer_as_index %base : memref<f32> -> index
      %q = memref.extract_aligned_pointer_as_index %b : {M} -> index
      %dead = arith.cmpi ne, %p, %q : index
      scf.if %dead {{ memref.dealloc %b : {M} }}
      return %r : {M}
    }}"""
    assert_both_give(text, [MATRIX, True], MATRIX)
    assert_both_give(text, [MATRIX, False], MATRIX**2)


def test_affine_parallel_and_unstructured_control_flow():
    text = f"""func.func @main(%a: {M}, %n: index) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant 0.0 : f32
      affine.for %i = 0 to %n {{
        affine.if affine_set<(i) : (i mod 2 == 0, i - 1 >= 0)>(%i) {{ affine.store %zero, %a[%i ceildiv 2, 0] : {M} }}
      }}
      %sum = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%zero) -> f32 {{
        %x = memref.load %a[%i, %c0] : {M}
        scf.reduce(%x : f32) {{ ^add(%l: f32, %r: f32): %s = arith.addf %l, %r : f32
          scf.reduce.return %s : f32 }}
      }}
      %positive = arith.cmpf ogt, %sum, %zero : f32
      cf.cond_br %positive, ^done(%sum : f32), ^done(%zero : f32)
    ^done(%result: f32):
      return %result : f32
    }}"""
    assert_both_give(text, [MATRIX, 4], 20)


INTEGER_OPS = "addi subi muli divsi floordivsi ceildivsi remsi maxsi minsi andi ori xori divui remui maxui minui"
INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"


@pytest.mark.parametrize(
    ("element", "numbers", "ops"),
    [
        ("i8", [-127, -7, -2, 1, 3, 127], [*INTEGER_OPS.split(), *(f"cmpi {p}," for p in INTEGER_PREDICATES.split())]),
        (
            "f32",
            [-1.5, 0.0, 3.0, np.inf, np.nan],
            ["addf", "divf", "maximumf", "minnumf", *(f"cmpf {p}," for p in FLOAT_PREDICATES.split())],
        ),
    ],
)
def test_arithmetic_agrees(element, numbers, ops):
    types = ", ".join("i1" if op.startswith("cmp") else element for op in ops)
    body = "\n".join(f"%r{n} = arith.{op} %x, %y : {element}" for n, op in enumerate(ops))
    returned = ", ".join(f"%r{n}" for n in range(len(ops)))
    text = f"func.func @main(%x: {element}, %y: {element}) -> ({types}) {{ {body}\n return {returned} : {types} }}"
    with Executable(text) as executable:
        for pair in ([x, y] for x in numbers for y in numbers):
            np.testing.assert_equal(monitor(text, pair).results, executable.call(pair).results)


def test_executable_gives_each_call_its_own_arguments():
    with Executable(DOUBLE) as executable:
        assert len(executable.time([MATRIX], repeats=3)) == 3
        outcome = executable.call([MATRIX])
    assert outcome.results[0].tolist() == outcome.arguments[0].tolist() == (2 * MATRIX).tolist()


def test_caller_survives_a_crash_and_a_hang():
    with pytest.raises(Crashed, match="signal"):
        run('func.func @main(%ok: i1) { cf.assert %ok, "no"\n return }', [False])
    with pytest.raises(TimedOut):
        run("func.func @main() { cf.br ^again\n ^again: cf.br ^again }", [], timeout=0.3)
    assert run(DOUBLE, [MATRIX])[0].tolist() == (2 * MATRIX).tolist()


def test_call_of_an_external_function_cannot_run():
    with pytest.raises(CannotRun, match="@elsewhere is an external function"):
        run("func.func private @elsewhere()\n func.func @main() { call @elsewhere() : () -> ()\n return }", [])
