// One step of a recurrent layer, on any number of rows: y = erf(x w + h) w, and h' = h + the sum of the rows of y.
func.func @main(%x: tensor<?x4xf32>, %w: tensor<4x4xf32>, %h: tensor<4xf32>) -> (tensor<?x4xf32>, tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x4xf32>
  %empty = tensor.empty(%rows) : tensor<?x4xf32>
  %bias = linalg.broadcast ins(%h : tensor<4xf32>) outs(%empty : tensor<?x4xf32>) dimensions = [0]
  %sum = linalg.matmul ins(%x, %w : tensor<?x4xf32>, tensor<4x4xf32>) outs(%bias : tensor<?x4xf32>) -> tensor<?x4xf32>
  %hidden = math.erf %sum : tensor<?x4xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x4xf32>) -> tensor<?x4xf32>
  %y = linalg.matmul ins(%hidden, %w : tensor<?x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<?x4xf32>) -> tensor<?x4xf32>
  %next = linalg.reduce { arith.addf } ins(%y : tensor<?x4xf32>) outs(%h : tensor<4xf32>) dimensions = [0]
  return %y, %next : tensor<?x4xf32>, tensor<4xf32>
}
