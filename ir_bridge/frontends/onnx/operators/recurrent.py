"""RNN, GRU and LSTM, as one loop over time for each direction. The state has at least 32 bits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ir_bridge.frontends.onnx import scalars as s
from ir_bridge.frontends.onnx import views
from ir_bridge.frontends.onnx.errors import require
from ir_bridge.frontends.onnx.loops import loop
from ir_bridge.frontends.onnx.nodes import Node, Outputs, lowers
from ir_bridge.frontends.onnx.operators.pointwise import FUNCTIONS, parameters
from ir_bridge.frontends.onnx.scalars import Scalar, scalar, where
from ir_bridge.frontends.onnx.sizes import Size
from ir_bridge.frontends.onnx.structured import Compute, converted, elementwise, sum_of_products, widely, zeros
from ir_bridge.frontends.onnx.tensors import Tensor, conformed, empty, full

_ACTIVATIONS: dict[str, Compute] = {
    **{name.lower(): FUNCTIONS[name] for name in ("Relu", "Tanh", "Sigmoid", "LeakyRelu", "ThresholdedRelu")},
    **{name.lower(): FUNCTIONS[name] for name in ("HardSigmoid", "Elu", "Softsign", "Softplus")},
    "affine": lambda x, alpha=1.0, beta=0.0: x * alpha + beta,
    "scaledtanh": lambda x, alpha=1.0, beta=1.0: s.tanh(x * beta) * alpha,
}


@dataclass
class _Cell:
    """One direction's weights. Each gate has its own rows of them."""

    node: Node
    direction: int
    width: Size
    weights: Tensor
    recurrences: Tensor
    biases: Tensor  # Those of the input, then those of the state.
    activations: list[Compute]

    def rows(self, x: Tensor, gate: int) -> Tensor:
        return views.part(x, 0, gate * self.width, self.width)

    def from_input(self, gate: int, x: Tensor) -> Tensor:
        return _affine(x, self.rows(self.weights, gate), self.rows(views.row(self.biases, 0, 0), gate))

    def from_state(self, gate: int, state: Tensor) -> Tensor:
        return _affine(state, self.rows(self.recurrences, gate), self.rows(views.row(self.biases, 0, 1), gate))

    def gate(self, gate: int, activation: int, x: Tensor, state: Tensor, *more: Tensor) -> Tensor:
        return self.activated(activation, self.from_input(gate, x), self.from_state(gate, state), *more)

    def activated(self, activation: int, *terms: Tensor) -> Tensor:
        limit = self.node.get("clip", None)

        def entry(first: Scalar, *others: Scalar) -> Scalar:
            total = sum(others, first)
            return self.activations[activation](total if limit is None else s.clamp(total, -limit, limit))

        return elementwise(entry, *terms)


