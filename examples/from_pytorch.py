"""From a `torch.nn.Module` to a NumPy result: export it to linalg, bufferize it, and run it as machine code."""

import numpy as np
import torch
from torch_mlir import fx

from bufferize import bufferize
from ir_bridge.execute import run


def compile_model(model: torch.nn.Module, *examples: torch.Tensor) -> str:
    """Memref IR whose `@main` takes arguments of the examples' shapes. The weights become constants."""
    module = fx.export_and_import(model.eval(), *examples, output_type="linalg-on-tensors")
    return bufferize(str(module)).output


def main() -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, kernel_size=3, padding=1),
        torch.nn.ReLU(),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(),
        torch.nn.Linear(8 * 8 * 8, 10),
    )
    images = torch.randn(2, 3, 16, 16)

    (scores,) = run(compile_model(model, images), [images.numpy()])

    # PyTorch sums in another order, so the last bits differ.
    np.testing.assert_allclose(scores, model(images).detach().numpy(), rtol=1e-4, atol=1e-5)
    print(f"{scores.shape} {scores.dtype} scores agree with PyTorch")


if __name__ == "__main__":
    main()
