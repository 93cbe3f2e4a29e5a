"""Bufferize an exported program, and run the output under the memory monitor."""

import numpy as np
from support import bufferized

from ir_bridge.execute import monitor

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def tensor(array):
    element = {"f": "f", "i": "i", "u": "ui"}[array.dtype.kind] + str(8 * array.itemsize)
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def observed(source, *arguments, **options):
    """What the monitor saw. Only a donated argument may have changed."""
    report = monitor(bufferized(source, **options).output, arguments)
    assert report.faults == []
    for position, (before, after) in enumerate(zip(arguments, report.arguments, strict=True)):
        assert position in options.get("donate", ()) or np.array_equal(before, after, equal_nan=True)
    return report
