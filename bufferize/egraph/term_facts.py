"""Encode a described function as the facts of `rules/core/terms.egg`."""

from collections import defaultdict

from bufferize.egraph.geometry import Geometry
from ir_bridge.describe.kernels import Axes, axes_read, is_elementwise
from ir_bridge.ir.graphs import post_order
from ir_bridge.ir.ops import Block, Op, Value
from ir_bridge.model.behaviour import Access, Branch, Hold, Insert, Loop, Spelled, View, Yield
from ir_bridge.model.function import Function
from ir_bridge.model.places import Box, Step, reshape_groups


class TermFacts:
    """A hold, a cast, a copy or a spelling is no tensor of its own here: it goes by its source."""

    def __init__(self, function: Function) -> None:
        self.function, self.geometry = function, Geometry(self)
        self.values: dict[int, Value] = {}
        self.cores: dict[Value, Value] = {}  # For each tensor that rules can see, the one that it goes by.
        self.names: dict[Value, Value] = {}  # For a core, the first tensor of the input that stands for it.
        self.parts: dict[Value, list[Value]] = {}  # For a core that has a term, the cores in that term.
        self.viewed: dict[Value, tuple[Value, Step]] = {}  # For a view, its source.
        self.filled: dict[Value, Value] = {}
        self.forks: set[Value] = set()  # The results of branches that can be built anew from their arms' terms.
        self.partly_read: set[Value] = set()
        self.carried: list[tuple[Op, Value, Value, Value, Value]] = []  # As `carries` has them.
        self.looked_up: dict[Value, set[Value]] = {}  # For a gather, the cores that it can compute by itself.
        self.foldable: set[Value] = set()
        self.spared: dict[Value, list[Value]] = {}  # For a core without a term, those that go once it has no use.
        self.users: dict[Value, list[Op]] = defaultdict(list)
        self.last_uses: dict[Value, Op] = {}  # For an update, the op of the input after which it is done with.
        self._layers: dict[Value, int] = defaultdict(int)
        self._plain: set[Block | None] = {function.body}
        for op in function.ops:
            if op.block in self._plain and not getattr(op.behaviour, "opaque", False):
                self._plain.update(op.own_blocks if isinstance(op.behaviour, Loop | Branch) else ())
        for value in function.tensors:
            self._tensor(value)
        self._find_users()
        for loop in function.loops.values():
            self._loop(loop)

    def add(self, relation: str, *columns: Value | Op | int) -> None:
        self.values |= {column.number: column for column in columns if isinstance(column, Value)}
        self.geometry.rows[relation].append(tuple(c if isinstance(c, int) else c.number for c in columns))

    def _is_free(self, value: Value) -> bool:
        """Whether it is a mere value: no one can tell where it lies, or when it is read."""
        function, join = self.function, self.function.joins.get(value)
        if value in function.watched or value in function.requested or value.block not in self._plain:
            return False
        return (
            value.shape is not None
            and not value.tensor.encoding
            and not (join and join.carried and not join.sources[1:])
        )

    def _tensor(self, value: Value) -> None:
        if not self._is_free(value):
            return
        name, source = self.function.names.get(value), _same_as(value)
        if source and source in self.cores:
            self.cores[value] = self.cores[source]
        elif self._define(value) or name or (value.owner and getattr(value.owner.behaviour, "repeats_body", False)):
            self.cores[value] = value
            self.add("has-shape", value, self.geometry.shape(value.sizes))
        if name and self.names.setdefault(self.cores[value], name) is name:
            self.add("named", self.cores[value])

    def _define(self, value: Value) -> bool:
        """State its term, if it has one."""
        op, geometry, function = value.owner, self.geometry, self.function
        if op is None or len(op.results) > 1 or op in function.effects or value in function.measured:
            return False
        behaviour, tensors = op.behaviour, [operand for operand in op.operands if operand.buffered]
        if isinstance(behaviour, Branch):
            tensors = [source for source, _ in function.joins[value].sources]
            if op.name != "scf.if":
                return False
        if any(tensor not in self.cores or tensor.space != value.space for tensor in tensors):
            return False
        parts, shape = [self.cores[tensor] for tensor in tensors], geometry.shape(value.sizes)
        match behaviour:
            case Hold() if not parts:
                self.add("empty", value, shape)
                self.add("layers", value, 0)
            case Access(fill=Value() as scalar):
                self.add("fills", value, scalar, shape)
                parts, self.filled[value] = [], scalar
            case View(step) if step and not (isinstance(step, Box) and step.broadcasts):
                self.add("views", value, parts[0], geometry.note(step, parts[0]))
                self.viewed[value] = parts[0], step
            case Access(remap=(slot, Box() as step)):
                parts = [self.cores[op.operands[slot]]]
                self.add("views", value, parts[0], geometry.number(step))
                self.viewed[value] = parts[0], step
            case Insert(Box() as window, keeps_copy=False) if not window.broadcasts:
                self.add("inserts", value, *parts, geometry.note(window, value))
                self._layers[value] = self._layers[parts[1]] + 1
                self.add("layers", value, self._layers[value])
                if self._layers[value] > 1:
                    self.add("piled", value)
            case Access(writes=[write]) if op.name == "memref.store" and write.part:
                self.add("stores", value, op.operands[0], parts[0], geometry.number(write.part))
            case Access() as access if _is_plain(access):
                parts = self._computation(op, access, shape)
            case Branch():
                self.forks.add(value)
                holds_only = all(child.name == "hold" for block in op.blocks for child in block.ops[:-1])
                if holds_only and all(part.block and part.block.encloses(op.block) for part in parts):
                    self.add("selects", value, op.operands[0], *parts)
            case _:
                return False
        self.parts[value] = parts
        return True

    def _computation(self, op: Op, access: Access, shape: int) -> list[Value]:
        value, loops, (write,) = op.result, access.loops, access.writes
        assert loops is not None
        self.geometry.computed[value.number] = op
        self.add("computes", value, shape)
        self.add("scalar-ops", value, len(op.body.ops) - 1)
        self.add("init" if write.reads else "blank-init", value, write.slot)
        if is_elementwise(op):
            self.add("elementwise", value)
        slots = [n for n, given in enumerate(op.operands) if given.buffered and (n != write.slot or write.reads)]
        for slot in slots:
            self.add("input", value, slot, self.cores[op.operands[slot]])
            walked = sorted(loop for loop in loops.axes[slot] if loop is not None) if loops.axes else None
            if slot != write.slot and walked == list(range(len(loops.sizes))):
                self.add("reads-once", value, slot)
        return [self.cores[op.operands[slot]] for slot in slots]

    def _find_users(self) -> None:
        function, cores = self.function, self.cores
        spelled = (op for op in function.ops if isinstance(op.behaviour, Spelled) and op.operands[1:])
        unused = {n for op in spelled for n in range(op.operands[0].number, op.number)}  # Further spellings.
        for value, core in cores.items():
            for op, _ in function.uses[value]:
                result = self.result_of(op)
                is_hidden = result is core or (result in self.parts and core not in self.parts[result])
                self.users[core] += [] if is_hidden or op.number in unused else [op]
        partly_read, cut = self.partly_read, dict[Value, Axes]()
        for core in reversed([value for value, core in cores.items() if value is core]):
            users = sorted(self.users[core], key=lambda op: op.number)
            is_sole = len({self._outer(op).source for op in users}) <= 1
            self.add("sole" if is_sole else "shared", core)
            if not is_sole and (last := self.result_of(users[-1])):
                self.add("last-user", core, last)
            results = [self.result_of(op) for op in users]
            if users and all(r in self.parts and (r in partly_read or _is_slice(r)) for r in results):
                reads = [self._axes_read(core, result, cut.get(result, Axes())) for result in results if result]
                if is_sole or all(reads):  # What one user needs whole, another must not compute again.
                    cut[core] = Axes().union(*reads)
                    partly_read.add(core)
                    self.add("partly-read", core)
        for core in self.parts:
            if core in self.names and core.owner and core.owner.name in ("insert", "memref.store"):
                self._update(core, self.parts[core][-1])

    def _axes_read(self, core: Value, user: Value, wanted: Axes) -> Axes:
        """Along which a user reads only a part of the core, if it gives only a part along the wanted ones."""
        if user in self.viewed:
            if isinstance(step := self.viewed[user][1], Box):
                columns = enumerate(zip(step.axes, step.extents, core.sizes, strict=True))
                return Axes(n for n, (axis, extent, size) in columns if axis in wanted or extent != size)
            return Axes(n for old, new in reshape_groups(core.sizes, step) if wanted.intersection(new) for n in old)
        if op := self.geometry.computed.get(user.number):
            maps = op.behaviour.loops.maps  # type: ignore[attr-defined]
            slots = (slot for slot, given in enumerate(op.operands) if self.cores.get(given) is core)
            reads = [axes_read(maps[slot], maps[-1], wanted) for slot in slots]
            return Axes().union(*reads) if all(reads) else Axes()
        return wanted if len(core.sizes) == len(user.sizes) else Axes(range(len(core.sizes)))

    def _outer(self, op: Op) -> Op:
        return op.block.owner if isinstance(op.behaviour, Yield) and op.block and op.block.owner else op

    def result_of(self, op: Op) -> Value | None:
        """The core that the op helps to define."""
        if op.block and op.block.owner and isinstance(op.block.owner.behaviour, Access):
            op = op.block.owner  # It is a load in the body of a structured op.
        op = op if op.results else self._outer(op) if self._outer(op).name == "scf.if" else op
        return self.cores.get(op.result) if len(op.results) == 1 else None

    def _update(self, update: Value, old: Value) -> None:
        def views(core: Value) -> list[Value]:
            return [r for op in self.users[core] if isinstance(op.behaviour, View) and (r := self.result_of(op))]

        uses = (op.ancestor(update.block) for core in post_order([update], views) for op in self.users[core])
        last = max(filter(None, uses), key=lambda op: op.number, default=None)
        if isinstance(last and last.behaviour, Hold):
            last = last and last.behaviour.user  # type: ignore[attr-defined]
        if last is None or last.block is None or last is last.block.terminator or old not in self.names:
            return
        if last.source and (
            old.block is not update.block or any(op.number > last.number for op in self.users[old][-4:])
        ):
            self.last_uses[update] = last.source
            self.add("outlives", old, update)

    def _loop(self, loop: Op) -> None:
        self.geometry.loops[loop.number] = loop
        for result in loop.results:
            argument = result.buffered and self.function.joins[result].follows
            handed = [argument, *(v for v, _ in self.function.joins[argument].sources), result] if argument else []
            if handed and all(value in self.cores for value in handed):
                carried, start, following, end = (self.cores[value] for value in handed)
                self.carried.append((loop, carried, start, following, end))
                self.add("carries", *self.carried[-1])
                if handed[0].shape != handed[2].shape:
                    self.add("resized", handed[0])


def _same_as(value: Value) -> Value | None:
    op = value.owner
    match op and op.operands and op.behaviour:
        case Hold(explicit=False, pinned=False, anchored=False) | Spelled() | View(None):
            source = op.operands[0]  # type: ignore[union-attr]
        case Access(remap=(slot, None)):
            source = op.operands[slot]  # type: ignore[union-attr]
        case _:
            return None
    return source if (source.shape, source.space) == (value.shape, value.space) else None


def _is_plain(access: Access) -> bool:
    loops = access.loops
    is_special = loops is None or loops.uses_index or loops.keeps_operands or access.repeats_body
    return not is_special and len(access.writes) == 1 and access.writes[0].covers


def _is_slice(value: Value | None) -> bool:
    behaviour = value and value.owner and value.owner.behaviour
    return (
        isinstance(behaviour, View)
        and isinstance(behaviour.step, Box)
        and not behaviour.step.takes_all(
            value.owner.operands[0].shape  # type: ignore[union-attr]
        )
    )
