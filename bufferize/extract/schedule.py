"""The order of a selection's ops: as written, except where a move or an early write needs an op sooner."""

from collections import defaultdict
from collections.abc import Iterator

from bufferize.extract.placement import Placement
from bufferize.extract.problem import Node, Problem, Selection, Violation, violation
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import BufferSwap, Hold
from ir_bridge.model.indices import symbols
from ir_bridge.model.places import Origin, Place
from ir_bridge.model.plan import FILLING, STAND_INS, Kind

_TOO_EARLY = "its buffer does not exist yet"


def _prerequisites(place: Place) -> Iterator[Value]:
    root = place.root
    yield from (symbol.value for symbol in (*place.symbols, *symbols(root.shape or ())) if symbol.value)
    if root.origin in (Origin.MERGE, Origin.RETURNED):
        yield root.value
    elif root.origin is Origin.FOREIGN:
        yield root.key


class Schedule:
    def __init__(self, problem: Problem, chosen: Selection, placement: Placement) -> None:
        self.problem, self.placement = problem, placement
        self.order: dict[Block, list[Op]] = {}
        self.running: set[Op] = set()
        self.pulled: dict[Op, list[Node]] = {}  # The options for whose sake an op runs early.
        self.violations: list[Violation] = []
        self._waits: dict[Op, dict[Op, Node]] = defaultdict(dict)
        self._reordered: set[Block | None] = set()
        for option in chosen.values():
            if option.kind in (Kind.INTO, Kind.OVERWRITE):
                self._wait_for_place(option)
            elif option.source and (option.kind in STAND_INS or option.kind in FILLING):
                self._wait_for(option, option.source)
            elif option.kind is Kind.BEFORE:
                assert isinstance(option.target, Op)
                self._waits[option.target][option.op] = option
                self._reordered.add(option.op.block)
        self._chosen = set(chosen.values())
        self._arrange(problem.function.body)

    def _reasons(self, option: Node) -> list[Node]:
        return self.placement.path(option.op.result) if option.kind in (Kind.INTO, Kind.OVERWRITE) else [option]

    def _wait_for_place(self, option: Node) -> None:
        place = self.placement.places[option.op.result]
        is_visible = place.root.block.encloses(option.op.block)
        if not (is_visible and all(self._wait_for(option, value) for value in _prerequisites(place))):
            self.violations.append(violation(self._reasons(option), _TOO_EARLY, option.op))

    def _wait_for(self, option: Node, value: Value) -> bool:
        waiting = option.op.ancestor(value.block)
        if waiting is None or waiting is value.owner:
            return False
        if value.owner:
            if value.owner.number > waiting.number:
                if not self.problem.can_move(value.owner, waiting):
                    return False
                self._reordered.add(value.block)
            self._waits[waiting][value.owner] = option
        return True

    def _arrange(self, block: Block) -> None:
        forms, runs = self.placement.forms, self.problem.runs
        self.order[block] = kept = []
        for op in self._sorted(block) if block in self._reordered else block.ops:
            if (
                op.behaviour is None
                or runs.get(op) in self._chosen
                or (isinstance(op.behaviour, (Hold, BufferSwap)) and op.result in forms)
            ):
                self.running.add(op)
                for inner in op.own_blocks if op.regions and op.behaviour else ():
                    self._arrange(inner)
            elif not (op.results and op.result in forms):
                continue
            kept.append(op)

    def _sorted(self, block: Block) -> list[Op]:
        done: dict[Op, None] = {}
        for start in block.ops:
            stack: dict[Op, Node | None] = {} if start in done else {start: None}  # With the option that led there.
            while stack:
                op = next(reversed(stack))
                waits = self._waits.get(op, {})
                early = sorted(waits, key=lambda other: other.number)  # A replay lists its moves in another order.
                missing = next((o for o in (*self.problem.dependences.of(op), *early) if o not in done), None)
                if missing is None:
                    if op is not start:
                        self.pulled[op] = [reason for o in stack.values() if o for reason in self._reasons(o)]
                    done[stack.popitem()[0]] = None
                elif missing in stack:
                    links = [*list(stack.values())[list(stack).index(missing) + 1 :], waits.get(missing)]
                    reasons = [reason for option in links if option for reason in self._reasons(option)]
                    self.violations.append(violation(reasons, "two ops would each run before the other", op))
                    done[missing] = None
                else:
                    stack[missing] = None if missing in self.problem.dependences.of(op) else waits[missing]
        return list(done)
