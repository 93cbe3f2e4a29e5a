"""`arith`, `math` and `complex`, lane by lane. What MLIR calls poison is some value here, and never undefined."""

import operator
from collections.abc import Callable
from math import gcd

from ir_bridge.c.code import SIZE, Atoms, Code, Unsupported, literal, number, writes
from ir_bridge.c.kinds import Scalar, parts, scalar
from ir_bridge.ir.ops import Op
from ir_bridge.ir.types import MemRefType

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_SMALL_FLOATS = {"f16": "5, 10", "bf16": "8, 7", "f8E5M2": "5, 2"}  # Bits of the exponent and of the fraction.
_LIBM = {"absf": "fabs", "powf": "pow", "roundeven": "nearbyint", "remf": "fmod"} | {
    name: name
    for name in """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 floor fma
    log log10 log1p log2 round sin sinh sqrt tan tanh trunc""".split()  # noqa: SIM905
}
_FLOATS = {f"{name}f": f"{{0}} {_SIGNS[name]} {{1}}" for name in ("add", "sub", "mul", "div")} | {
    "negf": "-{0}",
    "rsqrt": "1 / sqrt{f}({0})",
    "maxnumf": "{0} > {1} || isnan({1}) ? {0} : {1}",
    "minnumf": "{0} < {1} || isnan({1}) ? {0} : {1}",
    "maximumf": "{0} > {1} || isnan({0}) || ({0} == {1} && signbit({1})) ? {0} : {1}",
    "minimumf": "{0} < {1} || isnan({0}) || ({0} == {1} && signbit({0})) ? {0} : {1}",
}
_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add, "subi": operator.sub, "muli": operator.mul, "minsi": min, "maxsi": max,
}  # fmt: skip
_TESTS = ("isnan", "isinf", "isfinite", "isnormal")
_ORDERS = ("{0} == {1}", "{0} > {1}", "{0} >= {1}", "{0} < {1}", "{0} <= {1}", "{0} < {1} || {0} > {1}")
_FLOAT_PREDICATES = (  # Each unordered one is the opposite of an ordered one.
    "0",
    *_ORDERS,
    "!isnan({0}) && !isnan({1})",
    *(f"!({_ORDERS[opposite]})" for opposite in (5, 4, 3, 2, 1, 0)),
    "isnan({0}) || isnan({1})",
    "1",
)
INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")

Lane = Callable[..., str]  # From the code, the op and an atom of each operand, to an atom of the result.


def _lanewise(*names: str) -> Callable[[Lane], Lane]:
    def register(lane: Lane) -> Lane:
        @writes(*names)
        def each(c: Code, op: Op) -> list[Atoms]:
            count = len(parts(c, op.result.type))
            operands = (c[value] * count if len(c[value]) == 1 else c[value] for value in op.operands)
            return [[lane(c, op, *atoms) for atoms in zip(*operands, strict=True)]]

        return lane

    return register


def _short(op: Op) -> str:
    return op.name.partition(".")[2]


def real(c: Code, one: Scalar, atom: str) -> str:
    """As a float that C has."""
    if one.is_native_float:
        return atom if atom in c.types else c.let(one.held, atom)
    return c.let("float", f"bz_widen({atom}, {_format(one)})")


def rounded(c: Code, one: Scalar, expression: str) -> str:
    return c.let(one.held, expression if one.is_native_float else f"bz_narrow({expression}, {_format(one)})")


def _format(one: Scalar) -> str:
    if one.name not in _SMALL_FLOATS:
        raise Unsupported(f"C99 has nothing like {one.name}")
    return _SMALL_FLOATS[one.name]


def floating(c: Code, name: str, one: Scalar, *atoms: str) -> str:
    operands, suffix = [real(c, one, atom) for atom in atoms], "" if one.name == "f64" else "f"
    if name in _LIBM:
        function = {"expf": "bz_expf"}.get(_LIBM[name] + suffix, _LIBM[name] + suffix)
        return rounded(c, one, f"{function}({', '.join(operands)})")
    return rounded(c, one, _FLOATS[name].format(*operands, f=suffix))


@_lanewise(*(f"{dialect}.{name}" for name in _LIBM | _FLOATS for dialect in ("arith", "math")))
def _float(c: Code, op: Op, *atoms: str) -> str:
    _check_rounding(op)
    return floating(c, _short(op), scalar(c, op.result.type), *atoms)


def _check_rounding(op: Op) -> None:
    if "roundingmode" in op.attributes and int(op.attributes["roundingmode"]):
        raise Unsupported("it has a rounding mode of its own")


@_lanewise("arith.cmpf", *(f"math.{name}" for name in _TESTS))
def _float_test(c: Code, op: Op, *atoms: str) -> str:
    test = _FLOAT_PREDICATES[int(op.attributes["predicate"])] if op.name == "arith.cmpf" else f"!!{_short(op)}({{0}})"
    return c.let("int32_t", test.format(*(real(c, scalar(c, op.operands[0].type), atom) for atom in atoms)))


