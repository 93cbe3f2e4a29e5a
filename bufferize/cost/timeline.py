"""When each op of a plan runs."""

from functools import cached_property
from itertools import count

from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.effects import awaited_by, runs_at_once
from ir_bridge.model.plan import Plan


class Timeline:
    """One tick per op, and one more at the start of each block and the end of each op that has blocks."""

    def __init__(self, plan: Plan) -> None:
        self.starts: dict[Op, int] = {}
        self.ends: dict[Op, int] = {}
        self.openings: dict[Block, int] = {}
        self.ops: list[Op] = []
        self._ticks = count()
        self._enter(plan, plan.function.body)
        self.length = next(self._ticks)
        self._order = plan.order

    @cached_property
    def late(self) -> list[tuple[int, int, int]]:
        """For each op whose regions may run after it: its start, its end, and when they are surely done."""
        found = []
        for op in self.ops:
            if op.regions and op.block and not runs_at_once(op):
                until = awaited_by(op, self._order[op.block])
                found.append((self.starts[op], self.ends[op], self.ends[until] if until else self.length))
        return found

    def _enter(self, plan: Plan, block: Block) -> None:
        self.openings[block] = next(self._ticks)
        for op in plan.order[block]:
            self.ops.append(op)
            self.starts[op] = self.ends[op] = next(self._ticks)
            if op.regions and (blocks := [inner for inner in op.blocks if inner in plan.order]):
                for inner in blocks:
                    self._enter(plan, inner)
                self.ends[op] = next(self._ticks)

    def birth(self, value: Value) -> int:
        assert value.block is not None
        return self.ends[value.owner] if value.owner else self.openings[value.block]
