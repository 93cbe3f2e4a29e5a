"""Programs that need a rewrite, or a placement that came with them: each with its rule, bytes copied and peak."""

from support import HALF, MATRIX, ROW, function, main

PAD = "{ ^bb0(%i: index): tensor.yield %f0 : f32 }"
SUM = function(
    "private @sum(%t: !v) -> f32",
    """%total = scf.for %i = %c0 to %c16 step %c1 iter_args(%s = %f0) -> f32 {
      %x = tensor.extract %t[%i] : !v
      %next = arith.addf %s, %x : f32
      scf.yield %next : f32
    }
    return %total : f32""",
)


def row(name, matrix, at):
    return f"{name} = tensor.extract_slice {matrix}[{at}, 0] [1, 16] [1, 1] : !m to !v"


def put_row(name, piece, matrix, at):
    return f"{name} = tensor.insert_slice {piece} into {matrix}[{at}, 0] [1, 16] [1, 1] : !v into !m"


def product(name, left, right):
    zeros = f"{name}_zeros = tensor.splat %f0 : !v"
    return f"{zeros}\n{name} = linalg.matvec ins({left}, {right} : !m, !v) outs({name}_zeros : !v) -> !v"


def restack(start):
    return main(
        "(%all: !m READ_ONLY) -> !m",
        f"%start = {start} : !m",
        "%r = scf.for %i = %c0 to %c16 step %c1 iter_args(%stack = %start) -> !m {",
        row("%row", "%all", "%i"),
        put_row("%next", "%row", "%stack", "%i"),
        "scf.yield %next : !m }\nreturn %r : !m",
    )


def growing(trips, pieces="%seen, %new : (!d, !h)"):
    return main(f"""(%start: !h, %n: index) -> !d
        %first = tensor.cast %start : !h to !d
        %r = scf.for %i = %c0 to {trips} step %c1 iter_args(%seen = %first) -> !d {{
          %new = arith.addf %start, %start : !h
          %longer = tensor.concat dim(0) {pieces} -> !d
          scf.yield %longer : !d
        }}
        return %r : !d""")


def guarded(update):
    return main(
        "(%old: !v WRITABLE, %new: !h, %w: !m, %x: !v, %p: i1) -> !v",
        f"%changed = {update}",
        "%r = arith.select %p, %old, %changed : !v\nreturn %r : !v",
    )


