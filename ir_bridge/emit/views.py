"""The memref ops that take a view of a buffer, or give it another type."""

from collections.abc import Sequence
from dataclasses import replace

from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import array, projection, segment_sizes
from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import INDEX, Layout, MemRefType, StaticShape, Type
from ir_bridge.model.indices import Index, Shape, Symbol, product, static, static_shape, variable
from ir_bridge.model.layouts import source_axes, view_strides
from ir_bridge.model.places import Box, Reshape, Step, reshape_groups


def type_of(memref: Value) -> MemRefType:
    assert isinstance(memref.type, MemRefType)
    return memref.type


def layout_in(kind: MemRefType) -> Layout:
    assert isinstance(kind.layout, Layout)
    return kind.layout


def strided_metadata(w: Writer, memref: Value) -> list[Value]:
    """The base buffer, the offset, the sizes and the strides."""
    kind = type_of(memref)
    results: list[Value] | None = w.recall(("metadata", memref))
    if results is None:
        types: list[Type] = [MemRefType.plain((), kind.element, kind.space), *[INDEX] * (1 + 2 * len(kind.shape or ()))]
        w.remember(("metadata", memref), results := w.add("memref.extract_strided_metadata", [memref], types).results)
    return results


def geometry(w: Writer, memref: Value) -> tuple[Index, Shape]:
    """The offset and the strides, static exactly where the type has them so."""
    layout = layout_in(type_of(memref))
    numbers = [layout.offset, *layout.strides]
    found = strided_metadata(w, memref) if None in numbers else []
    positions = [1, *range(len(numbers) + 1, 2 * len(numbers))]
    offset, *strides = (variable(Symbol(found[p])) if n is None else n for n, p in zip(numbers, positions, strict=True))
    return offset, tuple(strides)


def row_major_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def reinterpret(w: Writer, memref: Value, kind: MemRefType, offset: Index, shape: Shape, strides: Shape) -> Value:
    layout = layout_in(kind)
    return _windowed(w, "memref.reinterpret_cast", memref, kind, [
        w.mixed([offset], [layout.offset]), w.mixed(shape, kind.shape or ()), w.mixed(strides, layout.strides)
    ])  # fmt: skip


def _windowed(
    w: Writer, name: str, memref: Value, kind: MemRefType, lists: list[tuple[list[Value], list[int]]]
) -> Value:
    names = ("static_offsets", "static_sizes", "static_strides")
    attributes = {name: array(numbers) for name, (_, numbers) in zip(names, lists, strict=True)}
    groups = [[memref], *(operands for operands, _ in lists)]
    return w.add(name, [v for group in groups for v in group], [kind], attributes | segment_sizes(*groups)).result


def _compatible(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    return all(x is None or y is None or x == y for x, y in zip(a, b, strict=True))


def coerce(w: Writer, memref: Value, kind: MemRefType, shape: Shape | None) -> Value:
    """Give a memref a type that its buffer is known to fit."""
    given = type_of(memref)
    if given == kind or given.text == kind.text:
        return memref
    if given.shape is not None and kind.shape is not None and isinstance(given.layout, Layout):
        have, want = layout_in(given), layout_in(kind)
        if not _compatible((*given.shape, have.offset, *have.strides), (*kind.shape, want.offset, *want.strides)):
            assert shape is not None
            offset, strides = (0, row_major_strides(shape)) if want.identity else geometry(w, memref)
            return reinterpret(w, memref, kind, offset, shape, strides)
    return w.once((memref, kind), lambda: w.add("memref.cast", [memref], [kind]).result)


def view(w: Writer, memref: Value, shape: Shape, step: Step, kind: MemRefType) -> Value:
    """`shape` is the source's, and `kind` the type that the view is to have."""
    is_dense = type_of(memref).is_identity and kind.is_identity
    if is_dense and (isinstance(step, Reshape) or step.only_reshapes(shape)):
        reshaped = _reshape(w, memref, shape, step if isinstance(step, Reshape) else Reshape(step.shape), kind)
        return reshaped or reinterpret(w, memref, kind, 0, step.shape, row_major_strides(step.shape))
    viewed = view_strides(*geometry(w, memref), shape, step)
    assert viewed is not None
    offset, strides = viewed
    natural = replace(kind, layout=Layout(static([offset])[0], static(strides)))
    made = isinstance(step, Box) and (_subview(w, memref, step, natural) or _transpose(w, memref, shape, step, natural))
    return coerce(w, made, kind, step.shape) if made else reinterpret(w, memref, kind, offset, step.shape, strides)


def _subview(w: Writer, memref: Value, box: Box, kind: MemRefType) -> Value | None:
    kept = [axis for axis in source_axes(box) if axis is not None]
    if len(kept) != len(box.shape) or kept != sorted(kept):
        return None
    if 1 in box.shape and len(kept) < len(box.axes) and None in layout_in(type_of(memref)).strides:
        return None  # MLIR could not tell which unit axes are dropped.
    windows = zip(
        static(box.offsets), static(box.extents), static(box.strides), type_of(memref).shape or (), strict=True
    )
    if not all(_is_inside(*window) for window in windows):
        return None
    lists = [w.mixed(indices, static(indices)) for indices in (box.offsets, box.extents, box.strides)]
    return _windowed(w, "memref.subview", memref, kind, lists)


def _is_inside(offset: int | None, extent: int | None, stride: int | None, size: int | None) -> bool:
    """MLIR rejects a window that is out of bounds by its constants, even in code that never runs."""
    if any(number is not None and number < least for number, least in ((offset, 0), (extent, 0), (stride, 1))):
        return False
    return size is None or (offset or 0) + (max(extent or 1, 1) - 1) * (stride or 1) < size


def _transpose(w: Writer, memref: Value, shape: Shape, box: Box, kind: MemRefType) -> Value | None:
    order = source_axes(box)
    if None in order or len(order) != len(shape) or not box.takes_all(shape):
        return None
    return w.add("memref.transpose", [memref], [kind], {"permutation": projection(len(order), order)}).result


def _reshape(w: Writer, memref: Value, shape: Shape, step: Reshape, kind: MemRefType) -> Value | None:
    """A collapse, an expansion or one after the other, where their verifiers allow it."""
    given, wanted = type_of(memref).shape, kind.shape
    if not (given and wanted) or 0 in given or 0 in wanted:
        return None
    groups = reshape_groups(shape, step)
    middle = tuple(_merged(given, sources) for sources, _ in groups)
    if middle != tuple(_merged(wanted, targets) for _, targets in groups) or not all(s and t for s, t in groups):
        return None
    if len(middle) < len(given):
        collapsed = MemRefType.plain(middle, kind.element, kind.space)
        memref = w.add(
            "memref.collapse_shape", [memref], [collapsed], {"reassociation": str([list(s) for s, _ in groups])}
        ).result
    if len(middle) < len(wanted):
        sizes, numbers = w.mixed(step.shape, static_shape(step.shape))
        attributes = {"reassociation": str([list(t) for _, t in groups]), "static_output_shape": array(numbers)}
        memref = w.add("memref.expand_shape", [memref, *sizes], [kind], attributes).result
    return memref


def _merged(shape: StaticShape, axes: Sequence[int]) -> int | None:
    sizes = [size for axis in axes if (size := shape[axis]) is not None]
    return static([product(sizes)])[0] if len(sizes) == len(axes) else None
