"""A call that stands between a rule and its gain is inlined."""

import pytest
from demand_cases import row
from support import MATRIX, ROW, checked, function, main

from bufferize import Options, bufferize

PRODUCT = function(
    "private @product(%a: !m, %b: !m) -> !m",
    "%zeros = tensor.splat %f0 : !m",
    "%r = linalg.matmul ins(%a, %b : !m, !m) outs(%zeros : !m) -> !m\nreturn %r : !m",
)
CALLS = {
    "row-of-callee": (
        PRODUCT
        + function("private @outer(%a: !m) -> !m", "%r = func.call @product(%a, %a) : (!m, !m) -> !m\nreturn %r : !m")
        + main(
            "(%a: !m READ_ONLY) -> !v",
            "%all = func.call @outer(%a) : (!m) -> !m\n%negated = arith.negf %all : !m",
            row("%r", "%negated", 15),
            "return %r : !v",
        )
    ),
    "row-of-two-callees": (
        PRODUCT
        + main(
            "(%a: !m READ_ONLY) -> !v",
            "%first = func.call @product(%a, %a) : (!m, !m) -> !m",
            "%all = func.call @product(%first, %a) : (!m, !m) -> !m",
            row("%r", "%all", 15),
            "return %r : !v",
        )
    ),
    "callee-reads-row": (
        function("private @last(%a: !m) -> !v", row("%row", "%a", 15), "%r = arith.negf %row : !v\nreturn %r : !v")
        + main(
            "(%a: !m READ_ONLY) -> !v",
            "%all = arith.mulf %a, %a : !m\n%r = func.call @last(%all) : (!m) -> !v\nreturn %r : !v",
        )
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_only_the_row_is_computed(name):
    ran = checked(CALLS[name], strict=True)
    assert (ran.copied, ran.peak) == (0, ROW * (1 + ("two" in name)))


def test_call_of_which_all_is_needed_stays_beside_one_that_goes():
    source = CALLS["row-of-two-callees"].replace("@product(%first, %a)", "@product(%first, %first)")
    ran = checked(source, strict=True)
    assert (ran.output.count("call @product"), ran.copied, ran.peak) == (1, 0, MATRIX + ROW)


def test_row_is_narrowed_beside_a_tensor_that_is_needed_whole():
    source = main("""(%a: !m READ_ONLY) -> !v
        %x = arith.mulf %a, %a : !m
        %zeros = tensor.splat %f0 : !m
        %p = linalg.matmul ins(%a, %x : !m, !m) outs(%zeros : !m) -> !m
        %all = arith.addf %p, %x : !m
        %r = tensor.extract_slice %all[15, 0] [1, 16] [1, 1] : !m to !v
        return %r : !v""")
    assert checked(source, strict=True, without=["slabs"]).peak == MATRIX + ROW


def test_callee_writes_its_result_transposed():
    source = PRODUCT + main("""(%a: !m READ_ONLY) -> !m
        %p = func.call @product(%a, %a) : (!m, !m) -> !m
        %e = tensor.empty() : !m
        %r = linalg.transpose ins(%p : !m) outs(%e : !m) permutation = [1, 0]
        return %r : !m""")
    assert checked(source).peak == MATRIX


def test_constant_is_folded_in_the_callee_that_gets_it():
    scaled = function(
        "private @scaled(%w: !v, %x: !v) -> f32",
        "%s = arith.mulf %w, %w : !v\n%y = tensor.extract %s[%c3] : !v\nreturn %y : f32",
    )
    weights = f"%w = arith.constant dense<{[n / 2 for n in range(16)]}> : !v"
    source = scaled + main(
        "(%x: !v READ_ONLY) -> f32", weights, "%y = call @scaled(%w, %x) : (!v, !v) -> f32\nreturn %y : f32"
    )
    assert checked(source).peak == 0


@pytest.mark.parametrize("rewrite", ["", "none"])
def test_plan_replays_with_the_call_or_without(rewrite):
    result = bufferize(source := CALLS["row-of-callee"], Options(rewrite=rewrite))
    assert ("call @outer" in result.output) == (rewrite == "none")
    assert bufferize(source, Options(replay=result.plan)).output == result.output


def test_callee_stays_if_all_its_result_is_read():
    source = PRODUCT + main("(%a: !m) -> !m", "%r = func.call @product(%a, %a) : (!m, !m) -> !m\nreturn %r : !m")
    assert "call @product" in bufferize(source).output
