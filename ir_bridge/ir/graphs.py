"""Walk a graph without recursion, since its chains are as long as the program."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def post_order(starts: Iterable[T], successors: Callable[[T], Iterable[T]], seen: set[T] | None = None) -> Iterator[T]:
    """Each node that is not `seen` yet, after all its successors but those that close a cycle."""
    seen, path, pending = set() if seen is None else seen, list[T](), [iter(starts)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(successors(node)))
                break
        else:
            pending.pop()
            if path:
                yield path.pop()


def components(starts: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """The strongly connected ones, each after those that it leads to."""
    ranks = {node: -rank for rank, node in enumerate(post_order(starts, successors))}
    predecessors: dict[T, list[T]] = {node: [] for node in ranks}
    for node in ranks:
        for successor in successors(node):
            predecessors[successor].append(node)
    seen: set[T] = set()
    found = [sorted(post_order([n], predecessors.__getitem__, seen), key=ranks.__getitem__) for n in reversed(ranks)]
    return [members for members in reversed(found) if members]