# By name: the program, the rule whose offer it takes, the bytes copied, and the peak.
REWRITTEN = {
    "row-of-product": (
        main(
            """(%a: !m, %b: !m, %at: index) -> !v
            %zeros = tensor.splat %f0 : !m
            %p = linalg.matmul ins(%a, %b : !m, !m) outs(%zeros : !m) -> !m
            %e = arith.negf %p : !m
            %i = arith.remui %at, %c16 : index""",
            row("%r", "%e", "%i"),
            "return %r : !v",
        ),
        "narrow-computation",
        0,
        ROW,
    ),
    "two-rows": (
        main(
            "(%a: !m) -> !v\n%e = arith.negf %a : !m",
            row("%x", "%e", 2),
            row("%y", "%e", 7),
            "%r = arith.addf %x, %y : !v\nreturn %r : !v",
        ),
        "narrow-computation",
        0,
        2 * ROW,
    ),
    "part-of-convolution": (
        main("""(%x: tensor<67xf32>, %k: tensor<4xf32>) -> !h
            %zeros = tensor.splat %f0 : tensor<64xf32>
            %y = linalg.conv_1d ins(%x, %k : tensor<67xf32>, tensor<4xf32>) outs(%zeros : tensor<64xf32>) -> tensor<64xf32>
            %r = tensor.extract_slice %y[20] [8] [1] : tensor<64xf32> to !h
            return %r : !h"""),
        "narrow-computation",
        0,
        HALF,
    ),
    "through-reshape": (
        main("""(%a: !m) -> !v
            %e = arith.negf %a : !m
            %flat = tensor.collapse_shape %e [[0, 1]] : !m into tensor<256xf32>
            %r = tensor.extract_slice %flat[32] [16] [1] : tensor<256xf32> to !v
            return %r : !v"""),
        "narrow-reshape",
        0,
        ROW,
    ),
    "elementwise-of-concat": (
        main("""(%a: !h, %b: tensor<4xf32>, %c: tensor<4xf32>, %y: !v) -> !v
            %all = tensor.concat dim(0) %a, %b, %c : (!h, tensor<4xf32>, tensor<4xf32>) -> !v
            %e = tensor.empty() : !v
            %r = linalg.mul ins(%all, %y : !v, !v) outs(%e : !v) -> !v
            return %r : !v"""),
        "split-at-seam",
        0,
        ROW,
    ),
    "elementwise-of-padded-matrix": (
        main("""(%a: tensor<12x13xf32>, %y: !m) -> !m
            %all = tensor.pad %a low[1, 2] high[3, 1] {
            ^bb0(%i: index, %j: index):
              tensor.yield %f1 : f32
            } : tensor<12x13xf32> to !m
            %r = arith.subf %y, %all : !m
            return %r : !m"""),
        "split-at-seam",
        0,
        MATRIX,
    ),
    "slice-of-concat": (
        main("""(%a: !v, %b: !v) -> !h
            %all = tensor.concat dim(0) %a, %b : (!v, !v) -> tensor<32xf32>
            %part = tensor.extract_slice %all[18] [8] [1] : tensor<32xf32> to !h
            %r = arith.negf %part : !h
            return %r : !h"""),
        "slice-inside-piece",
        0,
        HALF,
    ),
    "overwritten-piece": (
        main(f"""(%a: !h, %b: !h) -> !v
            %all = tensor.pad %a low[4] high[4] {PAD} : !h to !v
            %new = arith.negf %b : !h
            %r = tensor.insert_slice %new into %all[6] [8] [1] : !h into !v
            return %r : !v"""),
        "drop-overwritten",
        8,
        ROW,
    ),
    "kept-half-last": (
        main(
            "(%w: !m, %x: !v, %scale: !h) -> !v",
            product("%y", "%w", "%x"),
            """%front = tensor.extract_slice %y[0] [8] [1] : !v to !h
            %back = tensor.extract_slice %y[8] [8] [1] : !v to !h
            %scaled = arith.mulf %front, %scale : !h
            %r = tensor.concat dim(0) %scaled, %back : (!h, !h) -> !v
            return %r : !v""",
        ),
        "keep-slice-in-place",
        0,
        ROW,
    ),
    "guarded-store": (guarded("tensor.insert %f1 into %old[%c3] : !v"), "guard-update", 0, 0),
    "guarded-slice": (guarded("tensor.insert_slice %new into %old[4] [8] [1] : !h into !v"), "guard-update", HALF, 0),
    "guarded-product": (guarded("linalg.matvec ins(%w, %x : !m, !v) outs(%old : !v) -> !v"), "guard-update", 0, 0),
    "central-differences": (
        SUM
        + main("""(%x: !v WRITABLE) -> (!v, f32)
            %r = scf.for %i = %c0 to %c4 step %c1 iter_args(%total = %f0) -> f32 {
              %inner = scf.for %j = %c0 to %c4 step %c1 iter_args(%part = %total) -> f32 {
                %up = tensor.insert %f2 into %x[%i] : !v
                %high = func.call @sum(%up) : (!v) -> f32
                %down = tensor.insert %f1 into %x[%j] : !v
                %low = func.call @sum(%down) : (!v) -> f32
                %slope = arith.subf %high, %low : f32
                %next = arith.addf %part, %slope : f32
                scf.yield %next : f32
              }
              scf.yield %inner : f32
            }
            return %x, %r : !v, f32"""),
        "undo-store",
        0,
        0,
    ),
    "occlusion": (
        SUM
        + main("""(%x: !v WRITABLE) -> (!v, f32)
            %mask = tensor.splat %f0 : tensor<2xf32>
            %hidden = tensor.insert_slice %mask into %x[4] [2] [1] : tensor<2xf32> into !v
            %score = func.call @sum(%hidden) : (!v) -> f32
            return %x, %score : !v, f32"""),
        "undo-insertion",
        16,
        8,
    ),
    "growing": (growing("%c3"), "grow-in-place", HALF, 4 * HALF),
    "growing-at-the-front": (growing("%c3", "%new, %seen : (!h, !d)"), "grow-backwards", HALF, 4 * HALF),
    "recurrence": (
        main(
            """(%w: !m, %start: !v) -> !m
            %blank = tensor.empty() : !m
            %r:2 = scf.for %t = %c0 to %c16 step %c1 iter_args(%all = %blank, %state = %start) -> (!m, !v) {""",
            product("%next", "%w", "%state"),
            put_row("%more", "%next", "%all", "%t"),
            "scf.yield %more, %next : !m, !v }\nreturn %r#0 : !m",
        ),
        "carry-in-stack",
        0,
        MATRIX,
    ),
    "restack-over-zeros": (restack("tensor.splat %f0"), "restack-all", 0, 0),
    "restack-backwards": (
        restack("tensor.splat %f0")
        .replace("%row =", "%j = affine.apply affine_map<(i) -> (15 - i)>(%i)\n%row =")
        .replace("[%i,", "[%j,"),
        "restack-all",
        0,
        0,
    ),
}

