"""The library, as it is used interactively."""

import pickle

import pytest
from hypothesis import given, settings
from support import EXAMPLES, example

from bufferize import BufferizeError, Options, bufferize
from bufferize.research import explain, explore
from bufferize.testing import Refused, fuzz, programs

TINY = EXAMPLES / "tiny.mlir"


def test_source_may_be_a_path(tmp_path):
    assert bufferize(TINY).output == bufferize(example("tiny")).output
    (broken := tmp_path / "broken.mlir").write_text("func.func @main(")
    with pytest.raises(BufferizeError, match=r"broken\.mlir:1:"):
        bufferize(broken)
    with pytest.raises(BufferizeError, match=r"absent\.mlir: error: cannot read"):
        bufferize(tmp_path / "absent.mlir")


def test_replay_and_pin_take_an_earlier_plan():
    last = explore(TINY, top=3).plans[-1]
    assert last.output != bufferize(TINY).output
    assert bufferize(TINY, Options(replay=last.plan)).output == last.output
    assert bufferize(TINY, Options(pin=last.plan)).plan.items() >= last.plan.items()


def test_results_show_briefly_as_text_and_richly_as_html():
    result, found = bufferize(TINY), explore(TINY, top=2)
    for thing in (result, result.plan, found, found.plans[0], explain(TINY)):
        assert len(repr(thing)) < 100
        assert thing._repr_html_().startswith("<table>")
        assert "<f32>" not in thing._repr_html_()
    assert "memref&lt;8x8xf32&gt;" in result._repr_html_()
    assert pickle.loads(pickle.dumps(result.plan)) == result.plan


def test_alternatives_convert_to_records():
    found = explore(TINY, top=3)
    assert [(record["plan"], record["cost"]) for record in found.to_records()] == [
        (number, plan.statistics.cost) for number, plan in enumerate(found.plans, 1)
    ]


def test_fuzz_takes_a_lambda_and_a_target_may_refuse():
    def picky(text):
        if "?" in text:
            raise Refused("dynamic sizes")
        return bufferize(text, Options(budget=0))

    assert fuzz(lambda text: bufferize(text).output, examples=3, max_steps=2).passed == 3
    summary = fuzz(picky, examples=8, max_steps=2)
    assert (summary.findings, summary.passed + summary.refused["dynamic sizes"]) == ([], 8)
    assert summary.refused


@settings(max_examples=10, derandomize=True, database=None, deadline=None)
@given(programs(only=["pad", "fill"]))
def test_programs_takes_only_the_kinds_that_are_named(program):
    assert program.kinds <= {"pad", "fill"}


def test_unknown_kind_is_refused():
    with pytest.raises(ValueError, match="unknown kind of step 'pads'"):
        programs(only=["pads"])
