"""Print how the command's time and resident memory grow with the program, with its constants, and from nothing.

Each figure is from a process of its own, with its imports. Needs Linux or macOS.
"""

import argparse
import os
import random
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from exporter import Exporter
from networks import transformer_of_size

BUFFERIZE = "import sys, bufferize.cli; sys.exit(bufferize.cli.main())"
IMPORTS = "import torch_mlir.ir, egglog.bindings"
MEGABYTE, START_UP_RUNS = 10**6, 5


def measure(program: str, *words: object) -> tuple[float, float]:
    """The seconds and the most resident megabytes of a Python process."""
    start = perf_counter()
    with subprocess.Popen([sys.executable, "-c", program, *map(str, words)]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("error: the measured process failed")
    return perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MEGABYTE


def write_constants(path: Path, megabytes: int) -> None:
    """A chain of additions with one megabyte of text for each weight. Half are inline, and half are resources.

    It is written piece by piece, since a child process starts with its parent's resident memory.
    """
    chance, elements = random.Random(0), MEGABYTE // 8
    kind = f"tensor<{elements}xi32>"
    with path.open("w", encoding="utf-8") as file:
        file.write(f"func.func @main(%x0: {kind}) -> {kind} {{\n")
        for n in range(megabytes):
            weight = f"dense_resource<w{n}>" if n % 2 else f'dense<"0x{chance.randbytes(4 * elements).hex()}">'
            file.write(f"  %w{n} = arith.constant {weight} : {kind}\n  %x{n + 1} = arith.addi %x{n}, %w{n} : {kind}\n")
        file.write(f"  return %x{megabytes} : {kind}\n}}\n{{-# dialect_resources: {{ builtin: {{\n")
        for n in range(1, megabytes, 2):
            file.write(f'{"," * (n > 1)} w{n}: "0x04000000{chance.randbytes(4 * elements).hex()}"\n')
        file.write("} } #-}\n")


def ten_ops() -> str:
    net = Exporter()
    x, weight = net.argument(8, 8), net.argument(8, 8)
    for _ in range(3):
        x = net.elementwise("%y = math.tanh %x0", net.named("matmul", [x, weight], net.fill(x.shape)))
    return net.text(x)


def report_family(source: Path, output: Path, sizes: list[int]) -> None:
    print("| Ops of a transformer | Seconds | Resident MB | Growth of ops | Of seconds | Of MB |\n" + "|--:" * 6 + "|")
    first = None
    for size in sizes:
        source.write_text(text := transformer_of_size(size), encoding="utf-8")
        ops, seconds, resident = figures = (text.count("\n  %"), *measure(BUFFERIZE, source, "-o", output))
        first = first or figures
        growth = " | ".join(f"{now / then:.1f}" for now, then in zip(figures, first, strict=True))
        print(f"| {ops:,} | {seconds:.2f} | {resident:.0f} | {growth} |", flush=True)


def report_constants(source: Path, output: Path, megabytes: int) -> None:
    write_constants(source, megabytes)
    seconds, resident = measure(BUFFERIZE, source, "-o", output)
    size = source.stat().st_size / MEGABYTE
    print(f"\n{size:.0f} MB of constants: {seconds:.2f} s, {resident:.0f} MB resident ({resident / size:.1f} times).")


def report_start_up(source: Path, output: Path) -> None:
    source.write_text(ten_ops(), encoding="utf-8")
    runs = [(measure(BUFFERIZE, source, "-o", output)[0], measure(IMPORTS)[0]) for _ in range(START_UP_RUNS)]
    whole, imports = (median(seconds) for seconds in zip(*runs, strict=True))
    print(f"\nTen ops: {whole:.2f} s, {whole - imports:.2f} s beyond importing MLIR and egglog (medians of five).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, nargs="*", default=[5000, 15000, 50000], help="default: %(default)s")
    parser.add_argument("--constants", type=int, default=200, metavar="MB", help="0 for none (default: %(default)s)")
    parser.add_argument("--no-start-up", dest="start_up", action="store_false", help="skip the ten-op program")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        files = Path(folder, "in.mlir"), Path(folder, "out.mlir")
        if arguments.ops:
            report_family(*files, arguments.ops)
        if arguments.constants > 0:
            report_constants(*files, arguments.constants)
        if arguments.start_up:
            report_start_up(*files)


if __name__ == "__main__":
    main()
