"""What a header promises a C caller: its own names, whole registers, and no write outside a result."""

import re
import signal
import subprocess

import pytest
from support import function, main

from bufferize import Options, bufferize

PLAIN = "(%a: !v) -> !v", "%r = math.tanh %a : !v", "return %r : !v"


def named(name):
    return function(f"{name}{PLAIN[0]}", *PLAIN[1:])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (named("@f") + named("@F"), "'f' needs the name F_ARG0_RANK too"),
        (named("@Step") + named("@stEP"), "'Step' needs the name STEP_ARG0_RANK too"),
        *((named(f"@{name}"), f"the C library has the name '{name}'") for name in ("tanhf", "memcpy", "__aeabi_idiv")),
        (named("@f") + "memref.global @expf : memref<i32> = dense<1>", "the C library has the name 'expf'"),
    ],
    ids=range(6),
)
def test_a_name_that_is_taken_is_refused(invoke, tmp_path, source, message):
    status, output, errors = invoke("--emit-header", tmp_path / "m.h", "--strategy=greedy", stdin=source.encode())
    assert (status, output, list(tmp_path.iterdir())) == (1, "", []) and message in errors


def test_a_private_function_gives_way_to_the_library():
    helper = function("private @tanhf(%x: f32) -> f32", "%r = math.tanh %x : f32", "return %r : f32")
    source = helper + main("(%x: f32) -> f32", "%r = func.call @tanhf(%x) : (f32) -> f32", "return %r : f32")
    output = bufferize(source, Options(freestanding=True)).output
    assert "@tanhf" not in output and output.count("@own_tanhf") == 2


def test_narrow_integers_reach_c_extended_on_arm():
    kinds = {"i8": "ldrsb", "ui8": "ldrb", "i16": "ldrsh"}
    source = "func.func private @sink(i8)" + "".join(
        function(f"@get_{t}(%x: memref<{t}>) -> {t}", f"%r = memref.load %x[] : memref<{t}>", f"return %r : {t}")
        for t in kinds
    )
    source += function(
        "@put(%x: memref<i8>)", "%r = memref.load %x[] : memref<i8>", "func.call @sink(%r) : (i8) -> ()", "return"
    )
    lowering = "mlir-opt-22 --convert-to-llvm | mlir-translate-22 --mlir-to-llvmir | opt-22 -O2 | llc-22 -mtriple=thumbv7em-none-eabi"
    output = bufferize(source, Options(freestanding=True)).output
    assembly = subprocess.run(lowering, shell=True, input=output, capture_output=True, text=True, check=True).stdout
    for name, load in {**{f"get_{t}": load for t, load in kinds.items()}, "put": "ldrsb"}.items():
        assert re.search(rf"_mlir_ciface_{name}:.*?\b(ldrs?[bh])\b", assembly, re.DOTALL)[1] == load


def test_a_result_of_another_size_traps_before_it_overruns(invoke, tmp_path):
    source = main("""(%x: !v, %n: tensor<1xindex>) -> !d
        %head = arith.negf %x : !v
        %k = tensor.extract %n[%c0] : tensor<1xindex>
        %tail = tensor.extract_slice %x[0] [%k] [1] : !v to !d
        %r = tensor.concat dim(0) %head, %tail : (!v, !d) -> !d
        return %r : !d""")
    assert invoke("--emit-c", tmp_path / "m.c", "--strategy=greedy", stdin=source.encode())[0] == 0
    (tmp_path / "main.c").write_text("""#include <signal.h>\n#include <stdlib.h>\n#include "m.c"
        static float x[16] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, out[64];
        static int64_t n = 12, room, workspace[16];
        static void trapped(int number) { for (int i = room; i < 64; i++) if (out[i]) _Exit(99); _Exit(number); }
        int main(int count, char **words) {
          signal(SIGILL, trapped), signal(SIGTRAP, trapped), room = atoi(words[1]);
          return model_run(x, &n, out, room, workspace) || out[15] != -1 || out[27] != 1;
        }""")
    subprocess.run(["cc", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    right, *wrong = (subprocess.run(["./main", str(room)], cwd=tmp_path).returncode for room in (28, 4, 20, 27, 29))
    assert right == 0 and set(wrong) <= {signal.SIGILL, signal.SIGTRAP}
