"""The other commands take what an exporter writes, too."""

from support import main

from bufferize import Options, bufferize
from bufferize.research import save_plan

SOURCE = main("(%x: !v) -> !v", "%n = stablehlo.negate %x : !v", "%r = stablehlo.abs %n : !v", "return %r : !v")


def test_explain_and_explore(invoke):
    for command in ("explain", "explore"):
        status, output, error = invoke(command, "-", stdin=SOURCE.encode())
        assert (status, error) == (0, "") and "alloc" in output


def test_a_saved_plan_is_replayed(tmp_path):
    result = bufferize(SOURCE)
    save_plan(path := tmp_path / "plan.json", SOURCE, result.plan)
    assert bufferize(SOURCE, Options(replay=path)).output == result.output
