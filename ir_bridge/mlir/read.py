"""Turn an MLIR module into plain objects."""

from dataclasses import dataclass, field
from typing import Any

from ir_bridge.ir.attributes import DYNAMIC, AffineMap
from ir_bridge.ir.detours import Detour
from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import AffineLayout, Layout, MemRefType, OtherType, TensorType, Type
from ir_bridge.mlir.bindings import indexing_maps, ir
from ir_bridge.mlir.branches import is_unstructured, structured
from ir_bridge.mlir.constants import allow_any_elements
from ir_bridge.mlir.data_layout import INDEX_BITS, index_bits
from ir_bridge.mlir.decode import affine_map, file_location
from ir_bridge.mlir.limits import DEEPEST_NESTING, MOST_OPS, past_limit
from ir_bridge.mlir.parse import first_diagnostic
from ir_bridge.mlir.properties import hides_properties, read_properties

MAPS = "linalg.memoized_indexing_maps"  # We keep the decoded maps of every structured op under MLIR's own key.
SIGNATURE = "function_type"


@dataclass
class Module:
    op: Op
    name: str  # Of the file, for messages.
    context: Any
    written: Any = None  # The MLIR as it was read, once a front end or a tile loop has replaced `op`.
    detours: dict[Op, tuple[Detour, ...]] = field(default_factory=dict)  # Of each function that was restructured.
    inlined: list[str] = field(default_factory=list)  # The calls that have gone, by their labels, such as "main/7".
    aim: int | None = None  # The bytes of workspace that its users expect at most, if its format tells.

    @property
    def input(self) -> Any:
        """The MLIR as it was read, whatever has become of `op`."""
        return self.op.original if self.written is None else self.written

    def locate(self, op: Op | None) -> SourceLocation:
        return file_location(op.location if op else None, self.name)


def is_module(source: object) -> bool:
    return isinstance(source, ir.Module)


def read(module: Any, name: str) -> Module:
    """The module is left as it is."""
    allow_any_elements(module.context)
    try:
        module.operation.verify()
        plain = Module(_Reader(name).op(module.operation, 0), name, module.context)
        if any(op.has_tensors and is_unstructured(op) for op in walk(plain.op.blocks)):
            plain.op = _Reader(name).op(structured(module).operation, 0)
    except ir.MLIRError as error:
        raise first_diagnostic(error, name) from None
    return plain


class _Reader:
    def __init__(self, name: str) -> None:
        self.name = name
        self.values: dict[Any, Value] = {}
        self.types: dict[Any, Type] = {}
        self.maps: dict[Any, list[AffineMap]] = {}
        self.count = 0
        self.index_bits = INDEX_BITS
        self.hides_properties: dict[str, bool] = {}

    def value(self, value: Any) -> Value:
        if (known := self.values.get(value)) is None:
            known = self.values[value] = Value(self.type(value.type))
        return known

    def op(self, original: Any, depth: int) -> Op:
        self.count += 1
        if self.count > MOST_OPS or depth > DEEPEST_NESTING:
            limit = f"{MOST_OPS:,} ops" if self.count > MOST_OPS else f"{DEEPEST_NESTING} nested regions"
            raise past_limit(limit, file_location(original.location, self.name))
        operands, results = [self.value(v) for v in original.operands], [self.value(v) for v in original.results]
        op = Op(original.name, operands, results, dict(original.attributes.items()), [], original.location)
        op.original = original
        op.has_tensors = any(type(value.type) is TensorType for value in operands + results)
        op.has_tensors |= op.name.startswith("torch.")  # Its tensors are of its own types.
        for result in results:
            result.owner = op
        if op.name not in self.hides_properties:
            self.hides_properties[op.name] = hides_properties(op.name, original.context)
        if self.hides_properties[op.name]:
            op.attributes |= read_properties(original)
        outer = self.index_bits, self.types
        if op.name.endswith(".module"):
            self.index_bits, self.types = index_bits(original, self.index_bits), {}
        for region in original.regions:
            op.regions.append(self.region(region, op, depth + 1))
        self.index_bits, self.types = outer
        if op.name == "func.func":
            signature = op.attributes[SIGNATURE].value
            op.attributes[SIGNATURE] = types = [*map(self.type, signature.inputs)], [*map(self.type, signature.results)]
            op.has_tensors |= any(type(kind) is TensorType for kind in types[0] + types[1])
        elif op.has_tensors and op.regions and op.name.startswith("linalg."):
            maps = indexing_maps(original)
            if maps is not None:
                op.attributes[MAPS] = self.maps.get(maps) or self.maps.setdefault(maps, [*map(affine_map, maps)])
        return op

    def region(self, region: Any, owner: Op, depth: int) -> list[Block]:
        blocks = {block: Block([self.value(a) for a in block.arguments], [], owner) for block in region.blocks}
        for original, block in blocks.items():
            for child in original.operations:
                block.ops.append(op := self.op(child.operation, depth))
                op.block = block
                owner.has_tensors |= op.has_tensors
                if len(blocks) > 1:
                    op.successors = tuple(blocks[successor] for successor in child.successors)
            owner.has_tensors |= any(type(argument.type) is TensorType for argument in block.arguments)
        return list(blocks.values())

    def type(self, original: Any) -> Type:
        if (known := self.types.get(original)) is None:
            known = self.types[original] = plain_type(original, self.index_bits)
        return known


