import subprocess
import sys

import pytest
from one_shot import one_shot, without_first_copy

from bufferize.testing import CannotRun, verify
from bufferize.testing.permissions import read_only_arguments
from bufferize.testing.verification import COPY_BEFORE_WRITE, ORACLE
from ir_bridge.execute.reader import read_module

T = "tensor<?xf32>"
KEEPS_OLD = f"""func.func @main(%a: {T}, %x: f32, %i: index) -> ({T}, {T}) {{
  %y = math.absf %x : f32
  %b = tensor.insert %y into %a[%i] : {T}
  return %b, %a : {T}, {T}
}}"""


def kinds(source, output, **options):
    return [problem.kind for problem in verify(source, output, **{"allow_leaks": True, **options}).problems]


def test_right_output_passes_and_a_deleted_copy_fails():
    verdict = verify(KEEPS_OLD, one_shot(KEEPS_OLD), allow_leaks=True)
    assert (verdict.problems, verdict.reference, verdict.runs, verdict.unmonitored) == ([], ORACLE, 3, None)
    assert kinds(KEEPS_OLD, without_first_copy(KEEPS_OLD)) == ["wrong-value"]


def test_ownership_counts_unless_leaks_are_allowed():
    assert kinds(KEEPS_OLD, one_shot(KEEPS_OLD), allow_leaks=False) == ["result-ownership"]


def test_op_beyond_the_interpreter_runs_natively_and_says_so():
    source = KEEPS_OLD.replace("math.absf", "math.cbrt")
    verdict = verify(source, one_shot(source), inputs={2: "1"})
    assert (verdict.problems, verdict.reference) == ([], COPY_BEFORE_WRITE)
    assert "math.cbrt" in verdict.unmonitored
    assert kinds(source, without_first_copy(source), inputs={2: "1"}) == ["wrong-value"]


def test_what_the_original_leaves_undefined_is_not_compared():
    source = f"""func.func @main(%n: index) -> {T} {{
      %e = tensor.empty(%n) : {T}
      %r = linalg.add ins(%e, %e : {T}, {T}) outs(%e : {T}) -> {T}
      return %r : {T}
    }}"""
    assert kinds(source, one_shot(source)) == []


def test_both_sides_of_a_branch_are_taken():
    source = "func.func @main(%p: i1, %x: f32, %y: f32) -> f32 { %r = arith.select %p, %x, %y : f32\n return %r : f32 }"
    for wrong in ("return %x", "return %y"):
        assert kinds(source, source.replace("return %r", wrong)) == ["wrong-value"]


def test_memref_arguments_are_results_too():
    source = "func.func @main(%m: memref<f32>, %x: f32) { memref.store %x, %m[] : memref<f32>\n return }"
    assert kinds(source, "func.func @main(%m: memref<f32>, %x: f32) { return }") == ["wrong-value"]


@pytest.mark.parametrize(
    ("output", "kind"),
    [("func.func {", "invalid-output"), ("func.func @main() { return }", "signature"), ("", "signature")],
)
def test_broken_output_fails(output, kind):
    assert kinds(KEEPS_OLD, output) == [kind]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {0: "2", 2: "5"}}, "no generated input suits @main: out-of-bounds"),
        ({"inputs": {0: "2x2"}}, "cannot have the shape"),
        ({"inputs": {2: "many"}}, "cannot be 'many'"),
        ({"inputs": {7: "1"}}, "no argument 7"),
        ({"function": "other"}, "no function @other"),
    ],
)
def test_what_cannot_be_run_is_never_a_pass(options, message):
    with pytest.raises(CannotRun, match=message):
        verify(KEEPS_OLD, one_shot(KEEPS_OLD), **options)


def test_output_with_tensors_is_never_a_pass():
    (problem,) = verify(KEEPS_OLD, KEEPS_OLD).problems
    assert str(problem) == "tensors-left: the output still has tensors, first in 'tensor.insert' (line 3)"


@pytest.mark.parametrize(("donated", "expected"), [((), [0, 2]), ([0], [2]), ("unmarked", [2]), ("all", [])])
def test_only_arguments_offered_as_destinations_may_be_written(donated, expected):
    module = read_module(f"""
    func.func private @copy(%from: {T}, %to: {T}) -> {T} {{
      %r = linalg.copy ins(%from : {T}) outs(%to : {T}) -> {T}
      return %r : {T}
    }}
    func.func @main(%read: {T}, %offered: {T}, %kept: {T} {{bufferization.writable = false}}, %free: {T} {{bufferization.writable = true}}, %p: i1) -> {T} {{
      %either = arith.select %p, %offered, %kept : {T}
      %r = call @copy(%read, %either) : ({T}, {T}) -> {T}
      return %r : {T}
    }}""")
    assert read_only_arguments(module, module.function("main"), donated) == expected


