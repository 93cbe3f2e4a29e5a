"""Products of matrices, and determinants."""

import re
from collections.abc import Hashable, Sequence

from ir_bridge.frontends.onnx import sizes, views
from ir_bridge.frontends.onnx.elements import I32, I64, Element
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import loop, nest
from ir_bridge.frontends.onnx.nodes import Node, lowers
from ir_bridge.frontends.onnx.operators.reductions import beats
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.structured import (
    Input,
    broadcast,
    broadcast_shape,
    converted,
    generate,
    sum_of_products,
    widely,
    zeros,
)
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, empty, inserted

Labels = Sequence[Hashable]  # One for each axis, as in an Einstein sum.

_NAMED: dict[object, str] = {((0, 2), (2, 1), 2): "linalg.matmul", ((0, 1, 3), (0, 3, 2), 3): "linalg.batch_matmul"}


def contract(
    factors: Sequence[tuple[Tensor, Labels]], output: Labels, element: Element, offsets: Sequence[Tensor] = ()
) -> Tensor:
    """Summed in this type, over the labels that the output lacks. Each offset broadcasts against its factor."""
    lengths: dict[Hashable, Size] = {}
    for x, labels in factors:
        for label, size in zip(labels, x.shape, strict=True):
            (lengths[label],) = broadcast_shape((lengths.get(label, 1),), (size,))
    loops = list(dict.fromkeys([*output, *lengths]))

    def operand(x: Tensor, labels: Labels) -> Input:
        own = list(zip(labels[len(labels) - x.rank :], x.shape, strict=True))
        x = broadcast(x, [1 if size == 1 else lengths[label] for label, size in own])
        return x, tuple("0" if size == 1 != lengths[label] else loops.index(label) for label, size in own)

    inputs = [operand(x, labels) for x, labels in factors]
    named = _NAMED.get((*(axes for _, axes in inputs), len(output)), "")
    shifts = [operand(offset, labels) for offset, (_, labels) in zip(offsets, factors, strict=False)]
    init = zeros([lengths[label] for label in output], element)
    return sum_of_products(len(loops), inputs, init, range(len(output)), named, shifts)


def matmul(a: Tensor, b: Tensor, offsets: Sequence[Tensor] = (), transposed: Sequence[int] = (0, 0)) -> Tensor:
    """As NumPy's. The result is wide, or has 32 bits if there are offsets."""
    require(a.rank and b.rank, "an input is a scalar")
    rows, columns = ["row"] * (a.rank > 1), ["column"] * (b.rank > 1)
    left: list[Hashable] = [*range(2 - a.rank, 0), *[*rows, "inner"][:: -1 if transposed[0] else 1]]
    right: list[Hashable] = [*range(2 - b.rank, 0), *["inner", *columns][:: -1 if transposed[1] else 1]]
    a_axis, b_axis = left.index("inner"), right.index("inner")
    inner = a.shape[a_axis] if isinstance(a.shape[a_axis], int) else b.shape[b_axis]
    a, b = conformed(a, views.replaced(a.shape, a_axis, inner)), conformed(b, views.replaced(b.shape, b_axis, inner))
    output = [*range(2 - max(a.rank, b.rank), 0), *rows, *columns]
    return contract([(a, left), (b, right)], output, I32 if offsets else a.element.wide, offsets)


@lowers("MatMul")
def product(node: Node) -> Tensor:
    return converted(matmul(node[0], node[1]), node[0].element)


@lowers("Gemm")
def general_product(node: Node) -> Tensor:
    a, b, c = node[0], node[1], node.optional(2)
    alpha, beta, flips_b = node.get("alpha", 1.0), node.get("beta", 1.0), node.get("transB", 0)
    require(a.element.is_float or alpha % 1 == beta % 1 == 0, "for integers, alpha and beta must be whole")
    if flips_b and b.contents is not None:
        b, flips_b = views.transpose(b, [1, 0]), 0
    y = matmul(a, b, transposed=(node.get("transA", 0), flips_b))
    if c is not None and beta:
        y = conformed(widely(lambda entry, term: entry * alpha + term * beta, y, c), y.shape)
    elif alpha != 1:
        y = widely(lambda entry: entry * alpha, y)
    return converted(y, a.element)


@lowers("Einsum")
def einstein_sum(node: Node) -> Tensor:
    operands, equation = node.tensors(), node.get("equation").replace(" ", "").replace("...", ".")
    require(re.fullmatch(r"[a-zA-Z.,]*(->[a-zA-Z.]*)?", equation), "its equation is not valid")
    terms, arrow, wanted = equation.partition("->")

    def labels(term: str, dots: int) -> list[Hashable]:
        return [label for letter in term for label in (range(-dots, 0) if letter == "." else letter)]

    factors = [(x, labels(term, x.rank - len(term) + 1)) for x, term in zip(operands, terms.split(","), strict=True)]
    if not arrow:
        wanted = "." + "".join(sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1))
    output = labels(wanted, max(sum(isinstance(label, int) for label in own) for _, own in factors))
    require(len(set(output)) == len(output) and set(wanted) <= {*terms, "."}, "its equation is not valid")
    element = operands[0].element
    while len(factors) > 2:  # Two at a time, or the loops would multiply.
        needed = {*output, *(label for _, own in factors[2:] for label in own)}
        kept = [label for label in dict.fromkeys(factors[0][1] + factors[1][1]) if label in needed]
        factors[:2] = [(contract(factors[:2], kept, element.wide), kept)]
    if len(factors) == 1 and len(factors[0][1]) == len(output):
        return views.transpose(operands[0], [factors[0][1].index(label) for label in output])
    return converted(contract(factors, output, element.wide), element)


@lowers("Det")
def determinant(node: Node) -> Tensor:
    """By elimination, with the largest pivot of each column."""
    *batch, order, _ = node[0].shape
    x, wide = conformed(node[0], [*batch, order, order]), node[0].element.wide

    def eliminate(k: Size, matrix: Tensor, so_far: Scalar) -> list[Tensor | Scalar]:
        def compare(i: Size, best: Scalar) -> list[Scalar]:
            return [where(beats(abs(matrix.at([k + i, k])), abs(matrix.at([best.size(), k]))), scalar(k + i), best)]

        best = loop(order - k, [scalar(k, I64)], compare)[0].size()
        pivot = matrix.at([best, k])

        def entry(at: list[Size]) -> Scalar:
            row = sizes.if_equal(at[0], best, k, at[0])
            ratio = where(~pivot.equals(0), matrix.at([row, k]) / pivot, 0)
            return matrix.at([row, at[1]]) - ratio * matrix.at([best, at[1]])

        return [generate(matrix.shape, entry), so_far * where(scalar(best).equals(k), pivot, -pivot)]

    def one(at: list[Size], output: Tensor) -> list[Tensor]:
        matrix = generate([order, order], lambda cell: x.at([*at, *cell]).wide)
        return [inserted(loop(order, [matrix, scalar(1, wide)], eliminate)[1].to(x.element), output, at)]

    determinants: Tensor = nest(batch, [empty(batch, x.element)], one)[0]
    return determinants
