"""If, Loop and Scan. A size that differs between branches or iterations becomes dynamic."""

from collections.abc import Callable, Sequence

from ir_bridge.frontends.onnx import loops, sizes, views
from ir_bridge.frontends.onnx import writer as w
from ir_bridge.frontends.onnx.elements import BOOL, I64
from ir_bridge.frontends.onnx.errors import Unsupported, require
from ir_bridge.frontends.onnx.nodes import Node, Outputs, Value, as_declared, axis_of, lowers
from ir_bridge.frontends.onnx.scalars import Scalar, scalar
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.tensors import Tensor, cast, conformed, empty, measured, of_scalar

Outline = list[Size | None]  # A shape, with None for each size that varies.
Step = Callable[[Scalar, list[Tensor]], tuple[Scalar, list[Tensor], list[Tensor]]]  # Go on?, carried, rows of outputs.


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    tensors = [value for value in values if isinstance(value, Tensor)]
    require(len(tensors) == len(values), "a sequence cannot leave a branch or a loop")
    return tensors


def _joined(outline: Sequence[Size | None], like: Tensor, x: Tensor) -> Outline:
    require(x.rank == like.rank, "the rank of a result depends on the branch or the iteration")
    require(x.element == like.element, "the element type of a result depends on the branch or the iteration")
    return [size if size == own else None for size, own in zip(outline, x.shape, strict=True)]


def _loosened(x: Tensor, outline: Outline) -> Tensor:
    """With dynamic sizes where the outline has none."""
    dynamic = sizes.variable(w.fresh())  # It is only for the type.
    return cast(x, [dynamic if size is None else size for size in outline])


@lowers("If")
def branch(node: Node) -> Outputs:
    condition, graphs = node[0].item(), [node.get("then_branch"), node.get("else_branch")]
    if condition.is_number:
        return node.lower_graph(graphs[not condition.known], [])
    blocks, results = [], []
    for graph in graphs:
        with w.inside() as block:
            results.append(_tensors(node.lower_graph(graph, [])))
        blocks.append(block)
    outlines = [_joined(first.shape, first, second) for first, second in zip(*results, strict=True)]
    for block, own in zip(blocks, results, strict=True):
        with w.inside(block):
            loops.yielded(yielded := list(map(_loosened, own, outlines)))
    text = f"scf.if {condition.name} -> ({loops.types(yielded)}) {{\n{blocks[0]}\n}} else {{\n{blocks[1]}\n}}"
    return list(map(measured, w.write(text, len(yielded)), outlines, (x.element for x in yielded)))


def _iterate(
    count: Scalar | None, goes_on: Scalar, inits: list[Tensor], step: Step
) -> tuple[list[Tensor], list[Tensor]]:
    """What is carried at the end, and the stacked rows. A trial of the step shows which sizes vary."""
    outlines: list[Outline] = [list(x.shape) for x in inits]
    elements = [x.element for x in inits]
    while True:
        with w.inside() as trial:
            given = list(map(measured, (w.fresh() for _ in inits), outlines, elements))
            again, carried, rows = step(scalar(sizes.variable(w.fresh())), given)
        if (joined := [_joined(*own) for own in zip(outlines, inits, carried, strict=True)]) == outlines:
            break
        outlines = joined
    for row in rows:
        require(all(sizes.depth(size) < trial.depth for size in row.shape), "the shape of a scan output may vary")
    is_counted = count is not None and goes_on.known == 1 and again.known == 1
    length = sizes.maximum(count.size(), 0) if count and is_counted else 0
    stacks = [empty([length, *row.shape], row.element) for row in rows]
    outlines += [[length if is_counted else None, *row.shape] for row in rows]
    elements += [row.element for row in rows]

    def advance(number: Scalar, names: Sequence[str]) -> tuple[Scalar, list[Tensor]]:
        values = list(map(measured, names, outlines, elements))
        again, carried, rows = step(number, values[: len(inits)])
        for stack, row in zip(values[len(inits) :], rows, strict=True):
            piece = views.reshape(row, [1, *row.shape])
            carried.append(
                views.with_row(stack, piece, 0, number.size()) if is_counted else views.concat([stack, piece], 0)
            )
        return again, list(map(_loosened, carried, outlines))

    firsts = list(map(_loosened, inits + stacks, outlines))
    if is_counted:
        lasts = loops.loop(length, firsts, lambda i, *own: advance(scalar(i), [x.name for x in own])[1])
    else:
        lasts = _while(count or scalar(I64.highest), goes_on, firsts, advance)
    results = list(map(measured, (x.name for x in lasts), outlines, elements))
    return results[: len(inits)], results[len(inits) :]


