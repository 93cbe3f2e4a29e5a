"""The table that `--stats` prints."""

from collections.abc import Iterator

from bufferize import Statistics

MOST_REASONS = 5


def table(figures: Statistics) -> str:
    verdict = "optimal for this cost, over these rules" if figures.proved else "not proved optimal"
    floor = "one whole op's result and its largest input, if no argument is writable"
    floor = "the results, if no argument is writable" if figures.detours else floor

    def shown(name: str) -> str:
        return f"{'~' * (name in figures.assumed)}{getattr(figures, name):,}"

    bound = f"lower bound {shown('peak_lower_bound')}: {floor}"
    threads = "so many iterations of a parallel loop count at once; --threads sets that"
    rows = [
        ("allocations", shown("allocations"), ""),
        ("bytes allocated", shown("allocated_bytes"), ""),
        ("bytes copied", shown("copied_bytes"), ""),
        ("peak bytes", shown("peak_bytes"), "has no bound" if figures.unbounded else bound),
        *([("  threads", f"{figures.threads:,}", threads)] if figures.threads else []),
        *_space_rows(figures),
        ("arena bytes", shown("arena_bytes"), f"at most {shown('arena_live_bytes')} live at one time"),
        ("arithmetic", shown("arithmetic_emitted"), f"scalar ops; {shown('arithmetic_written')} as written"),
        ("writes in place", shown("in_place"), ""),
        ("writes out of place", shown("out_of_place"), ""),
        ("cost", shown("cost"), f"lower bound {shown('lower_bound')}: {verdict}"),
        *((f"seconds to {stage}", f"{seconds:.3f}", "") for stage, seconds in figures.seconds.items()),
    ]
    width = max(len(value) for _, value, _ in rows)
    lines = [f"{label:20} {value:>{width}}  {note}".rstrip() for label, value, note in rows]
    legend = "~ rests on an assumed size or trip count, and is no bound; --max-dim bounds a dimension"
    reasons = [f"the peak has no bound: {reason}" for reason in figures.unbounded[:MOST_REASONS]]
    trusted = [f"rule '{rule}' is trusted: the checker does not vouch for what it changes" for rule in figures.trusted]
    return "\n".join([*lines, *figures.detours, *reasons, *trusted] + [legend] * bool(figures.assumed))


def _space_rows(figures: Statistics) -> Iterator[tuple[str, str, str]]:
    peak, arena = ("~" * (name in figures.assumed) for name in ("peak_bytes", "arena_bytes"))
    for space, own in figures.spaces.items() if figures.spaces.keys() - {"0"} else ():
        note = f"arenas {arena}{own.arena_bytes:,}, workspace {own.workspace_bytes:,}"
        yield f"  in space {space}", f"{peak}{own.peak_bytes:,}", note
