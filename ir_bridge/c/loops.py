"""The loops of any structured op. Each element is computed by the same ops, in the same order, as in plain loops."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import product
from math import prod

from ir_bridge.c.code import Atoms, Code, number, plus, times, write
from ir_bridge.c.kinds import address, element_size, load, parts, scalar, store
from ir_bridge.c.memory import size
from ir_bridge.c.nests import Nest, Operand, Position

# Outputs whose sums are kept in registers together. A Cortex-M has 14 registers for integers and 32 for floats, and
# larger processors run adjacent floats as vectors.
_INTEGERS, _FLOATS, _ADJACENT_FLOATS = 5, 8, 16
_UNROLLED_TERMS = 10  # Of a sum. It covers a window of 3 by 3, whose neighbours then share their loads.
_UNROLLED_OPS = 8  # A longer body is written once.
_SMALL_NEST = 8192  # Points. Their operands fit any cache, in whatever order they are visited.
_LOOP_START = 3  # What it costs to enter a loop, in loads.

Loaded = dict[tuple[str, str], Atoms]  # By pointer and offset.


def write_loops(c: Code, nest: Nest) -> None:
    if nest.sums and nest.reductions:
        _sums(c, nest)
    elif not _move(c, nest):
        _points(c, nest, _ordered(nest), {}, {})


@contextmanager
def looping(c: Code, nest: Nest, loops: Sequence[int], position: Position) -> Iterator[Position]:
    with ExitStack() as stack:
        yield position | {loop: (stack.enter_context(c.loop(nest.extents[loop])), 0) for loop in loops}


def _ordered(nest: Nest) -> list[int]:
    """In a small nest, the innermost loop is the one that moves the fewest inputs: a channel's scale then stays put."""
    extents = {loop: number(nest.extents[loop]) or _SMALL_NEST for loop in nest.loops}
    if not nest.sums or not nest.loops or prod(extents.values()) >= _SMALL_NEST:
        return nest.loops

    def cost(loop: int) -> float:
        return sum(one.moves(loop) for one in nest.inputs) + (_LOOP_START + len(nest.inputs)) / extents[loop]

    last = min(reversed(nest.loops), key=cost)
    return [*(loop for loop in nest.loops if loop != last), last]


def _read(c: Code, operand: Operand, position: Position, loaded: Loaded) -> Atoms:
    if (key := (operand.pointer, operand.offset(position))) not in loaded:
        loaded[key] = load(c, operand.element, *key)
    return loaded[key]


def _evaluate(c: Code, nest: Nest, position: Position, loaded: Loaded, outputs: Sequence[Atoms]) -> list[Atoms]:
    c.bind([one.argument for one in nest.inputs], [_read(c, one, position, loaded) for one in nest.inputs])
    c.bind([one.argument for one in nest.outputs], outputs)
    places = (position.get(loop, ("0", 0)) for loop in range(len(nest.extents)))
    c.position = [(plus(at, str(more)), extent) for (at, more), extent in zip(places, nest.extents, strict=True)]
    write(c, nest.body.ops[:-1])
    return [c[value] for value in nest.body.terminator.operands]


def _points(c: Code, nest: Nest, loops: Sequence[int], position: Position, loaded: Loaded) -> None:
    """An input is loaded outside the loops that do not move it: C's compiler cannot tell that no store changes it."""
    if not loops:
        before = [_read(c, one, position, {}) for one in nest.outputs]
        for one, atoms in zip(nest.outputs, _evaluate(c, nest, position, loaded, before), strict=True):
            store(c, one.element, one.pointer, one.offset(position), atoms)
        return
    if nest.sums and all(number(nest.extents[loop]) for loop in loops):
        for one in (one for one in nest.inputs if not any(map(one.moves, loops))):
            _read(c, one, position, loaded)
    with looping(c, nest, loops[:1], position) as inner:
        _points(c, nest, loops[1:], inner, dict(loaded))


