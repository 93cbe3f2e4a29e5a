"""Programs that compute more than they read, or that depend on constants: each with its rule, bytes copied and peak."""

from support import HALF, MATRIX, ROW, main

TALL, WIDE, VECTOR, LINE = "tensor<16x8xf32>", "tensor<8x16xf32>", "tensor<16xf32>", "tensor<1x16xf32>"


def row(name, matrix, at):
    return f"{name} = tensor.extract_slice {matrix}[{at}, 0] [1, 16] [1, 1] : !m to !v"


def stacked(piece, read, at="%i", trips="%c16"):
    """A state is updated 16 times, and a piece is stacked each time."""
    return main(
        "(%x: !m READ_ONLY, %n: index) -> !v",
        f"%blank = tensor.empty() : !m\n%start = tensor.splat %f1 : !v\n%last = arith.subi {trips}, %c1 : index",
        f"%r:2 = scf.for %i = %c0 to {trips} step %c1 iter_args(%state = %start, %stack = %blank) -> (!v, !m) {{",
        row("%input", "%x", "%i"),
        "%back = arith.subi %c15, %i : index\n%next = arith.addf %state, %input : !v\n%out = arith.negf %next : !v",
        f"%more = tensor.insert_slice {piece} into %stack[{at}, 0] [1, 16] [1, 1] : !v into !m",
        "scf.yield %next, %more : !v, !m }",
        row("%read", "%r#1", read),
        "%result = arith.mulf %read, %read : !v\nreturn %result : !v",
    )


def shifted(taken, placed, sizes):
    part = f"tensor<{sizes.replace(', ', 'x')}xf32>"
    return main(f"""(%x: !m READ_ONLY) -> !m
        %base = arith.mulf %x, %x : !m
        %part = tensor.extract_slice %base[{taken}] [{sizes}] [1, 1] : !m to {part}
        %r = tensor.insert_slice %part into %base[{placed}] [{sizes}] [1, 1] : {part} into !m
        return %r : !m""")


def looked_up(table, checks=""):
    """Two rows of `%table`."""
    return main(
        "(%q: tensor<16x16xi8> READ_ONLY, %scales: tensor<16x2xf32> READ_ONLY, %ids: tensor<2xi32>) -> tensor<2x16xf32>",
        table,
        f"""%mask = arith.constant 15 : i32
        %empty = tensor.empty() : tensor<2x16xf32>
        %r = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
            iterator_types = ["parallel", "parallel"]}} ins(%ids : tensor<2xi32>) outs(%empty : tensor<2x16xf32>) {{
          ^bb0(%id: i32, %unused: f32):
            %safe = arith.andi %id, %mask : i32
            %row = arith.index_cast %safe : i32 to index
            {checks}
            %column = linalg.index 1 : index
            %value = tensor.extract %table[%row, %column] : !m
            linalg.yield %value : f32
        }} -> tensor<2x16xf32>
        return %r : tensor<2x16xf32>""",
    )


WIDENED = "%table = arith.sitofp %q : tensor<16x16xi8> to !m"
IN_GROUPS = """%groups = tensor.expand_shape %q [[0], [1, 2]] output_shape [16, 2, 8] : tensor<16x16xi8> into tensor<16x2x8xi8>
    %wide = arith.sitofp %groups : tensor<16x2x8xi8> to tensor<16x2x8xf32>
    %room = tensor.empty() : tensor<16x2x8xf32>
    %each = linalg.broadcast ins(%scales : tensor<16x2xf32>) outs(%room : tensor<16x2x8xf32>) dimensions = [2]
    %scaled = arith.mulf %wide, %each : tensor<16x2x8xf32>
    %table = tensor.collapse_shape %scaled [[0], [1, 2]] : tensor<16x2x8xf32> into !m"""
CHECKS = '%fits = arith.cmpi slt, %row, %c16 : index\ncf.assert %fits, "no such row"'


def transposed(name, source, kind, to):
    empty = f"{name}_room = tensor.empty() : {to}"
    return f"{empty}\n{name} = linalg.transpose ins({source} : {kind}) outs({name}_room : {to}) permutation = [1, 0]"


