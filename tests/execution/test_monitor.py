"""Each kind of fault, in memref IR written for it, and the legal programs that look most like it."""

import numpy as np
import pytest

from ir_bridge.execute import CannotRun, monitor

M = "memref<4xf32>"
HALF = "memref<2xf32, strided<[1], offset: {}>>"
NUMBERS = np.arange(4, dtype="f4")


def program(body, results=""):
    return f"""
    memref.global "private" constant @table : {M} = dense<[1.0, 2.0, 3.0, 4.0]>
    func.func @main(%a: {M}, %n: index) -> ({results}) {{
      %c0 = arith.constant 0 : index
      %one = arith.constant 1.0 : f32
      %b = memref.alloc() : {M}
      {body}
    }}"""


def kinds(body, results="", n=3, **options):
    return [fault.kind for fault in monitor(program(body, results), [NUMBERS, n], **options).faults]


FREE = f"memref.dealloc %b : {M}\n"
FILL = f"linalg.fill ins(%one : f32) outs(%b : {M})\n"
ARENA = "%arena = memref.alloc() : memref<18xi8>\n"
FAULTY = {
    "leak": [""],
    "double-free": [FREE + FREE],
    "invalid-free": [
        f"{FREE} memref.dealloc %a : {M}",
        f"{FREE} %g = memref.get_global @table : {M}\n memref.dealloc %g : {M}",
    ],
    "use-after-free": [FREE + FILL, f"{FILL} {FREE} %x = memref.load %b[%c0] : {M}"],
    "uninitialized-read": [
        f"%x = memref.load %b[%c0] : {M}\n %y = arith.addf %x, %x : f32\n {FREE}",
        f"memref.copy %b, %a : {M} to {M}\n {FREE} linalg.add ins(%a, %a : {M}, {M}) outs(%a : {M})",
    ],
    "constant-write": [f"{FREE} %g = memref.get_global @table : {M}\n memref.copy %a, %g : {M} to {M}"],
    "out-of-bounds": [
        f"%v = memref.subview %a[%n] [2] [1] : {M} to {HALF.format('?')}",
        f"%i = arith.addi %n, %n : index\n memref.store %one, %a[%i] : {M}",
        f"%i = arith.subi %c0, %n : index\n %x = memref.load %a[%i] : {M}",
        f"{ARENA} %v = memref.view %arena[%n][] : memref<18xi8> to {M}",
        f"%v = memref.reinterpret_cast %a to offset: [0], sizes: [5], strides: [1] : {M} to memref<5xf32>",
        f"%v = vector.transfer_read %a[%n], %one {{in_bounds = [true]}} : {M}, vector<2xf32>",
    ],
    "invalid-view": [
        f"{FREE} {ARENA} %v = memref.view %arena[%n][] : memref<18xi8> to memref<f32>\n memref.dealloc %arena : memref<18xi8>",
        f"""{FREE} %v = memref.subview %a[%n] [1] [1] : {M} to memref<1xf32, strided<[1], offset: ?>>
            %w = memref.cast %v : memref<1xf32, strided<[1], offset: ?>> to memref<1xf32>""",
    ],
    "overlapping-copy": [
        f"""{FREE} %l = memref.subview %a[1] [2] [1] : {M} to {HALF.format(1)}
            %r = memref.subview %a[2] [2] [1] : {M} to {HALF.format(2)}
            memref.copy %l, %r : {HALF.format(1)} to {HALF.format(2)}"""
    ],
    "race": [f"scf.forall (%i) in (2) {{ {FILL} }}\n {FREE}"],
    "abort": ['%no = arith.constant false\n cf.assert %no, "never"'],
}


@pytest.mark.parametrize(("kind", "body"), [(kind, body) for kind, bodies in FAULTY.items() for body in bodies])
def test_fault_is_reported(kind, body):
    assert kinds(f"{body}\n return") == [kind]


