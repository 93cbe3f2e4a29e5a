"""Every op of the bundled linalg gives in tiles what it gives whole, or else stays whole."""

import os
import random
from itertools import product

import pytest
from support import checked
from torch_mlir.dialects import _linalg_ops_gen
from torch_mlir.dialects.linalg.opdsl.lang.dsl import DefinedOpCallable
from torch_mlir.dialects.linalg.opdsl.ops import core_named_ops

from ir_bridge.ir.ops import walk
from ir_bridge.mlir.parse import parse
from ir_bridge.mlir.read import MAPS, read

DEFINED = {one.op_name: one.op_def for one in vars(core_named_ops).values() if isinstance(one, DefinedOpCallable)}
NAMES = {getattr(one, "OPERATION_NAME", "linalg.yield")[7:] for one in vars(_linalg_ops_gen).values()}
NAMES -= {"index", "yield"}
MAP = "affine_map<(i, j, k) -> ({})>".format
INDEXED = """{indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
  iterator_types = ["parallel", "parallel"]} INS OUTS { ^bb0(%a: f32, %b: f32):
  %i = linalg.index 0 : index   %j = linalg.index 1 : index   %k = arith.muli %i, %j : index
  %n = arith.index_cast %k : index to i32   %f = arith.sitofp %n : i32 to f32   %s = arith.addf %a, %f : f32
  linalg.yield %s : f32 } -> TYPE"""
TILED = "inner_dims_pos = [0, 1] inner_tiles = [2, 2] into %INIT : SOURCE -> TYPE"
WINOGRAD = "fmr(F_2_3) INS OUTS -> TYPE"
# The shapes of the operands, and the text after the name.
SPELLED = {
    "matmul": ("4x3 3x4 4x4", "INS OUTS -> TYPE"),
    "batch_matmul": ("4x4x3 4x3x4 4x4x4", "INS OUTS -> TYPE"),
    "batch_reduce_matmul": ("2x4x3 2x3x4 4x4", "INS OUTS -> TYPE"),
    "contract": ("3x4 4x3 4x4", f"indexing_maps = [{MAP('k, i')}, {MAP('j, k')}, {MAP('i, j')}] INS OUTS -> TYPE"),
    "elementwise": ("4x4 4x4 4x4", "kind=#linalg.elementwise_kind<sub> INS OUTS -> TYPE"),
    "generic": ("4x4 4x4", INDEXED),
    "map": ("4x4 4x4", "{ math.absf } INS OUTS"),
    "reduce": ("4x3x4 4x4", "{ arith.addf } INS OUTS dimensions = [1]"),
    "broadcast": ("4 4x4", "INS OUTS dimensions = [0]"),
    "transpose": ("4x6 6x4", "INS OUTS permutation = [1, 0]"),
    "softmax": ("4x4 4x4", "dimension(1) INS OUTS -> TYPE"),
    "pack": ("8x8 4x4x2x2", f"%FIRST {TILED}"),
    "unpack": ("2x2x2x2 4x4", f"%FIRST {TILED}"),
    "winograd_filter_transform": ("2x3x3x2 4x4x2x2", WINOGRAD),
    "winograd_input_transform": ("1x4x4x2 4x4x1x1x1x2", WINOGRAD),
    "winograd_output_transform": ("4x4x1x1x1x2 1x2x2x2", WINOGRAD),
}
UNLOWERED = {name for name in SPELLED if name.startswith("winograd")}  # Nothing can run them, whole or not.


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def spelled(name, kinds, rest, number=""):
    values = [f"%in{number}_{slot}" for slot in range(len(kinds))]
    words = {"INS": f"ins({', '.join(values[:-1])} : {', '.join(kinds[:-1])})", "OUTS": f"outs({values[-1]} : TYPE)"}
    words |= {"%FIRST": values[0], "%INIT": values[-1], "SOURCE": kinds[0], "TYPE": kinds[-1]}
    for word, text in words.items():
        rest = rest.replace(word, text)
    return [f"{v}: {kind}" for v, kind in zip(values, kinds, strict=True)], f"%r{number} = linalg.{name} {rest}"


