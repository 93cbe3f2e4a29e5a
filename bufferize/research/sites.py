"""Name the ops of a plan as the input does."""

from collections import defaultdict
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Op, walk
from ir_bridge.mlir.read import Module, read
from ir_bridge.model.function import Function

_written: WeakKeyDictionary[Function, dict[SourceLocation, list[str]]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Site:
    op: str  # Its name in the input.
    location: SourceLocation

    def __str__(self) -> str:
        return f"'{self.op}' at {self.location}"


def as_written(module: Module) -> Module:
    """Read anew, without what a front end or planning has done to it."""
    return read(module.input, module.name)


def site_of(function: Function, op: Op) -> Site:
    name, location = (op.source or op).name, function.locate(op)
    return Site(name, location) if function.module.written is None else site_at(function, location, name)


def site_at(function: Function, location: SourceLocation, name: str = "") -> Site:
    """The ops of a front end or a tile loop have the location of the op that they are made for, but other names."""
    if function not in _written:
        module, names = as_written(function.module), defaultdict(list)
        for op in walk(module.op.blocks):
            names[module.locate(op)].append(op.name)
        _written[function] = dict(names)
    there = _written[function].get(location, [name])
    return Site(name if name in there else there[0], location)
