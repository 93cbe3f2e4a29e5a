"""From a tensor program to a C program, by the manual's recipe."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from device_support import attention, numbers
from support import EXAMPLES, ROOT, function, main

from bufferize import BufferizeError, Options, bufferize
from bufferize.testing import evaluate

RECIPES = re.findall(r"```sh\n(bufferize.*?)```", (ROOT / "docs/c.md").read_text(), re.DOTALL)
LOWERING = re.search(r"mlir-opt-22.*?-o step\.o", RECIPES[1], re.DOTALL)[0]
# The linker sends the calls of the program and the model here, and leaves those inside the C library alone.
POISONED = ("malloc", "calloc", "realloc", "aligned_alloc", "free")
POISON = "".join(f"void __wrap_{name}(void) {{ abort(); }}\n" for name in POISONED)


def shell(folder, script):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=os.environ | path, capture_output=True, text=True)  # fmt: skip
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(params=["C", "LLVM"])
def in_c(invoke, tmp_path, request):
    """Gives the numbers that the body of a C `main` prints."""

    def run(source, body, *flags, **arrays):
        outputs = ("--emit-header", tmp_path / "model.h", "-o", tmp_path / "step.mlir")
        outputs += ("--emit-c", tmp_path / "step.c") * (request.param == "C")
        lowering = (
            "cc -std=c99 -Wall -Wextra -Werror -fno-stack-protector -c step.c" if request.param == "C" else LOWERING
        )
        assert invoke("--strict", "--budget=1", *outputs, *flags, stdin=source.encode()) == (0, "", "")
        data = "".join(f"float {name}[] = {{{', '.join(map(str, a.flat))}}};\n" for name, a in arrays.items())
        (tmp_path / "main.c").write_text(f"""
            #include <stdio.h>
            #include <stdlib.h>
            #include "model.h"
            {POISON}{data}
            _Alignas(MODEL_WORKSPACE_ALIGNMENT) char workspace[MODEL_WORKSPACE_SIZE + 1];
            void show(const float *y, int n) {{ for (int i = 0; i < n; i++) printf("%.9g ", y[i]); }}
            int main(void) {{ {body} }}""")
        imports = shell(tmp_path, f"{lowering}\nnm -uj step.o").split()
        assert set(imports) <= {"memcpy", "memmove", "memset", "erff", "expf"}
        wraps = ",".join(f"--wrap={name}" for name in POISONED)
        build = f"cc -std=c11 -Wall -Wextra -pedantic -Werror main.c step.o -lm -Wl,{wraps} -o main && ./main"
        return np.array(shell(tmp_path, build).split(), np.float32)

    return run


@pytest.mark.parametrize("recipe", RECIPES, ids=["C", "LLVM"])
def test_the_manuals_recipe_gives_numpys_values(tmp_path, recipe):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    printed = np.array(shell(tmp_path, recipe).split(), float).reshape(3, 4)
    x, w, state = (np.arange(128).reshape(32, 4) % 7 - 3) / 4, (np.arange(16).reshape(4, 4) % 5 - 2) / 8, np.zeros(4)
    for rows, found in zip((2, 8, 32), printed, strict=True):
        state = state + (np.vectorize(math.erf)(x[:rows] @ w + state) @ w).sum(0)
        np.testing.assert_allclose(found, state, atol=1e-4)
    assert (
        re.search(r"```c\n(.*?);\n```", (ROOT / "docs/c.md").read_text(), re.DOTALL)[1]
        in (tmp_path / "step.h").read_text()
    )


def test_the_memory_page_runs(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    page = (ROOT / "docs/memory.md").read_text()
    shell(tmp_path, re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("--stats", "--budget=1"))
    assert 0 < int(re.search(r"memref<(\d+)xi8, 1>", (tmp_path / "cnn.memref.mlir").read_text())[1]) <= 16384
    assert "at most 128" in bufferize(re.search(r"```mlir\n(.*?)```", page, re.DOTALL)[1]).output


def test_a_static_model_runs_without_malloc(in_c):
    x, w = numbers((5, 8), (8, 8))
    body = "float y[MODEL_OUT0_ELEMENTS]; if (model_run(x, w, y, workspace)) return 1; show(y, MODEL_OUT0_ELEMENTS);"
    np.testing.assert_allclose(in_c(attention(5), body, x=x, w=w), evaluate(attention(5), [x, w])[0].ravel(), atol=1e-6)


def test_a_bounded_model_runs_without_malloc_and_refuses_more(in_c):
    x, w = numbers((7, 8), (8, 8))
    body = """
        float y[MODEL_OUT0_MAX_ELEMENTS];
        for (int n = 0; n <= MODEL_ARG0_DIM0_MAX; n++) { if (model_run(x, n, w, y, workspace)) return 1; show(y, 8 * n); }
        return model_run(x, 8, w, y, workspace) != 1 || model_run(x, 7, w, y, workspace + 1) != 2;"""
    expected = np.concatenate([evaluate(attention(), [x[:n], w])[0].ravel() for n in range(1, 8)])
    np.testing.assert_allclose(in_c(attention(), body, "--max-dim=0:0=7", x=x, w=w), expected, atol=1e-6)


@pytest.mark.parametrize("index_bits", [32, 64])
def test_strided_copies_computed_sizes_and_scalars_reach_c(in_c, index_bits):
    kind = "tensor<?x2xf32>"
    source = main(f"""(%x: tensor<4x4xf32>, %n: i32) -> (f32, {kind}, i1)
        %wide = arith.index_cast %n : i32 to index
        %rows = affine.min affine_map<(n) -> (n + 1, 4)>(%wide)
        %y = tensor.extract_slice %x[0, 1] [%rows, 2] [1, 2] : tensor<4x4xf32> to {kind}
        %last = tensor.extract %x[%c3, %c3] : tensor<4x4xf32>
        %is_all = arith.cmpi eq, %rows, %c4 : index
        return %last, %y, %is_all : f32, {kind}, i1""")
    source = f"module attributes {{dlti.dl_spec = #dlti.dl_spec<index = {index_bits}>}} {{ {source} }}"
    body = """
        float y[MODEL_OUT0_MAX_ELEMENTS] = {0}, last; bool is_all;
        if (model_run(x, 2, y, workspace, &last, &is_all)) return 1;
        show(y, 8); printf("%g %d", last, is_all);"""
    assert list(in_c(source, body, x=np.arange(16.0))) == [1, 3, 5, 7, 9, 11, 0, 0, 15, 0]


@pytest.mark.parametrize(
    ("source", "flags", "status", "message"),
    [
        (function('@"a */ b"(%a: !v) -> !v', "return %a : !v"), [], 1, "--entry-name"),
        (main("(%a: !v, %v: vector<2xf32>) -> !v", "return %a : !v"), [], 1, "C cannot pass"),
        (main("(%a: !v) -> !v", "return %a : !v"), ["--boundary-layout=dynamic"], 1, "not a dense array"),
        (main("(%a: !v) -> !v", "return %a : !v"), ["--entry-name=a-b"], 2, "C identifier"),
        (main("(%a: !v) -> !v", "return %a : !v"), ["--entry-name=main"], 2, "another name"),
        (main("(%a: !v) -> !v", "return %a : !v") + "func.func private @model()", [], 1, "is taken"),
    ],
    ids=["name", "vector", "layout", "entry", "main", "taken"],
)
def test_what_c_cannot_call_is_refused_and_nothing_is_written(invoke, tmp_path, source, flags, status, message):
    found, output, errors = invoke("--emit-header", tmp_path / "model.h", *flags, stdin=source.encode())
    assert (found, output, list(tmp_path.iterdir())) == (status, "", []) and message in errors


def test_the_entry_name_renames_main_or_the_only_public_function():
    f, g = (function(f"@{name}(%a: !v) -> !v", "return %a : !v") for name in "fg")
    for source in (f, g + f.replace("@f", "@main")):
        assert "@step(" in (output := bufferize(source, Options(entry_name="step")).output) and "@main" not in output
    with pytest.raises(BufferizeError, match="only one public function"):
        bufferize(f + g, Options(entry_name="step"))
