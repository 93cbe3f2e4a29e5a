"""Start the `bufferize` command. This stands outside the package, whose imports take most of a short run."""

import gc
import signal
import sys
from importlib import import_module


def main() -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C during an import would print a traceback.
    gc.disable()  # Imports make many objects, and no garbage.
    # The MLIR bindings take NumPy if they find it, for the builders of op classes that we never use. It takes 0.1 s.
    numpy = sys.modules.setdefault("numpy", None)  # type: ignore[arg-type]
    import_module("ir_bridge.mlir.bindings")
    if numpy is None:
        del sys.modules["numpy"]
    from bufferize import cli

    gc.freeze()
    gc.enable()
    return cli.main()
