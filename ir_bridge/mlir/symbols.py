"""The symbols that ops refer to."""

from collections.abc import Iterator

from ir_bridge.ir.ops import Op, walk
from ir_bridge.mlir.bindings import ir


def symbol_uses(root: Op) -> Iterator[str]:
    """The name in each reference by this op or one inside it."""
    pending = [attribute for op in (root, *walk(root.blocks)) for attribute in op.attributes.values()]
    while pending:
        match attribute := pending.pop():
            case ir.FlatSymbolRefAttr():
                yield attribute.value
            case ir.SymbolRefAttr():
                yield from attribute.value
            case ir.ArrayAttr():
                pending += [attribute[n] for n in range(len(attribute))]
            case ir.DictAttr():
                pending += [attribute[n].attr for n in range(len(attribute))]
