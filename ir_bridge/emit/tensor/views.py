"""The tensor ops that take a view of a tensor, and those that put an updated view back."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import array, segment_sizes
from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import INDEX, StaticShape, TensorType
from ir_bridge.model.indices import Shape, static, static_shape
from ir_bridge.model.layouts import source_axes
from ir_bridge.model.places import Box, Groups, Reshape, Step, reshape_groups


class Inexpressible(Exception):
    """The plan has a part for which tensor IR has no words."""


class TensorWriter(Writer):
    def dim(self, memref: Value, axis: int) -> Value:
        if not isinstance(memref.type, TensorType):
            return super().dim(memref, axis)
        return self.add("tensor.dim", [memref, self.index(axis)], [INDEX]).result


def cast(w: Writer, tensor: Value, shape: StaticShape | None) -> Value:
    given = tensor.tensor.shape
    if given == shape:
        return tensor
    if any(None not in sizes and sizes[0] != sizes[1] for sizes in zip(given or (), shape or (), strict=False)):
        raise Inexpressible
    kind = replace(tensor.tensor, shape=shape)
    return w.once((tensor, kind), lambda: w.add("tensor.cast", [tensor], [kind]).result)


def take(w: Writer, whole: Value, shape: Shape, step: Step) -> Value:
    """`shape` is that of `whole`."""
    if isinstance(step, Reshape):
        return _reshape(w, whole, step.shape, reshape_groups(shape, step))
    if step.only_reshapes(shape):
        return _reshape(w, whole, step.shape, _unit_groups(shape, step.shape))
    sliced = _sliced_shape(step)
    window = _windowed(w, "tensor.extract_slice", [whole], step, static_shape(sliced))
    return _reshape(w, window, step.shape, _unit_groups(sliced, step.shape))


def put_back(w: Writer, part: Value, whole: Value, shape: Shape, step: Step) -> Value:
    """The inverse of `take`."""
    if isinstance(step, Reshape):
        return _reshape(w, part, shape, tuple((back, front) for front, back in reshape_groups(shape, step)))
    if step.only_reshapes(shape):
        return _reshape(w, part, shape, _unit_groups(step.shape, shape))
    return insert(w, part, whole, step)


def insert(w: Writer, piece: Value, whole: Value, box: Box) -> Value:
    sliced = _sliced_shape(box)
    piece = _reshape(w, cast(w, piece, static_shape(box.shape)), sliced, _unit_groups(box.shape, sliced))
    return _windowed(w, "tensor.insert_slice", [piece, whole], box, whole.tensor.shape)


def _sliced_shape(box: Box) -> Shape:
    """A slice can drop unit axes, but it cannot add any."""
    if box.permutes or box.broadcasts:
        raise Inexpressible
    axes = source_axes(box)
    kept = [axis for axis in axes if axis is not None]
    if kept != sorted(kept):
        return tuple(size for size in box.shape if size != 1)
    return tuple(size for size, axis in zip(box.shape, axes, strict=True) if axis is not None)


def _windowed(w: Writer, name: str, tensors: list[Value], box: Box, shape: StaticShape | None) -> Value:
    whole = tensors[-1].tensor
    lists = {"static_offsets": box.offsets, "static_sizes": box.extents, "static_strides": box.strides}
    for offset, extent, stride, size in zip(*map(static, lists.values()), whole.shape or (), strict=True):
        # MLIR rejects a window that is out of bounds by its constants, even in code that never runs.
        last = (offset or 0) + (max(extent or 1, 1) - 1) * (stride or 0)
        if min(offset or 0, extent or 0) < 0 or (size is not None and offset is not None and not 0 <= last < size):
            raise Inexpressible
    mixed = {key: w.mixed(indices, static(indices)) for key, indices in lists.items()}
    groups = [*([tensor] for tensor in tensors), *(operands for operands, _ in mixed.values())]
    attributes = {key: array(numbers) for key, (_, numbers) in mixed.items()} | segment_sizes(*groups)
    return w.add(name, [v for group in groups for v in group], [replace(whole, shape=shape)], attributes).result


def _unit_groups(source: Shape, target: Shape) -> Groups:
    """For shapes that differ only in unit axes: each other axis, with the unit axes that follow it."""

    def runs(shape: Shape) -> list[tuple[int, ...]]:
        starts = [0, *[axis for axis, size in enumerate(shape) if size != 1][1:]]
        return [tuple(range(start, end)) for start, end in zip(starts, [*starts[1:], len(shape)], strict=True)]

    return tuple(zip(runs(source), runs(target), strict=True))


def _reshape(w: Writer, tensor: Value, shape: Shape, groups: Groups) -> Value:
    """A collapse, an expansion, or one after the other."""
    given, wanted = tensor.tensor.shape or (), static_shape(shape)
    if given == wanted and all(a == b and [wanted[axis] for axis in a].count(None) < 2 for a, b in groups):
        return tensor
    if not (given and wanted):
        tensor, groups = cast(w, tensor, (1,) * len(given)), ()
    if len(groups) < len(given):
        kind = replace(tensor.tensor, shape=tuple(_merged(given, sources) for sources, _ in groups))
        attributes = {"reassociation": str([list(sources) for sources, _ in groups])}
        tensor = w.add("tensor.collapse_shape", [tensor], [kind], attributes).result
    tensor = cast(w, tensor, tuple(_merged(wanted, targets) for _, targets in groups))
    if len(groups) < len(wanted):
        sizes, numbers = w.mixed(shape, wanted)
        attributes = {"reassociation": str([list(t) for _, t in groups]), "static_output_shape": array(numbers)}
        tensor = w.add(
            "tensor.expand_shape", [tensor, *sizes], [replace(tensor.tensor, shape=wanted)], attributes
        ).result
    return tensor


def _merged(shape: StaticShape, axes: Sequence[int]) -> int | None:
    sizes = [size for axis in axes if (size := shape[axis]) is not None]
    return prod(sizes) if len(sizes) == len(axes) else None
