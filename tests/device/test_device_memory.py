"""The workspace, state in place, and the capacity of memory spaces."""

import json
import re

import numpy as np
import pytest
from device_support import call_with_memory, numbers, product, workspaces
from support import MATRIX, ROW, bufferized, checked, function, main

from bufferize import BufferizeError, Options, bufferize
from bufferize.options import Weights
from bufferize.research import save_plan
from bufferize.testing import evaluate
from ir_bridge.execute import monitor

PASSED = {"workspace_arg": True, "results_to_out_params": True, "strict": True, "budget": 1}
FAST = Weights(spaces={"1": Weights(written=1)})
CUBE = function(
    "private @cube(%a: !m) -> !m", product("b", "a", "a", "!m"), product("c", "b", "a", "!m"), "return %c : !m"
)


def products(space=""):
    steps = (product(*names, "!m", space=space) for names in ("bxx", "cbx", "dbc"))
    return main("(%x: !m) -> !m", *steps, product("y", "d", "x", "!m"), "return %y : !m")


def test_the_workspace_covers_helpers_in_loops_and_branches():
    twice = function("private @twice(%a: !m) -> !m", "%b = call @cube(%a) : (!m) -> !m", "%c = call @cube(%b) : (!m) -> !m", "return %c : !m")  # fmt: skip
    source = CUBE + twice + main("""(%x: !m, %p: i1) -> !m
        %y = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %x) -> !m {
          %r = scf.if %p -> !m {
            %b = func.call @twice(%a) : (!m) -> !m
            scf.yield %b : !m
          } else {
            scf.yield %a : !m
          }
          scf.yield %r : !m
        }
        return %y : !m""")  # fmt: skip
    output = bufferized(source, **PASSED).output
    for taken in (True, False):
        call_with_memory(source, output, [*numbers((16, 16)), np.array(taken)])


def test_each_parallel_iteration_has_its_own_part_of_the_workspace():
    tile = "tensor<4x4xf32>"
    source = main(f"""(%x: !m) -> !m
        %e = tensor.empty() : !m
        %y = scf.forall (%i, %j) = (0, 0) to (16, 16) step (4, 4) shared_outs(%o = %e) -> !m {{
          %a = tensor.extract_slice %x[%i, %j] [4, 4] [1, 1] : !m to {tile}
          {product("b", "a", "a", tile)} {product("c", "b", "a", tile)}
          scf.forall.in_parallel {{ tensor.parallel_insert_slice %c into %o[%i, %j] [4, 4] [1, 1] : {tile} into !m }}
        }}
        return %y : !m""")
    output = bufferized(source, **PASSED).output
    scratch = call_with_memory(source, output, (x := numbers((16, 16)))).arguments[-1].view(np.float32)
    tiles = x[0].reshape(4, 4, 4, 4).swapaxes(1, 2).reshape(16, 4, 4)
    np.testing.assert_allclose(scratch.reshape(16, 4, 4), tiles @ tiles, atol=1e-6)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (products(), {"results_to_out_params": False}, r"(?s)it is a result.*--results-to-out-params"),
        (CUBE.replace("f32> {", "f32> attributes {no_inline} {", 1) + main("(%x: !m) -> !m", "%y = call @cube(%x) : (!m) -> !m", "return %y : !m"), {}, "'cube' takes none"),
        (main("(%x: !v) -> !v", "%m = memref.alloc() : memref<4xf32>", "memref.dealloc %m : memref<4xf32>", "return %x : !v"), {}, "own 'memref.alloc'"),
    ],
    ids=["result", "helper", "own"],
)  # fmt: skip
def test_an_allocation_that_is_left_is_named(source, options, message):
    with pytest.raises(BufferizeError, match=message):
        bufferize(source, Options(**PASSED | options))


def test_a_plan_with_inlined_helpers_can_be_replayed(tmp_path):
    source = CUBE + main("(%x: !m) -> !m", "%y = call @cube(%x) : (!m) -> !m", "return %y : !m")
    result = bufferize(source, Options(**PASSED))
    save_plan(tmp_path / "plan.json", source, result.plan)
    assert bufferize(source, Options(replay=tmp_path / "plan.json", **PASSED)).output == result.output


def test_a_recursion_voids_the_limit_of_a_space():
    source = main("""(%x: !v, %p: i1) -> !v
        %y = math.exp %x : !v
        %r = scf.if %p -> !v {
          %z = func.call @main(%y, %p) : (!v, i1) -> !v
          %s = arith.addf %y, %z : !v
          scf.yield %s : !v
        } else {
          scf.yield %y : !v
        }
        return %r : !v""")
    with pytest.raises(BufferizeError, match="each level of this recursion"):
        bufferize(source, Options(space_limits={"0": 2**20}, strict=True, budget=0))


def with_state(source, arguments, **options):
    """The report, whose state and out parameters must hold the oracle's results."""
    output, expected = bufferized(source, state_in_place=True, **PASSED | options).output, evaluate(source, arguments)
    homes = {int(n): int(at) for at, n in re.findall(r"%arg(\d+): [^%]*bufferize.state = (\d+)", output)}
    others = [n for n in range(len(expected)) if n not in homes]
    report = monitor(output, [*arguments, *(np.zeros_like(expected[n]) for n in others), *workspaces(output)])
    assert (report.faults, report.allocations) == ([], 0)
    for number, position in (homes | {n: len(arguments) + k for k, n in enumerate(others)}).items():
        np.testing.assert_array_equal(report.arguments[position], expected[number])
    return homes, report.copied_bytes


