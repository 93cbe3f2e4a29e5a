"""Which rewrites the user's pins or a saved plan ask for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from bufferize.extract.offers import Offer
from bufferize.steering.selections import function_of, is_rewrite
from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.model.function import Function


class Wishes:
    """Each is a decision's identifier, a rule, and whether its rewrite is wanted. Closed ones allow no others."""

    def __init__(self, wishes: Iterable[tuple[str, str, bool]] = (), is_closed: bool = False) -> None:
        self.is_closed = is_closed
        self._wishes: dict[str, dict[str, bool]] = defaultdict(dict)
        for identifier, rule, is_wanted in wishes:
            if is_rewrite(identifier):
                self._wishes[function_of(identifier)][f"{identifier}={rule}"] = is_wanted

    @staticmethod
    def of_plan(plan: Mapping[str, str]) -> "Wishes":
        return Wishes(((identifier, option, True) for identifier, option in plan.items()), is_closed=True)

    def select(self, function: Function, offers: list[Offer]) -> tuple[frozenset[Offer], list[Offer]]:
        """Those that must be taken, and those that may."""
        named = {f"{offer.rewrite.identifier}={offer.rewrite.rule}": offer for offer in offers}
        wishes = self._wishes.get(function.label, {})
        for name in wishes.keys() - named.keys():
            hint = nearest_hint(name, named) or "a rewrite needs the --rules and --rewrite with which it was found"
            raise BufferizeError(f"no rule offers '{name}'", function.locate(None), hint)
        pinned = frozenset(named[name] for name, is_wanted in wishes.items() if is_wanted)
        return pinned, [offer for name, offer in named.items() if name not in wishes and not self.is_closed]
