"""The input and the output as lines, each linked to the op of the input that it belongs to."""

import re
from dataclasses import dataclass

from bufferize.pipeline.progress import Stages
from bufferize.pipeline.run import load
from ir_bridge.ir.ops import Op, walk
from ir_bridge.mlir.parse import decode
from ir_bridge.mlir.printing import to_text
from ir_bridge.mlir.read import Module

LONGEST_LINE = 1000  # Characters. A constant's elements can take megabytes.
_BRACES = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|//.*|([{}])')
_RESULTS = re.compile(r"%[\w$.%:,\s-]*=")


@dataclass(frozen=True)
class Listing:
    lines: list[str]
    anchors: list[int]  # For each line, the first line of its op in the input, or 0.


def linkable(source: str | bytes, name: str) -> tuple[str, bool]:
    """Text in which each op's location is its own line, and whether the input had to be printed anew for that."""
    text = decode(source, name) if isinstance(source, bytes) else source.removeprefix("\ufeff")
    if isinstance(text, bytes) or re.search(r"\bloc\(", text):
        return to_text(load(source, name, Stages()).op.original), True
    return text, False


def input_listing(text: str, module: Module) -> Listing:
    anchors: dict[int, int] = {}
    for op in walk(module.op.blocks):
        if line := _line(module, op):
            anchors.setdefault(line, _line(module, _placed(op)))
    return _listing(text, anchors)


def output_listing(output: Module, source: Listing) -> Listing:
    """Only parsing the printed text tells on which line each op has landed."""
    text = to_text(output.op.original)
    printed = load(text, output.name, Stages())
    anchors: dict[int, int] = {}
    origins: dict[Op | None, int] = {output.op: 0}
    for op, twin in zip(walk(output.op.blocks), walk(printed.op.blocks), strict=True):
        own = _line(output, op)
        origins[op] = source.anchors[own - 1] if own else origins[op.block.owner if op.block else None]
        if line := _line(printed, twin):
            anchors.setdefault(line, origins[op])
    return _listing(text, anchors)


def _line(module: Module, op: Op) -> int:
    """0 for an op that no text spells, such as one in the body of a `linalg.matmul`."""
    line = module.locate(op).line
    return 0 if line == 1 and str(op.location) == "loc(unknown)" else line


def _placed(op: Op) -> Op:
    """A scalar op in the body of a structured op counts as part of it."""
    parent = op.block and op.block.owner
    is_body = parent and not op.has_tensors and parent.name.startswith(("linalg.", "tensor."))
    return _placed(parent) if parent and is_body else op


def _listing(text: str, anchors: dict[int, int]) -> Listing:
    """A line on which no op starts continues the op before it, or that whose region it ends or divides."""
    listing, anchor, owners = Listing([], []), 0, list[int]()
    for number, line in enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n"), 1):
        code = line.strip()
        if number in anchors:
            anchor = anchors[number]
        elif _RESULTS.fullmatch(code) and number + 1 in anchors:
            anchor = anchors[number + 1]
        elif code.startswith(("}", "^")) and owners:
            anchor = owners[-1]
        elif code.startswith(("#", "!", "{-#", "module")) and not owners:
            anchor = 0
        listing.lines.append(line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + " …")
        listing.anchors.append(anchor if code and not code.startswith("//") else 0)
        for brace in filter(None, _BRACES.findall(line)):
            if brace == "{":
                owners.append(anchor)
            elif owners:
                anchor = owners.pop()
    return listing
