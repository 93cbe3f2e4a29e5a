"""Find the user's rules on which a rejected plan depends, by saturating again without them."""

from collections.abc import Iterable

from bufferize.egraph.facts import encode
from bufferize.egraph.rulebook import RuleFile
from bufferize.egraph.saturate import engine
from ir_bridge.ir.errors import BufferizeError, CheckError, Rejection
from ir_bridge.model.function import Function

_HINT = "one of these rules is unsound; if none of them is your own, please report this as a bug"


class Culprits:
    def __init__(self, sources: tuple[RuleFile, ...], without: tuple[str, ...]) -> None:
        self.sources, self.without = sources, without
        self.own = [name for name, rule in engine(sources, without).book.rules.items() if not rule.file.shipped]
        self._derived: dict[tuple[Function, frozenset[str]], set[tuple[object, ...]]] = {}

    def error(self, rejection: Rejection, functions: list[Function]) -> CheckError:
        own = self.rules(rejection, functions)
        named = ", ".join(f"'{rule}'" for rule in own or rejection.rules)
        because = f" (it depends on your rule {named})" if own else f" (placed by {named})" if named else ""
        hint = "a rule may state only what holds for every program that it matches" if own else _HINT
        return CheckError(f"the checker rejects the plan: {rejection.message}{because}", rejection.location, hint)

    def doubt(self, rejection: Rejection, functions: list[Function]) -> str:
        named = ", ".join(f"'{rule}'" for rule in self.rules(rejection, functions) or rejection.rules)
        return f"{rejection.message}, and the checker cannot decide whether they are equal (rule {named})"

    def rules(self, rejection: Rejection, functions: list[Function]) -> list[str]:
        """Those behind the suspect choices. Failing that, those that change what is derived for the module at all."""
        if not rejection.terms and (named := [rule for rule in rejection.rules if rule in self.own]):
            return named  # A rewrite knows the rules that made it.
        suspects = [function for function in functions if function.label == rejection.function]
        for scope, terms in ((suspects, rejection.terms), (suspects, None), (functions, None)) if self.own else ():

            def matters(dropped: Iterable[str], scope: list[Function] = scope, terms: object = terms) -> bool:
                changed = (self.derived(function, ()) ^ self.derived(function, dropped) for function in scope)
                return any(found & rejection.terms if terms else found for found in changed)

            if matters(self.own):
                needed = [rule for rule in self.own if matters([rule])]
                return needed or [rule for rule in self.own if not matters(set(self.own) - {rule})] or self.own
        return []

    def derived(self, function: Function, dropped: Iterable[str]) -> set[tuple[object, ...]]:
        """The options, the permissions and the unread tensors."""
        if (key := (function, frozenset(dropped))) not in self._derived:
            function.reclaim_scalars()
            try:
                saturated = engine(self.sources, (*self.without, *sorted(key[1]))).saturate(encode(function))
                self._derived[key] = {*saturated.rules, *(("unread", number) for number in saturated.unread)}
            except BufferizeError:
                self._derived[key] = set()
        return self._derived[key]
