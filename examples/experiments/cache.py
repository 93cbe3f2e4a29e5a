"""A cost of a whole plan: the lines that miss a cache of 32 KiB, which evicts the one that was used longest ago.

bufferize examples/cnn.mlir --plan-cost examples/experiments/cache.py:misses
"""

from collections import OrderedDict

LINE, LINES = 64, 512


def misses(plan):
    """Each op is taken to sweep its operands from their buffers' starts, and each run of it to miss alike."""
    cache, total = OrderedDict(), 0
    for step in plan.steps:
        for touch in (*step.reads, *step.writes):
            start = touch.buffer.offset
            for line in range(start // LINE, (start + touch.size + LINE - 1) // LINE):
                address = touch.buffer.allocation, line
                total += step.runs * (address not in cache)
                cache[address] = True
                cache.move_to_end(address)
                if len(cache) > LINES:
                    cache.popitem(last=False)
    return total
