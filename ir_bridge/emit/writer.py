"""Append ops to the output, in nested scopes, and compute index values at most once."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ir_bridge.ir.attributes import DYNAMIC
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import INDEX, Type
from ir_bridge.model.formulas import Formula
from ir_bridge.model.indices import Index, Symbol, variable

_OPERATORS = {"min": "arith.minsi", "max": "arith.maxsi", "quotient": "arith.divui"}


@dataclass
class _Scope:
    planned: Block | None  # The block of the plan that it stands for.
    output: Block
    known: dict[Hashable, Any] = field(default_factory=dict)


class Writer:
    def __init__(self, location: Any) -> None:
        self.location = location
        self.formulas: Mapping[Symbol, Formula] = {}
        self._scopes: list[_Scope] = []

    @property
    def block(self) -> Block:
        return self._scopes[-1].output

    def make(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Sequence[Type] = (),
        attributes: dict[str, Any] | None = None,
    ) -> Op:
        """An op that is not in its block yet, so that what its regions need can come before it."""
        op = Op(name, list(operands), [Value(kind) for kind in types], attributes or {}, [], self.location)
        op.block = self.block
        return op

    def append(self, op: Op) -> Op:
        self.block.ops.append(op)
        return op

    def add(
        self,
        name: str,
        operands: Sequence[Value] = (),
        types: Sequence[Type] = (),
        attributes: dict[str, Any] | None = None,
    ) -> Op:
        return self.append(self.make(name, operands, types, attributes))

    @contextmanager
    def region(self, owner: Op, arguments: Sequence[Value] = (), planned: Block | None = None) -> Iterator[Block]:
        block, location = Block(list(arguments), [], owner, len(self._scopes)), self.location
        owner.regions.append([block])
        with self.into(block, planned):
            yield block
        self.location = location

    @contextmanager
    def into(self, block: Block, planned: Block | None = None) -> Iterator[None]:
        self._scopes.append(_Scope(planned, block))
        yield
        self._scopes.pop()

    @contextmanager
    def outside(self, planned: Block | None) -> Iterator[None]:
        """Write to an enclosing block, just before the op that is open there. None is the outermost."""
        scopes = self._scopes
        depth = next((n for n, scope in enumerate(scopes) if planned and scope.planned is planned), 0)
        self._scopes = scopes[: depth + 1]
        yield
        self._scopes = scopes

    def remember(self, key: Hashable, value: Any) -> None:
        self._scopes[-1].known.setdefault(key, value)

    def recall(self, key: Hashable) -> Any:
        for scope in reversed(self._scopes):
            if key in scope.known:
                return scope.known[key]
        return None

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        value: Value | None = self.recall(key)
        if value is None:
            self.remember(key, value := make())
        return value

    def index(self, index: Index) -> Value:
        if (known := self.recall(index)) is not None:
            assert isinstance(known, Value)
            return known
        if isinstance(index, int):
            wrapped = (index + 2**63) % 2**64 - 2**63
            with self.outside(None):
                self.remember(
                    index, value := self.add("arith.constant", [], [INDEX], {"value": f"{wrapped} : index"}).result
                )
            return value
        addends = []
        for monomial, coefficient in index.terms:
            factors = [
                *map(self._symbol, monomial),
                *([self.index(coefficient)] if coefficient != 1 or not monomial else []),
            ]
            addends.append(self._fold("arith.muli", factors))
        self.remember(index, value := self._fold("arith.addi", addends[::-1]))
        return value

    def greatest(self, indices: tuple[Index, ...]) -> Value:
        """Of indices that are known on entry."""
        with self.outside(None):
            return self.once(("max", indices), lambda: self._fold("arith.maxsi", [*map(self.index, indices)]))

    def _fold(self, name: str, values: list[Value]) -> Value:
        result = values[0]
        for value in values[1:]:
            result = self.add(name, [result, value], [INDEX]).result
        return result

    def _symbol(self, symbol: Symbol) -> Value:
        value, axis = symbol.value, symbol.axis
        if value is None:
            operator, operands = self.formulas[symbol]
            return self.once(variable(symbol), lambda: self._fold(_OPERATORS[operator], [*map(self.index, operands)]))
        if axis is None and value.type == INDEX:
            return value
        if axis is None:
            return self.once(variable(symbol), lambda: self.add("arith.index_cast", [value], [INDEX]).result)
        return self.once(variable(symbol), lambda: self.dim(value, axis))

    def dim(self, memref: Value, axis: int) -> Value:
        return self.add("memref.dim", [memref, self.index(axis)], [INDEX]).result

    def mixed(self, indices: Sequence[Index], typed: Sequence[int | None]) -> tuple[list[Value], list[int]]:
        """The operands and the attribute of a list of indices, which are static where `typed` is."""
        operands = [self.index(index) for index, known in zip(indices, typed, strict=True) if known is None]
        return operands, [DYNAMIC if known is None else known for known in typed]
