"""The independent checker. It sees only the final plan, and shares nothing with the extractor but geometry."""

from bufferize.check.contents import check_contents
from bufferize.check.permissions import check_permissions
from bufferize.check.slabs import check_slabs
from bufferize.check.structure import check_structure
from ir_bridge.plan import Plan


def check(plan: Plan) -> None:
    """Raises `CheckError` unless every read finds what the plan's tensor program reads there."""
    check_structure(plan)
    check_permissions(plan)
    check_contents(plan)
    check_slabs(plan)
