"""The decisions that say how a module is restructured. All others of its plan are about the restructured module."""

from dataclasses import replace
from typing import NamedTuple

from bufferize.options import Options
from bufferize.steering.selections import is_restructuring, options_in


class Asked(NamedTuple):
    wanted: dict[str, str]
    forbidden: frozenset[tuple[str, str]] = frozenset()

    @property
    def is_slabs(self) -> bool:
        return any(option.endswith(":slabs") for option in self.wanted.values())


def asked_restructuring(options: Options) -> tuple[Asked, Options]:
    """What the pins or the replayed decisions say of it, and the options that are left."""
    if not options.is_steered:
        return Asked({}), options
    from bufferize.steering.pins import pin_text, pins_of

    if isinstance(options.replay, dict):
        saved = options_in(options.replay)
        wanted = {identifier: saved.pop(identifier) for identifier in [*filter(is_restructuring, saved)]}
        return Asked(wanted), replace(options, replay=saved)
    pins = pins_of(options)
    own = [pin for pin in pins if is_restructuring(pin.identifier)]
    pin, forbid = (
        [pin_text(p.identifier, p.option) for p in pins if p not in own and p.wanted is way] for way in (True, False)
    )
    forbidden = frozenset((one.identifier, one.option) for one in own if not one.wanted)
    return Asked({one.identifier: one.option for one in own if one.wanted}, forbidden), replace(
        options, pin=pin, forbid=forbid
    )
