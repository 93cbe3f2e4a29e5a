"""Code that runs in any order, or later: the monitor picks the order in which a fault shows."""

import numpy as np
import pytest

from ir_bridge.execute import monitor

M = "memref<4xf32>"
LAST_OF_EIGHT = """func.func @main() -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %r = scf.parallel (%i) = (%c0) to (%c8) step (%c1) init(%c0) -> index {
    scf.reduce(%i : index) { ^bb0(%old: index, %new: index): scf.reduce.return %new : index }
  }
  return %r : index
}"""


def test_the_seed_fixes_the_order_of_a_parallel_loop():
    lasts, again = ([int(monitor(LAST_OF_EIGHT, [], seed=seed).results[0]) for seed in range(8)] for _ in range(2))
    assert lasts == again
    assert len(set(lasts)) > 2


LOAD, STORE = f"%x = memref.load %b[%c0] : {M}", f"memref.store %one, %b[%c0] : {M}"
FREE, AWAIT = f"memref.dealloc %b : {M}", "async.await %token : !async.token"
FOLLOWER = f"%next = async.execute [%token] {{ {STORE}\n async.yield }}\n async.await %next : !async.token"


@pytest.mark.parametrize(
    ("inside", "after", "faults"),
    [
        (LOAD, [LOAD, AWAIT, STORE, FREE], []),
        (LOAD, [FOLLOWER, FREE], []),
        (LOAD, [FREE, AWAIT], ["use-after-free"]),
        (LOAD, [FREE], ["use-after-free"]),
        (LOAD, [STORE, AWAIT, FREE], ["race"]),
        (STORE, [LOAD, AWAIT, FREE], ["race"]),
    ],
)
def test_async_region_overlaps_all_that_comes_before_its_await(inside, after, faults):
    text = f"""func.func @main(%a: {M}, %one: f32, %c0: index) {{
      %b = bufferization.clone %a : {M} to {M}
      %token = async.execute {{ {inside}
        async.yield }}
      {chr(10).join(after)}
      return
    }}"""
    assert [fault.kind for fault in monitor(text, [np.ones(4, "f4"), 1.0, 0]).faults] == faults
