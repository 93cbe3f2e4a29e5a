"""Tile loops, rewrites and inlining are decisions like any other, and a saved plan holds them with its layout."""

import json

import pytest
from networks_to_fit import convolutions, mlp
from support import checked, main

from bufferize import BufferizeError, Options, bufferize
from bufferize.inspection import egraph
from bufferize.research import explore, save_plan

LIMITED = Options(memory_limit=2000, budget=1)
SHARED = """(rule ((shared x) (elementwise x) (input v slot x) (reads-once v slot))
  ((becomes (Value v) (With (Value v) slot (Inline (Value x))))) :ruleset rewrites :name "into-each-reader")"""


def two_readers_twice():
    """The first shared tensor is large and cheap to compute, and the second is small and dear."""
    lines = ["(%x: tensor<8x512xf32>, %y: tensor<8x8xf32>) -> (!r, !r, !r, !r)", "%z = tensor.splat %f0 : !r"]
    for name, source, kind, steps in (("a", "%x", "tensor<8x512xf32>", 1), ("b", "%y", "tensor<8x8xf32>", 40)):
        body = "\n".join(f"%v{n + 1} = math.sin %v{n} : f32" for n in range(steps))
        lines += [f"%e{name} = tensor.empty() : {kind}"]
        lines += [f"%{name} = linalg.map ins({source} : {kind}) outs(%e{name} : {kind}) (%v0: f32, %o: f32) {{"]
        lines += [body, f"linalg.yield %v{steps} : f32 }}"]
        for n, op in enumerate(("addf", "maximumf")):
            lines += [
                f"%{name}{n} = linalg.reduce {{ arith.{op} }} ins(%{name} : {kind}) outs(%z : !r) dimensions = [1]"
            ]
    return main(*lines, "return %a0, %a1, %b0, %b1 : !r, !r, !r, !r").replace("!r", "tensor<8xf32>")


def test_rewrites_that_pay_only_together_are_taken_and_a_pair_that_harms_is_not(tmp_path):
    (rules := tmp_path / "shared.egg").write_text(SHARED)
    ran = checked(two_readers_twice(), rules=[rules], budget=1)
    assert ran.statistics.rules_chosen["into-each-reader"] == 2 and ran.peak < 1024


def test_the_list_of_cheapest_plans_has_other_tile_loops():
    plans = explore(mlp(), LIMITED, top=4).plans
    assert len({entry.option for one in plans for key, entry in one.plan.items() if key.endswith("/tiles")}) > 1
    assert all(one.statistics.peak_bytes <= 2000 for one in plans)


def test_the_export_has_a_class_for_a_tile_loop_and_its_option_can_be_pinned():
    ((name, found),) = [entry for entry in egraph(mlp(), LIMITED).classes.items() if entry[1].kind == "tiles"]
    (node,) = found.nodes
    assert node.chosen and node.cost > 0 and "loop-over-pieces" in node.rules
    assert bufferize(mlp(), Options(pin=[f"{name}={node.option}"], budget=1)).statistics.peak_bytes <= 2000


@pytest.fixture
def saved(tmp_path):
    result = bufferize(convolutions(), Options(memory_limit=6000, budget=1))
    save_plan(path := tmp_path / "plan.json", convolutions(), result.plan)
    return result, path


def test_a_replay_needs_neither_the_limit_nor_the_cap(saved):
    result, path = saved
    assert bufferize(convolutions(), Options(replay=path, max_recompute=0)).output == result.output


def test_a_replay_takes_the_saved_offsets_unless_the_options_ask_for_another_layout(saved):
    result, path = saved
    plan = json.loads(path.read_text())
    plan["layout"]["functions"]["main"]["arenas"][0]["size"] += 640
    path.write_text(json.dumps(plan))
    assert bufferize(convolutions(), Options(replay=path)).statistics.peak_bytes == result.statistics.peak_bytes + 640
    assert "memref.view" not in bufferize(convolutions(), Options(replay=path, arena=False)).output


@pytest.mark.parametrize("change", [{"offset": 2**20}, {"arena": 7}, {"offset": -1}])
def test_a_wrong_layout_is_refused(saved, change):
    plan = json.loads(saved[1].read_text())
    next(iter(plan["layout"]["functions"]["main"]["buffers"].values())).update(change)
    saved[1].write_text(json.dumps(plan))
    with pytest.raises(BufferizeError):
        bufferize(convolutions(), Options(replay=saved[1]))


HELPER = """func.func private @twice(%x: tensor<8xf32>) -> tensor<8xf32> {
  %r = arith.addf %x, %x : tensor<8xf32>
  return %r : tensor<8xf32>
}
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %r = func.call @twice(%x) : (tensor<8xf32>) -> tensor<8xf32>
  return %r : tensor<8xf32>
}"""


def test_inlining_is_a_decision():
    assert "@twice" in bufferize(HELPER).output
    inlined = bufferize(HELPER, Options(pin=["main/0/inlining=inlined"]))
    assert "@twice" not in inlined.output
    assert bufferize(HELPER, Options(replay=inlined.plan)).output == inlined.output
    with pytest.raises(BufferizeError, match="'main/1' is no call"):
        bufferize(HELPER, Options(pin=["main/1/inlining=inlined"]))
