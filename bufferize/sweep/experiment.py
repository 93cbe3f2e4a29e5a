"""Read an experiment file into its cells."""

import json
import tomllib
from collections.abc import Mapping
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

VERSION = 1
Shape = Mapping[str, tuple[type, ...]]  # The keys that a table may have, and the types of their values.
_TOP: Shape = {
    "version": (int,),
    "programs": (list,),
    "strategies": (list,),
    "options": (dict,),
    "rule_sets": (dict,),
    "costs": (dict,),
}
_OPTIONS: Shape = {
    "budget": (int, float),
    "memory_limit": (int,),
    "arena": (bool,),
    "alignment": (int,),
    "donate": (str, list),
}
_RULE_SET: Shape = {"rules": (list,), "without": (list,)}
_COST: Shape = {"objective": (str,), "file": (str,)}
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "a string", list: "a list"}


def read_experiment(path: Path) -> list[Cell]:
    """Every mistake but those in the programs shows here, before anything runs."""
    try:
        return _cells(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except OSError as error:
        raise BufferizeError(f"cannot read it: {error.strerror}", str(error.filename or path)) from None
    except (UnicodeError, tomllib.TOMLDecodeError) as error:
        raise BufferizeError(f"cannot read the experiment: {error}", str(path)) from None
    except UsageError as error:
        raise BufferizeError(error.message, error.location or str(path), error.hint) from None


def _cells(table: dict[str, Any], folder: Path) -> list[Cell]:
    if table.get("version") != VERSION:
        found = f"has version {table['version']!r}" if "version" in table else "has no version"
        raise UsageError(f"the experiment {found}, and this release reads `version = {VERSION}`")
    _check(table, _TOP, "the experiment")
    common = _common_options(_check(table.get("options", {}), _OPTIONS, "[options]"))
    programs = _programs(_strings(table, "programs"), folder)
    strategies: list[Any] = _strings(table, "strategies") if "strategies" in table else [common.strategy]
    rule_sets = {
        name: _rule_set(_check(entry, _RULE_SET, f"rule set '{name}'"), folder)
        for name, entry in table.get("rule_sets", {"all": {}}).items()
    }
    costs = {
        name: _cost(_check(entry, _COST, f"cost '{name}'"), folder)
        for name, entry in table.get("costs", {"balanced": {}}).items()
    }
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


def _check(table: object, shape: Shape, what: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(f"{what} must be a table")
    for key, value in table.items():
        if key not in shape:
            raise UsageError(f"{what} has an unknown key '{key}': expected one of {', '.join(shape)}")
        if type(value) not in shape[key]:
            raise UsageError(f"'{key}' in {what} must be {_WORDS.get(shape[key][-1], 'a table')}")
    return table


def _strings(table: dict[str, Any], key: str) -> list[str]:
    if not all(isinstance(entry, str) for entry in table.get(key, ())):
        raise UsageError(f"'{key}' must be a list of strings")
    return list(dict.fromkeys(table.get(key, ())))


def _common_options(table: dict[str, Any]) -> Options:
    donate = table.get("donate", ())
    is_list = not isinstance(donate, str) and all(str(entry).rpartition(":")[2].isdecimal() for entry in donate)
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
    files, without = rule_files(folder / name for name in _strings(table, "rules")), tuple(_strings(table, "without"))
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
