"""Values that must have one layout, because a buffer passes between them. Each set changes whole or not at all."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ir_bridge.normalize.forms import Form, Forms, NoNormalForm, has_layout, normal_form


class Slot(NamedTuple):
    """An argument or a result in a function's signature."""

    function: Any
    position: int
    type: Any


def signature_slots(function: Any) -> tuple[list[Slot], list[Slot]]:
    signature = function.attributes["function_type"].value
    slots = [Slot(function.operation, *entry) for entry in enumerate([*signature.inputs, *signature.results])]
    return slots[: len(signature.inputs)], slots[len(signature.inputs) :]


@dataclass(eq=False)
class _Buffer:
    members: list[Any] = field(default_factory=list)
    obstacle: tuple[Any, str] | None = None  # A location, and why the layout stays.


class Buffers:
    """Members are values and slots. Those without a layout are ignored."""

    def __init__(self) -> None:
        self._buffer_of: dict[Any, _Buffer] = {}
        self._origins: dict[Any, Any] = {}  # Members that the user thinks of as buffers, with their locations.
        self._views: set[Any] = set()  # The origins that are worth no remark.

    def _find(self, member: Any) -> _Buffer:
        return self._buffer_of.setdefault(member, _Buffer([member]))

    def add_origin(self, member: Any, location: Any, is_view: bool = False) -> None:
        if has_layout(member.type):
            self._views.update([member] * is_view)
            self._find(member)
            self._origins[member] = location

    def tie(self, *rows: Iterable[Any]) -> None:
        """Join the members at each position of the rows."""
        for first, *others in zip(*rows, strict=True):
            for other in others if has_layout(first.type) else ():
                self._merge(self._find(first), self._find(other))

    def _merge(self, first: _Buffer, second: _Buffer) -> None:
        if first is not second:
            smaller, larger = sorted((first, second), key=lambda buffer: len(buffer.members))
            larger.members += smaller.members
            larger.obstacle = first.obstacle or second.obstacle
            self._buffer_of.update(dict.fromkeys(smaller.members, larger))

    def keep(self, member: Any, op: Any, reason: str) -> list[Any]:
        """Leave a buffer as it is. Returns its members."""
        if not has_layout(member.type):
            return []
        buffer = self._find(member)
        buffer.obstacle = buffer.obstacle or (op.location, reason)
        return buffer.members

    def normal_forms(self) -> Forms:
        forms: Forms = {}
        by_type: dict[Any, Form] = {}
        for origin, location in self._origins.items():
            buffer = self._buffer_of[origin]
            if buffer.obstacle or origin in forms:
                continue
            try:
                for member in buffer.members:  # They may differ in their memory spaces.
                    by_type[member.type] = by_type.get(member.type) or normal_form(member.type)
            except NoNormalForm as reason:
                buffer.obstacle = location, str(reason)
            else:
                forms.update({member: by_type[member.type] for member in buffer.members})
        return forms

    def remarks(self) -> Iterator[tuple[Any, str]]:
        for buffer in dict.fromkeys(self._buffer_of[origin] for origin in self._origins if origin not in self._views):
            if buffer.obstacle:
                location, reason = buffer.obstacle
                yield location, f"a {buffer.members[0].type} keeps its layout: {reason}"
