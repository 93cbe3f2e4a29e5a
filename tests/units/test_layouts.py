from itertools import product
from random import Random

import numpy as np
import pytest
from numpy_views import F32, SHAPES, buffer, family, strided, tensor

from ir_bridge.ir.types import Folded, Layout, MemRefType
from ir_bridge.model.layouts import elements_spanned, fits, is_dense, join, layout_of, may_overlap_itself, own_layout
from ir_bridge.model.places import Box, Reshape


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_layout_of_a_view_finds_numpys_elements(shape):
    for seed in range(60):
        root, whole = buffer(shape)
        root.layout = Layout.row_major(shape)
        for place, array in family(Random(seed), root, whole):
            layout = layout_of(place)
            if isinstance(layout, Layout):
                assert np.array_equal(strided(layout.offset, layout.strides, array.shape), array), seed
                assert is_dense(layout, place.shape) == (list(array.flat) == list(range(array.size))), seed
            elif isinstance(layout, Folded):
                sizes, strides = zip(*(factor for axis in layout.axes for factor in axis), strict=True)
                assert np.array_equal(strided(layout.offset, strides, sizes).reshape(array.shape), array), seed
            if place.depth <= 2 and np.shares_memory(array, whole):
                assert isinstance(layout, Layout), seed  # NumPy needed no copy either.


def test_a_flattened_transpose_is_folded():
    root = buffer((4, 6))[0]
    root.layout = Layout.row_major((4, 6))
    assert layout_of(root.view(Box.remap([1, 0], (6, 4))).view(Reshape((24,)))) == Folded(0, (((6, 1), (4, 6)),))


def test_an_unknown_stride_leaves_unknown_only_what_depends_on_it():
    root = buffer((4, 6))[0]
    root.layout = Layout(0, (None, 1))
    assert layout_of(root.view(Box.of([0, 1], [1, 2], [0, 1], (2, 2)))) == Layout(1, (None, 2))
    assert layout_of(root.view(Box.window([1, 0], [2, 2]))) == Layout(None, (None, 1))


def test_no_overlap_is_missed():
    for shape, strides in product([(2, 3, 2), (3, 1, 4)], product([-3, 0, 1, 2, 3, 4, 6, 12], repeat=3)):
        cells = strided(0, strides, shape)
        assert may_overlap_itself(MemRefType(shape, F32, Layout(0, strides))) or len(set(cells.flat)) == cells.size


@pytest.mark.parametrize("strides", [(3, 1), (1, 2), (8, 2), (-3, 1), (None, 1)])
def test_the_usual_layouts_do_not_overlap(strides):
    assert not may_overlap_itself(MemRefType((2, 3), F32, Layout(0, strides)))


def test_an_own_layout_suits_the_type_and_keeps_the_elements_apart():
    shape, found = (2, 3, 2), 0
    for offset, strides in product([0, 5, None], product([None, -1, 0, 1, 2, 6, 7], repeat=3)):
        wanted = Layout(offset, strides)
        if layout := own_layout(tensor(shape), MemRefType(shape, F32, wanted)):
            cells, found = strided(layout.offset, layout.strides, shape), found + 1
            assert fits(layout, shape, wanted) and not fits(Layout.row_major(shape), shape, wanted), wanted
            assert len(set(cells.flat)) == cells.size, wanted
            assert cells.min() >= 0 and cells.max() + 1 == elements_spanned(layout, shape), wanted
    assert found


def test_each_layout_fits_the_join():
    layouts = [Layout.row_major((2, 3)), Layout(4, (3, 1)), Layout(4, (8, 1))]
    assert join(layouts, (2, 3)) == Layout(None, (None, 1))
    assert all(fits(layout, (2, 3), join(layouts, (2, 3))) for layout in layouts)
    assert not fits(layouts[1], (2, 3), layouts[0])
