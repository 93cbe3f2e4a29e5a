"""The `bufferize` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec, module_from_spec

from bufferize import BufferizeError, BufferizeWarning, UsageError
from bufferize.cli.flags import ONE_SHOT
from ir_bridge.mlir.bindings import skip_op_classes

SUBCOMMANDS = {
    "explain": "say why each copy and allocation remains",
    "explore": "list the cheapest plans, or those that trade peak against copies",
    "compare": "set our strategies beside One-Shot's heuristics",
    "report": "write one HTML page about a bufferization",
    "rules": "list the rules, and how often each fires",
    "egraph": "export the e-graph",
    "sweep": "run an experiment into a CSV file",
    "verify": "run a program and its bufferization, and compare",
    "fuzz": "test a bufferizer on generated programs",
}
# The optional extra that brings each package.
EXTRAS = {"hypothesis": "testing", "plotly": "report", "distributed": "dask", "dask": "dask"}


def main(words: Sequence[str] | None = None) -> int:
    owns_process = words is None
    words = list(sys.argv[1:] if words is None else words)
    words = [f"{word}=" if word == ONE_SHOT else word for word in words]  # As in mlir-opt, its value is optional.
    name = words.pop(0) if words and words[0] in SUBCOMMANDS else ""
    if owns_process and (egglog := find_spec("egglog")):
        # The package without its `__init__`, whose Python front end takes 0.4 s to import. We use only its bindings.
        sys.modules.setdefault("egglog", module_from_spec(egglog))
    if owns_process and not name:
        skip_op_classes()
        gc.disable()
        atexit.register(gc.freeze)  # Or Python would visit every object once more, only to exit.
    try:
        command = import_module(f"bufferize.cli.{name or 'compile'}")
        listing = "\n".join(["subcommands:", *(f"  {key:10}{text}" for key, text in SUBCOMMANDS.items())])
        parser = argparse.ArgumentParser(
            f"bufferize {name}".strip(),
            description=command.__doc__,
            epilog=None if name else listing,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_arguments(parser)
        with warnings.catch_warnings():
            warnings.simplefilter("default", BufferizeWarning)
            warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
            status: int = command.run(parser.parse_args(words))
        sys.stdout.flush()
        return status
    except BufferizeError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        extra = f"bufferize[{EXTRAS[error.name]}]"
        print(f"bufferize: error: this needs {error.name}: pip install '{extra}'", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again on exit.
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
