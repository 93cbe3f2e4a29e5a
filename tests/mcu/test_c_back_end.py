"""`--emit-c` against the memref program, under the undefined-behaviour sanitizer."""

import importlib
import re
import subprocess

import numpy as np
import pytest
from support import ROOT, main

from bufferize import Options, bufferize
from bufferize.testing.c_programs import SANITIZED, c_differences, run_c
from ir_bridge.c import c_source
from ir_bridge.emit.header import interfaces
from ir_bridge.execute import run
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.read import read

GREEDY = Options(strategy="greedy")
QUICK = [*SANITIZED, "-O0"]
CHANCE = np.random.default_rng(0)


def in_c(source, values, flags=QUICK):
    """`source` has its own memrefs. Gives the C text, and what the arguments and the results become."""
    module = read(parse(bufferize(source, Options(freestanding=True)).output, "output"), "output")
    text = c_source(module, entries := interfaces(module, 64))[0]
    return text, run_c(text, entries[0], values, flags)


def test_generated_programs_agree(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    outcomes = [importlib.import_module("fuzz_c").outcome(0, number, 5) for number in range(10)]
    assert [problem for _, problem in outcomes if problem] == [] and outcomes.count(("agree", "")) >= 4


def pairwise(kind, result, lines, edges):
    """A function that stores `%r` of each line for each pair of edges as `%a` and `%b`, and its arguments."""
    a, b = (grid.ravel() for grid in np.meshgrid(edges, edges))
    given, made = f"memref<{a.size}x{kind}>", f"memref<{len(lines)}x{a.size}x{result}>"
    steps = "\n".join(
        f"scf.execute_region {{ {line}\n memref.store %r, %out[%c{n}, %i] : {made}\n scf.yield }}"
        for n, line in enumerate(lines)
    )
    body = f"%a = memref.load %x[%i] : {given}\n %b = memref.load %y[%i] : {given}\n {steps}"
    source = main(f"(%x: {given}, %y: {given}, %out: {made})", f"scf.for %i = %c0 to %c{a.size} step %c1 {{ {body} }}", "return")  # fmt: skip
    return source, [a, b, np.zeros((len(lines), a.size), edges.dtype)]


def assert_as_in_llvm(source, values):
    kind = re.search(r"%out: (\S+)\)", source)[1]
    returning = source.replace(f"{kind}) {{", f"{kind}) -> {kind} {{", 1).replace("return", f"return %out : {kind}")
    np.testing.assert_array_equal(in_c(source, values)[1][-1], run(returning, values)[0])


@pytest.mark.parametrize("width", [8, 64])
def test_integers_wrap_as_llvms_do(width):
    t, limits = f"i{width}", np.iinfo(f"int{width}")
    one = f"%one = arith.constant 1 : {t}\n %seven = arith.constant 7 : {t}\n %s = arith.andi %b, %seven : {t}\n %d = arith.addi %s, %one : {t}\n"  # fmt: skip
    lines = [f"%r = arith.{name} %a, %b : {t}" for name in ("addi", "subi", "muli", "xori", "minsi", "maxui")]
    lines += [f"{one} %r = arith.{name} %a, %s : {t}" for name in ("shli", "shrsi", "shrui")]
    lines += [
        f"{one} %r = arith.{name} %a, %d : {t}" for name in ("divsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
    ]
    lines += [f"%r = math.{name} %a : {t}" for name in ("absi", "ctlz", "cttz", "ctpop")]
    lines += [f"%low, %r = arith.mul{sign}i_extended %a, %b : {t}" for sign in "su"]
    lines += [
        f"%p = arith.cmpi {name}, %a, %b : {t}\n %r = arith.extsi %p : i1 to {t}"
        for name in ("sle", "ule", "ugt", "uge")
    ]
    narrow = f"%p = arith.trunci %a : {t} to i5\n %q = arith.muli %p, %p : i5\n"
    lines += [f"{narrow} %r = arith.ext{sign}i %q : i5 to {t}" for sign in "su"]
    edges = np.array([limits.min, limits.min + 1, -7, -1, 0, 1, 6, 19, limits.max], limits.dtype)
    assert_as_in_llvm(*pairwise(t, t, lines, edges))


def test_the_index_dialect_gives_what_llvm_does():
    cast = "%p = index.casts %a : i32 to index\n %q = index.castu %b : i32 to index\n %k = index.constant 5\n"
    steps = [f"%s = index.{name} %p, %q" for name in ("add", "mul", "maxs", "minu", "xor")]
    steps += [f"%s = index.{name} %p, %k" for name in ("ceildivs", "floordivs", "remu", "shrs")]
    lines = [f"{cast} {step}\n %r = index.casts %s : index to i32" for step in steps]
    lines += [f"{cast} %s = index.cmp {name}(%p, %q)\n %r = arith.extui %s : i1 to i32" for name in ("slt", "ult")]
    assert_as_in_llvm(*pairwise("i32", "i32", lines, np.array([-9, 0, 3, 2**31 - 1], np.int32)))


def test_vector_ops_give_what_llvms_do():
    v, m, row = "vector<4xf32>", "vector<4x4xf32>", "memref<4x4xf32>"
    maps = "[affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>]"
    lines = [
        f'vector.contract {{indexing_maps = {maps}, iterator_types = ["parallel", "reduction"]}} %m, %a, %b : {m}, {v} into {v}',
        f"vector.multi_reduction <mul>, %t, %a [1] : {m} to {v}",
        f"vector.mask %mask {{ vector.multi_reduction <add>, %m, %a [0] : {m} to {v} }} : vector<4x4xi1> -> {v}",
        f"vector.fma %a, %b, %a : {v}",
        f"vector.shuffle %a, %b [7, 0, 2, 5] : {v}, {v}",
        f"vector.insert %most, %a[%i] : f32 into {v}",
        f"vector.extract %outer[2] : {v} from {m}",
        f"vector.insert_strided_slice %half, %b {{offsets = [2], strides = [1]}} : vector<2xf32> into {v}",
        f"vector.maskedload %x[%c2, %c1], %some, %b : {row}, vector<4xi1>, {v} into {v}",
        f"vector.gather %x[%c1, %c0][%steps], %some, %a : {row}, vector<4xindex>, vector<4xi1>, {v} into {v}",
    ]
    made = f"memref<{len(lines)}x4xf32>"
    source = main(
        f"""(%x: {row}, %i: index, %out: {made})
        %m = vector.transfer_read %x[%c0, %c0], %f0 : {row}, {m}
        %t = vector.transpose %m, [1, 0] : {m} to {m}
        %a = vector.load %x[%c1, %c0] : {row}, {v}
        %b = vector.extract %t[3] : {v} from {m}
        %most = vector.reduction <maximumf>, %b : {v} into f32
        %outer = vector.outerproduct %a, %b, %m : {v}, {v}
        %half = vector.extract_strided_slice %a {{offsets = [1], sizes = [2], strides = [1]}} : {v} to vector<2xf32>
        %mask = vector.create_mask %i, %c3 : vector<4x4xi1>
        %some = vector.create_mask %i : vector<4xi1>
        %steps = vector.step : vector<4xindex>""",
        *(f"%r{n} = {line}\n vector.store %r{n}, %out[%c{n}, %c0] : {made}, {v}" for n, line in enumerate(lines)),
        "return",
    )
    x = CHANCE.integers(-9, 9, (4, 4)).astype(np.float32)
    assert_as_in_llvm(source, [x, np.array(2), np.zeros((len(lines), 4), np.float32)])


def test_what_mlir_calls_poison_is_not_undefined_in_c():
    lines = [f"%r = arith.{name} %a, %b : i32" for name in ("shli", "shrsi", "divsi", "remsi", "divui")]
    lines += ["%f = arith.bitcast %a : i32 to f32\n %r = arith.fptosi %f : f32 to i32"]
    edges = np.array([-(2**31), -1, 0, 3, 33, 0x4F800000, 0x7FC00000], np.int32)
    _, (a, b, out) = in_c(*pairwise("i32", "i32", lines, edges))
    np.testing.assert_array_equal(out[0, b == 3], a[b == 3] << 3)


def test_small_floats_round_as_numpys_do():
    lines = [f"%r = arith.{name}f %a, %b : f16" for name in ("add", "mul", "div", "maximum")]
    edges = np.array(
        [0, 6e-8, -3e-7, 6.1e-5, 0.333, 1, -1.5, 2049, 65504, np.inf, np.nan, *CHANCE.normal(size=9)], np.float16
    )
    _, (a, b, out) = in_c(*pairwise("f16", "f16", lines, edges))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, [a + b, a * b, a / b, np.maximum(a, b)])


def test_the_exponential_for_newlib_is_the_nearest_float():
    x = np.float32([*CHANCE.uniform(-87, 87, 2000), *CHANCE.normal(size=2000), 0, 1e-30, -1e-9, -200, 200, np.nan])
    source = main(f"""(%x: memref<{x.size}xf32>)
        linalg.exp ins(%x : memref<{x.size}xf32>) outs(%x : memref<{x.size}xf32>)
        return""")
    _, (found,) = in_c(source, [x.copy()], [*QUICK, "-D__NEWLIB__"])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found, np.exp(x.astype(np.float64)).astype(np.float32))


