"""Print how the command's time and memory grow: along each axis, with a model, its constants, and from nothing.

Each figure is from a process of its own, with its imports. Needs Linux or macOS.
"""

import argparse
import os
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from exporter import Exporter
from networks import transformer_of_size

BUFFERIZE = "import sys, bufferize.cli; sys.exit(bufferize.cli.main())"
IMPORTS = "import torch_mlir.ir, egglog.bindings"
MEGABYTE, START_UP_RUNS = 10**6, 5
DEEPEST = 250  # Regions, a few short of the limit.
ROW = "tensor<32xf32>"
SCALARS = "%flag: i1, %trips: index, %scalar: f32"


def function(name: str, tensors: dict[str, str], lines: list[str], results: dict[str, str]) -> str:
    """Both mappings go from names to types."""
    arguments = "".join(f"{value}: {kind}, " for value, kind in tensors.items()) + SCALARS
    kinds = ", ".join(results.values())
    constants = ["%zero = arith.constant 0 : index", "%one = arith.constant 1 : index"]
    body = "\n".join([*constants, *lines, f"return {', '.join(results)} : {kinds}"])
    return f"func.func {name}({arguments}) -> ({kinds}) {{\n{body}\n}}\n"


def rows(pattern: str, count: int) -> dict[str, str]:
    return {pattern.format(n): ROW for n in range(count)}


def chain(lines: list[str], last: str, name: str = "@main") -> str:
    return function(name, {"%x0": ROW}, lines, {last: ROW})


def maybe(result: str, lines: list[str], taken: str, otherwise: str) -> list[str]:
    yields = f"scf.yield {taken} : {ROW} }} else {{ scf.yield {otherwise} : {ROW} }}"
    return [f"{result} = scf.if %flag -> {ROW} {{", *lines, yields]


def repeat(result: str, inits: dict[str, str], lines: list[str], yields: list[str]) -> list[str]:
    carried, kinds = ", ".join(map(" = ".join, inits.items())), ", ".join([ROW] * len(inits))
    loop = f"scf.for %at{result[1:]} = %zero to %trips step %one iter_args({carried}) -> ({kinds})"
    return [f"{result}:{len(inits)} = {loop} {{", *lines, f"scf.yield {', '.join(yields)} : {kinds} }}"]


def product(result: str, left: str, right: str) -> str:
    return f"{result} = arith.mulf {left}, {right} : {ROW}"


def update(result: str, tensor: str) -> str:
    return f"{result} = tensor.insert %scalar into {tensor}[%trips] : {ROW}"


def call(result: str, callee: str, tensor: str) -> str:
    return f"{result} = func.call {callee}({tensor}, %flag, %trips, %scalar) : ({ROW}, i1, index, f32) -> {ROW}"


def branches(size: int) -> str:
    """In a row. Each may replace the tensor by its product with the first."""
    steps = (maybe(f"%x{n + 1}", [product("%new", f"%x{n}", "%x0")], "%new", f"%x{n}") for n in range(size))
    return chain([line for step in steps for line in step], f"%x{size}")


def fresh_branches(size: int) -> str:
    """In a row. Each may replace the tensor by one that cannot be computed over it."""
    lines, square = [], "tensor<32x32xf32>"
    for n in range(size):
        fresh = [f"%zeros = tensor.splat %scalar : {ROW}"]
        fresh += [f"%new = linalg.matvec ins(%weights, %x{n} : {square}, {ROW}) outs(%zeros : {ROW}) -> {ROW}"]
        lines += maybe(f"%x{n + 1}", fresh, "%new", f"%x{n}")
    return function("@main", {"%x0": ROW, "%weights": square}, lines, {f"%x{size}": ROW})


def loops(size: int) -> str:
    """In a row."""
    steps = (repeat(f"%x{n + 1}", {"%old": f"%x{n}"}, [product("%new", "%old", "%x0")], ["%new"]) for n in range(size))
    return chain([line for step in steps for line in step], f"%x{size}")


def nested_loops(size: int) -> str:
    lines = [update(f"%y{size}", f"%x{size}")]
    for n in reversed(range(size)):
        lines = repeat(f"%y{n}", {f"%x{n + 1}": f"%x{n}"}, lines, [f"%y{n + 1}"])
    return chain(lines, "%y0")


