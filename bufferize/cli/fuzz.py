"""Test a bufferizer on generated programs, and save each failure as a shrunk program."""

import argparse
import functools
import hashlib
import shlex
import sys
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from bufferize import BufferizeError, Options
from bufferize.cli.flags import add_option_flags, options_from
from bufferize.cli.tables import counted, positive
from bufferize.cli.verify import add_target_flags, donated_arguments, seconds
from bufferize.egraph.rulebook import Rule, load, rule_files
from bufferize.testing import CannotRun, Finding, Summary, Tolerance, fuzz
from bufferize.testing.aiming import aimed_target
from bufferize.testing.generator import KINDS, MAX_STEPS
from bufferize.testing.targets import Target
from bufferize.testing.trusting import bufferize_on_trial

_DEFAULT_EXAMPLES = 1000
_BUDGET_FOR_RULES = 1  # More programs find a wrong rule sooner than cheaper plans do.
_TRIVIAL_PROGRAM = "func.func @main() { return }"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--examples", type=positive, metavar="N", help=f"programs to try (default without --time: {_DEFAULT_EXAMPLES})")
    add("--time", type=seconds, metavar="SECONDS", help="start no program after this long")
    add("--jobs", type=positive, default=1, metavar="N", help="programs to try at once (default: 1)")
    add("--findings", type=positive, default=1, metavar="N", help="stop after this many distinct failures (default: 1)")
    add(
        "--max-steps",
        type=positive,
        default=MAX_STEPS,
        metavar="N",
        help=f"steps to build a program (default: {MAX_STEPS})",
    )
    add("--skip", action="append", default=[], choices=KINDS, metavar="KIND", help="generate none of: %(choices)s")
    add("--timeout", type=seconds, default=30.0, metavar="SECONDS", help="when the target counts as hung (default: 30)")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("findings"),
        metavar="DIR",
        help="where failures go (default: findings)",
    )
    add_target_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        if arguments.target is None and "rules" not in arguments:
            arguments.strict = True  # No shipped rule may need a warning.
        elif arguments.target is None and "budget" not in arguments:
            arguments.budget = _BUDGET_FOR_RULES
        options = options_from(arguments)
        rules = [*load(rule_files(options.rules), options.without).rules.values()] if arguments.target is None else []
        own = [rule for rule in rules if not rule.file.shipped]
        summary = _fuzz(arguments, options, [rule.name for rule in own])
    except BufferizeError as error:
        print(error, file=sys.stderr)
        return 1
    except (CannotRun, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    _print_rules([rule.name for rule in rules], summary)
    _print_coverage(summary)
    _print_summary(summary)
    _warn_of_idle_rules(own, summary)
    is_checked = summary.passed or summary.proved or summary.unmatched == summary.examples
    if not is_checked and not summary.findings:
        print("error: no program could be checked", file=sys.stderr)
    return 0 if is_checked and not summary.findings else 1


def _fuzz(arguments: argparse.Namespace, options: Options, own_rules: list[str]) -> Summary:
    target: Target = arguments.target
    if arguments.target is None:
        bufferize_on_trial(_TRIVIAL_PROGRAM, options)  # A mistake in a rule file is an error, not a finding.
        target = aimed_target(options) if own_rules else functools.partial(bufferize_on_trial, options=options)
    examples = arguments.examples or (None if arguments.time else _DEFAULT_EXAMPLES)
    saved = 0
    with tqdm(total=examples, unit=" programs", leave=False, disable=None) as bar:

        def progress(summary: Summary) -> None:
            nonlocal saved
            bar.update()
            for finding in summary.findings[saved:]:
                bar.write(_save(finding, arguments))
                saved += 1

        return fuzz(
            target,
            seed=arguments.seed,
            examples=examples,
            seconds=arguments.time,
            jobs=arguments.jobs,
            findings=arguments.findings,
            allow_leaks=arguments.allow_leaks,
            donated=donated_arguments(arguments, options),
            tolerance=Tolerance(arguments.rtol, arguments.atol),
            skip=arguments.skip,
            max_steps=arguments.max_steps,
            toward=own_rules,
            timeout=arguments.timeout,
            progress=progress,
        )


def _save(finding: Finding, arguments: argparse.Namespace) -> str:
    """Write the program, and return what to tell the user about it."""
    program = finding.program
    path = arguments.output / f"{finding.problem.kind}-{hashlib.sha256(program.text.encode()).hexdigest()[:8]}.mlir"
    words = ["bufferize", "verify", str(path.absolute() if str(path).startswith("-") else path)]
    words += [f"--input={number}={value}" for number, value in program.inputs.items()]
    words += [f"--target={arguments.target}"] * (arguments.target is not None) + [
        "--allow-leaks"
    ] * arguments.allow_leaks
    words += [f"--timeout={arguments.timeout:g}"] * (finding.problem.kind == "target-hang")
    words += [f"--{flag}={value!r}" for flag in ("rtol", "atol") if (value := getattr(arguments, flag))]
    notes = f"{finding.problem}\nreproduce: {shlex.join(words + _option_flags(arguments))}"
    path.parent.mkdir(parents=True, exist_ok=True)
    # The notes come last, so that line numbers in them hold for this file.
    path.write_text(program.text + "".join(f"// {line}\n" for line in notes.splitlines()), encoding="utf-8")
    return (
        f"{path}: program {finding.example}, shrunk to {program.ops} {'op' if program.ops == 1 else 'ops'}\n{notes}\n"
    )


def _option_flags(arguments: argparse.Namespace) -> list[str]:
    """The bufferizer's options that were given, as flags again."""
    parser = argparse.ArgumentParser(add_help=False)
    add_option_flags(parser)
    flags = []
    for action in (action for action in parser._actions if action.dest in arguments):
        flag, value = action.option_strings[-1], getattr(arguments, action.dest)
        if action.nargs == 0:
            flags.append(flag)
            continue
        for entry in value if isinstance(value, list) else [value]:
            flags.append(f"{flag}={','.join(map(str, entry)) if isinstance(entry, tuple | frozenset) else entry}")
    return flags


def _print_reasons(title: str, reasons: Counter[str]) -> None:
    for reason, times in reasons.most_common(3):
        print(f"  {times} {title}: {reason}")


def _print_rules(rules: list[str], summary: Summary) -> None:
    if rules:
        width = max(map(len, ["rule", *rules]))
        print(f"{'rule':{width}} {'fired':>10} {'chosen':>10}")
        for rule in sorted(rules):
            print(f"{rule:{width}} {summary.rules_fired[rule]:>10} {summary.rules_chosen[rule]:>10}")


def _print_coverage(summary: Summary) -> None:
    for rule, tried in sorted(summary.coverage.items()):
        sizes = [*_ranges({size for size in tried.sizes if size is not None}), *["dynamic"] * (None in tried.sizes)]
        print(f"rule '{rule}' was tried on {counted(tried.programs, 'program')}:")
        for title, entries in (("ranks", _ranges(tried.ranks)), ("sizes", sizes), ("types", sorted(tried.elements))):
            print(f"  {title}: {', '.join(entries) or 'none'}")


def _ranges(numbers: set[int]) -> list[str]:
    ends = (sorted(n for n in numbers if n + step not in numbers) for step in (-1, 1))
    return [str(first) if first == last else f"{first}-{last}" for first, last in zip(*ends, strict=True)]


def _warn_of_idle_rules(rules: list[Rule], summary: Summary) -> None:
    """A program that fails may give no counts, so after a finding a zero says nothing."""
    for rule in rules:
        if not (rule.name in summary.coverage or summary.findings):
            where = f"{rule.file.path}:{rule.line}:1"
            print(f"{where}: warning: rule '{rule.name}' never fired, so it was not tested", file=sys.stderr)


def _print_summary(summary: Summary) -> None:
    refused, unchecked = summary.refused.total(), summary.unchecked.total()
    failed = summary.examples - summary.passed - summary.proved - summary.unmatched - refused - unchecked
    unplanned = {"proved right without a run": summary.proved, "matched no rule of yours": summary.unmatched}
    print(
        f"{summary.examples} programs: {summary.passed} passed, {failed} failed ({len(summary.findings)} distinct),"
        f" {refused} refused, {unchecked} not checked"
        + "".join(f", {count} {what}" for what, count in unplanned.items() if count)
    )
    _print_reasons("refused", summary.refused)
    _print_reasons("not checked", summary.unchecked)
    _print_reasons("warned", summary.warnings)
