"""A block's schedule and tile loops as decisions, in terms of the ops' labels, so that they need no search."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

from bufferize.fit.chains import Chain, Seed
from bufferize.fit.choices import Choice
from bufferize.fit.graph import Graph
from bufferize.fit.nodes import AGAIN, MOVED, TILES
from bufferize.fit.rolling import grown
from bufferize.fit.schedules import scheduled
from bufferize.fit.windows import tiles
from ir_bridge.ir.errors import BufferizeError

SLABS = ":slabs"
_LOOP = re.compile(r"([^.:]+)\.\.([^.:]+)((?::loop\d{1,3}by[1-9]\d{0,17}){1,2})(?::rolling([1-9]\d{0,6}))?(?::slabs)?")
_HINT = "it needs the --rules, --without and --donate with which it was found"


def schedule_identifier(function: str, graph: Graph) -> str:
    return f"{function}/{graph.steps[-1].op.label}/schedule"


def schedule_option(written: Graph, graph: Graph) -> str:
    """Such as `0..7,3..4,8..9`: each stands for the ops from the one to the other."""
    places, runs = {node.op.source: step for step, node in enumerate(written.steps)}, list[list[int]]()
    for step in (places[node.op.source] for node in graph.steps):
        runs[-1:] = [[runs[-1][0], step]] if runs and runs[-1][1] + 1 == step else [*runs[-1:], [step, step]]
    return ",".join("..".join(written.steps[step].op.label for step in dict.fromkeys(run)) for run in runs)


def loop_decision(function: str, graph: Graph, chain: Chain) -> tuple[str, str]:
    """Such as `main/9/tiles` and `3..9:loop0by8`: ops 3 to 9, in tiles of 8 along the first loop of op 9."""
    seed, labels = (
        chain.seed,
        [graph.steps[step].op.label for step in (chain.start, chain.seed.end - 1, chain.seed.step)],
    )
    loops = "".join(f":loop{loop}by{window.length}" for loop, window in seed.loops)
    rolling = f":rolling{seed.loops[-1][1].digit.base}" * seed.is_rolling
    return f"{function}/{labels[2]}/tiles", f"{labels[0]}..{labels[1]}{loops}{rolling}{SLABS * seed.is_slab}"


def decisions(function: str, written: Graph, choice: Choice) -> Iterator[tuple[str, str]]:
    if choice.graph is not written:
        yield schedule_identifier(function, written), schedule_option(written, choice.graph)
    yield from (loop_decision(function, choice.graph, chain) for chain in choice.chains)


def decided(function: str, written: Graph, wanted: dict[str, str]) -> Choice | None:
    """It takes this block's decisions out of `wanted`. None if there are none."""
    identifier = schedule_identifier(function, written)
    graph = _scheduled(written, identifier, wanted.pop(identifier)) if identifier in wanted else written
    places = {node.op.label: step for step, node in enumerate(graph.steps)}
    named = [(step, name) for label, step in places.items() if (name := f"{function}/{label}/tiles") in wanted]
    chains = tuple(_chain(graph, places, step, name, wanted.pop(name)) for step, name in named)
    if any(after.start < before.seed.end for before, after in pairwise(chains)):
        raise BufferizeError(f"two tile loops of '{function}' take the same ops")
    return Choice(graph, chains, 0) if chains or graph is not written else None


def _not_offered(identifier: str, option: str) -> BufferizeError:
    return BufferizeError(f"no rule offers '{identifier}={option[:80]}'", hint=_HINT)


def _scheduled(written: Graph, identifier: str, option: str) -> Graph:
    places, steps = {node.op.label: step for step, node in enumerate(written.steps)}, written.steps
    runs = [[places.get(label) for label in run.split("..")] for run in option.split(",")]
    schedule = [n for run in runs if None not in run for n in range(run[0] or 0, (run[-1] or 0) + 1)]
    done: dict[int, None] = {}
    for step in schedule:
        is_ready = all(written.defined[value] in done for value in written.sources[step])
        if not is_ready or (step in done and (AGAIN,) not in steps[step].means):
            raise _not_offered(identifier, option)
        done[step] = None
    fixed = [step for step in done if steps[step].outline.is_barrier]
    is_whole = not any(None in run for run in runs) and schedule[-1:] == [len(steps) - 1] and fixed == sorted(fixed)
    may_move = list(done) == sorted(done) or any({(MOVED,), (AGAIN,)} & node.means.keys() for node in steps)
    if not (is_whole and may_move) or any(n not in done for n, node in enumerate(steps) if node.outline.is_barrier):
        raise _not_offered(identifier, option)
    return scheduled(written, schedule)


def _chain(graph: Graph, places: Mapping[str, int], step: int, identifier: str, option: str) -> Chain:
    node, match = graph.steps[step], _LOOP.fullmatch(option)
    if not (match and places.get(match[1], step + 1) <= step <= places.get(match[2], -1) < len(graph.steps) - 1):
        raise _not_offered(identifier, option)
    lengths = {int(loop): int(length) for loop, length in re.findall(r"loop(\d+)by(\d+)", match[3])}
    loops = []
    for depth, (loop, length) in enumerate(lengths.items()):
        extent = node.outline.extents[loop] if (TILES, loop) in node.means else 0
        covered = int(match[4]) * length if match[4] and depth + 1 == len(lengths) else extent
        if not length < covered <= extent or not node.follows(loop, window := tiles(depth, covered, length)):
            raise _not_offered(identifier, option)
        loops.append((loop, window))
    seed = Seed(step, tuple(loops), places[match[2]] + 1, bool(match[4]), option.endswith(SLABS))
    if (growth := grown(graph, seed, places[match[1]])) is None:
        raise _not_offered(identifier, option)
    return growth.estimate()
