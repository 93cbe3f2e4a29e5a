"""The option string of MLIR's `--one-shot-bufferize`, as keyword arguments for `Options`."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from bufferize.options import UsageError
from ir_bridge.ir.did_you_mean import nearest_hint

_LAYOUTS = {"infer-layout-map": "inferred", "identity-layout-map": "identity", "fully-dynamic-layout-map": "dynamic"}
_HEURISTICS = ("bottom-up", "top-down", "bottom-up-from-terminators", "fuzzer")
_DEFAULTS: dict[str, Any] = {
    "allow-return-allocs-from-loops": False,
    "allow-unknown-ops": False,
    "analysis-fuzzer-seed": 0,
    "analysis-heuristic": "bottom-up",
    "buffer-alignment": 64,
    "bufferize-function-boundaries": False,
    "check-parallel-regions": True,
    "copy-before-write": False,
    "dialect-filter": (),
    "dump-alias-sets": False,
    "function-boundary-type-conversion": "infer-layout-map",
    "must-infer-memory-space": False,
    "no-analysis-func-filter": (),
    "print-conflicts": False,
    "test-analysis-only": False,
    "unknown-type-conversion": "fully-dynamic-layout-map",
    "use-encoding-for-memory-space": False,
}
_CHOICES = {
    "analysis-heuristic": _HEURISTICS,
    "function-boundary-type-conversion": tuple(_LAYOUTS),
    "unknown-type-conversion": ("identity-layout-map", "fully-dynamic-layout-map"),
}
_BITS = {"analysis-fuzzer-seed": 32, "buffer-alignment": 64}
_WITHOUT_EFFECT = {"analysis-heuristic": "steers", "analysis-fuzzer-seed": "steers", "dump-alias-sets": "dumps"}
_TRUE, _FALSE = ("", "true", "True", "TRUE", "1"), ("false", "False", "FALSE", "0")
_CLOSERS = {"{": "}", "(": ")", "[": "]", '"': '"', "'": "'"}


def one_shot_options(text: str) -> tuple[dict[str, Any], list[str]]:
    """The keyword arguments, with that pass's defaults, and a note on each given option that has no effect."""
    given: dict[str, Any] = {}
    for entry in filter(None, _split(text, " \t\r\n")):
        name, equals, value = entry.partition("=")
        name = _unwrapped(name)
        if name not in _DEFAULTS:
            raise UsageError(f"One-Shot has no option '{name}'", hint=nearest_hint(name, _DEFAULTS))
        parsed = _value(name, _unwrapped(value) if equals else None)
        given[name] = given.get(name, ()) + parsed if isinstance(parsed, tuple) else parsed
    values = _DEFAULTS | given
    _check_combination(values)
    notes = [
        f"'{name}' has no effect: it only {verb} One-Shot's own search"
        for name, verb in _WITHOUT_EFFECT.items()
        if name in given
    ]
    return {
        "dealloc": False,
        "alignment": values["buffer-alignment"],
        "strategy": "copy-before-write" if values["copy-before-write"] else "optimal",
        "function_boundaries": values["bufferize-function-boundaries"],
        "boundary_layout": _LAYOUTS[values["function-boundary-type-conversion"]],
        "unknown_layout": _LAYOUTS[values["unknown-type-conversion"]],
        "allow_unknown_ops": values["allow-unknown-ops"],
        "dialects": values["dialect-filter"],
        "copy_before_write_in": values["no-analysis-func-filter"],
        "must_infer_memory_space": values["must-infer-memory-space"],
        "encoding_as_memory_space": values["use-encoding-for-memory-space"],
        "allocs_from_loops": values["allow-return-allocs-from-loops"],
        "check_parallel_regions": values["check-parallel-regions"],
        "emit": "analysis" if values["test-analysis-only"] else "memref",
        "print_conflicts": values["print-conflicts"],
    }, notes


def _check_combination(values: dict[str, Any]) -> None:
    for name in ("print-conflicts", "dump-alias-sets"):
        if values[name] and not values["test-analysis-only"]:
            raise UsageError(f"'{name}' needs 'test-analysis-only'")
    for one, other in (
        ("copy-before-write", "test-analysis-only"),
        ("must-infer-memory-space", "use-encoding-for-memory-space"),
    ):
        if values[one] and values[other]:
            raise UsageError(f"'{one}' and '{other}' exclude each other")
    if values["no-analysis-func-filter"] and not values["bufferize-function-boundaries"]:
        raise UsageError("'no-analysis-func-filter' needs 'bufferize-function-boundaries'")
    if (alignment := values["buffer-alignment"]) & (alignment - 1):
        raise UsageError(f"'buffer-alignment' must be 0 or a power of two, not {alignment}")


def _value(name: str, text: str | None) -> Any:
    if isinstance(_DEFAULTS[name], bool):
        if (text or "") not in _TRUE + _FALSE:
            raise UsageError(f"'{name}' must be true or false, not '{text}'")
        return text not in _FALSE
    if text is None:
        raise UsageError(f"'{name}' needs a value, as in {name}=VALUE")
    if name in _BITS:
        return _number(name, text)
    if name not in _CHOICES:
        return tuple(map(_unwrapped, _split(text, ","))) if text else ()
    if text not in _CHOICES[name]:
        raise UsageError(f"'{name}' must be one of {', '.join(_CHOICES[name])}, not '{text}'")
    return text


def _number(name: str, text: str) -> int:
    """As in C, a leading zero makes it octal."""
    found = re.fullmatch(r"(0[0-7]{0,64})|[1-9][0-9]{0,19}|0[xX][0-9a-fA-F]+|0[bB][01]+|0o[0-7]+", text)
    if not found or (number := int(text, 8 if found[1] else 0)) >= 2 ** _BITS[name]:
        raise UsageError(f"'{name}' must be an unsigned {_BITS[name]}-bit number, not '{text}'")
    return number


def _outermost(text: str) -> Iterator[int]:
    """The positions after which no quote or bracket is open."""
    closers: list[str] = []
    for position, character in enumerate(text):
        if closers and character == closers[-1]:
            closers.pop()
        elif character in _CLOSERS and not (closers and closers[-1] in "\"'"):
            closers.append(_CLOSERS[character])
        if not closers:
            yield position
    if closers:
        raise UsageError(f"a closing {closers[-1]} is missing from One-Shot's options")


def _split(text: str, separators: str) -> list[str]:
    cuts = [-1, *(position for position in _outermost(text) if text[position] in separators), len(text)]
    return [text[start + 1 : end] for start, end in pairwise(cuts)]


def _unwrapped(text: str) -> str:
    """Without the one pair of quotes or braces that encloses all of it."""
    text = text.strip()
    is_wrapped = text.startswith(("{", '"', "'")) and next(_outermost(text)) == len(text) - 1
    return text[1:-1].strip() if is_wrapped else text
