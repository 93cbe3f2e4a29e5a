"""Who owns a buffer, as a truth value that may be known only at run time."""

from ir_bridge.emit.views import layout_in, strided_metadata, type_of
from ir_bridge.emit.writer import Writer
from ir_bridge.ir.ops import Value
from ir_bridge.ir.types import BOOLEAN, INDEX, Layout

Flag = bool | Value


def as_value(w: Writer, flag: Flag) -> Value:
    if isinstance(flag, Value):
        return flag
    return w.add("arith.constant", [], [BOOLEAN], {"value": str(flag).lower()}).result


def both(w: Writer, a: Flag, b: Flag) -> Flag:
    if isinstance(a, bool) or isinstance(b, bool):
        return (b if a else False) if isinstance(a, bool) else (a if b else False)
    return w.add("arith.andi", [a, b], [BOOLEAN]).result


def either(w: Writer, a: Flag, b: Flag) -> Flag:
    if isinstance(a, bool) or isinstance(b, bool):
        return (True if a else b) if isinstance(a, bool) else (True if b else a)
    return w.add("arith.ori", [a, b], [BOOLEAN]).result


def negation(w: Writer, flag: Value) -> Value:
    return w.add("arith.xori", [flag, as_value(w, True)], [BOOLEAN]).result


def _equal(w: Writer, values: list[Value]) -> Value:
    return w.add("arith.cmpi", values, [BOOLEAN], {"predicate": "0 : i64"}).result


def same_buffer(w: Writer, a: Value, b: Value, with_offset: bool = False) -> Value:
    same = _equal(w, [w.add("memref.extract_aligned_pointer_as_index", [memref], [INDEX]).result for memref in (a, b)])
    if with_offset and any(layout_in(type_of(memref)).offset != 0 for memref in (a, b)):
        return as_value(w, both(w, same, _equal(w, [strided_metadata(w, memref)[1] for memref in (a, b)])))
    return same


def free(w: Writer, memref: Value, flag: Flag) -> None:
    if isinstance(flag, Value):
        branch = w.make("scf.if", [flag])
        with w.region(branch):
            free(w, memref, True)
            w.add("scf.yield")
        branch.regions.append([])
        w.append(branch)
    elif flag:
        kind = type_of(memref)
        is_view = kind.shape is not None and isinstance(kind.layout, Layout) and not kind.is_identity
        w.add("memref.dealloc", [strided_metadata(w, memref)[0] if is_view else memref])
