from itertools import product
from random import Random

import numpy as np
import pytest
from numpy_views import SHAPES, addresses, buffer, family

from ir_bridge.model.indices import Symbol, variable
from ir_bridge.model.places import Box, Reshape, contains, disjoint, reshape_groups, shift


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_views_compose_as_numpys_do(shape):
    for seed in range(60):
        root, whole = buffer(shape)
        for place, array in family(Random(seed), root, whole):
            assert place.shape == array.shape and np.array_equal(addresses(place, whole), array), seed
            assert place.broadcasts or len(set(array.flat)) == array.size, seed


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_disjoint_and_contains_claim_only_what_is_true(shape):
    claims = set()
    for seed in range(60):
        members = [(place, set(array.flat)) for place, array in family(Random(seed), *buffer(shape))]
        for (a, in_a), (b, in_b) in product(members, repeat=2):
            apart, within = disjoint(a, b), contains(a, b)
            assert not apart or in_a.isdisjoint(in_b), seed
            assert not within or in_a >= in_b, seed
            claims.add((apart, within))
    assert len(claims) == 3


def test_two_windows_of_a_flattened_broadcast_share_elements():
    flat = buffer((3,))[0].view(Box.remap([1], (2, 3))).view(Reshape((6,)))
    assert not disjoint(flat.view(Box.window([0], [3])), flat.view(Box.window([3], [3])))


def test_claims_about_run_time_windows_hold_for_every_value():
    i, n = Symbol(None, low=0, high=3), Symbol(None, low=0, high=2)
    root, whole = buffer((32,))
    offsets = [
        0,
        1,
        4,
        9,
        variable(i),
        variable(i) + 1,
        variable(i) + variable(n),
        2 * variable(i),
        2 * variable(i) + 1,
    ]
    places = [root.view(Box.of([o], [s], [0], (c,))) for o, s, c in product(offsets, [1, 2], [1, 3, variable(n)])]
    runs = list(product(range(4), range(3)))
    touched = {(p, run): set(addresses(p, whole, {i: run[0], n: run[1]}).flat) for p in places for run in runs}
    for a, b in product(places, repeat=2):
        if disjoint(a, b):
            assert all(touched[a, run].isdisjoint(touched[b, run]) for run in runs), (a.step, b.step)
        if contains(a, b):
            assert all(touched[a, run] >= touched[b, run] for run in runs), (a.step, b.step)
        if disjoint(a, b, varies=lambda symbol: symbol is i):
            pairs = [(one, other) for one, other in product(runs, repeat=2) if one[1] == other[1]]
            assert all(touched[a, one].isdisjoint(touched[b, other]) for one, other in pairs), (a.step, b.step)


def test_neighbouring_and_interleaved_windows_are_told_apart():
    root, start = buffer((32,))[0], variable(Symbol(None))
    first, second = (root.view(Box.window([start + offset], [4])) for offset in (0, 4))
    assert disjoint(first, second) and not disjoint(first, second, varies=lambda _: True)
    assert disjoint(*(root.view(Box.of([offset], [2], [0], (8,))) for offset in (0, 1)))
    assert contains(root.view(Box.window([start], [8])), second)


def test_equal_places_are_one_object():
    root, swap = buffer((4, 6))[0], (1, 0)
    assert root.view(Box.window([0, 0], [4, 6])) is root
    assert root.view(Box.remap(swap, (6, 4))).view(Box.remap(swap, (4, 6))) is root
    assert root.view(Reshape((24,))).view(Reshape((2, 12))) is root.view(Reshape((2, 12)))
    nested = root.view(Box.window([1, 1], [3, 4])).view(Box.window([1, 2], [2, 2]))
    assert nested is root.view(Box.window([2, 3], [2, 2]))


def test_a_shift_moves_first_what_it_would_overwrite():
    root = buffer((4, 6))[0]
    left, right = (root.view(Box.window([0, offset], [4, 5])) for offset in (0, 1))
    assert (shift(right, left), shift(left, right), shift(left, left)) == ((1, True), (1, False), None)


def test_a_reshape_splits_into_its_finest_groups():
    assert reshape_groups((2, 3, 20), Reshape((6, 4, 5))) == (((0, 1), (0,)), ((2,), (1, 2)))
    assert reshape_groups((2, 3), Reshape((3, 2))) == (((0, 1), (0, 1)),)
