"""The command that a hint names gives a program that bufferize takes."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lowered import floats, observed
from support import main

from bufferize import BufferizeError, bufferize

TORCH = "!torch.vtensor<[8],f32>"


def test_a_hint_helps():
    kind, op = TORCH, f"torch.aten.abs %x : {TORCH} -> {TORCH}"
    source = main(f"(%x: {kind}) -> {kind}", f"%r = {op}", f"return %r : {kind}")
    with pytest.raises(BufferizeError) as raised:
        bufferize(source)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = raised.value.hint.split("`")[1].split()
    lowered = subprocess.run(command, input=source, env=environment, capture_output=True, text=True, check=True).stdout
    assert np.array_equal(observed(lowered, x := floats(8)).results[0], abs(x))