def test_only_the_strategies_need_hypothesis():
    script = """import sys; sys.modules["hypothesis"] = None
from bufferize.testing import programs, verify
print(verify(*["func.func @main() { return }"] * 2).problems)
programs()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "install bufferize[testing]" in done.stderr


def test_writable_memref_may_hold_anything_until_the_program_stores_to_it():
    def source(last):
        return f"""func.func @main(%m: memref<4xf32>, %x: f32) -> tensor<4xf32> {{
          %t = bufferization.to_tensor %m restrict writable : memref<4xf32> to tensor<4xf32>
          %u = linalg.fill ins(%x : f32) outs(%t : tensor<4xf32>) -> tensor<4xf32>
          {last}
          return %u : tensor<4xf32>
        }}"""

    aside = """func.func @main(%m: memref<4xf32>, %x: f32) -> memref<4xf32> {
      %u = memref.alloc() : memref<4xf32>
      linalg.fill ins(%x : f32) outs(%u : memref<4xf32>)
      return %u : memref<4xf32>
    }"""
    store = "bufferization.materialize_in_destination %u in writable %m : (tensor<4xf32>, memref<4xf32>) -> ()"
    assert kinds(source(""), aside) == kinds(source(""), one_shot(source(""))) == []
    assert kinds(source(store), aside) == ["wrong-value"]


def generic(iterator, kind="tensor"):
    v, on_tensors = f"{kind}<4xf32>", kind == "tensor"
    return f"""{"%r = " * on_tensors}linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["{iterator}"]}} outs(%a : {v}) {{
      ^bb0(%x: f32):
        %y = arith.addf %x, %x : f32
        linalg.yield %y : f32
    }} {f"-> {v}" * on_tensors}"""


def returning(lines, kind="tensor"):
    v = f"{kind}<4xf32>"
    return f"func.func @main(%a: {v}) -> {v} {{ {lines}\n return {'%r' if kind == 'tensor' else '%a'} : {v} }}"


@pytest.mark.parametrize(("iterator", "expected"), [("reduction", []), ("parallel", ["iterator-types"])])
def test_reduction_must_not_become_parallel(iterator, expected):
    assert kinds(returning(generic("reduction")), returning(generic(iterator, "memref"), "memref")) == expected


def test_parallel_op_that_stands_for_another_op_is_no_lost_reduction():
    dead = generic("reduction").replace("%r =", "%dead =")
    source = returning(f"{dead}\n %r = arith.addf %a, %a : tensor<4xf32>")
    assert kinds(source, returning(generic("parallel", "memref"), "memref")) == []


def calling(kind, access, before=""):
    v = f"{kind}<4xf32>"
    return f"""func.func private @outside({v} {access}) -> f32
    func.func @main(%a: {v} {{bufferization.writable = false}}) -> f32 {{
      {before}
      %r = call @outside({"%b" if before else "%a"}) : ({v}) -> f32
      return %r : f32
    }}"""


@pytest.mark.parametrize(
    ("access", "in_place", "uncopied"),
    [
        ("read-write", ["read-only-write"], ["wrong-value"]),
        ("read", [], ["wrong-value"]),
        ("write", ["read-only-write"], []),
        ("none", [], []),
    ],
)
def test_external_function_does_all_that_its_access_allows(access, in_place, uncopied):
    source = calling("tensor", f'{{bufferization.access = "{access}"}}')
    assert kinds(source, calling("memref", "")) == in_place
    assert kinds(source, calling("memref", "", "%b = memref.alloc() : memref<4xf32>")) == uncopied
    assert kinds(source, calling("memref", "", "%b = bufferization.clone %a : memref<4xf32> to memref<4xf32>")) == []


def test_external_function_that_only_the_output_has_is_not_mimicked():
    with pytest.raises(CannotRun, match="@runtime is an external function"):
        kinds(calling("tensor", ""), calling("memref", "").replace("@outside", "@runtime"), engine="monitor")