# These take no rewrite: the program, the rule file that they need if any, the bytes copied, and the peak.
PLACED = {
    "callee-result-in-concat": (
        function("private @f(%w: !m, %x: !v) -> !v", product("%y", "%w", "%x"), "return %y : !v")
        + main("""(%w: !m READ_ONLY, %a: !v READ_ONLY, %b: !v READ_ONLY) -> tensor<32xf32>
            %x = func.call @f(%w, %a) : (!m, !v) -> !v
            %y = func.call @f(%w, %b) : (!m, !v) -> !v
            %r = tensor.concat dim(0) %x, %y : (!v, !v) -> tensor<32xf32>
            return %r : tensor<32xf32>"""),
        "calls",
        0,
        2 * ROW,
    ),
    "floats-to-integers": (
        main("""(%a: !m, %at: index) -> i32
            %reals = arith.addf %a, %a : !m
            %bits = arith.bitcast %reals : !m to tensor<16x16xi32>
            %first = tensor.extract %bits[%c1, %c2] : tensor<16x16xi32>
            return %first : i32"""),
        "retype",
        0,
        MATRIX,
    ),
    "converted-result": (
        main("""(%a: tensor<16x16xi32>) -> !m
            %twice = arith.addi %a, %a : tensor<16x16xi32>
            %r = arith.sitofp %twice : tensor<16x16xi32> to !m
            return %r : !m"""),
        "retype",
        0,
        MATRIX,
    ),
    "rows-above-read-pivot": (
        main(
            """(%all: !m) -> !m
            %r = scf.for %k = %c1 to %c16 step %c1 iter_args(%outer = %all) -> !m {""",
            row("%pivot", "%outer", "%k"),
            "%swept = scf.for %i = %c0 to %k step %c1 iter_args(%inner = %outer) -> !m {",
            row("%own", "%inner", "%i"),
            "%less = linalg.sub ins(%own, %pivot : !v, !v) outs(%own : !v) -> !v",
            put_row("%next", "%less", "%inner", "%i"),
            "scf.yield %next : !m }\nscf.yield %swept : !m }\nreturn %r : !m",
        ),
        None,
        0,
        0,
    ),
    "mirrored-half": (
        main("""(%a: !v WRITABLE) -> !v
            %back = tensor.extract_slice %a[7] [8] [-1] : !v to !h
            %r = tensor.insert_slice %back into %a[8] [8] [1] : !h into !v
            return %r : !v"""),
        None,
        HALF,
        0,
    ),
}
