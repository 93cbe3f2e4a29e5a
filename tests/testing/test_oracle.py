"""Ops for which MLIR's own bufferizer is no reference, against values worked out on paper."""

import numpy as np
import pytest

from bufferize.testing import CannotRun, evaluate

T = "tensor<2x2xi32>"
CASES = {
    "diagonal": (
        f"""linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}}
          ins(%row : tensor<2xi32>) outs(%a : {T}) {{ ^bb0(%x: i32, %y: i32): linalg.yield %x : i32 }} -> {T}""",
        [[8, 2], [3, 9]],
    ),
    "map reads its init": (
        f"linalg.map ins(%a : {T}) outs(%a : {T}) (%x: i32, %y: i32) {{ %s = arith.muli %x, %y : i32\n linalg.yield %s : i32 }}",
        [[1, 4], [9, 16]],
    ),
    "masked write of one row": (
        f"vector.transfer_write %v, %a[%c1, %c0], %mask : vector<2xi32>, {T}",
        [[1, 2], [5, 4]],
    ),
    "write that leaves the tensor": (f"vector.transfer_write %v, %a[%c0, %c1] : vector<2xi32>, {T}", [[1, 5], [3, 4]]),
    "write of a column": (
        f"vector.transfer_write %v, %a[%c0, %c0] {{permutation_map = affine_map<(i, j) -> (i)>}} : vector<2xi32>, {T}",
        [[5, 2], [6, 4]],
    ),
    "affine loop": (
        f"""affine.for %i = 0 to 2 iter_args(%t = %a) -> {T} {{
          %x = tensor.extract %a[%c0, %i] : {T}
          %u = tensor.insert %x into %t[%i, %c1] : {T}
          affine.yield %u : {T} }}""",
        [[1, 1], [3, 2]],
    ),
}


def program(body, result=T):
    return f"""func.func @main(%a: {T}) -> {result} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %row = arith.constant dense<[8, 9]> : tensor<2xi32>
      %v = arith.constant dense<[5, 6]> : vector<2xi32>
      %mask = vector.create_mask %c1 : vector<2xi1>
      {body}
      return %r : {result}
    }}"""


MATRIX = np.array([[1, 2], [3, 4]])


@pytest.mark.parametrize(("op", "expected"), CASES.values(), ids=CASES)
def test_value(op, expected):
    assert evaluate(program(f"%r = {op}"), [MATRIX])[0].tolist() == expected


def test_pack_pads_and_unpack_undoes_it():
    packed, tiling = "tensor<1x2x3xi32>", "outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [3]"
    pack = f"""%seven = arith.constant 7 : i32
      %e = tensor.empty() : {packed}
      %p = linalg.pack %a padding_value(%seven : i32) {tiling} into %e : {T} -> {packed}"""
    assert evaluate(program(pack.replace("%p =", "%r ="), packed), [MATRIX])[0].tolist() == [[[1, 2, 7], [3, 4, 7]]]
    unpack = f"%f = tensor.empty() : {T}\n %r = linalg.unpack %p {tiling} into %f : {packed} -> {T}"
    assert evaluate(program(f"{pack}\n{unpack}"), [MATRIX])[0].tolist() == MATRIX.tolist()


def test_undefined_program_has_no_value():
    with pytest.raises(CannotRun, match="out-of-bounds"):
        evaluate(
            program("%c2 = arith.addi %c1, %c1 : index\n %r = tensor.extract %row[%c2] : tensor<2xi32>", "i32"),
            [MATRIX],
        )
