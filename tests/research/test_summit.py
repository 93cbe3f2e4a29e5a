"""The buffers that `explain` finds at the summit."""

import pytest
from support import example, main
from tiny_programs import CALLS, TINY

from bufferize import Options
from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from bufferize.research import explain
from bufferize.research.bench import Bench
from bufferize.research.summit import profile, summit

LOOP = """func.func @main(%a: tensor<64xf32> {bufferization.writable = false}, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %own = memref.alloc() : memref<8xf32>
  %kept = arith.negf %a : tensor<64xf32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%s = %zero) -> f32 {
    %x = tensor.extract %kept[%i] : tensor<64xf32>
    %t = tensor.insert %x into %a[%i] : tensor<64xf32>
    %y = tensor.extract %t[%c1] : tensor<64xf32>
    scf.yield %y : f32
  }
  memref.dealloc %own : memref<8xf32>
  return %r : f32
}"""
CONVERTS = main(
    "(%a: !h READ_ONLY) -> i32",
    """
  %0 = arith.negf %a : !h
  %1 = arith.fptosi %0 : !h to tensor<8xi32>
  %x = tensor.extract %1[%c0] : tensor<8xi32>
  return %x : i32
""",
)
SOURCES = {**TINY, "calls": CALLS, "kept": LOOP, "converts": CONVERTS, "training": example("training_step")}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("more", [{}, {"arena": False}, {"donate": "all"}], ids=str)
def test_the_buffers_add_up_and_never_exceed_what_is_allocated(name, more):
    bench = Bench.plan(load(SOURCES[name], name, Stages()), Options(strategy="greedy", **more))
    for one in bench.planned.values():
        sizes, top = profile(one), summit(one)
        assert all(live <= allocated for live, allocated in zip(sizes.live, sizes.allocated, strict=True))
        assert max(sizes.live) == (sum(buffer.bytes for buffer in top.buffers) if top else 0)
        assert one.best.usage.peak == (top.peak_bytes if top else 0)


def test_each_buffer_says_why_it_is_live():
    found = explain(LOOP, Options(rewrite="none"), name="f")
    assert {(buffer.site.location.line, buffer.bytes, buffer.reason) for buffer in found.summit.buffers} == {
        (5, 32, "the program allocates and frees it itself"),
        (6, 256, "'scf.for' at f:7:8 needs it in each iteration"),
        (9, 256, "'tensor.insert' at f:9:10 writes it now"),
    }
    named = {(entry.identifier, entry.site) for entry in found.entries}
    assert all((buffer.identifier, buffer.site) in named for buffer in found.summit.buffers if buffer.identifier)


def test_a_program_that_allocates_nothing_has_none():
    assert explain(TINY["loop"]).summit is None
