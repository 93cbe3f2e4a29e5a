"""Copy ops with all that they contain."""

from dataclasses import replace

from ir_bridge.ir.ops import Block, Op, Value


def clone(op: Op, values: dict[Value, Value], blocks: dict[Block, Block] | None = None) -> Op:
    """`values` has what stands for each value from outside, if another does. It gets those that are defined here."""
    blocks = {} if blocks is None else blocks
    made = replace(op, attributes=dict(op.attributes), regions=[], block=None)
    made.operands = [values.get(operand, operand) for operand in op.operands]
    made.successors = tuple(blocks[successor] for successor in op.successors)
    made.results = [values.setdefault(result, Value(result.type)) for result in op.results]
    for result in made.results:
        result.owner = made
    for block in op.blocks:  # A block may use what a later one defines.
        blocks[block] = Block([values.setdefault(value, Value(value.type)) for value in block.arguments], [], made)
        values.update((result, Value(result.type)) for child in block.ops for result in child.results)
    for block in op.blocks:
        for child in block.ops:
            blocks[block].ops.append(copy := clone(child, values, blocks))
            copy.block = blocks[block]
    made.regions = [[blocks[block] for block in region] for region in op.regions]
    return made
