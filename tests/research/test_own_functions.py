"""A user's extractor, and a cost of a whole plan."""

import random

import pytest
from support import EXAMPLES, ROW, checked, example, main

from bufferize import BufferizeError, Options, bufferize
from bufferize.research import compare, explore, greedy
from bufferize.sweep.cells import run_cell
from bufferize.sweep.experiment import read_experiment
from ir_bridge.ir.own_functions import load_function

CLIMB, MISSES = f"{EXAMPLES}/experiments/climb.py:climb", f"{EXAMPLES}/experiments/cache.py:misses"
TINY = example("tiny")
UPDATE = main("""(%x: !v READ_ONLY) -> !v
    %y = tensor.insert %f1 into %x[%c0] : !v
    return %y : !v""")


def plain(choices):
    return choices.plain()


@pytest.mark.parametrize("name", ["tiny", "heat_stencil", "leapfrog", "tiled_matmul", "training_step"])
def test_greedy_needs_only_what_an_extractor_gets(name):
    own, ours = (bufferize(example(name), Options(strategy=strategy)) for strategy in (greedy, "greedy"))
    assert own.output == ours.output


@pytest.mark.parametrize("name", ["tiny", "leapfrog", "tiled_matmul"])
def test_the_example_extractor_improves_on_the_plain_plan(name):
    climbed = checked(example(name), strategy=load_function(CLIMB))
    assert climbed.statistics.cost < bufferize(example(name), Options(strategy=plain)).statistics.cost


def test_the_answer_is_emitted_at_the_price_that_it_was_told():
    told = []

    def dear(choices):
        told.append((choices.price(selection := choices.plain()), choices.plan(selection).peak_bytes))
        return list(selection.values())

    figures = bufferize(TINY, Options(strategy=dear)).statistics
    assert told == [(figures.cost, figures.peak_bytes)] and figures.copied_bytes > 0


def test_any_selection_without_conflicts_passes_the_checker():
    def wander(choices):
        selection = choices.plain()
        for _ in range(30):
            option = draw.choice(draw.choice(choices.decisions).options)
            for trial in (choices.switch(selection, option), choices.complete([option])):
                selection = trial if trial and not choices.conflicts(trial) else selection
        return selection

    draw = random.Random(0)
    names = ["tiny", "heat_stencil", "leapfrog", "tiled_matmul"] * 2
    assert len({bufferize(example(name), Options(strategy=wander)).output for name in names}) > 4


def test_an_extractor_may_use_up_and_reweigh_what_it_is_given():
    def wasteful(choices):
        selection = choices.plain()
        choices.roots.clear()
        for decision in choices.decisions:
            for option in decision.options:
                option.price = option.cost = 10**9
                option.needs.clear()
            decision.options.clear()
        return selection

    results = [bufferize(TINY, Options(strategy=strategy)) for strategy in (wasteful, plain)]
    assert len({(one.output, one.statistics.lower_bound, len(one.plan)) for one in results}) == 1


def test_an_extractor_keeps_to_pins():
    pin = "main/4.1/arrival=copy"
    assert bufferize(TINY, Options(strategy=greedy, pin=[pin])).plan["main/4.1/arrival"].option == "copy"
    with pytest.raises(BufferizeError, match=r"extractor 'plain'.*--forbid main/4\.1/arrival=copy"):
        bufferize(TINY, Options(strategy=plain, forbid=[pin]))


def in_place(choices):
    return choices.complete(o for d in choices.decisions for o in d.options if o.name in ("in-place", "already-there"))


@pytest.mark.parametrize(
    ("extractor", "message"),
    [
        (lambda choices: None, "expected a selection"),
        (lambda choices: {}, "leaves 'main/"),
        (lambda choices: ["in-place"], "'in-place' is none of the options"),
        (lambda choices: dict.fromkeys(choices.decisions, 0), "0 is none of the options"),
        (lambda choices: dict.fromkeys(choices.decisions, choices.roots[0].options[0]), "for another decision"),
        (lambda choices: [o for d in choices.decisions for o in d.options], "has both"),
        (lambda choices: choices.price(in_place(choices)), "raised ValueError: the selection has a conflict"),
        (lambda choices: choices.conflicts(3), "raised ValueError: expected a selection"),
        (lambda choices: (1 / 0 for _ in "a"), "raised ZeroDivisionError"),
        (lambda: None, "raised TypeError"),
        (in_place, "has a conflict: at <input>:"),
    ],
)
def test_an_extractors_mistake_is_named(extractor, message):
    with pytest.raises(BufferizeError) as caught:
        bufferize(TINY, Options(strategy=extractor))
    assert f"the extractor '{extractor.__name__}'" in caught.value.message and message in caught.value.message
    assert caught.value.location.startswith(f"{__file__}:")


