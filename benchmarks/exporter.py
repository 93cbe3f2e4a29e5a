"""Write tensor programs the way that torch-mlir exports them.

Weights are arguments. Empties, fills and constants are shared by all ops of one shape, as after CSE.
"""

from collections.abc import Sequence
from dataclasses import dataclass

Shape = tuple[int, ...]


def tensor_type(shape: Shape) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape

    @property
    def type(self) -> str:
        return tensor_type(self.shape)


def _typed(tensors: Sequence[Tensor]) -> str:
    return f"{', '.join(t.name for t in tensors)} : {', '.join(t.type for t in tensors)}"


class Exporter:
    def __init__(self) -> None:
        self.arguments: list[Tensor] = []
        self.ops: list[str] = []
        self._shared: dict[str, str] = {}
        self._maps: dict[str, str] = {}

    def argument(self, *shape: int) -> Tensor:
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", shape))
        return self.arguments[-1]

    def constant(self, value: float) -> str:
        return self._once(f"arith.constant {value:.6e} : f32")

    def empty(self, shape: Shape) -> Tensor:
        return Tensor(self._once(f"tensor.empty() : {tensor_type(shape)}"), shape)

    def fill(self, shape: Shape, value: float = 0) -> Tensor:
        scalar, init = self.constant(value), self.empty(shape)
        return Tensor(self._once(f"linalg.fill ins({scalar} : f32) outs({_typed([init])}) -> {init.type}"), shape)

    def named(self, op: str, inputs: Sequence[Tensor], init: Tensor) -> Tensor:
        return self._add(f"linalg.{op} ins({_typed(inputs)}) outs({_typed([init])}) -> {init.type}", init.shape)

    def elementwise(self, body: str, *inputs: Tensor) -> Tensor:
        """`body` computes `%y` from `%x0`, `%x1`, …; its ops are separated by "; ". Inputs broadcast as in NumPy."""
        shape = inputs[0].shape
        return self._generic(body, inputs, self.empty(shape), ["parallel"] * len(shape))

    def reduce_rows(self, body: str, source: Tensor, start: float = 0) -> Tensor:
        """Reduce the last dimension to size 1. `body` computes `%y` from `%x0` and `%out`."""
        outer = source.shape[:-1]
        return self._generic(body, [source], self.fill((*outer, 1), start), ["parallel"] * len(outer) + ["reduction"])

    def transpose(self, source: Tensor, *permutation: int) -> Tensor:
        init = self.empty(tuple(source.shape[axis] for axis in permutation))
        operands = f"ins({_typed([source])}) outs({_typed([init])})"
        return self._add(f"linalg.transpose {operands} permutation = {list(permutation)}", init.shape)

    def broadcast(self, source: Tensor, shape: Shape, dimensions: list[int]) -> Tensor:
        operands = f"ins({_typed([source])}) outs({_typed([self.empty(shape)])})"
        return self._add(f"linalg.broadcast {operands} dimensions = {dimensions}", shape)

    def reshape(self, source: Tensor, groups: list[list[int]], shape: Shape) -> Tensor:
        types = f"{source.type} into {tensor_type(shape)}"
        if len(shape) < len(source.shape):
            return self._add(f"tensor.collapse_shape {source.name} {groups} : {types}", shape)
        return self._add(f"tensor.expand_shape {source.name} {groups} output_shape {list(shape)} : {types}", shape)

    def pad(self, source: Tensor, widths: list[int]) -> Tensor:
        shape = tuple(size + 2 * width for size, width in zip(source.shape, widths, strict=True))
        indices = ", ".join(f"%i{axis}: index" for axis in range(len(shape)))
        body = f"{{\n  ^bb0({indices}):\n    tensor.yield {self.constant(0)} : f32\n  }}"
        types = f"{source.type} to {tensor_type(shape)}"
        return self._add(f"tensor.pad {source.name} low{widths} high{widths} {body} : {types}", shape)

    def concat(self, pieces: Sequence[Tensor], axis: int) -> Tensor:
        first = pieces[0].shape
        shape = (*first[:axis], sum(piece.shape[axis] for piece in pieces), *first[axis + 1 :])
        names, types = _typed(pieces).split(" : ")
        return self._add(f"tensor.concat dim({axis}) {names} : ({types}) -> {tensor_type(shape)}", shape)

    def text(self, *results: Tensor) -> str:
        maps = [f"{name} = affine_map<{definition}>" for definition, name in self._maps.items()]
        arguments = ", ".join(f"{argument.name}: {argument.type}" for argument in self.arguments)
        header = f"func.func @main({arguments}) -> ({', '.join(result.type for result in results)}) {{"
        return "\n".join([*maps, header, *(f"  {op}" for op in self.ops), f"  return {_typed(results)}", "}\n"])

    def _generic(self, body: str, inputs: Sequence[Tensor], init: Tensor, iterators: list[str]) -> Tensor:
        maps = ", ".join(self._map(inputs[0].shape, operand.shape) for operand in [*inputs, init])
        kinds = ", ".join(f'"{kind}"' for kind in iterators)
        lines = [
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"ins({_typed(inputs)}) outs({_typed([init])}) {{",
            f"  ^bb0({''.join(f'%x{slot}: f32, ' for slot in range(len(inputs)))}%out: f32):",
            *(f"    {op} : f32" for op in [*body.split("; "), "linalg.yield %y"]),
            f"  }} -> {init.type}",
        ]
        return self._add("\n".join(lines), init.shape)

    def _map(self, loops: Shape, shape: Shape) -> str:
        axes = enumerate(shape, start=len(loops) - len(shape))
        results = ", ".join(f"d{axis}" if size == loops[axis] else "0" for axis, size in axes)
        definition = f"({', '.join(f'd{axis}' for axis in range(len(loops)))}) -> ({results})"
        return self._maps.setdefault(definition, f"#map{len(self._maps)}")

    def _add(self, op: str, shape: Shape) -> Tensor:
        name = f"%{len(self.ops)}"
        self.ops.append(f"{name} = {op}")
        return Tensor(name, shape)

    def _once(self, op: str) -> str:
        if op not in self._shared:
            self._shared[op] = self._add(op, ()).name
        return self._shared[op]
