"""`egglog.bindings`, imported on first use, so that the command can first arrange to skip egglog's front end."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from egglog.bindings import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__"):  # Python itself probes for such names, as for `__path__`.
            raise AttributeError(name)
        return globals().setdefault(name, getattr(import_module("egglog.bindings"), name))
