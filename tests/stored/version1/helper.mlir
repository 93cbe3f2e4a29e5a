func.func private @layer(%x: tensor<16xf32>, %w: tensor<16xf32>) -> tensor<16xf32> {
  %a = arith.mulf %x, %w : tensor<16xf32>
  %b = arith.addf %a, %x : tensor<16xf32>
  %c = arith.subf %b, %a : tensor<16xf32>
  return %c : tensor<16xf32>
}

func.func @main(%x: tensor<16xf32>, %w: tensor<16xf32>) -> tensor<16xf32> {
  %a = func.call @layer(%x, %w) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  %b = func.call @layer(%a, %w) : (tensor<16xf32>, tensor<16xf32>) -> tensor<16xf32>
  %c = arith.addf %a, %b : tensor<16xf32>
  return %c : tensor<16xf32>
}
