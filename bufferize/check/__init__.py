"""The independent checker. It sees only final plans, and shares nothing with the extractor but geometry."""

from collections.abc import Iterable

from bufferize.check.calls import Conducts
from bufferize.check.contents import check_contents
from bufferize.check.loans import check_loans
from bufferize.check.output import check_output
from bufferize.check.permissions import check_permissions
from bufferize.check.structure import check_structure
from bufferize.check.timing import check_timing
from bufferize.check.values import check_values
from ir_bridge.ir.errors import Rejection
from ir_bridge.model.plan import Plan

__all__ = ["check", "check_module", "check_output"]


def check_module(plans: Iterable[Plan]) -> list[Rejection]:
    """Raises `Rejection` unless the plans compute what the input does. Returns the equalities left unproved."""
    plans = list(plans)
    undecided = [doubt for plan in plans for doubt in check_values(plan)]
    for plan in plans:
        check_structure(plan)
        check_permissions(plan)
        check_timing(plan)
    conducts = Conducts(plans)
    for plan in plans:
        conducts.check_calls(plan)
        check_loans(plan, conducts)
        check_contents(plan, conducts)
    return undecided


def check(plan: Plan) -> list[Rejection]:
    """One function alone, whose callees are taken at their word."""
    return check_module([plan])
