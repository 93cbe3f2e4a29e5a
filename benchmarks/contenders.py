"""The two bufferizers, from text to text, each with the seconds that it takes once MLIR and egglog are imported."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from time import perf_counter

from bufferize import bufferize
from ir_bridge.execute.lowering import transformed

_LIBRARY = Path(__file__).with_name("insertions.transform")
_DECOMPOSE = f'transform-preload-library{{transform-library-paths="{_LIBRARY}"}}, transform-interpreter,'
_HEURISTICS = ("bottom-up", "top-down", "bottom-up-from-terminators")
_ONE_SHOT = """
    convert-elementwise-to-linalg, {preparation}
    one-shot-bufferize{{analysis-heuristic={heuristic} bufferize-function-boundaries allow-return-allocs-from-loops
        function-boundary-type-conversion=identity-layout-map}},
    canonicalize, cse, canonicalize, func.func(buffer-loop-hoisting)"""
DEALLOCATE = "buffer-deallocation-pipeline, convert-bufferization-to-memref, func.func(optimize-allocation-liveness)"


def one_shot_pipelines(source: str) -> Iterator[str]:
    preparations = ["", "eliminate-empty-tensors,"]
    if "tensor.pad" in source or "tensor.concat" in source:
        preparations.append(f"{_DECOMPOSE} eliminate-empty-tensors,")
    for preparation, heuristic in product(preparations, _HEURISTICS):
        yield _ONE_SHOT.format(preparation=preparation, heuristic=heuristic)


def run_passes(source: str, pipeline: str) -> tuple[str, float]:
    start = perf_counter()
    return transformed(source, pipeline), perf_counter() - start


def run_bufferize(source: str) -> tuple[str, float]:
    start = perf_counter()
    return bufferize(source).output, perf_counter() - start
