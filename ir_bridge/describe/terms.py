"""Describe the ops of a term, as if the input had them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from ir_bridge.describe.describer import MODELS, Describer
from ir_bridge.describe.kernels import kernel
from ir_bridge.describe.linalg import fill, generic, identity, structured, yielding
from ir_bridge.describe.tensor import reshape
from ir_bridge.ir.attributes import projection
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Block, Op, Value, captured
from ir_bridge.ir.types import BOOLEAN, INDEX, MemRefType, OtherType, TensorType
from ir_bridge.model.behaviour import Access, Loop, Read, Size, Write
from ir_bridge.model.constants import attribute_of
from ir_bridge.model.function import Function
from ir_bridge.model.indices import (
    Index,
    Shape,
    Symbol,
    bounds,
    product,
    split,
    static_shape,
    substitute,
    symbols,
    variable,
)
from ir_bridge.model.places import Box, Reshape, Step
from ir_bridge.model.terms import Mistyped, Piece, Term, Unbuildable
from ir_bridge.model.windows import arrangement, cover


class TermBuilder:
    """For the terms of one rewrite, whose tensors all lie in one memory space."""

    def __init__(self, d: Describer, written: Function, space: str | None) -> None:
        self.d, self.written, self.space = d, written, space
        self.carried: dict[tuple[str, Term], Value] = {}  # For `Carried` and `Final`, what the input would call it.
        self._built: dict[tuple[Term, OtherType], Value] = {}
        self._trips: dict[Symbol, Index] = {}
        self._counters: dict[Symbol, Index] = {}  # Of the loops that terms make.
        self._blocks: dict[Symbol, Index] = {}  # By those counters, the sizes of their blocks.
        self._results: dict[Term, list[Value]] = {}

    def tensor(self, term: Term, element: OtherType) -> Value:
        value = self._built.get((term, element))
        if value is None or not self._sees(value):
            if term.kind not in ("Value", "Carried", "Final", "State", *_TENSORS):
                raise Mistyped(f"({term.kind} …) is no tensor")
            value = getattr(self, f"_{term.kind.lower()}" if term.kind in _TENSORS else "_named")(term, element)
            if value.shape is None or (value.tensor.element, value.space) != (element, self.space):
                fault = Mistyped if not value.buffered or value.tensor.element != element else Unbuildable
                raise fault(f"it has a {value.type.text} where elements of {element.text} belong")
            self._built[term, element] = value
        return value

    def scalar(self, term: Term, kind: OtherType) -> Value:
        d = self.d
        if term.kind == "Load" and isinstance(term.step, Box):
            source, window = self.tensor(term.operands[0], kind), self._element(term.step)
            self._expect_rank(source, len(window.axes))
            operands = [source, *map(self._index_value, window.offsets)]
            return d.add("memref.load", operands, [Value(kind)], Access([Read(0, window)])).result
        if term.kind == "Constant" and term.op and term.op.result.type == kind:
            return d.scalar(term.op.name, [], kind, term.op.attributes)
        if term.kind in ("First", "AtVisit") and term.loop and kind == BOOLEAN:
            loop = self.written.loops[term.loop].behaviour
            assert isinstance(loop, Loop) and loop.limits and loop.induction
            operands = [
                self._index_value(self.index(index)) for index in (loop.induction[0], *(term.words or loop.limits[:1]))
            ]
            return d.scalar("arith.cmpi", operands, BOOLEAN, {"predicate": "0 : i64"})
        if term.kind != "Value" or term.value is None:
            raise Unbuildable(f"({term.kind} …) is no {kind.text}")
        if term.value.type != kind:
            raise Mistyped(f"it has a {term.value.type.text} where a scalar {kind.text} belongs")
        if term.value.owner and term.value.owner.name == "arith.constant" and not self._sees(term.value):
            return d.scalar("arith.constant", [], kind, term.value.owner.attributes)
        return self._visible(term.value)

    def typed(self, value: Value, kind: TensorType) -> Value:
        self._expect_rank(value, len(kind.shape or ()))
        if any(
            isinstance(size, int) and n not in (None, size)
            for size, n in zip(value.sizes, kind.shape or (), strict=True)
        ):
            raise Mistyped(f"it has a {value.type.text} where a {kind.text} belongs")
        return value if value.type == kind else self.d.view(value, None, kind, value.shape)

    def index(self, index: Index) -> Index:
        return substitute(index, self._symbol)

    def _symbol(self, symbol: Symbol) -> Index:
        d, value = self.d, symbol.value
        if symbol in self._counters:
            return self._counters[symbol]
        if value is None:  # A trip count.
            assert symbol.least is not None
            if symbol not in self._trips:
                operands = [self._index_value(index) for index in (self.index(symbol.least), 0)]
                self._trips[symbol] = d.index(d.scalar("arith.maxsi", operands, INDEX))
            return self._trips[symbol]
        if symbol.axis is None:
            return d.index(self._visible(value))
        if isinstance(value.type, MemRefType):
            return (d.scalars.shape(self._visible(value)) or ())[symbol.axis]
        size: Index = self._visible(d.get(self.written.names.get(value, value))).sizes[symbol.axis]
        return size

    def _sees(self, value: Value) -> bool:
        return value.block is not None and value.block in self.d.open_blocks()

    def _visible(self, value: Value) -> Value:
        if not self._sees(value):
            raise Unbuildable("it uses a value that is not defined there")
        return value

    def _index_value(self, index: Index) -> Value:
        value = self.d.add("size", [], [Value(INDEX)], Size((index,))).result
        self.d.scalars.known[value] = index
        return value

    def _shape(self, step: Step | None) -> Shape:
        assert step is not None
        return tuple(map(self.index, step.shape))

    def _box(self, box: Step | None) -> Box:
        if not isinstance(box, Box):
            raise Unbuildable("it has a reshape where a window belongs")
        offsets, strides = ([*map(self.index, indices)] for indices in (box.offsets, box.strides))
        return Box.of(offsets, strides, box.axes, self._shape(box))

    def _element(self, window: Step | None) -> Box:
        if product((box := self._box(window)).extents) != 1:
            raise Unbuildable("its window has more than one element")
        return box

    def _expect_rank(self, value: Value, rank: int) -> None:
        if len(value.sizes) != rank:
            raise Mistyped(f"it has a {value.type.text} where a tensor of rank {rank} belongs")

    def _named(self, term: Term, _element: OtherType) -> Value:
        name = term.value or self.carried.get((term.kind, term.operands[0] if term.kind == "Final" else term))
        if name is None or not (value := self.d.get(name)).buffered:
            raise Unbuildable("it uses a value that is not defined there")
        return self._visible(value)

    def _empty(self, term: Term, element: OtherType) -> Value:
        return self.d.empty_of(element, self._shape(term.step), self.space)

    def _fill(self, term: Term, element: OtherType) -> Value:
        return fill(self.d, self.scalar(term.operands[0], element), self._empty(term, element))

    def _view(self, term: Term, element: OtherType) -> Value:
        d, source = self.d, self.tensor(term.operands[0], element)
        kind = TensorType(static_shape(shape := self._shape(term.step)), element)
        if isinstance(term.step, Reshape):
            self._expect_rank(source, sum(len(axes) for axes, _ in term.step.groups or [(source.sizes, ())]))
            return source if shape == source.shape else reshape(d, source, replace(term.step, shape=shape), kind)
        box = self._box(term.step)
        self._expect_rank(source, len(box.axes))
        if not (box.permutes or box.broadcasts):
            return self._slice(source, box)
        if (taken := cover(box)) is None:
            raise Unbuildable("it has a stride of 0")
        arguments = [Value(element), Value(element)]
        maps = [projection(len(shape), arrangement(box).axes), identity(len(shape))]
        operands = [self._slice(source, taken), d.empty_of(element, shape, self.space)]
        return generic(d, operands, maps, yielding(arguments, [], arguments[:1], d.source.location))[0]

    def _slice(self, source: Value, box: Box) -> Value:
        if box.shape == source.shape and box.takes_all(source.shape):
            return source
        view = self.d.view(source, box, TensorType(static_shape(box.shape), source.tensor.element), box.shape)
        return self.d.hold(view, for_next_op=False)

    def _insert(self, term: Term, element: OtherType) -> Value:
        piece, destination = (self.tensor(operand, element) for operand in term.operands)
        if (window := self._box(term.step)).permutes or window.broadcasts:
            raise Unbuildable("it inserts into a view that is no window")
        self._expect_rank(destination, len(window.axes))
        return self.d.insert(self.typed(piece, TensorType(static_shape(window.shape), element)), destination, window)

    def _store(self, term: Term, element: OtherType) -> Value:
        d, scalar, window = self.d, self.scalar(term.operands[0], element), self._element(term.step)
        destination, indices = self.tensor(term.operands[1], element), [*map(self._index_value, window.offsets)]
        self._expect_rank(destination, len(indices))
        held = d.hold(destination)
        write = Write(1, result := d.like(held), product(held.sizes) == 1, part=window)
        d.add("memref.store", [scalar, held, *indices], [result], Access([], [write]))
        return result

    def _compute(self, term: Term, _element: OtherType) -> Value:
        d, made, operands = self.d, kernel(term), []
        for operand in made.operands:
            if operand.kind is None:
                assert isinstance(operand.argument.type, OtherType)
                operands.append(self.scalar(operand.term, operand.argument.type))
            else:
                operands.append(self.typed(self.tensor(operand.term, operand.kind.element), operand.kind))
        op = made.as_op(operands)
        for value in captured(op):
            self._visible(value)
        assert made.op.source is not None
        outer, d.source = d.source, made.op.source
        result = structured(d, op)[0]
        d.source, d.pieces[result] = outer, [*map(self._tiled, made.pieces)]
        return result

    def _tiled(self, piece: Piece) -> Piece:
        """A piece that is another block in each iteration is not repeated by that loop."""
        spans = list(zip(piece.window.offsets, piece.window.extents, strict=True))
        tiles = [
            c
            for c, size in self._blocks.items()
            if any(n == size and split(o, {c}.__contains__)[0] == variable(c) for o, n in spans)
        ]
        return piece._replace(loops=piece.loops + len(tiles))

    def _structured(self, term: Term, _element: OtherType) -> Value:
        assert term.op is not None
        arguments = term.op.body.arguments
        operands = [
            (self.scalar if _is_scalar(part) else self.tensor)(part, _element_of(argument))
            for part, argument in zip(term.operands, arguments, strict=False)
        ]
        for part, name in zip(term.operands[len(arguments) :], term.words, strict=True):
            self.d.bind(name, self.tensor(part, name.tensor.element))
        for value in set(captured(term.op)).difference(term.words):
            self._visible(value)
        return structured(self.d, replace(term.op, operands=operands))[0]

    def _folded(self, term: Term, element: OtherType) -> Value:
        from ir_bridge.describe.folding import fold  # It imports NumPy, which is slow.

        assert term.value is not None
        name, (attributes,) = Value(TensorType(static_shape(term.value.sizes), element)), term.words
        if not attributes:  # They are kept for the next trial.
            attributes["value"] = attribute_of(fold(term.value), name.tensor, self.written.module.context)
        MODELS["arith.constant"](self.d, Op("arith.constant", [], [name], attributes))
        return self.d.get(name)

    def _early(self, term: Term, element: OtherType) -> Value:
        return self.tensor(term.operands[0], element)

    def _result(self, term: Term, _element: OtherType) -> Value:
        (loop,), (position,) = term.operands, term.words
        if loop not in self._results or not self._sees(self.d.get(self._results[loop][0])):
            self._results[loop] = self._loop(loop)
        return self.d.get(self._results[loop][position])

    def _loop(self, loop: Term) -> list[Value]:
        d, (counter, limit, size, elements) = self.d, loop.words
        step = int(bounds(size)[1])
        inits, states, nexts = (loop.operands[n * len(elements) : (n + 1) * len(elements)] for n in range(3))
        for part in _steady(nexts, states, counter):
            self.tensor(part, element_given(part) or elements[0])
        starts = [self.tensor(init, element) for init, element in zip(inits, elements, strict=True)]
        arguments, yielded, results = ([Value(start.type) for start in starts] for _ in range(3))

        def iterate() -> None:
            self._counters[counter], self._blocks[counter] = d.index(induction), size
            for symbol in symbols([size]):
                left = [self._index_value(index) for index in (step, self.index(limit) - d.index(induction))]
                self._counters[symbol] = d.index(d.scalar("arith.minsi", left, INDEX))
            self.carried |= {("State", state): name for state, name in zip(states, arguments, strict=True)}
            for following, argument, name in zip(nexts, arguments, yielded, strict=True):
                d.bind(name, self.typed(self.tensor(following, name.tensor.element), name.tensor))
                if d.get(name).shape != d.get(argument).shape:
                    raise Unbuildable("a state of its loop may change its shape")

        induction, limits = Value(INDEX), [self._index_value(index) for index in (0, self.index(limit), step)]
        body = Block([induction, *arguments], [d.step(iterate), Op("scf.yield", yielded, location=d.source.location)])
        MODELS["scf.for"](d, Op("scf.for", [*limits, *starts], results, {}, [[body]]))
        return results

    def _select(self, term: Term, element: OtherType) -> Value:
        """What only one side needs is built in that side's branch."""
        d, condition, sides = self.d, self.scalar(term.operands[0], BOOLEAN), term.operands[1:]
        names, result = [Value(INDEX) for _ in sides], Value(INDEX)
        for shared in [part for part in sides[0].parts() if part in set(sides[1].parts())]:
            if shared.kind == "Compute":
                raise Unbuildable("both sides would compute one tensor")
            if shared.kind == "Structured":
                self.tensor(shared, element_given(shared) or element)

        def build(side: Term, name: Value) -> None:
            value = self.tensor(side, element)
            result.type = name.type = value.type if result.type == INDEX else result.type
            d.bind(name, self.typed(value, name.tensor))

        yields = (Op("scf.yield", [name], location=d.source.location) for name in names)
        steps = [d.step(partial(build, side, name)) for side, name in zip(sides, names, strict=True)]
        regions = [[Block([], [step, last])] for step, last in zip(steps, yields, strict=True)]
        MODELS["scf.if"](d, Op("scf.if", [condition], [result], {}, regions))
        if d.get(names[0]).shape != d.get(names[1]).shape:
            raise Unbuildable("its two sides may differ in shape")
        return d.get(result)