def from_definition(name):
    """With strides of 2, four steps for each loop of a small result, and two for any other."""
    operands = DEFINED[name].registered_operands.values()
    data = [one for one in operands if one.kind.name in ("INPUT_TENSOR", "OUTPUT_TENSOR", "SCALAR")]
    counts = {one.name: len(one.size_exprs) for one in operands if one.kind.name == "INDEX_ATTR"}
    steps = ", ".join(f"{key} = dense<2> : tensor<{count}xi64>" for key, count in counts.items())
    is_integer = "unsigned" in name or "quantized" in name or name.endswith(("_q", "mmt4d"))
    elements = ["i32" if is_integer else "f32"] * len(data)
    elements = {"select": ["i1", "f32", "f32", "f32"], "fill_rng_2d": ["f64", "f64", "i32", "f32"]}.get(name, elements)
    ranks = [None if one.kind.name == "SCALAR" else len(one.size_exprs) or 2 * (name != "dot") for one in data]
    ranks[-1] += name.startswith("depthwise_conv_3d_ndhwc")  # Their definitions leave out the channels.

    def kinds(shapes):
        return [e if rank is None else tensor(s, e) for s, e, rank in zip(shapes, elements, ranks, strict=True)]

    rest = f"{{{steps}}} INS OUTS -> TYPE"
    arguments, op = spelled(name, kinds("?" * (rank or 0) for rank in ranks), rest)
    module = read(parse(f"func.func @f({', '.join(arguments)}) {{ {op}\n return }}", name), name)
    maps = next(op for op in walk(module.op.blocks) if MAPS in op.attributes).attributes[MAPS]
    long = {one.number for one in maps[-1].results if len(maps[-1].results) < 4}

    def highest(expression):
        if expression.kind in ("variable", "constant"):
            return expression.number if expression.kind == "constant" else 3 if expression.number in long else 1
        left, right = map(highest, expression.operands)
        return left + right if expression.kind == "+" else left * right

    return kinds([highest(one) + 1 for one in mapping.results] for mapping in maps), rest


def program(names):
    """Each op's result has one reader, so that a loop which ends there can take the op in."""
    arguments, lines, results = [], [], []
    for number, name in enumerate(names):
        shapes, rest = SPELLED.get(name, ("", ""))
        kinds, rest = ([tensor(s.split("x")) for s in shapes.split()], rest) if rest else from_definition(name)
        own, line = spelled(name, kinds, rest, number)
        twice = f"%s{number} = arith.{'addi' if 'xi32' in kinds[-1] else 'addf'} %r{number}, %r{number} : {kinds[-1]}"
        arguments, lines, results = [*arguments, *own], [*lines, line, twice], [*results, kinds[-1]]
    returned = f"return {', '.join(f'%s{n}' for n in range(len(names)))} : {', '.join(results)}"
    return "\n".join([f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) {{", *lines, returned, "}"])


def pins(source, chance):
    ops = list(walk(read(parse(source, ""), "").op.blocks))[1:]
    for number, op in enumerate(ops):
        if op.name.startswith("arith.add") and op.result.type.text.startswith("tensor") and op.result.tensor.shape:
            shape = op.result.tensor.shape
            axis = chance.choice([axis for axis, size in enumerate(shape) if size > 1])
            yield f"main/{number}/tiles={ops.index(op.operands[0].owner)}..{number}:loop{axis}by{shape[axis] // 2}"


def test_no_op_is_left_out():
    assert {*DEFINED, *SPELLED} == NAMES


@pytest.mark.parametrize(("half", "seed"), list(product((0, 1), range(int(os.environ.get("EXAMPLES_FACTOR", "1"))))))
def test_tiled_against_whole(half, seed):
    names = sorted(NAMES - UNLOWERED)[half::2]
    source = program(names)
    ran = checked(source, pin=list(pins(source, random.Random(seed))), strategy="greedy")
    assert sum(": 2 ops up to" in line for line in ran.statistics.detours) >= len(names) - 8
