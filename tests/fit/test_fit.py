"""Under a memory limit the program is restructured, keeps its values, and is measured to fit."""

import random
import re
from functools import partial

import pytest
from networks_to_fit import SKIP, SQUARE, convolutions, mlp, product, there_and_back, updates
from support import bufferized, checked, example, main

from bufferize import BufferizeError, CheckError, Options, UsageError, Weights, bufferize
from bufferize.fit import rolling, tiles, windows
from bufferize.research import explain
from bufferize.testing.generator.networks import random_network
from bufferize.testing.limits import under_drawn_limit

Quick = partial(Options, budget=1)  # The solver spends all of its budget on a limit that it cannot meet.


def fitted(source, limit, **options):
    ran = checked(source, memory_limit=limit, strict=True, budget=1, **options)
    assert ran.peak <= ran.statistics.peak_bytes <= limit
    return ran


def lowest_refused(source, limit, **options):
    with pytest.raises(BufferizeError, match="found no plan") as refusal:
        bufferize(source, Quick(memory_limit=limit, **options))
    return int(re.search(r"lowest peak found is ([\d,]+)", refusal.value.message)[1].replace(",", ""))


def explained_arithmetic(source, limit):
    return sum(one.added_arithmetic for one in explain(source, Quick(memory_limit=limit, without=["rolling"])).detours)


@pytest.mark.parametrize(("rows", "hidden"), [(16, 64), (17, 61)])
def test_chain_runs_in_a_loop_of_named_ops_without_more_arithmetic(rows, hidden):
    ran = fitted(mlp(rows, hidden), 1024, max_recompute=0)
    assert (ran.output.count("scf.for"), ran.output.count("linalg.matmul"), ran.copied) == (1, 2, 0)
    assert ran.statistics.arithmetic_emitted == ran.statistics.arithmetic_written == rows * hidden * 17


def test_tiles_that_skip_unread_rows_keep_the_figures_true():
    whole, few = "tensor<64x64xf32>", "tensor<4x4xf32>"
    source = main(
        f"(%a: {whole} READ_ONLY) -> ({few}, {few})",
        f"%b = arith.addf %a, %a : {whole}\n%c = arith.mulf %b, %a : {whole}\n%d = arith.subf %c, %b : {whole}",
        f"%s = tensor.extract_slice %d[1, 2] [4, 4] [20, 20] : {whole} to {few}",
        f"%lost = arith.addf %s, %s : {few}\n%r = arith.negf %s : {few}",
        "%ones = arith.constant dense<1.0> : vector<4x4xf32>",
        f"%w = vector.transfer_write %ones, %lost[%c0, %c0] {{in_bounds = [true, true]}} : vector<4x4xf32>, {few}",
        f"return %r, %w : {few}, {few}",
    )
    figures = fitted(source, 1024, without=["narrow"]).statistics
    assert figures.arithmetic_emitted < figures.arithmetic_written == 3 * 64 * 64 + 2 * 16
    assert 0 <= figures.lower_bound < figures.cost


@pytest.mark.parametrize("zeros", ["tensor.splat %f0", "arith.constant dense<0.0>"])
def test_any_spelling_of_an_init_is_cut(zeros):
    source = re.sub(r"linalg.fill ins.*-> ", f"{zeros} : ", mlp())
    assert "linalg.fill" not in source
    assert fitted(source, 1024).statistics.detours


def test_the_start_of_a_tile_adds_no_arithmetic_to_an_index():
    wide = "tensor<16x64xf32>"
    source = mlp().replace(
        f"math.absf %wide : {wide}",
        f"""linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}}
            outs(%wide : {wide}) {{
        ^bb0(%old: f32):
          %row = linalg.index 0 : index
          %column = linalg.index 1 : index
          %is_upper = arith.cmpi ult, %row, %column : index
          %new = arith.select %is_upper, %old, %f0 : f32
          linalg.yield %new : f32
        }} -> {wide}""",
    )
    figures = fitted(source, 1024, max_recompute=0).statistics
    assert figures.arithmetic_written == figures.arithmetic_emitted == 16 * 64 * 18


def test_one_row_is_cut_along_its_reduction():
    assert "tile-reduction-in-order" in fitted(mlp(1, 512), 600).statistics.rules_chosen
    assert lowest_refused(mlp(1, 512), 600, without=["tile-reduction-in-order"]) > 2048


