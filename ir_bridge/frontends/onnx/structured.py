"""Structured ops of `linalg`, from Python functions on scalars."""

from collections.abc import Callable, Collection, Sequence
from functools import reduce

import numpy as np

from ir_bridge.frontends.onnx import sizes
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.elements import Element
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.scalars import Scalar, scalar
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.tensors import Shape, Tensor, empty, filled, full, is_short, known, listed, static

Axes = Sequence[int | str]  # For each axis of an operand: a loop, or an affine expression in d0, d1 and so on.
Input = tuple[Tensor, Axes]
Compute = Callable[..., Scalar]


def position(count: int) -> list[Size]:
    """In the body of a structured op: where its first loops are."""
    return [sizes.variable(w.value(f"linalg.index {loop} : index")) for loop in range(count)]


def accumulate_many(
    loops: int, inputs: Sequence[Input], inits: Sequence[Tensor], axes: Axes, step: Callable[..., Sequence[Scalar]]
) -> list[Tensor]:
    """`step` takes the elements of the inputs and then of the inits. Loops that are not in `axes` reduce."""
    if any(0 in tensor.shape for tensor in (*inits, *(tensor for tensor, _ in inputs))):
        return list(inits)
    arguments = [Scalar(tensor.element, None, w.fresh()) for tensor in (*(tensor for tensor, _ in inputs), *inits)]
    with w.inside() as body:
        _yield(step(*arguments))
    return _generic(loops, inputs, inits, axes, arguments, body)


def accumulate(loops: int, inputs: Sequence[Input], init: Tensor, axes: Axes, step: Compute) -> Tensor:
    return accumulate_many(loops, inputs, [init], axes, lambda *scalars: [step(*scalars)])[0]


def sum_of_products(
    loops: int, factors: Sequence[Input], init: Tensor, axes: Axes, named: str = "", offsets: Sequence[Input] = ()
) -> Tensor:
    """`offsets` are taken from the factors first, one from each.

    `named` is the op of `linalg` that means the same, since later pipelines have kernels for those.
    """
    tensors = [tensor for tensor, _ in factors]
    if named and not offsets and all(x.element == init.element and 0 not in x.shape for x in tensors):
        text = f"{named} {_operands('ins', tensors)} {_operands('outs', [init])} -> {init.type}"
        return Tensor(init.element, init.shape, w.value(text))

    def step(*scalars: Scalar) -> Scalar:
        terms, given = [x.to(init.element) for x in scalars[: len(factors)]], iter(scalars[len(factors) :])
        for slot, (offset, _) in enumerate(offsets):
            terms[slot] -= (offset.splat or next(given)).to(init.element)
        return scalars[-1] + reduce(Scalar.__mul__, terms)

    return accumulate(loops, [*factors, *(own for own in offsets if not own[0].splat)], init, axes, step)


def fold(inputs: Sequence[Tensor], axes: Collection[int], start: Scalar, step: Compute) -> Tensor:
    """Reduce the first input over these axes, which the result lacks. Further inputs have the result's shape."""
    x, *others = inputs
    kept = [axis for axis in range(x.rank) if axis not in axes]
    if x.contents is not None and is_short(x.shape) and not kept and not others:
        return full((), reduce(lambda so_far, entry: step(entry, so_far), x.scalars(), start))
    operands: list[Input] = [(x, range(x.rank)), *((other, kept) for other in others)]
    return accumulate(x.rank, operands, filled([x.shape[axis] for axis in kept], start), kept, step)


def mapped(shape: Sequence[Size], inputs: Sequence[Input], compute: Compute) -> Tensor:
    arguments = [Scalar(tensor.element, None, w.fresh()) for tensor, _ in inputs]
    with w.inside() as body:
        _yield([last := compute(*arguments)])
    if (numbers := static(shape)) is not None and 0 in numbers:
        return known(np.zeros(numbers, last.element.dtype), last.element)
    arguments.append(Scalar(last.element, None, w.fresh()))
    return _generic(len(shape), inputs, [empty(shape, last.element)], range(len(shape)), arguments, body)[0]


def generate(shape: Sequence[Size], compute: Callable[[list[Size]], Scalar], is_known: bool = False) -> Tensor:
    """Each element from its position. If all that `compute` reads is known, a short result is known too."""
    if is_known and is_short(shape) and (numbers := static(shape)) is not None and 0 not in numbers:
        scalars = [compute(list(at)) for at in np.ndindex(*numbers)]
        return listed(scalars, scalars[0].element, numbers)
    return mapped(shape, [], lambda: compute(position(len(shape))))


