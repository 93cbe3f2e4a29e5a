"""Find changes to the input that remove a copy or a buffer. Each is tried by bufferizing the changed program."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from bufferize.research.bench import MOST_REPLANNED, Bench, is_small
from bufferize.research.causes import read_only_sources
from bufferize.research.expenses import Expense, expenses
from ir_bridge.ir.errors import BufferizeError, CheckError, SourceLocation
from ir_bridge.ir.ops import Op, walk
from ir_bridge.mlir.edits import mark_writable, set_flag
from ir_bridge.mlir.read import Module, read

MOST_TRIALS, MOST_LARGE_TRIALS = 16, 3


@dataclass(frozen=True)
class Suggestion:
    """What the whole program saves with the change. A negative figure is a loss."""

    change: str
    location: SourceLocation
    saved_copied_bytes: int
    saved_allocated_bytes: int
    saved_peak_bytes: int


@dataclass(frozen=True)
class _Edit:
    op: Op  # Of the input.
    argument: int | None = None  # To mark as writable.
    flag: str = ""  # To add if it is absent, and to remove if it is there.


def suggest(bench: Bench, found: list[Expense]) -> dict[Expense, Suggestion]:
    if bench.module.detours:  # A changed program would be restructured otherwise, so no entry could be found again.
        return {}
    helped: dict[_Edit, list[Expense]] = defaultdict(list)
    for expense in found:
        for edit in _edits(expense):
            helped[edit].append(expense)
    small = all(is_small(one.problem) for one in bench.planned.values())
    options = replace(bench.options, replay=None)
    if not small and options.strategy == "optimal":
        options = replace(options, strategy="greedy")
    suggestions: dict[Expense, Suggestion] = {}
    for edit in list(helped)[: 1 if bench.size > MOST_REPLANNED else MOST_TRIALS if small else MOST_LARGE_TRIALS]:
        try:
            changed = Bench.plan(_edited(bench.module, edit), options, bench.planner.stages)
        except CheckError:
            raise
        except BufferizeError:
            continue
        if changed.module.detours:
            continue
        before, after = bench.statistics, changed.statistics
        suggestion = Suggestion(
            _wording(edit),
            bench.module.locate(edit.op),
            before.copied_bytes - after.copied_bytes,
            before.allocated_bytes - after.allocated_bytes,
            before.peak_bytes - after.peak_bytes,
        )
        left = {(expense.kind, expense.identifier) for expense in expenses(changed)}
        for expense in helped[edit]:
            saved = suggestion.saved_copied_bytes if expense.kind == "copy" else suggestion.saved_allocated_bytes
            if saved > 0 and (expense.kind, expense.identifier) not in left:
                suggestions.setdefault(expense, suggestion)
    return suggestions


def _edits(expense: Expense) -> Iterator[_Edit]:
    function, source = expense.planned.plan.function, expense.option.op.source
    for root in read_only_sources(expense):
        origin = function.definer(root.value).source
        if origin and root.value in function.arguments:
            yield _Edit(origin, function.arguments[root.value].position)
        elif origin and origin.name == "bufferization.to_tensor" and "writable" not in origin.attributes:
            yield _Edit(origin, flag="writable")
    if source and "nofold" in source.attributes:
        yield _Edit(source, flag="nofold")


def _wording(edit: _Edit) -> str:
    if edit.argument is not None:
        return f"mark argument {edit.argument} with {{bufferization.writable = true}}"
    if edit.flag in edit.op.attributes:
        return f"remove '{edit.flag}' from '{edit.op.name}'"
    return f"add '{edit.flag}' to '{edit.op.name}'"


def _edited(module: Module, edit: _Edit) -> Module:
    fresh = read(module.op.original, module.name)
    op = next(op for op in walk(fresh.op.blocks) if op.original == edit.op.original)
    if edit.argument is None:
        set_flag(fresh, op, edit.flag, edit.flag not in op.attributes)
    else:
        mark_writable(fresh, op, edit.argument)
    return fresh