def test_floats_are_not_contracted():
    lines = ["%p = arith.mulf %a, %a : f32\n %r = arith.subf %p, %b : f32"]
    text, (a, b, out) = in_c(*pairwise("f32", "f32", lines, CHANCE.normal(size=4).astype(np.float32)))
    np.testing.assert_array_equal(out[0], a * a - b)
    command = "arm-none-eabi-gcc -O2 -mcpu=cortex-m4 -mfloat-abi=hard -xc -S -o - -".split()  # noqa: SIM905
    assembly = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert "vmul" in assembly or "vnml" in assembly
    assert not re.search("vfn?m[as]", assembly)


def test_sums_of_any_shape_transfers_and_constants():
    weights = CHANCE.integers(-128, 128, (6, 1100), np.int8)
    source = main(f"""(%x: tensor<3x1100xi8>, %m: tensor<?x7xf32>, %i: index) -> (tensor<3x6xi32>, tensor<?x?xf32>, tensor<?x7xf32>, tensor<2xcomplex<f32>>)
        %w = arith.constant dense<"0x{weights.tobytes().hex()}"> : tensor<6x1100xi8>
        %start = arith.constant dense<2147483000> : tensor<3x6xi32>
        %dots = scf.for %j = %c0 to %c6 step %c3 iter_args(%all = %start) -> tensor<3x6xi32> {{
          %some = tensor.extract_slice %w[%j, 0] [3, 1100] [1, 1] : tensor<6x1100xi8> to tensor<3x1100xi8>
          %old = tensor.extract_slice %all[0, %j] [3, 3] [1, 1] : tensor<3x6xi32> to tensor<3x3xi32>
          %new = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
            ins(%x, %some : tensor<3x1100xi8>, tensor<3x1100xi8>) outs(%old : tensor<3x3xi32>) -> tensor<3x3xi32>
          %next = tensor.insert_slice %new into %all[0, %j] [3, 3] [1, 1] : tensor<3x3xi32> into tensor<3x6xi32>
          scf.yield %next : tensor<3x6xi32>
        }}
        %n = tensor.dim %m, %c0 : tensor<?x7xf32>
        %empty = tensor.empty(%n, %n) : tensor<?x?xf32>
        %ones = linalg.fill ins(%f1 : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
        %gram = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
          ins(%m, %m : tensor<?x7xf32>, tensor<?x7xf32>) outs(%ones : tensor<?x?xf32>) -> tensor<?x?xf32>
        %mask = vector.create_mask %c2, %i : vector<3x4xi1>
        %v = vector.transfer_read %m[%c1, %c5], %f2, %mask {{permutation_map = affine_map<(a, b) -> (b, a)>}} : tensor<?x7xf32>, vector<4x3xf32>
        %patched = vector.transfer_write %v, %m[%c9, %i] : vector<4x3xf32>, tensor<?x7xf32>
        %z = arith.constant dense<[(1.5, -0.0), (0x7F800000, 1.0e-45)]> : tensor<2xcomplex<f32>>
        return %dots, %gram, %patched, %z : tensor<3x6xi32>, tensor<?x?xf32>, tensor<?x7xf32>, tensor<2xcomplex<f32>>""")
    x = np.stack([weights[1], ~weights[4], CHANCE.integers(-128, 128, 1100, np.int8)])  # Their sums need over 24 bits.
    x[0] = np.where(x[0] < 0, -128, 127)
    assert c_differences(source, [x, CHANCE.normal(size=(11, 7)).astype(np.float32), 3], GREEDY, QUICK) == []


