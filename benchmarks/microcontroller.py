"""Take each .tflite model in a folder to an emulated Cortex-M4, and print a table of its RAM, flash and instructions.

It needs arm-none-eabi-gcc, newlib and qemu-system-arm. Exits with 1 unless each output is TFLite Micro's:
bit for bit, unless the model calls libm, whose last bits differ between the host and the board.
"""

import argparse
import json
import re
import subprocess
import sys
import sysconfig
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tflite
from tflite_micro.python.tflite_micro.runtime import Interpreter

BOARD = Path(__file__).resolve().with_name("board")
GCC = ["arm-none-eabi-gcc", "-O2", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
QEMU = ["qemu-system-arm", "-M", "mps2-an386", "-display", "none", "-semihosting", "-icount", "shift=0", "-kernel"]
INSTRUCTIONS_PER_TICK = 40  # Each takes a nanosecond, and the board's timer runs at 25 MHz.
SETTINGS = {"default": [], "`--objective=peak --donate 0`": ["--objective=peak", "--donate", "0"]}
LARGEST_ARENA = 1 << 22


@dataclass
class Run:
    status: int
    instructions: int
    stack: int
    arrays: list[np.ndarray]  # As the call leaves them.


def output_of(folder: Path, *command: object) -> str:
    words = [*map(str, command)]
    done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise RuntimeError(f"{Path(words[0]).name} ended with status {done.returncode}\n{done.stderr}")
    return done.stdout + done.stderr


def on_board(folder: Path, arrays: Sequence[np.ndarray], further: str = "") -> Run:
    """Call `model_run` of the folder's model.h and model.o with the arrays, a workspace and any further arguments."""
    names = [f"array{number}" for number in range(len(arrays))]
    lines = ['#include "model.h"', "_Alignas(MODEL_WORKSPACE_ALIGNMENT) char workspace[MODEL_WORKSPACE_SIZE + 1];"]
    for name, array in zip(names, arrays, strict=True):
        lines.append(f"_Alignas(8) unsigned char {name}[] = {{{', '.join(map(str, array.tobytes()))}}};")
    regions = "".join(f"{{{name}, sizeof {name}}}, " for name in names)
    lines.append(f"const struct {{ void *start; unsigned size; }} results[] = {{{regions}{{0, 0}}}};")
    lines.append(
        f"int work(void) {{ return model_run({''.join(f'(void *){n}, ' for n in names)}workspace{further}); }}"
    )
    (folder / "work.c").write_text("\n".join(lines))
    output_of(folder, *GCC, "-nostartfiles", "-T", BOARD / "memory.ld", BOARD / "start.c", "work.c", "model.o", "-lm")
    figures, *contents = map(bytes.fromhex, output_of(folder, *QEMU, "a.out").splitlines())
    status, ticks, stack = np.frombuffer(figures, "<u4").tolist()
    after = [np.frombuffer(raw, old.dtype).reshape(old.shape) for raw, old in zip(contents, arrays, strict=True)]
    return Run(status, ticks * INSTRUCTIONS_PER_TICK, stack, after)


def reference(contents: bytes) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Seeded inputs, and TFLite Micro's outputs. The noise is mild, since a saturated softmax would hide errors."""
    graph, chance = tflite.Model.GetRootAs(contents).Subgraphs(0), np.random.default_rng(0)
    interpreter, inputs = Interpreter.from_bytes(contents, arena_size=LARGEST_ARENA), []
    for position in range(graph.InputsLength()):
        details = interpreter.get_input_details(position)
        noise, zeros = chance.normal(size=details["shape"]), details["quantization_parameters"]["zero_points"]
        if np.issubdtype(kind := details["dtype"], np.integer):
            noise = np.clip(8 * noise + sum(zeros[:1]), np.iinfo(kind).min, np.iinfo(kind).max)
        inputs.append(noise.astype(kind))
        interpreter.set_input(inputs[-1], position)
    interpreter.invoke()
    return inputs, [interpreter.get_output(position).copy() for position in range(graph.OutputsLength())]


def arena_bytes(model: Path) -> int:
    """TFLite Micro prints it, so it takes a process."""
    script = f"import sys, {Interpreter.__module__} as r\n"
    script += f"r.Interpreter.from_file(sys.argv[1], arena_size={LARGEST_ARENA}).print_allocations()"
    return int(re.search(r"total (\d+) bytes", output_of(Path(), sys.executable, "-c", script, model))[1])


def measure(model: Path, flags: Sequence[str], folder: Path) -> dict[str, float]:
    inputs, expected = reference(model.read_bytes())
    command, start = Path(sysconfig.get_path("scripts"), "bufferize"), time.perf_counter()
    files = ("--emit-c", "model.c", "--emit-header", "model.h", "--stats=json")
    statistics = json.loads(output_of(folder, command, model.resolve(), *files, *flags).splitlines()[-1])
    seconds = time.perf_counter() - start
    output_of(folder, *GCC, *STRICT, "-c", "model.c")
    run = on_board(folder, [*inputs, *map(np.zeros_like, expected)])
    calls_libm = re.search(r"(?m)^(exp|log|sin|cos|tanh|pow)", output_of(folder, "arm-none-eabi-nm", "-uj", "model.o"))
    agree = partial(np.allclose, rtol=1e-5, atol=1e-6) if calls_libm else np.array_equal
    is_right = not run.status and all(map(agree, run.arrays[len(inputs) :], expected))
    code, data = map(int, output_of(folder, "arm-none-eabi-size", "model.o").splitlines()[1].split()[:2])
    ram = statistics["ram_bytes"] + run.stack
    return {"right": is_right, "ram": ram, "flash": code + data, "instructions": run.instructions, "seconds": seconds}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    models, failed = sorted(parser.parse_args().folder.glob("*.tflite")), False
    if not models:
        parser.error("the folder has no .tflite file")
    print("| Model | TFLite Micro's arena | Flags | RAM | Flash | Million instructions | Seconds to compile |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for model in models:
        for label, flags in SETTINGS.items():
            try:
                with TemporaryDirectory() as folder:
                    own = measure(model, flags, Path(folder))
                figures = f"{own['ram']:,} | {own['flash']:,} | {own['instructions'] / 1e6:.2f} | {own['seconds']:.0f}"
                name = model.stem.replace("|", r"\|")
                print(f"| {name} | {arena_bytes(model):,} | {label} | {figures} |", flush=True)
                if not own["right"]:
                    raise RuntimeError("its output is not TFLite Micro's")
            except RuntimeError as error:
                print(f"{model}, {label}: {error}", file=sys.stderr)
                failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
