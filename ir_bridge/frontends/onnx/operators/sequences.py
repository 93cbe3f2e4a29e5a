"""Sequences whose length is known, as exporters make them for `split` and `stack`. None is left at run time."""

from ir_bridge.frontends.onnx import views
from ir_bridge.frontends.onnx.elements import BOOL
from ir_bridge.frontends.onnx.errors import Unsupported, require
from ir_bridge.frontends.onnx.nodes import Node, Outputs, lowers
from ir_bridge.frontends.onnx.operators.shaping import split
from ir_bridge.frontends.onnx.scalars import scalar
from ir_bridge.frontends.onnx.tensors import Tensor, of_scalar


def _sequence(node: Node) -> tuple[Tensor, ...]:
    if not isinstance(sequence := node.value(0), tuple):
        raise Unsupported("its input is no sequence")
    return sequence


def _position(node: Node, slot: int, last: int) -> int:
    """By default the last that is allowed."""
    length, number = len(_sequence(node)), node[slot].item().known if node.optional(slot) else last
    require(isinstance(number, int), "its position must be a constant")
    require(-length <= number <= last and last >= 0, f"a sequence of {length} has no position {number}")
    return int(number + length if number < 0 else number)


@lowers("SequenceConstruct", "SequenceEmpty")
def construct(node: Node) -> Outputs:
    node.ignore("dtype")
    return [tuple(node.tensors())]


@lowers("SequenceLength")
def length(node: Node) -> Tensor:
    return of_scalar(scalar(len(_sequence(node))))


@lowers("SequenceAt")
def entry(node: Node) -> Tensor:
    return _sequence(node)[_position(node, 1, len(_sequence(node)) - 1)]


@lowers("SequenceInsert")
def insert(node: Node) -> Outputs:
    sequence = _sequence(node)
    place = _position(node, 2, len(sequence))
    return [(*sequence[:place], node[1], *sequence[place:])]


@lowers("SequenceErase")
def erase(node: Node) -> Outputs:
    sequence = _sequence(node)
    return [tuple(views.replaced(sequence, _position(node, 1, len(sequence) - 1)))]


@lowers("SplitToSequence")
def split_to_sequence(node: Node) -> Outputs:
    x, given, keeps_axis = node[0], node.optional(1), node.get("keepdims", 1)
    axis = node.axis(x.rank, 0)
    if given is not None and given.rank:
        return [tuple(split(x, axis, given.sizes()))]
    whole, step = x.shape[axis], given.item().size() if given else 1
    if not (isinstance(whole, int) and isinstance(step, int)):
        raise Unsupported("the number of its pieces must be static")
    pieces = split(x, axis, [min(step, whole - start) for start in range(0, whole, step)])
    return [tuple(piece if given or keeps_axis else views.row(piece, axis, 0) for piece in pieces)]


@lowers("ConcatFromSequence")
def join(node: Node) -> Tensor:
    pieces, is_stacked = _sequence(node), node.choice("new_axis", 0, 1)
    require(len({(piece.element, piece.rank) for piece in pieces}) == 1, "its pieces differ in type, or there is none")
    axis = node.axis(pieces[0].rank + is_stacked)
    return views.concat([views.reshape(x, [*x.shape[:axis], *[1] * is_stacked, *x.shape[axis:]]) for x in pieces], axis)


@lowers("OptionalHasElement")
def has_element(node: Node) -> Tensor:
    return of_scalar(scalar(node.value(0) is not None, BOOL))


@lowers("Optional", "OptionalGetElement")
def present(node: Node) -> Outputs:
    node.ignore("type")
    require(node.value(0) is not None, "an empty optional is not supported")
    return [node.value(0)]
