import gc
import io
import sys

import pytest
from support import assert_llvm_reads_the_outputs

from bufferize.cli import main

gc.set_threshold(200_000, 20, 50)  # Plans are many small objects, which the default thresholds scan again and again.


@pytest.fixture(scope="module", autouse=True)
def released_llvm():
    yield
    assert_llvm_reads_the_outputs()


@pytest.fixture
def invoke(capsys, monkeypatch):
    """Gives the exit status, the standard output and the standard error."""

    def run(*words, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