def _move(c: Code, nest: Nest) -> bool:
    """A copy or a fill of adjacent elements is a call of `memcpy` or `memset`."""
    if len(nest.body.ops) > 1 or len(nest.outputs) > 1 or not nest.loops:
        return False
    (target,), (moved,), (*outer, last) = nest.outputs, nest.body.terminator.operands, nest.loops
    source = next((one for one in nest.inputs if one.argument is moved), None)
    width = element_size(target.element)
    if any(one.steps[last] != str(width) for one in (target, source or target)) or moved is target.argument:
        return False
    if not source and width > 1 and set(c[moved]) - {"0", scalar(c, target.element).literal(0)}:
        return False
    length = times(nest.extents[last], str(width))
    with looping(c, nest, outer, {}) as position:
        to = c.let("char *", address(target.pointer, target.offset(position)))
        guards = [f"{length} > 0"] * (number(length) is None)
        if source:
            origin = c.let("char *", address(source.pointer, source.offset(position)))
            action, guards = f"memcpy({to}, {origin}", [*guards, f"{to} != {origin}"]
        else:
            action = f"memset({to}, {c[moved][0] if width == 1 else 0}"
        c.say(f"if ({' && '.join(guards)}) " * bool(guards) + f"{action}, (size_t)({length}));")
    return True


def _sums(c: Code, nest: Nest) -> None:
    """Several outputs are summed at once, in registers, so that they share loads."""
    is_short = len(nest.body.ops) * sum(len(parts(c, one.element)) for one in nest.outputs) <= _UNROLLED_OPS
    rolled, terms = list(nest.reductions), list[Position]([{}])
    while is_short and rolled and 0 < (count := number(nest.extents[rolled[-1]]) or 0) <= _UNROLLED_TERMS // len(terms):
        loop = rolled.pop()
        terms = [{loop: ("0", n)} | term for n in range(count) for term in terms]
    choices = [(loop, _width(c, nest, loop)) for loop in nest.parallel if is_short]
    along, width = min(choices, key=lambda choice: _loads(nest, terms, *choice), default=(-1, 1))

    def nested(loops: Sequence[int], position: Position, count: int) -> None:
        if not loops:
            counter, first = position.get(along, ("0", 0))
            block = [position | {along: (counter, first + n)} for n in range(count)] if count > 1 else [position]
            _block(c, nest, block, rolled, terms)
        elif loops[0] == along:
            for start, stop, step in pieces(c, nest.extents[along], width):
                with c.loop(stop, start, step) as counter:
                    nested(loops[1:], position | {along: (counter, 0)}, step)
        else:
            with looping(c, nest, loops[:1], position) as inner:
                nested(loops[1:], inner, count)

    nested(nest.parallel, {}, 1)


def pieces(c: Code, extent: str, width: int) -> list[tuple[str, str, int]]:
    """The start, the stop and the step of a loop over whole blocks, and of one over the rest."""
    if (known := number(extent)) is None:
        whole = size(c, f"{extent} - {extent} % {width}")
        return [("0", whole, width), (whole, extent, 1)]
    rest = known % width
    return [("0", str(known - rest), width)] * (known >= width) + [(str(known - rest), extent, rest)] * bool(rest)


def _width(c: Code, nest: Nest, loop: int) -> int:
    most = _INTEGERS
    if scalar(c, nest.outputs[0].element).is_native_float:
        is_adjacent = all(one.steps[loop] in ("0", str(one.element.size)) for one in nest.operands)
        most = _ADJACENT_FLOATS if is_adjacent else _FLOATS
    extent = number(nest.extents[loop]) or most
    return next((width for width in range(most, (most + 1) // 2, -1) if extent % width == 0), min(most, extent))


def _loads(nest: Nest, terms: Sequence[Position], loop: int, width: int) -> tuple[float, int]:
    """For each output. Of equal ones, the block whose elements lie closest is the best."""
    reads = product(nest.inputs, terms, range(width))
    distinct = {(one.pointer, one.offset(term | {loop: ("0", n)})) for one, term, n in reads}
    return (len(distinct) + 1) / width, prod(abs(number(one.steps[loop]) or 2**31) for one in nest.outputs)


def _block(c: Code, nest: Nest, block: Sequence[Position], rolled: Sequence[int], terms: Sequence[Position]) -> None:
    def started(one: Operand, position: Position) -> Atoms:
        return [*map(c.variable, parts(c, one.element), nest.start or _read(c, one, position, {}))]

    totals = [[started(one, position) for one in nest.outputs] for position in block]
    with looping(c, nest, rolled, {}) as step:
        loaded: Loaded = {}
        for term in terms:
            for position, own in zip(block, totals, strict=True):
                results = _evaluate(c, nest, position | step | term, loaded, own)
                c.assign([atom for atoms in own for atom in atoms], [atom for atoms in results for atom in atoms])
                if len(terms) > 1 and c.types[total := own[0][0]] == "int32_t":
                    c.say(f"BZ_SETTLE({total});")
    for position, own in zip(block, totals, strict=True):
        for one, atoms in zip(nest.outputs, own, strict=True):
            store(c, one.element, one.pointer, one.offset(position), atoms)
