"""Programs in which it matters how a buffer lies: in which order of axes, and in whose bytes."""

from support import function, main

M = "memref<16x16xf32>"
ZEROS = "%zeros = tensor.splat %f0 : !m"


def product(name, a, b):
    return f"{name} = linalg.matmul ins({a}, {b} : !m, !m) outs(%zeros : !m) -> !m"


def transposed_product(results="%t"):
    types = ", ".join("!m" for _ in results.split(","))
    return main(
        f"(%a: !m READ_ONLY, %b: !m READ_ONLY) -> ({types})",
        ZEROS,
        product("%p", "%a", "%b"),
        "%e = tensor.empty() : !m",
        "%t = linalg.transpose ins(%p : !m) outs(%e : !m) permutation = [1, 0]",
        f"return {results} : {types}",
    )


def either_product(other=""):
    return main(
        "(%a: !m READ_ONLY, %b: !m READ_ONLY, %flag: i1, %v: !v READ_ONLY) -> !v",
        "%picked = scf.if %flag -> !m {",
        ZEROS,
        product("%p", "%a", "%b"),
        "scf.yield %p : !m\n} else {",
        ZEROS.replace("%f0", "%f1"),
        other or product("%q", "%b", "%a"),
        "scf.yield %q : !m\n}",
        ZEROS.replace("%f0", "%f2"),
        product("%next", "%picked", "%a"),
        "%few = tensor.splat %f0 : !v",
        "%r = linalg.matvec ins(%next, %v : !m, !v) outs(%few : !v) -> !v\nreturn %r : !v",
    )


def ragged_tiles(count="affine.min affine_map<(i) -> (6, 16 - i)>(%i)"):
    return main(f"""(%a: !m READ_ONLY) -> !m
        %blank = tensor.splat %f0 : !m
        %r = scf.for %i = %c0 to %c16 step %c6 iter_args(%out = %blank) -> !m {{
          %n = {count}
          %rows = tensor.extract_slice %a[%i, 0] [%n, 16] [1, 1] : !m to ROWS
          %zeros = tensor.splat %f0[%n] : ROWS
          %hidden = linalg.matmul ins(%rows, %a : ROWS, !m) outs(%zeros : ROWS) -> ROWS
          %old = tensor.extract_slice %out[%i, 0] [%n, 16] [1, 1] : !m to ROWS
          %new = linalg.matmul ins(%hidden, %a : ROWS, !m) outs(%old : ROWS) -> ROWS
          %next = tensor.insert_slice %new into %out[%i, 0] [%n, 16] [1, 1] : ROWS into !m
          scf.yield %next : !m
        }}
        return %r : !m""").replace("ROWS", "tensor<?x16xf32>")


def stepped_rows(trips):
    return main(f"""(%rows: !m WRITABLE, %w: !m READ_ONLY, %n: index) -> !m
        %r = scf.forall (%i) in (16) shared_outs(%out = %rows) -> !m {{
          %row = tensor.extract_slice %out[%i, 0] [1, 16] [1, 1] : !m to !v
          %end = scf.for %t = %c0 to {trips} step %c1 iter_args(%v = %row) -> !v {{
            %zeros = tensor.splat %f0 : !v
            %next = linalg.matvec ins(%w, %v : !m, !v) outs(%zeros : !v) -> !v
            scf.yield %next : !v
          }}
          scf.forall.in_parallel {{ tensor.parallel_insert_slice %end into %out[%i, 0] [1, 16] [1, 1] : !v into !m }}
        }}
        return %r : !m""")


def staged(between=""):
    return main(
        f"(%source: {M}, %out: {M})",
        f"%local = memref.alloc() : {M}\nmemref.copy %source, %local : {M} to {M}",
        f"%a = bufferization.to_tensor %local restrict writable : {M} to !m",
        between,
        ZEROS,
        product("%p", "%a", "%a"),
        f"bufferization.materialize_in_destination %p in writable %out : (!m, {M}) -> ()\nreturn",
    )


def cached(peek="%x = tensor.extract %row[%c0] : !v"):
    helper = function(
        "private @remember(%cache: !m, %row: !v) -> (!m, f32)",
        "%e = tensor.empty() : !v\n%key = linalg.mul ins(%row, %row : !v, !v) outs(%e : !v) -> !v",
        "%new = tensor.insert_slice %key into %cache[5, 0] [1, 16] [1, 1] : !v into !m",
        peek,
        "return %new, %x : !m, f32",
    )
    return (
        "ml_program.global private mutable @cache(dense<1.0> : tensor<16x16xf32>) : tensor<16x16xf32>\n"
        + helper
        + main("""(%row: !v READ_ONLY) -> (f32, f32)
            %old = ml_program.global_load @cache : !m
            %new, %x = func.call @remember(%old, %row) : (!m, !v) -> (!m, f32)
            ml_program.global_store @cache = %new : !m
            %y = tensor.extract %new[%c5, %c1] : !m
            return %x, %y : f32, f32""")
    )


PEEK = "%seen = ml_program.global_load @cache : !m\n%x = tensor.extract %seen[%c5, %c0] : !m"


def requantized():
    """A loop's accumulator of 4,096 bytes is narrowed, and a second layer gives a small result."""
    return (
        main("""(%a: BYTES READ_ONLY, %v: tensor<32xi8> READ_ONLY) -> tensor<32xi32>
            %zero = arith.constant 0 : i32
            %zeros = tensor.splat %zero : SUMS
            %sums = scf.for %i = %c0 to %c2 step %c1 iter_args(%old = %zeros) -> SUMS {
              %new = linalg.matmul ins(%a, %a : BYTES, BYTES) outs(%old : SUMS) -> SUMS
              scf.yield %new : SUMS
            }
            %bytes = arith.trunci %sums : SUMS to BYTES
            %few = tensor.splat %zero : tensor<32xi32>
            %r = linalg.matvec ins(%bytes, %v : BYTES, tensor<32xi8>) outs(%few : tensor<32xi32>) -> tensor<32xi32>
            return %r : tensor<32xi32>""")
        .replace("SUMS", "tensor<32x32xi32>")
        .replace("BYTES", "tensor<32x32xi8>")
    )


def after_donated(last="%p"):
    """Three vectors are live at once when most of a donated matrix is dead."""
    return main(f"""(%a: !m WRITABLE, %w: !m READ_ONLY) -> f32
        %row = tensor.extract_slice %a[0, 0] [1, 16] [1, 1] : !m to !v
        %late = tensor.extract_slice %a[1, 0] [1, 16] [1, 1] : !m to !v
        %zeros = tensor.splat %f0 : !v
        %p = linalg.matvec ins(%w, %row : !m, !v) outs(%zeros : !v) -> !v
        %q = linalg.matvec ins(%w, %p : !m, !v) outs(%zeros : !v) -> !v
        %s = linalg.matvec ins(%w, %q : !m, !v) outs(%zeros : !v) -> !v
        %zero = tensor.splat %f0 : tensor<f32>
        %one = linalg.dot ins(%s, {last} : !v, !v) outs(%zero : tensor<f32>) -> tensor<f32>
        %two = linalg.dot ins(%q, %p : !v, !v) outs(%one : tensor<f32>) -> tensor<f32>
        %x = tensor.extract %two[] : tensor<f32>
        return %x : f32""")