def test_patches_repeat_their_halos_within_the_cap():
    figures = fitted(convolutions(), 8000, without=["rolling"]).statistics
    assert {"patch-with-halo", "pad-the-patch"} <= figures.rules_chosen.keys()
    assert figures.arithmetic_written == 2 * 16 * 16 * 9 * 8 * 2
    assert figures.arithmetic_written < figures.arithmetic_emitted <= 1.25 * figures.arithmetic_written
    assert lowest_refused(convolutions(), 8000, max_recompute=0, without=["rolling"]) > 8000
    assert lowest_refused(convolutions(), 8000, without=["patches"]) > 8000


def test_patches_are_cut_along_two_axes_where_rows_are_too_large():
    ran = fitted(convolutions(), 3500, max_recompute=100, without=["rolling"])
    assert re.search(r"in \d x \d tiles", ran.statistics.detours[-1])


@pytest.mark.parametrize("size", [16, 17])
def test_halos_are_kept_where_no_arithmetic_may_be_repeated(size):
    ran = fitted(convolutions(size), 6000, max_recompute=0)
    assert "keep-the-halo" in ran.statistics.rules_chosen and "in rolling buffers" in ran.statistics.detours[-1]
    assert ran.statistics.arithmetic_emitted == ran.statistics.arithmetic_written
    assert (ran.output.count("scf.for"), ran.output.count("arith.maxsi"), ran.output.count("arith.minsi")) == (1, 0, 0)


@pytest.mark.parametrize(("weights", "is_kept"), [(Weights(repeated=10**6), True), (Weights(copied=10**6), False)])
def test_the_price_decides_whether_a_halo_is_kept_or_computed_again(weights, is_kept):
    figures = fitted(convolutions(), 8000, cost=weights).statistics
    assert ("keep-the-halo" in figures.rules_chosen) == is_kept
    assert (figures.arithmetic_emitted == figures.arithmetic_written) == is_kept


def test_halos_roll_along_one_axis_of_a_patch():
    ran = fitted(convolutions(32), 6000)
    assert re.search(r"in \d+ x \d+ tiles, with .* in rolling buffers", ran.statistics.detours[-1])
    assert lowest_refused(convolutions(32), 6000, without=["rolling"]) > 6000


def test_a_size_that_no_tile_divides_ends_in_a_shorter_one():
    ran = fitted(mlp(61, 67), 4000, max_recompute=0, cost=Weights(extra_ops=4096))
    assert ran.statistics.arithmetic_emitted == ran.statistics.arithmetic_written
    assert (ran.output.count("scf.for"), ran.output.count("linalg.matmul")) == (1, 4)


def test_a_product_is_recomputed_instead_of_kept():
    ran = fitted(SKIP, 2048, without=["chains"])
    assert "recompute-past-summit" in ran.statistics.rules_chosen
    assert ran.statistics.arithmetic_emitted - ran.statistics.arithmetic_written == 2 * 16 * 16
    assert lowest_refused(SKIP, 2048, without=["chains", "lifetimes"]) == 3072


@pytest.mark.parametrize(("percent", "tensors"), [(5, 20), (50, 11)])
def test_many_small_tensors_are_made_again_from_a_few_that_are_kept(percent, tensors):
    options = {"max_recompute": percent, "without": ["chains"], "strategy": "greedy"}
    assert bufferize(there_and_back(16), Quick(**options)).statistics.peak_bytes > 48 * 1024
    figures = fitted(there_and_back(16), tensors * 1024, **options).statistics
    assert figures.arithmetic_written == 33 * 2 * 16**3 + 97 * 256
    assert figures.arithmetic_emitted <= figures.arithmetic_written * (1 + percent / 100)


def test_each_update_runs_as_soon_as_its_gradient_exists():
    ran = fitted(updates(), 1024, without=["order"])
    assert "run-where-memory-is-free" in ran.statistics.rules_chosen
    assert (ran.copied, ran.statistics.arithmetic_emitted) == (0, ran.statistics.arithmetic_written)


