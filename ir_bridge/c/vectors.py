"""`vector` ops, with a variable for each lane. MLIR lowers these only on its way to LLVM."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir_bridge.c.code import SIZE, Atoms, Code, Unsupported, number, plus, write, writes
from ir_bridge.c.kinds import Scalar, buffer, lanes, load, parts, scalar, store
from ir_bridge.c.memory import byte_offset, memref_type, size
from ir_bridge.c.scalars import floating, integral, real, rounded
from ir_bridge.ir.attributes import integers, mixed, segments
from ir_bridge.ir.ops import Op, Value
from ir_bridge.mlir.decode import affine_map

Lanes = NDArray[Any]  # Of atoms.
_MASK = "bufferize.mask"  # On the op inside a `vector.mask`: the mask, and what the other lanes get.


def _grid(c: Code, value: Value) -> Lanes:
    return np.array(c[value], object).reshape(lanes(value.type))


def _arranges(*names: str) -> Callable[[Callable[..., Any]], None]:
    """The function gets the code, the op and its operands' lanes. It gives those of the result."""

    def register(arrange: Callable[..., Any]) -> None:
        @writes(*(f"vector.{name}" for name in names))
        def arranged(c: Code, op: Op) -> list[Atoms]:
            return [np.ravel(np.array(arrange(c, op, *(_grid(c, value) for value in op.operands)), object)).tolist()]

    return register


def _window(op: Op, sizes: Sequence[int]) -> tuple[slice, ...]:
    offsets = integers(op, "offsets")
    sizes = [*[1] * (len(offsets) - len(sizes)), *sizes]
    return tuple(slice(offset, offset + count) for offset, count in zip(offsets, sizes, strict=False))


_arranges("shape_cast")(lambda c, op, source: source)
_arranges("from_elements")(lambda c, op, *elements: c.atoms(op.operands))
_arranges("broadcast")(lambda c, op, source: np.broadcast_to(source, lanes(op.result.type)))
_arranges("transpose")(lambda c, op, source: source.transpose(integers(op, "permutation")))
_arranges("step")(lambda c, op: [*map(str, range(*lanes(op.result.type)))])
_arranges("shuffle")(lambda c, op, a, b: np.concatenate([np.atleast_1d(a), np.atleast_1d(b)])[integers(op, "mask")])
_arranges("interleave")(lambda c, op, a, b: np.stack([a, b], axis=-1))
_arranges("extract_strided_slice")(lambda c, op, source: source[_window(op, integers(op, "sizes"))])


@writes("vector.to_elements")
def _to_elements(c: Code, op: Op) -> list[Atoms]:
    return [[atom] for atom in c[op.operands[0]]]


@_arranges("insert_strided_slice")
def _insert_slice(c: Code, op: Op, piece: Lanes, whole: Lanes) -> Lanes:
    whole[_window(op, piece.shape)] = piece
    return whole


def _places(c: Code, op: Op, whole: Lanes, dynamic: Sequence[Value]) -> list[tuple[tuple[int, ...], str]]:
    """Each position that the op may mean, with the test for it."""
    position = [str(n) if isinstance(n, int) else c[n][0] for n in mixed(op, "static_position", dynamic)]
    axes = [
        [(n, f"{at} == {n}") for n in range(count)] if (known := number(at)) is None else [(known % count, "1")]
        for at, count in zip(position, whole.shape, strict=False)
    ]
    return [(tuple(n for n, _ in place), _all(*(test for _, test in place))) for place in product(*axes)]


def _all(*tests: str) -> str:
    return "0" if "0" in tests else " && ".join(test for test in tests if test != "1") or "1"


def _chosen(c: Code, one: Scalar, test: str, yes: Any, no: Any) -> Any:
    choose = np.frompyfunc(lambda a, b: c.let(one.held, f"{test} ? {a} : {b}"), 2, 1)
    return yes if test == "1" else no if test == "0" else choose(yes, no)


@_arranges("extract")
def _extract(c: Code, op: Op, whole: Lanes, *_: Lanes) -> Any:
    (first, _test), *others = _places(c, op, whole, op.operands[1:])
    result = whole[first]
    for place, test in others:
        result = _chosen(c, scalar(c, op.result.type), test, whole[place], result)
    return result


