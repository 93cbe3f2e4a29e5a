"""A small int8 network on the emulated Cortex-M4, by the guide's commands and by the benchmark."""

import importlib
import re
import subprocess
import sys

import numpy as np
import pytest
from support import EXAMPLES, ROOT
from tflite_models import RELU, RELU6, Model, interpreted

GUIDE = (ROOT / "docs/microcontroller.md").read_text()


@pytest.fixture
def board(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("microcontroller")


def network():
    m = Model(open_batch=True)
    x = m.conv(m.input(1, 12, 10, 3), 8, stride=(2, 1), activation=RELU)
    y = m.conv(m.conv(x, 8, depthwise=True, activation=RELU6), 8, (1, 1), lowest=-128, gain=2)
    x = m.conv(m.op("ADD", [x, y], x.shape, "Add"), 7, stride=(2, 2), gain=2)
    return m, m.file(m.softmax(m.dense(m.pool("AVERAGE", x, (2, 2), (1, 1)), 10, gain=2)))


def test_the_guide_gives_tflite_micros_class_on_the_board(invoke, board, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    m, contents = network()
    (tmp_path / "model.tflite").write_bytes(contents)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    install, command, *builds = re.search(r"```sh\n(.*?)```", GUIDE, re.DOTALL)[1].replace("\\\n", "").splitlines()
    assert install == "pip install '.[tflite]'"
    status, output, figures = invoke(*command.split()[1:])
    assert (status, output) == (0, "")
    for line in builds:
        board.output_of(tmp_path, *line.split())
    assert re.search(r"```c\n(.*?)```", GUIDE, re.DOTALL)[1] == (EXAMPLES / "microcontroller/classify.c").read_text()

    (x,) = m.arguments()
    (expected,) = interpreted(contents, [x])
    assert len(set(expected.flat)) > 5, "a saturated softmax would hide errors"
    run = board.on_board(tmp_path, [x, np.zeros_like(expected)])
    assert run.status == 0 and np.array_equal(run.arrays[1], expected)
    assert "smlad" in board.output_of(tmp_path, "arm-none-eabi-objdump", "-d", "model.o")
    assert set(board.output_of(tmp_path, "arm-none-eabi-nm", "-uj", "model.o").split()) <= {"memcpy", "memset"}

    workspace = int(re.search(r"MODEL_WORKSPACE_SIZE (\d+)", (tmp_path / "model.h").read_text())[1])
    assert f"total RAM: {workspace + x.size + expected.size:,} bytes" in figures
    sections = dict(
        re.findall(r"(?m)^(\.\w+) +(\d+)", board.output_of(tmp_path, "arm-none-eabi-size", "-A", "model.o"))
    )
    constants = int(re.search(r"constants: ([\d,]+)", figures)[1].replace(",", ""))
    assert (sections[".data"], sections[".bss"]) == ("0", "0") and 0 <= int(sections[".rodata"]) - constants < 64

    features = ", ".join(map(str, (x.ravel().astype(int) - m.inputs[0].zero) * m.inputs[0].scale))
    (tmp_path / "main.c").write_text(f"""#include <stdio.h>\n#include "examples/microcontroller/classify.c"
        int main(void) {{ float p, x[] = {{{features}}}; int best = classify(x, &p); printf("%d %f", best, p); }}""")
    subprocess.run(["cc", "-I.", "main.c", "model.c", "-lm", "-o", "main"], check=True)
    assert board.output_of(tmp_path, "./main") == f"{expected.argmax()} {(int(expected.max()) + 128) / 256:f}"


def test_the_benchmark_finds_a_model_right_below_the_arena_and_in_its_input(board, tmp_path, monkeypatch, capsys):
    m = Model()
    first = m.conv(image := m.input(1, 48, 48, 3), 8, stride=(2, 2), activation=RELU)
    last = m.conv(m.conv(first, 16, (1, 1), gain=2), 16, stride=(2, 2), depthwise=True)
    (tmp_path / "a|b.tflite").write_bytes(m.file(m.conv(last, 1, (1, 1))))
    monkeypatch.setattr(
        sys, "argv", re.search(r"python (benchmarks/micro.*)", GUIDE)[1].replace("models", str(tmp_path)).split()
    )
    assert board.main() == 0
    rows = [row.replace(",", "").split(" | ") for row in capsys.readouterr().out.splitlines()[2:]]
    (arena, default, fast), (_, peak, slow) = ((int(row[1]), int(row[3]), float(row[5])) for row in rows)
    assert default <= arena and peak < np.prod(image.shape) + np.prod(first.shape) / 2 and slow < 1.75 * fast
