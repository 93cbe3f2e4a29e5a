// One step of gradient descent with momentum on a perceptron. It returns the new weights and momenta.
// Written by benchmarks/write_examples.py.
#map0 = affine_map<(d0, d1) -> (d0, d1)>
func.func @main(%arg0: tensor<8x32xf32>, %arg1: tensor<8x32xf32>, %arg2: tensor<32x32xf32>, %arg3: tensor<32x32xf32>, %arg4: tensor<32x32xf32>, %arg5: tensor<32x32xf32>, %arg6: tensor<32x32xf32>, %arg7: tensor<32x32xf32>) -> (tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>) {
  %0 = arith.constant 0.000000e+00 : f32
  %1 = tensor.empty() : tensor<8x32xf32>
  %2 = linalg.fill ins(%0 : f32) outs(%1 : tensor<8x32xf32>) -> tensor<8x32xf32>
  %3 = linalg.matmul ins(%arg0, %arg2 : tensor<8x32xf32>, tensor<32x32xf32>) outs(%2 : tensor<8x32xf32>) -> tensor<8x32xf32>
  %4 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<8x32xf32>) outs(%1 : tensor<8x32xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = math.tanh %x0 : f32
    linalg.yield %y : f32
  } -> tensor<8x32xf32>
  %5 = linalg.matmul ins(%4, %arg4 : tensor<8x32xf32>, tensor<32x32xf32>) outs(%2 : tensor<8x32xf32>) -> tensor<8x32xf32>
  %6 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<8x32xf32>) outs(%1 : tensor<8x32xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = math.tanh %x0 : f32
    linalg.yield %y : f32
  } -> tensor<8x32xf32>
  %7 = linalg.matmul ins(%6, %arg6 : tensor<8x32xf32>, tensor<32x32xf32>) outs(%2 : tensor<8x32xf32>) -> tensor<8x32xf32>
  %8 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%7 : tensor<8x32xf32>) outs(%1 : tensor<8x32xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = math.tanh %x0 : f32
    linalg.yield %y : f32
  } -> tensor<8x32xf32>
  %9 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%8, %arg1 : tensor<8x32xf32>, tensor<8x32xf32>) outs(%1 : tensor<8x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.subf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<8x32xf32>
  %10 = arith.constant 1.000000e+00 : f32
  %11 = arith.constant 9.000000e-01 : f32
  %12 = arith.constant 1.000000e-02 : f32
  %13 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%9, %8 : tensor<8x32xf32>, tensor<8x32xf32>) outs(%1 : tensor<8x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x1, %x1 : f32
    %d = arith.subf %10, %s : f32
    %y = arith.mulf %x0, %d : f32
    linalg.yield %y : f32
  } -> tensor<8x32xf32>
  %14 = tensor.empty() : tensor<32x8xf32>
  %15 = linalg.transpose ins(%6 : tensor<8x32xf32>) outs(%14 : tensor<32x8xf32>) permutation = [1, 0]
  %16 = tensor.empty() : tensor<32x32xf32>
  %17 = linalg.fill ins(%0 : f32) outs(%16 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %18 = linalg.matmul ins(%15, %13 : tensor<32x8xf32>, tensor<8x32xf32>) outs(%17 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %19 = linalg.transpose ins(%arg6 : tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) permutation = [1, 0]
  %20 = linalg.matmul ins(%13, %19 : tensor<8x32xf32>, tensor<32x32xf32>) outs(%2 : tensor<8x32xf32>) -> tensor<8x32xf32>
  %21 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg7, %18 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x0, %11 : f32
    %y = arith.addf %s, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<32x32xf32>
  %22 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg6, %21 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x1, %12 : f32
    %y = arith.subf %x0, %s : f32
    linalg.yield %y : f32
  } -> tensor<32x32xf32>
  %23 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%20, %6 : tensor<8x32xf32>, tensor<8x32xf32>) outs(%1 : tensor<8x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x1, %x1 : f32
    %d = arith.subf %10, %s : f32
    %y = arith.mulf %x0, %d : f32
    linalg.yield %y : f32
  } -> tensor<8x32xf32>
  %24 = linalg.transpose ins(%4 : tensor<8x32xf32>) outs(%14 : tensor<32x8xf32>) permutation = [1, 0]
  %25 = linalg.matmul ins(%24, %23 : tensor<32x8xf32>, tensor<8x32xf32>) outs(%17 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %26 = linalg.transpose ins(%arg4 : tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) permutation = [1, 0]
  %27 = linalg.matmul ins(%23, %26 : tensor<8x32xf32>, tensor<32x32xf32>) outs(%2 : tensor<8x32xf32>) -> tensor<8x32xf32>
  %28 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg5, %25 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x0, %11 : f32
    %y = arith.addf %s, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<32x32xf32>
  %29 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg4, %28 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x1, %12 : f32
    %y = arith.subf %x0, %s : f32
    linalg.yield %y : f32
  } -> tensor<32x32xf32>
  %30 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%27, %4 : tensor<8x32xf32>, tensor<8x32xf32>) outs(%1 : tensor<8x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x1, %x1 : f32
    %d = arith.subf %10, %s : f32
    %y = arith.mulf %x0, %d : f32
    linalg.yield %y : f32
  } -> tensor<8x32xf32>
  %31 = linalg.transpose ins(%arg0 : tensor<8x32xf32>) outs(%14 : tensor<32x8xf32>) permutation = [1, 0]
  %32 = linalg.matmul ins(%31, %30 : tensor<32x8xf32>, tensor<8x32xf32>) outs(%17 : tensor<32x32xf32>) -> tensor<32x32xf32>
  %33 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg3, %32 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x0, %11 : f32
    %y = arith.addf %s, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<32x32xf32>
  %34 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg2, %33 : tensor<32x32xf32>, tensor<32x32xf32>) outs(%16 : tensor<32x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %s = arith.mulf %x1, %12 : f32
    %y = arith.subf %x0, %s : f32
    linalg.yield %y : f32
  } -> tensor<32x32xf32>
  return %34, %33, %29, %28, %22, %21 : tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>, tensor<32x32xf32>
}
