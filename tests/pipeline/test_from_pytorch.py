"""The PyTorch example, where PyTorch is installed."""

import runpy

import numpy as np
import pytest
from support import EXAMPLES

from ir_bridge.execute import run

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLES / "from_pytorch.py"))


def test_the_example_agrees_with_pytorch(example, capsys):
    example["main"]()
    assert capsys.readouterr().out == "(2, 10) float32 scores agree with PyTorch\n"


def test_a_model_with_two_inputs_and_two_results(example):
    class Gate(torch.nn.Module):
        def forward(self, a, b):
            return torch.cat([a * b, a]), torch.relu(a - b).T

    torch.manual_seed(0)
    inputs = torch.randn(3, 4), torch.randn(3, 4)
    results = run(example["compile_model"](Gate(), *inputs), [tensor.numpy() for tensor in inputs])
    for result, expected in zip(results, Gate()(*inputs), strict=True):
        np.testing.assert_array_equal(result, expected.numpy())
