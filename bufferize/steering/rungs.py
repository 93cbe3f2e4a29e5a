"""The decision that says how a module was restructured. All others of its plan are about the restructured module."""

import re
from dataclasses import replace

from bufferize.options import Options
from bufferize.steering.pins import pin_texts
from bufferize.steering.planfile import saved_options
from bufferize.steering.selections import RUNG
from ir_bridge.ir.errors import BufferizeError
from ir_bridge.mlir.read import Module


def asked_rung(options: Options, module: Module) -> tuple[int | None, Options]:
    """The target that the pins or the saved plan name, and the options that are left."""
    if (saved := saved_options(options, module)) is not None:
        named, rest = saved.pop(RUNG, None), replace(options, replay=saved)
    else:
        pins = pin_texts(options)
        named = next((pin.partition("=")[2] for pin in pins if pin.startswith(f"{RUNG}=")), None)
        rest = replace(options, pin=[pin for pin in pins if not pin.startswith(f"{RUNG}=")])
    if named is None:
        return None, options
    if not (match := re.fullmatch(r"(\d+)@(\d+(?:\.\d+)?(?:e[+-]\d+)?)", named)):
        raise BufferizeError(f"'{RUNG}' takes BYTES@PERCENT, not '{named}'")
    return int(match[1]), replace(rest, max_recompute=float(match[2]))
