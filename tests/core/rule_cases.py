"""For each optional rule file, a program that it improves, and a like one where its optimization would be wrong."""

from sharing_cases import either_product, ragged_tiles, transposed_product
from support import main

LOOP = "scf.for %i = %c0 to %c4 step %c1"


def tile_loop(step):
    return main(f"""(%start: !v WRITABLE) -> !v
        %r = scf.for %i = %c0 to %c9 step %c{step} iter_args(%t = %start) -> !v {{
          %old = tensor.extract_slice %start[%i] [8] [1] : !v to !h
          %new = linalg.add ins(%old, %old : !h, !h) outs(%old : !h) -> !h
          %next = tensor.insert_slice %new into %t[%i] [8] [1] : !h into !v
          scf.yield %next : !v
        }}
        return %r : !v""")


def insertion(stride):
    return main(f"""(%a: !v READ_ONLY, %piece: !h) -> !v
        %r = tensor.insert_slice %piece into %a[1] [8] [{stride}] : !h into !v
        return %r : !v""")


def slice_of_insertion(offset):
    return main(f"""(%a: !v READ_ONLY, %piece: !h) -> !h
        %whole = tensor.insert_slice %piece into %a[4] [8] [1] : !h into !v
        %r = tensor.extract_slice %whole[{offset}] [8] [1] : !v to !h
        return %r : !h""")


def moved_slice(stride):
    return main(f"""(%a: !v WRITABLE) -> !v
        %piece = tensor.extract_slice %a[0] [8] [{stride}] : !v to !h
        %r = tensor.insert_slice %piece into %a[3] [8] [1] : !h into !v
        return %r : !v""")


def onto_read_only_init(op):
    return main("(%w: !m, %x: !v, %init: !v READ_ONLY) -> !v", f"%r = {op} -> !v\n return %r : !v")


def accumulations(start):
    return main(f"""(%w: !m, %x: !v, %y: !v) -> (!v, !v)
        %start = {start} : !v
        %p = linalg.matvec ins(%w, %x : !m, !v) outs(%start : !v) -> !v
        %q = linalg.matvec ins(%w, %y : !m, !v) outs(%start : !v) -> !v
        return %p, %q : !v, !v""")


def updated_pick(op):
    return main(f"""(%flag: i1, %w: !m, %a: !v READ_ONLY) -> !v
        %pick = scf.if %flag -> !v {{
          %new = arith.negf %a : !v
          scf.yield %new : !v
        }} else {{
          scf.yield %a : !v
        }}
        %zeros = tensor.splat %f0 : !v
        %r = {op} -> !v
        return %r : !v""")


def write_then_read(index):
    return main(f"""(%a: tensor<4xindex> WRITABLE) -> (tensor<4xindex>, index)
        %r = tensor.insert %c2 into %a[%c1] : tensor<4xindex>
        %new = tensor.extract %r[%c1] : tensor<4xindex>
        %old = tensor.extract %a[{index}] : tensor<4xindex>
        return %r, %old : tensor<4xindex>, index""")


def reduced_after(mark):
    return main(f"""(%w: !m, %a: !v {mark}) -> f32
        %zeros = tensor.splat %f0 : !v
        %p = linalg.matvec ins(%w, %a : !m, !v) outs(%zeros : !v) -> !v
        %q = linalg.matvec ins(%w, %p : !m, !v) outs(%zeros : !v) -> !v
        %x = tensor.extract %q[%c0] : !v
        return %x : f32""")


def two_temporaries(second):
    large = "tensor<128x128xf32>"
    return main(
        f"""(%a: {large} WRITABLE) -> {large}
        %e = tensor.empty() : {large}
        %p = arith.negf %a : {large}
        %q = linalg.{second} -> {large}
        %r = arith.addf %p, %q : {large}
        %s = arith.addf %a, %r : {large}
        return %s : {large}""".replace("LARGE", large)
    )