def nested_branches(size: int) -> str:
    lines = [update(f"%y{size}", f"%x{size}")]
    for n in reversed(range(size)):
        lines = maybe(f"%y{n}", [update(f"%x{n + 1}", f"%x{n}"), *lines], f"%y{n + 1}", f"%x{n}")
    return chain(lines, "%y0")


def one_loop(size: int, lines: list[str], yields: list[str]) -> str:
    loop = repeat("%end", {f"%old{n}": f"%x{n}" for n in range(size)}, lines, yields)
    return function("@main", rows("%x{}", size), loop, rows("%end#{}", size))


def carried(size: int) -> str:
    """One loop squares each of its tensors."""
    return one_loop(size, [product(f"%new{n}", f"%old{n}", f"%old{n}") for n in range(size)], [*rows("%new{}", size)])


def rotation(size: int) -> str:
    """One loop updates its first tensor, which then becomes the last."""
    return one_loop(size, [update("%new", "%old0")], [*[*rows("%old{}", size)][1:], "%new"])


def delay_line(size: int) -> str:
    """One loop computes a new first tensor, and drops its last."""
    return one_loop(size, [product("%new", "%old0", f"%old{size - 1}")], ["%new", *rows("%old{}", size - 1)])


def slice_of(result: str, matrix: str, row: int, kind: str) -> str:
    return f"{result} = tensor.extract_slice {matrix}[{row}, 0] [1, 32] [1, 1] : {kind} to {ROW}"


def slices_read(size: int) -> str:
    kind, lines = f"tensor<{size}x32xf32>", []
    for n in range(size):
        lines += [slice_of(f"%row{n}", "%all", n, kind), product(f"%x{n + 1}", f"%x{n}", f"%row{n}")]
    return function("@main", {"%x0": ROW, "%all": kind}, lines, {f"%x{size}": ROW})


def slices_put_back(size: int) -> str:
    kind, lines = f"tensor<{size}x32xf32>", []
    for n in range(size):
        lines += [slice_of(f"%row{n}", f"%x{n}", n, kind), update(f"%new{n}", f"%row{n}")]
        lines += [f"%x{n + 1} = tensor.insert_slice %new{n} into %x{n}[{n}, 0] [1, 32] [1, 1] : {ROW} into {kind}"]
    return function("@main", {"%x0": kind}, lines, {f"%x{size}": kind})


def scan(size: int) -> str:
    """Each of a chain of updates is also stored, as a row of the result."""
    kind, lines = f"tensor<{size}x32xf32>", []
    for n in range(size):
        lines += [update(f"%x{n + 1}", f"%x{n}")]
        lines += [f"%y{n + 1} = tensor.insert_slice %x{n + 1} into %y{n}[{n}, 0] [1, 32] [1, 1] : {ROW} into {kind}"]
    return function("@main", {"%x0": ROW, "%y0": kind}, lines, {f"%y{size}": kind})


def readers(size: int) -> str:
    lines = [update("%y0", "%x0"), product("%x1", "%y0", "%y0")]
    return chain(lines + [product(f"%x{n + 1}", f"%x{n}", "%y0") for n in range(1, size)], f"%x{size}")


def readers_and_updates(size: int) -> str:
    """Each update of one tensor is followed by a read of that tensor."""
    lines = [product("%y0", "%x0", "%x0")]
    for n in range(size):
        lines += [update(f"%new{n}", "%x0"), product(f"%both{n}", f"%new{n}", "%x0")]
        lines += [product(f"%y{n + 1}", f"%y{n}", f"%both{n}")]
    return chain(lines, f"%y{size}")


def updates(size: int) -> str:
    """Each of the one before."""
    return chain([update(f"%x{n + 1}", f"%x{n}") for n in range(size)], f"%x{size}")


def versions(size: int) -> str:
    """Updates that all start from one tensor, and are all returned."""
    return function("@main", {"%x0": ROW}, [update(f"%y{n}", "%x0") for n in range(size)], rows("%y{}", size))


def slices_of_result(size: int) -> str:
    """Every other row of a computed tensor is read."""
    kind = f"tensor<{2 * size}x32xf32>"
    lines = [f"%all = arith.negf %given : {kind}"]
    for n in range(size):
        lines += [slice_of(f"%row{n}", "%all", 2 * n, kind), product(f"%x{n + 1}", f"%x{n}", f"%row{n}")]
    return function("@main", {"%x0": ROW, "%given": kind}, lines, {f"%x{size}": ROW})


