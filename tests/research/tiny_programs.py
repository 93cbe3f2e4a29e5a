"""Tiny programs with several plans each."""

from support import main

SHARED = main(
    "(%a: !h READ_ONLY, %b: !h) -> (!h, !h, !h)",
    """
  %0 = tensor.insert %f1 into %a[%c0] : !h
  %e = tensor.empty() : !h
  %1 = linalg.exp ins(%b : !h) outs(%e : !h) -> !h
  %2 = tensor.insert %f1 into %1[%c0] : !h
  return %0, %1, %2 : !h, !h, !h
""",
)
FILLS = main(
    "(%a: !h) -> !h",
    """
  %e = tensor.empty() : !h
  %z = linalg.fill ins(%f0 : f32) outs(%e : !h) -> !h
  %0 = tensor.insert %f1 into %z[%c0] : !h
  %1 = linalg.add ins(%0, %z : !h, !h) outs(%e : !h) -> !h
  return %1 : !h
""",
)
# The piece can be computed in its window, which saves a copy but keeps the large result live beside the temporary.
TRADE = main(
    "(%a: !m) -> tensor<512xf32>",
    """
  %e = tensor.empty() : !m
  %t = linalg.exp ins(%a : !m) outs(%e : !m) -> !m
  %p = tensor.empty() : !v
  %sums = linalg.generic {
    indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]
  } ins(%t : !m) outs(%p : !v) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  } -> !v
  %whole = tensor.empty() : tensor<512xf32>
  %r = tensor.insert_slice %sums into %whole[0] [16] [1] : !v into tensor<512xf32>
  return %r : tensor<512xf32>
""",
).replace("linalg.yield %x : f32", "%n = arith.negf %x : f32\n    linalg.yield %n : f32")
LOOP = main(
    "(%a: !h WRITABLE) -> !h",
    """
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %a) -> !h {
    %n = tensor.insert %f1 into %t[%i] : !h
    scf.yield %n : !h
  }
  return %r : !h
""",
)
CALLS = main(
    "(%a: !h READ_ONLY) -> (!h, !h)",
    """
  %0 = func.call @set(%a) : (!h) -> !h
  %1 = func.call @set(%0) : (!h) -> !h
  return %0, %1 : !h, !h
""",
) + main("(%a: !h) -> !h", "%0 = tensor.insert %f1 into %a[%c0] : !h\nreturn %0 : !h").replace("@main", "private @set")
TINY = {"shared": SHARED, "fills": FILLS, "trade": TRADE, "loop": LOOP}
