"""Bufferize programs × strategies × rule sets × costs into one CSV file. Run it again to resume."""

import argparse
import sys
from pathlib import Path

from tqdm import tqdm

from bufferize import UsageError
from bufferize.sweep import Progress, sweep, table
from bufferize.sweep.executors import dask_cluster, local_processes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", type=Path, metavar="EXPERIMENT.toml")
    add("-o", dest="output", type=Path, metavar="RESULTS.csv", help="default: beside the experiment, with its name")
    add("--redo", action="store_true", help="run again the combinations that failed, and those whose inputs changed")
    add("--table", action="store_true", help="print the totals of each strategy, rule set and cost")
    add("--ablate", action="store_true", help="also run without each rule file in turn, and print the table")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--jobs", type=int, metavar="N", help="local processes (default: one per core)")
    add("--dask", metavar="ADDRESS", help="run on the Dask cluster with this scheduler, such as tcp://host:8786")


def run(arguments: argparse.Namespace) -> int:
    if arguments.jobs is not None and arguments.jobs < 1:
        raise UsageError("--jobs must be at least 1")
    if arguments.output == Path("-"):
        raise UsageError("a sweep writes a file, from which it can resume, and not standard output")
    output = arguments.output or arguments.experiment.parent / f"{arguments.experiment.stem}.csv"
    workers = local_processes(arguments.jobs) if arguments.dask is None else dask_cluster(arguments.dask)
    earlier = 0
    with workers as executor, tqdm(unit=" cells", leave=False, disable=None) as bar:

        def show(progress: Progress) -> None:
            nonlocal earlier
            if (row := progress.row) is None:
                earlier = progress.done
                bar.reset(progress.total - earlier)
                return
            bar.update()
            if bar.disable or row.status != "ok":
                line = f"[{progress.done}/{progress.total}] {' × '.join(row.key)}: {row.error or row.status}"
                bar.write(line, file=sys.stderr)

        rows = sweep(
            arguments.experiment, output, executor=executor, redo=arguments.redo, ablate=arguments.ablate, progress=show
        )
    if arguments.table or arguments.ablate:
        print(table(rows), end="\n\n")
    failed = sum(row.status != "ok" for row in rows)
    print(f"{output}: {len(rows)} cells, {failed} failed, {earlier} from earlier runs")
    return 1 if failed else 0
