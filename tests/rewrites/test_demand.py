"""Compute only what is read, cancel transposes through branches, and fold constants; and the checker on each."""

import re

import numpy as np
import pytest
from demand_cases import CHECKS, DEMANDED, TALL, WEIGHTS, WIDE, WIDENED, looked_up, scaled, stacked, weighted
from support import HALF, MATRIX, ROW, checked, main

from bufferize import CheckError, Options, bufferize
from bufferize.extract import lookups
from ir_bridge.describe import folding
from ir_bridge.describe.scalar_ops import EXACT, PREDICATES


@pytest.mark.parametrize("name", DEMANDED)
def test_rewrite_reaches_its_figures(name):
    source, rule, copied, peak = DEMANDED[name]
    ran = checked(source, strict=True)
    assert rule in ran.statistics.rules_chosen
    assert (ran.copied, ran.peak) == (copied, peak)
    assert ran.statistics.lower_bound <= ran.statistics.cost


@pytest.mark.parametrize("name", ["one-output", "scaled-weights"])
def test_plan_replays(name):
    result = bufferize(source := DEMANDED[name][0])
    assert bufferize(source, Options(replay=result.plan)).output == result.output


def test_last_state_is_read_for_any_trip_count():
    assert checked(stacked("%next", "%last", trips="%n"), {1: "7"}).peak == ROW


def test_state_of_an_earlier_iteration_can_be_saved():
    ran = checked(stacked("%next", 5), pin=["main/15/rewrite=keep-one-piece"])
    assert ran.copied <= ROW and ran.peak <= 3 * ROW


def test_rewrite_may_read_past_a_constant_that_another_has_folded():
    source = main("""(%a: tensor<2xf32> READ_ONLY) -> tensor<2xf32>
        %w = arith.constant dense<[8.0, 15.0]> : tensor<2xf32>
        %squares = arith.mulf %w, %w : tensor<2xf32>
        %one = tensor.extract_slice %squares[0] [1] [1] : tensor<2xf32> to tensor<1xf32>
        %same = tensor.extract_slice %squares[0] [1] [1] : tensor<2xf32> to tensor<1xf32>
        %both = tensor.concat dim(0) %one, %same : (tensor<1xf32>, tensor<1xf32>) -> tensor<2xf32>
        %r = arith.mulf %both, %a : tensor<2xf32>
        return %r : tensor<2xf32>""")
    assert checked(source, strict=True).peak == 8


def test_lookup_keeps_its_assertions():
    assert bufferize(looked_up(WIDENED, CHECKS)).output.count("no such row") == 1


def test_table_is_computed_whole_if_as_many_elements_are_looked_up():
    assert checked(looked_up(WIDENED).replace("<2x", "<16x")).peak == 2 * MATRIX


@pytest.mark.parametrize(
    "source",
    [
        weighted(scaled("math.exp %t")),
        weighted(scaled("arith.mulf %t, %t fastmath<fast>")),
        weighted(scaled(), WEIGHTS.replace("0.1,", "1.0e-20,", 1)),
        weighted(scaled("arith.divf %t, %t"), WEIGHTS.replace("0.1,", "0.0,", 1)),
    ],
)
def test_what_processors_may_compute_differently_is_not_folded(source):
    assert bufferize(source).statistics.peak_bytes == MATRIX // 2 + HALF


@pytest.mark.parametrize(
    ("constant", "made"),
    [
        (f"dense<{[*range(16)]}> : tensor<16xi8>", "arith.sitofp %w : tensor<16xi8> to tensor<16xf64>"),
        (
            f"dense<{[n / 2 for n in range(16)]}> : !v",
            "linalg.broadcast ins(%w : !v) outs(%room : !m) dimensions = [0]",
        ),
    ],
)
def test_constants_do_not_grow(constant, made):
    kind = "!m" if "broadcast" in made else "tensor<16xf64>"
    lines = f"%room = tensor.empty() : !m\n%w = arith.constant {constant}\n%big = {made}"
    output = bufferize(
        main(f"(%x: {kind}) -> {kind}", lines, f"%r = arith.addf %x, %big : {kind}\nreturn %r : {kind}")
    ).output
    assert re.findall(r"constant @\w+ : memref<(\w+)>", output) in (["16xi8"], ["16xf32"])


