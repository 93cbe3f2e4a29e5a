import re
import subprocess

import numpy as np
import pytest

from ir_bridge.execute import monitor, run
from ir_bridge.execute.reader import parse
from ir_bridge.normalize import normalize_memrefs

TILES = "affine_map<(i, j) -> (i floordiv 4, j floordiv 4, i mod 4, j mod 4)>"
LAYOUTS = {
    "tiled": TILES,
    "tiled rows": "affine_map<(i, j) -> (i, j floordiv 4, j mod 4)>",
    "transposed": "affine_map<(i, j) -> (j, i)>",
    "reversed": "affine_map<(i, j) -> (5 - i, j)>",
    "flat tiles": "affine_map<(i, j) -> ((i floordiv 4) * 32 + j * 4 + i mod 4)>",
    "strided": "strided<[8, 1], offset: 2>",
}
SQUARE = np.random.default_rng(0).integers(0, 50, (6, 6), np.int32)


def released_mlir(text, *flags):
    done = subprocess.run(["mlir-opt-22", *flags], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def normalized(text):
    module = parse(text)
    remarks = normalize_memrefs(module, "in.mlir")
    released_mlir(str(module))
    return str(module), remarks


def memref(shape, layout=None):
    return f"memref<{shape}xi32, {layout}>" if layout else f"memref<{shape}xi32>"


def program(body, layout, shape="6x6", helpers=""):
    """The body reads %a and writes %b, both of type !T. Without a layout, this is the reference."""
    sizes = ", ".join(f"%n{axis}" for axis, size in enumerate(shape.split("x")) if size == "?")
    return f"""!T = {memref(shape, layout)}
    !P = {memref(shape)}
    {helpers}
    func.func @main(%in: !P) -> !P {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c5 = arith.constant 5 : index
      %seven = arith.constant 7 : i32
      %n0 = memref.dim %in, %c0 : !P
      %n1 = memref.dim %in, %c1 : !P
      %a = memref.alloc({sizes}) {{alignment = 64}} : !T
      %b = memref.alloca({sizes}) : !T
      memref.copy %in, %a : !P to !T
      memref.copy %a, %b : !T to !T
      {body}
      %out = memref.alloc({sizes}) : !P
      memref.copy %b, %out : !T to !P
      memref.dealloc %a : !T
      return %out : !P
    }}"""


def assert_same_values(body, layout, shape="6x6", helpers=""):
    output, remarks = normalized(program(body, layout, shape, helpers))
    assert remarks == []
    assert not re.search(r"memref<[^>]*, (#map|strided)", output)
    (expected,) = run(program(body, None, shape, helpers), [SQUARE])
    np.testing.assert_equal(run(output, [SQUARE]), [expected])
    assert monitor(output, [SQUARE]).faults == []
    return output


ELEMENTS = """
    %x = memref.load %a[%c5, %c1] : !T
    memref.store %x, %b[%c0, %c5] : !T
    affine.for %i = 0 to 5 {
      %y = affine.load %a[%i + 1, symbol(%c5)] : !T
      affine.store %y, %b[2, %i] : !T
    }"""
STRUCTURED = """
    linalg.fill ins(%seven : i32) outs(%b : !T)
    linalg.matmul ins(%a, %in : !T, !P) outs(%b : !T)
    linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
        ins(%a : !T) outs(%b : !T) {
    ^bb0(%p: i32, %q: i32):
      %row = linalg.index 0 : index
      %r = memref.load %a[%row, %c5] : !T
      %s = arith.muli %p, %r : i32
      %t = arith.addi %s, %q : i32
      linalg.yield %t : i32
    }
    linalg.transpose ins(%in : !P) outs(%a : !T) permutation = [0, 1]
    linalg.map { arith.subi } ins(%a, %b : !T, !T) outs(%b : !T)"""
SHAPE = """
    %rank = memref.rank %a : !T
    scf.for %axis = %c0 to %rank step %c1 {
      %size = memref.dim %a, %axis : !T
      %word = arith.index_cast %size : index to i32
      memref.store %word, %b[%c5, %axis] : !T
    }"""


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_accesses_keep_their_values(layout):
    assert_same_values(ELEMENTS + STRUCTURED + SHAPE, layout)


@pytest.mark.parametrize("shape", ["?x6", "?x?"])
@pytest.mark.parametrize("layout", [TILES, LAYOUTS["tiled rows"]], ids=["tiled", "tiled rows"])
def test_dynamic_sizes(shape, layout):
    assert_same_values(ELEMENTS + STRUCTURED + SHAPE, layout, shape)


def test_linalg_stays_linalg_while_an_operand_gives_each_extent():
    output = assert_same_values("linalg.add ins(%a, %in : !T, !P) outs(%b : !T)", LAYOUTS["transposed"])
    assert "scf.for" not in output
    assert "memref.copy" in output


def test_buffers_pass_through_calls_loops_and_branches():
    helpers = """func.func private @pick(%c: i1, %x: !T, %y: !T) -> !T {
      cf.cond_br %c, ^end(%x : !T), ^other
    ^other:
      %s = arith.select %c, %x, %y : !T
      cf.br ^end(%s : !T)
    ^end(%r: !T):
      return %r : !T
    }"""
    body = """%last:2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%x = %a, %y = %b) -> (!T, !T) {
      %first = arith.cmpi eq, %i, %c0 : index
      %z = scf.if %first -> !T { scf.yield %y : !T } else {
        %picked = func.call @pick(%first, %x, %y) : (i1, !T, !T) -> !T
        scf.yield %picked : !T
      }
      linalg.add ins(%x, %z : !T, !T) outs(%z : !T)
      scf.yield %z, %x : !T, !T
    }
    %w = scf.while (%v = %last#0) : (!T) -> !T {
      %no = arith.constant false
      scf.condition(%no) %v : !T
    } do { ^bb0(%u: !T): scf.yield %u : !T }
    memref.store %seven, %w[%c5, %c5] : !T"""
    assert_same_values(body, TILES, helpers=helpers)


def test_public_argument_arrives_as_tiles():
    kind = memref("6x6", TILES)
    output, _ = normalized(f"""func.func @main(%a: {kind}) -> memref<6x6xi32> {{
      %out = memref.alloc() : memref<6x6xi32>
      memref.copy %a, %out : {kind} to memref<6x6xi32>
      return %out : memref<6x6xi32>
    }}""")
    tiles = np.pad(SQUARE, (0, 2)).reshape(2, 4, 2, 4).transpose(0, 2, 1, 3)
    np.testing.assert_equal(run(output, [tiles]), [SQUARE])


def test_copy_leaves_the_gaps_of_its_target_alone():
    kind = memref("3", "strided<[2]>")
    output, _ = normalized(
        f"func.func @main(%a: {kind}, %b: {kind}) {{ memref.copy %a, %b : {kind} to {kind}\n return }}"
    )
    assert monitor(output, [np.arange(1, 6), np.zeros(5, int)]).arguments[1].tolist() == [1, 0, 3, 0, 5]


def test_signatures_are_those_of_the_released_pass():
    kinds = [memref("6x6", layout) for layout in LAYOUTS.values()]
    kinds += [memref(shape, TILES) for shape in ("?x6", "?x?", "1x3", "0x3")] + [memref("6x6", f"{TILES}, 1")]
    text = "".join(
        f"""func.func private @external{number}({kind}) -> {kind}
        func.func @public{number}(%a: {kind}) -> {kind} {{ return %a : {kind} }}\n"""
        for number, kind in enumerate(kinds)
    )
    output, remarks = normalized(text)
    assert remarks == []
    assert released_mlir(output) == released_mlir(text, "--normalize-memrefs")


def test_one_buffer_stays_whole_and_its_neighbour_changes():
    kind = memref("6x6", TILES)
    output, remarks = normalized(f"""func.func @main(%kept: {kind}, %changed: {kind}) {{
      linalg.copy ins(%kept : {kind}) outs(%changed : {kind})
      call @escape(%kept) : ({kind}) -> ()
      return
    }}
    func.func private @escape(%a: {kind}) {{
      %u = memref.cast %a : {kind} to memref<*xi32>
      return
    }}""")
    assert re.search(r"@main\(%arg0: memref<6x6xi32, #map\d*>, %arg1: memref<2x2x4x4xi32>\)", output)
    (remark,) = remarks
    assert re.fullmatch(
        r"in.mlir:7:12: remark: a memref<6x6.* keeps its layout: 'memref.cast' cannot be remapped", remark
    )


@pytest.mark.parametrize(
    ("kind", "body", "reason"),
    [
        (memref("?x6", TILES), "%n = memref.dim %a, %c0 : !T", "needs a size"),
        (memref("?x6", TILES), "linalg.fill ins(%x : i32) outs(%a : !T)", "needs a size"),
        (memref("6x6", TILES), "%f = func.constant @main : (!T, index, i32) -> ()", "used as a value"),
        (memref("8", "affine_map<(i)[s] -> (i + s)>"), "", "known only at run time"),
        (memref("8", "affine_map<(i) -> (i - 2)>"), "", "negative index"),
        (memref("?x5", "affine_map<(i, j) -> (i * 8 + j)>"), "", "no shape follows"),
    ],
)
def test_obstacle_leaves_the_program_unchanged(kind, body, reason):
    text = f"!T = {kind}\nfunc.func @main(%a: !T, %c0: index, %x: i32) {{ {body}\n return }}"
    output, (remark,) = normalized(text)
    assert output == str(parse(text))
    assert reason in remark


def test_views_of_plain_buffers_are_left_without_a_remark():
    view = memref("2", "strided<[1], offset: 1>")
    text = f"""func.func private @use(%v: {view}) {{ return }}
    func.func @main(%a: memref<4xi32>) {{
      %v = memref.subview %a[1] [2] [1] : memref<4xi32> to {view}
      call @use(%v) : ({view}) -> ()
      return
    }}"""
    assert normalized(text) == (str(parse(text)), [])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("lanes", ["3", "2x3"])
def test_vector_accesses_keep_their_lanes(layout, lanes):
    body = f"""%v = affine.vector_load %a[1, 2] : !T, vector<{lanes}xi32>
      affine.vector_store %v, %b[3, 3] : !T, vector<{lanes}xi32>"""
    output, remarks = normalized(program(body, LAYOUTS[layout]))
    assert remarks == []
    assert ("affine.vector_load" in output) == (lanes == "3" and layout in ("tiled rows", "reversed", "strided"))
    expected, rows = SQUARE.copy(), 1 if lanes == "3" else 2
    expected[3 : 3 + rows, 3:6] = SQUARE[1 : 1 + rows, 2:5]
    np.testing.assert_equal(run(output, [SQUARE]), [expected])


def test_a_buffer_changes_on_both_sides_of_a_memory_space_cast():
    far = f"memref<6x6xi32, {TILES}, 1>"
    body = f"""%far = memref.memory_space_cast %b : !T to {far}
      affine.store %seven, %far[5, 1] : {far}"""
    output, remarks = normalized(program(body, TILES))
    assert remarks == [] and "[1, 0, 1, 1] : memref<2x2x4x4xi32, 1>" in output


def test_a_reinterpreted_view_becomes_dense():
    view = "memref<2x3xi32, strided<[12, 2], offset: 7>>"
    source = f"""func.func @main(%m: memref<6x6xi32>) -> i32 {{
      %v = memref.reinterpret_cast %m to offset: [7], sizes: [2, 3], strides: [12, 2] : memref<6x6xi32> to {view}
      %x = affine.load %v[1, 2] : {view}
      return %x : i32
    }}"""
    output, remarks = normalized(source)
    assert remarks == [] and "to memref<24xi32>" in output
    assert list(run(output, [SQUARE])) == [SQUARE.flat[7 + 12 + 4]]


def test_dma_starts_where_the_released_pass_has_it():
    source = f"""!T = {memref("6x6", TILES)}
    !Tag = memref<2xi32, affine_map<(i) -> (2 * i)>>
    func.func @main(%a: !T, %plain: memref<8xi32, 1>, %tag: !Tag, %n: index) {{
      affine.dma_start %a[5, 4], %plain[3], %tag[1], %n : !T, memref<8xi32, 1>, !Tag
      affine.dma_wait %tag[1], %n : !Tag
      return
    }}"""
    output, remarks = normalized(source)
    assert remarks == [] and released_mlir(output) == released_mlir(source, "--normalize-memrefs", "--cse")


def test_a_symbol_that_the_layout_does_not_use_is_dropped():
    source = """!T = memref<6x6xi32, affine_map<(i, j)[s] -> (j, i)>>
    func.func @main(%n: index, %x: i32) {
      %b = memref.alloc()[%n] : !T
      affine.store %x, %b[1, 2] : !T
      return
    }"""
    output, remarks = normalized(source)
    assert remarks == [] and "memref.alloc() : memref<6x6xi32>" in output and "[2, 1]" in output
