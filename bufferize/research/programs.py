"""The programs that differ from a plan's in one rewrite, tile loop, schedule or inlined helper."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from bufferize.research.bench import MOST_REPLANNED, Bench, is_fault
from bufferize.research.sites import as_written
from bufferize.steering.pins import Pin, pin_text, pin_texts, pins_of
from bufferize.steering.selections import is_inlining, is_restructuring
from ir_bridge.ir.errors import BufferizeError


def other_programs(bench: Bench, most: int) -> Iterator[Bench]:
    """Each is planned anew, so a large module gets fewer."""
    options, fixed = bench.options, {pin.identifier for pin in pins_of(bench.options)}
    flips = (pin for pin in _flips(bench) if pin.identifier not in fixed)
    for pin in islice(flips, min(most, MOST_REPLANNED // (1 + bench.size))):
        text = [pin_text(pin.identifier, pin.option)]
        steered = replace(
            options, pin=pin_texts(options) + text * pin.wanted, forbid=[*options.forbid, *text * (not pin.wanted)]
        )
        try:
            yield Bench.plan(as_written(bench.module), steered, bench.planner.stages)
        except BufferizeError as error:
            if is_fault(error):
                raise


def _flips(bench: Bench) -> Iterator[Pin]:
    """Of the rewrites, first those that make the least difference."""
    for identifier, entry in bench.planner.entries.items():
        if is_restructuring(identifier) or is_inlining(identifier):
            yield Pin(identifier, entry.option, False)
    offered = (one for planned in bench.planned.values() for one in planned.considered if not one.obstacle)
    for one in sorted(offered, key=lambda one: (one.saving is None, abs(one.saving or 0))):
        yield Pin(one.rewrite.identifier, one.rewrite.rule, not one.is_chosen)
