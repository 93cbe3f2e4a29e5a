"""Read an experiment file into its cells."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from glob import glob
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any

from bufferize import BufferizeError, Options, UsageError, Weights
from bufferize.cost.files import load_weights
from bufferize.egraph.rulebook import RuleFile, load, rule_files
from bufferize.egraph.saturate import engine
from bufferize.pipeline.trust import check_trust
from bufferize.sweep.cells import Cell
from bufferize.sweep.results import Row
from ir_bridge.ir.own_functions import FunctionInFile, load_function, names_function
from ir_bridge.ir.settings_files import Schema, read_settings

_OPTIONS: dict[str, Schema] = {
    "budget": float,
    "memory_limit": int,
    "max_recompute": float,
    "arena": bool,
    "alignment": int,
    "donate": object,
}
_EXPERIMENT: dict[str, Schema] = {
    "programs": [str],
    "strategies": [str],
    "options": _OPTIONS,
    "rule_sets": {...: {"rules": [str], "without": [str], "trust": [str], "rewrite": [str]}},
    "costs": {...: {"objective": str, "file": str, "plan": str}},
}


@dataclass(frozen=True)
class _RuleSet:
    files: tuple[RuleFile, ...]
    without: tuple[str, ...]
    trust: tuple[str, ...]
    rewrite: tuple[str, ...]

    @property
    def digest(self) -> str:
        further = [sorted(self.trust), sorted(self.rewrite)] if self.trust or self.rewrite else []
        texts = [(file.name, file.text) for file in self.files]
        return _digest(json.dumps([texts, sorted(self.without), *further]).encode())

    def ablated(self, name: str) -> Iterator[tuple[str, "_RuleSet"]]:
        """A user's file loses only its rules, since another may need its declarations."""
        by_file: dict[RuleFile, list[str]] = {}
        for rule in load(self.files, self.without).rules.values():
            by_file.setdefault(rule.file, []).append(rule.name)
        for file in (file for file in by_file if not file.required):
            is_ambiguous = sum(other.name == file.name for other in by_file) > 1
            dropped = [file.name] if file.shipped else by_file[file]
            label = file.path if is_ambiguous else f"{file.name}.egg"
            yield f"{name} without {label}", replace(self, without=(*self.without, *dropped))


def read_experiment(path: Path, ablate: bool = False) -> list[Cell]:
    """Every mistake but those in the programs shows here, before anything runs."""
    try:
        return _cells(read_settings(path, "experiment", _EXPERIMENT), path.parent, ablate)
    except OSError as error:
        raise BufferizeError(f"cannot read it: {error.strerror}", str(error.filename or path)) from None
    except UsageError as error:
        raise BufferizeError(error.message, error.location or str(path), error.hint) from None


def _cells(table: dict[str, Any], folder: Path, ablate: bool) -> list[Cell]:
    common = _common_options(table.get("options", {}))
    programs = _programs(table.get("programs", []), folder)
    names = table.get("strategies", [common.strategy])
    strategies = {name: load_function(name, folder) if names_function(name) else name for name in names}
    rule_sets = {name: _rule_set(entry, folder) for name, entry in table.get("rule_sets", {"all": {}}).items()}
    if ablate:
        rule_sets = {key: one for name, full in rule_sets.items() for key, one in ((name, full), *full.ablated(name))}
    costs = {name: _cost(entry, folder) for name, entry in table.get("costs", {"balanced": {}}).items()}
    axes = {"programs": programs, "strategies": strategies, "rule sets": rule_sets, "costs": costs}
    for axis, entries in axes.items():
        if not entries:
            raise UsageError(f"the experiment has no {axis}")
    hashes = {name: _digest(source) for name, source in programs.items()}
    digests, cells = {name: rules.digest for name, rules in rule_sets.items()}, []
    for program, strategy, rule_set, cost in product(programs, strategies, rule_sets, costs):
        rules = rule_sets[rule_set]
        options = replace(common, without=rules.without, trust=rules.trust, rewrite=rules.rewrite)
        options = replace(options, strategy=strategies[strategy], **costs[cost])
        own = tuple(file for file in rules.files if not file.shipped)
        row = Row(program, strategy, rule_set, cost, hashes[program], digests[rule_set], _options_hash(options))
        cells.append(Cell(row, programs[program], own, options))
    return cells


def _common_options(table: dict[str, Any]) -> Options:
    donate = table.get("donate", [])
    is_list = isinstance(donate, list) and all(str(entry).rpartition(":")[2].isdecimal() for entry in donate)
    if donate != "all" and not is_list:
        raise UsageError("""'donate' must be "all", or a list such as [0, "main:2"]""")
    return Options(**table)


def _programs(patterns: list[str], folder: Path) -> dict[str, bytes]:
    programs: dict[str, bytes] = {}
    for pattern in patterns:
        names = [pattern] if (folder / pattern).is_file() else sorted(glob(pattern, root_dir=folder, recursive=True))
        if not (names := [name for name in names if (folder / name).is_file()]):
            raise UsageError(f"no program matches '{pattern}'")
        programs |= {Path(name).as_posix(): (folder / name).read_bytes() for name in names}
    return programs


def _rule_set(table: dict[str, Any], folder: Path) -> _RuleSet:
    own, without, trust, rewrite = (
        tuple(dict.fromkeys(table.get(key, ()))) for key in ("rules", "without", "trust", "rewrite")
    )
    files = rule_files(folder / name for name in own)
    engine(files, without)
    check_trust(trust, files)
    return _RuleSet(files, without, trust, rewrite)


def _cost(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    if "objective" in table and "file" in table:
        raise UsageError("a cost has an objective or a file, not both")
    fields: dict[str, Any] = {"objective": table["objective"]} if "objective" in table else {}
    fields |= {"cost": load_weights(folder / table["file"])} if "file" in table else {}
    return fields | ({"plan_cost": load_function(table["plan"], folder)} if "plan" in table else {})


def _options_hash(options: Options) -> str:
    weights = options.cost or options.price
    assert isinstance(weights, Weights)
    settings = {name: getattr(options, name) for name in (*_OPTIONS, "objective")} | {"budget": float(options.budget)}
    own = [(f.name, _digest(f.source)) for f in (options.strategy, options.plan_cost) if isinstance(f, FunctionInFile)]
    return _digest(json.dumps([settings, asdict(weights), *own], sort_keys=True).encode())


def _digest(contents: bytes) -> str:
    return f"sha256:{sha256(contents).hexdigest()}"