def compared(predicate: str, one: Scalar, a: str, b: str) -> str:
    if a == b:
        return "1" if predicate in ("eq", "sle", "sge", "ule", "uge") else "0"
    if predicate[0] != "u":
        sign = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}[predicate[-2:]]
        return f"{one.signed(a)} {sign} {one.signed(b)}"
    first, second = (a, b) if predicate in ("ult", "uge") else (b, a)
    return f"{'!' * predicate.endswith('e')}bz_below{one.word}({one.unsigned(first)}, {one.unsigned(second)})"


@_lanewise("arith.cmpi")
def _integer_test(c: Code, op: Op, a: str, b: str) -> str:
    predicate = INTEGER_PREDICATES[int(op.attributes["predicate"])]
    return c.let("int32_t", compared(predicate, scalar(c, op.operands[0].type), a, b))


def integral(c: Code, name: str, one: Scalar, a: str, b: str) -> str:
    if one.name == "index" and (values := _range(name, c.range(a), c.range(b))) and fits(values):
        if len(values) == 1:
            return literal(values[0])
        c.ranges[result := c.let(SIZE, _exact(name, a, b))] = values
        return result
    if name[:3] in ("min", "max"):
        return c.let(one.held, f"{compared(name[3] + ('lt' if name[:3] == 'min' else 'gt'), one, a, b)} ? {a} : {b}")
    if name[:3] in ("div", "rem"):
        x, y = (f"({one.held}){one.signed(atom)}" if name[3] == "s" else one.unsigned(atom) for atom in (a, b))
        quotient = one.wrapped(f"{x} {_SIGNS[name[:3]]} {y}")
        if (divisor := number(b)) is not None and divisor not in (0, -1):
            return c.let(one.held, quotient)
        y = c.let(one.held, b)
        quotient = one.wrapped(f"{x} {_SIGNS[name[:3]]} {one.signed(y) if name[3] == 's' else one.unsigned(y)}")
        negated = one.wrapped(f"0 - {one.bits(a)}") if name == "divsi" else "0"
        return c.let(one.held, f"{y} == 0 ? 0 : {f'{y} == -1 ? {negated} : ' * (name[3] == 's')}{quotient}")
    if name.startswith("sh"):
        count = f"({b} & {one.word - 1})" if (known := number(b)) is None else str(known % one.word)
        shifted = {"shli": f"{one.bits(a)} <<", "shrui": f"{one.unsigned(a)} >>"}.get(name, f"({one.held}){a} >>")
        return c.let(one.held, one.wrapped(f"{shifted} {count}"))
    return c.let(one.held, one.wrapped(f"{one.bits(a)} {_SIGNS[name[:-1]]} {one.bits(b)}"))


def fits(values: range) -> bool:
    """Whether the processor's width does, so that the 64 bits of an `index` need not be computed."""
    return values.start > -(2**31) and values.stop < 2**31


def _exact(name: str, a: str, b: str) -> str:
    if name in ("minsi", "maxsi"):
        return f"{a} {'<' if name == 'minsi' else '>'} {b} ? {a} : {b}" if a != b else a
    return f"{a} {_SIGNS[name[:-1]]} {b}"


def _range(name: str, a: range | None, b: range | None) -> range | None:
    combine = _MONOTONE.get(name)
    if not (a and b and combine and fits(a) and fits(b)):
        return None
    corners = [combine(x, y) for x in (a[0], a[-1]) for y in (b[0], b[-1])]
    first, second = (values.step * (len(values) > 1) for values in (a, b))
    if name == "muli":
        step = gcd(first * b[0], second * a[0], first * second)
    else:
        step = gcd(first, second, a[0] - b[0] if name in ("minsi", "maxsi") else 0)
    return range(min(corners), max(corners) + 1, step or 1)


@_lanewise(
    *(f"arith.{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")),
    *(f"arith.{name}{sign}i" for name in ("div", "rem", "min", "max", "shr") for sign in "su"),
)
def _integer(c: Code, op: Op, a: str, b: str) -> str:
    return _saturated(c, op, a, number(b) or 0) or integral(c, _short(op), scalar(c, op.result.type), a, b)


def _saturated(c: Code, op: Op, a: str, high: int) -> str:
    """A clamp to the range of a narrower integer is one instruction on Arm, which compilers seldom find."""
    inner = op.operands[0].owner
    if (op.name, op.result.type.text) != ("arith.minsi", "i32") or not 0 < high < 2**30 or high & (high + 1):
        return ""
    if not (inner and inner.name == "arith.maxsi" and all(value in c.values for value in inner.operands)):
        return ""
    x, low = c.atoms(inner.operands)
    if (least := number(low)) is None or least < -high - 1:
        return ""
    return c.let("int32_t", f"BZ_SATURATE({x if least == -high - 1 else a}, {high.bit_length() + 1})")


