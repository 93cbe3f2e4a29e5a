"""Turn plain objects back into a verified MLIR module."""

import re
from functools import partial
from typing import Any

from ir_bridge.ir.attributes import AffineMap
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import Type
from ir_bridge.mlir.bindings import ir, walk
from ir_bridge.mlir.decode import UNNAMED_FILE, file_location
from ir_bridge.mlir.parse import first_diagnostic
from ir_bridge.mlir.properties import PROPERTIES, create_with_properties
from ir_bridge.mlir.read import MAPS, SIGNATURE, Module

SAME = "bufferize.same"  # Not an op: its result is another name for its operand.
KEEP = "bufferize.keep"  # Nor is this: its operands are not freed before it.
_DECODED = (MAPS, SIGNATURE, PROPERTIES)


def build(module: Module) -> Any:
    with module.context, ir.Location.unknown():
        builder = _Builder(module.name)
        output = ir.Module.create(builder.location(module.op.location))
        for name, attribute in module.op.attributes.items():
            output.operation.attributes[name] = builder.attribute(attribute)
        builder.fill(output.body, module.op.body, is_module=True)
        try:
            output.operation.verify()
        except ir.MLIRError as error:
            raise first_diagnostic(error, module.name, "the bufferized program does not verify: ") from None
        return output


class _Builder:
    def __init__(self, file: str) -> None:
        self.file = file
        self.values: dict[Value, Any] = {}
        self.blocks: dict[Block, Any] = {}
        self.types: dict[str, Any] = {}
        self.attributes: dict[str, Any] = {}

    def type(self, plain: Type) -> Any:
        if (known := self.types.get(plain.text)) is None:
            known = self.types[plain.text] = ir.Type.parse(plain.text)
        return known

    def attribute(self, plain: Any) -> Any:
        match plain:
            case str():
                if (known := self.attributes.get(plain)) is None:
                    known = self.attributes[plain] = ir.Attribute.parse(plain)
                return known
            case AffineMap():
                return self.attribute(plain.text)
            case list():
                return ir.ArrayAttr.get([self.attribute(entry) for entry in plain])
            case dict():
                return ir.DictAttr.get({name: self.attribute(entry) for name, entry in plain.items()})
        return plain

    def location(self, location: Any) -> Any:
        if isinstance(location, ir.FileLineColLoc) and location.filename == UNNAMED_FILE != self.file:
            return ir.Location.file(self.file, location.start_line, location.start_col)
        return location

    def fill(self, target: Any, block: Block, is_module: bool = False) -> None:
        point = ir.InsertionPoint(target)
        for op in block.ops:
            if op.name == SAME:
                self.values[op.result] = self.values[op.operands[0]]
            elif op.name == KEEP:
                continue
            elif is_module and op.original is not None and not op.has_tensors and not (op.operands or op.results):
                clone = op.original.clone(ip=point)
                for inner in (clone.operation, *walk(clone)):
                    inner.location = self.location(inner.location)
            else:
                try:
                    self.create(op, point)
                except ir.MLIRError as error:  # Such as for a memref of quantized elements.
                    reason = first_diagnostic(error, self.file).message
                    text = re.search(r'"(memref<.*>)"', str(error))
                    message = f"cannot bufferize '{op.name}': {reason}{f' in {text[1]}' if text else ''}"
                    raise BufferizeError(message, file_location(op.location, self.file)) from None

    def create(self, op: Op, point: Any) -> None:
        attributes = {name: self.attribute(a) for name, a in op.attributes.items() if name not in _DECODED}
        if op.name == "func.func":
            inputs, results = ([self.type(kind) for kind in types] for types in op.attributes[SIGNATURE])
            attributes[SIGNATURE] = ir.TypeAttr.get(ir.FunctionType.get(inputs, results))
        elif SIGNATURE in op.attributes:
            attributes[SIGNATURE] = op.attributes[SIGNATURE]
        location = self.location(op.location)
        properties = op.attributes.get(PROPERTIES)
        create = partial(create_with_properties, properties) if properties else ir.Operation.create
        created = create(
            op.name,
            [self.type(result.type) for result in op.results],
            [self.values[operand] for operand in op.operands],
            attributes,
            [self.blocks[successor] for successor in op.successors],
            len(op.regions),
            location,
            point,
        )
        if op.results:
            self.values.update(zip(op.results, created.results, strict=True))
        for number, blocks in enumerate(op.regions):
            region = created.regions[number]
            for block in blocks:
                types = [self.type(argument.type) for argument in block.arguments]
                locations = [location or ir.Location.unknown()] * len(types)
                self.blocks[block] = made = region.blocks.append(*types, arg_locs=locations)
                self.values.update(zip(block.arguments, made.arguments, strict=True))
            for block in _dominators_first(blocks):
                self.fill(self.blocks[block], block, op.name == "builtin.module")


def _dominators_first(blocks: list[Block]) -> list[Block]:
    ordered = dict.fromkeys(blocks[:1])
    pending = blocks[:1]
    while pending and len(blocks) > 1:
        for successor in pending.pop().terminator.successors:
            if successor not in ordered:
                ordered[successor] = None
                pending.append(successor)
    return list(ordered | dict.fromkeys(blocks))
