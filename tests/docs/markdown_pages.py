"""Read the manual's pages."""

import re
import textwrap
from typing import NamedTuple

from support import ROOT

DOCS = ROOT / "docs"
_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    body: str
    name: str | None  # Under which the text says to save it.


def blocks(page):
    pieces = _FENCED.split((DOCS / page).read_text(encoding="utf-8"))
    for before, language, body in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        name = re.search(r"Save \w+ as\s`(.+?)`", before)
        yield Block(language, textwrap.dedent(body), name and name[1])


def block(page, words):
    """The body of the only block that has these words."""
    (body,) = (one.body for one in blocks(page) if words in one.body)
    return body


def prose(path):
    return _FENCED.sub("", path.read_text(encoding="utf-8"))
