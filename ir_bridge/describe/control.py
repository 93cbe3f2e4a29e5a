"""Loops and branches."""

from collections.abc import Sequence

from ir_bridge.describe.describer import Describer, describes
from ir_bridge.describe.linalg import elementwise
from ir_bridge.describe.opaque import leave_whole
from ir_bridge.describe.scalars import evaluate
from ir_bridge.ir.attributes import mixed, segments
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.decode import affine_map
from ir_bridge.model.behaviour import Branch, BufferSwap, Join, Loop, Yield
from ir_bridge.model.indices import Index, symbols


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def _held(d: Describer, values: Sequence[Value]) -> list[Value]:
    given = [d.get(value) for value in values]
    return [d.hold(value) if value.buffered else value for value in given]


def _terminate(d: Describer, source: Op, operands: Sequence[Value]) -> Op:
    terminator = d.add(source.name, operands, [], Yield(), source.attributes)
    terminator.location = source.location
    return terminator


def _common_space(d: Describer, values: Sequence[Value]) -> str | None:
    first = values[0]
    for other in values[1:]:
        if other.space != first.space:
            one, two = (f"{v.space or 0} (from {d.environment.module.locate(_producer(v))})" for v in (first, other))
            raise d.refuse(f"one tensor would be in two memory spaces, {one} and {two}")
    return first.space


def _producer(value: Value) -> Op | None:
    while value.owner and value.owner.name == "hold" and value.owner.operands:
        if value.owner.operands[0].space != value.space:
            break
        value = value.owner.operands[0]
    return value.owner or (value.block.owner if value.block else None)


def _join(d: Describer, source: Value, op: Op, sources: list[tuple[Value, Op]]) -> Value:
    """The tensor that stands for `source` outside the regions that hand it over."""
    values = [value for value, _ in sources]
    result = d.new(source.tensor, None, _common_space(d, values))
    if result.shape is not None and all(value.shape is not None for value in values):
        columns = list(zip(result.shape, *(value.sizes for value in values), strict=True))
        for own, *sizes in columns:
            for symbol in symbols([own]):
                symbol.is_part = all(other.is_part for other in symbols(sizes))
        result.shape = tuple(
            sizes[0] if not isinstance(own, int) and len(set(sizes)) == 1 and d.is_visible((sizes[0],)) else own
            for own, *sizes in columns
        )
    d.joins[result] = Join(op, sources)
    d.bind(source, result)
    return result


@describes("scf.if", "scf.index_switch", "scf.execute_region", "affine.if", "shape.assuming", "memref.alloca_scope")
def _branch(d: Describer, op: Op) -> None:
    if any(len(region) > 1 for region in op.regions):
        raise d.refuse("its branches could not be turned into loops and conditionals")
    branch = d.op(op.name, op.operands, [], Branch(), op.attributes)
    for region in op.regions:
        if not region:
            branch.regions.append([])
            continue
        with d.inside(d.region(branch, [])):
            d.describe(region[0].ops[:-1])
    columns = list(zip(*(block.terminator.operands for block in op.blocks), strict=True))
    siblings = [next((d.get(v) for v in column if v not in d.poison), None) for column in columns]
    terminators = []
    for source, block in zip(op.blocks, branch.blocks, strict=True):
        with d.inside(block):
            yielded = [
                d.empty(like.tensor, like.sizes, like.space, unguarded=True)
                if v in d.poison and like and d.is_visible(like.shape)
                else v
                for v, like in zip(source.terminator.operands, siblings, strict=True)
            ]
            terminators.append(_terminate(d, source.terminator, _held(d, yielded)))
    for slot, result in enumerate(op.results):
        sources = [(terminator.operands[slot], terminator) for terminator in terminators]
        branch.results.append(_join(d, result, branch, sources) if _is_tensor(result) else result)
    d.append(branch)


@describes("arith.select")
def _select(d: Describer, op: Op) -> None:
    condition, *choices = op.operands
    if _is_tensor(condition):
        return elementwise(d, op)
    regions = [[Block([], [Op("scf.yield", [choice], location=op.location)])] for choice in choices]
    _branch(d, Op("scf.if", [condition], op.results, op.attributes, regions))