@_arranges("insert")
def _insert(c: Code, op: Op, piece: Lanes, whole: Lanes, *_: Lanes) -> Lanes:
    for place, test in _places(c, op, whole, op.operands[2:]):
        whole[place] = _chosen(c, scalar(c, op.result.type), test, piece[()], whole[place])
    return whole


@_arranges("create_mask", "constant_mask")
def _mask(c: Code, op: Op, *_: Lanes) -> Atoms:
    limits = c.atoms(op.operands) or [*map(str, integers(op, "mask_dim_sizes"))]
    places = np.ndindex(lanes(op.result.type) or (1,))
    return [c.let("int32_t", _all(*(f"{n} < {most}" for n, most in zip(at, limits, strict=True)))) for at in places]


@writes("vector.mask")
def _masked(c: Code, op: Op) -> list[Atoms]:
    for inner in op.body.ops[:-1]:
        inner.attributes[_MASK] = op.operands
    write(c, op.body.ops[:-1])
    results = [c[value] for value in op.body.terminator.operands]
    if len(op.operands) > 1:
        one, choices = scalar(c, op.result.type), zip(c[op.operands[0]], results[0], c[op.operands[1]], strict=True)
        return [[_chosen(c, one, *choice) for choice in choices]]
    return results


def _enabled(c: Code, op: Op, own: Sequence[Value] = ()) -> Callable[[Sequence[int]], str]:
    masks = [_grid(c, mask) for mask in (*own, *op.attributes.get(_MASK, ())[:1])]
    return lambda place: _all(*(mask[tuple(place)] if mask.ndim == len(place) else mask.item() for mask in masks))


def _access(c: Code, memref: Value, position: Atoms, test: str, atom: str, stores: bool) -> str:
    """Of one lane. A load gives `atom` where the test fails."""
    element = memref_type(memref).element
    if element.lanes:
        raise Unsupported("its memref holds vectors")
    offset, pointer = byte_offset(c, memref, position), c[memref][0]
    if test == "1" and not stores:
        return load(c, element, pointer, offset)[0]
    result = atom if stores else c.variable(parts(c, element)[0], atom)
    with c.block(f"if ({test})" * (test != "1")):
        if stores:
            store(c, element, pointer, offset, [atom])
        else:
            c.assign([result], load(c, element, pointer, offset))
    return result


@writes("vector.transfer_read", "vector.transfer_write")
def _transfer(c: Code, op: Op) -> list[Atoms]:
    stores = op.name == "vector.transfer_write"
    if stores:
        (vector,), (memref,), start, mask = segments(op)
    else:
        vector, ((memref,), start, (padding,), mask) = op.result, segments(op)
    axes = [e.number if e.kind == "variable" else None for e in affine_map(op.attributes["permutation_map"]).results]
    is_inside, enabled, atoms = [own.value for own in op.attributes["in_bounds"]], _enabled(c, op, mask), []
    for lane, place in enumerate(np.ndindex(lanes(vector.type))):
        moves = {axis: n for axis, n in zip(axes, place, strict=True) if axis is not None}
        position = [size(c, plus(at, str(moves.get(axis, 0)))) for axis, at in enumerate(c.atoms(start))]
        open_axes = [axis for axis, known in zip(axes, is_inside, strict=True) if axis is not None and not known]
        bounds = (f"{c.let(SIZE, position[axis])} < {buffer(c[memref]).sizes[axis]}" for axis in open_axes)
        test = _all(enabled([moves[axis] for axis in sorted(moves)]), *bounds)  # A mask is in the memref's order.
        atoms.append(_access(c, memref, position, test, c[vector][lane] if stores else c[padding][0], stores))
    return [] if stores else [atoms]


@writes(*(f"vector.{name}" for name in ("load", "store", "maskedload", "maskedstore", "gather", "scatter")))
def _contiguous(c: Code, op: Op) -> list[Atoms]:
    operands, stores = list(op.operands), not op.results
    stored = [operands.pop(0)] if op.name == "vector.store" else []
    memref, rank = operands[0], len(memref_type(operands[0]).shape or ())
    start, rest = c.atoms(operands[1 : 1 + rank]), operands[1 + rank :]
    offsets = c[rest.pop(0)] if op.name in ("vector.gather", "vector.scatter") else None
    others, enabled, atoms = c.atoms(stored or rest[1:]), _enabled(c, op, rest[:1]), []
    for lane, place in enumerate(np.ndindex(lanes((op.results or stored or rest)[-1].type))):
        moves = [*["0"] * rank, *([offsets[lane]] if offsets else map(str, place))][-rank:]
        position = [plus(at, move) for at, move in zip(start, moves, strict=False)]
        atoms.append(_access(c, memref, position, enabled(place), others[lane] if others else "0", stores))
    return [] if stores else [atoms]


