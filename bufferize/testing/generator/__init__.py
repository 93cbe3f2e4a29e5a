"""Build a valid, fully defined tensor program from any recipe.

A recipe is a list of steps, and a step is a fixed number of bytes that choose an op and its operands. Every
recipe gives a program, so one shrinks by dropping steps and by zeroing bytes.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bufferize.testing.generator import (
    aliasing,
    boundaries,
    control,
    holding,
    idioms,
    kernels,
    memory,
    packing,
    placing,
    rewritable,
    scheduling,
    structured,
    tensors,
    unread,
)
from bufferize.testing.generator.builder import Builder, Kind
from bufferize.testing.generator.palette import Palette
from bufferize.testing.generator.types import TensorType, listed
from bufferize.testing.generator.writer import STEP_BYTES, kind_of
from ir_bridge.execute.inputs import candidate_arguments
from ir_bridge.execute.reader import read_module

__all__ = ["KINDS", "MAX_STEPS", "STEP_BYTES", "Program", "build", "kind_table"]

MAX_STEPS = 12

# Each kind of step with its weight, simple ones first.
KINDS: dict[str, tuple[Kind, int]] = {
    "operand": (Builder.any_tensor, 1),
    "return": (control.also_return, 13),
    "fill": (structured.fill, 8),
    "copy": (structured.copy, 4),
    "insert": (tensors.insert, 6),
    "extract": (tensors.extract, 5),
    "extract-slice": (tensors.extract_slice, 11),
    "insert-slice": (tensors.insert_slice, 11),
    "binary": (structured.binary, 6),
    "generic": (structured.generic, 17),
    "map": (structured.map_, 4),
    "convert": (structured.convert, 2),
    "scatter": (structured.scatter, 4),
    "arith": (structured.arith, 2),
    "transpose": (structured.transpose, 6),
    "broadcast": (structured.broadcast, 3),
    "reduce": (structured.reduce, 4),
    "mixed-reduction": (structured.mixed_reduction, 4),
    "matmul": (structured.matmul, 5),
    "convolution": (structured.convolution, 2),
    "constant": (tensors.constant, 2),
    "splat": (tensors.splat, 2),
    "from-elements": (tensors.from_elements, 2),
    "generate": (tensors.generate, 2),
    "pad": (tensors.pad, 5),
    "concat": (tensors.concat, 5),
    "update-slice": (tensors.update_slice, 6),
    "assemble": (tensors.assemble, 2),
    "collapse-shape": (tensors.collapse_shape, 5),
    "expand-shape": (tensors.expand_shape, 4),
    "reshape": (tensors.reshape, 2),
    "cast": (tensors.cast, 2),
    "gather": (tensors.gather, 2),
    "tensor-scatter": (tensors.scatter, 2),
    "vector": (tensors.vector_write, 6),
    "pack": (packing.pack, 4),
    "unpack": (packing.unpack, 3),
    "alloc-copy": (memory.alloc_copy, 2),
    "memory-space": (memory.other_space, 1),
    "to-tensor": (memory.to_tensor, 3),
    "to-buffer": (memory.to_buffer, 1),
    "materialize": (memory.materialize, 3),
    "store": (memory.store, 3),
    "global": (memory.global_, 1),
    "shapes": (Builder.choose_shapes, 3),
    "equal-parts": (idioms.equal_parts, 3),
    "growing-concat": (idioms.growing_concat, 3),
    "shift": (idioms.shift, 3),
    "update-nested-slice": (idioms.update_nested_slice, 2),
    "reshaped-slice": (idioms.reshaped_slice, 2),
    "large-temporaries": (idioms.large_temporaries, 1),
    "remap-chain": (idioms.remap_chain, 2),
    "zero-stride": (idioms.zero_stride, 4),
    "insert-empty": (idioms.insert_empty, 2),
    "select": (control.select, 3),
    "if": (control.if_, 9),
    "if-empty": (idioms.if_empty, 3),
    "index-switch": (control.index_switch, 2),
    "execute-region": (control.execute_region, 1),
    "cf": (control.cf_branch, 2),
    "for": (control.for_, 13),
    "affine-for": (control.affine_for, 1),
    "resizing-for": (control.resizing_for, 2),
    "tiled-for": (kernels.tiled_for, 4),
    "stencil-for": (kernels.stencil_for, 4),
    "while": (control.while_, 3),
    "forall": (control.forall, 5),
    "call": (control.call, 7),
    "recursion": (control.recursion, 4),
    "parallel": (scheduling.parallel, 2),
    "async": (scheduling.async_, 3),
    "guarded-size": (scheduling.guarded_size, 3),
    "layout": (boundaries.layout, 3),
    "external": (boundaries.external, 3),
    "unranked": (boundaries.unranked, 2),
    "copy-then-change": (aliasing.copy_then_change, 8),
    "store-then-change": (aliasing.store_then_change, 7),
    "returned-buffer": (aliasing.returned_buffer, 3),
    "memref-body": (aliasing.memref_body, 2),
    "holding": (holding.holding, 6),
    "sliced-result": (rewritable.sliced_result, 4),
    "use-assembly": (rewritable.use_assembly, 5),
    "reassemble": (rewritable.reassemble, 2),
    "reshape-chain": (rewritable.reshape_chain, 1),
    "guarded-update": (rewritable.guarded_update, 3),
    "nudge": (rewritable.nudge, 3),
    "stacking-for": (rewritable.stacking_for, 4),
    "sweep-below": (rewritable.sweep_below, 1),
    "reflect": (rewritable.reflect, 2),
    "convert-in-between": (rewritable.convert_in_between, 1),
    **placing.KINDS,
    "sliced-call": (unread.sliced_call, 1),
    "row-of-stack": (unread.row_of_stack, 2),
    "shifted-result": (unread.shifted_result, 2),
    "lookup": (unread.lookup, 2),
    "viewed-branch": (unread.viewed_branch, 2),
    "of-constants": (unread.of_constants, 1),
}


@dataclass(frozen=True)
class Program:
    """A module with the function @main, and the sizes and scalars on which that is defined."""

    text: str
    inputs: dict[int, str] = field(hash=False)  # By argument number: a scalar's value, or a shape such as "2x3".
    ops: int  # Without terminators, scalar constants and the bodies of structured ops.
    kinds: frozenset[str]  # Of the steps that wrote its ops.
    types: dict[str, TensorType] = field(default_factory=dict, compare=False)  # Of its ranked tensors, by name.

    def arguments(self, seed: int = 0) -> list[np.ndarray]:
        return next(candidate_arguments(read_module(self.text).function("main"), self.inputs, seed))

    def __repr__(self) -> str:
        return f"Program(inputs={self.inputs}, text='''\n{self.text}''')"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """Hypothesis shows a failing example through this hook."""
        printer.text(repr(self))


def kind_table(skip: Collection[str]) -> list[str]:
    if unknown := sorted(set(skip) - set(KINDS)):
        raise ValueError(f"unknown kind of step {unknown[0]!r}; the kinds are {listed(KINDS)}")
    if set(skip) == set(KINDS):
        raise ValueError("every kind of step is skipped")
    return [name for name, (_, weight) in KINDS.items() if name not in skip for _ in range(weight)]


def build(recipe: Sequence[bytes], skip: Collection[str] = (), palette: Palette | None = None) -> Program:
    table = kind_table(skip)
    b = Builder(recipe, [KINDS[name][0] for name in table], palette)
    while b.pending:
        b.take_step()
    # A few results stay unused, as in real programs.
    results = [(v.name, str(v.type)) for v in b.scope.tensors if not v.used and v.label % 16 != 15]
    results += [(v.name, v.type.element) for v in b.scope.scalars if not v.used]
    results += [(v.name, str(v.type)) for v in b.extra_results or ([] if results else [b.any_tensor()])]
    names, types = zip(*results, strict=True)
    b.scope.lines.append(f"return {listed(names)} : {listed(types)}")
    main = b.frame.text(f"func.func @main({listed(b.parameters)}) -> ({listed(types)})")
    text, renamed = _renumbered(
        "".join([*b.globals.values(), *(callee.text for callee in b.callees), *b.functions, main])
    )
    kinds = frozenset(kind_of(step, table) for step in recipe) - {"operand", "return", "shapes"}
    return Program(text, b.inputs, b.ops, kinds, {renamed[old]: t for old, t in b.types.items() if old in renamed})


def _renumbered(text: str) -> tuple[str, dict[str, str]]:
    """Number the values of each prefix in reading order. Index constants and arguments are named by value."""
    numbers: dict[str, dict[str, int]] = {}

    def rename(found: re.Match[str]) -> str:
        taken = numbers.setdefault(found[1], {})
        return f"%{found[1]}{taken.setdefault(found[2], len(taken))}"

    text = re.sub(r"%([^cn])(\d+)", rename, text)
    return text, {f"%{p}{old}": f"%{p}{new}" for p, taken in numbers.items() for old, new in taken.items()}
