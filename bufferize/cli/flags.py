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
Adder = Callable[..., argparse.Action]  # Takes a flag's spellings, its help, and argparse's keywords.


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


def _group(parser: argparse.ArgumentParser, title: str) -> Adder:
    """A flag that is not given leaves no value, so that one that repeats a default still counts as given."""
    group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
    return lambda names, text, **details: group.add_argument(*names.split(), help=text, **details)


def add_option_flags(parser: argparse.ArgumentParser) -> None:
    _add_search_flags(_group(parser, "how the plan is chosen"), Options())
    _add_memory_flags(_group(parser, "memory"), Options())
    _add_pipeline_flags(_group(parser, "what is bufferized"))
    _add_output_flags(_group(parser, "output"))


def _add_search_flags(add: Adder, defaults: Options) -> None:
    add(
        "--strategy",
        f"how to search: one of ours, or a Python function of yours (default: {defaults.strategy})",
        metavar="|".join([*get_args(Strategy), "FILE.py:NAME"]),
    )
    text = f"solver effort per function; a unit takes about 10 ms (default: {defaults.budget})"
    add("--budget", text, type=float, metavar="UNITS")
    text = f"what to minimize first: a mix, bytes copied or peak memory (default: {defaults.objective})"
    add("--objective", text, choices=get_args(Objective))
    add("--cost", "minimize a sum with your own weights instead", type=Path, metavar="FILE.toml")
    add("--plan-cost", "rank plans by a Python function of yours, such as a cache model", metavar="FILE.py:NAME")
    add("--pin", "force a choice, as `bufferize explain` prints it", action="append", metavar="DECISION=OPTION")
    add("--forbid", "rule a choice out", action="append", metavar="DECISION=OPTION")
    add("--replay", "skip the search, and use the plan that --save-plan wrote", type=Path, metavar="PLAN.json")
    add("--rules", "add a file of egglog rules", type=Path, action="append", metavar="FILE")
    add("--trust", "use a rule of yours that the checker cannot prove", action="extend", type=_names, metavar="RULE")
    add("--without", "leave out a rule file or a rule; `bufferize rules` lists them", action="append", metavar="NAME")
    text = "also fuse or recompute elementwise ops; or keep every op as written"
    add("--rewrite", text, type=_names, metavar="fuse,recompute|none")
    add("--strict", "make each warning an error", action="store_true")


def _add_memory_flags(add: Adder, defaults: Options) -> None:
    text = "keep the peak within a size such as 512K, by tiling or recomputing if need be"
    add("--memory-limit", text, action="append", type=_limit, metavar="[SPACE:]BYTES")
    text = f"how much arithmetic may be added to lower the peak (default: {defaults.max_recompute})"
    add("--max-recompute", text, type=float, metavar="PERCENT")
    text = "the largest size of an argument's dynamic dimension"
    add("--max-dim", text, action="extend", type=_names, metavar="[FUNCTION:]ARG:DIM=N")
    add("--threads", "how many iterations of a parallel loop run at once", type=int, metavar="N")
    add("--stack-limit", "put small buffers on the stack, up to this total", type=size, metavar="BYTES")
    add("--donate", "arguments that may be overwritten, by position", type=_donated, metavar="all|N,…")
    add("--no-arena", "do not pack the temporaries into one allocation, the arena", dest="arena", action="store_false")
    add("--alignment", f"of each buffer (default: {defaults.alignment})", type=int, metavar="BYTES")
    add("--no-dealloc", "emit no deallocations, for a pipeline that adds them", dest="dealloc", action="store_false")


def _add_pipeline_flags(add: Adder) -> None:
    add(ONE_SHOT, "take the option string and the defaults of that MLIR pass", metavar="OPTIONS")
    add("--no-function-boundaries", "keep tensors in signatures", dest="function_boundaries", action="store_false")
    text = "layout of memrefs in signatures (default: identity, and any in private functions)"
    add("--boundary-layout", text, choices=get_args(BoundaryLayout))
    add("--unknown-layout", "layout of the buffer of a tensor that stays a tensor", choices=get_args(UnknownLayout))
    add("--allow-unknown-ops", "leave unknown ops on tensors", action="store_true")
    add("--ops", "describe how your own ops use their buffers", type=Path, action="append", metavar="FILE.toml")
    add("--dialects", "bufferize only the ops of these dialects", type=_names, metavar="A,B")
    add("--copy-before-write-in", "in these functions, copy before every write", type=_names, metavar="F,G")
    add("--must-infer-memory-space", "refuse a buffer whose memory space is not given", action="store_true")
    add("--encoding-as-memory-space", "use a tensor's encoding as its memory space", action="store_true")
    text = "refuse a loop that yields a new allocation"
    add("--no-allocs-from-loops", text, dest="allocs_from_loops", action="store_false")
    text = "let parallel iterations write the same buffer"
    add("--no-check-parallel-regions", text, dest="check_parallel_regions", action="store_false")


def _add_output_flags(add: Adder) -> None:
    add("--emit", "memrefs (default); tensors with explicit copies; or the input, annotated", choices=get_args(Emit))
    add("--print-conflicts", "with --emit=analysis, mark the conflicts too", action="store_true")
    add("--results-to-out-params", "the caller passes a buffer for each result", action="store_true")
    add("--workspace-arg", "the caller passes the memory for all temporaries", action="store_true")
    add("--state-in-place", "leave each result in the donated argument that it updates", action="store_true")
    add("--freestanding", "give functions a C interface, and need no runtime library", action="store_true")
    add("--fusion-safe", "keep the output correct under a later --affine-loop-fusion", action="store_true")
    add("--no-fusion-safe", f"turn that off; {ONE_SHOT} turns it on", dest="fusion_safe", action="store_false")
    add("--entry-name", "rename the function main", metavar="NAME")
    add("--normalize-memrefs", "replace affine layout maps by the identity", action="store_true")
    add("--mlir-print-op-generic --print-generic", "print generic form", dest="print_generic", action="store_true")
    add("--mlir-print-debuginfo --print-debuginfo", "print locations", dest="print_debuginfo", action="store_true")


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
