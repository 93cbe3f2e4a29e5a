"""What a function's integers are, in terms of its arguments. It sees through the casts and guards of exporters."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ir_bridge.ir.ops import Op, Value, walk
from ir_bridge.mlir.bindings import ir
from ir_bridge.mlir.decode import integer_constant
from ir_bridge.model.behaviour import Join, Size
from ir_bridge.model.formulas import Formulas
from ir_bridge.model.indices import Index, Symbol, at_least, bounds, product, substitute, symbols, terms, variable

_MOST_TERMS = 8
_COMPARISONS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_INDEX_OPS = {
    "add": "addi", "sub": "subi", "mul": "muli", "mins": "minsi", "maxs": "maxsi", "minu": "minui", "maxu": "maxui",
    "divs": "divsi", "divu": "divui", "ceildivs": "ceildivsi", "ceildivu": "ceildivui", "floordivs": "floordivsi",
    "rems": "remsi", "remu": "remui", "casts": "index_cast", "castu": "index_castui",
}  # fmt: skip
_AFFINE_OPS = {
    ir.AffineAddExpr: "addi",
    ir.AffineMulExpr: "muli",
    ir.AffineModExpr: "remui",
    ir.AffineFloorDivExpr: "floordivsi",
    ir.AffineCeilDivExpr: "ceildivsi",
}


class Described(NamedTuple):
    """The parts of a described function that tell its sizes."""

    op: Op
    ops: list[Op]
    tensors: list[Value]
    indices: dict[Value, Index]
    joins: dict[Value, Join]


class Integers:
    def __init__(self, function: Described) -> None:
        self.function, self.formulas = function, Formulas()
        self.choices: dict[Symbol, list[Index]] = {}  # Control flow picks one of these.
        self._known: dict[Value | Symbol, Index] = {}
        for argument in function.op.body.arguments:
            self.formulas.on_entry.update(symbols(argument.shape or ()))
        for outer in sorted((op for op in function.ops if op.results), key=lambda op: op.result.number):  # Inner first.
            for op in walk(outer.blocks) if outer.behaviour is None and outer.name == "scf.if" else ():
                self._note(op)
            self._note(outer)
            for result in outer.results:  # In order, since each may rest on the one before.
                if outer.name == "scf.if" and _width(result):
                    self._value(result)
                for size in result.shape or ():
                    self.of(size)

    def of(self, index: Index) -> Index:
        """A size of the described function, in the symbols of this analysis."""
        return index if isinstance(index, int) else substitute(index, self._symbol)

    def _symbol(self, symbol: Symbol) -> Index:
        if symbol in self.formulas.on_entry or symbol.value is None:
            return variable(symbol)
        if symbol.axis is None:
            return self._value(symbol.value)
        if symbol not in self._known:
            join = self.function.joins.get(symbol.value)
            shapes = [source.shape for source, _ in join.sources] if join and not join.carried else []
            sizes = [self.of(shape[symbol.axis]) for shape in shapes if shape]
            is_choice = sizes and len(sizes) == len(shapes)
            self._known[symbol] = self._either(sizes) if is_choice else variable(Symbol(symbol.value, symbol.axis, 0))
        return self._known[symbol]

    def _value(self, value: Value) -> Index:
        if value not in self._known:
            self._known[value] = self._from_outside(value)
        return self._known[value]

    def _from_outside(self, value: Value) -> Index:
        """An argument, a loop's variable, or what a branch yields."""
        described, op = self.function.indices.get(value), value.owner
        own = next((symbol for symbol in symbols([described or 0]) if symbol.value is value), None)
        if described is not None and own is None and op is None:
            return self.of(described)
        if own and own.least is not None and own.most is not None:
            least, most = self.of(own.least), self.of(own.most)
            low = at_least(least)
            return variable(Symbol(value, None, low, max(low, bounds(most)[1]), least=least, most=most))
        if op and op.name == "scf.if" and value in op.results:
            position = op.results.index(value)
            return self._either([self._value(block.terminator.operands[position]) for block in op.blocks])
        symbol = _unknown(value)
        if _width(value) > 1 and value in self.function.op.body.arguments:
            self.formulas.on_entry.add(symbol)
        return variable(symbol)

    def _note(self, op: Op) -> None:
        if isinstance(op.behaviour, Size):
            self._known[op.result] = self._either([self.of(size) for size in op.behaviour.sizes])
        elif len(op.results) == 1 and not op.regions and op.behaviour is None and (width := _width(op.result)):
            operands = [self._value(operand) for operand in op.operands if _width(operand)]
            found = self._evaluate(op, operands) if len(operands) == len(op.operands) else None
            if found is None or not _fits(found, width):
                found = variable(_unknown(op.result))
            self._known[op.result] = found

    def _evaluate(self, op: Op, operands: list[Index]) -> Index | None:
        dialect, _, name = op.name.partition(".")
        if name in ("apply", "min", "max") and isinstance(op.attributes.get("map"), ir.AffineMapAttr):
            mapping = op.attributes["map"].value
            found = [self._affine(result, operands, mapping.n_dims) for result in mapping.results]
            results = [variable(Symbol(op.result)) if index is None else index for index in found]
            return self.formulas.maximum(results) if name == "max" else self.formulas.minimum(results)
        if dialect not in ("arith", "index"):
            return None
        name = _INDEX_OPS.get(name, name)
        if name == "constant":
            return integer_constant(op)
        if name == "select":
            condition, *options = operands
            return options[not condition] if isinstance(condition, int) else self._either(options)
        if name == "cmpi" and _width(op.operands[0]) > 1:
            return _compare(_COMPARISONS[int(str(op.attributes["predicate"]).split()[0])], *operands)
        if len(operands) == 1:
            is_signed = name in ("index_cast", "extsi", "trunci") and _width(op.operands[0]) > 1
            is_natural = name in ("index_castui", "extui") and at_least(operands[0]) >= 0
            return operands[0] if is_signed or is_natural else None
        return self._binary(name, *operands) if len(operands) == 2 and _width(op.result) > 1 else None

    def _binary(self, name: str, a: Index, b: Index) -> Index | None:
        if name in ("addi", "subi", "muli"):
            return a + b if name == "addi" else a - b if name == "subi" else a * b
        if name in ("minsi", "maxsi"):
            return self.formulas.minimum([a, b]) if name == "minsi" else self.formulas.maximum([a, b])
        if name in ("divsi", "floordivsi", "ceildivsi") and (exact := _divide(a, b)) is not None:
            return exact
        naturals = [index for index in (a, b) if at_least(index) >= 0]
        if name in ("minui", "andi") and naturals and (name, len(naturals)) != ("minui", 2):
            return self._up_to(self.formulas.minimum(naturals))
        if name == "remui" and b in naturals:
            return self._up_to(b - 1)
        if name == "remsi" and b in naturals:
            return self._either([0 if a in naturals else 1 - b, b - 1])
        if len(naturals) < 2:
            return None
        if name in ("minui", "maxui"):
            return self._binary(name.replace("ui", "si"), a, b)
        if name in ("divsi", "divui", "floordivsi", "ceildivsi", "ceildivui"):
            if isinstance(b, int) and b > 0:
                return self.formulas.quotient(a + (b - 1) * name.startswith("ceil"), b)
            return self._up_to(a)
        return None

    def _affine(self, expression: Any, variables: Sequence[Index], dimensions: int) -> Index | None:
        if isinstance(expression, ir.AffineConstantExpr):
            return int(expression.value)
        if type(expression) not in _AFFINE_OPS:
            return variables[int(expression.position) + dimensions * isinstance(expression, ir.AffineSymbolExpr)]
        a, b = (self._affine(side, variables, dimensions) for side in (expression.lhs, expression.rhs))
        return None if a is None or b is None else self._binary(_AFFINE_OPS[type(expression)], a, b)

    def _up_to(self, most: Index) -> Index:
        return self._either([0, most])

    def _either(self, options: list[Index]) -> Index:
        """An integer that lies between the least and the greatest of these."""
        if len(set(options)) == 1:
            return options[0]
        symbol = Symbol(None, None, min(map(at_least, options)), max(bounds(option)[1] for option in options))
        self.choices[symbol] = options
        return variable(symbol)


