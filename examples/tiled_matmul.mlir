// A matmul with a fused ReLU. As tiling leaves it, each tile is computed aside and then inserted.
// Written by benchmarks/write_examples.py.
func.func @main(%a: tensor<32x32xf32>, %b: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %c0 = arith.constant 0 : index
  %tile = arith.constant 8 : index
  %size = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<32x32xf32>
  %scratch = tensor.empty() : tensor<8x8xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%scratch : tensor<8x8xf32>) -> tensor<8x8xf32>
  %product = scf.for %i = %c0 to %size step %tile iter_args(%outer = %empty) -> tensor<32x32xf32> {
    %band = scf.for %j = %c0 to %size step %tile iter_args(%inner = %outer) -> tensor<32x32xf32> {
      %rows = tensor.extract_slice %a[%i, 0] [8, 32] [1, 1] : tensor<32x32xf32> to tensor<8x32xf32>
      %columns = tensor.extract_slice %b[0, %j] [32, 8] [1, 1] : tensor<32x32xf32> to tensor<32x8xf32>
      %sums = linalg.matmul ins(%rows, %columns : tensor<8x32xf32>, tensor<32x8xf32>) outs(%zeros : tensor<8x8xf32>) -> tensor<8x8xf32>
      %relu = linalg.max ins(%sums, %zeros : tensor<8x8xf32>, tensor<8x8xf32>) outs(%scratch : tensor<8x8xf32>) -> tensor<8x8xf32>
      %next = tensor.insert_slice %relu into %inner[%i, %j] [8, 8] [1, 1] : tensor<8x8xf32> into tensor<32x32xf32>
      scf.yield %next : tensor<32x32xf32>
    }
    scf.yield %band : tensor<32x32xf32>
  }
  return %product : tensor<32x32xf32>
}
