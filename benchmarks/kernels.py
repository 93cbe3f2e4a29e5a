"""Loop kernels of any size."""


def tiled_matmul(size: int = 32, tile: int = 8) -> str:
    """A matmul with a fused ReLU. As tiling leaves it, each tile is computed aside and then inserted."""
    whole, part = f"tensor<{size}x{size}xf32>", f"tensor<{tile}x{tile}xf32>"
    rows, columns = f"tensor<{tile}x{size}xf32>", f"tensor<{size}x{tile}xf32>"
    return f"""\
func.func @main(%a: {whole}, %b: {whole}) -> {whole} {{
  %c0 = arith.constant 0 : index
  %tile = arith.constant {tile} : index
  %size = arith.constant {size} : index
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : {whole}
  %scratch = tensor.empty() : {part}
  %zeros = linalg.fill ins(%zero : f32) outs(%scratch : {part}) -> {part}
  %product = scf.for %i = %c0 to %size step %tile iter_args(%outer = %empty) -> {whole} {{
    %band = scf.for %j = %c0 to %size step %tile iter_args(%inner = %outer) -> {whole} {{
      %rows = tensor.extract_slice %a[%i, 0] [{tile}, {size}] [1, 1] : {whole} to {rows}
      %columns = tensor.extract_slice %b[0, %j] [{size}, {tile}] [1, 1] : {whole} to {columns}
      %sums = linalg.matmul ins(%rows, %columns : {rows}, {columns}) outs(%zeros : {part}) -> {part}
      %relu = linalg.max ins(%sums, %zeros : {part}, {part}) outs(%scratch : {part}) -> {part}
      %next = tensor.insert_slice %relu into %inner[%i, %j] [{tile}, {tile}] [1, 1] : {part} into {whole}
      scf.yield %next : {whole}
    }}
    scf.yield %band : {whole}
  }}
  return %product : {whole}
}}
"""


def heat_stencil(size: int = 32, steps: int = 10) -> str:
    """Each time step replaces the interior of a grid by the mean of its four neighbours."""
    grid, interior, n = f"tensor<{size}x{size}xf32>", f"tensor<{size - 2}x{size - 2}xf32>", size - 2
    return f"""\
func.func @main(%start: {grid}) -> {grid} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = arith.constant {steps} : index
  %quarter = arith.constant 0.25 : f32
  %end = scf.for %t = %c0 to %steps step %c1 iter_args(%grid = %start) -> {grid} {{
    %north = tensor.extract_slice %grid[0, 1] [{n}, {n}] [1, 1] : {grid} to {interior}
    %south = tensor.extract_slice %grid[2, 1] [{n}, {n}] [1, 1] : {grid} to {interior}
    %west = tensor.extract_slice %grid[1, 0] [{n}, {n}] [1, 1] : {grid} to {interior}
    %east = tensor.extract_slice %grid[1, 2] [{n}, {n}] [1, 1] : {grid} to {interior}
    %empty = tensor.empty() : {interior}
    %mean = linalg.map ins(%north, %south, %west, %east : {", ".join([interior] * 4)}) outs(%empty : {interior})
      (%n: f32, %s: f32, %w: f32, %e: f32, %out: f32) {{
        %0 = arith.addf %n, %s : f32
        %1 = arith.addf %w, %e : f32
        %2 = arith.addf %0, %1 : f32
        %3 = arith.mulf %2, %quarter : f32
        linalg.yield %3 : f32
      }}
    %next = tensor.insert_slice %mean into %grid[1, 1] [{n}, {n}] [1, 1] : {interior} into {grid}
    scf.yield %next : {grid}
  }}
  return %end : {grid}
}}
"""


def leapfrog(size: int = 256, steps: int = 10) -> str:
    """A recurrence over the last two states. The new state takes the oldest one's place, so the loop swaps."""
    state = f"tensor<{size}xf32>"
    return f"""\
func.func @main(%first: {state}, %second: {state}, %gain: {state}) -> {state} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = arith.constant {steps} : index
  %last:2 = scf.for %t = %c0 to %steps step %c1 iter_args(%before = %first, %now = %second) -> ({state}, {state}) {{
    %next = linalg.map ins(%now, %gain, %before : {state}, {state}, {state}) outs(%before : {state})
      (%x: f32, %g: f32, %old: f32, %out: f32) {{
        %0 = arith.mulf %x, %g : f32
        %1 = arith.subf %0, %old : f32
        linalg.yield %1 : f32
      }}
    scf.yield %now, %next : {state}, {state}
  }}
  return %last#1 : {state}
}}
"""