def around_branch(then, otherwise="", before="%u = tensor.cast %t : TALL to TALL", after=None):
    lines = [
        f"%y = arith.addf %x, %x : {WIDE}",
        transposed("%t", "%y", WIDE, TALL),
        before,
        f"%picked = scf.if %p -> TALL {{ {then}\nscf.yield %a : TALL }}",
        f"else {{ {otherwise}\nscf.yield {'%b' if otherwise else '%u'} : TALL }}",
        after or "",
        transposed("%r", "%z" if after else "%picked", TALL, WIDE),
    ]
    header = f"(%x: {WIDE} READ_ONLY, %bias: !h READ_ONLY, %p: i1, %q: i1) -> {WIDE}"
    return main(header, *lines, f"return %r : {WIDE}").replace("TALL", TALL)


BIASED = """%room = tensor.empty() : TALL
    %a = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]} ins(%u, %bias : TALL, !h) outs(%room : TALL) {
      ^bb0(%e: f32, %shift: f32, %unused: f32):
        %sum = arith.addf %e, %shift : f32
        linalg.yield %sum : f32
    } -> TALL"""
NESTED = "%a = scf.if %q -> TALL { %n = arith.negf %u : TALL\nscf.yield %n : TALL } else { scf.yield %u : TALL }"
WEIGHTS = str([[(3 * i + j) % 7 / 4 + 0.1 for j in range(16)] for i in range(8)])


def weighted(lines, weights=WEIGHTS):
    """`%x` times `%folded`, which the lines make of `%w`."""
    return main(
        "(%x: !v READ_ONLY) -> !h",
        f"%w = arith.constant dense<{weights}> : {WIDE}",
        lines,
        f"%zeros = tensor.splat %f0 : !h\n%r = linalg.vecmat ins(%x, %folded : !v, {TALL}) outs(%zeros : !h) -> !h",
        "return %r : !h",
    )


def scaled(op="arith.mulf %t, %t"):
    return f"{transposed('%t', '%w', WIDE, TALL)}\n%folded = {op} : {TALL}"


