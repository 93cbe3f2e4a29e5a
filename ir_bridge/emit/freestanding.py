"""Output for a C program: it needs neither MLIR's runtime library nor a console, and says how it is called."""

from typing import Any

from ir_bridge.describe.symbol_tables import is_public
from ir_bridge.emit.result_sizes import check_sizes_first
from ir_bridge.emit.views import type_of
from ir_bridge.emit.writer import Writer
from ir_bridge.ir.attributes import quoted
from ir_bridge.ir.cloning import clone
from ir_bridge.ir.ops import Block, Op, Value, walk
from ir_bridge.ir.types import MemRefType
from ir_bridge.model.behaviour import Insert, Summary
from ir_bridge.model.function import Function
from ir_bridge.model.indices import Index, Symbol, terms
from ir_bridge.model.sizes import MAX_DIM

ACCESS, SIZES = "bufferization.access", "bufferize.sizes"
_LONGEST_FORMULA = 2000  # Characters. Formulas share their parts, and their text cannot.


def freestanding(function: Op) -> Op:
    """A failed assertion traps, and a strided copy is a loop."""
    made = clone(function, {})
    made.original = None
    made.attributes |= {"llvm.emit_c_interface": "unit"} if is_public(function) else {}
    check_sizes_first(made)
    for block in [block for op in (made, *walk(made.blocks)) for block in op.blocks]:
        block.ops = [_trap(op) if op.name == "cf.assert" else _copy(op) if _is_strided(op) else op for op in block.ops]
    return made


def _trap(assertion: Op) -> Op:
    w, branch = Writer(assertion.location), Op("scf.if", assertion.operands, location=assertion.location)
    with w.region(branch):
        w.add("scf.yield")
    with w.region(branch):
        w.add("llvm.intr.trap")
        w.add("scf.yield")
    return branch


def _is_strided(op: Op) -> bool:
    """MLIR lowers such a copy, as that of an empty buffer, to a call of `memrefCopy`."""
    kinds = [value.type for value in op.operands if op.name == "memref.copy" and isinstance(value.type, MemRefType)]
    is_ranked = all(kind.shape is not None for kind in kinds)
    return is_ranked and any(not kind.is_identity or 0 in (kind.shape or ()) for kind in kinds)


def _copy(op: Op) -> Op:
    kind = type_of(op.operands[0])
    attributes = op.attributes | {"operandSegmentSizes": "array<i32: 1, 1>"}
    elements = [Value(kind.element), Value(kind.element)]
    body = Block(elements, [Op("linalg.yield", elements[:1], location=op.location)])
    return Op("linalg.copy", op.operands, [], attributes, [[body]], op.location)


def caller_facts(function: Function, summary: Summary) -> dict[int, dict[str, Any]]:
    """Attributes by argument: which are only read, and how large each out parameter is."""
    facts: dict[int, dict[str, Any]] = {
        position: {ACCESS: '"read"'}
        for position, parameter in enumerate(summary.parameters)
        if parameter and not (parameter.writes or parameter.lent)
    }
    arguments = function.body.arguments
    for op in function.body.ops:
        is_store = isinstance(op.behaviour, Insert) and op.source and op.source.name.endswith("_in_destination")
        if is_store and op.source and (target := op.source.operands[1]) in arguments:
            sizes = op.operands[0].sizes
            if isinstance(target.type, MemRefType) and None in (target.type.shape or ()):
                exact, most = map(function.sizes.exactly, sizes), map(function.sizes.most, sizes)
                facts[arguments.index(target)] = {
                    SIZES: [quoted("" if size is None else _text(function, size)) for size in exact],
                    MAX_DIM: [f"{int(max(0, size)) if size < 2**62 else -1} : i64" for size in most],
                }
    return facts


def _text(function: Function, index: Index) -> str:
    """A formula in `argN`, `argN_dimK`, `min` and `max`, or nothing if it is too long."""
    formulas, known = function.sizes.integers.formulas.of, dict[Symbol, str]()

    def symbol_text(symbol: Symbol) -> str:
        if symbol.value is not None:
            name = f"arg{function.body.arguments.index(symbol.value)}"
            return name if symbol.axis is None else f"{name}_dim{symbol.axis}"
        if symbol not in known:
            operator, (first, *others) = formulas[symbol]
            text = polynomial_text(first)
            for other in map(polynomial_text, others):
                text = f"(({text}) / {other})" if operator == "quotient" else f"{operator}({text}, {other})"
            known[symbol] = text[: _LONGEST_FORMULA + 1]
        return known[symbol]

    def polynomial_text(index: Index) -> str:
        factors = ([str(n)] * (n != 1 or not monomial) + [*map(symbol_text, monomial)] for monomial, n in terms(index))
        return " + ".join(" * ".join(some) for some in factors)

    return text if len(text := polynomial_text(index)) <= _LONGEST_FORMULA else ""
