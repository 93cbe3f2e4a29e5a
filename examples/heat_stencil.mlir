// Each time step replaces the interior of a grid by the mean of its four neighbours.
// Written by benchmarks/write_examples.py.
func.func @main(%start: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = arith.constant 10 : index
  %quarter = arith.constant 0.25 : f32
  %end = scf.for %t = %c0 to %steps step %c1 iter_args(%grid = %start) -> tensor<32x32xf32> {
    %north = tensor.extract_slice %grid[0, 1] [30, 30] [1, 1] : tensor<32x32xf32> to tensor<30x30xf32>
    %south = tensor.extract_slice %grid[2, 1] [30, 30] [1, 1] : tensor<32x32xf32> to tensor<30x30xf32>
    %west = tensor.extract_slice %grid[1, 0] [30, 30] [1, 1] : tensor<32x32xf32> to tensor<30x30xf32>
    %east = tensor.extract_slice %grid[1, 2] [30, 30] [1, 1] : tensor<32x32xf32> to tensor<30x30xf32>
    %empty = tensor.empty() : tensor<30x30xf32>
    %mean = linalg.map ins(%north, %south, %west, %east : tensor<30x30xf32>, tensor<30x30xf32>, tensor<30x30xf32>, tensor<30x30xf32>) outs(%empty : tensor<30x30xf32>)
      (%n: f32, %s: f32, %w: f32, %e: f32, %out: f32) {
        %0 = arith.addf %n, %s : f32
        %1 = arith.addf %w, %e : f32
        %2 = arith.addf %0, %1 : f32
        %3 = arith.mulf %2, %quarter : f32
        linalg.yield %3 : f32
      }
    %next = tensor.insert_slice %mean into %grid[1, 1] [30, 30] [1, 1] : tensor<30x30xf32> into tensor<32x32xf32>
    scf.yield %next : tensor<32x32xf32>
  }
  return %end : tensor<32x32xf32>
}
