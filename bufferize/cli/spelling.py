"""Respell the words of a command line that `mlir-opt` takes and `argparse` does not."""

import re
from collections.abc import Collection, Sequence

from bufferize.cli.flags import ONE_SHOT

_PASS_NAME = re.compile(r"-[a-z]+(-[a-z0-9]+)+")  # Even an unknown one is a flag, and not -o with a file's name.


def respelled(words: Sequence[str], flags: Collection[str]) -> list[str]:
    """A long flag may have one dash, and One-Shot's needs no value."""
    end = words.index("--") if "--" in words else len(words)
    return [*(_respelled(word, flags) for word in words[:end]), *words[end:]]


def _respelled(word: str, flags: Collection[str]) -> str:
    name = word.partition("=")[0]
    if name not in flags and (f"-{name}" in flags or _PASS_NAME.fullmatch(name)) and name.startswith("-"):
        word = f"-{word}"
    return f"{word}=" if word == ONE_SHOT else word