def elementwise(compute: Compute, *operands: Tensor, shape: Shape | None = None) -> Tensor:
    """With NumPy's broadcasting, to this shape if one is given."""
    target = broadcast_shape(*(x.shape for x in operands)) if shape is None else shape
    if all(x.contents is not None for x in operands) and static(target) is not None:
        if len(splats := [only for x in operands if (only := x.splat) is not None]) == len(operands):
            return full(target, compute(*splats))
        if is_short(target) and 0 not in target:
            return generate(target, lambda at: compute(*(_stretched(x, target, at) for x in operands)), True)
    axes = [broadcast_axes(x.shape, target) if x.splat is None else None for x in operands]

    def body(*arguments: Scalar) -> Scalar:
        given = iter(arguments)
        scalars = (
            next(given) if own is not None else x.splat or _stretched(x, target, position(len(target)))
            for x, own in zip(operands, axes, strict=True)
        )
        return compute(*scalars)

    return mapped(target, [(x, own) for x, own in zip(operands, axes, strict=True) if own is not None], body)


def widely(compute: Compute, *operands: Tensor) -> Tensor:
    """Computed in at least 32 bits, and rounded once to the type of the first operand."""
    return elementwise(lambda *scalars: compute(*(x.wide for x in scalars)).to(operands[0].element), *operands)


def converted(x: Tensor, element: Element) -> Tensor:
    if x.element == element:
        return x
    is_narrowed = element.is_float and x.element.is_float and element.bits <= x.element.bits  # No weight gets larger.
    if is_narrowed and x.splat is None and x.contents is not None and x.contents.dtype != object:
        with np.errstate(over="ignore"):
            return known(x.contents.astype(element.dtype), element)
    return elementwise(lambda entry: entry.to(element), x)


def zeros(shape: Sequence[Size], element: Element) -> Tensor:
    return filled(shape, scalar(0, element))


def broadcast(x: Tensor, shape: Sequence[Size]) -> Tensor:
    if x.shape == tuple(shape):
        return x
    require(x.rank <= len(shape), f"the shape {list(x.shape)} does not broadcast to {list(shape)}")
    for size, wanted in zip(x.shape[::-1], shape[::-1], strict=False):
        _expect_broadcast(size, wanted)
    return elementwise(lambda entry: entry, x, shape=tuple(shape))


def broadcast_shape(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    return tuple(reduce(_common, own) for own in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True))


def broadcast_axes(shape: Shape, target: Shape) -> Axes | None:
    """None if only the run can tell whether some axis is stretched."""
    loops = range(len(target) - len(shape), len(target))
    if any(size not in (1, target[loop]) for size, loop in zip(shape, loops, strict=True)):
        return None
    return [loop if size == target[loop] else "0" for size, loop in zip(shape, loops, strict=True)]


def _common(left: Size, right: Size) -> Size:
    if left == right or 1 in (left, right):
        return right if left == 1 else left
    common = (
        left if isinstance(left, int) else right if isinstance(right, int) else sizes.if_equal(left, 1, right, left)
    )
    _expect_broadcast(left, common)
    _expect_broadcast(right, common)
    return common


def _expect_broadcast(size: Size, wanted: Size) -> None:
    sizes.expect_equal(sizes.if_equal(size, 1, wanted, size), wanted, f"the sizes {size} and {wanted} do not broadcast")


def _stretched(x: Tensor, target: Shape, at: Sequence[Size]) -> Scalar:
    return x.at([sizes.if_equal(size, 1, 0, p) for size, p in zip(x.shape, at[len(target) - x.rank :], strict=True)])


def _yield(scalars: Sequence[Scalar]) -> None:
    w.terminate("linalg.yield", (x.name for x in scalars), (x.element.text for x in scalars))


def _operands(role: str, tensors: Sequence[Tensor]) -> str:
    return f"{role}({', '.join(x.name for x in tensors)} : {', '.join(x.type for x in tensors)})" if tensors else ""


def _generic(
    loops: int, inputs: Sequence[Input], inits: Sequence[Tensor], axes: Axes, arguments: list[Scalar], body: w.Block
) -> list[Tensor]:
    def spell(own: Axes) -> str:
        return ", ".join(f"d{axis}" if isinstance(axis, int) else axis for axis in own)

    every = [*(own for _, own in inputs), *[axes] * len(inits)]
    maps = ", ".join(f"affine_map<({spell(range(loops))}) -> ({spell(own)})>" for own in every)
    kinds = ", ".join('"parallel"' if loop in axes else '"reduction"' for loop in range(loops))
    header = ", ".join(f"{x.name}: {x.element.text}" for x in arguments)
    text = (
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
        f" {_operands('ins', [tensor for tensor, _ in inputs])} {_operands('outs', inits)}"
        f" {{\n^bb0({header}):\n{body}\n}} -> ({', '.join(init.type for init in inits)})"
    )
    return [Tensor(init.element, init.shape, name) for init, name in zip(inits, w.write(text, len(inits)), strict=True)]
