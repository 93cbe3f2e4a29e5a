"""The options that decide what is bufferized, and how buffers look at the edges. docs/pipeline.md explains each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ir_bridge.ir.types import TensorType

BoundaryLayout = Literal["identity", "dynamic", "inferred"]
UnknownLayout = Literal["dynamic", "identity"]
C_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
LARGEST_BOUND = 2**40
ALL_THREADS = 2**63  # As many as a loop has iterations.


class Bound(NamedTuple):
    function: str | None  # None for each public one.
    argument: int
    axis: int
    most: int

    def __str__(self) -> str:
        return f"{f'{self.function}:' if self.function else ''}{self.argument}:{self.axis}={self.most}"


def parse_bound(text: str) -> Bound | None:
    found = re.fullmatch(r"(?:@?(.+):)?([0-9]{1,9}):([0-9]{1,9})=([0-9]{1,13})", text.strip())
    return Bound(found[1], *map(int, found.groups()[1:])) if found and int(found[4]) <= LARGEST_BOUND else None


@dataclass(frozen=True, kw_only=True)
class Settings:
    function_boundaries: bool = True
    boundary_layout: BoundaryLayout | None = None  # None for the contract's: identity, but free in private functions.
    unknown_layout: UnknownLayout = "dynamic"
    allow_unknown_ops: bool = False
    dialects: Sequence[str] = ()  # If any, only their ops are bufferized.
    ops: Sequence[Path] = ()  # Files that describe further ops.
    must_infer_memory_space: bool = False
    encoding_as_memory_space: bool = False
    allocs_from_loops: bool = True
    check_parallel_regions: bool = True
    results_to_out_params: bool = False
    workspace_arg: bool = False
    state_in_place: bool = False
    freestanding: bool = False
    fusion_safe: bool = False
    entry_name: str | None = None
    stack_limit: int = 0  # Bytes, for each function.
    dealloc: bool = True
    threads: int | None = None  # Iterations of a parallel loop that run at once. By default all under a limit, else 1.
    trust: Sequence[str] = ()  # The user's rules whose equalities hold on the user's word.

    def bufferizes(self, op_name: str) -> bool:
        dialect = op_name.partition(".")[0]
        return (not self.dialects or dialect in self.dialects) and (self.function_boundaries or dialect != "func")

    def copies_before_write(self, function: str) -> bool:
        return False

    @property
    def may_leave_tensors(self) -> bool:
        return self.allow_unknown_ops or bool(self.dialects) or not self.function_boundaries

    def memory_space(self, kind: TensorType) -> str | None:
        return memory_space(kind.encoding) if self.encoding_as_memory_space else None


def memory_space(attribute: str | None) -> str | None:
    """As a memref type prints it. None is the default space."""
    space = attribute and attribute.removesuffix(" : i64")
    return None if not space or space.partition(" : ")[0] in ("0", "false") else space
