"""A C file and its functions as they are written.

An MLIR value is a list of *atoms*, each a variable or a literal: one for a scalar, two for a complex number, one for
each lane of a vector, and for a memref its pointer, offset, sizes and strides.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from typing import Any

from ir_bridge.emit.c_names import KEYWORDS
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Op, Value
from ir_bridge.mlir.read import Module
from ir_bridge.model.settings import C_NAME

Atoms = list[str]
SIZE, POINTER = "ptrdiff_t", "char *"
NAMES = re.compile(r"\b[A-Za-z_]\w*")


class Unsupported(Exception):
    """With the reason and a hint. It becomes an error at the op that is being written."""


@dataclass
class Unit:
    """One C file. Of its definitions, only those that the entry points need are written."""

    module: Module
    index_bits: int
    symbols: dict[str, Op]
    names: dict[str, str] = field(default_factory=dict)  # In C, of the module's symbols.
    definitions: dict[str, str] = field(default_factory=dict)  # By name, each after those that it uses.
    prototypes: dict[str, str] = field(default_factory=dict)  # Of functions, which may call each other.
    constant_bytes: dict[str, int] = field(default_factory=dict)
    contents: dict[str, Any] = field(default_factory=dict)  # Of each constant, by the atom that points to it.
    resources: dict[str, str] | None = None
    _shared: dict[str, str] = field(default_factory=dict)

    def share(self, stem: str, text: str) -> str:
        """Define something whose name is spelled `$` in its text, unless an equal definition is there."""
        if text not in self._shared:
            self._shared[text] = name = f"bz_{stem}{len(self._shared)}"
            self.definitions[name] = text.replace("$", name)
        return self._shared[text]


class Code:
    """The body of one function."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.values: dict[Value, Atoms] = {}
        self.types: dict[str, str] = {}  # Of the variables.
        self.ranges: dict[str, range] = {}  # Of the variables whose values are known to lie in one.
        self.parameters: Atoms = []
        self.position: list[tuple[str, str]] = []  # In a structured op's body: each loop's counter and extent.
        self._lines: list[tuple[str, str]] = []  # Each with the variable that it defines, if it does nothing else.
        self._depth = 1

    def __getitem__(self, value: Value) -> Atoms:
        return self.values[value]

    def atoms(self, values: Iterable[Value]) -> Atoms:
        return [atom for value in values for atom in self.values[value]]

    def bind(self, values: Iterable[Value], atoms: Iterable[Atoms]) -> None:
        self.values.update(zip(values, atoms, strict=True))

    def name(self, kind: str, stem: str = "v") -> str:
        self.types[name := f"{stem}{len(self.types)}"] = kind
        return name

    def parameter(self, kind: str) -> str:
        self.parameters.append(self.name(kind, "p"))
        return self.parameters[-1]

    def let(self, kind: str, expression: str) -> str:
        """A variable that is never assigned again. It is left out unless something reads it."""
        self.say(f"{declared(kind, name := self.name(kind))} = {expression};", name)
        return name

    def variable(self, kind: str, start: str = "0") -> str:
        self.say(f"{declared(kind, name := self.name(kind, 'r'))} = {start};")
        return name

    def assign(self, variables: Sequence[str], atoms: Sequence[str]) -> None:
        """All at once. A literal among the variables stands for a part that the type fixes."""
        moves = [(to, atom) for to, atom in zip(variables, atoms, strict=True) if to in self.types and to != atom]
        for to, atom in [(to, self.let(self.types[to], atom) if atom in variables else atom) for to, atom in moves]:
            self.say(f"{to} = {atom};")

    def say(self, line: str, defines: str = "") -> None:
        self._lines.append(("  " * self._depth + line, defines))

    def say_first(self, line: str) -> None:
        self._lines.insert(0, ("  " + line, ""))

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.say(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.say("}")

    @contextmanager
    def loop(self, stop: str, start: str = "0", step: int = 1) -> Iterator[str]:
        """A single iteration needs no loop."""
        first, end = number(start), number(stop)
        if first is not None and end is not None and first < end <= first + step:
            yield start
            return
        counter = self.name(SIZE, "i")
        with self.block(f"for ({SIZE} {counter} = {start}; {counter} < {stop}; {counter} += {step})"):
            yield counter

    def range(self, atom: str) -> range | None:
        known = number(atom)
        return self.ranges.get(atom) if known is None else range(known, known + 1)

    def signature(self, name: str) -> str:
        return f"void {name}({', '.join(declared(self.types[p], p) for p in self.parameters) or 'void'})"

    def text(self, head: str) -> str:
        read, kept = set[str](), list[str]()
        for line, defines in reversed(self._lines):
            if not defines or defines in read:
                read.update(NAMES.findall(re.sub(r"^ *(\w+ \*?)?\w+ = ", "", line)))
                kept.append(line)
        unread = [f"  (void){name};" for name in self.parameters if name not in read]
        body = re.sub(
            r"(?m)^( *)\w+ \*?(r\d+) = .*",
            lambda found: found[0] if found[2] in read else f"{found[0]}\n{found[1]}(void){found[2]};",
            "\n".join([*unread, *reversed(kept)]),
        )
        return f"{head} {{\n{body}\n}}"


Writer = Callable[[Code, Op], Sequence[Atoms] | None]  # Gives the op's results.
WRITERS: dict[str, Writer] = {}


def writes(*names: str) -> Callable[[Writer], Writer]:
    def register(writer: Writer) -> Writer:
        WRITERS.update(dict.fromkeys(names, writer))
        return writer

    return register


def write(c: Code, ops: Iterable[Op]) -> None:
    for op in ops:
        with refusals(c.unit, op):
            if op.name not in WRITERS:
                raise Unsupported("the C back end does not know this op")
            c.bind(op.results, WRITERS[op.name](c, op) or ())


@contextmanager
def refusals(unit: Unit, op: Op) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        reason, hint = (*error.args, "without --emit-c, the output can go through LLVM (docs/c.md)")[:2]
        raise BufferizeError(f"cannot write '{op.name}' in C: {reason}", unit.module.locate(op), hint) from None


def external_name(symbol: str) -> str:
    """For what the file shares with other C code. All else gets a name of ours."""
    if not C_NAME.fullmatch(symbol) or re.fullmatch(r"(?i)bz_.*|[ipvr]\d+", symbol) or symbol in KEYWORDS:
        raise Unsupported(f"{symbol!r} cannot be its name there", "rename it")
    return symbol


def declared(kind: str, name: str) -> str:
    return f"{kind}{'' if kind.endswith('*') else ' '}{name}"


def literal(value: int) -> str:
    if value in (-(2**31), -(2**63)):  # C reads a minus sign as an operator.
        return f"({value + 1} - 1)"
    return str(value) if value >= 0 else f"({value})"


def number(atom: str) -> int | None:
    found = re.fullmatch(r"\(?(-?\d+)( - 1)?\)?", atom)
    return int(found[1]) - bool(found[2]) if found else None


def times(*factors: str) -> str:
    """A product of sizes, without the factors that need not be written."""
    known = prod(value for factor in factors if (value := number(factor)) is not None)
    unknown = [f"({factor})" if " + " in factor else factor for factor in factors if number(factor) is None]
    return " * ".join([*unknown, *[literal(known)] * (known != 1)]) if unknown and known else literal(known)


def plus(*terms: str) -> str:
    known = sum(value for term in terms if (value := number(term)) is not None)
    unknown = [term for term in terms if number(term) is None]
    return " + ".join([*unknown, *[literal(known)] * bool(known)]) or "0"
