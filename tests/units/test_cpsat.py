"""The hand-written CP-SAT messages mean what they should."""

from itertools import product
from random import Random

import pytest

from bufferize.extract.cpsat import Model

HOLDS = {"bool_or": any, "at_most_one": lambda truths: sum(truths) <= 1, "exactly_one": lambda truths: sum(truths) == 1}


@pytest.mark.parametrize("seed", range(30))
def test_the_optimum_is_that_of_brute_force(seed):
    random, model = Random(seed), Model()
    variables = [model.variable() for _ in range(6)]
    clauses = [(name, [random.choice([v, ~v]) for v in random.sample(variables, 3)]) for name in [*HOLDS, *HOLDS]]
    weights, costs = ({v: random.randint(low, 9) for v in variables} for low in (-3, 0))
    for name, literals in clauses:
        model.literals(name, literals)
    model.at_least(weights, 12, only_if=[~0])
    model.minimize(costs)

    def total(terms, values):
        return sum(factor * values[v] for v, factor in terms.items())

    def valid(values):
        holds = (HOLDS[name]([values[n] if n >= 0 else 1 - values[~n] for n in literals]) for name, literals in clauses)
        return all(holds) and (values[0] or total(weights, values) >= 12)

    best = min((total(costs, values) for values in product((0, 1), repeat=6) if valid(values)), default=None)
    answer = model.solve(100, hint=dict.fromkeys(variables, 1))
    assert answer.complete and (answer.values is None) == (best is None)
    if best is not None:
        assert valid(answer.values) and total(costs, answer.values) == answer.bound == best


def test_a_faulty_model_is_an_error():
    for constraint, message in (("no_such_constraint", "cannot read"), ("bool_or", "rejects")):
        model = Model()
        model.literals(constraint, [5])
        with pytest.raises(ValueError, match=message):
            model.solve(1)