def test_write_to_an_argument_is_a_fault_only_if_it_is_read_only():
    body = f"{FREE} memref.store %one, %a[%c0] : {M}\n return"
    assert kinds(body) == []
    assert kinds(body, read_only=[0]) == ["read-only-write"]


def test_endless_loop_is_a_fault():
    assert kinds("cf.br ^again\n ^again: cf.br ^again", timeout=0.05) == ["timeout"]


def test_moving_uninitialized_data_is_legal_and_tracked():
    body = f"""memref.store %one, %b[%c0] : {M}
      linalg.copy ins(%b : {M}) outs(%a : {M})
      {FREE} return %a : {M}"""
    report = monitor(program(body, f'{M} {{bufferize.may_alias = ["arg 0"]}}'), [NUMBERS, 0])
    assert report.faults == []
    assert report.undefined[0].tolist() == [False, True, True, True]


def test_operand_that_a_body_ignores_is_not_read():
    body = f"""{FREE} linalg.map ins(%b : {M}) outs(%a : {M}) (%x: f32, %y: f32) {{ linalg.yield %one : f32 }}
      return"""
    assert kinds(body) == []


def test_iterations_may_share_reads_and_write_their_own_elements():
    body = f"""scf.forall (%i) in (4) {{
        %x = memref.load %a[%c0] : {M}
        memref.store %x, %b[%i] : {M}
      }}
      {FREE} return"""
    assert kinds(body) == []


@pytest.mark.parametrize(
    ("body", "results", "expected"),
    [
        (f"return %b : {M}", M, []),
        (f"return %b : {M}", f'{M} {{bufferize.may_alias = ["arg 0", "constant"]}}', []),
        (f"{FREE} return %b : {M}", M, ["use-after-free"]),
        (f"{FREE} return %a : {M}", M, ["result-ownership"]),
        (f"return %b, %b : {M}, {M}", f"{M}, {M}", ["result-ownership"]),
        (f"return %b, %b : {M}, {M}", f'{M}, {M} {{bufferize.may_alias = ["result 0"]}}', []),
        (f"{FREE} %g = memref.get_global @table : {M}\n return %g : {M}", M, ["result-ownership"]),
        (
            f"{FREE} %g = memref.get_global @table : {M}\n return %g : {M}",
            f'{M} {{bufferize.may_alias = ["constant"]}}',
            [],
        ),
    ],
)
def test_caller_frees_the_results_that_it_owns(body, results, expected):
    assert kinds(body, results) == expected


def test_counts():
    body = f"""memref.copy %a, %b : {M} to {M}
      %c = memref.alloc(%n) : memref<?xf64>
      memref.dealloc %c : memref<?xf64>
      %d = memref.alloc() : {M}
      linalg.map ins(%b : {M}) outs(%d : {M}) (%x: f32, %y: f32) {{ linalg.yield %x : f32 }}
      linalg.add ins(%a, %d : {M}, {M}) outs(%a : {M})
      {FREE} return %d : {M}"""
    report = monitor(program(body, M), [NUMBERS, 3])
    assert (report.allocations, report.allocated_bytes, report.copied_bytes, report.peak_bytes) == (3, 56, 32, 40)
    assert report.arguments[0].tolist() == [0, 2, 4, 6]
    assert NUMBERS.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("func.func @main( {", [], "line 1"),
        ("func.func @other() { return }", [], "no function @main"),
        (program("return"), [NUMBERS], "takes 2 arguments"),
        (program("return"), [NUMBERS[:2], 0], "argument 0"),
        ("func.func @main(%t: tensor<4xf32>) { return }", [NUMBERS], "still has tensors"),
        (program("%x = math.cbrt %one : f32\n return"), [NUMBERS, 0], "'math.cbrt' cannot be interpreted"),
    ],
)
def test_what_cannot_run_is_an_error(text, arguments, message):
    with pytest.raises(CannotRun, match=message):
        monitor(text, arguments)
