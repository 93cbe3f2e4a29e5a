"""What a user can set."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, get_args

from ir_bridge.ir.errors import BufferizeError
from ir_bridge.ir.own_functions import call_own, name_of
from ir_bridge.model.settings import ALL_THREADS, C_NAME, Bound, BoundaryLayout, Settings, UnknownLayout, parse_bound

Strategy = Literal["optimal", "greedy", "copy-before-write"]
Objective = Literal["balanced", "copies", "peak"]
Emit = Literal["memref", "tensor", "analysis"]
_CHOICES = {
    "objective": Objective,
    "emit": Emit,
    "boundary_layout": BoundaryLayout,
    "unknown_layout": UnknownLayout,
}
_LISTS = ("rules", "without", "trust", "pin", "forbid", "dialects", "ops", "copy_before_write_in", "max_dim")


class UsageError(BufferizeError):
    """Options that make no sense, whatever the input."""


@dataclass(frozen=True, slots=True)
class Work:
    """What one option makes the program do in one call, in one memory space (None is the default one)."""

    space: str | None = None
    copied: int = 0  # Bytes.
    written: int = 0  # Bytes, the copied ones included.
    strided: int = 0  # Bytes read or written with a stride in the innermost loop.
    allocated: int = 0  # Bytes.
    allocations: int = 0
    extra_ops: int = 0  # Beyond the first, where one copy or fill becomes several.
    peak: int = 0  # The most bytes live at one time. It is priced per byte, on its own.
    repeated: int = 0  # Scalar ops that a rewrite runs once more.
    tiled: int = 0  # Bytes that are computed in a tile loop, which has short inner loops and reads its operands again.
    transposed: int = 0  # Of the written bytes, those that an op only moves to other positions.

    @property
    def moved(self) -> int:
        return self.copied + self.transposed


@dataclass(frozen=True)
class Weights:
    """The default cost function: a weighted sum. `spaces` has other weights for named memory spaces."""

    copied: int = 1024
    written: int = 4
    strided: int = 1
    allocated: int = 8
    allocations: int = 256
    extra_ops: int = 256
    peak: int = 16
    spaces: Mapping[str, "Weights"] = field(default_factory=dict)
    repeated: int = 8
    tiled: int = 32
    transposed: int = 0  # They are priced as written. A view in their place would slow its readers down.

    def __call__(self, work: Work) -> int:
        own = self.spaces.get(work.space or "0", self)
        moved = own.copied * work.copied + own.written * work.written + own.strided * work.strided
        moved += own.transposed * work.transposed
        held = own.allocated * work.allocated + own.allocations * work.allocations + own.peak * work.peak
        return moved + held + own.extra_ops * work.extra_ops + own.repeated * work.repeated + own.tiled * work.tiled


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    strategy: Strategy | Callable[[Any], Any] = "optimal"  # Or an extractor, from `Choices` to a selection.
    copy_before_write_in: Sequence[str] = ()  # Functions that take that strategy in any case.
    budget: float = 100  # Units of solver work per function; never seconds.
    rules: Sequence[Path | str] = ()  # Further rule files. A string that starts with ( or ; is the text of one.
    rewrite: str | Sequence[str] = ()  # "fuse" and "recompute", or "none".
    without: Sequence[str] = ()  # Rule files or rules to drop.
    objective: Objective = "balanced"
    cost: Callable[[Work], int] | None = None  # In place of the objective's weights.
    plan_cost: Callable[[Any], int] | None = None  # Of a `WholePlan`. It ranks the plans, and `cost` only steers.
    pin: Sequence[str] | Mapping[str, Any] = ()  # Each as "decision=option"; or a result's plan, or a part of it.
    forbid: Sequence[str] = ()  # Options that it must lack.
    replay: Path | Mapping[str, Any] | None = None  # A saved plan or a result's, in place of a search.
    memory_limit: int | None = None  # Bytes, in all memory spaces together.
    space_limits: Mapping[str, int] = field(default_factory=dict)  # Bytes, by memory space. "0" is the default one.
    max_dim: Sequence[str] = ()  # Each as "[FUNCTION:]ARG:DIM=N".
    max_recompute: float = 25  # The most arithmetic that may be added for a lower peak, in percent.
    strict: bool = False  # A warning is an error.
    arena: bool = True
    alignment: int = 64
    donate: Literal["all"] | Collection[int | str] = ()  # Positions of arguments, or "function:position".
    emit: Emit = "memref"
    print_conflicts: bool = False
    normalize_memrefs: bool = False
    print_generic: bool = False
    print_debuginfo: bool = False

    def __post_init__(self) -> None:
        if not (callable(self.strategy) or self.strategy in get_args(Strategy)):
            names = ", ".join(get_args(Strategy))
            raise UsageError(f"the strategy must be one of {names}, or a function, not '{self.strategy}'")
        for name in ("cost", "plan_cost"):
            if not ((value := getattr(self, name)) is None or callable(value)):
                raise UsageError(f"{name} takes a function, not {value!r}")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in get_args(choices) and (name, value) != ("boundary_layout", None):
                raise UsageError(f"the {name} must be one of {', '.join(get_args(choices))}, not '{value}'")
        for name in _LISTS:
            if isinstance(getattr(self, name), (str, Path)):
                raise UsageError(f"{name} takes a list of strings")
        if unknown := set(self.rewrites) - {"fuse", "recompute", "none"}:
            raise UsageError(f"a rewrite must be fuse, recompute or none, not '{min(unknown)}'")
        if "none" in self.rewrites and len(self.rewrites) > 1:
            raise UsageError("--rewrite=none excludes every other rewrite")
        if self.rewrites and "none" not in self.rewrites and (self.emit != "memref" or self.dialects):
            raise UsageError("rewrites need all ops to be bufferized, and emitted as memrefs")
        if self.stack_limit < 0:
            raise UsageError("the stack limit cannot be negative")
        self._check_combinations()
        self._check_device()
        if not self.budget >= 0:
            raise UsageError("the budget cannot be negative")
        if self.memory_limit is not None and self.memory_limit < 0:
            raise UsageError("the memory limit cannot be negative")
        if not 0 <= self.max_recompute < inf:
            raise UsageError("--max-recompute must be a percentage from 0 up")
        if not 0 <= self.alignment <= 2**30 or self.alignment & (self.alignment - 1):
            raise UsageError(f"the alignment must be a power of two, not {self.alignment}")

    def _check_device(self) -> None:
        for text in self.max_dim:
            if not (isinstance(text, str) and parse_bound(text)):
                raise UsageError(f"a bound must read [FUNCTION:]ARG:DIM=N, such as 0:1=128, not {text!r}")
        limits = self.space_limits.items() if isinstance(self.space_limits, Mapping) else [(None, None)]
        if not all(isinstance(space, str) and isinstance(size, int) and size >= 0 for space, size in limits):
            raise UsageError("space_limits takes the bytes of each memory space by its name, such as {'1': 32768}")
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise UsageError(f"the number of threads must be a whole number from 1 up, not {self.threads!r}")
        if self.entry_name is not None and not C_NAME.fullmatch(self.entry_name):
            raise UsageError(f"the entry name must be a C identifier, not {self.entry_name!r}")
        if self.freestanding and self.entry_name == "main":
            raise UsageError("a C program has a main of its own, so the entry point needs another name")
        if (self.max_dim or self.freestanding or self.entry_name or self.fusion_safe) and self.emit != "memref":
            raise UsageError(f"--emit={self.emit} takes no bounds, entry name, C interface or fences against fusion")
        if (self.max_dim or self.freestanding) and not self.bufferizes("func.func"):
            raise UsageError("bounds and a C interface need the function boundaries to be bufferized")

    def _check_combinations(self) -> None:
        if self.is_replay and (self.pin or self.forbid):
            raise UsageError("a replay fixes every decision, so it takes no pins")
        if self.has_limit and self.emit == "tensor":
            raise UsageError("--emit=tensor leaves the allocations to One-Shot, so no memory limit can be kept")
        if self.print_conflicts and self.emit != "analysis":
            raise UsageError("--print-conflicts needs --emit=analysis")
        if self.emit == "analysis" and self.strategy == "copy-before-write":
            raise UsageError("copy-before-write does no analysis, so there is none to emit")
        if self.must_infer_memory_space and self.encoding_as_memory_space:
            raise UsageError("--must-infer-memory-space and --encoding-as-memory-space exclude each other")
        changes_signatures = self.results_to_out_params or self.workspace_arg or self.state_in_place
        if changes_signatures and not self.bufferizes("func.func"):
            raise UsageError("out parameters and a workspace need the function boundaries to be bufferized")
        if (changes_signatures or self.normalize_memrefs or self.stack_limit) and self.emit != "memref":
            raise UsageError(f"--emit={self.emit} has no memrefs to pass, to normalize or to put on the stack")
        if self.workspace_arg and not self.arena:
            raise UsageError("--workspace-arg passes the arena, so it excludes --no-arena")

    @property
    def rewrites(self) -> tuple[str, ...]:
        names = self.rewrite.split(",") if isinstance(self.rewrite, str) else self.rewrite
        return tuple(sorted({name.strip() for name in names} - {""}))

    @property
    def bounds(self) -> list[Bound]:
        return [bound for text in self.max_dim if (bound := parse_bound(text))]

    @property
    def fast_spaces(self) -> list[str]:
        """Those into which buffers of the default space may move, the cheapest to write first."""
        spaces = [space for space in self.space_limits if space != "0" and self.emit == "memref" and self.arena]
        return sorted(spaces, key=lambda space: self.price(Work(space, written=1, allocated=1)))

    @property
    def has_limit(self) -> bool:
        return self.memory_limit is not None or bool(self.space_limits)

    def with_threads(self) -> "Options":
        """With their number fixed, so that a search which drops or adds a limit still counts alike."""
        return self if self.threads else replace(self, threads=ALL_THREADS if self.has_limit else 1)

    @property
    def wants_bounds(self) -> bool:
        """Whether memory is set aside for the largest sizes that can occur."""
        return self.has_limit or self.workspace_arg or bool(self.max_dim)

    @property
    def may_restructure(self) -> bool:
        """Whether ops may run in tiles, again or in another order, where a lower peak is asked for."""
        is_plain = self.strategy == "copy-before-write" or self.copy_before_write_in or "none" in self.rewrites
        return self.emit == "memref" and not (self.dialects or is_plain)

    @property
    def is_steered(self) -> bool:
        return bool(self.pin or self.forbid or self.is_replay)

    @property
    def is_replay(self) -> bool:
        return self.replay is not None

    def copies_before_write(self, function: str) -> bool:
        return self.strategy == "copy-before-write" or function in self.copy_before_write_in

    def donates(self, function: str, position: int) -> bool:
        return self.donate == "all" or any(entry in (position, f"{function}:{position}") for entry in self.donate)

    @property
    def price(self) -> Callable[[Work], int]:
        changes: dict[str, dict[str, int]] = {
            "balanced": {},
            "copies": {"copied": 2**20, "transposed": 2**20, "peak": 0},
            "peak": {"peak": 2**20},
        }
        if self.cost is not None:
            return partial(_checked_price, self.cost)
        return replace(Weights(), **changes[self.objective])  # type: ignore[arg-type]


def _checked_price(cost: Callable[[Work], int], work: Work) -> int:
    price: object = call_own("cost", cost, work)
    if not isinstance(price, Integral) or int(price) < 0:
        given = f"'{name_of(cost)}' gave {price!r} for {work}"
        raise UsageError(f"the cost function must return a whole number from 0 up, but {given}")
    return int(price)