def _affine(x: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    init = elementwise(lambda term: term.wide, bias, shape=(x.shape[0], weights.shape[0]))
    return sum_of_products(3, [(x, [0, 2]), (weights, [1, 2])], init, [0, 1])


def _plain(cell: _Cell, x: Tensor, state: Tensor) -> list[Tensor]:
    return [cell.gate(0, 0, x, state)]


def _gated(cell: _Cell, x: Tensor, state: Tensor) -> list[Tensor]:
    update, reset = cell.gate(0, 0, x, state), cell.gate(1, 0, x, state)
    if cell.node.get("linear_before_reset", 0):
        recalled = elementwise(Scalar.__mul__, reset, cell.from_state(2, state))
    else:
        recalled = cell.from_state(2, elementwise(Scalar.__mul__, reset, state))
    candidate = cell.activated(1, cell.from_input(2, x), recalled)
    return [elementwise(lambda z, new, old: (1 - z) * new + z * old, update, candidate, state)]


def _long_short_term(cell: _Cell, x: Tensor, state: Tensor, memory: Tensor) -> list[Tensor]:
    def peephole(gate: int, seen: Tensor) -> list[Tensor]:
        if (given := cell.node.optional(7)) is None:
            return []
        own = views.row(conformed(given, [given.shape[0], 3 * cell.width]), 0, cell.direction)
        return [widely(Scalar.__mul__, seen, cell.rows(own, gate))]

    admit = cell.gate(0, 0, x, state, *peephole(0, memory))
    if cell.node.get("input_forget", 0):
        keep = elementwise(lambda share: 1 - share, admit)
    else:
        keep = cell.gate(2, 0, x, state, *peephole(2, memory))
    memory = elementwise(lambda f, old, i, new: f * old + i * new, keep, memory, admit, cell.gate(3, 1, x, state))
    show = cell.gate(1, 0, x, state, *peephole(1, memory))
    return [elementwise(lambda o, c: o * cell.activations[2](c), show, memory), memory]


# The step, the numbers of its gates and its states, and its default activations.
_KINDS: dict[str, tuple[Callable[..., list[Tensor]], int, int, list[str]]] = {
    "RNN": (_plain, 1, 1, ["Tanh"]),
    "GRU": (_gated, 3, 1, ["Sigmoid", "Tanh"]),
    "LSTM": (_long_short_term, 4, 2, ["Sigmoid", "Tanh", "Tanh"]),
}


def _activations(node: Node, defaults: list[str]) -> list[Compute]:
    """Each takes the next alpha and the next beta, if it has such a parameter."""
    given, functions = {name: iter(node.get(f"activation_{name}", [])) for name in ("alpha", "beta")}, []
    for name in node.get("activations", defaults):
        require(name.lower() in _ACTIVATIONS, f"the activation {name!r} is not supported")
        function = _ACTIVATIONS[name.lower()]
        functions.append(partial(function, **{k: next(given[k], v) for k, v in parameters(function).items()}))
    return list(functions)


@lowers(*_KINDS)
def recurrence(node: Node) -> Outputs:
    (step, gates, states, defaults), x = _KINDS[node.operator], node[0]
    direction, is_batch_first = (
        node.choice("direction", "forward", "reverse", "bidirectional"),
        node.choice("layout", 0, 1),
    )
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    count, width, time_axis = len(backwards), node.get("hidden_size", node[2].shape[2]), int(is_batch_first)
    times, batch = x.shape[time_axis], x.shape[1 - time_axis]
    weights = conformed(node[1], [count, gates * width, node[1].shape[2]])
    recurrences, x = conformed(node[2], [count, gates * width, width]), conformed(x, [*x.shape[:2], weights.shape[2]])
    biases = views.reshape(
        node.optional(3) or full([count, 2, gates * width], scalar(0, x.element)), [count, 2, gates * width]
    )
    lengths = views.reshape(node[4], [batch, 1]) if node.optional(4) else None
    state_shape = [batch, count, width] if is_batch_first else [count, batch, width]
    firsts = [conformed(node.optional(5 + i) or zeros(state_shape, x.element), state_shape) for i in range(states)]
    activations = _activations(node, defaults * count)
    y = empty([batch, times, count, width] if is_batch_first else [times, count, batch, width], x.element)
    lasts: list[list[Tensor]] = []

    def advance(cell: _Cell, number: Size, *carried: Tensor) -> list[Tensor]:
        time, old = times - 1 - number if backwards[cell.direction] else number, carried[:states]
        new = step(cell, views.row(x, time_axis, time), *old)
        shown = new[0]
        if lengths is not None:
            shown = elementwise(lambda length, entry: where(scalar(length.size()) > time, entry, 0), lengths, shown)
            new = [
                elementwise(lambda n, a, b: where(scalar(n.size()) > time, a, b), lengths, *both)
                for both in zip(new, old, strict=True)
            ]
        corner = [0, time, cell.direction, 0] if is_batch_first else [time, cell.direction, 0, 0]
        piece = views.reshape(
            converted(shown, x.element), [batch, 1, 1, width] if is_batch_first else [1, 1, batch, width]
        )
        return [*new, *(views.with_window(outputs, piece, corner) for outputs in carried[states:])]

    for i in range(count):
        own = [views.row(tensor, 0, i) for tensor in (weights, recurrences, biases)]
        cell = _Cell(node, i, width, own[0], own[1], own[2], activations[i * len(defaults) :])
        inits = [converted(views.row(first, time_axis, i), x.element.wide) for first in firsts]
        carried = loop(times, inits + [y] * node.wants(0), partial(advance, cell))
        y = carried[-1]
        lasts.append([views.reshape(last, views.replaced(state_shape, time_axis, 1)) for last in carried[:states]])
    return [y, *(converted(views.concat(own, time_axis), x.element) for own in zip(*lasts, strict=True))]
