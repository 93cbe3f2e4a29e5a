"""The caller passes the results' buffers, and the arena."""

import re

import numpy as np
import pytest
from support import bufferized, example, function, main

from bufferize import Options, UsageError
from bufferize.research import save_plan
from bufferize.testing import evaluate
from ir_bridge.execute import monitor


def arguments_of(signature):
    chance = np.random.default_rng(0)
    shapes = [tuple(map(int, sizes.split("x")[:-1])) for sizes in re.findall(r"tensor<((?:\d+x)*)f32>", signature)]
    return [chance.uniform(0.5, 1, shape).astype(np.float32) for shape in shapes]


def called(source, **options):
    """The report of one call, whose out parameters must hold the oracle's values afterwards."""
    arguments = arguments_of(re.search(r"@main\((.*?)\) ->", source)[1])
    expected = evaluate(source, arguments)
    output = bufferized(source, results_to_out_params=True, **options).output
    workspace = [np.zeros(int(size), np.int8) for size in re.findall(r"bufferize.workspace_size = (\d+)", output)]
    report = monitor(output, [*arguments, *map(np.zeros_like, expected), *workspace])
    assert report.faults == [] and report.results == []
    for found, wanted in zip(report.arguments[len(arguments) :], expected, strict=False):
        np.testing.assert_array_equal(found, wanted)
    return report


@pytest.mark.parametrize("name", ["tiny", "cnn", "transformer"])
def test_a_static_model_allocates_nothing_and_copies_no_result(name):
    report = called(example(name), workspace_arg=True)
    assert report.allocations == 0
    assert report.copied_bytes == bufferized(example(name)).statistics.copied_bytes


def test_each_result_gets_its_own_buffer():
    source = main("(%a: !v) -> (!v, !v, !v)", "%x = math.exp %a : !v", "return %x, %x, %a : !v, !v, !v")
    report = called(source)
    assert (report.allocations, report.copied_bytes) == (0, 128)


def test_a_public_function_that_is_called_keeps_working():
    twice = function("@twice(%a: !v) -> !v", "%x = arith.addf %a, %a : !v", "return %x : !v")
    assert called(twice + main("(%a: !v) -> !v", "%x = call @twice(%a) : (!v) -> !v", "return %x : !v")).finished


def test_other_results_stay_results():
    source = main("(%a: !v) -> (!v, f32)", "%x = math.exp %a : !v", "return %x, %f1 : !v, f32")
    assert "%arg1: memref<16xf32> {bufferize.result}) -> f32" in bufferized(source, results_to_out_params=True).output


@pytest.mark.parametrize("options", [{"function_boundaries": False}, {"arena": False}, {"emit": "tensor"}])
def test_a_workspace_needs_boundaries_an_arena_and_memrefs(options):
    with pytest.raises(UsageError):
        Options(workspace_arg=True, **options)


def test_a_plan_with_the_body_of_a_called_public_function_can_be_replayed(tmp_path):
    negate = function("@negate(%a: !v) -> !v", "%r = arith.negf %a : !v", "return %r : !v")
    source = negate + main("(%a: !v) -> !v", "%x = call @negate(%a) : (!v) -> !v", "return %x : !v")
    result = bufferized(source, results_to_out_params=True)
    save_plan(tmp_path / "plan.json", source, result.plan)
    assert bufferized(source, results_to_out_params=True, replay=tmp_path / "plan.json").output == result.output
