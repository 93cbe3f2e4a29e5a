"""Operators that sort or select. Most give a number of elements that depends on the data."""

from collections.abc import Callable

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.elements import BOOL, I64
from ir_bridge.frontends.onnx.loops import Carried, loop, nest, only_if, total
from ir_bridge.frontends.onnx.nodes import Node, Outputs, axis_of, lowers
from ir_bridge.frontends.onnx.operators.reductions import beats
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size, product
from ir_bridge.frontends.onnx.structured import elementwise, generate, mapped, position, zeros
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, empty, inserted
from ir_bridge.frontends.onnx.views import replaced


def _order(axis: int, precedes: Callable[[Scalar, Scalar], Scalar], keys: Tensor) -> list[Tensor]:
    """The keys in a stable order along the axis, and where each was."""
    operands = [keys, generate(keys.shape, lambda at: scalar(at[axis]))]
    if 0 in keys.shape:
        return operands
    arguments = [Scalar(x.element, None, w.fresh()) for x in operands for _ in range(2)]
    with w.inside() as body:
        w.terminate("tm_tensor.yield", [(~precedes(arguments[1], arguments[0])).name], ["i1"])
    header = ", ".join(f"{x.name}: {x.element.text}" for x in arguments)
    names, types = ", ".join(x.name for x in operands), ", ".join(x.type for x in operands)
    text = f"tm_tensor.sort dimension({axis}) outs({names} : {types}) {{\n^bb0({header}):\n{body}\n}} -> {types}"
    return [Tensor(x.element, x.shape, name) for x, name in zip(operands, w.write(text, 2), strict=True)]


def _is_below(left: Scalar, right: Scalar) -> Scalar:
    return beats(right, left)


@lowers("TopK")
def top(node: Node) -> Outputs:
    node.ignore("sorted")  # Without it any order will do.
    x, (count,) = node[0], node.sizes("k", 1) or []
    axis = node.axis(x.rank, -1)
    sizes.expect_at_most(0, count, "k is negative")
    sizes.expect_at_most(count, x.shape[axis], "k exceeds the length of its axis")
    return [views.part(own, axis, 0, count) for own in _order(axis, beats if node.get("largest", 1) else _is_below, x)]


def _places(mask: Tensor) -> Tensor:
    """The positions at which a vector is true."""

    def note(i: Size, places: Tensor, count: Scalar) -> list[Carried]:
        return [inserted(scalar(i), places, [count.size()]), count + mask.at([i]).to(I64)]

    places, count = loop(mask.shape[0], [empty(mask.shape, I64), scalar(0)], note)
    return views.part(places, 0, 0, sizes.clamp(count.size(), 0, mask.shape[0]))


def _taken(x: Tensor, axis: int, places: Tensor) -> Tensor:
    shape = replaced(x.shape, axis, places.shape[0])
    return mapped(shape, [(places, [axis])], lambda place: x.at(replaced(position(x.rank), axis, place.size())))


