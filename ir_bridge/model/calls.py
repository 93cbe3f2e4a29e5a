"""Which functions an op may call: by name, through a function value, or as a callback."""

from collections import defaultdict
from functools import cached_property

from ir_bridge.ir.attributes import string
from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.mlir.bindings import ir

CALLS_ONCE = ("func.call", "func.call_indirect", "llvm.call", "llvm.invoke")
# Each with the arguments whose product is the size.
C_ALLOCATORS = {
    "malloc": slice(1),
    "calloc": slice(2),
    **dict.fromkeys(("realloc", "aligned_alloc", "memalign"), slice(1, 2)),
    "posix_memalign": slice(2, 3),
}
_TAKES_ADDRESS = ("func.constant", "llvm.mlir.addressof")
_NEVER_CALLS = (
    *(f"{dialect}." for dialect in ("arith", "math", "linalg", "tensor", "scf", "cf", "affine", "memref", "vector")),
    "func.return",
    *_TAKES_ADDRESS,
)


def is_function(op: Op) -> bool:
    return op.name.endswith(".func")


def callee_name(op: Op) -> str:
    """Nothing unless it is a direct call."""
    return string(op, "callee") if op.name in CALLS_ONCE else ""


class CallGraph:
    """For the functions of one module."""

    def __init__(self, symbols: dict[str, Op]) -> None:
        self.symbols = symbols
        self._called: dict[Op, list[Op]] = {}

    def targets(self, op: Op) -> list[Op]:
        """The op runs one of these, or else an external function. An op that we do not know may run any it names."""
        if op.name.startswith(_NEVER_CALLS):
            return []
        if op.name == "func.call":
            return [self.symbols[string(op, "callee")]]
        if op.name in CALLS_ONCE and "callee" not in op.attributes:
            return self._values_of(op.operands[0])
        return self._named(op)

    def callbacks(self, op: Op) -> list[Op]:
        """Those that it hands to code that we do not see, which may run them any number of times."""
        if op.name.startswith(_NEVER_CALLS):
            return []
        targets = self.targets(op)
        if op.name in CALLS_ONCE and targets and all(target.blocks for target in targets):
            return []
        given = op.operands[op.name in CALLS_ONCE and "callee" not in op.attributes :]
        return [function for value in given for function in self._values_of(value)]

    def called_in(self, function: Op) -> list[Op]:
        if function not in self._called:
            ops = (op for op in walk(function.blocks) if not op.name.startswith(_NEVER_CALLS))
            found = (callee for op in ops for callee in (*self.targets(op), *self.callbacks(op)))
            self._called[function] = list(dict.fromkeys(found))
        return self._called[function]

    @cached_property
    def functions(self) -> list[Op]:
        """Those with a body."""
        return [op for op in self.symbols.values() if is_function(op) and op.blocks]

    @cached_property
    def called(self) -> set[Op]:
        return {callee for function in self.functions for callee in self.called_in(function)}

    @cached_property
    def taken(self) -> dict[str, list[Op]]:
        """The functions that exist as values, by the type of those."""
        found: dict[str, list[Op]] = defaultdict(list)
        for op in walk([block for symbol in self.symbols.values() for block in symbol.blocks]):
            if op.name in _TAKES_ADDRESS:
                found[op.result.type.text] += self._named(op)
        return dict(found)

    def _named(self, op: Op) -> list[Op]:
        names = (attribute.value for attribute in op.attributes.values() if isinstance(attribute, ir.FlatSymbolRefAttr))
        return [self.symbols[name] for name in names if name in self.symbols and is_function(self.symbols[name])]

    def _values_of(self, value: Value) -> list[Op]:
        if value.owner and value.owner.name in _TAKES_ADDRESS:
            return self._named(value.owner)
        return self.taken.get(value.type.text, []) if value.type.text.startswith(("(", "!llvm.ptr")) else []
