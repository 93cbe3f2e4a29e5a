"""Programs as an exporter writes them, and a way to call a function whose caller passes all memory."""

import re

import numpy as np
from support import main

from bufferize.testing import evaluate
from ir_bridge.execute import monitor


def attention(rows="?"):
    """Its sizes go through the casts, guards and divisions with which PyTorch spells a reshape."""
    x, flat, square = f"tensor<{rows}x8xf32>", "tensor<?x4xf32>", "tensor<?x?xf32>"
    return main(f"""(%x: {x}, %w: tensor<8x8xf32>) -> {x}
        %n = tensor.dim %x, %c0 : {x}
        %wide = arith.index_cast %n : index to i64
        %zero = arith.constant 0 : i64
        %four = arith.constant 4 : i64
        %eight = arith.constant 8 : i64
        %inferred = arith.cmpi slt, %wide, %zero : i64
        %count = arith.muli %wide, %eight : i64
        %quotient = arith.divsi %count, %four : i64
        %chosen = arith.select %inferred, %eight, %quotient : i64
        %m = arith.index_cast %chosen : i64 to index
        %fits = arith.cmpi sge, %wide, %zero : i64
        cf.assert %fits, "negative size"
        %e = tensor.empty({"%n" * (rows == "?")}) : {x}
        %z = linalg.fill ins(%f0 : f32) outs(%e : {x}) -> {x}
        %q = linalg.matmul ins(%x, %w : {x}, tensor<8x8xf32>) outs(%z : {x}) -> {x}
        %shape = tensor.from_elements %chosen, %four : tensor<2xi64>
        %heads = tensor.reshape %q(%shape) : ({x}, tensor<2xi64>) -> {flat}
        %et = tensor.empty(%m) : tensor<4x?xf32>
        %t = linalg.transpose ins(%heads : {flat}) outs(%et : tensor<4x?xf32>) permutation = [1, 0]
        %es = tensor.empty(%m, %m) : {square}
        %zs = linalg.fill ins(%f0 : f32) outs(%es : {square}) -> {square}
        %scores = linalg.matmul ins(%heads, %t : {flat}, tensor<4x?xf32>) outs(%zs : {square}) -> {square}
        %weights = math.erf %scores : {square}
        %ev = tensor.empty(%m) : {flat}
        %zv = linalg.fill ins(%f0 : f32) outs(%ev : {flat}) -> {flat}
        %mixed = linalg.matmul ins(%weights, %heads : {square}, {flat}) outs(%zv : {flat}) -> {flat}
        %back = tensor.from_elements %wide, %eight : tensor<2xi64>
        %joined = tensor.reshape %mixed(%back) : ({flat}, tensor<2xi64>) -> {x}
        %y = linalg.matmul ins(%joined, %w : {x}, tensor<8x8xf32>) outs(%z : {x}) -> {x}
        return %y : {x}""")


def product(name, a, b, kind, sizes="", space=""):
    """`%name` is a new matrix."""
    empty = f"bufferization.alloc_tensor({sizes}) {space}" if space else f"tensor.empty({sizes})"
    return f"""
        %{name}_e = {empty} : {kind}
        %{name}_z = linalg.fill ins(%f0 : f32) outs(%{name}_e : {kind}) -> {kind}
        %{name} = linalg.matmul ins(%{a}, %{b} : {kind}, {kind}) outs(%{name}_z : {kind}) -> {kind}"""


def numbers(*shapes):
    chance = np.random.default_rng(0)
    return [chance.uniform(-0.5, 0.5, shape).astype(np.float32) for shape in shapes]


def workspaces(output):
    return [np.zeros(int(n), np.int8) for n in re.findall(r"memref<(\d+)xi8[^>]*> \{bufferize.workspace", output)]


def call_with_memory(source, output, arguments):
    """The report of a call that allocates nothing, and leaves the oracle's values in its out parameters."""
    expected = evaluate(source, arguments)
    report = monitor(output, [*arguments, *(np.zeros(e.shape, e.dtype) for e in expected), *workspaces(output)])
    assert (report.faults, report.allocations) == ([], 0) and report.finished
    for found, wanted in zip(report.arguments[len(arguments) :], expected, strict=False):
        np.testing.assert_array_equal(found, wanted)
    return report
