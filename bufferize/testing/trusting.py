"""Bufferize a program whose output will be run: the run then tests what the checker cannot decide."""

import warnings
from dataclasses import replace

from bufferize.options import Options
from bufferize.pipeline.run import Result, bufferize
from ir_bridge.ir.errors import BufferizeWarning, Undecidable


def bufferize_on_trial(text: str, options: Options) -> Result[str]:
    """Each rule that would need `--trust` gets it, and a warning."""
    try:
        return bufferize(text, options)
    except Undecidable as error:
        if options.strict:
            raise
        result = bufferize_on_trial(text, replace(options, trust=(*options.trust, *error.rules)))
        warnings.warn(warning := f"{error.location}: warning: {error.message}", BufferizeWarning, stacklevel=1)
        return replace(result, warnings=(warning, *result.warnings))
