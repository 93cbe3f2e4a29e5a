"""The functions of a module and of the modules in it, and the calls between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

from ir_bridge.ir.attributes import dictionaries, string
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.graphs import components, post_order
from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.ir.types import MemRefType, TensorType
from ir_bridge.mlir.read import Module
from ir_bridge.model.calls import CallGraph

LAYOUT = "bufferization.buffer_layout"


def is_public(function: Op) -> bool:
    return string(function, "sym_visibility", "public") != "private"


@dataclass(eq=False)
class SymbolTable:
    op: Op
    symbols: dict[str, Op] = field(default_factory=dict)
    calls: dict[str, list[str]] = field(default_factory=dict)  # By each function with tensors or with such callers.

    @cached_property
    def called(self) -> set[str]:
        return {callee for callees in self.calls.values() for callee in callees}

    @cached_property
    def reached(self) -> dict[str, list[str]]:
        """The functions with tensors that each one calls: also by value, or through functions without tensors."""
        graph = CallGraph(self.symbols)

        def between(function: Op) -> list[Op]:
            return [] if function.has_tensors else graph.called_in(function)

        found = {name: post_order(graph.called_in(self.symbols[name]), between) for name in self.calls}
        named = {name: [string(callee, "sym_name") for callee in callees] for name, callees in found.items()}
        return {name: [callee for callee in callees if callee in self.calls] for name, callees in named.items()}

    @cached_property
    def components(self) -> list[list[str]]:
        """The functions with tensors, callees first. Those that call each other in a circle stand together."""
        return components(self.calls, self.reached.__getitem__)

    @cached_property
    def has_vector_transfers(self) -> bool:
        ops = (op for name in self.calls for op in walk(self.symbols[name].blocks))
        return any(op.has_tensors and op.name.startswith("vector.transfer_") for op in ops)

    @cached_property
    def strided(self) -> set[tuple[str, int]]:
        """The parameters of private functions to which some caller passes a slice, or what may be an update of one."""
        strided: set[tuple[str, int]] = set()
        for component in reversed(self.components):
            pending, members = dict.fromkeys(component), set(component)
            while pending:
                found = self._find_strided(pending.popitem()[0], strided) - strided
                strided |= found
                pending |= dict.fromkeys(name for name, _ in found if name in members)
        return strided

    def _find_strided(self, name: str, strided: set[tuple[str, int]]) -> set[tuple[str, int]]:
        function, found = self.symbols[name], set[tuple[str, int]]()
        if not (function.blocks and self.calls[name]):
            return found
        arguments = function.body.arguments
        marks = dictionaries(function, "arg_attrs", len(arguments))
        slices: set[Value] = {v for n, v in enumerate(arguments) if (name, n) in strided or LAYOUT in marks[n]}
        for op in walk(function.blocks):
            given = [
                v for v in op.operands if v in slices or (isinstance(v.type, MemRefType) and not v.type.is_identity)
            ]
            made = [*op.results, *(argument for block in op.blocks for argument in block.arguments)]
            is_view = op.name == "tensor.extract_slice" or (
                given and op.name in ("bufferization.to_tensor", "tensor.cast")
            )
            slices.update(value for value in made if is_view or any(value.type == other.type for other in given))
            if op.name == "func.call" and given:
                callee = self.symbols[string(op, "callee")]
                if callee.blocks and not is_public(callee):
                    found.update((string(op, "callee"), n) for n, v in enumerate(op.operands) if v in slices)
        return found


def holds_functions(op: Op) -> bool:
    return op.name != "func.func" and any(
        child.name in ("func.func", "builtin.module") for block in op.blocks for child in block.ops
    )


def symbol_tables(module: Module, op: Op | None = None, leaves_unknown: bool = False) -> Iterator[SymbolTable]:
    table = SymbolTable(op or module.op)
    for child in (child for block in table.op.blocks for child in block.ops):
        if "sym_name" in child.attributes:
            table.symbols[string(child, "sym_name")] = child
        if child.name == "func.func" and child.has_tensors:
            calls = (inner for inner in walk(child.blocks) if inner.name == "func.call")
            table.calls[string(child, "sym_name")] = [string(call, "callee") for call in calls]
        elif holds_functions(child):
            yield from symbol_tables(module, child, leaves_unknown)
        elif child.has_tensors and not leaves_unknown:
            culprit = next(
                (o for o in (child, *walk(child.blocks)) if any(isinstance(v.type, TensorType) for v in o.results)),
                child,
            )
            message = f"cannot bufferize '{culprit.name}': it does not stand in a func.func"
            raise BufferizeError(message, module.locate(culprit))
    yield table


def function_labels(module: Module) -> dict[Op, str]:
    """A name that repeats in another module gets the suffix ~2, ~3 and so on, inner modules first."""
    labels: dict[str, Op] = {}
    for table in symbol_tables(module, leaves_unknown=True):
        for name in (name for name in table.calls if table.symbols[name].blocks):
            candidates = (f"{name}~{number}" if number > 1 else name for number in count(1))
            labels[next(label for label in candidates if label not in labels)] = table.symbols[name]
    return {function: label for label, function in labels.items()}
