"""Random networks: chains of layers on static shapes, large enough that tiles and patches lower their peak."""

import random
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from bufferize.testing.generator.types import Shape, listed

_SIZES = (2, 3, 4, 4, 6, 8, 8, 12)
MOST_ELEMENTS = 3000


class Tensor(NamedTuple):
    name: str
    shape: Shape

    @property
    def type(self) -> str:
        return _type(self.shape)


def _type(shape: Sequence[int]) -> str:
    return f"tensor<{''.join(f'{size}x' for size in shape)}f32>"


def _group(tensors: Sequence[Tensor]) -> str:
    return f"({listed(t.name for t in tensors)} : {listed(t.type for t in tensors)})"


def random_network(seed: int, number: int, most_layers: int = 9) -> str:
    """A module with the function @main. It is defined on any input."""
    return _Network(random.Random(f"network {seed} {number}")).text(most_layers)


class _Network:
    def __init__(self, chance: random.Random) -> None:
        self.chance, self.lines = chance, ["%zero = arith.constant 0.0 : f32", "%one = arith.constant 1.0 : f32"]
        self.parameters: list[str] = []
        self.made: list[Tensor] = []
        self.results: list[Tensor] = []

    def text(self, most_layers: int) -> str:
        pick = self.chance.choice
        shape: Shape = (pick((1, 1, 2)), pick((1, 2, 3)), self.chance.randint(7, 24), self.chance.randint(5, 12))
        x = self.argument(pick((shape, (pick((8, 12, 13, 16, 24)), pick(_SIZES)))))
        windows = pick((8, 24))  # Halos pay to be kept only where several windows follow each other.
        for _ in range(self.chance.randint(3, most_layers)):
            own: list[Callable[[Tensor], Tensor]] = [self.window] * windows if len(x.shape) == 4 else []
            own += [self.product] * 6 + [self.gradient] * 2 if len(x.shape) == 2 else []
            others = [self.activate, self.residual, self.residual, self.normalize, self.join, self.place, self.softmax]
            self.made.append(x := pick([*own, *others, self.crop, self.transpose, self.reshape, self.look_up])(x))
            self.results += [x] * (self.chance.random() < 0.05)
        for earlier in self.made[::-1] if self.chance.random() < 0.2 else ():
            self.recall(earlier)
        results = [*self.results, self.reduce(x, self.chance.randrange(len(x.shape))) if pick((0, 1, 1)) else x]
        body = "".join(f"  {line}\n" for line in [*self.lines, f"return {_group(results)[1:-1]}"])
        return f"func.func @main({listed(self.parameters)}) -> ({listed(t.type for t in results)}) {{\n{body}}}\n"

    def argument(self, shape: Shape) -> Tensor:
        tensor = Tensor(f"%a{len(self.parameters)}", shape)
        marks = self.chance.choice([""] * 8 + [f" {{bufferization.writable = {flag}}}" for flag in ("true", "false")])
        self.parameters.append(f"{tensor.name}: {tensor.type}{marks}")
        return tensor

    def define(self, text: str, shape: Sequence[int]) -> Tensor:
        """`$` in the text stands for the result's type."""
        tensor = Tensor(f"%t{len(self.lines)}", tuple(shape))
        self.lines.append(f"{tensor.name} = {text.replace('$', tensor.type)}")
        return tensor

    def empty(self, shape: Sequence[int]) -> Tensor:
        return self.define("tensor.empty() : $", shape)

    def start(self, shape: Shape) -> Tensor:
        """The init of a reduction."""
        if (style := self.chance.randrange(10)) == 0:
            return self.argument(shape)
        if style < 3 and len(shape) > 1:
            bias, others = self.argument(shape[1:2]), [axis for axis in range(len(shape)) if axis != 1]
            text = f"linalg.broadcast ins{_group([bias])} outs{_group([self.empty(shape)])} dimensions = {others}"
            return self.define(text, shape)
        return self.define(f"linalg.fill ins(%zero : f32) outs{_group([self.empty(shape)])} -> $", shape)

    def generic(self, operands: Sequence[Tensor], axes: Sequence[Sequence[int]], body: str) -> Tensor:
        """The body reads `%x0`, `%x1` and so on, and defines `%y`."""
        loops = range(1 + max(loop for some in axes for loop in some))
        maps = (f"affine_map<({listed(f'd{n}' for n in loops)}) -> ({listed(f'd{n}' for n in some)})>" for some in axes)
        kinds = listed('"parallel"' if loop in axes[-1] else '"reduction"' for loop in loops)
        return self.define(
            f"linalg.generic {{indexing_maps = [{listed(maps)}], iterator_types = [{kinds}]}} "
            f"ins{_group(operands[:-1])} outs{_group(operands[-1:])} {{\n"
            f"  ^bb0({listed(f'%x{n}: f32' for n in range(len(operands)))}):\n"
            f"    {body}\n    linalg.yield %y : f32\n  }} -> $",
            operands[-1].shape,
        )

    def pointwise(self, operands: Sequence[Tensor], body: str) -> Tensor:
        shape = operands[0].shape
        init = self.chance.choice([self.empty] * 10 + [self.argument, lambda _: operands[0]])(shape)
        return self.generic([*operands, init], [range(len(shape))] * (len(operands) + 1), body)

    def activate(self, x: Tensor) -> Tensor:
        if self.chance.randrange(3):
            return self.pointwise([x], "%y = arith.maximumf %x0, %zero : f32")
        return self.define(f"math.absf {x.name} : $", x.shape)

    def residual(self, x: Tensor) -> Tensor:
        earlier = [other for other in self.made if other.shape == x.shape] or [self.argument(x.shape)]
        return self.pointwise([x, self.chance.choice(earlier)], "%y = arith.subf %x0, %x1 : f32")

    def place(self, x: Tensor) -> Tensor:
        index = f"%i = linalg.index {self.chance.randrange(len(x.shape))} : index\n    "
        real = "%n = arith.index_cast %i : index to i32\n    %r = arith.sitofp %n : i32 to f32\n    "
        return self.pointwise([x], f"{index}{real}%y = arith.addf %x0, %r : f32")

    def look_up(self, x: Tensor, table: Tensor | None = None) -> Tensor:
        """The body reads a tensor that is no operand."""
        table = table or self.chance.choice([x, *self.made])
        element = f"%e = tensor.extract {table.name}[{listed('%c' for _ in table.shape)}] : {table.type}"
        return self.pointwise([x], f"%c = arith.constant 0 : index\n    {element}\n    %y = arith.addf %x0, %e : f32")

    def reduce(self, x: Tensor, axis: int) -> Tensor:
        """The order of its terms shows in the result."""
        kept = [n for n in range(len(x.shape)) if n != axis]
        init = self.start(tuple(x.shape[n] for n in kept))
        return self.generic([x, init], [range(len(x.shape)), kept], "%y = arith.subf %x0, %x1 : f32")

    def normalize(self, x: Tensor) -> Tensor:
        every, axis = range(len(x.shape)), self.chance.choice([1 % len(x.shape), len(x.shape) - 1])
        operands = [x, self.reduce(x, axis), self.empty(x.shape)]
        return self.generic(operands, [every, [n for n in every if n != axis], every], "%y = arith.addf %x0, %x1 : f32")

    def softmax(self, x: Tensor) -> Tensor:
        text = f"linalg.softmax dimension({len(x.shape) - 1}) ins{_group([x])} outs{_group([self.empty(x.shape)])} -> $"
        return self.define(text, x.shape)

    def product(self, x: Tensor) -> Tensor:
        weights = self.argument((x.shape[1], columns := self.chance.choice((*_SIZES, 16, 32))))
        init = self.start((x.shape[0], columns))
        return self.define(f"linalg.matmul ins{_group([x, weights])} outs{_group([init])} -> $", init.shape)

    def gradient(self, x: Tensor) -> Tensor:
        """A further result: a product with an earlier tensor, along the rows."""
        other = self.chance.choice([x, *(t for t in self.made if t.shape[:-1] == x.shape[:-1])])
        body = "%p = arith.mulf %x0, %x1 : f32\n    %y = arith.addf %x2, %p : f32"
        total = self.generic([x, other, self.start((x.shape[1], other.shape[1]))], [(2, 0), (2, 1), (0, 1)], body)
        self.results.append(self.residual(total))
        return self.product(x)

    def recall(self, x: Tensor) -> None:
        """A further result that needs the tensor once more, as a backward pass does, and after the one before it."""
        total = self.reduce(self.activate(x), 0)
        self.results.append(self.look_up(total, self.results[-1] if self.results else self.made[-1]))

    def window(self, x: Tensor) -> Tensor:
        """A convolution or a pooling, mostly after a pad."""
        pick, kind = self.chance.choice, self.chance.randrange(4)
        size, stride, dilation = pick((1, 2, 3, 3, 3)), pick((1, 1, 1, 2)), pick((1, 1, 1, 2))
        reach = dilation * (size - 1) + 1
        if min(x.shape[2:]) < reach or (size > 1 and pick((0, 1, 1, 1))):
            low, high = pick([(reach // 2, (reach - 1) // 2)] * 3 + [(0, reach), (reach, 1)])
            x = self.define(
                f"tensor.pad {x.name} low[0, 0, {low}, {low}] high[0, 0, {high}, {high}] {{\n"
                f"  ^bb0(%i: index, %j: index, %k: index, %l: index):\n"
                f"    tensor.yield %one : f32\n  }} : {x.type} to $",
                (*x.shape[:2], *(extent + low + high for extent in x.shape[2:])),
            )
        channels, plane = x.shape[1], [(extent - reach) // stride + 1 for extent in x.shape[2:]]
        if kind == 0:
            name, weights = "pooling_nchw_max", self.empty((size, size))
        elif kind == 1:
            name, weights = "depthwise_conv_2d_nchw_chw", self.argument((channels, size, size))
        else:
            channels = min(pick((1, 2, 4, 6, 8)), max(1, MOST_ELEMENTS // (x.shape[0] * prod(plane))))
            name, weights = "conv_2d_nchw_fchw", self.argument((channels, x.shape[1], size, size))
        steps = f"{{dilations = dense<{dilation}> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}"
        init = self.start((x.shape[0], channels, *plane))
        return self.define(f"linalg.{name} {steps} ins{_group([x, weights])} outs{_group([init])} -> $", init.shape)

    def join(self, x: Tensor) -> Tensor:
        axis = self.chance.choice([1, 1, len(x.shape) - 1]) % len(x.shape)
        rest = x.shape[:axis], x.shape[axis + 1 :]
        other = self.chance.choice([x, *(t for t in self.made if (t.shape[:axis], t.shape[axis + 1 :]) == rest)])
        if len(other.shape) != len(x.shape) or prod(x.shape) + prod(other.shape) > MOST_ELEMENTS:
            return x
        shape = (*rest[0], x.shape[axis] + other.shape[axis], *rest[1])
        return self.define(f"tensor.concat dim({axis}) {other.name}, {x.name} : ({other.type}, {x.type}) -> $", shape)

    def crop(self, x: Tensor) -> Tensor:
        offsets = [self.chance.choice((0, 0, 1)) * (size > 3) for size in x.shape]
        strides = [self.chance.choice((1, 1, 1, 2)) for _ in x.shape]
        sizes = [-(-(size - start) // step) for size, start, step in zip(x.shape, offsets, strides, strict=True)]
        return self.define(f"tensor.extract_slice {x.name}{offsets} {sizes} {strides} : {x.type} to $", sizes)

    def transpose(self, x: Tensor) -> Tensor:
        order = self.chance.sample(range(len(x.shape)), len(x.shape))
        init = self.empty([x.shape[axis] for axis in order])
        return self.define(f"linalg.transpose ins{_group([x])} outs{_group([init])} permutation = {order}", init.shape)

    def reshape(self, x: Tensor) -> Tensor:
        if len(x.shape) == 4:
            cut = self.chance.randint(1, 3)
            groups, shape = [[*range(cut)], [*range(cut, 4)]], (prod(x.shape[:cut]), prod(x.shape[cut:]))
            return self.define(f"tensor.collapse_shape {x.name} {groups} : {x.type} into $", shape)
        outer = [self.chance.choice([n for n in range(1, size + 1) if size % n == 0]) for size in x.shape]
        sizes = [n for size, part in zip(x.shape, outer, strict=True) for n in (part, size // part)]
        return self.define(
            f"tensor.expand_shape {x.name} [[0, 1], [2, 3]] output_shape {sizes} : {x.type} into $", sizes
        )
