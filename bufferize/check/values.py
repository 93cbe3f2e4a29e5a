"""Wherever a plan puts one value in the place of another, show from the input program that the two are equal."""

from collections.abc import Iterator

from bufferize.check.blame import rejection
from bufferize.check.congruence import Congruence
from bufferize.check.elements import Claim, called, compare
from bufferize.check.rewrites import check_rewrites
from ir_bridge.ir.errors import Rejection
from ir_bridge.model.behaviour import Insert, Spelled
from ir_bridge.model.plan import FILLING, STAND_INS, Kind, Plan, Primitive, next_window


def check_values(plan: Plan) -> list[Rejection]:
    """Returns the equalities that are not proved. One that is refuted is raised, unless some rule is trusted.

    Contents that a plan takes as undefined are left to the check of buffers, which lets no op read them.
    """
    function = plan.function
    doubts = check_rewrites(function) if function.doubts is None else function.doubts
    claims, undecided = dict(_claims(plan)), list(doubts.values())
    congruence = Congruence(plan.function)
    while claims and congruence.refine():
        claims = {choice: claim for choice, claim in claims.items() if not congruence.proves(claim)}
    for choice, claim in claims.items():
        verdict = compare(plan.function, claim)
        replacement = "a fill with " * (not claim.source.buffered) + called(plan.function, claim.source)
        if isinstance(verdict, str):
            fault = rejection(plan, choice.op, f"would get {replacement} in place of another tensor: {verdict}", choice)
            if not function.settings.trust:
                raise fault
            fault.is_refuted = True
            undecided.append(fault)
        elif not verdict:
            undecided.append(rejection(plan, choice.op, f"gets {replacement} in place of another tensor", choice))
    return undecided


def _claims(plan: Plan) -> Iterator[tuple[Primitive, Claim]]:
    for value, form in plan.forms.items():
        is_spelling = isinstance(form.op.behaviour, Spelled) and form.source in form.op.operands and not form.steps
        if form.kind in STAND_INS and form.source and not is_spelling:
            yield form, Claim(value, form.source, form.steps)
    for op, arrival in plan.arrivals.items():
        if arrival.kind in FILLING and arrival.source:
            replaced = op.operands[0] if isinstance(op.behaviour, Insert) else op.result
            hole = next_window(op) if arrival.kind is Kind.FILL_AROUND else None
            yield arrival, Claim(replaced, arrival.source, (), hole)
