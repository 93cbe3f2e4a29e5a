"""An equality that the checker has not proved is an error, unless the user vouches for the rules behind it."""

from collections.abc import Sequence

from bufferize.egraph.culprits import Culprits
from bufferize.egraph.rulebook import RuleFile, load
from bufferize.options import UsageError
from ir_bridge.ir.did_you_mean import nearest_hint
from ir_bridge.ir.errors import Rejection, Undecidable
from ir_bridge.model.function import Function


def check_trust(trust: Sequence[str], sources: tuple[RuleFile, ...]) -> None:
    own = [name for name, rule in load(sources).rules.items() if not rule.file.shipped] if trust else []
    for name in (name for name in trust if name not in own):
        hint = nearest_hint(name, own) or "it takes the :name of a rule in a file that --rules adds"
        raise UsageError(f"--trust names '{name}', which is no rule of yours", hint=hint)


def settle_doubts(doubts: list[Rejection], culprits: Culprits, functions: list[Function], trust: Sequence[str]) -> None:
    for doubt in doubts:
        own = culprits.rules(doubt, functions)
        untrusted = tuple(rule for rule in own if rule not in trust)
        if own and not untrusted:
            continue
        if doubt.is_refuted or not own:
            raise culprits.error(doubt, functions)
        flags = " ".join(f"--trust {rule}" for rule in untrusted)
        hint = f"test it with `bufferize fuzz --rules`; if you know that it holds, pass {flags}"
        error = Undecidable(culprits.doubt(doubt, functions), doubt.location, hint)
        error.rules = untrusted
        raise error
