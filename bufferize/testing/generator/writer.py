"""Turn the bytes of a recipe into choices, and collect the text of the program that they describe."""

import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from bufferize.testing.generator.types import MemrefType, TensorType, Value, Window, listed

Option = TypeVar("Option")
STEP_BYTES = 48
KIND_BYTES = 2
NESTING, LABEL, FIRST_CHOICE = range(KIND_BYTES, KIND_BYTES + 3)  # What the later bytes of a step mean.


def kind_of(step: bytes, table: Sequence[Option]) -> Option:
    return table[int.from_bytes(step[:KIND_BYTES]) % len(table)]


def with_kind(step: bytes, position: int) -> bytes:
    """The step, with the kind that stands at this position of the table."""
    return position.to_bytes(KIND_BYTES) + step[KIND_BYTES:]


@dataclass
class Scope:
    """A block: its text so far, and what it has defined."""

    lines: list[str] = field(default_factory=list)
    tensors: list[Value] = field(default_factory=list)
    empties: list[Value] = field(default_factory=list)
    scalars: list[Value] = field(default_factory=list)
    vectors: list[Value] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    counters: list[tuple[str, int]] = field(default_factory=list)  # Index values, each with its largest value.


@dataclass
class Frame:
    """A function that is being written."""

    is_main: bool
    scopes: list[Scope] = field(default_factory=lambda: [Scope()])
    index_constants: set[int] = field(default_factory=set)

    def text(self, header: str) -> str:
        constants = [f"%c{number} = arith.constant {number} : index" for number in sorted(self.index_constants)]
        return f"{header} {braced(constants + self.scopes[0].lines)}\n"


def braced(lines: Sequence[str], label: str = "") -> str:
    body = "".join(f"  {line}\n" for text in lines for line in text.splitlines())
    return f"{{\n{label}\n{body}}}" if label else f"{{\n{body}}}"


class Writer:
    """A zero byte always makes the simplest choice, which is what lets a recipe shrink."""

    def __init__(self, recipe: Sequence[bytes]) -> None:
        self.pending = deque(recipe)
        self.step, self.cursor, self.defined = bytes(STEP_BYTES), 0, 0
        self.frame = Frame(is_main=True)
        self.parameters: list[str] = []
        self.inputs: dict[int, str] = {}
        self.ops = 0
        self.types: dict[str, TensorType] = {}  # Of the ranked tensors, by their names.
        self._names = 0

    @contextmanager
    def next_step(self) -> Iterator[bytes]:
        outer = self.step, self.cursor, self.defined
        self.step, self.cursor, self.defined = self.pending.popleft(), 0, 0
        yield self.step
        self.step, self.cursor, self.defined = outer

    def below(self, bound: int) -> int:
        byte = self.step[FIRST_CHOICE + self.cursor % (STEP_BYTES - FIRST_CHOICE)]
        self.cursor += 1
        return byte % bound

    def one_in(self, times: int) -> bool:
        return self.below(times) == times - 1

    def pick(self, options: Sequence[Option]) -> Option:
        return options[self.below(len(options))]

    def pick_value(self, values: Sequence[Value]) -> Value | None:
        """One of the values, or now and then none. By hash, so that dropping another step changes no choice."""
        byte = self.below(256)
        if byte % 8 == 0 or not values:
            return None
        unused = [value for value in values if not value.used]
        local = [value for value in values if value in self.scope.tensors]
        preferred = (values, unused, local, unused or local)[byte // 8 % 4] or values
        chosen = max(reversed(preferred), key=lambda value: zlib.crc32(b"%d" % (byte * 7919 * (value.label + 1))))
        chosen.used = True
        return chosen

    @property
    def scope(self) -> Scope:
        return self.frame.scopes[-1]

    def name(self, prefix: str = "t") -> str:
        self._names += 1
        return f"%{prefix}{self._names}"

    def value(self, type_: TensorType, prefix: str = "t") -> Value:
        self.defined += 1
        name = self.name("b" if isinstance(type_, MemrefType) else prefix)
        if type(type_) is TensorType and prefix in ("t", "e", "a"):
            self.types[name] = type_
        return Value(name, type_, self.step[LABEL] + 256 * self.defined)

    def write(self, text: str) -> None:
        self.ops += 1
        self.scope.lines.append(text)

    def auxiliary(self, text: str, prefix: str = "x") -> str:
        """Write an op whose result no other step will pick."""
        name = self.name(prefix)
        self.write(f"{name} = {text}")
        return name

    def define_all(self, text: str, types: Sequence[TensorType]) -> list[Value]:
        """Later choices find the ranked tensors among the results."""
        values = [self.value(type_) for type_ in types]
        self.write(f"{listed(values)} = {text}" if values else text)
        self.scope.tensors += [value for value in values if type(value.type) is TensorType]
        return values

    def define(self, text: str, type_: TensorType) -> Value:
        return self.define_all(text, [type_])[0]

    def parameter(self, declaration: str, given: str | None) -> None:
        if given is not None:
            self.inputs[len(self.parameters)] = given
        self.parameters.append(declaration)

    @contextmanager
    def privately(self) -> Iterator[None]:
        """No later choice will find the tensors that this block defines meanwhile."""
        offered = len(self.scope.tensors)
        yield
        del self.scope.tensors[offered:]

    @contextmanager
    def block(self, arguments: Sequence[Value] = ()) -> Iterator[Scope]:
        self.frame.scopes.append(Scope(tensors=list(arguments)))
        yield self.scope
        self.frame.scopes.pop()
