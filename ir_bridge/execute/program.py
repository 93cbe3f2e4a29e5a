"""A module as plain data, for the interpreters. A value is a number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ir_bridge.execute.errors import CannotRun

DYNAMIC = -(2**63)  # MLIR's mark for a size, stride or offset that is known only at run time.
DTYPES: dict[str, np.dtype[Any]] = {
    "i1": np.dtype(bool),
    "index": np.dtype("i8"),
    **{f"{sign}{8 * size}": np.dtype(f"{sign[0]}{size}") for sign in ("i", "ui") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    **{f"complex<f{8 * size}>": np.dtype(f"c{2 * size}") for size in (4, 8)},
    "bf16": np.dtype("u2"),  # NumPy has no such type, so these travel as bit patterns.
}


@dataclass(frozen=True)
class Type:
    text: str
    kind: Literal["scalar", "vector", "tensor", "memref"]
    element: str
    shape: tuple[int, ...] | None = ()  # None if unranked.
    layout: tuple[tuple[int, ...], int] | None = None  # Strides and offset; None for the identity.

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.element not in DTYPES:
            raise CannotRun(f"the element type of {self.text} is not supported")
        return DTYPES[self.element]

    def admits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(s in (DYNAMIC, n) for s, n in zip(self.shape, shape, strict=True))


# ("input", position), ("constant", value) or (operator, left, right). Symbols are inputs after the dimensions.
AffineExpression = tuple[Any, ...]


@dataclass(frozen=True)
class AffineMap:
    inputs: int
    results: tuple[AffineExpression, ...]

    def __call__(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(_evaluate(result, values) for result in self.results)

    @property
    def plain_inputs(self) -> list[int | None]:
        """For each result, the input that it merely repeats, if any."""
        return [result[1] if result[0] == "input" else None for result in self.results]

    @property
    def used_inputs(self) -> set[int]:
        return {position for result in self.results for position in _inputs(result)}


def _inputs(expression: AffineExpression) -> list[int]:
    if isinstance(expression[0], str):
        return [expression[1]] if expression[0] == "input" else []
    return _inputs(expression[1]) + _inputs(expression[2])


def _evaluate(expression: AffineExpression, values: Sequence[Any]) -> Any:
    if expression[0] == "input":
        return values[expression[1]]
    if expression[0] == "constant":
        return expression[1]
    return expression[0](_evaluate(expression[1], values), _evaluate(expression[2], values))


@dataclass(slots=True)
class Block:
    arguments: list[int]
    ops: list["Op"]


@dataclass(slots=True)
class Op:
    name: str
    operands: list[int]
    results: list[int]
    types: list[Type]  # Of the results.
    attributes: dict[str, Any]
    regions: list[list[Block]]
    successors: list[int]  # Positions of blocks in the enclosing region.
    line: int | None

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    def walk(self) -> Iterator["Op"]:
        """The ops nested in this one."""
        for region in self.regions:
            for block in region:
                for op in block.ops:
                    yield op
                    yield from op.walk()

    def segments(self, operands: Sequence[Any]) -> list[list[Any]]:
        """The operands, or their values, in the groups that the op declares."""
        rest = iter(operands)
        return [[next(rest) for _ in range(size)] for size in self.attributes["operandSegmentSizes"]]

    def mixed(self, attribute: str, dynamic: Sequence[Any]) -> list[int]:
        """A static list, with its gaps filled from the values of operands."""
        rest = iter(dynamic)
        return [int(next(rest)) if entry == DYNAMIC else entry for entry in self.attributes[attribute]]


@dataclass(frozen=True)
class Function:
    name: str
    inputs: list[Type]
    outputs: list[Type]
    op: Op

    @property
    def is_entry(self) -> bool:
        return bool(self.op.regions[0]) and self.op.attributes.get("sym_visibility", "public") == "public"

    def argument_attributes(self, number: int) -> dict[str, Any]:
        return self.op.attributes["arg_attrs"][number] if "arg_attrs" in self.op.attributes else {}

    def access(self, number: int) -> str:
        """Without a mark only a tensor counts as written: a memref that is printed, say, may be a constant."""
        unmarked = "read-write" if self.inputs[number].kind == "tensor" else "read"
        return str(self.argument_attributes(number).get("bufferization.access", unmarked))

    def may_alias(self, number: int) -> list[str]:
        """What a result may be a view of: "arg N", "result N" or "constant"."""
        attributes = self.op.attributes["res_attrs"][number] if "res_attrs" in self.op.attributes else {}
        return list(attributes.get("bufferize.may_alias", []))

    def convert(self, arguments: Sequence[Any]) -> list[np.ndarray]:
        """The caller's arguments as private arrays of the declared types."""
        if len(arguments) != len(self.inputs):
            raise CannotRun(f"@{self.name} takes {len(self.inputs)} arguments, not {len(arguments)}")
        arrays = []
        for number, (argument, wanted) in enumerate(zip(arguments, self.inputs, strict=True)):
            given = np.asarray(argument)
            if wanted.element == "bf16" and given.dtype.name == "bfloat16":  # As JAX has it.
                given = given.view(wanted.dtype)
            if not wanted.admits(given.shape) or not np.can_cast(given.dtype, wanted.dtype, "same_kind"):
                raise CannotRun(f"argument {number} of @{self.name} is {wanted.text}, not {given.dtype}{given.shape}")
            arrays.append(np.array(given, dtype=wanted.dtype, order="C"))
        return arrays


@dataclass(frozen=True)
class Module:
    functions: dict[str, Function]
    globals: dict[str, Op]
    has_tensors: bool
    externals: dict[str, list[str]]  # For each argument of each external function, its `bufferization.access`.

    def walk(self) -> Iterator[Op]:
        return (op for function in self.functions.values() for op in function.op.walk())

    def function(self, name: str) -> Function:
        if name not in self.functions or not self.functions[name].op.regions[0]:
            raise CannotRun(f"the module defines no function @{name}")
        return self.functions[name]
