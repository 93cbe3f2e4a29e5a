"""Put into words what makes a copy or a buffer necessary, and what stands against an option."""

from collections.abc import Iterable

from bufferize.extract.problem import Node, Violation
from bufferize.research.expenses import Expense
from bufferize.research.sites import site_of
from ir_bridge.ir.ops import Op, Value
from ir_bridge.model.behaviour import Access, Call, Constant, Hold, Insert, Loop, Return, Spelled, View
from ir_bridge.model.function import Function
from ir_bridge.model.places import Origin, Place, Root, leaves
from ir_bridge.model.plan import Kind, Plan


def memory(function: Function, root: Root) -> str:
    """What a buffer is to a reader of the input."""
    site = site_of(function, function.definer(root.value))
    if root.value in function.arguments:
        return f"the caller's %arg{function.arguments[root.value].position}"
    if root.origin is Origin.CONSTANT and site.op == "func.call":
        return f"the constant that {site} returns"
    whose = {Origin.CONSTANT: "the constant", Origin.BUFFER: "the buffer of", Origin.RETURNED: "a result of"}
    return f"{whose.get(root.origin, 'the memref behind')} {site}"


def _roots(plan: Plan, values: Iterable[Value | None]) -> list[Root]:
    places = (leaf for value in values if value and value in plan.places for leaf in leaves(plan.places[value]))
    return list(dict.fromkeys(place.root for place in places))


def _read_only(plan: Plan, value: Value | None) -> str:
    """The memory in which it lies, if that is. The plan may do without the tensor."""
    while value and value not in plan.places and value.owner and isinstance(value.owner.behaviour, (View, Hold)):
        value = next(iter(value.owner.operands), None)
    if value and value.owner and isinstance(value.owner.behaviour, Constant):
        return f"the constant {site_of(plan.function, value.owner)}"
    return next((memory(plan.function, root) for root in _roots(plan, [value]) if not root.writable), "")


def read_only_sources(expense: Expense) -> list[Root]:
    """The memory whose buffer the op could take, were it writable."""
    op = expense.option.op
    if not isinstance(op.behaviour, Hold):
        return []
    values, user = list(op.operands), op.behaviour.user
    if expense.kind == "allocation" and user and isinstance(user.behaviour, Access):
        writes = (write for write in user.behaviour.writes if user.operands[write.slot] is op.result and write.covers)
        values += [user.operands[slot] for write in writes for slot in write.pointwise if slot != write.slot]
    return [root for root in _roots(expense.planned.plan, values) if not root.writable]


def obstacle(plan: Plan, option: Node, clash: Violation) -> str:
    """For a violation that is no conflict of a write with a read."""
    function = plan.function
    if clash.op is None:
        return clash.message
    site, involved = site_of(function, clash.op), [option, *clash.reasons]
    match clash.message:
        case "its destination may not be written":
            found = next(filter(None, (_read_only(plan, one.source) for one in involved)), "")
            return f"{site} would write into " + (f"{found}, which is read-only" if found else "read-only memory")
        case "no buffer has the layout that it needs":
            return f"{site} would get {_strided(plan, involved)}, whose strides it cannot take"
        case "a tensor is not where it was expected" if isinstance(option.op.behaviour, Insert):
            return _insertion(plan, option.op)
        case "a tensor is not where it was expected":
            return f"the tensor would still come from another buffer, because of {site}"
        case "two buffers would each be a view of the other" | "two options exclude each other":
            others = [site_of(function, one.op) for one in involved if one.kind is Kind.INTO] or [site]
            return f"{others[0]} already puts that tensor in another buffer, and it can lie in only one"
    return f"for {site}, {clash.message}"


def _strided(plan: Plan, involved: list[Node]) -> str:
    function = plan.function
    for one in involved:
        if one.kind is Kind.VIEW_OF:
            return f"a view in place of the result of {site_of(function, one.op)}"
        if one.kind is Kind.INTO and isinstance(one.target, Op):
            return f"the window that {site_of(function, one.target)} inserts into"
    for value in (one.source for one in involved):
        if value and value.owner and isinstance(value.owner.behaviour, View):
            return f"the view that {site_of(function, value.owner)} makes"
    return "a view"


def unreachable(plan: Plan, op: Op) -> str:
    """Why one of its options cannot be combined with those around it."""
    if isinstance(op.behaviour, Insert):
        return _insertion(plan, op)
    return "it needs other ops to share this buffer, and no options of theirs do that together"


