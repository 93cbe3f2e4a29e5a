"""How often an op's regions can run, and how many of those runs can be under way at once."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable
from math import inf, prod
from typing import NamedTuple

from bufferize.cost.work import LARGEST, UNKNOWN_TRIPS
from ir_bridge.describe.scalars import Scalars, evaluate
from ir_bridge.ir.attributes import integers, mixed, segments
from ir_bridge.ir.errors import SourceLocation
from ir_bridge.ir.ops import Op
from ir_bridge.mlir.bindings import indexing_maps
from ir_bridge.mlir.decode import affine_map
from ir_bridge.model.behaviour import Access, Branch, Loop
from ir_bridge.model.function import Function, Unbounded
from ir_bridge.model.indices import Index, bounds
from ir_bridge.model.settings import ALL_THREADS

SCOPE = "memref.alloca_scope"
_ONCE = (
    *("scf.if", "scf.index_switch", "scf.execute_region", "scf.reduce", "scf.forall.in_parallel", "affine.if"),
    *("shape.assuming", SCOPE, "vector.mask", "async.execute"),
)
_IN_SEQUENCE = ("scf.", "affine.", "linalg.", "tensor.", "memref.", "shape.", "vector.", "omp.")
PARALLEL = ("scf.forall", "scf.parallel", "affine.parallel", "omp.parallel")
Range = tuple[list[Index], list[Index], Index]  # From the greatest of some, to below the least of some, by a step.


class Trips(NamedTuple):
    most: int | None = 1  # None without a bound.
    is_parallel: bool = False
    is_exact: bool = True

    @property
    def estimate(self) -> int:
        return UNKNOWN_TRIPS if self.most is None else self.most

    def at_once(self, threads: int | None) -> int | None:
        """None without a bound."""
        if not self.is_parallel or not threads:
            return 1
        if self.most is None:
            return None if threads == ALL_THREADS else threads
        return min(self.most, threads)


def is_once(op: Op) -> bool:
    return isinstance(op.behaviour, Branch) or op.name in _ONCE


def piling_up(loop: Op, where: SourceLocation, size: int, spaces: Iterable[str | None]) -> Unbounded:
    fact = f"each run of this '{(loop.source or loop).name}' leaves {size:,} more bytes allocated"
    remedy = "have them freed within the iteration, or bound the trip count with --max-dim or arith.minsi"
    return Unbounded(where, f"{fact}, and the number of runs has no bound", remedy, frozenset(spaces))


def crowding(loop: Op, where: SourceLocation, size: int, spaces: Iterable[str | None]) -> Unbounded:
    fact = f"each iteration of this '{(loop.source or loop).name}' holds {size:,} bytes, and any number may run at once"
    return Unbounded(where, fact, "say how many do with --threads N", frozenset(spaces))


class Numbers:
    """Bounds on the integers of one function. It must `note` each op without tensors before it is asked about users."""

    def __init__(self, function: Function | None = None) -> None:
        self.function, self.scalars = function, Scalars()
        if function:
            self.scalars.known = ChainMap({}, function.indices)  # type: ignore[assignment]

    def note(self, op: Op) -> None:
        self.scalars.note(op)

    def most(self, index: Index) -> float:
        high = bounds(index)[1]
        return self.function.sizes.most(index) if high == inf and self.function else high

    def trips(self, op: Op) -> Trips:
        behaviour = op.behaviour
        if is_once(op):
            return Trips()
        if isinstance(behaviour, Access):
            sizes = behaviour.loops.sizes if behaviour.loops else [None]
            return self._product([None if size is None else ([0], [size], 1) for size in sizes], False)
        is_parallel = op.name in PARALLEL or not op.name.startswith(_IN_SEQUENCE)
        if isinstance(behaviour, Loop) and behaviour.trips is not None:
            return Trips(behaviour.trips, is_parallel)
        if isinstance(behaviour, Loop) and behaviour.limits and behaviour.induction:
            return self._product([([behaviour.limits[0]], [behaviour.limits[1]], behaviour.induction[1])], False)
        source = op.source if behaviour and op.source and op.source.name == op.name else op
        ranges = self._ranges(source) if source.name == op.name and (source is not op or not behaviour) else None
        if ranges is None:
            return Trips(None, is_parallel, False)
        variables = [] if behaviour or op.name.startswith("linalg.") else op.body.arguments
        for variable, (lower, upper, step) in zip(variables, ranges, strict=False):
            if len(lower) == len(upper) == 1:
                self.scalars.induction(variable, lower[0], upper[0], step)
        return self._product(list(ranges), is_parallel)

    def _product(self, ranges: list[Range | None], is_parallel: bool) -> Trips:
        counts: list[float] = []
        for lower, upper, step in (one or ([], [], 1) for one in ranges):
            span = min((self.most(end - first) for first in lower for end in upper), default=inf)
            counts.append(inf if span == inf else max(0, -(-int(span) // int(max(1, bounds(step)[0])))))
        is_exact = all(
            one and one[0] and one[1] and all(isinstance(n, int) for n in (*one[0], *one[1], one[2])) for one in ranges
        )
        most = 0 if 0 in counts else None if inf in counts else min(LARGEST, prod(map(int, counts)))
        return Trips(most, is_parallel, is_exact)

    def _ranges(self, op: Op) -> list[Range] | None:
        def index(entry: object) -> Index:
            return entry if isinstance(entry, int) else self.scalars.index(entry)  # type: ignore[arg-type]

        def results(name: str, operands: Iterable[object]) -> list[Index | None]:
            given = [*map(index, operands)]
            return [evaluate(result, given) for result in affine_map(op.attributes[name]).results]

        def known(limits: list[Index | None]) -> list[Index]:
            return [limit for limit in limits if limit is not None]

        if op.name == "scf.for" and "unsignedCmp" not in op.attributes:
            return [([index(op.operands[0])], [index(op.operands[1])], index(op.operands[2]))]
        if op.name in ("scf.forall", "scf.parallel"):
            groups: list[list[object]] = [list(group) for group in segments(op)[:3]]
            if op.name == "scf.forall":
                names = ("staticLowerBound", "staticUpperBound", "staticStep")
                groups = [list(mixed(op, name, group)) for name, group in zip(names, segments(op), strict=False)]
            return [([index(a)], [index(b)], index(step)) for a, b, step in zip(*groups, strict=True)]
        if op.name.startswith("linalg.") and op.original is not None and (maps := indexing_maps(op.original)):
            sizes: dict[int, list[Index]] = defaultdict(list)
            for mapping, operand in zip(map(affine_map, maps), op.operands, strict=True):
                for result, size in zip(mapping.results, getattr(operand.type, "shape", None) or (), strict=False):
                    sizes[result.number] += [size] if result.kind == "variable" and size is not None else []
            return [([0], sizes[loop], 1) for loop in range(affine_map(maps[0]).dimensions)]
        if op.name == "affine.for":
            lower, upper = map(results, ("lowerBoundMap", "upperBoundMap"), segments(op))
            return [(known(lower), known(upper), int(op.attributes["step"]))]
        if op.name == "affine.parallel":
            inputs = op.attributes["lowerBoundsMap"].value.n_inputs
            lower, upper = (
                results("lowerBoundsMap", op.operands[:inputs]),
                results("upperBoundsMap", op.operands[inputs:]),
            )
            if len(lower) == len(upper) == len(steps := integers(op, "steps")):
                return [(known([a]), known([b]), step) for a, b, step in zip(lower, upper, steps, strict=True)]
        return None


def trips_of(function: Function, op: Op) -> Trips:
    """Of a described op."""
    if op not in function.trips:
        function.trips[op] = Numbers(function).trips(op)
    found: Trips = function.trips[op]
    return found
