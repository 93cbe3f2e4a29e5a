"""Start the `bufferize` command. This stands outside the package, whose imports take most of a short run."""

import signal


def main() -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C during an import would print a traceback.
    from bufferize import cli

    return cli.main()
