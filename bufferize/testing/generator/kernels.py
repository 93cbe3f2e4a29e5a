"""Steps that write the loops of numerical kernels: tiled ones, and those that cannot update their state in place."""

from bufferize.testing.generator.builder import Builder, used
from bufferize.testing.generator.control import TRIPS, region_results
from bufferize.testing.generator.structured import mirrored
from bufferize.testing.generator.tensors import sliceable
from bufferize.testing.generator.types import Shape, Value, Window, listed
from bufferize.testing.generator.writer import braced


def _loop(b: Builder, header: str, carried: Value, initial: Value, lines: list[str]) -> Value:
    text = f"scf.for {header} iter_args({carried} = {used(initial)}) -> ({carried.type}) {braced(lines)}"
    return b.define(text, carried.type)


def _tile_loops(b: Builder, original: Value, current: Value, tiles: dict[int, int], starts: dict[int, str]) -> Value:
    """A loop for each tiled axis that has no start yet, around the update of one tile."""
    axis = next((axis for axis in tiles if axis not in starts), None)
    if axis is None:
        sizes: Shape = tuple(tiles.get(axis, size) for axis, size in enumerate(original.shape))
        offsets = listed(starts.get(axis, 0) for axis in range(len(sizes)))
        text = f"[{offsets}] [{listed(sizes)}] [{listed([1] * len(sizes))}]"
        window = Window(original.shape, text, original.type.with_shape(sizes))
        b.scope.windows.append(window)
        (tile,) = region_results(b, [window.type], start=b.extract(current if b.one_in(3) else original, window))
        return b.insert(tile, current, window)
    size, counter, carried = tiles[axis], b.name("i"), b.value(original.type)
    last = original.shape[axis] // size * size - size
    step = b.constant_index(1 if b.one_in(6) else size)  # Tiles that overlap are no longer untouched.
    with b.block() as body:
        body.counters.append((counter, last))
        result = _tile_loops(b, original, carried, tiles, starts | {axis: counter})
        body.lines.append(f"scf.yield {result.typed}")
    bounds = f"{b.constant_index(0)} to {b.constant_index(last + 1)} step {step}"
    return _loop(b, f"{counter} = {bounds}", carried, current, body.lines)


def tiled_for(b: Builder) -> None:
    """Each trip updates one tile, which it takes from the init of the outermost loop or from the carried tensor."""
    initial = b.any_tensor(sliceable)
    axes = {b.below(initial.type.rank) for _ in range(1 + b.below(2))}
    _tile_loops(b, initial, initial, {axis: min(b.pick([2, 1]), initial.shape[axis]) for axis in sorted(axes)}, {})


def stencil_for(b: Builder) -> None:
    """Each trip, or only some, computes the next state from other elements of the last."""
    initial = b.any_tensor(sliceable)
    type_, trips, counter, carried = initial.type, b.pick(TRIPS), b.name("i"), b.value(initial.type)
    with b.block([carried]) as body:
        body.counters.append((counter, max(trips - 1, 0)))
        b.take_nested_steps()
        if b.one_in(2):
            condition = b.condition()
            with b.block() as then:
                then.lines.append(f"scf.yield {mirrored(b, carried).typed}")
            kept = braced([f"scf.yield {carried.typed}"])
            result = b.define(f"scf.if {condition} -> ({type_}) {braced(then.lines)} else {kept}", type_)
        else:
            result = mirrored(b, carried)
        body.lines.append(f"scf.yield {result.typed}")
    bounds = f"{b.constant_index(0)} to {b.index(trips)} step {b.constant_index(1)}"
    _loop(b, f"{counter} = {bounds}", carried, initial, body.lines)
