"""Refuse text that would overflow the stack of MLIR's parser or printer, or keep them busy for long."""

import re
from array import array
from itertools import accumulate, islice

from ir_bridge.ir.errors import BufferizeError, SourceLocation

MOST_OPS = 500_000
DEEPEST_NESTING = 256

_DEEPEST_BRACKETS = 4 * DEEPEST_NESTING  # A region in generic form takes two, and attributes take more.
_DEEPEST_ALIASES = 2 * _DEEPEST_BRACKETS  # The brackets of the code that follows an alias count too.
_SHORTEST_OP = 3
_IGNORED = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\r\n]*|->|>=|<=')
_STEPS = bytes(1 if byte in b"([{<" else 255 if byte in b")]}>" else 0 for byte in range(256))
# A dotted name that belongs to no value, block, symbol, type or attribute; or one of the ops that need no dialect.
_CUSTOM_OP = re.compile(r"[a-z](?<![\w#!@%^.$<-].)(?:\w*+\.[\w.]++|eturn\b|all\b|odule\b)(?!\s*[=,}:>])")
_GENERIC_OP = re.compile(r'(?<!@)"[\w.$]++"\s*\(\s*[%)]')
_ALIAS = re.compile(r"[#!][\w.$-]++")
_DEFINITION = re.compile(rf"({_ALIAS.pattern})\s*=")


def past_limit(limit: str, where: SourceLocation) -> BufferizeError:
    return BufferizeError(f"the input exceeds the limit of {limit}", where)


def screen(text: str, name: str, may_be_empty: bool) -> None:
    code, start = _IGNORED.sub("", text), SourceLocation(name, 1, 1)
    if not (may_be_empty or code.strip()):
        raise BufferizeError("the input is empty", start)
    if len(code) > _SHORTEST_OP * MOST_OPS and _count(_CUSTOM_OP, code) + _count(_GENERIC_OP, text) > MOST_OPS:
        raise past_limit(f"{MOST_OPS:,} ops", start)
    if (depth := _depth(code)) > _DEEPEST_BRACKETS:
        raise past_limit(f"{DEEPEST_NESTING} nested regions, or {_DEEPEST_BRACKETS:,} nested brackets", start)
    _, *pieces = _DEFINITION.split(code)
    if depth * len(pieces[::2]) > _DEEPEST_ALIASES:
        depths: dict[str, int] = {}
        for alias, value in zip(pieces[::2], pieces[1::2], strict=True):
            depths[alias] = _depth(value) + max((depths.get(used, 0) for used in _ALIAS.findall(value)), default=0)
            if depths[alias] > _DEEPEST_ALIASES:
                raise past_limit(f"{_DEEPEST_ALIASES:,} brackets that nest through aliases", start)


def _count(pattern: re.Pattern[str], text: str) -> int:
    return sum(1 for _ in islice(pattern.finditer(text), MOST_OPS + 1))


def _depth(code: str) -> int:
    steps = array("b", code.encode(errors="replace").translate(_STEPS).replace(b"\0", b""))
    return max(accumulate(steps), default=0)
