"""An extractor: start from the plain plan, and keep each switch of one option that is legal and no dearer.

bufferize examples/tiny.mlir --strategy examples/experiments/climb.py:climb
"""


def climb(choices):
    best = choices.plain()
    while conflicts := choices.conflicts(best):  # The program may insist on a buffer, or a pin on an option.
        best = repaired(choices, best, conflicts[0])
    price, before = choices.price(best), None
    while price != before:
        before = price
        for decision in sorted(best, key=lambda decision: -decision.position):
            for option in decision.options:
                trial = decision in best and best[decision] is not option and choices.switch(best, option)
                if trial and not choices.conflicts(trial) and (cost := choices.price(trial)) <= price:
                    best, price = trial, cost
    return best


def repaired(choices, selection, conflict):
    """Take one of its escapes, or give up one of its reasons: whichever leaves the fewest conflicts."""
    others = [option for reason in conflict.reasons for option in reason.decision.options if option is not reason]
    trials = filter(None, (choices.switch(selection, option) for option in (*conflict.escapes, *others)))
    best = min(trials, key=lambda trial: len(choices.conflicts(trial)), default=selection)
    if len(choices.conflicts(best)) >= len(choices.conflicts(selection)):
        raise RuntimeError(f"no single switch helps: {choices.describe(conflict)}")
    return best
