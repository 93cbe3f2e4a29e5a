"""The decisions that say how a module is restructured. All others of its plan are about the restructured module."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from bufferize.options import Options
from bufferize.steering.selections import CALLED, INLINE, is_inlining, is_restructuring, options_in
from ir_bridge.ir.errors import BufferizeError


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
    from bufferize.steering.planfile import Saved

    if isinstance(options.replay, dict):
        saved = Saved(options.replay)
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


def asked_inlining(options: Options) -> dict[str, bool]:
    """For functions and ops, such as "main" and "main/7". Those that another decision is about must stay."""
    if not options.is_steered:
        return {}
    from bufferize.steering.pins import Pin, pins_of

    saved = options_in(options.replay) if isinstance(options.replay, Mapping) else {}
    pins = [*pins_of(options), *(Pin(identifier, option, True) for identifier, option in saved.items())]
    others = [[*pin.identifier.rsplit("/", 2), ""] for pin in pins if not is_inlining(pin.identifier)]
    found = {name: False for one, op, *_ in others if op for name in (one, f"{one}/{op.partition('.')[0]}")}
    for pin in (pin for pin in pins if is_inlining(pin.identifier)):
        if pin.option not in (INLINE, CALLED):
            raise BufferizeError(f"'{pin.identifier}' has the options {INLINE} and {CALLED}, not '{pin.option}'")
        found[pin.identifier.rpartition("/")[0]] = (pin.option == INLINE) == pin.wanted
    return found
