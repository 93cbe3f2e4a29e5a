"""A freestanding memref module as one C99 file."""

import re
from importlib.resources import files
from math import prod

from ir_bridge.c import constants, memory, scalars, vectors  # noqa: F401  They register their ops.
from ir_bridge.c.code import NAMES, POINTER, Code, Unit, refusals
from ir_bridge.c.control import call
from ir_bridge.c.kinds import scalar
from ir_bridge.c.preparation import prepared
from ir_bridge.emit.header import Interface, c_header
from ir_bridge.ir.attributes import string
from ir_bridge.ir.types import MemRefType
from ir_bridge.mlir.data_layout import index_bits
from ir_bridge.mlir.read import SIGNATURE, Module, plain_type

_EXACT_FLOATS = """\
/* Each float is rounded after each op, as in the model. */
#ifdef __FAST_MATH__
#error "-ffast-math would change the results"
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#else
#pragma STDC FP_CONTRACT OFF
#endif"""


def c_source(module: Module, entries: list[Interface]) -> tuple[str, int]:
    """The file, and the bytes of its constants. It repeats the header, and so needs no other."""
    header, lowered = c_header(entries, declares=True), prepared(module)
    symbols = {string(op, "sym_name"): op for op in lowered.op.body.ops}
    unit = Unit(lowered, index_bits(lowered.op.original), symbols)
    roots = [_entry(unit, entry) for entry in entries]
    definitions = _needed(_support() | unit.definitions, roots)
    support = [text for name, text in definitions.items() if name not in unit.definitions]
    prototypes = [text for name, text in unit.prototypes.items() if name in definitions]
    own = [text for name, text in definitions.items() if name in unit.definitions]
    has_floats = any(re.search(r"\b(float|double)\b", text) for text in (*definitions.values(), *roots))
    includes = "#include <stddef.h>\n#include <string.h>" + "\n#include <math.h>" * has_floats
    pieces = [header.rstrip(), includes, *[_EXACT_FLOATS] * has_floats, *support, *prototypes, *own, *roots]
    return "\n\n".join(pieces) + "\n", sum(unit.constant_bytes.get(name, 0) for name in definitions)


def global_bytes(module: Module) -> tuple[int, int]:
    """Of the constants that the module defines, and of its variables."""
    totals = [0, 0]
    for op in module.op.body.ops:
        if op.name == "memref.global" and "initial_value" in op.attributes:
            kind = plain_type(op.attributes["type"].value, index_bits(module.op.original))
            assert isinstance(kind, MemRefType)
            totals["constant" not in op.attributes] += prod(n or 0 for n in (*(kind.shape or ()), kind.element.size))
    return totals[0], totals[1]


def _entry(unit: Unit, entry: Interface) -> str:
    c, function = Code(unit), unit.symbols[entry.name]
    inputs, outputs = function.attributes[SIGNATURE]
    for line in (*entry.checks, *entry.locals):
        c.say(line)
    arguments = []
    with refusals(unit, function):
        for kind, (name, *sizes) in zip(inputs, entry.arguments, strict=True):
            if isinstance(kind, MemRefType):
                known = zip(kind.shape or (), sizes, strict=True)
                shape = [memory.size(c, given) if size is None else str(size) for size, given in known]
                arguments.append(memory.dense(c, f"({POINTER}){name}", shape))
            else:
                arguments.append([name if (one := scalar(c, kind)).is_float else one.wrapped(name)])
        for position, (kind, (atom,)) in enumerate(zip(outputs, call(c, entry.name, arguments), strict=True)):
            c.say(f"*value{position} = ({entry.scalar(kind)}){atom};")
    c.say("return 0;")
    return c.text(entry.signature)


def _support() -> dict[str, str]:
    """Each paragraph of `support.c`, by the last name of ours that it defines."""
    paragraphs = files(__name__).joinpath("support.c").read_text().strip().split("\n\n")[1:]
    defined = r"(?m)^#define (BZ_\w+)|^(?:static|BZ_INLINE) \w+ (bz_\w+)|^typedef .* (bz_\w+);"
    return {"".join(re.findall(defined, text)[-1]): text for text in paragraphs}


def _needed(definitions: dict[str, str], roots: list[str]) -> dict[str, str]:
    needed, pending = set[str](), list(roots)
    while pending:
        text = pending.pop()
        found = definitions.keys() & NAMES.findall(text if text.endswith(("}", "#endif")) else text.partition("=")[0])
        pending += [definitions[name] for name in found - needed]
        needed |= found
    return {name: text for name, text in definitions.items() if name in needed}
