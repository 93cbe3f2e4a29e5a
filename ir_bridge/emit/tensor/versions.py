"""Each buffer of a plan as a chain of tensors, in which every write gives the next version."""

from collections import defaultdict
from typing import Any

from ir_bridge.emit.tensor.views import Inexpressible, cast, insert, put_back, take
from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import segment_sizes
from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import TensorType
from ir_bridge.model.indices import Shape, static_shape
from ir_bridge.model.places import Box, Origin, Place, Root


def shape_of(place: Place) -> Shape:
    if place.shape is None:
        raise Inexpressible
    return place.shape


class Versions:
    """A written view is put back only when something outside it is needed, so a run of updates shares one slice."""

    def __init__(self, writer: Writer) -> None:
        self.w = writer
        self.attributes: dict[Root, dict[str, Any]] = defaultdict(dict)  # For the op that starts the chain.
        # From a buffer down to its last written view. Each tensor is current except where the next one lies.
        self._open: dict[Root, list[tuple[Place, Value]]] = {}
        self._views: dict[Root, dict[Place, Value]] = defaultdict(dict)  # Those taken of the last of them.

    def start(self, root: Root, tensor: Value) -> None:
        self._open[root] = [(root, cast(self.w, tensor, static_shape(shape_of(root))))]

    def read(self, place: Place) -> Value:
        return self._path(place)[-1][1]

    def write(self, place: Place, tensor: Value) -> None:
        """`tensor` is an update of what `read` gave for this place."""
        above = self._path(place)[:-1]
        self._open[place.root] = [*above, (place, cast(self.w, tensor, static_shape(shape_of(place))))]
        self._views[place.root].clear()

    def copy(self, source: Place, target: Place) -> None:
        tensor, shape, parent = self.read(source), shape_of(target), target.parent
        if (
            target is target.root
            and target.root not in self._open
            and source.root.value.space == target.root.value.space
        ):
            self.start(target.root, self._allocate(target.root, cast(self.w, tensor, static_shape(shape))))
        elif parent and isinstance(target.step, Box) and not target.only_reshapes:
            self.write(parent, insert(self.w, tensor, self.read(parent), target.step))
        else:
            self.write(target, insert(self.w, tensor, self.read(target), Box.window([0] * len(shape), shape)))

    def _path(self, place: Place) -> list[tuple[Place, Value]]:
        root = place.root
        if root not in self._open:
            self.start(root, self._first(root))
        wanted = [root, *reversed(list(place.chain()))]
        opened, views = self._open[root], self._views[root]
        while len(opened) > len(wanted) or opened[-1][0] is not wanted[len(opened) - 1]:
            (inner, part), (outer, whole) = opened.pop(), opened.pop()
            assert inner.step is not None
            opened.append((outer, put_back(self.w, part, whole, shape_of(outer), inner.step)))
            views.clear()
        path = list(opened)
        for inner in wanted[len(opened) :]:
            assert inner.step is not None
            if inner not in views:
                views[inner] = take(self.w, path[-1][1], shape_of(path[-1][0]), inner.step)
            path.append((inner, views[inner]))
        return path

    def _first(self, root: Root) -> Value:
        if root.origin is Origin.BUFFER:
            return self._allocate(root, None)
        if root.origin is not Origin.CONSTANT:
            raise Inexpressible
        return self.w.add("arith.constant", [], [root.value.type], self.attributes[root] | {"value": root.key}).result

    def _allocate(self, root: Root, contents: Value | None) -> Value:
        shape = shape_of(root)
        kind = TensorType(static_shape(shape), root.value.tensor.element)
        sizes, copied = ([], [contents]) if contents else (self.w.mixed(shape, static_shape(shape))[0], [])
        attributes = self.attributes[root] | segment_sizes(sizes, copied, [])
        if root.value.space and not contents:  # A copy inherits its space.
            attributes["memory_space"] = root.value.space
        return self.w.add("bufferization.alloc_tensor", [*sizes, *copied], [kind], attributes).result
