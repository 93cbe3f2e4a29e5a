"""What the written order tells of an input that an op could overwrite, before any option is chosen."""

from bufferize.extract.choices import Choices
from bufferize.extract.problem import Node
from ir_bridge.ir.ops import Value
from ir_bridge.model.behaviour import Access, Hold, Spelled
from ir_bridge.model.plan import Kind


class Lineage:
    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self.births: dict[Value, int] = {}  # When its buffer came into use, if each op takes its oldest dying input.
        for value in choices.function.tensors:
            if argument := choices.function.arguments.get(value):
                self.births.update({value: 0} if argument.writable else {})
            elif value.owner and isinstance(access := value.owner.behaviour, Access):
                holds = (value.owner.operands[write.slot] for write in access.writes if write.result is value)
                inherited = [self.births[o.source] for hold in holds for o in self.heirs(hold) if o.source]
                self.births[value] = min(inherited, default=value.number)
            elif value.owner and isinstance(value.owner.behaviour, Spelled):
                spelling = next(iter(value.owner.operands), value)
                self.births.update({value: self.births[spelling]} if spelling in self.births else {})

    def is_last_use(self, overwrite: Node) -> bool:
        hold = overwrite.op.behaviour
        assert overwrite.source is not None and isinstance(hold, Hold)
        return self.choices.function.uses[overwrite.source][-1][0] is hold.user

    def heirs(self, hold: Value) -> list[Node]:
        """The options that give a hold the buffer of a computed input which its op uses last."""
        options = self.choices.placing[hold].options
        return [o for o in options if o.kind is Kind.OVERWRITE and o.source in self.births and self.is_last_use(o)]
