"""Which buffers of a plan lie in the same memory."""

from collections import defaultdict
from math import inf, prod

from ir_bridge.model.indices import product
from ir_bridge.model.places import Place, Root, leaves
from ir_bridge.model.plan import Arena, Plan


class Storage:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._hosts = {suballocation.host for suballocation in plan.suballocations.values()}
        self._roots: dict[Root, list[Root]] = {}
        self._tenants: dict[Root | Arena, dict[Root, None]] = defaultdict(dict)  # Those with live tensors.

    def misfit(self) -> Root | None:
        """A buffer that is misaligned, or does not fit where it is suballocated."""
        for root, suballocation in self.plan.suballocations.items():
            host = suballocation.host
            if isinstance(host, Arena):
                fits = self._range(root)[1] <= host.size and suballocation.offset % (self.plan.alignment or 1) == 0
            else:
                room = product(host.shape or ()) - product(root.shape or ())
                fits = isinstance(room, int) and room >= 0 and host.value.tensor.element == root.value.tensor.element
            is_moved = isinstance(host, Arena) and suballocation.rule  # A rule may choose its memory space.
            if not fits or not (
                is_moved or root.value.space == (host if isinstance(host, Arena) else host.value).space
            ):
                return root
        return None

    def occupy(self, root: Root) -> None:
        for real in self._shared(root):
            self._tenants[self.plan.host(real)][root] = None

    def vacate(self, root: Root) -> None:
        for real in self._shared(root):
            self._tenants[self.plan.host(real)].pop(root, None)

    def neighbours(self, place: Place) -> list[Root]:
        """The roots with live tensors that may lie in this place's memory, as other buffers than its own."""
        hosts = dict.fromkeys(self.plan.host(real) for real in self._shared(place.root))
        return [root for host in hosts for root in self._tenants[host] if self.collide(place.root, root)]

    def collide(self, a: Root, b: Root) -> bool:
        for one in self._shared(a):
            for other in self._shared(b):
                if one is not other and self.plan.host(one) is self.plan.host(other):
                    (start, end), (other_start, other_end) = self._range(one), self._range(other)
                    if max(start, other_start) < min(end, other_end):
                        return True
        return False

    def coincide(self, a: Place, b: Place) -> bool:
        """Whether each element of one has the very bytes of that element of the other."""
        is_whole = all(view.only_reshapes for place in (a, b) for view in place.chain()) and a.shape == b.shape
        is_packed = all(
            isinstance(self.plan.host(root), Arena) and root not in self.plan.slab_buffers for root in (a.root, b.root)
        )
        return is_whole and is_packed and self._range(a.root) == self._range(b.root)

    def _shared(self, root: Root) -> list[Root]:
        if root not in self._roots:
            real = dict.fromkeys(self.plan.stored(leaf.root) for leaf in leaves(root)) if self._hosts else {}
            self._roots[root] = [one for one in real if self.plan.host(one) in self._hosts]
        return self._roots[root]

    def _range(self, root: Root) -> tuple[int, float]:
        suballocation = self.plan.suballocations.get(root)
        if suballocation is None or not isinstance(suballocation.host, Arena):
            return 0, inf
        sizes = [size if isinstance(size, int) else inf for size in root.shape or ()]
        return suballocation.offset, suballocation.offset + prod(sizes) * (root.value.tensor.element.size or inf)
