// Two matmuls with a ReLU between them. examples/caller.c calls it.
func.func @two_layers(%input: tensor<2x4xf32>, %first: tensor<4x8xf32>, %second: tensor<8x3xf32>) -> tensor<2x3xf32>
    attributes {llvm.emit_c_interface} {
  %wide = arith.constant dense<0.0> : tensor<2x8xf32>
  %narrow = arith.constant dense<0.0> : tensor<2x3xf32>
  %hidden = linalg.matmul ins(%input, %first : tensor<2x4xf32>, tensor<4x8xf32>) outs(%wide : tensor<2x8xf32>) -> tensor<2x8xf32>
  %active = arith.maximumf %hidden, %wide : tensor<2x8xf32>
  %output = linalg.matmul ins(%active, %second : tensor<2x8xf32>, tensor<8x3xf32>) outs(%narrow : tensor<2x3xf32>) -> tensor<2x3xf32>
  return %output : tensor<2x3xf32>
}