@pytest.mark.parametrize("field", ["cost", "plan_cost"])
@pytest.mark.parametrize("answer", ["-1", "0.5", "None", "thing.nothing"])
def test_a_costs_mistake_is_named(field, answer):
    exec(f"def mine(thing): return {answer}", names := {})
    with pytest.raises(BufferizeError, match="'mine'"):
        bufferize(TINY, Options(**{field: names["mine"]}))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("\ndef f(:", ":f", "mine.py:2: error: cannot load it: SyntaxError"),
        ("\nimport nothing_such", ":f", "mine.py:2: error: cannot load it: ModuleNotFoundError"),
        ("def fine(c): pass", ":fien", "did you mean 'fine'"),
        ("def f(c): pass", "", "such as mine.py:choose"),
        ("\ufeffdef f(c):\r\n  return c.nothing", ":f", "mine.py:2: error: the "),
    ],
)
@pytest.mark.parametrize("flag", ["--strategy", "--plan-cost"])
def test_a_mistake_in_a_file_is_one_error(invoke, tmp_path, flag, text, name, message):
    (tmp_path / "mine.py").write_text(text, encoding="utf-8")
    status, _, errors = invoke(str(EXAMPLES / "tiny.mlir"), flag, f"{tmp_path}/mine.py{name}")
    assert status and message in errors and "Traceback" not in errors


def test_compare_sets_an_extractor_beside_ours():
    rows = {(one.tool, one.strategy): one for one in compare(TINY, Options(strategy=plain)).contenders}
    assert rows["yours", "plain"].counts.copied_bytes > rows["bufferize", "optimal"].counts.copied_bytes


def test_a_sweep_carries_its_functions_and_sees_them_change(tmp_path):
    (own := tmp_path / "own.py").write_text("def plain(c): return c.plain()\ndef steps(p): return len(p.steps)\n")
    axes = 'strategies = ["own.py:plain"]\n[costs]\nsteps = { plan = "own.py:steps" }'
    (path := tmp_path / "a.toml").write_text(f'version = 1\nprograms = ["{EXAMPLES}/tiny.mlir"]\n{axes}')
    (cell,) = read_experiment(path)
    own.write_text(own.read_text() + "\n")
    assert read_experiment(path)[0].row.options_hash != cell.row.options_hash
    own.unlink()
    expected = bufferize(TINY, Options(strategy=plain, plan_cost=lambda plan: len(plan.steps))).statistics
    assert ((row := run_cell(cell)).strategy, row.cost, row.proved) == ("own.py:plain", expected.cost, False)


def test_a_plan_cost_sees_the_ops_and_the_buffers():
    seen = []
    bufferize(UPDATE, Options(strategy="greedy", plan_cost=lambda plan: seen.append(plan) or plan.price))
    copy, insert = seen[0].steps
    assert (copy.op, insert.op, insert.location.line) == ("copy", "tensor.insert", 4)
    assert [(touch.buffer.kind, touch.size) for touch in (*copy.reads, *copy.writes, *insert.writes)] == [
        ("argument", ROW),
        ("result", ROW),
        ("result", 4),
    ]
    assert insert.writes[0].buffer.start == copy.time < insert.time < insert.writes[0].buffer.end
    assert seen[0].price == bufferize(UPDATE).statistics.cost


def test_buffers_that_are_live_together_have_different_addresses():
    seen = []
    bufferize(example("transformer"), Options(strategy="greedy", plan_cost=lambda plan: seen.append(plan) or 0))
    shared = [(a, b) for a in seen[0].buffers for b in seen[0].buffers if a is not b and a.allocation == b.allocation]
    live = [(a, b) for a, b in shared if a.start < b.start < a.end and a.kind == b.kind == "temporary"]
    assert live and all(a.offset + a.size <= b.offset or b.offset + b.size <= a.offset for a, b in live)


def test_the_cache_model_changes_the_plan():
    misses, source = load_function(MISSES), example("heat_stencil")
    default, tuned = bufferize(source), checked(source, plan_cost=misses)
    assert tuned.output != default.output
    assert tuned.statistics.cost < bufferize(source, Options(replay=default.plan, plan_cost=misses)).statistics.cost


def test_a_plan_cost_can_reorder_ops():
    source = main("""(%a: !v WRITABLE, %b: !v WRITABLE) -> (!v, !v)
        %x = linalg.exp ins(%a : !v) outs(%a : !v) -> !v
        %y = linalg.abs ins(%b : !v) outs(%b : !v) -> !v
        return %x, %y : !v, !v""")
    output = bufferize(source, Options(plan_cost=lambda plan: plan.price + (plan.steps[0].op == "linalg.exp"))).output
    assert output.index("linalg.abs") < output.index("linalg.exp")


def test_a_plan_cost_counts_a_callee_for_each_call():
    callee = UPDATE.replace("@main", "private @update")
    calls = "%y = call @update(%x) : (!v) -> !v\n%z = call @update(%y) : (!v) -> !v\nreturn %z : !v"
    costs = {"main": 1, "update": 100}
    options = Options(plan_cost=lambda plan: costs[plan.function])
    assert bufferize(callee + main("(%x: !v) -> !v", calls), options).statistics.cost == 201


def test_nothing_is_proved_under_a_plan_cost():
    options = Options(plan_cost=lambda plan: 0)
    figures = bufferize(TINY, options).statistics
    assert (figures.lower_bound, figures.proved) == (0, False)
    assert not explore(TINY, options, top=2).proved and not explore(TINY, options, pareto=True, runs=1).proved
