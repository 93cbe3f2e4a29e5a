"""Find the calls that stand between a rule and its gain. Once they are inlined, it reaches across them.

That is so where only a part of a computed tensor is read on the other side of the call, where a computed result is only
transposed, and where the callee computes from nothing but the constants that it gets.
"""

from collections.abc import Iterator
from math import prod

from ir_bridge.describe.inlining import can_be_inlined
from ir_bridge.describe.kernels import Axes, axes_read
from ir_bridge.describe.symbol_tables import SymbolTable
from ir_bridge.ir.attributes import integers, string
from ir_bridge.ir.ops import Op, Value, captured, walk
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.read import MAPS

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.cast")
_NO_WORK = ("arith.constant", "linalg.fill")
_BLANK = ("arith.constant", "tensor.empty", "tensor.splat")
_WHOLE = Axes()
DEEPEST = 16  # Calls within each other that are looked through at once.


def calls_in_the_way(table: SymbolTable) -> set[Op]:
    finder = _Finder(table)
    callers = (table.symbols[name] for name, callees in table.calls.items() if finder.helpers.keys() & callees)
    return {call for function in callers for call in finder.calls_in(function)}


class _Finder:
    def __init__(self, table: SymbolTable) -> None:
        self.helpers: dict[str, Op] = {}
        self._computed: set[Value] = set()
        self._summaries: dict[tuple[Op, tuple[Axes, ...]], list[Axes]] = {}
        self._folding: dict[tuple[Op, tuple[bool, ...]], bool] = {}
        for names in table.components:  # Callees first.
            for function in (table.symbols[name] for name in names if table.called):
                self._computed.update(v for op in walk(function.blocks) for v in self._computed_by(op))
                if names[0] in table.called and can_be_inlined(table, names):
                    self.helpers[names[0]] = function

    def _callee(self, op: Op) -> Op | None:
        return self.helpers.get(string(op, "callee")) if op.name == "func.call" else None

    def _computed_by(self, op: Op) -> list[Value]:
        if callee := self._callee(op):
            returned = callee.body.terminator.operands
            return [result for result, value in zip(op.results, returned, strict=True) if value in self._computed]
        is_view = op.name in _RESHAPES and op.operands[0] in self._computed
        return op.results if is_view or _computes(op) or (op.name == "scf.for" and op.has_tensors) else []

    def calls_in(self, function: Op) -> Iterator[Op]:
        demand, ops = self._demand(function, (), 0), list(walk(function.blocks))
        turned = {op.operands[0] for op in ops if op.name == "linalg.transpose"}
        turned -= {value for op in ops if op.name != "linalg.transpose" for value in op.operands}
        for op in ops:
            if callee := self._callee(op):
                is_spared = any(demand.get(value) for value in self._computed.intersection(op.operands + op.results))
                is_turned = turned.intersection(op.results) & self._computed
                if is_spared or is_turned or self._folds(callee, tuple(map(_is_weight, op.operands)), 0):
                    yield op

    def _demand(self, function: Op, returned: tuple[Axes, ...], depth: int) -> dict[Value, Axes]:
        """For each tensor that is used, the axes along which all its users read only a part."""
        found: dict[Value, Axes] = {}
        for op in reversed([op for op in walk(function.blocks) if op.has_tensors]):
            is_return = returned and op is function.body.terminator
            reads = returned if is_return else self._reads(op, tuple(found.get(v, _WHOLE) for v in op.results), depth)
            inner = [(value, _looked_up(op, value)) for value in captured(op)] if op.regions else []
            is_load = op.name == "tensor.extract" and op.block and op.block.owner and _is_gather(op.block.owner)
            for value, axes in (*zip(op.operands, reads, strict=True), *inner):
                if isinstance(value.type, TensorType) and op.name != "tensor.dim" and not is_load:
                    found[value] = found.get(value, axes) & axes
        return found

    def _reads(self, op: Op, wanted: tuple[Axes, ...], depth: int) -> list[Axes]:
        others = [_WHOLE] * (len(op.operands) - 1)
        if depth < DEEPEST and (callee := self._callee(op)):
            if (callee, wanted) not in self._summaries:
                demand = self._demand(callee, wanted, depth + 1)
                self._summaries[callee, wanted] = [demand.get(value, _WHOLE) for value in callee.body.arguments]
            return self._summaries[callee, wanted]
        if op.name == "tensor.extract_slice":
            sizes = zip(integers(op, "static_sizes"), op.operands[0].tensor.shape or (), strict=True)
            cut = (axis for axis, (part, size) in enumerate(sizes) if part != size and (part >= 0 or size))
            return [frozenset(cut), *others]
        if op.name == "tensor.gather":
            return [_looked_up(op, op.operands[0]), *others]
        if op.name in _RESHAPES:
            return [_before_reshape(op, wanted[0]), *others]
        if _computes(op) and (maps := op.attributes.get(MAPS)):
            return [axes_read(mapping, maps[-1], wanted[0]) for mapping in maps]
        return [wanted[0] if _computes(op) else _WHOLE for _ in op.operands]

    def _folds(self, callee: Op, are_weights: tuple[bool, ...], depth: int) -> bool:
        if (callee, are_weights) not in self._folding:
            is_open = depth < DEEPEST and any(are_weights)
            self._folding[callee, are_weights] = is_open and self._has_constant_op(callee, are_weights, depth)
        return self._folding[callee, are_weights]

    def _has_constant_op(self, callee: Op, are_weights: tuple[bool, ...], depth: int) -> bool:
        varied = {value for value, is_weight in zip(callee.body.arguments, are_weights, strict=True) if is_weight}
        known = set(varied)
        for op in walk(callee.blocks):
            tensors = [value for value in op.operands if isinstance(value.type, TensorType)]
            if inner := self._callee(op):
                if self._folds(inner, tuple(value in varied for value in op.operands), depth + 1):
                    return True
            elif (tensors or op.name in _BLANK) and known.issuperset(tensors):
                if _computes(op) and varied.intersection(tensors):
                    return True
                known.update(op.results)
                varied.update(op.results if op.name in _RESHAPES and tensors[0] in varied else ())
        return False


def _computes(op: Op) -> bool:
    is_structured = MAPS in op.attributes or (op.name.startswith(("arith.", "math.")) and op.has_tensors)
    return is_structured and len(op.results) == 1 and op.name not in _NO_WORK


def _is_gather(op: Op) -> bool:
    return _computes(op) or op.name in ("tensor.gather", "tensor.generate")


def _is_weight(value: Value) -> bool:
    op = value.owner
    if op is None or op.name != "arith.constant" or not op.has_tensors:
        return False
    return not getattr(op.attributes["value"], "is_splat", False)


def _looked_up(op: Op, table: Value) -> Axes:
    """All axes of a table that is larger than the result of the gather that reads it."""
    if not (_is_gather(op) and isinstance(table.type, TensorType) and isinstance(op.result.type, TensorType)):
        return _WHOLE
    made, held = (prod(size or 0 for size in value.tensor.shape or ()) for value in (op.result, table))
    return frozenset(range(len(table.type.shape or ()))) if 0 < made < held else _WHOLE


def _before_reshape(op: Op, axes: Axes) -> Axes:
    groups = [{int(axis) for axis in group} for group in op.attributes.get("reassociation", ())]
    if op.name == "tensor.expand_shape":
        return frozenset(axis for axis, group in enumerate(groups) if group & axes)
    shape = op.operands[0].tensor.shape or ()
    return frozenset(n for axis in axes for n in groups[axis] if shape[n] != 1) if groups else axes
