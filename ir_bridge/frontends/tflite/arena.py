"""The RAM with which an interpreter such as TFLite Micro runs a model. Our default should need no more."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from ir_bridge.frontends.tflite.model import Graph, Tensor

_PER_MODEL, _PER_OPERATOR = 512, 128  # Less than TFLite Micro keeps on x86-64, by more than our stack.
_PER_CHANNEL = 8  # A convolution's multiplier and shift, which an interpreter works out in RAM.


def workspace_aim(graph: Graph) -> int:
    return max(0, _least_arena(graph) - sum(map(_bytes, (*graph.inputs, *graph.outputs))))


def _least_arena(graph: Graph) -> int:
    """It holds each tensor whole, from the operator that writes it to the last that reads it."""
    users: list[Sequence[Tensor | None]] = [graph.inputs, *([*o.inputs, *o.outputs] for o in graph.operators)]
    changes, spans = [0] * (len(users) + 2), dict[Tensor, list[int]]()
    for step, tensors in enumerate([*users, graph.outputs]):
        for tensor in (one for one in tensors if one and one.values is None):
            spans.setdefault(tensor, []).append(step)
    for tensor, steps in spans.items():
        changes[steps[0]] += _bytes(tensor)
        changes[steps[-1] + 1] -= _bytes(tensor)
    channels = sum(sum(own.outputs[0].shape[-1:]) for own in graph.operators if "CONV" in own.name and own.outputs)
    return max(accumulate(changes)) + _PER_MODEL + _PER_OPERATOR * len(graph.operators) + _PER_CHANNEL * channels


def _bytes(tensor: Tensor) -> int:
    bits = "".join(filter(str.isdigit, tensor.kind))
    return prod(tensor.shape) * max(1, int(bits or 8) // 8)
