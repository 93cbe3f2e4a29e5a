"""What a module's `dlti.dl_spec` says about the sizes of elements."""

import re
from typing import Any

INDEX_BITS = 64  # Unless a data layout says otherwise.
_ENTRY = re.compile(r"[<\s]index(?: =|,) (\d+)")  # The bindings cannot open the attribute.


def index_bits(module: Any, outside: int = INDEX_BITS) -> int:
    entry = _ENTRY.search(str(module.operation.attributes.get("dlti.dl_spec")))
    return int(entry[1]) if entry else outside
