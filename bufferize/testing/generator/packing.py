"""Steps that write `linalg.pack` and `linalg.unpack`."""

import itertools
import math
from dataclasses import dataclass

from bufferize.testing.generator.builder import Builder
from bufferize.testing.generator.types import Shape, TensorType, listed


@dataclass(frozen=True)
class _Tiling:
    text: str
    packed: TensorType
    pads: bool


def _packable(shape: Shape) -> bool:
    return len(shape) in (1, 2) and all(shape) and math.prod(shape) <= 36


def _tiling(b: Builder, plain: TensorType) -> _Tiling:
    """A packed tensor has rank 4 at most, which is as far as the other steps go."""
    axes = list(range(plain.rank))
    tiled = b.pick([list(order) for count in (1, 2) for order in itertools.permutations(axes, count)])
    tiles = [b.pick([2, plain.shape[axis], 2, 3, 1]) for axis in tiled]
    outer = plain
    for axis, tile in zip(tiled, tiles, strict=True):
        outer = outer.with_size(axis, math.ceil(plain.shape[axis] / tile), plain.dynamic[axis])
    text = ""
    if b.one_in(3):
        outer, text = outer.with_axes(axes[::-1]), f"outer_dims_perm = {axes[::-1]} "
    packed = TensorType((*outer.shape, *tiles), plain.element, outer.dynamic + (False,) * len(tiles))
    text += f"inner_dims_pos = {tiled} inner_tiles = [{listed(tiles)}]"
    return _Tiling(text, packed, pads=math.prod(packed.shape) != math.prod(plain.shape))


def pack(b: Builder) -> None:
    source = b.any_tensor(_packable)
    tiling, element = _tiling(b, source.type), source.type.element
    padding = f"padding_value({b.scalar(element)} : {element}) " if b.one_in(4) or tiling.pads else ""
    init = b.destination(tiling.packed)
    b.define(f"linalg.pack {source} {padding}{tiling.text} into {init} : {source.type} -> {init.type}", init.type)


def unpack(b: Builder) -> None:
    plain = b.any_tensor(_packable).type if b.one_in(2) else b.new_type(_packable)
    tiling = _tiling(b, plain)
    source, init = b.of_type(tiling.packed), b.destination(plain)
    b.define(f"linalg.unpack {source} {tiling.text} into {init} : {source.type} -> {plain}", plain)
