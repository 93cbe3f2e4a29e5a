"""Random views, taken both of a place and of a NumPy array whose elements are their own addresses."""

from math import prod

import numpy as np

from ir_bridge.ir.ops import Block, Value
from ir_bridge.ir.types import OtherType, TensorType
from ir_bridge.model.indices import terms
from ir_bridge.model.places import Box, Origin, Reshape, Root

F32 = OtherType("f32", 4)
SHAPES = [(12,), (4, 6), (6, 6), (2, 3, 4), (4, 1, 4)]


def tensor(shape):
    return Value(TensorType(shape, F32), shape=shape)


def buffer(shape):
    return Root(Origin.BUFFER, tensor(shape), Block()), np.arange(prod(shape)).reshape(shape)


def evaluate(index, values):
    return sum(coefficient * prod(values[symbol] for symbol in monomial) for monomial, coefficient in terms(index))


def sliced(random, array):
    offsets, strides, axes, shape, key = [], [], [], [], []
    for size in array.shape:
        start, stride = (0, 1) if random.random() < 0.4 else (random.randrange(size), random.choice([1, 1, 2, 3, -1]))
        room = range(size)[start::stride]
        count = random.choice([len(room), random.randint(1, len(room))])
        dropped, stop = count == 1 and random.random() < 0.5, start + count * stride
        offsets.append(start)
        strides.append(stride)
        axes.append(None if dropped else len(shape))
        shape += [] if dropped else [count]
        key.append(start if dropped else slice(start, stop if stop >= 0 else None, stride))
    return Box.of(offsets, strides, axes, tuple(shape)), array[(*key, ...)]


def transposed(random, array):
    order = random.sample(range(array.ndim), array.ndim)
    view = array.transpose(order)
    return Box.remap([order.index(axis) for axis in range(array.ndim)], view.shape), view


def broadcast(random, array):
    new = random.randint(0, array.ndim)
    shape = (*array.shape[:new], random.randint(1, 3), *array.shape[new:])
    box = Box.remap([axis + (axis >= new) for axis in range(array.ndim)], shape)
    return box, np.broadcast_to(np.expand_dims(array, new), shape)


def reshaped(random, array):
    shape, left = [], array.size
    for _ in range(random.randint(0, 2)):
        shape.append(random.choice([n for n in range(1, left + 1) if left % n == 0]))
        left //= shape[-1]
    return Reshape((*shape, left)), array.reshape(*shape, left)


def family(random, place, array, count=25):
    """Each member is a view of an earlier one."""
    members = [(place, array)]
    for _ in range(count):
        place, array = random.choice(members)
        step, view = random.choice([sliced, sliced, sliced, transposed, reshaped, reshaped, broadcast])(random, array)
        members.append((place.view(step), view))
    return members


def addresses(place, whole, values=None):
    """The elements of the root's array that a place names, by the definition of its steps."""
    if place.parent is None:
        return whole
    source, step = addresses(place.parent, whole, values), place.step
    shape = tuple(evaluate(size, values) for size in step.shape)
    if isinstance(step, Reshape):
        return source.reshape(shape)
    grid = np.indices(shape)
    key = tuple(
        evaluate(offset, values) + (0 if axis is None else evaluate(stride, values) * grid[axis])
        for offset, stride, axis in zip(step.offsets, step.strides, step.axes, strict=True)
    )
    return np.broadcast_to(source[key], shape)


def strided(offset, strides, shape):
    steps = (stride * along for stride, along in zip(strides, np.indices(shape), strict=True))
    return np.full(shape, offset) + sum(steps)
