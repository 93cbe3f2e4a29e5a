import pytest

from bufferize.cli import main

# The first argument is read again after the update, so one copy remains.
PROGRAM = """\
func.func @main(%a: tensor<64xf32>, %x: f32, %i: index) -> (tensor<64xf32>, tensor<64xf32>) {
  %updated = tensor.insert %x into %a[%i] : tensor<64xf32>
  %sum = arith.addf %a, %updated : tensor<64xf32>
  %square = arith.mulf %sum, %sum : tensor<64xf32>
  return %square, %updated : tensor<64xf32>, tensor<64xf32>
}
"""


@pytest.fixture
def program(tmp_path):
    (path := tmp_path / "update.mlir").write_text(PROGRAM)
    return path


@pytest.fixture
def command(capsys):
    """Runs `bufferize` in this process, and gives its status, output and errors."""

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run
