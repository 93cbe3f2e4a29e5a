"""A module with its plans, as one of several that are compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from bufferize.pipeline.planned import Planned, entry_points
from ir_bridge.ir.ops import Op, Value
from ir_bridge.mlir.read import Module


class Planning(Protocol):
    planned: dict[Op, Planned]


P = TypeVar("P", bound=Planning)


@dataclass(eq=False)
class Fitted(Generic[P]):
    module: Module
    planning: P

    @property
    def plans(self) -> Iterable[Planned]:
        return self.planning.planned.values()

    @property
    def highest(self) -> Planned | None:
        return max(self.plans, key=lambda one: one.best.usage.peak, default=None)

    @property
    def peak(self) -> int:
        return self.highest.best.usage.peak if self.highest else 0

    @property
    def floor(self) -> int:
        return max((one.bounds.peak for one in self.plans), default=0)

    @property
    def price(self) -> int:
        return sum(self.planning.planned[source].best.price for source in entry_points(self.planning.planned))

    @property
    def decisions(self) -> int:
        return sum(len(one.problem.decisions) for one in self.plans)

    @property
    def repeats(self) -> bool:
        return any(detour.repeated > 0 for some in self.module.detours.values() for detour in some)

    @property
    def is_exact(self) -> bool:
        """A limit changes how dynamic sizes and recursion are counted."""
        return all(not one.is_recursive and all(map(_is_static, one.plan.function.tensors)) for one in self.plans)


def _is_static(value: Value) -> bool:
    return value.shape is not None and None not in (value.tensor.shape or ())
