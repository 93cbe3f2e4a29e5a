import operator
from itertools import product as combinations
from math import inf
from random import Random

from numpy_views import evaluate

from ir_bridge.model.indices import Symbol, bounds, may_be_negative, product, split, static_shape, symbols, variable

SYMBOLS = [Symbol(None, low=0, high=3), Symbol(None, low=-2, high=1), Symbol(None, low=1, high=2)]
POINTS = [dict(zip(SYMBOLS, p, strict=True)) for p in combinations(*(range(s.low, s.high + 1) for s in SYMBOLS))]
X, Y, Z = map(variable, SYMBOLS)


def expression(random, depth=3):
    """An index, and its value at each point by plain arithmetic."""
    if depth == 0:
        leaf = random.choice([*SYMBOLS, random.randint(-3, 3)])
        return leaf if isinstance(leaf, int) else variable(leaf), [point.get(leaf, leaf) for point in POINTS]
    (a, of_a), (b, of_b) = expression(random, depth - 1), expression(random, random.randrange(depth))
    combine = random.choice([operator.add, operator.sub, operator.mul])
    return combine(a, b), list(map(combine, of_a, of_b))


def test_arithmetic_and_bounds_agree_with_the_integers():
    for seed in range(300):
        index, values = expression(Random(seed))
        assert [evaluate(index, point) for point in POINTS] == values, seed
        assert bounds(index)[0] <= min(values) and max(values) <= bounds(index)[1], seed


def test_equal_polynomials_compare_equal():
    for seed in range(100):
        random = Random(seed)
        a, b, c = (expression(random, 2)[0] for _ in range(3))
        assert len({a * (b + c), c * a + b * a, product([c + b, a])}) == 1, seed
        assert type(a + 5 - a) is int and a + 5 - a == 5, seed


def test_bounds_of_a_sum_are_tight():
    assert bounds(2 * X - Y + 1) == (0, 9)
    assert may_be_negative([X, Y]) and not may_be_negative([X, Z - 1])


def test_an_unbounded_factor_times_zero_is_zero():
    size, anything = variable(Symbol(None, low=0)), variable(Symbol(None))
    assert (bounds(size * X), bounds(size * anything)) == ((0, inf), (-inf, inf))


def test_split_parts_the_terms_of_a_symbol_from_the_others():
    assert split(X * Y + 2 * X + Z + 1, lambda symbol: symbol is SYMBOLS[0]) == (X * Y + 2 * X, Z + 1)
    assert symbols([3, X * Z]) == [SYMBOLS[0], SYMBOLS[2]]


def test_a_type_has_no_negative_size():
    assert static_shape((2, X, -1, 0)) == (2, None, None, 0)
