"""Run what `--emit-c` writes under the C compiler's sanitizers, and compare it with the memref program."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bufferize.options import Options
from bufferize.pipeline.run import bufferize
from bufferize.testing.oracle import evaluate
from ir_bridge.c import c_source
from ir_bridge.emit.entry import C_ENTRY_NAME, public_functions
from ir_bridge.emit.header import Interface, interfaces
from ir_bridge.execute import CannotRun, monitor
from ir_bridge.ir.attributes import string
from ir_bridge.ir.types import TensorType
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.read import SIGNATURE, read

STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
SANITIZED = ("-O1", "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all")
_Arrays = list[np.ndarray]


class Failed(Exception):
    """The C compiler, or the program, with its messages."""


def c_differences(
    source: str, arguments: Sequence[Any], options: Options | None = None, flags: Sequence[str] = SANITIZED
) -> list[str]:
    """What `@main` gives in C that its memref program does not. Raises `BufferizeError` if it can have no header."""
    given = [*map(np.asarray, arguments)]
    functions = public_functions(read(parse(source, "<input>"), "<input>").op)
    inputs, outputs = next(f for f in functions if string(f, "sym_name") == "main").attributes[SIGNATURE]
    bounds = [
        f"main:{position}:{axis}={given[position].shape[axis]}"
        for position, kind in enumerate(inputs)
        for axis, size in enumerate(kind.shape or () if isinstance(kind, TensorType) else ())
        if size is None
    ]
    options = replace(options or Options(), results_to_out_params=True, workspace_arg=True, freestanding=True)
    output = bufferize(source, replace(options, max_dim=bounds)).output
    module = read(parse(output, "<output>"), "<output>")
    entries = interfaces(module, options.alignment)
    entry = next(one for one in entries if one.name == C_ENTRY_NAME)
    results = zip(outputs, evaluate(source, given), strict=True)
    given += [np.zeros(result.shape, result.dtype) for kind, result in results if isinstance(kind, TensorType)]
    kept = len(given)
    given += [np.zeros(kind.shape, np.int8) for kind in entry.function.attributes[SIGNATURE][0][kept:]]
    if any(op.name == "func.func" and not op.blocks for op in module.op.body.ops):
        raise CannotRun("it needs an external function")
    report = monitor(output, given, C_ENTRY_NAME)
    if report.faults or not report.finished:
        raise CannotRun(f"the memref program has faults: {report.faults}")
    found = run_c(c_source(module, entries)[0], entry, [*given, *map(np.zeros_like, report.results)], flags)
    expected = zip(report.arguments + report.results, report.undefined_arguments + report.undefined, strict=True)
    return [
        f"parameter {position} holds {ours[~unset]} in C, and {theirs[~unset]} in MLIR"
        for position, (ours, (theirs, unset)) in enumerate(zip(found, expected, strict=True))
        if not kept <= position < len(given) and not _same(ours[~unset], theirs[~unset])
    ]


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    """Bit for bit, but for which NaN it is."""
    differ = a.view(f"V{a.itemsize}") != b.view(f"V{b.itemsize}")
    return not (differ & ~(np.isnan(a) & np.isnan(b)) if a.dtype.kind in "fc" else differ).any()


def run_c(text: str, entry: Interface, values: _Arrays, flags: Sequence[str] = SANITIZED) -> _Arrays:
    """`values` has one for each argument of the memref function, then room for each result. Gives what they become."""
    names = [name for name, *_ in entry.arguments] + [f"value{n}" for n in range(len(entry.results))]
    lines = ["#include <stdio.h>", "#include <stdlib.h>", "int main(void) {"]
    for name, value in zip(names, values, strict=True):
        lines.append(f"void *{name} = aligned_alloc(256, {value.nbytes // 256 * 256 + 256});")
        lines.append(f"if (fread({name}, 1, {value.nbytes}, stdin) != {value.nbytes}) return 9;")
    passed = []
    for parameter in entry.parameters:
        kind, name = re.split(r"(?<=[ *])(?=\w+$)", parameter)
        array, _, axis = name.partition("_dim")
        size = values[names.index(array)].shape[int(axis)] if axis else None
        passed.append(str(size) if axis else name if "*" in kind else f"*({kind}*){name}")
    lines.append(f"int status = {entry.name}_run({', '.join(passed)});")
    lines += [
        f"fwrite({name}, 1, {value.nbytes}, stdout); free({name});" for name, value in zip(names, values, strict=True)
    ]
    with TemporaryDirectory() as folder:
        declaration = "extern void *aligned_alloc(size_t, size_t);"
        Path(folder, "main.c").write_text("\n".join([text, declaration, *lines, "return status; }\n"]))
        _run(["cc", *STRICT, *flags, f"{folder}/main.c", "-lm", "-o", f"{folder}/main"])
        printed = _run([f"{folder}/main"], b"".join(value.tobytes() for value in values))
    starts = np.cumsum([0, *(value.nbytes for value in values)])
    pairs = zip(values, starts, strict=False)
    return [np.frombuffer(printed, value.dtype, value.size, start).reshape(value.shape) for value, start in pairs]


def _run(command: list[str], given: bytes = b"") -> bytes:
    done = subprocess.run(command, input=given, capture_output=True, check=False)
    if done.returncode:
        raise Failed(f"{Path(command[0]).name} ended with {done.returncode}: {done.stderr.decode(errors='replace')}")
    return done.stdout