def test_branches_recursion_globals_and_external_functions():
    source = """
        memref.global "private" @calls : memref<i32> = dense<40>
        func.func private @fdim(f64, f64) -> f64
        func.func private @gcd(%a: i32, %b: i32) -> i32 {
          %count = memref.get_global @calls : memref<i32>
          %one = arith.constant 1 : i32
          %old = memref.load %count[] : memref<i32>
          %new = arith.addi %old, %one : i32
          memref.store %new, %count[] : memref<i32>
          cf.switch %b : i32, [default: ^more, 0: ^done(%a : i32)]
        ^done(%result: i32):
          return %result : i32
        ^more:
          %rest = arith.remui %a, %b : i32
          %inner = func.call @gcd(%b, %rest) : (i32, i32) -> i32
          cf.br ^done(%inner : i32)
        }
        func.func @main(%a: i32, %b: i32, %x: f64, %y: f64) -> (i32, i32, f64) {
          %gcd = func.call @gcd(%a, %b) : (i32, i32) -> i32
          %count = memref.get_global @calls : memref<i32>
          %calls = memref.load %count[] : memref<i32>
          %difference = func.call @fdim(%x, %y) : (f64, f64) -> f64
          return %gcd, %calls, %difference : i32, i32, f64
        }"""
    values = [np.array(value) for value in (np.int32(84), np.int32(36), 5.0, 1.5, np.int32(0), np.int32(0), 0.0)]
    assert in_c(source, values)[1][4:] == [12, 43, 3.5]