class _Carrier:
    """The tensors that one loop carries, each followed by a spare buffer where it keeps its size."""

    def __init__(self, d: Describer, op: Op, behaviour: Loop, inits: int) -> None:
        self.d, self.source = d, op
        first = len(op.operands) - inits
        self.sources = op.body.arguments[len(op.body.arguments) - inits :]
        given = [d.get(init) for init in op.operands[first:]]
        paired = zip(given, self.sources, strict=True)
        alternating = [
            n for n, (v, s) in enumerate(paired) if v.shape and s not in d.varying and not behaviour.parallel
        ]
        spares = [d.empty(given[n].tensor, given[n].sizes, given[n].space) for n in alternating]
        held = _held(d, given)
        self.loop = d.op(op.name, [*op.operands[:first], *held, *spares], [], behaviour, op.attributes)
        self.arguments = [self._argument(source, init) for source, init in zip(self.sources, held, strict=True)]
        self.spares = {slot: d.like(spare) for slot, spare in zip(alternating, spares, strict=True)}
        for (slot, spare), init in zip(self.spares.items(), spares, strict=True):
            d.joins[spare] = Join(self.loop, [(init, self.loop)], True, None, self.arguments[slot], contentless=True)
        leading = op.body.arguments[: len(op.body.arguments) - inits]
        self.block = d.region(self.loop, [*leading, *self.arguments, *self.spares.values()])

    def _argument(self, source: Value, init: Value) -> Value:
        if not init.buffered:
            return source
        argument = self.d.new(source.tensor, None if source in self.d.varying else init.shape, init.space)
        self.d.joins[argument] = Join(self.loop, [(init, self.loop)], carried=True)
        self.d.bind(source, argument)
        return argument

    def close(self, source: Op, pairs: Sequence[tuple[Value, Value]]) -> None:
        """End an iteration. `pairs` has each carried buffer that may alternate and its spare, as seen from here."""
        d = self.d
        yielded = _held(d, source.operands)
        terminator = d.op(source.name, yielded, [], Yield(), source.attributes)
        for slot, (carried, spare) in zip(self.spares, pairs, strict=True):
            terminator.operands.append(
                d.add("turn", [carried, spare, yielded[slot]], [d.like(spare)], BufferSwap()).result
            )
        terminator.location = source.location
        d.append(terminator)
        arguments = [*self.arguments, *self.spares.values()]
        for slot, (argument, value) in enumerate(zip(arguments, terminator.operands, strict=True)):
            if argument.buffered:
                join = d.joins[argument]
                join.sources.append((value, terminator))
                _common_space(d, [join.sources[0][0], value])
                if slot < len(self.sources) and value.shape != argument.shape:
                    d.varying.add(self.sources[slot])

    def finish(self) -> None:
        """Give a counted loop its results: what it would carry into one more iteration."""
        d, behaviour = self.d, self.loop.behaviour
        assert isinstance(behaviour, Loop)
        sources: list[Value | None] = [*self.source.results, *[None] * len(self.spares)]
        for source, argument in zip(sources, [*self.arguments, *self.spares.values()], strict=True):
            result = source or argument
            if argument.buffered:
                join = d.joins[argument]
                result = d.new(
                    argument.tensor, argument.shape if d.is_visible(argument.shape) else None, argument.space
                )
                handed = join.sources[-1:] if behaviour.trips else join.sources
                d.joins[result] = Join(self.loop, handed, follows=argument, contentless=join.contentless)
                if source:
                    d.bind(source, result)
            self.loop.results.append(result)
        d.append(self.loop)


def _counted(d: Describer, op: Op, lower: Index | None, upper: Index | None, step: Index) -> None:
    variable, behaviour = op.body.arguments[0], Loop()
    if lower is not None and upper is not None and "unsignedCmp" not in op.attributes:
        behaviour.trips, behaviour.limits = d.scalars.induction(variable, lower, upper, step), (lower, upper)
    if isinstance(step, int):
        behaviour.induction = (d.index(variable), step)
    carrier = _Carrier(d, op, behaviour, len(op.results))
    with d.inside(carrier.block):
        d.describe(op.body.ops[:-1])
        carrier.close(op.body.terminator, [(carrier.arguments[slot], spare) for slot, spare in carrier.spares.items()])
    carrier.finish()


@describes("scf.for")
def _for(d: Describer, op: Op) -> None:
    lower, upper, step = map(d.index, op.operands[:3])
    _counted(d, op, lower, upper, step)


@describes("affine.for")
def _affine_for(d: Describer, op: Op) -> None:
    limits = []
    for name, operands in zip(("lowerBoundMap", "upperBoundMap"), segments(op), strict=False):
        results = affine_map(op.attributes[name]).results
        limits.append(evaluate(results[0], [*map(d.index, operands)]) if len(results) == 1 else None)
    _counted(d, op, limits[0], limits[1], int(op.attributes["step"]))


@describes("scf.while")
def _while(d: Describer, op: Op) -> None:
    before, after = op.blocks
    carrier = _Carrier(d, op, Loop(), len(op.operands))
    loop = carrier.loop
    threaded = [value for slot, spare in carrier.spares.items() for value in (carrier.arguments[slot], spare)]
    with d.inside(carrier.block):
        d.describe(before.ops[:-1])
        condition = _terminate(d, before.terminator, [*_held(d, before.terminator.operands), *threaded])

    def forwarded(sources: Sequence[Value]) -> list[Value]:
        pairs = zip(sources, condition.operands[1:], strict=False)
        values = [_join(d, s, loop, [(given, condition)]) if given.buffered else s for s, given in pairs]
        for value in threaded:
            values.append(copy := d.like(value))
            d.joins[copy] = Join(loop, [(value, condition)], spare_for=d.joins[value].spare_for, contentless=True)
        return values

    arguments = forwarded(after.arguments)
    with d.inside(d.region(loop, arguments)):
        d.describe(after.ops[:-1])
        extra = arguments[len(after.arguments) :]
        carrier.close(after.terminator, list(zip(extra[::2], extra[1::2], strict=True)))
    loop.results = forwarded(op.results)
    d.append(loop)


@describes("scf.forall")
def _forall(d: Describer, op: Op) -> None:
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    limits = [[*map(d.index, mixed(op, name, group))] for name, group in zip(names, segments(op), strict=False)]
    behaviour = Loop(parallel=True, trips=1, hoists=False)
    for variable, lower, upper, step in zip(op.body.arguments, *limits, strict=False):
        trips = d.scalars.induction(variable, lower, upper, step)
        behaviour.trips = None if trips is None or behaviour.trips is None else behaviour.trips * trips
    behaviour.hoists = behaviour.trips == 1
    carrier = _Carrier(d, op, behaviour, len(op.results))
    with d.inside(carrier.block):
        terminator = op.body.terminator
        d.describe([*op.body.ops[:-1], *terminator.body.ops])
        d.append(Op(terminator.name, [], [], {}, [[Block()]], terminator.location))
    carrier.finish()


@describes("scf.forall.in_parallel")
def _in_parallel(d: Describer, op: Op) -> None:
    """Of a loop that stays on tensors. Nothing but its insertions may stand in it."""
    leave_whole(d, op)