@lowers("NonZero")
def non_zero(node: Node) -> Tensor:
    x = node[0]
    places = _places(views.flat(elementwise(lambda entry: entry.wide.to(BOOL), x)))

    def coordinate(place: Scalar) -> Scalar:
        (row,), flat = position(1), place.size()
        each = (flat // product(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.rank))
        return scalar(sizes.total(sizes.if_equal(row, axis, own, 0) for axis, own in enumerate(each)))

    return zeros([x.rank, 0], I64) if 0 in x.shape else mapped([x.rank, places.shape[0]], [(places, [1])], coordinate)


def _axis_or_flat(node: Node) -> tuple[Tensor, int]:
    x, axis = node[0], node.get("axis", None)
    return (views.flat(x), 0) if axis is None else (x, axis_of(axis, x.rank))


@lowers("Compress")
def compress(node: Node) -> Tensor:
    (x, axis), mask = _axis_or_flat(node), node[1]
    return _taken(x, axis, _places(views.part(mask, 0, 0, sizes.minimum(mask.shape[0], x.shape[axis]))))


@lowers("Unique")
def unique(node: Node) -> Outputs:
    """A stable sort brings equal rows together, with the first of each in front."""
    x, axis = _axis_or_flat(node)
    length, width = x.shape[axis], product(replaced(x.shape, axis))
    rows = views.reshape(views.moved(x, axis, 0), [length, width])

    def precedes(left: Scalar, right: Scalar) -> Scalar:
        def compare(i: Size, is_below: Scalar) -> list[Scalar]:
            a, b = (rows.at([own.size(), width - 1 - i]) for own in (left, right))
            return [_is_below(a, b) | (is_below & ~_is_below(b, a))]

        outcome: Scalar = loop(width, [scalar(0, BOOL)], compare)[0]
        return outcome

    order = _order(0, precedes, generate([length], lambda at: scalar(at[0])))[0]
    is_new = generate(
        [length], lambda at: scalar(at[0]).equals(0) | precedes(order.at([sizes.maximum(at[0] - 1, 0)]), order.at(at))
    )
    starts = _places(is_new)
    (count,), firsts = starts.shape, _taken(order, 0, starts)
    if not node.get("sorted", 1):
        firsts, groups = _order(0, _is_below, firsts)
    else:
        groups = generate([count], lambda at: scalar(at[0]))

    def run(number: Size) -> tuple[Size, Size]:
        group = groups.at([number]).size()
        start, end = starts.at([group]).size(), starts.at([sizes.minimum(group + 1, count - 1)]).size()
        return start, sizes.if_equal(group + 1, count, length, end) - start

    def label(number: Size, labels: Tensor) -> list[Tensor]:
        start, members = run(number)
        return loop(members, [labels], lambda i, own: [inserted(scalar(number), own, [order.at([start + i]).size()])])

    inverse = loop(count, [empty([length], I64)], label)[0]
    return [_taken(x, axis, firsts), firsts, inverse, generate([count], lambda at: scalar(run(at[0])[1]))]


@lowers("NonMaxSuppression")
def suppress(node: Node) -> Tensor:
    scores, is_centred = node[1], node.choice("center_point_box", 0, 1)
    batch, classes, count = scores.shape
    boxes = conformed(node[0], [batch, count, 4])
    most = s.clamp(node[2].item() if node.optional(2) else scalar(0), 0, 2**31 - 1)
    overlap = node[3].item() if node.optional(3) else scalar(0, boxes.element)
    threshold = node[4].item() if node.optional(4) else None
    ranked, order = _order(2, beats, scores)

    def extents(sample: Size, box: Scalar) -> list[tuple[Scalar, Scalar]]:
        a, b, c, d = (boxes.at([sample, box.size(), i]) for i in range(4))
        ends = [(a - c / 2, a + c / 2), (b - d / 2, b + d / 2)] if is_centred else [(a, c), (b, d)]
        return [(s.minimum(*both), s.maximum(*both)) for both in ends]

    def overlaps(sample: Size, box: Scalar, other: Scalar) -> Scalar:
        first, second = extents(sample, box), extents(sample, other)
        shared = [(s.maximum(a[0], b[0]), s.minimum(a[1], b[1])) for a, b in zip(first, second, strict=True)]
        a, b, both = (s.maximum(y[1] - y[0], 0) * s.maximum(x[1] - x[0], 0) for y, x in (first, second, shared))
        return (both > 0) & (both / (a + b - both) > overlap)

    def select(at: list[Size], chosen: Tensor, start: Scalar) -> list[Carried]:
        def consider(rank: Size, rows: Tensor, end: Scalar) -> list[Carried]:
            box, is_wanted = order.at([*at, rank]), end - start < most
            if threshold is not None:
                is_wanted &= ranked.at([*at, rank]) > threshold
            rivals = where(is_wanted, end - start, 0).size()
            hits = total([rivals], scalar(0), lambda i: overlaps(at[0], box, rows.at([start.size() + i[0], 2])).to(I64))

            def take() -> list[Carried]:
                grown = rows
                for column, entry in enumerate([*map(scalar, at), box]):
                    grown = inserted(entry, grown, [end.size(), column])
                return [grown, end + 1]

            return only_if(is_wanted & hits.equals(0), [rows, end], take)

        return loop(count, [chosen, start], consider)

    room = batch * classes * sizes.minimum(count, sizes.maximum(most.size(), 0))
    if room == 0:
        return zeros([0, 3], I64)
    chosen, end = nest([batch, classes], [empty([room, 3], I64), scalar(0)], select)
    return views.part(chosen, 0, 0, sizes.clamp(end.size(), 0, room))
