"""A private function of whose work only a slice is read is inlined, and narrowed."""

import pytest
from demand_cases import row
from support import ROW, checked, function, main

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
    assert (ran.copied, ran.peak) == (0, ROW)


@pytest.mark.parametrize("rewrite", ["", "none"])
def test_plan_replays_with_the_call_or_without(rewrite):
    result = bufferize(source := CALLS["row-of-callee"], Options(rewrite=rewrite))
    assert ("call @outer" in result.output) == (rewrite == "none")
    assert bufferize(source, Options(replay=result.plan)).output == result.output


def test_callee_stays_if_all_its_result_is_read():
    source = PRODUCT + main("(%a: !m) -> !m", "%r = func.call @product(%a, %a) : (!m, !m) -> !m\nreturn %r : !m")
    assert "call @product" in bufferize(source).output
