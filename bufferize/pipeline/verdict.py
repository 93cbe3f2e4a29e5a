"""Have a restructured module checked, and name the rules behind what cannot be shown."""

from collections.abc import Collection

from bufferize.check.restructuring import Witness, first_doubt
from bufferize.egraph.rulebook import Rulebook
from bufferize.fit.writer import Restructured
from ir_bridge.ir.errors import CheckError


def check_restructured(restructured: Restructured, book: Rulebook, trusted: Collection[str]) -> None:
    witness, module = Witness(restructured.sources, restructured.origins, restructured.trusted), restructured.module
    for function, written in restructured.functions.items():
        if doubt := first_doubt(written, function, witness):
            op, reason = doubt
            detours = module.detours[function]
            near = [detour for detour in detours if module.locate(op) in detour.locations] or detours
            rules = sorted({rule for detour in near for rule in detour.rules})
            own = [rule for rule in rules if not book.rules[rule].file.shipped and rule not in trusted]
            named = ", ".join(f"'{rule}'" for rule in own or rules)
            hint = (
                f"if you know that it gives the same values, pass --trust {own[0]}"
                if own
                else "please report this as a bug"
            )
            message = f"with {named}, the function may compute other values: the result of '{op.name}' {reason}"
            raise CheckError(message, module.locate(op), hint)