def test_a_chain_in_a_callee_inside_a_loop_is_tiled():
    callee = mlp().replace("@main", "private @layer")
    kinds = "tensor<16x4xf32>, tensor<4x64xf32>, tensor<64x4xf32>"
    source = callee + main(f"""(%x: tensor<16x4xf32>, %u: tensor<4x64xf32>, %v: tensor<64x4xf32>) -> tensor<16x4xf32>
        %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> tensor<16x4xf32> {{
          %a = func.call @layer(%h, %u, %v) : ({kinds}) -> tensor<16x4xf32>
          {product("%wide", "%a", "%u", 16, 4, 64)}
          {product("%b", "%wide", "%v", 16, 64, 4)}
          scf.yield %b : tensor<16x4xf32>
        }}
        return %r : tensor<16x4xf32>""")
    assert len(fitted(source, 2000).statistics.detours) == 2


def test_halos_in_a_loop_count_once_for_each_trip():
    header, *body, _, _ = convolutions().replace("%x", "%h").strip().splitlines()
    image = "tensor<1x16x16x1xf32>"
    loop = f"%r = scf.for %t = %first to %last step %unit iter_args(%h = %x) -> {image} {{"
    bounds = [f"%{name} = arith.constant {n} : index" for name, n in (("first", 0), ("unit", 1), ("last", 3))]
    source = "\n".join(
        [header.replace("%h", "%x"), *bounds, loop, *body, f"scf.yield %y : {image}", "}", f"return %r : {image}", "}"]
    )
    figures = fitted(source, 9000, without=["rolling"]).statistics
    assert figures.arithmetic_written == bufferize(source).statistics.arithmetic_emitted < figures.arithmetic_emitted
    assert explained_arithmetic(source, 9000) == figures.arithmetic_emitted - figures.arithmetic_written


def test_halos_in_a_callee_count_once_for_each_call():
    kinds = "tensor<1x16x16x1xf32>, tensor<3x3x1x8xf32>, tensor<3x3x8x1xf32>"
    image, first, second = kinds.split(", ")
    caller = main(f"""(%x: {image}, %u: {first}, %v: {second}) -> {image}
        %a = func.call @layers(%x, %u, %v) : ({kinds}) -> {image}
        %b = func.call @layers(%a, %u, %v) : ({kinds}) -> {image}
        return %b : {image}""")
    source = convolutions().replace("@main", "private @layers") + caller
    figures = fitted(source, 9000, without=["rolling"]).statistics
    assert explained_arithmetic(source, 9000) == figures.arithmetic_emitted - figures.arithmetic_written > 0


def test_out_parameters_and_a_workspace_keep_their_tiles():
    result = bufferized(mlp(), memory_limit=1024, results_to_out_params=True, workspace_arg=True, strict=True)
    assert "scf.for" in result.output and "memref.alloc" not in result.output


def test_a_loose_limit_changes_nothing():
    free = bufferize(convolutions())
    assert bufferize(convolutions(), Quick(memory_limit=free.statistics.peak_bytes)).output == free.output


