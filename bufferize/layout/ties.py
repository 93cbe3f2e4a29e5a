"""Pack buffers whose offsets are tied to each other: those of a branch's arms, and results over their inputs."""

from dataclasses import dataclass, field

from bufferize.layout.hosts import Floor, Tenancy
from bufferize.layout.packing import Item, height, pack
from ir_bridge.model.places import Root


@dataclass(eq=False)
class Bundle:
    """Buffers that move together. Its tenancies and its members' offsets count from its own start."""

    members: dict[Root, int]
    tenancies: list[Tenancy]
    rules: dict[Root, str] = field(default_factory=dict)

    @property
    def hull(self) -> Item:
        starts, ends, _, highs = zip(*self.tenancies, strict=True)
        return Item(min(starts), max(ends), int(max(highs)))

    @property
    def is_full(self) -> bool:
        """Whether it leaves nothing of its hull to others."""
        start, end, size = self.hull
        return sum((t.end + 1 - t.start) * (t.high - t.low) for t in self.tenancies) >= (end + 1 - start) * size

    def pass_on(self, source: Root, result: Root, step: int, own: Item, distance: int, rule: str) -> None:
        """Add a result that starts so many bytes before its input, which is the member that dies at this step."""
        start = self.members[source] - distance
        last = self.tenancies.pop()
        self.tenancies += [last._replace(end=step - 1)] * (last.start < step)
        self.tenancies.append(Tenancy(step, step, start, max(last.high, start + own.size)))
        self.tenancies += [Tenancy(step + 1, own.end, start, start + own.size)] * (step < own.end)
        self.members[result], self.rules[result] = start, rule
        if start < 0:
            self.members = {root: offset - start for root, offset in self.members.items()}
            self.tenancies = [one._replace(low=one.low - start, high=one.high - start) for one in self.tenancies]


def pack_bundles(bundles: list[Bundle], unit: int, budget: float, room: int | None, by_hulls: bool) -> list[int]:
    """The packer takes only rectangles. Where bundles have notches, first fit may get lower by filling those."""
    hulls = [bundle.hull for bundle in bundles]
    units = [hull._replace(size=-(-hull.size // unit)) for hull in hulls]
    layouts = [[offset * unit for offset in pack(units, budget, room)]]
    if not (by_hulls or all(bundle.is_full for bundle in bundles)):
        for keys in ([-hull.size for hull in hulls], [hull.start for hull in hulls]):
            layouts.append(_first_fit(bundles, sorted(range(len(bundles)), key=keys.__getitem__), unit))
    return min(layouts, key=lambda offsets: height(hulls, offsets))


def _first_fit(bundles: list[Bundle], order: list[int], unit: int) -> list[int]:
    floor, offsets = Floor(), [0] * len(bundles)
    for number in order:
        offsets[number] = offset = int(floor.lowest_free(bundles[number].tenancies, unit))
        for one in bundles[number].tenancies:
            floor.take(one._replace(low=one.low + offset, high=one.high + offset))
    return offsets
