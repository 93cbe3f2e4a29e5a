"""The flags that stand for `Options`."""

import argparse
import re
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import get_args

from bufferize.options import Emit, Objective, Options, Strategy
from ir_bridge.ir.own_functions import load_function, names_function
from ir_bridge.model.settings import BoundaryLayout, UnknownLayout, memory_space

ONE_SHOT = "--one-shot-bufferize"


def _donated(text: str) -> str | tuple[int | str, ...]:
    entries = text.split(",")
    if text != "all" and not all(entry.rpartition(":")[2].isdecimal() for entry in entries):
        raise argparse.ArgumentTypeError(f"expected 'all', or positions such as 0,2 or main:1, not {text!r}")
    return text if text == "all" else tuple(int(entry) if entry.isdecimal() else entry for entry in entries)


def size(text: str) -> int:
    """Bytes, from a number with K, M or G for a power of 1024."""
    if not (
        found := re.fullmatch(r"(-?[0-9]{1,30}(?:\.[0-9]{1,9}(?=\s*[KMG]))?)\s*(?:([KMG])i?)?B?", text.strip(), re.I)
    ):
        raise argparse.ArgumentTypeError(f"expected a size such as 4096, 512K or 2M, not {text!r}")
    whole, _, decimals = found[1].partition(".")
    return (int(whole + decimals) << 10 * " KMG".index((found[2] or " ").upper())) // int("1" + "0" * len(decimals))


def _limit(text: str) -> str:
    """With the size in bytes, and the space as a memref type prints it."""
    space, colon, amount = text.rpartition(":")
    if colon and not space.strip():
        raise argparse.ArgumentTypeError(f"expected a memory space before the colon of {text!r}")
    return f"{memory_space(space.strip()) or 0}:{size(amount)}" if colon else str(size(amount))


