"""Find the tensors that depend only on constants, and that can be stored in their place."""

from math import prod

from bufferize.egraph.term_demand import behind
from bufferize.egraph.term_facts import TermFacts
from ir_bridge.describe.kernels import loops_of
from ir_bridge.describe.scalar_ops import EXACT, spelling
from ir_bridge.ir.ops import Op, Value, captured
from ir_bridge.model.behaviour import Constant, Hold, Insert
from ir_bridge.model.constants import DTYPES, is_readable
from ir_bridge.model.indices import is_static
from ir_bridge.model.places import Box
from ir_bridge.model.subscripts import of_affine

GROWTH, SPARE_BYTES = 1.25, 64  # A result may take this multiple of the constants that go for it, and these bytes.
MOST_TERMS, MOST_POINTS = 4096, 2**28  # Of one reduction, and of one op. They bound the time that folding takes.


def state_constants(facts: TermFacts) -> None:
    cores = [value for value, core in facts.cores.items() if value is core]
    stored = {core for core in cores if core.owner and _is_stored(core.owner) and _is_plain(core)}
    varied = {core for core in stored if core.owner and core.owner.behaviour.splat is None}  # type: ignore[attr-defined]
    known = set(stored)
    for core in cores if varied else ():
        parts = facts.parts.get(core)
        if parts is not None and core.owner and known.issuperset(parts) and _is_plain(core) and _is_exact(facts, core):
            known.add(core)
            varied.update([core] * (not varied.isdisjoint(parts)))
    covered: set[Value | None] = set()
    for core in sorted(varied - stored, key=lambda core: -core.number):
        if covered.issuperset(map(facts.result_of, facts.users[core])) or _fold(facts, core, stored, varied):
            covered.add(core)


def _fold(facts: TermFacts, core: Value, stored: set[Value], varied: set[Value]) -> bool:
    step = facts.viewed[core][1] if core in facts.viewed else None
    if core not in facts.names or (isinstance(step, Box) and step.broadcasts):
        return False
    going = {core, *behind(facts, core, lambda one: facts.parts.get(one, ()), lambda _: True)}
    if all(one in stored or (one.owner and one.owner.name == "view") for one in going):
        return False  # Slices and reshapes cost nothing.
    sliced = (one for one in going if one in facts.viewed and facts.viewed[one][0] in facts.partly_read - going)
    freed = [*(going & stored & varied), *(one for one in sliced if facts.viewed[one][0] in stored & varied)]
    if _bytes(core) > GROWTH * sum(map(_bytes, freed)) + SPARE_BYTES:
        return False
    facts.parts |= {one: [] for one in going & stored}
    facts.foldable.add(core)
    facts.add("foldable", core)
    return True


def _bytes(core: Value) -> int:
    return int(prod(core.sizes)) * (core.tensor.element.size or 0)


def _is_stored(op: Op) -> bool:
    return isinstance(op.behaviour, Constant) and is_readable(op.behaviour.value)


def _is_plain(core: Value) -> bool:
    return is_static(core.sizes) and all(size > 0 for size in core.sizes) and core.tensor.element.text in DTYPES


def _is_number(scalar: Value) -> bool:
    return bool(scalar.owner and scalar.owner.name == "arith.constant" and scalar.type.text in DTYPES)


def _is_exact(facts: TermFacts, core: Value) -> bool:
    op = core.owner
    assert op is not None
    if core in facts.viewed:
        return is_static(facts.viewed[core][1].indices)
    if core in facts.filled:
        return _is_number(facts.filled[core])
    if isinstance(op.behaviour, Insert):
        return op.behaviour.window is not None and is_static(op.behaviour.window.indices)
    if core.number not in facts.geometry.computed:
        return isinstance(op.behaviour, Hold)
    nest = loops_of(op)
    if not is_static(sizes := tuple(size or 0 for size in nest.sizes)) or 0 in sizes:
        return False
    points = int(prod(sizes))  # type: ignore[arg-type]
    scalars = [*captured(op), *(value for value in op.operands if not value.buffered)]
    return (
        points <= min(MOST_POINTS, MOST_TERMS * prod(core.sizes))
        and all(of_affine(expression) is not None for mapping in nest.maps for expression in mapping.results)
        and all(map(_is_number, scalars))
        and all(map(_is_exact_op, op.body.ops[:-1]))
    )


def _is_exact_op(op: Op) -> bool:
    types = {value.type.text for value in (*op.operands, *op.results)}
    if op.name == "arith.constant":
        return types <= DTYPES.keys()
    has_flags = spelling(op).count("=") > ("predicate" in op.attributes)
    # A processor may compute with halves in a wider type, and not round after each op.
    is_wide = "f16" not in types or op.name == "arith.extf"
    return op.name in EXACT and types <= DTYPES.keys() and is_wide and not has_flags
