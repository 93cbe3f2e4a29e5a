"""What the shipped rewrites save, that nothing else does, and that they repeat no arithmetic unless asked."""

import re

import pytest
from rewrite_cases import PLACED, REWRITTEN, growing, restack, row
from support import HALF, MATRIX, ROW, checked, main

from bufferize import Options, UsageError, bufferize
from bufferize.egraph.rulebook import rule_files

FILES = [file.name for file in rule_files() if file.path.startswith("rules/rewrites/")]
CHAIN = main("""(%a: !m, %b: !m) -> !v
    %sum = arith.addf %a, %b : !m
    %square = arith.mulf %sum, %sum : !m
    %zeros = tensor.splat %f0 : !v
    %r = linalg.reduce { arith.addf } ins(%square : !m) outs(%zeros : !v) dimensions = [1]
    return %r : !v""")
KEPT = main("""(%x: !m READ_ONLY, %w: !m READ_ONLY) -> !m
    %zeros = tensor.splat %f0 : !m
    %cheap = arith.addf %x, %x : !m
    %once = linalg.matmul ins(%cheap, %w : !m, !m) outs(%zeros : !m) -> !m
    %twice = linalg.matmul ins(%once, %w : !m, !m) outs(%zeros : !m) -> !m
    %r = arith.mulf %twice, %cheap : !m
    return %r : !m""")


@pytest.mark.parametrize("name", REWRITTEN)
def test_rewrite_reaches_its_figures_and_nothing_else_does(name):
    source, rule, copied, peak = REWRITTEN[name]
    ran, plain = checked(source, strict=True), bufferize(source, Options(without=FILES)).statistics
    assert rule in ran.statistics.rules_chosen
    assert (ran.copied, ran.peak) == (copied, peak)
    assert (ran.statistics.copied_bytes, ran.statistics.peak_bytes) == (copied, peak)
    assert ran.statistics.lower_bound <= ran.statistics.cost < plain.cost


@pytest.mark.parametrize("name", PLACED)
def test_placement_reaches_its_figures(name):
    source, rules, copied, peak = PLACED[name]
    ran = checked(source, strict=True)
    assert (ran.copied, ran.peak) == (copied, peak)
    assert rules is None or bufferize(source, Options(without=[rules])).statistics.cost > ran.statistics.cost


@pytest.mark.parametrize("name", ["row-of-product", "central-differences", "growing", "callee-result-in-concat"])
def test_plan_replays_with_its_rewrites(name):
    source = (REWRITTEN | PLACED)[name][0]
    result = bufferize(source)
    assert bufferize(source, Options(replay=result.plan)).output == result.output


@pytest.mark.parametrize("trips", [0, 1, 5])
@pytest.mark.parametrize("pieces", ["%seen, %new : (!d, !h)", "%new, %seen : (!h, !d)"])
def test_tensor_grows_in_place_for_any_trip_count(trips, pieces):
    ran = checked(growing("%n", pieces), {1: str(trips)}, strict=True)
    assert (ran.copied, ran.peak) == (HALF, HALF * (1 + trips))


def test_stack_with_a_row_left_over_is_not_its_source():
    source = (
        restack("tensor.splat %f0")
        .replace("to %c16", "to %c15")
        .replace("%c16 = arith.constant 16", "%c15 = arith.constant 15")
    )
    assert checked(source).peak == MATRIX


def test_piece_of_a_named_op_stays_that_op():
    assert "linalg.matmul" in bufferize(REWRITTEN["row-of-product"][0]).output


def test_none_keeps_every_op_as_written():
    source = REWRITTEN["row-of-product"][0]
    assert checked(source, rewrite="none").peak >= MATRIX
    with pytest.raises(UsageError, match="excludes"):
        Options(rewrite="none,fuse")
    with pytest.raises(UsageError, match="not 'fold'"):
        Options(rewrite=["fold"])