def _names(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _group(parser: argparse.ArgumentParser, title: str) -> Callable[..., argparse.Action]:
    """A flag that is not given leaves no value, so that one that repeats a default still counts as given."""
    return parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument


def add_option_flags(parser: argparse.ArgumentParser) -> None:
    defaults = Options()
    add = _group(parser, "search")
    strategies = "|".join([*get_args(Strategy), "FILE.py:NAME"])
    add("--strategy", metavar=strategies, help=f"ours, or an extractor of your own (default: {defaults.strategy})")
    add("--budget", type=float, metavar="UNITS", help=f"solver work per function (default: {defaults.budget})")
    add("--objective", choices=get_args(Objective), help=f"default: {defaults.objective}")
    add("--cost", type=Path, metavar="FILE.toml", help="weights, in place of the objective's")
    add("--plan-cost", metavar="FILE.py:NAME", help="rank whole plans by a function of your own")
    add("--pin", action="append", metavar="DECISION=OPTION", help="the plan must have this option")
    add("--forbid", action="append", metavar="DECISION=OPTION", help="the plan must lack this option")
    add("--replay", type=Path, metavar="PLAN.json", help="take the plan that --save-plan wrote")
    add("--rules", type=Path, action="append", metavar="FILE", help="add a rule file")
    add("--trust", action="extend", type=_names, metavar="RULE", help="take a rule of yours on your word")
    add("--without", action="append", metavar="NAME", help="drop a rule file or a rule")
    add("--rewrite", type=_names, metavar="fuse,recompute|none", help="allow further rewrites, or none at all")
    add("--strict", action="store_true", help="make each warning an error")
    add = _group(parser, "memory")
    add(
        "--memory-limit",
        action="append",
        type=_limit,
        metavar="[SPACE:]BYTES",
        help="the cheapest plan whose peak fits, such as 512K",
    )
    add(
        "--max-recompute",
        type=float,
        metavar="PERCENT",
        help=f"arithmetic that it may add (default: {defaults.max_recompute})",
    )
    add("--max-dim", action="extend", type=_names, metavar="[FUNCTION:]ARG:DIM=N", help="bound a dynamic dimension")
    add("--threads", type=int, metavar="N", help="iterations of a parallel loop that run at once")
    add("--stack-limit", type=size, metavar="BYTES", help="put small buffers on the stack, up to so many bytes")
    add("--donate", type=_donated, metavar="all|N,…", help="arguments that may be overwritten")
    add("--no-arena", dest="arena", action="store_false", help="keep allocations separate")
    add("--alignment", type=int, metavar="BYTES", help=f"default: {defaults.alignment}")
    add("--no-dealloc", dest="dealloc", action="store_false", help="free nothing")
    _add_pipeline_flags(parser)
    add = _group(parser, "output")
    add("--emit", choices=get_args(Emit), help=f"default: {defaults.emit}")
    add("--print-conflicts", action="store_true", help="with --emit=analysis, mark the conflicts too")
    add("--results-to-out-params", action="store_true", help="the caller passes the results' buffers")
    add("--workspace-arg", action="store_true", help="the caller passes the arena")
    add("--state-in-place", action="store_true", help="leave results in the donated arguments that they update")
    add("--freestanding", action="store_true", help="for C: a C interface, and no need of a runtime library")
    add("--fusion-safe", action="store_true", help="for a pipeline with --affine-loop-fusion")
    add("--no-fusion-safe", dest="fusion_safe", action="store_false", help=f"undo that default of {ONE_SHOT}")
    add("--entry-name", metavar="NAME", help="rename main")
    add("--normalize-memrefs", action="store_true", help="replace affine layout maps by the identity")
    add(
        "--mlir-print-op-generic",
        "--print-generic",
        dest="print_generic",
        action="store_true",
        help="print generic form",
    )
    add(
        "--mlir-print-debuginfo",
        "--print-debuginfo",
        dest="print_debuginfo",
        action="store_true",
        help="print locations",
    )


def _add_pipeline_flags(parser: argparse.ArgumentParser) -> None:
    add = _group(parser, "what is bufferized")
    add(ONE_SHOT, metavar="OPTIONS", help="that pass's option string, with its defaults")
    add("--no-function-boundaries", dest="function_boundaries", action="store_false", help="keep tensors in signatures")
    add("--boundary-layout", choices=get_args(BoundaryLayout), help="default: identity, but free in private functions")
    add("--unknown-layout", choices=get_args(UnknownLayout), help="of tensors that stay tensors")
    add("--allow-unknown-ops", action="store_true", help="leave them on tensors")
    add("--ops", type=Path, action="append", metavar="FILE.toml", help="describe ops of your own")
    add("--dialects", type=_names, metavar="A,B", help="bufferize only these")
    add("--copy-before-write-in", type=_names, metavar="F,G", help="functions that take that strategy")
    add("--must-infer-memory-space", action="store_true", help="refuse a buffer whose memory space is not given")
    add("--encoding-as-memory-space", action="store_true", help="take a tensor's encoding for its memory space")
    add("--no-allocs-from-loops", dest="allocs_from_loops", action="store_false", help="no loop yields an allocation")
    add("--no-check-parallel-regions", dest="check_parallel_regions", action="store_false", help="allow races")


def options_from(arguments: argparse.Namespace) -> Options:
    """A flag that is given overrides One-Shot's option string."""
    given = {f.name: getattr(arguments, f.name) for f in fields(Options) if hasattr(arguments, f.name)}
    limits = {space: int(most) for space, _, most in (text.rpartition(":") for text in given.pop("memory_limit", ()))}
    given |= {"memory_limit": limits.pop("")} if "" in limits else {}
    given |= {"space_limits": limits} if limits else {}
    if names_function(given.get("strategy", "")):
        given["strategy"] = load_function(given["strategy"])
    if "plan_cost" in given:
        given["plan_cost"] = load_function(given["plan_cost"])
    if "cost" in given:
        from bufferize.cost.files import load_weights  # Most runs need no TOML parser.

        given["cost"] = load_weights(given["cost"])
    if "one_shot_bufferize" not in arguments:
        return Options(**given)
    from bufferize.cli.one_shot import one_shot_options

    implied, notes = one_shot_options(arguments.one_shot_bufferize)
    for note in notes:
        print(f"bufferize: note: {note}", file=sys.stderr)
    chosen = implied | given
    return Options(**{"fusion_safe": chosen["emit"] == "memref"} | chosen)  # We do not know the passes that follow.
