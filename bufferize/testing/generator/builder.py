"""Find operands of the kind that an op needs, among earlier values or as new ones. Every request succeeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bufferize.testing.generator.palette import Palette, drawn
from bufferize.testing.generator.types import Shape, TensorType, Value, Window, listed, literal
from bufferize.testing.generator.writer import NESTING, Writer, kind_of

_MARKS = ["", "", " {bufferization.writable = true}", " {bufferization.writable = false}"]
_DEEPEST = 3


@dataclass(frozen=True)
class Callee:
    name: str
    inputs: list[TensorType]
    outputs: list[TensorType]
    text: str


Kind = Callable[["Builder"], object]


def used(value: Value) -> Value:
    value.used = True
    return value


class Builder(Writer):
    def __init__(self, recipe: Sequence[bytes], kinds: Sequence[Kind], palette: Palette | None = None) -> None:
        super().__init__(recipe)
        self.kinds, self.depth, self.palette = kinds, 0, palette or Palette()
        self.permutations: dict[int, tuple[int, ...]] = {}  # The last one of each rank.
        self.callees: list[Callee] = []
        self.functions: list[str] = []  # Those that only one step calls.
        self.globals: dict[TensorType, str] = {}  # The declaration of the one for each type.
        self.extra_results: list[Value] = []

    def take_step(self) -> None:
        with self.next_step() as step:
            kind_of(step, self.kinds)(self)

    def take_nested_steps(self, region: int = 0) -> None:
        """Each of the next steps says itself whether it belongs in this region, so any one can be dropped."""
        self.depth += 1
        digit = 3 ** ((2 * self.depth - 2 + region) % 5)
        while self.pending and self.depth <= _DEEPEST and self.pending[0][NESTING] // digit % 3:
            self.take_step()
        self.depth -= 1

    @property
    def tensors(self) -> list[Value]:
        return [value for scope in self.frame.scopes for value in scope.tensors]

    def constant_index(self, number: int) -> str:
        self.frame.index_constants.add(number)
        return f"%c{number}"

    def index(self, number: int) -> str:
        """An index with this value, which the bufferizer may or may not be able to see."""
        if not (self.one_in(2) and self.frame.is_main):
            return self.constant_index(number)
        if f"%n{number}: index" not in self.parameters:
            self.parameter(f"%n{number}: index", str(number))
        return f"%n{number}"

    def counter(self, largest: int) -> str | None:
        """Often an induction variable that never exceeds this."""
        fitting = [name for scope in self.frame.scopes for name, top in scope.counters if top <= largest]
        choice = self.below(256)
        return fitting[choice // 2 % len(fitting)] if fitting and choice % 2 else None

    def position(self, shape: Shape) -> str:
        return listed(self.counter(size - 1) or self.index(self.below(size)) for size in shape)

    def size(self, number: int) -> str:
        axes = [(v, a) for v in self.tensors for a, n in enumerate(v.shape) if n == number and v.type.dynamic[a]]
        if not (self.one_in(2) and axes):
            return self.index(number)
        value, axis = self.pick(axes)
        return self.auxiliary(f"tensor.dim {value}, {self.constant_index(axis)} : {value.type}", "d")

    def dynamic_sizes(self, type_: TensorType) -> str:
        return listed(self.size(size) for size, hidden in zip(type_.shape, type_.dynamic, strict=True) if hidden)

    def condition(self) -> str:
        holds, counter = self.below(2), self.counter(largest=99)
        if counter:
            return self.auxiliary(f"arith.cmpi {('eq', 'ne')[holds]}, {counter}, {self.index(1)} : index", "p")
        if not self.frame.is_main:
            return self.auxiliary(f"arith.constant {literal(holds, 'i1')}", "p")
        name = self.name("p")
        self.parameter(f"{name}: i1", str(holds))
        return name

    def scalar(self, element: str) -> str:
        known = [value for scope in self.frame.scopes for value in scope.scalars if value.type.element == element]
        if chosen := self.pick_value(known):
            return chosen.name
        return self.number(self.pick([0, 1, 2, 3, 5, 7]), element)

    def number(self, number: int, element: str) -> str:
        value, text = self.value(TensorType((), element, ()), "s"), literal(number, element)
        self.scope.lines.append(f"{value} = arith.constant {text}" + ("" if element == "i1" else f" : {element}"))
        self.scope.scalars.append(used(value))
        return value.name

    def new_type(self, accept: Callable[[Shape], bool] = lambda _: True) -> TensorType:
        return self.palette.new_type(self, accept)

    def choose_shapes(self) -> None:
        """A step without ops, after which new tensors have another rank, other sizes and another element type."""
        self.palette = drawn(self)

    def any_tensor(self, accept: Callable[[Shape], bool] = lambda _: True, element: str | None = None) -> Value:
        fitting = [v for v in self.tensors if accept(v.shape) and element in (None, v.type.element)]
        chosen, new = self.pick_value(fitting), self.new_type(accept)
        return chosen or self.source(replace(new, element=element or new.element))

    def shaped_like(self, wanted: TensorType) -> Value:
        """A tensor with these sizes and elements, whichever of the sizes its type shows."""
        alike = [value for value in self.tensors if value.type.element == wanted.element]
        exact = [value for value in alike if value.shape == wanted.shape]
        larger = [value for value in alike if value.shape != wanted.shape and fits(wanted.shape, value.shape)]
        if larger and self.one_in(4 if exact else 2) and (whole := self.pick_value(larger)):
            return used(self.extract(whole, self.window_for(wanted, whole.shape)))
        return self.pick_value(exact) or self.source(wanted)

    def of_type(self, wanted: TensorType) -> Value:
        return self.cast(self.shaped_like(wanted), wanted)

    def cast(self, value: Value, wanted: TensorType) -> Value:
        return value if value.type == wanted else used(self.define(f"tensor.cast {value.typed} to {wanted}", wanted))

    def destination(self, wanted: TensorType) -> Value:
        """A tensor for an op that overwrites all of it, so it may be an empty one."""
        return self.empty(wanted) if self.one_in(2) else self.of_type(wanted)

    def empty(self, wanted: TensorType) -> Value:
        shared = [value for scope in self.frame.scopes for value in scope.empties if value.type == wanted]
        if chosen := self.pick_value(shared):
            return chosen
        value, op = self.value(wanted, "e"), "bufferization.alloc_tensor" if self.one_in(8) else "tensor.empty"
        self.write(f"{value} = {op}({self.dynamic_sizes(wanted)}) : {wanted}")
        self.scope.empties.append(value)
        return value

    def source(self, wanted: TensorType) -> Value:
        """A new tensor that depends on no other."""
        choice = self.below(8)
        if choice < 5 and self.frame.is_main:
            self.frame.scopes[0].tensors.append(value := self.argument(wanted))
            return used(value)
        return used(self.fill(self.empty(wanted)) if choice in (3, 4, 5, 6) else self.constant(wanted))

    def argument(self, wanted: TensorType) -> Value:
        value = self.value(wanted, "a")
        self.parameter(f"{value}: {wanted}{self.pick(_MARKS)}", wanted.given_shape)
        return value

    def fill(self, target: Value, scalar: str = "") -> Value:
        element = target.type.element
        text = f"linalg.fill ins({scalar or self.scalar(element)} : {element}) outs({target.typed}) -> {target.type}"
        return self.define(text, target.type)

    def dense(self, shape: Shape, element: str) -> str:
        first, count = self.below(9) + 1, math.prod(shape)
        if not self.one_in(2) and count:
            numbers = [literal((first + 7 * position) % 23, element) for position in range(count)]
            return f"dense<{np.array(numbers).reshape(shape).tolist()}>".replace("'", "")
        return f"dense<{literal(first, element)}>"

    def constant(self, wanted: TensorType) -> Value:
        static = wanted.with_shape(wanted.shape)
        value = self.define(f"arith.constant {self.dense(wanted.shape, wanted.element)} : {static}", static)
        return value if static == wanted else self.cast(used(value), wanted)

    def window_for(self, part: TensorType, within: Shape) -> Window:
        """A place for a tensor of this type. It has unit dimensions in front where the part has a lower rank."""
        missing = len(within) - part.rank
        return self.window(within, (1,) * missing + part.shape, (False,) * missing + part.dynamic, part)

    def window(self, within: Shape, sizes: Shape, dynamic: Sequence[bool], type_: TensorType) -> Window:
        offsets, strides = [], []
        for extent, size in zip(within, sizes, strict=True):
            stride = 2 if self.one_in(3) and 0 < 2 * (size - 1) < extent else 1
            slack = extent - (size - 1) * stride - 1 if size else max(extent - 1, 0)
            offset = self.below(slack + 1)
            offsets.append(self.counter(slack) or (self.index(offset) if self.one_in(5) else offset))
            strides.append(self.index(stride) if self.one_in(16) else stride)
        spelled = [self.size(size) if hidden else size for size, hidden in zip(sizes, dynamic, strict=True)]
        window = Window(within, f"[{listed(offsets)}] [{listed(spelled)}] [{listed(strides)}]", type_)
        self.scope.windows.append(window)
        return window

    def any_window(self, whole: Value) -> Window:
        """Often one that was used before, since bufferizers match extractions with insertions."""
        known = [window for scope in self.frame.scopes for window in scope.windows if window.within == whole.shape]
        if self.one_in(2) and known:
            window = self.pick(known)
            return replace(window, type=replace(window.type, element=whole.type.element))
        sizes = tuple(self.pick([(n + 1) // 2, n, min(n, 1), max(n - 1, min(n, 1))] * 6 + [0]) for n in whole.shape)
        dynamic = tuple(self.one_in(8) for _ in sizes)
        kept = [axis for axis, size in enumerate(sizes) if size != 1 or dynamic[axis] or not self.one_in(2)]
        return self.window(whole.shape, sizes, dynamic, TensorType(sizes, whole.type.element, dynamic).with_axes(kept))

    def extract(self, whole: Value, window: Window) -> Value:
        return self.define(f"tensor.extract_slice {whole}{window.text} : {whole.type} to {window.type}", window.type)

    def insert(self, part: Value, whole: Value, window: Window) -> Value:
        text = f"tensor.insert_slice {used(part)} into {used(whole)}{window.text} : {part.type} into {whole.type}"
        return self.define(text, whole.type)


def fits(part: Shape, whole: Shape) -> bool:
    padded = (1,) * (len(whole) - len(part)) + part
    return bool(whole) and all(whole) and len(padded) == len(whole) and all(map(int.__le__, padded, whole))
