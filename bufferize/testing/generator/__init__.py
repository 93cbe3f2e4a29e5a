"""Build a valid, fully defined tensor program from any recipe.

A recipe is a list of steps, and a step is a fixed number of bytes that choose an op and its operands. Every
recipe gives a program, so one shrinks by dropping steps and by zeroing bytes.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bufferize.testing.generator import control, structured, tensors
from bufferize.testing.generator.builder import Builder, Kind
from bufferize.testing.generator.types import listed
from bufferize.testing.generator.writer import KIND, STEP_BYTES
from bufferize.testing.inputs import candidate_arguments
from ir_bridge.execute.reader import read_module

__all__ = ["KINDS", "MAX_STEPS", "STEP_BYTES", "Program", "build", "kind_table"]

MAX_STEPS = 12

# Each kind of step with its weight, simple ones first. One byte chooses, so the weights add up to at most 256.
KINDS: dict[str, tuple[Kind, int]] = {
    "operand": (Builder.any_tensor, 1),
    "return": (control.also_return, 15),
    "fill": (structured.fill, 10),
    "copy": (structured.copy, 5),
    "insert": (tensors.insert, 7),
    "extract": (tensors.extract, 6),
    "extract-slice": (tensors.extract_slice, 14),
    "insert-slice": (tensors.insert_slice, 14),
    "binary": (structured.binary, 8),
    "generic": (structured.generic, 22),
    "map": (structured.map_, 5),
    "convert": (structured.convert, 3),
    "scatter": (structured.scatter, 5),
    "arith": (structured.arith, 3),
    "transpose": (structured.transpose, 7),
    "broadcast": (structured.broadcast, 4),
    "reduce": (structured.reduce, 5),
    "matmul": (structured.matmul, 6),
    "convolution": (structured.convolution, 2),
    "constant": (tensors.constant, 3),
    "splat": (tensors.splat, 2),
    "from-elements": (tensors.from_elements, 2),
    "generate": (tensors.generate, 3),
    "pad": (tensors.pad, 6),
    "concat": (tensors.concat, 7),
    "update-slice": (tensors.update_slice, 8),
    "assemble": (tensors.assemble, 3),
    "collapse-shape": (tensors.collapse_shape, 6),
    "expand-shape": (tensors.expand_shape, 5),
    "reshape": (tensors.reshape, 3),
    "cast": (tensors.cast, 2),
    "vector": (tensors.vector_write, 8),
    "select": (control.select, 4),
    "if": (control.if_, 10),
    "index-switch": (control.index_switch, 2),
    "execute-region": (control.execute_region, 1),
    "cf": (control.cf_branch, 2),
    "for": (control.for_, 16),
    "affine-for": (control.affine_for, 1),
    "resizing-for": (control.resizing_for, 2),
    "while": (control.while_, 4),
    "forall": (control.forall, 6),
    "call": (control.call, 8),
}


@dataclass(frozen=True)
class Program:
    """A module with the function @main, and the sizes and scalars on which that is defined."""

    text: str
    inputs: dict[int, str] = field(hash=False)  # By argument number: a scalar's value, or a shape such as "2x3".
    ops: int  # Without terminators, scalar constants and the bodies of structured ops.
    kinds: frozenset[str]  # Of the steps that wrote its ops.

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


def build(recipe: Sequence[bytes], skip: Collection[str] = ()) -> Program:
    table = kind_table(skip)
    b = Builder(recipe, [KINDS[name][0] for name in table])
    while b.pending:
        b.take_step()
    # A few results stay unused, as in real programs.
    results = [(v.name, str(v.type)) for v in b.scope.tensors if not v.used and v.label % 16 != 15]
    results += [(v.name, v.type.element) for v in b.scope.scalars if not v.used]
    results += [(v.name, str(v.type)) for v in b.extra_results or ([] if results else [b.any_tensor()])]
    names, types = zip(*results, strict=True)
    b.scope.lines.append(f"return {listed(names)} : {listed(types)}")
    main = b.frame.text(f"func.func @main({listed(b.parameters)}) -> ({listed(types)})")
    text = _renumbered("".join(callee.text for callee in b.callees) + main)
    kinds = frozenset(table[step[KIND] % len(table)] for step in recipe) - {"operand", "return"}
    return Program(text, b.inputs, b.ops, kinds)


def _renumbered(text: str) -> str:
    """Number the values of each prefix in reading order. Index constants and arguments are named by value."""
    numbers: dict[str, dict[str, int]] = {}

    def rename(found: re.Match[str]) -> str:
        taken = numbers.setdefault(found[1], {})
        return f"%{found[1]}{taken.setdefault(found[2], len(taken))}"

    return re.sub(r"%([^cn])(\d+)", rename, text)
