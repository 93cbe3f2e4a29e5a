"""The command line that gives a plan."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


def flags_for(overrides: Mapping[str, Any]) -> tuple[str, ...]:
    """For fields of `Options` whose flags have their names."""
    values = ((name, value if isinstance(value, tuple) else (value,)) for name, value in overrides.items())
    return tuple(f"--{name.replace('_', '-')}={value}" for name, some in values for value in some)


@dataclass(frozen=True)
class Invocation:
    """How the program was given. Each flag is one word."""

    path: str
    flags: Sequence[str] = ()

    def with_flags(self, further: Sequence[str]) -> "Invocation":
        """A further flag takes the place of a given one, but not of a pin or of one space's limit."""
        replaced = {flag.partition("=")[0] for flag in further} - {"--pin"}
        kept = [flag for flag in self.flags if flag.partition("=")[0] not in replaced or ":" in flag]
        return Invocation(self.path, [*kept, *further])

    def command(self, further: Sequence[str] = ()) -> str:
        """For a shell."""
        is_ambiguous = self.path != "-" and (self.path.startswith("-") or self.path.isalpha())
        return shlex.join(["bufferize", "./" * is_ambiguous + self.path, *self.with_flags(further).flags])
