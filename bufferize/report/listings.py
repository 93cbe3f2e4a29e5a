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
        anchors.setdefault(module.locate(op).line, module.locate(_placed(op)).line)
    return _listing(text, anchors)


def output_listing(output: Module, source: Listing) -> Listing:
    """Only parsing the printed text tells on which line each op has landed."""
    text = to_text(output.op.original)
    printed = load(text, output.name, Stages())
    anchors: dict[int, int] = {}
    for op, twin in zip(walk(output.op.blocks), walk(printed.op.blocks), strict=True):
        anchors.setdefault(printed.locate(twin).line, source.anchors[output.locate(op).line - 1])
    return _listing(text, anchors)


def _placed(op: Op) -> Op:
    """A scalar op in the body of a structured op counts as part of it."""
    parent = op.block and op.block.owner
    is_body = parent and not op.has_tensors and parent.name.startswith(("linalg.", "tensor."))
    return _placed(parent) if parent and is_body else op


def _listing(text: str, anchors: dict[int, int]) -> Listing:
    listing, anchor = Listing([], []), 0
    for number, line in enumerate(text.replace("\r\n", "\n").removesuffix("\n").split("\n"), 1):
        anchor = anchors.get(number, anchor)
        listing.lines.append(line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + " …")
        listing.anchors.append(anchor if line.strip() and not line.lstrip().startswith("//") else 0)
    return listing