def test_no_arithmetic_is_repeated_unless_that_is_asked_for():
    overlapping = main("""(%a: !m) -> !h
        %e = arith.negf %a : !m
        %x = tensor.extract_slice %e[0, 0] [1, 8] [1, 1] : !m to !h
        %y = tensor.extract_slice %e[0, 4] [1, 8] [1, 1] : !m to !h
        %r = arith.addf %x, %y : !h
        return %r : !h""")
    in_loop = main(
        """(%a: !m, %start: !v) -> !v
        %e = arith.negf %a : !m
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %start) -> !v {""",
        row("%same", "%e", 0),
        "%next = arith.addf %sum, %same : !v\nscf.yield %next : !v }\nreturn %r : !v",
    )
    for source in (overlapping, in_loop):
        assert checked(source).peak >= MATRIX > checked(source, rewrite="recompute").peak


def test_ops_are_merged_only_on_request():
    plain, fused = checked(CHAIN), checked(CHAIN, rewrite="fuse", strict=True)
    assert (plain.peak, fused.peak) == (MATRIX + ROW, ROW)
    assert fused.output.count("arith.addf") == plain.output.count("arith.addf") == 2


@pytest.mark.parametrize("rows", [1, 16])
@pytest.mark.parametrize("producer", ["scalars", "broadcast"])
def test_merging_never_takes_the_only_operand_that_sizes_a_loop(producer, rows):
    kind = f"tensor<{rows}x16xf32>"
    made = {
        "scalars": f"%same = tensor.splat %s : {kind}\n%x = arith.mulf %same, %same : {kind}",
        "broadcast": f"""%empty = tensor.empty() : {kind}
            %x = linalg.elementwise kind=#linalg.elementwise_kind<negf>
                indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]
                ins(%a : !v) outs(%empty : {kind}) -> {kind}""",
    }
    source = main(f"""(%a: !v, %s: f32, %start: !v) -> !v
        {made[producer]}
        %r = linalg.reduce {{ arith.addf }} ins(%x : {kind}) outs(%start : !v) dimensions = [0]
        return %r : !v""")
    assert checked(source, rewrite="fuse", strict=True).peak <= checked(source).peak


def test_value_is_computed_again_only_on_request_and_at_a_price():
    assert (checked(KEPT).peak, checked(KEPT, rewrite="recompute", strict=True).peak) == (3 * MATRIX, 2 * MATRIX)
    dear = Options(rewrite="recompute", cost=lambda work: 16 * work.peak + 10_000 * work.repeated)
    assert "recompute-cheap" not in bufferize(KEPT, dear).statistics.rules_chosen


def test_rewrite_never_makes_an_argument_writable():
    source = main("""(%y: !v, %scale: !h) -> !v
        %front = tensor.extract_slice %y[0] [8] [1] : !v to !h
        %back = tensor.extract_slice %y[8] [8] [1] : !v to !h
        %scaled = arith.mulf %back, %scale : !h
        %r = tensor.concat dim(0) %front, %scaled : (!h, !h) -> !v
        return %r : !v""")
    assert (checked(source).peak, checked(source, donate=[0]).peak) == (ROW, 0)


def test_rewrite_can_meet_a_limit_that_the_program_as_written_cannot():
    assert checked(REWRITTEN["row-of-product"][0], memory_limit=ROW).peak == ROW


def test_rewrite_can_be_pinned_and_forbidden():
    source = REWRITTEN["row-of-product"][0]
    (pin,) = (f"{key}={entry.option}" for key, entry in bufferize(source).plan.items() if "rewrite" in key)
    assert checked(source, forbid=[pin]).peak >= MATRIX
    assert checked(source, pin=[pin], strategy="greedy").peak == ROW


@pytest.mark.parametrize("emit", ["tensor", "analysis"])
def test_output_on_tensors_keeps_the_program_and_its_signatures(emit):
    output = bufferize(PLACED["callee-result-in-concat"][0], Options(emit=emit)).output
    assert re.search(r"@f\(%arg0: [^,]*, %arg1: [^,]*\) ->", output)