def _while(
    count: Scalar,
    goes_on: Scalar,
    inits: list[Tensor],
    advance: Callable[[Scalar, list[str]], tuple[Scalar, list[Tensor]]],
) -> list[Tensor]:
    firsts: list[loops.Carried] = [scalar(0), goes_on, *inits]
    before, after, types = [w.fresh() for _ in firsts], [w.fresh() for _ in firsts], loops.types(firsts)
    pairs = ", ".join(f"{name} = {first.name}" for name, first in zip(before, firsts, strict=True))
    with w.inside() as test:
        condition = Scalar(BOOL, None, before[1]) & (Scalar(I64, None, before[0]) < count)
        w.terminate(f"scf.condition({condition.name})", before, [types])
    with w.inside() as body:
        number = Scalar(I64, None, after[0])
        again, carried = advance(number, after[2:])
        loops.yielded([number + 1, again, *carried])
    header = ", ".join(f"{name}: {loops.types([first])}" for name, first in zip(after, firsts, strict=True))
    text = f"scf.while ({pairs}) : ({types}) -> ({types}) {{\n{test}\n}} do {{\n^bb0({header}):\n{body}\n}}"
    return [Tensor(x.element, x.shape, name) for x, name in zip(inits, w.write(text, len(firsts))[2:], strict=True)]


@lowers("Loop")
def repeat(node: Node) -> Outputs:
    count, condition, inits, body = node.optional(0), node.optional(1), node.tensors(2), node.get("body")
    true = scalar(1, BOOL)

    def step(number: Scalar, carried: list[Tensor]) -> tuple[Scalar, list[Tensor], list[Tensor]]:
        again, *results = _tensors(node.lower_graph(body, [of_scalar(number), of_scalar(true), *carried]))
        rows = map(as_declared, results[len(inits) :], body.output[1 + len(inits) :])
        return again.item(), results[: len(inits)], list(rows)

    carried, stacks = _iterate(count.item() if count else None, condition.item() if condition else true, inits, step)
    return carried + stacks


@lowers("Scan")
def scan(node: Node) -> Outputs:
    if node.opset < 9:
        raise Unsupported("its form with a batch axis, of opset 8, is not supported")
    body, scanned = node.get("body"), node.get("num_scan_inputs")
    inits, sources = node.tensors()[:-scanned], node.tensors()[-scanned:]
    axes = [axis_of(axis, x.rank) for axis, x in zip(node.get("scan_input_axes", [0] * scanned), sources, strict=True)]
    length, outputs = sources[0].shape[axes[0]], len(body.output) - len(inits)
    sources = [conformed(x, views.replaced(x.shape, axis, length)) for x, axis in zip(sources, axes, strict=True)]
    reads = list(zip(sources, axes, node.get("scan_input_directions", [0] * scanned), strict=True))

    def step(number: Scalar, carried: list[Tensor]) -> tuple[Scalar, list[Tensor], list[Tensor]]:
        rows = [views.row(x, axis, length - 1 - number.size() if back else number.size()) for x, axis, back in reads]
        results = _tensors(node.lower_graph(body, carried + rows))
        return scalar(1, BOOL), results[: len(inits)], results[len(inits) :]

    carried, stacks = _iterate(scalar(length), scalar(1, BOOL), inits, step)
    writes = zip(
        stacks, *(node.get(f"scan_output_{name}", [0] * outputs) for name in ("axes", "directions")), strict=True
    )
    return carried + [
        views.moved(views.flipped(x, 0) if back else x, 0, axis_of(axis, x.rank)) for x, axis, back in writes
    ]
