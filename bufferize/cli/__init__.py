"""The `bufferize` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec, module_from_spec

from bufferize import BufferizeError, BufferizeWarning, UsageError
from bufferize.cli.spelling import respelled
from bufferize.cli.streams import prepare_streams, settle_streams
from ir_bridge.mlir.bindings import skip_op_classes

SUBCOMMANDS = {
    "explain": "say why each copy and allocation remains",
    "explore": "list other ways to bufferize: the cheapest, or those that need less memory",
    "compare": "measure copies and memory against One-Shot Bufferize",
    "report": "write an HTML page that shows the buffers and explains the copies",
    "rules": "list the rules, and how often each fires",
    "egraph": "export the e-graph",
    "sweep": "bufferize many programs under many settings, into a CSV file",
    "verify": "run a program before and after bufferization, and compare the results",
    "fuzz": "test a rule or a bufferizer on generated programs",
}
# The optional extra that brings each package.
EXTRAS = {"hypothesis": "testing", "plotly": "report", "distributed": "dask", "dask": "dask"}


def main(words: Sequence[str] | None = None) -> int:
    owns_process = words is None
    if owns_process:
        prepare_streams()
    try:
        try:
            status = _run(list(sys.argv[1:] if words is None else words), owns_process)
        except SystemExit:  # As after --help.
            sys.stdout.flush()
            raise
        sys.stdout.flush()
        return status
    except BufferizeError as error:
        return _fail(error)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        return _fail(BufferizeError(f"this needs {error.name}: pip install 'bufferize[{EXTRAS[error.name]}]'"))
    except BrokenPipeError:
        return 0
    except OSError as error:
        return _fail(BufferizeError(error.strerror or str(error), error.filename))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        if owns_process:
            settle_streams()


def _fail(error: BufferizeError) -> int:
    with suppress(OSError):
        print(error, file=sys.stderr)
    return 2 if isinstance(error, UsageError) else 1


def _run(words: list[str], owns_process: bool) -> int:
    name = words.pop(0) if words and words[0] in SUBCOMMANDS else ""
    if owns_process and (egglog := find_spec("egglog")):
        # The package without its `__init__`, whose Python front end takes 0.4 s to import. We use only its bindings.
        sys.modules.setdefault("egglog", module_from_spec(egglog))
    if owns_process and not name:
        skip_op_classes()
        gc.disable()
        atexit.register(gc.freeze)  # Or Python would visit every object once more, only to exit.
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
    arguments = parser.parse_args(respelled(words, parser._option_string_actions))
    if owns_process and signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # From here on, there may be files to clean up.
    with warnings.catch_warnings():
        warnings.simplefilter("default", BufferizeWarning)
        warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
        status: int = command.run(arguments)
    return status