@pytest.mark.parametrize("source", [mlp(), convolutions()], ids=["mlp", "convolutions"])
def test_larger_limits_are_met_at_no_higher_price_and_none_beats_the_peak_objective(source):
    lowest, free = (bufferize(source, Quick(objective=one)).statistics for one in ("peak", "balanced"))
    assert lowest_refused(source, lowest.peak_bytes - 1) == lowest.peak_bytes
    limits = [lowest.peak_bytes + (free.peak_bytes - lowest.peak_bytes) * n // 4 for n in range(5)]
    costs = [bufferize(source, Quick(memory_limit=limit)).statistics.cost for limit in limits]
    assert costs == sorted(costs, reverse=True)


@pytest.mark.parametrize("number", [16])
def test_a_looser_limit_costs_no_more(number):
    source, costs = random_network(3, number), []
    lowest, free = (
        bufferize(source, Options(objective=one, budget=0)).statistics.peak_bytes for one in ("peak", "balanced")
    )
    for step in range(8):
        limit = lowest + (free - lowest) * step // 8
        costs.append(bufferize(source, Options(memory_limit=limit, budget=0)).statistics.cost)
    assert costs == pytest.approx(sorted(costs, reverse=True), rel=0.02)  # The search goes by an estimate.


def test_a_concatenation_joins_a_loop_where_that_is_cheaper_than_its_windows():
    tight, loose = (bufferize(example("cnn"), Options(memory_limit=n, strategy="greedy")) for n in (21_060, 24_112))
    assert loose.statistics.cost <= tight.statistics.cost


def test_greedy_computes_a_loop_of_an_odd_count_in_the_pad_that_follows():
    options = Options(strategy="greedy", pin=["main/9/tiles=3..9:loop1by1:loop2by1"])
    assert bufferize(random_network(3, 16), options).statistics.copied_bytes == 0


def test_refusal_names_the_summit_its_buffers_and_a_bound():
    with pytest.raises(BufferizeError, match="none has fewer than 1,024 bytes live") as refusal:
        bufferize(convolutions(), Quick(memory_limit=1025))
    assert re.search(
        r"memory use peaks at \S+ in line \d+, with buffers of [\d,]+ bytes for \S+ in line", refusal.value.hint
    )


@pytest.mark.parametrize(("donated", "bound"), [([1], "none has fewer than 736 bytes"), ([0], "no bound is proved")])
def test_a_donated_argument_lowers_the_bound_by_its_size(donated, bound):
    with pytest.raises(BufferizeError, match=bound):
        bufferize(convolutions(), Options(memory_limit=10, donate=donated, budget=0))


def test_ops_stay_whole_on_request():
    assert lowest_refused(mlp(), 1024, rewrite="none") > 4096


@pytest.mark.parametrize("how", ["replay", "pin"])
def test_a_restructured_plan_gives_the_same_program_again(how):
    result = bufferize(mlp(), Quick(memory_limit=1024))
    assert bufferize(mlp(), Quick(memory_limit=1024, **{how: result.plan})).output == result.output


@pytest.mark.parametrize("percent", [-1, float("nan"), float("inf")])
def test_the_cap_must_be_a_percentage(percent):
    with pytest.raises(UsageError, match="percentage"):
        Quick(max_recompute=percent)


def test_a_rule_that_reorders_a_reduction_is_named():
    source = main(f"""(%x: {SQUARE}) -> tensor<f32>
        %large = math.absf %x : {SQUARE}
        %empty = tensor.empty() : tensor<f32>
        %zero = linalg.fill ins(%f0 : f32) outs(%empty : tensor<f32>) -> tensor<f32>
        %sum = linalg.reduce {{ arith.addf }} ins(%large : {SQUARE}) outs(%zero : tensor<f32>) dimensions = [0, 1]
        return %sum : tensor<f32>""")
    rule = '(rule ((reduction-loop op loop 1)) ((allow (Accumulate op loop))) :ruleset fit :name "inner-first")'
    assert fitted(source, 400).statistics.detours
    with pytest.raises(CheckError, match=r"'inner-first'.*other values"):
        bufferize(source, Quick(memory_limit=400, rules=[rule], without=["tile-reduction-in-order"]))


def test_the_checker_sees_a_border_in_the_middle_of_an_image(monkeypatch):
    monkeypatch.setattr(tiles.Tiles, "offset", lambda self, window, around: 0 if around else self.start(window))
    with pytest.raises(CheckError, match=r"other values"):
        bufferize(convolutions(), Quick(memory_limit=8000, without=["rolling"]))


def test_the_checker_sees_a_halo_that_does_not_roll_on(monkeypatch):
    def stale(halo):
        return {**halo.windows, halo.axis: halo.windows[halo.axis]._replace(length=halo.length)}

    monkeypatch.setattr(rolling.Halo, "handed_on", stale)
    with pytest.raises(CheckError, match=r"'keep-the-halo'.*other values"):
        bufferize(convolutions(), Quick(memory_limit=8000, max_recompute=0))


def test_the_checker_sees_a_tile_that_is_left_out(monkeypatch):
    def one_short(loop, extent, length):
        window = windows.tiles(loop, extent, length)
        return window._replace(digit=window.digit._replace(base=max(2, window.digit.base - 1)))

    monkeypatch.setattr("bufferize.fit.seeds.tiles", one_short)
    monkeypatch.setattr(windows.Window, "covers", lambda *_: True)
    with pytest.raises(CheckError, match="other values"):
        bufferize(mlp(), Quick(memory_limit=1024))


def test_the_check_of_huge_tensors_takes_no_more_memory():
    size = 2**14
    figures = bufferize(convolutions(size), Quick(memory_limit=5 * size**2)).statistics
    assert figures.detours and 4 * size**2 < figures.peak_bytes <= 5 * size**2


def test_generated_networks_are_refused_or_right_and_within_their_limits():
    found = [under_drawn_limit(random_network(0, n), Quick(budget=0), random.Random(n), share=1 / 8) for n in range(10)]
    assert sum(bool(figures and figures.detours) for figures in found) >= 3
