"""When each op of a plan runs."""

from itertools import count

from ir_bridge.ir.ops import Block, Op, Value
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
