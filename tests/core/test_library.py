"""`bufferize.bufferize`, and what it promises about its output."""

import re

import numpy as np
import pytest
from support import EXAMPLES, ROW, bufferized, checked, example, main

from bufferize import BufferizeError, Options, bufferize
from bufferize.testing import evaluate
from ir_bridge.execute import monitor, run
from ir_bridge.execute.reader import read_module
from ir_bridge.mlir import bindings as mlir


def test_module_gives_a_module_and_stays_as_it_is():
    module = mlir.ir.Module.parse(example("tiny"), mlir.new_context())
    before = module.operation.get_asm(enable_debug_info=True)
    output = bufferize(module).output
    assert module.operation.get_asm(enable_debug_info=True) == before
    assert isinstance(output, mlir.ir.Module)
    assert output.context == module.context
    assert str(output) == bufferize(example("tiny")).output


def test_plan_names_the_rules_behind_each_decision():
    plan = bufferize(example("tiny")).plan
    assert {"fill-again", "produce-into-window"} <= {rule for decided in plan.values() for rule in decided.rules}
    assert all(identifier.startswith("main/") for identifier in plan)


def test_error_has_the_name_that_the_input_was_given():
    with pytest.raises(BufferizeError, match=r"^model.mlir:2:\d+: error: "):
        bufferize("\nnonsense", name="model.mlir")


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.mlir")))
def test_examples_are_right(name):
    assert checked(example(name)).statistics.rules_chosen


def test_output_runs_as_machine_code():
    arguments = [np.arange(size, dtype=np.float32).reshape(-1, 8) for size in (32, 64, 64)]
    x, v, w = arguments
    for results in (run(bufferized(example("tiny")).output, arguments), evaluate(example("tiny"), arguments)):
        np.testing.assert_array_equal(results[0], np.vstack([x @ v, x @ w]))


def test_locations_and_discardable_attributes_survive():
    source = main("""(%a: !v {acme.argument}) -> (!v {acme.result}) attributes {acme.function = 1 : i32}
        %e = tensor.empty() : !v
        %sum = linalg.add {acme.op = "kept"} ins(%a, %a : !v, !v) outs(%e : !v) -> !v loc("model.py":12:3)
        %r = tensor.insert %f1 into %sum[%c0] {acme.store} : !v loc("model.py":13:5)
        return %r : !v""")
    output = bufferized(f"module attributes {{acme.module}} {{\n{source}}}", print_debuginfo=True).output
    for mark in ("acme.module", "acme.function = 1", "acme.argument", "acme.result"):
        assert mark in output
    for op, location in (('linalg.add {acme.op = "kept"}', '"model.py":12:3'), ("acme.store", '"model.py":13:5')):
        alias = re.search(rf"{re.escape(op)}.* loc\((#\w+)\)", output)[1]
        assert f"{alias} = loc({location})" in output


def test_may_alias_lists_what_the_caller_must_not_free():
    source = main("""(%flag: i1, %a: !v, %b: !v) -> (!v, !v, !v, !v, tensor<2xi8>)
        %new = arith.negf %a : !v
        %pick = arith.select %flag, %a, %b : !v
        %table = arith.constant dense<[1, 2]> : tensor<2xi8>
        return %new, %b, %new, %pick, %table : !v, !v, !v, !v, tensor<2xi8>""")
    ran = checked(source)
    listed = [read_module(ran.output).function("main").may_alias(number) for number in range(5)]
    assert listed == [[], ["arg 2"], ["result 0"], ["arg 1", "arg 2"], ["constant"]]


def test_argument_that_is_only_read_is_never_scratch_space():
    ran = checked(main("(%weights: !v) -> !v", "%r = arith.negf %weights : !v\n return %r : !v"))
    assert ran.allocations == 1


def test_unmarked_argument_that_the_program_writes_to_is_overwritten():
    ran = checked(main("(%a: !v) -> !v", "%r = tensor.insert %f1 into %a[%c0] : !v\n return %r : !v"))
    assert ran.allocations == 0


WIDENING = main("""(%a: tensor<16xi8>) -> tensor<16xi64>
    %p = arith.extsi %a : tensor<16xi8> to tensor<16xi16>
    %q = arith.extsi %p : tensor<16xi16> to tensor<16xi32>
    %r = arith.extsi %q : tensor<16xi32> to tensor<16xi64>
    return %r : tensor<16xi64>""")


def test_each_buffer_is_allocated_just_before_its_first_use_and_freed_just_after_its_last():
    ran = checked(WIDENING, arena=False)
    steps = re.findall(r"memref\.(alloc|dealloc)|linalg\.(?:generic|map)", ran.output)
    assert [step or "use" for step in steps] == ["alloc", "use", "alloc", "use", "dealloc", "alloc", "use", "dealloc"]
    assert ran.peak == 3 * ROW


def test_no_dealloc_frees_nothing():
    output = bufferize(WIDENING, Options(dealloc=False, arena=False)).output
    assert [fault.kind for fault in monitor(output, [np.zeros(16, np.int8)]).faults] == ["leak", "leak"]


def test_plan_is_valid_but_not_proved_when_the_budget_ends():
    figures = checked(example("training_step"), budget=0).statistics
    assert not figures.proved
    assert figures.lower_bound < figures.cost


def test_small_program_is_proved_optimal():
    figures = bufferize(example("tiny")).statistics
    assert figures.proved
    assert figures.lower_bound == figures.cost