@pytest.mark.parametrize("cache", ["!m", "tensor<?x16xf32>"])
def test_a_cache_costs_only_the_row_that_is_written(cache):
    source = main(f"""(%x: !v, %k: {cache}, %v: {cache}, %i: index) -> (!v, {cache}, {cache})
        %k2 = tensor.insert_slice %x into %k[%i, 0] [1, 16] [1, 1] : !v into {cache}
        %v2 = tensor.insert_slice %x into %v[%i, 0] [1, 16] [1, 1] : !v into {cache}
        %row = tensor.extract_slice %k2[3, 0] [1, 16] [1, 1] : {cache} to !v
        %y = arith.addf %row, %x : !v
        return %y, %v2, %k2 : !v, {cache}, {cache}""")
    arguments = [*numbers(16, (16, 16), (16, 16)), np.array(3)]
    assert with_state(source, arguments, donate=[1, 2]) == ({1: 2, 2: 1}, 2 * ROW)


def test_state_that_is_computed_anew_goes_to_the_argument_that_it_reads():
    source = main(
        "(%a: !v, %b: !v) -> (!v, !v)", "%x = math.exp %b : !v", "%y = math.sin %a : !v", "return %x, %y : !v, !v"
    )
    assert with_state(source, numbers(16, 16), donate="all") == ({0: 1, 1: 0}, 0)


def test_states_that_change_places_stay_right():
    marks = (f"{{tf.aliasing_output = {n} : i32}}" for n in range(2))
    source = main("(%a: !v {}, %b: !v {}) -> (!v, !v)".format(*marks), "return %b, %a : !v, !v")
    assert with_state(source, numbers(16, 16))[0] == {0: 0, 1: 1}


def test_the_old_state_can_be_returned_beside_the_new():
    source = main(
        "(%a: !v {tf.aliasing_output = 1 : i32}) -> (!v, !v)", "%x = math.exp %a : !v", "return %a, %x : !v, !v"
    )
    assert with_state(source, numbers(16))[0] == {1: 0}


def test_state_in_place_needs_a_donated_argument():
    with pytest.raises(BufferizeError, match="--donate"):
        bufferize(products(), Options(state_in_place=True))


def test_a_full_space_is_refused_with_the_buffers_that_ask_for_it(invoke):
    source = products("{memory_space = 1 : i64}").encode()
    status, _, errors = invoke("--budget=1", "--memory-limit", "1:2K", stdin=source)
    assert status == 1 and "within 2,048 bytes of memory space 1" in errors
    assert len(set(re.findall(r"1,024 bytes for [\w.]+ in line (\d+)", errors))) == 3
    status, _, errors = invoke("--memory-limit", "1:3K", "--memory-limit=0:1KiB", "--stats=json", stdin=source)
    assert {space: own["peak_bytes"] for space, own in json.loads(errors)["spaces"].items()} == {"0": 1024, "1": 3072}


def test_a_fast_space_is_filled_and_gets_a_workspace_of_its_own():
    results = [bufferized(products(), cost=FAST, space_limits={"1": n * MATRIX}, **PASSED) for n in range(4)]
    assert [[len(one) // MATRIX for one in workspaces(r.output)] for r in results] == [[3], [2, 1], [1, 2], [0, 3]]
    costs = [result.statistics.cost for result in results]
    assert costs == sorted(set(costs), reverse=True) and all(
        r.statistics.lower_bound <= r.statistics.cost for r in results
    )
    call_with_memory(products(), results[2].output, numbers((16, 16)))


def test_the_buffer_that_is_written_most_gets_the_fast_space():
    source = main(f"""(%x: !m) -> !m {product("once", "x", "x", "!m")}
        %start = tensor.splat %f1 : !m
        %often = scf.for %i = %c0 to %c8 step %c1 iter_args(%a = %start) -> !m {{
          %b = arith.addf %a, %once : !m
          scf.yield %b : !m
        }} {product("y", "often", "once", "!m")}
        return %y : !m""")
    output = checked(source, cost=FAST, space_limits={"1": MATRIX}, budget=1).output
    assert re.search(r"matmul ins\(.* : memref<16x16xf32, 1>, memref<16x16xf32>\)", output)


def test_a_space_that_is_no_cheaper_stays_empty():
    assert ", 1>" not in bufferize(products(), Options(space_limits={"1": 2**20}, budget=1)).output


def test_a_large_temporary_goes_through_the_fast_space_in_slabs():
    big = "tensor<256x128xf32>"
    source = main(f"""(%a: {big}, %b: {big}) -> {big}
        %x = math.exp %a : {big}
        %y = math.sin %b : {big}
        %z = arith.divf %x, %y : {big}
        return %z : {big}""")
    ran = checked(source, cost=FAST, space_limits={"1": 2**14}, budget=1)
    assert ran.statistics.spaces["1"].peak_bytes == 2**14


@pytest.mark.parametrize("limit", ["1:", ":4", "4X", "1.5", "1:-4"])
def test_a_limit_must_be_a_size(invoke, limit):
    assert invoke(f"--memory-limit={limit}")[0] == 2