DEMANDED = {
    "last-state": (stacked("%next", 15), "read-last-state", 0, ROW),
    "last-state-of-reversed": (stacked("%next", 0, "%back"), "read-last-state", 0, ROW),
    "last-state-reshaped": (
        stacked("%flat", 15)
        .replace(
            "%more =",
            f"%flat = tensor.expand_shape %next [[0, 1]] output_shape [1, 16] : {VECTOR} into {LINE}\n%more =",
        )
        .replace(f"{VECTOR} into tensor<16x16", f"{LINE} into tensor<16x16"),
        "read-last-state-reshaped",
        0,
        ROW,
    ),
    "last-of-rows-written-in-place": (
        main(
            "(%x: !m READ_ONLY) -> !v",
            "%blank = tensor.empty() : !m",
            "%all = scf.for %i = %c0 to %c16 step %c1 iter_args(%stack = %blank) -> !m {",
            row("%input", "%x", "%i"),
            row("%room", "%stack", "%i"),
            "%new = linalg.mul ins(%input, %input : !v, !v) outs(%room : !v) -> !v",
            "%more = tensor.insert_slice %new into %stack[%i, 0] [1, 16] [1, 1] : !v into !m\nscf.yield %more : !m }",
            row("%r", "%all", 15),
            "return %r : !v",
        ),
        "keep-last-piece",
        0,
        ROW,
    ),
    "last-output": (stacked("%out", 15), "keep-last-piece", 0, 2 * ROW),
    "one-output": (stacked("%out", 5), "compute-one-piece", 0, 2 * ROW),
    "shifted-down": (shifted("0, 0", "1, 0", "15, 16"), "compute-shifted", ROW, MATRIX),
    "shifted-left": (shifted("0, 2", "0, 0", "16, 14"), "compute-shifted", 2 * ROW, MATRIX),
    "shifted-askew": (shifted("0, 0", "1, 1", "15, 15"), "strip-computed", 4 * 29, MATRIX),
    "sliding-window": (
        main("""(%x: !m READ_ONLY, %new: !v READ_ONLY) -> !m
        %zeros = tensor.splat %f0 : !m
        %product = linalg.matmul ins(%x, %x : !m, !m) outs(%zeros : !m) -> !m
        %base = arith.addf %product, %x : !m
        %kept = tensor.extract_slice %base[1, 0] [15, 16] [1, 1] : !m to tensor<15x16xf32>
        %moved = tensor.insert_slice %kept into %base[0, 0] [15, 16] [1, 1] : tensor<15x16xf32> into !m
        %r = tensor.insert_slice %new into %moved[15, 0] [1, 16] [1, 1] : !v into !m
        return %r : !m"""),
        "compute-shifted-and-appended",
        ROW,
        MATRIX,
    ),
    "shifted-by-concat": (
        main("""(%x: !m READ_ONLY) -> !m
        %base = arith.mulf %x, %x : !m
        %first = tensor.extract_slice %base[0, 0] [1, 16] [1, 1] : !m to tensor<1x16xf32>
        %upper = tensor.extract_slice %base[0, 0] [15, 16] [1, 1] : !m to tensor<15x16xf32>
        %r = tensor.concat dim(0) %first, %upper : (tensor<1x16xf32>, tensor<15x16xf32>) -> !m
        return %r : !m"""),
        "copy-repeated-slice",
        ROW,
        MATRIX,
    ),
    "widened-table": (looked_up(WIDENED, CHECKS), "compute-what-is-looked-up", 0, 2 * ROW),
    "table-in-groups": (looked_up(IN_GROUPS), "compute-what-is-looked-up", 0, 2 * ROW),
    "gathered": (
        main(f"""(%q: tensor<16x16xi8> READ_ONLY) -> tensor<2x16xf32>
        {WIDENED}
        %ids = arith.constant dense<[[3], [9]]> : tensor<2x1xindex>
        %r = tensor.gather %table[%ids] gather_dims([0]) : (!m, tensor<2x1xindex>) -> tensor<2x16xf32>
        return %r : tensor<2x16xf32>"""),
        "compute-what-is-looked-up",
        0,
        2 * ROW,
    ),
    "gathered-twice": (
        main(f"""(%q: tensor<16x16xi8> READ_ONLY) -> ({LINE}, {LINE})
        {WIDENED}
        %some = arith.constant dense<3> : tensor<1x1xindex>
        %others = arith.constant dense<9> : tensor<1x1xindex>
        %r = tensor.gather %table[%some] gather_dims([0]) : (!m, tensor<1x1xindex>) -> {LINE}
        %s = tensor.gather %table[%others] gather_dims([0]) : (!m, tensor<1x1xindex>) -> {LINE}
        return %r, %s : {LINE}, {LINE}"""),
        "compute-what-is-looked-up",
        0,
        2 * ROW,
    ),
    "rows-looked-up-in-loop": (
        main(
            "(%q: tensor<16x16xi8> READ_ONLY, %ids: tensor<2xindex>) -> tensor<2x16xf32>",
            f"{WIDENED}\n%blank = tensor.empty() : tensor<2x16xf32>",
            "%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%rows = %blank) -> tensor<2x16xf32> {",
            "%id = tensor.extract %ids[%i] : tensor<2xindex>\n%safe = arith.remui %id, %c16 : index",
            row("%row", "%table", "%safe"),
            "%more = tensor.insert_slice %row into %rows[%i, 0] [1, 16] [1, 1] : !v into tensor<2x16xf32>",
            "scf.yield %more : tensor<2x16xf32> }\nreturn %r : tensor<2x16xf32>",
        ),
        "narrow-computation",
        0,
        2 * ROW,
    ),
    "row-of-branch": (
        main(
            "(%x: !m READ_ONLY, %p: i1) -> !v",
            "%picked = scf.if %p -> !m { %a = arith.negf %x : !m\nscf.yield %a : !m }",
            "else { %b = arith.mulf %x, %x : !m\nscf.yield %b : !m }",
            row("%r", "%picked", 3),
            "return %r : !v",
        ),
        "narrow-branch",
        0,
        ROW,
    ),
    "transposed-around-bias": (around_branch(BIASED), "transpose-through-branch", 0, MATRIX // 2),
    "transposed-around-nest": (
        around_branch(
            NESTED, "%b = arith.mulf %u, %u : TALL", "%u = math.absf %t : TALL", "%z = arith.negf %picked : TALL"
        ),
        "transpose-through-branch",
        0,
        MATRIX // 2,
    ),
    "scaled-weights": (weighted(scaled()), "fold-constants", 0, HALF),
    "padded-weights": (
        weighted(f"""%part = tensor.extract_slice %w[0, 0] [8, 7] [1, 2] : {WIDE} to tensor<8x7xf32>
            %root = math.sqrt %part : tensor<8x7xf32>
            %padded = tensor.pad %root low[0, 1] high[0, 0] {{ ^bb0(%i: index, %j: index): tensor.yield %f2 : f32 }}
              : tensor<8x7xf32> to tensor<8x8xf32>
            %folded = tensor.concat dim(0) %padded, %padded : (tensor<8x8xf32>, tensor<8x8xf32>) -> {TALL}"""),
        "fold-constants",
        0,
        HALF,
    ),
}