def test_resources_are_constants(invoke):
    source = main(
        "() -> tensor<2xf32>", "%w = arith.constant dense_resource<w> : tensor<2xf32>", "return %w : tensor<2xf32>"
    )
    blob = '{-# dialect_resources: { builtin: { w: "0x040000000000803F000000C0" } } #-}'
    assert "0x3f800000,0xc0000000" in invoke("--emit-c", "-", stdin=(source + blob).encode())[1]
    status, _, errors = invoke("--emit-c", "-", stdin=source.encode())
    assert status == 1 and "lacks the contents" in errors


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 1, "<stdin>:2:8: error: cannot write 'arith.extsi' in C: C99 has nothing like i128"),
        (["--emit-header=m.c"], 2, "--emit-c needs a file of its own"),
        (["-o", "m.c"], 2, "--emit-c needs a file of its own"),
    ],
)
def test_a_refusal_writes_nothing(invoke, tmp_path, monkeypatch, flags, status, message):
    monkeypatch.chdir(tmp_path)
    source = main("(%a: i64) -> f32", "  %w = arith.extsi %a : i64 to i128", "%s = arith.muli %w, %w : i128", "%r = arith.sitofp %s : i128 to f32", "return %r : f32")  # fmt: skip
    found, output, errors = invoke("--emit-c=m.c", *flags, stdin=source.encode())
    assert (found, output, list(tmp_path.iterdir())) == (status, "", []) and message in errors


@pytest.mark.parametrize("extend", ["extsi", "extui"])
def test_zero_points_join_the_weights(extend):
    weights = CHANCE.integers(-100, 100, (2, 2, 303, 5), np.int8)
    x, w, y = "tensor<3x2x303xi8>", "tensor<2x2x303x5xi8>", "tensor<2x2x5xi32>"
    maps = ", ".join(f"affine_map<(p, g, f, r, k) -> ({own})>" for own in ("p + r, g, k", "r, g, k, f", "p, g, f"))
    source = main(f"""(%x: {x}, %y: {y}) -> {y}
        %w = arith.constant dense<"0x{weights.tobytes().hex()}"> : {w}
        %p = arith.constant 77 : i32
        %q = arith.constant -9 : i32
        %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]}}
            ins(%x, %w : {x}, {w}) outs(%y : {y}) {{
          ^bb0(%a: i8, %b: i8, %total: i32):
            %wide_a = arith.{extend} %a : i8 to i32
            %wide_b = arith.extsi %b : i8 to i32
            %real_a = arith.subi %wide_a, %p : i32
            %real_b = arith.subi %wide_b, %q : i32
            %product = arith.muli %real_b, %real_a : i32
            %sum = arith.addi %product, %total : i32
            linalg.yield %sum : i32
        }} -> {y}
        return %r : {y}""")
    arguments = [CHANCE.integers(-128, 128, (3, 2, 303), np.int8), CHANCE.integers(0, 99, (2, 2, 5), np.int32)]
    assert c_differences(source, arguments, GREEDY, QUICK) == []
    module = read(parse(bufferize(source, Options(freestanding=True, results_to_out_params=True)).output, "x"), "x")
    assert "bz_products" in c_source(module, interfaces(module, 64))[0]