def _unknown(value: Value) -> Symbol:
    return Symbol(value, None, 0, 1) if _width(value) == 1 else Symbol(value)


def _width(value: Value) -> int:
    """0 for what is no integer."""
    if value.buffered:
        return 0
    found = re.fullmatch(r"i(\d+)", value.type.text)
    return int(found[1]) if found else 64 * (value.type.text == "index")


def _fits(index: Index, width: int) -> bool:
    """A narrow integer may wrap around. As everywhere in MLIR, sizes of 64 bits are taken not to."""
    parts, (low, high) = terms(index), bounds(index)
    if len(parts) > _MOST_TERMS or any(len(monomial) > _MOST_TERMS or abs(n) >= 2**52 for monomial, n in parts):
        return False
    return width >= 64 or (
        low >= 0 and high <= 1 if width == 1 else -(2 ** (width - 1)) <= low <= high < 2 ** (width - 1)
    )


def _compare(predicate: str, a: Index, b: Index) -> int | None:
    if predicate.startswith("u") and min(at_least(a), at_least(b)) < 0:
        return None
    low, high = at_least(a - b), -at_least(b - a)
    signs = {sign for sign, is_possible in (("l", low < 0), ("e", low <= 0 <= high), ("g", high > 0)) if is_possible}
    accepted = set({"eq": "e", "ne": "lg"}.get(predicate) or predicate[1:].removesuffix("t"))
    return 1 if signs <= accepted else 0 if signs.isdisjoint(accepted) else None


def _divide(dividend: Index, divisor: Index) -> Index | None:
    """Where the divisor is one term, and leaves no remainder."""
    (factors, constant), *others = terms(divisor)
    total: Index = 0
    for monomial, coefficient in terms(dividend):
        if (
            others
            or not constant
            or coefficient % constant
            or any(monomial.count(s) < factors.count(s) for s in factors)
        ):
            return None
        rest = list(monomial)
        for symbol in factors:
            rest.remove(symbol)
        total += product(map(variable, rest)) * (coefficient // constant)
    return total