def test_resource_is_folded_and_leaves_the_module():
    digits = np.arange(1, 129, dtype="<f4").tobytes().hex().upper()
    source = weighted(scaled()).replace(f"dense<{WEIGHTS}>", "dense_resource<weights>")
    assert bufferize(source).statistics.peak_bytes > HALF
    ran = checked(f'{source}\n{{-# dialect_resources: {{ builtin: {{ weights: "0x04000000{digits}" }} }} #-}}')
    assert (ran.peak, "weights" in ran.output) == (HALF, False)


FLOATS, INTEGERS = (
    ([1.5, -2.25, 0.0, -0.0, 7.3, 0.0], [0.1, -2.25, -0.0, 0.0, -9.0, 3.5]),
    ([-128, 127, 5, -7, 0, 9], [1, 3, 7, 2, 0, 4]),
)
CASTS = {"extf": "f32 f64", "truncf": "f64 f32", "fptosi": "f32 i32", "sitofp": "i8 f32", "uitofp": "i8 f32"}
CASTS |= {"extsi": "i8 i32", "extui": "i8 i32", "trunci": "i8 i1"}


def test_each_exact_op_is_folded_to_what_it_gives_at_run_time():
    lines, results = [], {}
    for name in sorted(EXACT - {"arith.select"}):
        given = "i8" if re.search(r"i$", name) else "f32"
        given, kind = CASTS.get(name.partition(".")[2], f"{given} {'i1' if name in PREDICATES else given}").split()
        is_unary = name.startswith("math") or name.endswith(("negf", *CASTS))
        for predicate in [f"{one}," for one in PREDICATES.get(name, [])] or [""]:
            a, b = INTEGERS if given == "i8" else FLOATS
            a, b = [abs(x) for x in a] if "sqrt" in name else a, [x or 1.0 for x in b] if "div" in name else b
            n, to = len(results), f" to tensor<6x{kind}>" * name.endswith((*CASTS,))
            lines += [f"%{x}{n} = arith.constant dense<{v}> : tensor<6x{given}>" for x, v in (("a", a), ("b", b))]
            lines.append(f"%r{n} = {name} {predicate} %a{n}{f', %b{n}' * (not is_unary)} : tensor<6x{given}>{to}")
            results[f"%r{n}"] = f"tensor<6x{kind}>"
    names, kinds = ", ".join(results), ", ".join(results.values())
    source = main(f"() -> ({kinds})", *lines, f"return {names} : {kinds}")
    pins = [f"main/{3 * n + 2}/rewrite=fold-constants" for n in range(len(results))]
    assert "linalg.generic" not in checked(source, pin=pins, budget=0).output


def test_reduction_of_constants_is_folded_in_its_order():
    lines = f"""{scaled().replace("%folded", "%squares")}
        %none = tensor.splat %f0 : !m
        %gram = linalg.matmul ins(%squares, %w : {TALL}, {WIDE}) outs(%none : !m) -> !m
        %folded = tensor.extract_slice %gram[0, 4] [16, 8] [1, 1] : !m to {TALL}"""
    assert checked(weighted(lines)).peak == HALF


def test_checker_finds_a_constant_that_is_folded_wrongly(monkeypatch):
    monkeypatch.setitem(folding._FUNCTIONS, "mulf", np.add)
    with pytest.raises(CheckError, match=r"element \[0, 0\] would be 0.2"):
        bufferize(DEMANDED["scaled-weights"][0])


@pytest.mark.parametrize("fault", ["position", "assertion"])
def test_checker_does_not_pass_a_wrong_lookup(fault, monkeypatch):
    element, cloned = lookups._Body.element, lookups.cloned
    if fault == "position":
        monkeypatch.setattr(lookups._Body, "element", lambda body, core, at: element(body, core, (at[1], at[1])))
    else:
        monkeypatch.setattr(
            lookups, "cloned", lambda ops, names: cloned([op for op in ops if op.name != "cf.assert"], names)
        )
    assert bufferize(looked_up(WIDENED, CHECKS)).statistics.peak_bytes > MATRIX


def test_checker_does_not_take_the_last_piece_for_another():
    premises = "(reads-piece t top loop piece k part) (carries loop a b piece end)"
    wrong = f'(rule ({premises}) ((becomes t (Value end))) :ruleset rewrites :name "mine")'
    with pytest.raises(CheckError, match="rule 'mine'"):
        bufferize(stacked("%next", 14), Options(rules=[wrong]))
