"""Read an experiment file into its cells."""

import json
from dataclasses import asdict, replace
from glob import glob
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any

from bufferize import BufferizeError, Options, UsageError, Weights
from bufferize.cost.files import load_weights
from bufferize.egraph.rulebook import RuleFile, rule_files
from bufferize.egraph.saturate import engine
from bufferize.sweep.cells import Cell
from bufferize.sweep.results import Row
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
    "rule_sets": {...: {"rules": [str], "without": [str]}},
    "costs": {...: {"objective": str, "file": str}},
}


def read_experiment(path: Path) -> list[Cell]:
    """Every mistake but those in the programs shows here, before anything runs."""
    try:
        return _cells(read_settings(path, "experiment", _EXPERIMENT), path.parent)
    except OSError as error:
        raise BufferizeError(f"cannot read it: {error.strerror}", str(error.filename or path)) from None
    except UsageError as error:
        raise BufferizeError(error.message, error.location or str(path), error.hint) from None


def _cells(table: dict[str, Any], folder: Path) -> list[Cell]:
    common = _common_options(table.get("options", {}))
    programs = _programs(table.get("programs", []), folder)
    strategies = dict.fromkeys(table.get("strategies", [common.strategy]))
    rule_sets = {name: _rule_set(entry, folder) for name, entry in table.get("rule_sets", {"all": {}}).items()}
    costs = {name: _cost(entry, folder) for name, entry in table.get("costs", {"balanced": {}}).items()}
    axes = {"programs": programs, "strategies": strategies, "rule sets": rule_sets, "costs": costs}
    for axis, entries in axes.items():
        if not entries:
            raise UsageError(f"the experiment has no {axis}")
    hashes = {name: _digest(source) for name, source in programs.items()}
    cells = []
    for program, strategy, rule_set, cost in product(programs, strategies, rule_sets, costs):
        own, without, rules_hash = rule_sets[rule_set]
        options = replace(common, strategy=strategy, without=without, **costs[cost])
        row = Row(program, strategy, rule_set, cost, hashes[program], rules_hash, _options_hash(options))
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


def _rule_set(table: dict[str, Any], folder: Path) -> tuple[tuple[RuleFile, ...], tuple[str, ...], str]:
    own, without = (tuple(dict.fromkeys(table.get(key, ()))) for key in ("rules", "without"))
    files = rule_files(folder / name for name in own)
    engine(files, without)
    digest = _digest(json.dumps([[(file.name, file.text) for file in files], sorted(without)]).encode())
    return tuple(file for file in files if not file.shipped), without, digest


def _cost(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    if len(table) > 1:
        raise UsageError("a cost has an objective or a file, not both")
    return {"cost": load_weights(folder / table["file"])} if "file" in table else table


def _options_hash(options: Options) -> str:
    weights = options.cost or options.price
    assert isinstance(weights, Weights)
    settings = {name: getattr(options, name) for name in (*_OPTIONS, "objective")} | {"budget": float(options.budget)}
    return _digest(json.dumps([settings, asdict(weights)], sort_keys=True).encode())


def _digest(contents: bytes) -> str:
    return f"sha256:{sha256(contents).hexdigest()}"
