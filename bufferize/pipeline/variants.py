"""Choose the callees' plans together with their callers': which arguments each may write, and may return."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from bufferize.extract.problem import RESULT
from bufferize.pipeline.chooser import Candidate, Chooser
from bufferize.pipeline.planned import Planned, entry_points
from bufferize.tuning import TRIAL_WORK
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Call
from ir_bridge.model.indices import is_static
from ir_bridge.model.places import Origin, leaves

NEW_RESULTS = -1  # In place of a position: no result lies in an argument.
AS_WRITTEN = -2  # Likewise: it takes no rewrite.
# Each entry is a function and an argument's position. An argument that the program uses as a destination is then left
# intact. One of a private function that it does not use so may then be overwritten. Positions past the arguments
# are results, for which callers then pass a buffer.
Variant = frozenset[tuple[Op, int]]
Plans = Mapping[Op, Planned]


def cheapest_variant(plan: Callable[[Variant], Plans], variant: Variant, plans: Plans) -> tuple[Variant, Plans]:
    """Try the changes that could spare a caller a buffer, first all at once, and keep each that lowers the price."""
    work, known = 2 * (TRIAL_WORK + _size(plans.values())), set(plans.values())

    def charged(changed: Variant) -> Plans:
        nonlocal work
        trial = plan(changed)
        work -= len(trial) + _size(one for one in trial.values() if one not in known)
        known.update(trial.values())
        return trial

    chooser = Chooser(variant, charged, _rank)
    chooser.outcomes[variant], before = plans, None
    while chooser.chosen != before and work > 0:
        before, best = chooser.chosen, chooser.best
        singles = list(dict.fromkeys(_changes(best, before)))
        chooser.offer(before ^ frozenset().union(*singles))
        if chooser.chosen == before and work > 0:
            spare = chooser.offer(wider := before | _spare(best))
            if spare and chooser.chosen == before != wider:  # It may pay once the callers that lose are spared.
                singles.append(before ^ wider ^ frozenset().union(*_changes(spare, wider)))
        chooser.weigh([Candidate(one, one) for one in singles], lambda: work > 0 and chooser.chosen == before)  # noqa: B023
    return chooser.chosen, chooser.best


def _size(plans: Iterable[Planned]) -> int:
    return sum(len(one.problem.decisions) for one in plans)


def _rank(plans: Plans) -> tuple[int, int]:
    return sum(one.best.penalty for one in plans.values()), sum(plans[op].best.price for op in entry_points(plans))


def _spare(plans: Plans) -> Variant:
    """The arguments that a function which allocates could overwrite instead."""
    allocating = (source for source, one in plans.items() if one.best.usage.allocations)
    return frozenset(
        (source, argument.position)
        for source in allocating
        for argument in plans[source].problem.function.arguments.values()
        if argument.is_spare
    )


def _changes(plans: Plans, variant: Variant) -> Iterator[Variant]:
    for one in plans.values():
        places = one.plan.places
        for op, callee in one.calls(plans):
            assert isinstance(op.behaviour, Call)
            for write in op.behaviour.writes:
                if places[held := op.operands[write.slot]].root.value is held and write.slot < len(
                    callee.body.arguments
                ):
                    yield _written(plans, callee, write.slot)
            passed = frozenset(
                (callee, len(callee.body.arguments) + n) for n in _copied_results(one, op, plans[callee])
            )
            yield from [passed] if passed else ()
            if any(considered.is_chosen for considered in plans[callee].considered):
                yield frozenset([(callee, AS_WRITTEN)])
            moved = (
                user
                for result in op.results
                if result in places and any(leaf.root.origin is not Origin.RETURNED for leaf in leaves(places[result]))
                for user, _ in one.plan.function.uses[result]
            )
            if (callee, NEW_RESULTS) not in variant and any(_gets_own_buffer(one, user.results) for user in moved):
                yield frozenset([(callee, NEW_RESULTS)])


def _copied_results(one: Planned, call: Op, callee: Planned) -> Iterator[int]:
    """Those that a private callee always allocates, and that this caller moves or has its own caller's buffer for."""
    function, plan = callee.plan.function, one.plan
    if function.is_public or callee.is_recursive or function.settings.boundary_layout:
        return
    has_room = any(argument.result is not None for argument in plan.function.arguments.values())
    for number, (result, outcome) in enumerate(zip(call.results, callee.summary.outcomes, strict=True)):
        is_new = outcome and outcome.buffers == {number} and not (outcome.arguments or outcome.constants)
        is_own = outcome and not outcome.derives_from and result.shape and is_static(result.shape)
        if is_new and is_own and result in plan.places and (has_room or plan.places[result].root in one.copied_roots):
            yield number


def passed_results(labels: Mapping[Op, str], identifiers: Iterable[str]) -> Variant:
    """As a plan's decisions name them."""
    named = (identifier.rpartition(f"/entry/{RESULT}") for identifier in identifiers)
    functions = {label: source for source, label in labels.items()}
    found = [(functions[label], int(number)) for label, _, number in named if label and number.isdecimal()]
    return frozenset((source, len(source.body.arguments) + number) for source, number in found)


def _gets_own_buffer(one: Planned, values: Iterable[Value]) -> bool:
    places = one.plan.places
    return any(v in places and places[v].root.value is v and places[v].root.origin is Origin.BUFFER for v in values)


def _written(plans: Plans, callee: Op, position: int) -> Variant:
    """That argument, and those of further callees to which it is passed for writing."""
    found, pending = {(callee, position)}, [(callee, position)]
    while pending:
        source, position = pending.pop()
        one = plans[source]
        root = one.plan.places[one.plan.function.body.arguments[position]]
        for op, inner in one.calls(plans):
            for value in one.plan.written(op):
                entry = inner, op.operands.index(value)
                if (
                    entry[1] < len(inner.body.arguments)
                    and entry not in found
                    and any(leaf.root is root for leaf in leaves(one.plan.places[value]))
                ):
                    found.add(entry)
                    pending.append(entry)
    return frozenset(found)
