"""Which bytes of a dense buffer a place may touch."""

from ir_bridge.ir.ops import Value
from ir_bridge.model.indices import Index, Shape, bounds, product
from ir_bridge.model.layouts import view_strides
from ir_bridge.model.places import Place


def byte_range(place: Place) -> tuple[float, float]:
    """The first, and the one past the last, whatever its run-time offsets are."""
    shape, width = place.root.shape or (), place.root.value.tensor.element.size or 1
    offset: Index = 0
    strides: Shape = tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))
    first, end = 0.0, bounds(product(shape))[1]
    for view in reversed(list(place.chain())):
        assert view.step is not None
        if (viewed := view_strides(offset, strides, shape, view.step)) is None:
            break
        (offset, strides), shape = viewed, view.step.shape
        reaches = [bounds(stride * (size - 1)) for stride, size in zip(strides, shape, strict=True)]
        first = max(first, bounds(offset)[0] + sum(min(0, low) for low, _ in reaches))
        end = min(end, bounds(offset)[1] + sum(max(0, high) for _, high in reaches) + 1)
    return first * width, end * width


def element_alignment(value: Value) -> int:
    return 1 << ((value.tensor.element.size or 1) - 1).bit_length()
