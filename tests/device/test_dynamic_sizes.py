"""Bounds on dynamic sizes, the arena that is laid out on entry, and the promises that rest on either."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from device_support import attention, call_with_memory, numbers, product, workspaces
from support import bufferized, checked, example, executed, function, main

from bufferize import BufferizeError, CheckError, Options, UsageError, bufferize
from bufferize.check import check
from bufferize.pipeline.planning import Planner
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from ir_bridge.execute import monitor

PASSED = {"workspace_arg": True, "results_to_out_params": True, "strict": True, "budget": 1}
SQUARE = "tensor<?x?xf32>"


def sized(lines, signature=""):
    """It needs one temporary of `%n` elements."""
    return main(f"""(%a: !d{signature}) -> f32
        %d = tensor.dim %a, %c0 : !d
        {lines}
        %t = tensor.splat %f1[%n] : !d
        %u = tensor.insert %f2 into %t[%c0] : !d
        %r = tensor.extract %u[%d] : !d
        return %r : f32""")


def test_without_bounds_one_arena_serves_every_size():
    result = bufferized(attention(), budget=1)
    separate = bufferized(attention(), budget=1, arena=False)
    for rows in (1, 3, 16):
        ran, theirs = (executed(attention(), one, {0: f"{rows}x8"}) for one in (result, separate))
        assert ran.allocations == 2 < theirs.allocations
        assert ran.peak <= theirs.peak * 1.1 + 192


def test_the_printed_peak_counts_the_padding_of_an_arena_that_is_sized_on_entry():
    source = main("""(%a: !v, %n: index) -> f32
        %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %f0) -> f32 {
          %size = affine.min affine_map<(i)[n] -> (3, n - i)>(%i)[%n]
          %t = tensor.splat %sum[%size] : !d
          %u = math.exp %t : !d
          %x = tensor.extract %u[%c0] : !d
          scf.yield %x : f32
        }
        return %r : f32""")
    result = bufferized(source)
    assert "memref<?xi8>" in result.output and "peak_bytes" not in result.statistics.assumed
    assert executed(source, result, {1: "5"}).peak == result.statistics.peak_bytes


def test_a_limit_holds_at_the_bound():
    result = bufferized(attention(), max_dim=["0:0=16"], memory_limit=6000, strict=True, budget=1)
    assert executed(attention(), result, {0: "16x8"}).peak == result.statistics.peak_bytes <= 6000
    assert executed(attention(), result, {0: "5x8"}).peak <= result.statistics.peak_bytes
    assert result.statistics.assumed == ()


def test_a_bounded_model_allocates_nothing_and_checks_its_bound():
    output = bufferized(attention(), max_dim=["main:0:0=6"], **PASSED).output
    for rows in (1, 6):
        call_with_memory(attention(), output, numbers((rows, 8), (8, 8)))
    beyond = monitor(output, [*numbers((7, 8), (8, 8), (7, 8)), *workspaces(output)])
    assert not beyond.finished and "dimension 0 of argument 0 must be at most 6" in str(beyond)


def test_the_attribute_says_what_the_flag_does():
    marked = attention().replace("%x: tensor<?x8xf32>", "%x: tensor<?x8xf32> {bufferize.max_dim = [6, -1]}")
    assert (
        bufferize(marked, Options(**PASSED)).output
        == bufferize(attention(), Options(max_dim=["0:0=6"], **PASSED)).output
    )


@pytest.mark.parametrize(
    ("lines", "most"),
    [
        ("%n = affine.min affine_map<(d) -> (d + 1, 12)>(%d)", 12),
        ("%n = affine.apply affine_map<(d) -> (d ceildiv 8 * 8 + 1)>(%d)", 105),
        ("%n = affine.apply affine_map<()[s] -> (s mod 7 + 1)>()[%i]", 7),
        ("%n = arith.minsi %i, %c9 : index", 9),
        ("%n = arith.minui %i, %c9 : index", 9),
        ("%n = arith.andi %i, %c15 : index", 15),
        ("%n = arith.subi %c200, %d : index", 200),
        ("%n = arith.select %p, %d, %c150 : index", 150),
        ("%n = scf.if %p -> index { %s = arith.muli %d, %d : index  scf.yield %s : index } else { scf.yield %c3 : index }", 10000),
        ("%w = arith.index_cast %d : index to i32  %x = arith.addi %w, %w : i32  %n = arith.index_cast %x : i32 to index", 200),
    ],
)  # fmt: skip
def test_bounds_flow_through(lines, most):
    result = bufferize(sized(lines, ", %i: index, %p: i1"), Options(max_dim=["0:0=100"], **PASSED))
    assert f"workspace_size = {4 * most} " in result.output


@pytest.mark.parametrize(
    "lines",
    [
        "%n = arith.maxsi %i, %c9 : index",
        "%n = arith.subi %c9, %i : index",
        "%m = arith.minsi %i, %c9 : index  %n = arith.muli %m, %m : index",
        "%w = arith.index_cast %d : index to i8  %x = arith.addi %w, %w : i8  %n = arith.index_castui %x : i8 to index",
    ],
)
def test_no_bound_is_made_up(lines):
    with pytest.raises(BufferizeError, match="has no bound"):
        bufferize(sized(lines, ", %i: index"), Options(max_dim=["0:0=100"], **PASSED))


def test_a_bound_flows_out_of_a_branch_of_tensors():
    source = main("""(%a: !d, %p: i1) -> f32
        %d = tensor.dim %a, %c0 : !d
        %t = scf.if %p -> !d {
          %n = arith.minsi %d, %c6 : index
          %s = tensor.extract_slice %a[0] [%n] [1] : !d to !d
          scf.yield %s : !d
        } else {
          %s = tensor.extract_slice %a[0] [%c4] [1] : !d to !d
          scf.yield %s : !d
        }
        %u = math.exp %t : !d
        %r = tensor.extract %u[%c3] : !d
        return %r : f32""")
    assert "workspace_size = 24 " in bufferized(source, **PASSED | {"rewrite": "none"}).output


def test_a_long_chain_of_sizes_keeps_its_bound():
    steps = (f"%m{k} = arith.minsi %n{k}, %i : index  %n{k + 1} = arith.maxsi %m{k}, %d : index" for k in range(600))
    source = sized(
        f"%n0 = arith.addi %d, %c1 : index {' '.join(steps)} %n = arith.addi %n600, %c1 : index", ", %i: index"
    )
    assert "workspace_size = 40 " in bufferize(source, Options(max_dim=["0:0=8"], **PASSED)).output
    assert checked(source, {0: "8", 1: "20"}).peak == 40


def test_a_tile_is_bounded_in_a_loop_that_is_not():
    source = main("""(%a: !d) -> f32
        %d = tensor.dim %a, %c0 : !d
        %total = scf.for %i = %c0 to %d step %c4 iter_args(%sum = %f0) -> f32 {
          %next = arith.addi %i, %c4 : index
          %end = arith.minsi %next, %d : index
          %n = arith.subi %end, %i : index
          %tile = tensor.extract_slice %a[%i] [%n] [1] : !d to !d
          %t = math.exp %tile : !d
          %first = tensor.extract %t[%c0] : !d
          %more = arith.addf %sum, %first : f32
          scf.yield %more : f32
        }
        return %total : f32""")
    output = bufferized(source, **PASSED).output
    assert "workspace_size = 16 " in output
    report = monitor(output, [np.zeros(10, np.float32), *workspaces(output)])
    assert (report.faults, report.results) == ([], [3])


def test_bounds_reach_private_helpers():
    sizes = f"%n = tensor.dim %a, %c0 : {SQUARE}"
    cube = function(f"private @cube(%a: {SQUARE}) -> {SQUARE}", sizes, product("b", "a", "a", SQUARE, "%n, %n"), product("c", "b", "a", SQUARE, "%n, %n"), f"return %c : {SQUARE}")  # fmt: skip
    calls = (f"%{new} = call @cube(%{old}) : ({SQUARE}) -> {SQUARE}" for old, new in ("ab", "bc"))
    source = cube + main(f"(%a: {SQUARE}) -> {SQUARE}", *calls, f"return %c : {SQUARE}")
    ran = checked(source, {0: "4x4"}, max_dim=["0:0=4"], memory_limit=3 * 64, strict=True)
    assert ran.peak <= ran.statistics.peak_bytes


def test_a_size_that_a_branch_guards_is_not_allocated_on_entry():
    source = main(f"""(%a: {SQUARE}, %p: i1) -> f32
        %n = tensor.dim %a, %c0 : {SQUARE}
        %t = tensor.splat %f1[%n] : !d
        %u = tensor.insert %f2 into %t[%c0] : !d
        %r = scf.if %p -> f32 {{ {product("b", "a", "a", SQUARE, "%n, %n")} {product("c", "b", "a", SQUARE, "%n, %n")}
          %x = tensor.extract %c[%c0, %c0] : {SQUARE}
          scf.yield %x : f32
        }} else {{
          scf.yield %f0 : f32
        }}
        %y = tensor.extract %u[%c1] : !d
        %s = arith.addf %r, %y : f32
        return %s : f32""")
    assert checked(source, {0: "8x8", 1: "0"}).peak == 32


def test_the_checker_rejects_computed_offsets_that_overlap():
    planner = Planner(Options(budget=1))
    planner.plan_module(load(attention(), "<input>", Stages()))
    (plan,) = (one.plan for one in planner.planned.values())
    piled = {root: replace(one, starts=(0,)) for root, one in plan.suballocations.items()}
    with pytest.raises(CheckError):
        check(replace(plan, suballocations=piled))
    plan.arenas()[0].ends = (plan.arenas()[0].size,)
    with pytest.raises(CheckError, match="does not fit"):
        check(plan)


@pytest.mark.parametrize("promise", [{"memory_limit": 10**6}, {"space_limits": {"0": 10**6}}, PASSED])
def test_a_promise_without_a_bound_names_the_dimension_and_the_flag(promise):
    expected = r"(?s)dimension 0 of argument 0 of 'main' has no bound.*--max-dim main:0:0=N"
    with pytest.raises(BufferizeError, match=expected):
        bufferize(attention(), Options(**promise | {"strict": False, "budget": 0}))


def test_the_programs_own_dynamic_allocation_voids_a_limit():
    own = "%n = arith.minsi %d, %c4 : index  %m = memref.alloc(%d) : memref<?xf32>  memref.dealloc %m : memref<?xf32>"
    with pytest.raises(BufferizeError, match=r"size of this 'memref\.alloc' is not known"):
        bufferize(sized(own), Options(memory_limit=10**6, strict=True))


def test_figures_that_rest_on_an_assumed_size_are_marked(invoke):
    def statistics(source, *flags):
        return invoke("--budget=0", *flags, stdin=source.encode())[2]

    assert re.search(r"peak bytes +~", statistics(attention(), "--stats"))
    assumed = json.loads(statistics(attention(), "--stats=json"))["assumed"]
    assert {"peak_bytes", "arena_bytes", "cost"} <= set(assumed) and "allocations" not in assumed
    assert "~" not in statistics(attention(), "--stats", "--max-dim", "0:0=9") + statistics(example("tiny"), "--stats")


@pytest.mark.parametrize(
    ("bound", "message"),
    [
        ("other:0:0=4", "no function 'other'"),
        ("5:0=4", "argument 5 of 'main' is no ranked tensor"),
        ("0:2=4", "has no dimension 2"),
        ("0:1=4", "is always 8"),
    ],
)
def test_a_bound_must_name_a_dimension(bound, message):
    with pytest.raises(BufferizeError, match=message):
        bufferize(attention(), Options(max_dim=[bound]))


@pytest.mark.parametrize("attribute", ["4", "[4]", '["a", 1]', "[-2, 8]", "[4, 2]"])
def test_a_bad_attribute_is_refused(attribute):
    marked = attention().replace("%x: tensor<?x8xf32>", f"%x: tensor<?x8xf32> {{bufferize.max_dim = {attribute}}}")
    with pytest.raises(BufferizeError, match=r"bufferize\.max_dim"):
        bufferize(marked)


@pytest.mark.parametrize("bounds", ["0:0=4", ["0=4"], ["0:0=-1"], ["0:0=1e3"], [(0, 0, 4)]])
def test_a_bound_must_be_well_formed(bounds):
    with pytest.raises(UsageError):
        Options(max_dim=bounds)