_TENSORS = ("Empty", "Fill", "View", "Insert", "Store", "Compute", "Select", "Structured", "Folded", "Early", "Result")


def _is_scalar(term: Term) -> bool:
    is_named = term.kind == "Value" and term.value is not None and isinstance(term.value.type, OtherType)
    return is_named or term.kind in ("Load", "First", "AtVisit")


def element_given(term: Term) -> OtherType | None:
    """If a tensor of the input or an op tells it."""
    if term.kind == "Structured" and term.op:
        return _element_of(term.op.body.arguments[-1])
    if term.value:
        return _element_of(term.value) if _is_scalar(term) else term.value.tensor.element
    return next(filter(None, map(element_given, term.operands[term.kind == "Select" :])), None)


def _element_of(scalar: Value) -> OtherType:
    assert isinstance(scalar.type, OtherType)
    return scalar.type


def _steady(nexts: Sequence[Term], states: Sequence[Term], counter: Symbol) -> Iterator[Term]:
    """The computations in a loop's body that are the same in each iteration."""
    moving = set(states)
    for part in post_order(nexts, lambda term: () if term.kind == "Loop" else term.operands):
        is_inner = part.kind in ("Loop", "Select") or not moving.isdisjoint(part.operands)
        if is_inner or (part.step and counter in symbols(part.step.indices)):
            moving.add(part)
        elif part.kind in ("Compute", "Structured"):
            yield part