CASES = {
    "arms": (either_product(), either_product("%q = tensor.cast %b : !m to !m")),
    "around": (insertion(stride=1), insertion(stride=2)),
    "bounds": (ragged_tiles(), ragged_tiles("arith.constant 4 : index")),
    "branches": (
        updated_pick("linalg.mul ins(%pick, %a : !v, !v) outs(%pick : !v)"),
        updated_pick("linalg.matvec ins(%w, %pick : !m, !v) outs(%zeros : !v)"),
    ),
    "discard": (
        onto_read_only_init("linalg.softmax dimension(0) ins(%x : !v) outs(%init : !v)"),
        onto_read_only_init("linalg.matvec ins(%w, %x : !m, !v) outs(%init : !v)"),
    ),
    "equalities": (slice_of_insertion(offset=4), slice_of_insertion(offset=5)),
    "in-place": tuple(
        main(f"(%a: !v {mark}) -> !v", "%r = tensor.insert %f1 into %a[%c2] : !v\n return %r : !v")
        for mark in ("WRITABLE", "READ_ONLY")
    ),
    "init-as-input": (
        main("""(%x: !v, %init: !v READ_ONLY) -> !v
            %r = linalg.map ins(%x : !v) outs(%init : !v) (%new: f32, %old: f32) {
              %sum = arith.addf %new, %old : f32
              linalg.yield %sum : f32
            }
            return %r : !v"""),
        onto_read_only_init("linalg.matvec ins(%w, %x : !m, !v) outs(%init : !v)"),
    ),
    "loops": (
        main(f"""(%a: !v, %out: !m WRITABLE) -> !m
            %r = {LOOP} iter_args(%t = %out) -> !m {{
              %zeros = tensor.splat %f0 : !v
              %row = linalg.matvec ins(%t, %a : !m, !v) outs(%zeros : !v) -> !v
              %next = tensor.insert_slice %row into %t[%i, 0] [1, 16] [1, 1] : !v into !m
              scf.yield %next : !m
            }}
            return %r : !m"""),
        main(f"""(%a: !d) -> f32
            %r = {LOOP} iter_args(%sum = %f0) -> f32 {{
              %size = arith.addi %i, %c1 : index
              %part = tensor.extract_slice %a[0] [%size] [1] : !d to !d
              %squares = arith.mulf %part, %part : !d
              %x = tensor.extract %squares[%i] : !d
              %next = arith.addf %sum, %x : f32
              scf.yield %next : f32
            }}
            return %r : f32"""),
    ),
    "order": (write_then_read("%c1"), write_then_read("%new")),
    "orders": (transposed_product(), transposed_product("%p, %t")),
    "overwrite": tuple(
        main(f"(%a: !v) -> ({types})", f"%p = arith.negf %a : !v\n %q = math.absf %p : !v\n return {values} : {types}")
        for values, types in (("%q", "!v"), ("%p, %q", "!v, !v"))
    ),
    "refill": (accumulations("tensor.splat %f1"), accumulations("arith.negf %x")),
    "remap": (
        main("""(%w: !m, %x: !v) -> !v
            %e = tensor.empty() : !m
            %t = linalg.transpose ins(%w : !m) outs(%e : !m) permutation = [1, 0]
            %zeros = tensor.splat %f0 : !v
            %r = linalg.vecmat ins(%x, %t : !v, !m) outs(%zeros : !v) -> !v
            return %r : !v"""),
        main("""(%x: !v) -> !m
            %e = tensor.empty() : !m
            %r = linalg.broadcast ins(%x : !v) outs(%e : !m) dimensions = [0]
            return %r : !m"""),
    ),
    "reuse": (reduced_after("WRITABLE"), reduced_after("READ_ONLY")),
    "shift": (moved_slice(stride=1), moved_slice(stride=2)),
    "slabs": (
        two_temporaries("mul ins(%a, %p : LARGE, LARGE) outs(%e : LARGE)"),
        two_temporaries("matmul ins(%a, %p : LARGE, LARGE) outs(%a : LARGE)"),
    ),
    "swap": (
        main(f"""(%w: !m, %start: !v WRITABLE) -> !v
            %zeros = tensor.splat %f0 : !v
            %r = {LOOP} iter_args(%x = %start) -> !v {{
              %y = linalg.matvec ins(%w, %x : !m, !v) outs(%zeros : !v) -> !v
              scf.yield %y : !v
            }}
            return %r : !v"""),
        main(f"""(%start: !d WRITABLE) -> !d
            %r = {LOOP} iter_args(%x = %start) -> !d {{
              %y = tensor.concat dim(0) %x, %x : (!d, !d) -> !d
              scf.yield %y : !d
            }}
            return %r : !d"""),
    ),
    "tiles": (tile_loop(step=8), tile_loop(step=4)),
    "views": tuple(
        main(f"(%a: !v {layout}) -> !v", "return %a : !v")
        for layout in ("", "{bufferization.buffer_layout = affine_map<(i) -> (2 * i)>}")
    ),
    "windows": tuple(
        main(f"""(%a: !h, %b: !h) -> !v
            %p = arith.negf %a : !h
            %q = arith.negf %b : !h
            %r = tensor.concat dim(0) {pieces} : (!h, !h) -> !v
            return %r : !v""")
        for pieces in ("%p, %q", "%a, %b")
    ),
}
