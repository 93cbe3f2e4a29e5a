"""Print the seconds and the resident memory that the command takes on each file, beside `mlir-opt`'s One-Shot."""

import argparse
import os
import subprocess
from pathlib import Path
from time import perf_counter

from scaling import BUFFERIZE, measure


def one_shot_seconds(mlir_opt: str, path: Path) -> float:
    start = perf_counter()
    subprocess.run([mlir_opt, "--one-shot-bufferize=bufferize-function-boundaries", path, "-o", os.devnull], check=True)
    return perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="IN.mlir")
    parser.add_argument("--mlir-opt", default="mlir-opt-22", metavar="COMMAND", help="default: %(default)s")
    arguments = parser.parse_args()
    print("| Program | Seconds | Resident MB | One-Shot's seconds |\n|---|--:|--:|--:|")
    for path in arguments.files:
        seconds, resident = measure(BUFFERIZE, path, "-o", os.devnull)
        print(
            f"| {path.stem} | {seconds:.1f} | {resident:.0f} | {one_shot_seconds(arguments.mlir_opt, path):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