def _combined(c: Code, op: Op, total: str, term: str, kind: str = "") -> str:
    one = scalar(c, op.result.type)
    kind = kind or str(op.attributes.get("kind", "<add>")).partition("<")[2].rstrip(">")
    if one.is_float:
        return floating(c, kind if kind.endswith("f") else f"{kind}f", one, total, term)
    return integral(c, kind if kind.endswith("i") else f"{kind}i", one, total, term)


def _reduce(c: Code, op: Op, totals: Lanes, shape: Sequence[int], step: Callable[..., tuple[Any, str]]) -> Lanes:
    """`step` gets each point of the shape in turn. It gives the place of a total, and its new value."""
    enabled = _enabled(c, op)
    for place in np.ndindex(*shape):
        at, total = step(place)
        totals[at] = _chosen(c, scalar(c, op.result.type), enabled(place), total, totals[at])
    return totals


@_arranges("reduction", "multi_reduction")
def _reduction(c: Code, op: Op, source: Lanes, totals: Lanes | None = None) -> Lanes:
    reduced, one = integers(op, "reduction_dims") if "multi" in op.name else [0], scalar(c, op.result.type)
    sums = np.array(_neutral(c, op, one), object) if totals is None else totals

    def step(place: tuple[int, ...]) -> tuple[Any, str]:
        at = tuple(n for axis, n in enumerate(place) if axis not in reduced)
        return at, _combined(c, op, sums[at], source[place])

    return _reduce(c, op, sums, source.shape, step)


def _neutral(c: Code, op: Op, one: Scalar) -> str:
    kind, sign = str(op.attributes["kind"]).partition("<")[2].rstrip(">"), 1 << (one.width - 1)
    if one.is_float:
        return rounded(
            c, one, {"add": "0", "mul": "1", "minimumf": "INFINITY", "maximumf": "-INFINITY"}.get(kind, "NAN")
        )
    return one.literal({"mul": 1, "and": -1, "minui": -1, "minsi": sign - 1, "maxsi": sign}.get(kind, 0))


def _product(c: Code, op: Op, a: str, b: str, total: str | None) -> str:
    one, factors = scalar(c, op.result.type), [a, b]
    for n, value in enumerate(op.operands[:2]):
        if one.is_float and (narrow := scalar(c, value.type)) != one:
            factors[n] = rounded(c, one, real(c, narrow, factors[n]))
    if total and one.is_float and op.name != "vector.contract" and "add" in str(op.attributes.get("kind", "add")):
        return floating(c, "fma", one, *factors, total)
    term = _combined(c, op, factors[0], factors[1], "mul")
    return term if total is None else _combined(c, op, total, term)


@_arranges("fma")
def _fma(c: Code, op: Op, *operands: Lanes) -> Atoms:
    return [_product(c, op, *atoms) for atoms in zip(*(own.flat for own in operands), strict=True)]


@_arranges("outerproduct")
def _outer_product(c: Code, op: Op, a: Lanes, b: Lanes, totals: Lanes | None = None) -> Lanes:
    sums = np.full(a.shape + b.shape, "0", object) if totals is None else totals

    def step(place: tuple[int, ...]) -> tuple[Any, str]:
        return place, _product(c, op, a[place[0]], b[place[1:]], None if totals is None else sums[place])

    return _reduce(c, op, sums, sums.shape, step)


@_arranges("contract")
def _contract(c: Code, op: Op, *operands: Lanes) -> Lanes:
    maps = [[e.number for e in affine_map(own).results] for own in op.attributes["indexing_maps"]]
    extents = {
        loop: n for own, grid in zip(maps, operands, strict=True) for loop, n in zip(own, grid.shape, strict=True)
    }

    def step(place: tuple[int, ...]) -> tuple[Any, str]:
        places = [tuple(place[loop] for loop in own) for own in maps]
        return places[-1], _product(c, op, *(grid[at] for grid, at in zip(operands, places, strict=True)))

    return _reduce(c, op, operands[-1], [extents[loop] for loop in sorted(extents)], step)