@_lanewise("arith.floordivsi", "arith.ceildivsi", "arith.ceildivui")
def _rounding_division(c: Code, op: Op, a: str, b: str) -> str:
    one, sign = scalar(c, op.result.type), op.name[-2:]
    quotient, rest = (integral(c, name + sign, one, a, b) for name in ("div", "rem"))
    is_negative = f"(({rest} < 0) != ({b} < 0))" if sign == "si" else "0"
    step = f"-({rest} && {is_negative})" if "floor" in op.name else f"{rest} && !{is_negative}"
    return integral(c, "addi", one, quotient, c.let("int32_t", step))


@_lanewise("math.absi", "math.ctlz", "math.cttz", "math.ctpop")
def _bit_count(c: Code, op: Op, a: str) -> str:
    one = scalar(c, op.result.type)
    bits = one.unsigned(a)
    formulas = {
        "absi": f"{a} < 0 ? 0 - {bits} : {bits}",
        "ctlz": f"{one.width} - bz_length({bits})",
        "cttz": f"{a} ? bz_ones(~{bits} & ({bits} - 1)) : {one.width}",
        "ctpop": f"bz_ones({bits})",
    }
    return c.let(one.held, one.wrapped(formulas[_short(op)]))


@writes("arith.mulsi_extended", "arith.mului_extended", "arith.addui_extended")
def _extended(c: Code, op: Op) -> list[Atoms]:
    one, is_signed = scalar(c, op.result.type), op.name == "arith.mulsi_extended"

    def halves(a: str, b: str) -> tuple[str, str]:
        if op.name == "arith.addui_extended":
            return (total := integral(c, "addi", one, a, b)), c.let("int32_t", compared("ult", one, total, a))
        x, y = (f"(uint64_t){one.signed(atom) if is_signed else one.unsigned(atom)}" for atom in (a, b))
        high = f"bz_high({x}, {y})" + f" - ({a} < 0 ? {y} : 0) - ({b} < 0 ? {x} : 0)" * is_signed
        if one.width < 64:
            high = f"{x} * {y} >> {one.width}" + f" | ({high}) << {64 - one.width}" * (one.width > 32)
        return integral(c, "muli", one, a, b), c.let(one.held, one.wrapped(high))

    return [list(half) for half in zip(*map(halves, *(c[value] for value in op.operands)), strict=True)]


@writes("arith.select")
def _select(c: Code, op: Op) -> list[Atoms]:
    conditions, first, second = (c[value] for value in op.operands)
    conditions = conditions * len(first) if len(conditions) == 1 else conditions
    choices = zip(parts(c, op.result.type), conditions, first, second, strict=True)
    return [[a if a == b else c.let(kind, f"{condition} ? {a} : {b}") for kind, condition, a, b in choices]]


@_lanewise(*(f"arith.{name}" for name in ("extsi", "extui", "trunci", "index_cast", "index_castui")))
def _resize(c: Code, op: Op, a: str) -> str:
    source, target = scalar(c, op.operands[0].type), scalar(c, op.result.type)
    value = source.unsigned(a) if op.name.endswith("ui") else source.signed(a)
    return c.let(target.held, value if target.width > source.width else target.wrapped(value))


@_lanewise(*(f"arith.{name}" for name in ("sitofp", "uitofp", "extf", "truncf", "convertf")))
def _to_float(c: Code, op: Op, a: str) -> str:
    _check_rounding(op)
    source, target = scalar(c, op.operands[0].type), scalar(c, op.result.type)
    value = real(c, source, a) if source.is_float else source.signed(a) if "si" in op.name else source.unsigned(a)
    return rounded(c, target, f"({target.held if target.is_native_float else 'double'}){value}")


@_lanewise("arith.fptosi", "arith.fptoui")
def _to_integer(c: Code, op: Op, a: str) -> str:
    source, target = scalar(c, op.operands[0].type), scalar(c, op.result.type)
    x, is_signed = real(c, source, a), op.name == "arith.fptosi"
    limit = f"0x1p{target.word - is_signed}f"
    converted = target.wrapped(f"({'u' * (not is_signed)}{target.held}){x}")
    return c.let(target.held, f"{x} {f'>= -{limit}' if is_signed else '> -1'} && {x} < {limit} ? {converted} : 0")


def recast(c: Code, source: Scalar, target: Scalar, a: str) -> str:
    if source.width != target.width:
        raise Unsupported(f"{source.name} and {target.name} differ in width")
    if source.is_native_float == target.is_native_float:
        return a
    if source.is_native_float:
        return c.let(target.held, target.wrapped(f"bz_{source.name}_bits({a})"))
    return c.let(target.held, f"bz_{target.name}({source.bits(a)})")


@writes("arith.bitcast", "builtin.unrealized_conversion_cast")
def _bitcast(c: Code, op: Op) -> list[Atoms]:
    (source,), (target,) = op.operands, op.results
    if isinstance(source.type, MemRefType):
        return [c[source]]
    return [[recast(c, scalar(c, source.type), scalar(c, target.type), atom) for atom in c[source]]]


@writes("complex.create")
def _complex(c: Code, op: Op) -> list[Atoms]:
    return [c.atoms(op.operands)]


@writes("complex.re", "complex.im")
def _complex_part(c: Code, op: Op) -> list[Atoms]:
    return [[c[op.operands[0]][op.name == "complex.im"]]]
