"""Write the generated programs in examples/."""

from pathlib import Path

from kernels import heat_stencil, leapfrog, tiled_matmul
from networks import cnn, training_step, transformer


def examples() -> dict[str, str]:
    generators = (cnn, transformer, training_step, tiled_matmul, heat_stencil, leapfrog)
    return {
        f"{generate.__name__}.mlir": f"// {generate.__doc__}\n// Written by benchmarks/write_examples.py.\n{generate()}"
        for generate in generators
    }


if __name__ == "__main__":
    for name, text in examples().items():
        (Path(__file__).parent.parent / "examples" / name).write_text(text, encoding="utf-8")
