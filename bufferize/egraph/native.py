"""egglog's native module. The Python front end around it, which is slow to import, loads only if someone uses it."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import LazyLoader, find_spec, module_from_spec
from typing import TYPE_CHECKING

__all__ = ["bindings"]


def _defer_front_end() -> None:
    outer = find_spec("egglog")
    inner = outer and PathFinder.find_spec("egglog.bindings", outer.submodule_search_locations)
    if not (outer and outer.loader and inner and inner.loader):
        return
    sys.modules[inner.name] = native = module_from_spec(inner)
    inner.loader.exec_module(native)
    outer.loader = LazyLoader(outer.loader)
    sys.modules[outer.name] = package = module_from_spec(outer)
    vars(package)["bindings"] = native
    outer.loader.exec_module(package)


if "egglog" not in sys.modules:
    _defer_front_end()

if TYPE_CHECKING:
    from egglog import bindings
else:
    bindings = import_module("egglog.bindings")