def immovable_source(plan: Plan, op: Op) -> str:
    """Of an insertion that copies from memory which no option can put in its window; otherwise empty."""
    if not isinstance(op.behaviour, Insert) or op.operands[0] not in plan.places:
        return ""
    source, whole = (plan.places[value].root for value in op.operands)
    is_fixed = source.origin is not Origin.BUFFER or _is_part(plan.places[op.operands[0]])
    return _insertion(plan, op) if is_fixed and source is not whole else ""


def inherent_reason(expense: Expense) -> str:
    """Why no rule offers a way out."""
    op, plan = expense.option.op, expense.planned.plan
    function, behaviour = plan.function, op.behaviour
    if (isinstance(behaviour, Hold) and behaviour.explicit) or (isinstance(behaviour, Insert) and behaviour.keeps_copy):
        return f"the program asks for this {'copy' if expense.kind == 'copy' else 'buffer'}"
    for root in read_only_sources(expense):
        return f"its operand is {memory(function, root)}, which is read-only"
    if isinstance(behaviour, Insert):
        return _insertion(plan, op)
    if isinstance(behaviour, Access):
        return _moving_op(plan, op)
    if op.operands and op.operands[0].space != op.result.space:
        return "its operand lies in another memory space"
    user = behaviour.user if isinstance(behaviour, Hold) else None
    if expense.kind == "copy" or (op.operands and user is None):
        whom = "the caller" if user and isinstance(user.behaviour, Return) else "the op"
        return f"{whom} needs the contents in a buffer, and no rule in use offers it the one in which they lie"
    return _new_value(plan, op, user)


def _insertion(plan: Plan, op: Op) -> str:
    function, (piece, target) = plan.function, op.operands
    if piece.space != target.space:
        return "the source lies in another memory space"
    if piece not in plan.places:
        return "the source would have to be computed in the window, and its op cannot write there"
    place = plan.places[piece]
    root, whole = place.root, plan.places[target].root
    if root.origin is Origin.MERGE:
        return f"{site_of(function, function.definer(root.value))} picks the source's buffer at run time"
    source = "a part of " * _is_part(place) + memory(function, root)
    if root.origin is not Origin.BUFFER:
        return f"the source is {source}, which cannot be moved"
    if root is whole:
        return "the source lies in another part of the same buffer"
    if _is_part(place):
        return f"the source is only {source}, and all of that does not fit in the window"
    if (loop := _loop_between(op, root)) is not None:
        return f"the source is made outside {site_of(function, loop)}, which inserts it in each iteration"
    return f"the source is {source}, and no rule in use lets that op write straight into the window"


def _is_part(place: Place) -> bool:
    return any(getattr(view.step, "offsets", None) is not None for view in place.chain() if view is not place.root)


def _loop_between(op: Op, root: Root) -> Op | None:
    block = op.block
    while block and block.owner and not block.encloses(root.block):
        if isinstance(block.owner.behaviour, Loop):
            return block.owner
        block = block.parent
    return None


def _moving_op(plan: Plan, op: Op) -> str:
    roots = _roots(plan, op.operands[:1])
    source = memory(plan.function, roots[0]) if len(roots) == 1 else "its operand"
    return f"the op does nothing but move the elements of {source}, and no rule in use offers a view in its place"


def _new_value(plan: Plan, hold: Op, user: Op | None) -> str:
    """`user` needs a buffer that no operand has."""
    access = user.behaviour if user else None
    if user is None or isinstance(access, (Insert, Spelled, View)):
        return "the result is put together from parts, and none of them has a buffer of its size"
    if isinstance(access, Call):
        return f"{site_of(plan.function, user)} needs a buffer to write into"
    if not isinstance(access, Access):
        return f"{site_of(plan.function, user)} starts from an empty tensor, which needs a buffer"
    write = next((write for write in access.writes if user.operands[write.slot] is hold.result), None)
    inputs = [user.operands[read.slot] for read in access.reads if write is None or read.slot != write.slot]
    if write is None or not inputs:
        return "the op makes a new tensor, and has no input whose buffer it could take"
    if write.reads or not write.covers:
        return "the op builds on its init, so its result cannot take the buffer of an input"
    if not any(
        value.shape == hold.result.shape and value.tensor.element == hold.result.tensor.element for value in inputs
    ):
        return "the result has another shape or element type than each input, so it cannot take the buffer of one"
    if not set(write.pointwise) - {write.slot}:
        return "the op reads its inputs at other positions than it writes, so it cannot overwrite one"
    return "no rule in use lets the op overwrite its input here"
