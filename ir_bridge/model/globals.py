"""Which `ml_program` globals the calls in an op may load or store."""

from typing import NamedTuple

from ir_bridge.ir.attributes import string
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Op, walk

ANY = None  # In place of a name: code that we cannot see may call back into the module.


class Touched(NamedTuple):
    loaded: set[object]
    stored: set[object]

    def stores(self, name: str) -> bool:
        return name in self.stored or ANY in self.stored

    def sees(self, name: str) -> bool:
        return name in self.loaded or self.stores(name)


def touched_by_calls(op: Op, symbols: dict[str, Op]) -> Touched:
    def callee(call: Op) -> Op | None:
        found = symbols.get(string(call, "callee")) if call.name == "func.call" else None
        return found if found and found.blocks else None

    def callees(outer: Op) -> list[Op]:
        return list(filter(None, map(callee, (outer, *walk(outer.blocks)))))

    ops = [inner for inner in (op, *walk(op.blocks)) if "call" in inner.name]
    ops += [inner for function in post_order(callees(op), callees) for inner in walk(function.blocks)]
    loaded, stored = set[object](), set[object]()
    for inner in ops:
        if inner.name.startswith("ml_program.global_"):
            name = inner.attributes["global"].value
            (loaded if "load" in inner.name else stored).add(name if isinstance(name, str) else ANY)
        elif "call" in inner.name and not callee(inner):
            stored.add(ANY)
    return Touched(loaded, stored)