def guarded_updates(size: int) -> str:
    steps = (
        [update("%new" + str(n), f"%x{n}"), f"%x{n + 1} = arith.select %flag, %new{n}, %x{n} : {ROW}"]
        for n in range(size)
    )
    return chain([line for step in steps for line in step], f"%x{size}")


def swapped_halves(size: int) -> str:
    """Each step joins the halves of the last the other way round, and multiplies."""
    lines, half = [], "tensor<16xf32>"
    for n in range(size):
        lines += [f"%h{n}_{at} = tensor.extract_slice %x{n}[{at}] [16] [1] : {ROW} to {half}" for at in (0, 16)]
        lines += [f"%y{n} = tensor.concat dim(0) %h{n}_16, %h{n}_0 : ({half}, {half}) -> {ROW}"]
        lines += [product(f"%x{n + 1}", f"%y{n}", "%x0")]
    return chain(lines, f"%x{size}")


def calls(size: int) -> str:
    """Each private function calls the next."""
    links = [
        chain([update("%x1", "%x0"), call("%x2", f"@f{n + 1}", "%x1")], "%x2", f"private @f{n}") for n in range(size)
    ]
    last = chain([update("%x1", "%x0")], "%x1", f"private @f{size}")
    return "".join([chain([call("%x1", "@f0", "%x0")], "%x1"), *links, last])


def recursion(size: int) -> str:
    """A ring of functions, of which only the first writes."""
    ring = []
    for n in range(size):
        lines, given = ([], "%x0") if n else ([update("%x1", "%x0")], "%x1")
        lines += maybe("%x2", [call("%new", f"@f{(n + 1) % size}", given)], "%new", given)
        ring.append(chain(lines, "%x2", f"@f{n}"))
    return "".join(ring)


NESTED = (nested_loops, nested_branches)
AXES: dict[str, Callable[[int], str]] = {
    axis.__name__: axis
    for axes in (
        (branches, fresh_branches, loops, *NESTED, carried, rotation, delay_line, slices_read, slices_put_back),
        (scan, readers, readers_and_updates, updates, versions, calls, recursion),
        (slices_of_result, guarded_updates, swapped_halves),
    )
    for axis in axes
}


def measure(program: str, *words: object) -> tuple[float, float]:
    """The processor seconds and the most resident megabytes of a Python process."""
    with subprocess.Popen([sys.executable, "-c", program, *map(str, words)]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("error: the measured process failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MEGABYTE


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


def report_axes(source: Path, output: Path, names: list[str], largest: int) -> None:
    print("| Axis | Sizes | Seconds | Their ratios | Resident MB | Their ratios |\n|---" + "|--:" * 5 + "|")
    for name in names:
        top = min(largest, DEEPEST) if AXES[name] in NESTED else largest
        sizes, figures = [max(2, top // share) for share in (100, 10, 1)], []
        for size in sizes:
            source.write_text(AXES[name](size), encoding="utf-8")
            figures.append(measure(BUFFERIZE, source, "-o", output))
        cells = [name, " / ".join(map(str, sizes))]
        for (small, middle, large), digits in zip(zip(*figures, strict=True), (2, 0), strict=True):
            cells += [" / ".join(f"{figure:.{digits}f}" for figure in (small, middle, large))]
            cells += [f"{middle / small:.1f}, {large / middle:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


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
    parser.add_argument("--axes", nargs="*", choices=AXES, default=list(AXES), help="default: all")
    parser.add_argument("--largest", type=int, default=1000, help="size along each axis (default: %(default)s)")
    parser.add_argument("--ops", type=int, nargs="*", default=[5000, 15000, 50000], help="default: %(default)s")
    parser.add_argument("--constants", type=int, default=200, metavar="MB", help="0 for none (default: %(default)s)")
    parser.add_argument("--no-start-up", dest="start_up", action="store_false", help="skip the ten-op program")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        files = Path(folder, "in.mlir"), Path(folder, "out.mlir")
        if arguments.axes:
            report_axes(*files, arguments.axes, arguments.largest)
        if arguments.ops:
            report_family(*files, arguments.ops)
        if arguments.constants > 0:
            report_constants(*files, arguments.constants)
        if arguments.start_up:
            report_start_up(*files)


if __name__ == "__main__":
    main()