def plain_type(original: Any, index_bits: int = INDEX_BITS) -> Type:
    if not isinstance(original, (ir.RankedTensorType, ir.UnrankedTensorType, ir.MemRefType, ir.UnrankedMemRefType)):
        return _other_type(original, index_bits)
    element = _other_type(original.element_type, index_bits)
    shape = tuple(size if size >= 0 else None for size in original.shape) if original.has_rank else None
    if isinstance(original, (ir.RankedTensorType, ir.UnrankedTensorType)):
        encoding = original.encoding if shape is not None else None
        return TensorType(shape, element, None if encoding is None else str(encoding))
    space = None if original.memory_space is None else str(original.memory_space).removesuffix(" : i64")
    return MemRefType(
        shape, element, Layout.row_major(()) if shape is None else plain_layout(original.layout, shape), space
    )


def plain_layout(layout: Any, shape: tuple[int | None, ...]) -> Layout | AffineLayout:
    if isinstance(layout, ir.AffineMapAttr) and layout.value == ir.AffineMap.get_identity(len(shape), layout.context):
        return Layout.row_major(shape)
    with layout.context, ir.Location.unknown():
        sizes = [DYNAMIC if size is None else size for size in shape]
        try:
            numbers, start = ir.MemRefType.get(sizes, ir.F32Type.get(), layout).get_strides_and_offset()
        except (RuntimeError, ir.MLIRError):
            return AffineLayout(str(layout))
    offset, *strides = (None if n == DYNAMIC else n for n in (start, *numbers))
    return Layout(offset, tuple(strides), False, "" if isinstance(layout, ir.StridedLayoutAttr) else str(layout))


def _other_type(original: Any, index_bits: int) -> OtherType:
    lanes: tuple[int | None, ...] = ()
    if isinstance(original, ir.VectorType):
        lanes = tuple(
            None if scalable else n for n, scalable in zip(original.shape, original.scalable_dims, strict=True)
        )
    return OtherType(str(original), _size(original, index_bits), lanes)


def _size(element: Any, index_bits: int) -> int | None:
    """Bytes from one element to the next, as LLVM lays them out: a power of two, and no packing of bits."""
    if isinstance(element, (ir.IndexType, ir.IntegerType, ir.FloatType)):
        return _power_of_two(-(-getattr(element, "width", index_bits) // 8))
    if (
        not isinstance(element, (ir.ComplexType, ir.VectorType))
        or (part := _size(element.element_type, index_bits)) is None
    ):
        return None
    if isinstance(element, ir.ComplexType):
        return 2 * part
    if element.scalable:
        return None
    *rows, lanes = element.shape or [1]
    size = _power_of_two(-(-lanes * getattr(element.element_type, "width", index_bits) // 8))
    for count in rows:
        size *= count
    return size


def _power_of_two(size: int) -> int:
    return 1 << max(0, size - 1).bit_length()
