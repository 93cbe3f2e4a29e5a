// An encoder that normalizes before each attention and each feed-forward layer.
// Written by benchmarks/write_examples.py.
#map0 = affine_map<(d0, d1) -> (d0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
func.func @main(%arg0: tensor<16x32xf32>, %arg1: tensor<32xf32>, %arg2: tensor<32x32xf32>, %arg3: tensor<32xf32>, %arg4: tensor<32x32xf32>, %arg5: tensor<32xf32>, %arg6: tensor<32x32xf32>, %arg7: tensor<32xf32>, %arg8: tensor<32x32xf32>, %arg9: tensor<32xf32>, %arg10: tensor<32xf32>, %arg11: tensor<128x32xf32>, %arg12: tensor<128xf32>, %arg13: tensor<32x128xf32>, %arg14: tensor<32xf32>, %arg15: tensor<32xf32>, %arg16: tensor<32x32xf32>, %arg17: tensor<32xf32>, %arg18: tensor<32x32xf32>, %arg19: tensor<32xf32>, %arg20: tensor<32x32xf32>, %arg21: tensor<32xf32>, %arg22: tensor<32x32xf32>, %arg23: tensor<32xf32>, %arg24: tensor<32xf32>, %arg25: tensor<128x32xf32>, %arg26: tensor<128xf32>, %arg27: tensor<32x128xf32>, %arg28: tensor<32xf32>, %arg29: tensor<32xf32>) -> (tensor<16x32xf32>) {
  %0 = tensor.empty() : tensor<16x32xf32>
  %1 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg0, %arg0 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %2 = arith.constant 0.000000e+00 : f32
  %3 = tensor.empty() : tensor<16x1xf32>
  %4 = linalg.fill ins(%2 : f32) outs(%3 : tensor<16x1xf32>) -> tensor<16x1xf32>
  %5 = linalg.generic {indexing_maps = [#map0, #map1], iterator_types = ["parallel", "reduction"]} ins(%1 : tensor<16x32xf32>) outs(%4 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.addf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %6 = arith.constant 3.200000e+01 : f32
  %7 = arith.constant 1.000000e-05 : f32
  %8 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%5 : tensor<16x1xf32>) outs(%3 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %m = arith.divf %x0, %6 : f32
    %s = arith.addf %m, %7 : f32
    %y = math.rsqrt %s : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %9 = linalg.generic {indexing_maps = [#map0, #map1, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg0, %8 : tensor<16x32xf32>, tensor<16x1xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %10 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%9, %arg1 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %11 = tensor.empty() : tensor<32x32xf32>
  %12 = linalg.transpose ins(%arg2 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %13 = linalg.fill ins(%2 : f32) outs(%0 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %14 = linalg.matmul ins(%10, %12 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %15 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%14, %arg3 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %16 = tensor.expand_shape %15 [[0], [1, 2]] output_shape [16, 4, 8] : tensor<16x32xf32> into tensor<16x4x8xf32>
  %17 = linalg.transpose ins(%arg4 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %18 = linalg.matmul ins(%10, %17 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %19 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%18, %arg5 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %20 = tensor.expand_shape %19 [[0], [1, 2]] output_shape [16, 4, 8] : tensor<16x32xf32> into tensor<16x4x8xf32>
  %21 = linalg.transpose ins(%arg6 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %22 = linalg.matmul ins(%10, %21 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %23 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%22, %arg7 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %24 = tensor.expand_shape %23 [[0], [1, 2]] output_shape [16, 4, 8] : tensor<16x32xf32> into tensor<16x4x8xf32>
  %25 = tensor.empty() : tensor<4x16x8xf32>
  %26 = linalg.transpose ins(%16 : tensor<16x4x8xf32>) outs(%25 : tensor<4x16x8xf32>) permutation = [1, 0, 2]
  %27 = tensor.empty() : tensor<4x8x16xf32>
  %28 = linalg.transpose ins(%20 : tensor<16x4x8xf32>) outs(%27 : tensor<4x8x16xf32>) permutation = [1, 2, 0]
  %29 = tensor.empty() : tensor<4x16x16xf32>
  %30 = linalg.fill ins(%2 : f32) outs(%29 : tensor<4x16x16xf32>) -> tensor<4x16x16xf32>
  %31 = linalg.batch_matmul ins(%26, %28 : tensor<4x16x8xf32>, tensor<4x8x16xf32>) outs(%30 : tensor<4x16x16xf32>) -> tensor<4x16x16xf32>
  %32 = arith.constant 3.535534e-01 : f32
  %33 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%31 : tensor<4x16x16xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.mulf %x0, %32 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %34 = arith.constant -1.000000e+30 : f32
  %35 = tensor.empty() : tensor<4x16x1xf32>
  %36 = linalg.fill ins(%34 : f32) outs(%35 : tensor<4x16x1xf32>) -> tensor<4x16x1xf32>
  %37 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "reduction"]} ins(%33 : tensor<4x16x16xf32>) outs(%36 : tensor<4x16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<4x16x1xf32>
  %38 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%33, %37 : tensor<4x16x16xf32>, tensor<4x16x1xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.subf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %39 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%38 : tensor<4x16x16xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = math.exp %x0 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %40 = linalg.fill ins(%2 : f32) outs(%35 : tensor<4x16x1xf32>) -> tensor<4x16x1xf32>
  %41 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "reduction"]} ins(%39 : tensor<4x16x16xf32>) outs(%40 : tensor<4x16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.addf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<4x16x1xf32>
  %42 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%39, %41 : tensor<4x16x16xf32>, tensor<4x16x1xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.divf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %43 = linalg.transpose ins(%24 : tensor<16x4x8xf32>) outs(%25 : tensor<4x16x8xf32>) permutation = [1, 0, 2]
  %44 = linalg.fill ins(%2 : f32) outs(%25 : tensor<4x16x8xf32>) -> tensor<4x16x8xf32>
  %45 = linalg.batch_matmul ins(%42, %43 : tensor<4x16x16xf32>, tensor<4x16x8xf32>) outs(%44 : tensor<4x16x8xf32>) -> tensor<4x16x8xf32>
  %46 = tensor.empty() : tensor<16x4x8xf32>
  %47 = linalg.transpose ins(%45 : tensor<4x16x8xf32>) outs(%46 : tensor<16x4x8xf32>) permutation = [1, 0, 2]
  %48 = tensor.collapse_shape %47 [[0], [1, 2]] : tensor<16x4x8xf32> into tensor<16x32xf32>
  %49 = linalg.transpose ins(%arg8 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %50 = linalg.matmul ins(%48, %49 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %51 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%50, %arg9 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %52 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%arg0, %51 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %53 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%52, %52 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %54 = linalg.generic {indexing_maps = [#map0, #map1], iterator_types = ["parallel", "reduction"]} ins(%53 : tensor<16x32xf32>) outs(%4 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.addf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %55 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%54 : tensor<16x1xf32>) outs(%3 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %m = arith.divf %x0, %6 : f32
    %s = arith.addf %m, %7 : f32
    %y = math.rsqrt %s : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %56 = linalg.generic {indexing_maps = [#map0, #map1, #map0], iterator_types = ["parallel", "parallel"]} ins(%52, %55 : tensor<16x32xf32>, tensor<16x1xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %57 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%56, %arg10 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %58 = tensor.empty() : tensor<32x128xf32>
  %59 = linalg.transpose ins(%arg11 : tensor<128x32xf32>) outs(%58 : tensor<32x128xf32>) permutation = [1, 0]
  %60 = tensor.empty() : tensor<16x128xf32>
  %61 = linalg.fill ins(%2 : f32) outs(%60 : tensor<16x128xf32>) -> tensor<16x128xf32>
  %62 = linalg.matmul ins(%57, %59 : tensor<16x32xf32>, tensor<32x128xf32>) outs(%61 : tensor<16x128xf32>) -> tensor<16x128xf32>
  %63 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%62, %arg12 : tensor<16x128xf32>, tensor<128xf32>) outs(%60 : tensor<16x128xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x128xf32>
  %64 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%63 : tensor<16x128xf32>) outs(%60 : tensor<16x128xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %2 : f32
    linalg.yield %y : f32
  } -> tensor<16x128xf32>
  %65 = tensor.empty() : tensor<128x32xf32>
  %66 = linalg.transpose ins(%arg13 : tensor<32x128xf32>) outs(%65 : tensor<128x32xf32>) permutation = [1, 0]
  %67 = linalg.matmul ins(%64, %66 : tensor<16x128xf32>, tensor<128x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %68 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%67, %arg14 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %69 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%52, %68 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %70 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%69, %69 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %71 = linalg.generic {indexing_maps = [#map0, #map1], iterator_types = ["parallel", "reduction"]} ins(%70 : tensor<16x32xf32>) outs(%4 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.addf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %72 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%71 : tensor<16x1xf32>) outs(%3 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %m = arith.divf %x0, %6 : f32
    %s = arith.addf %m, %7 : f32
    %y = math.rsqrt %s : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %73 = linalg.generic {indexing_maps = [#map0, #map1, #map0], iterator_types = ["parallel", "parallel"]} ins(%69, %72 : tensor<16x32xf32>, tensor<16x1xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %74 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%73, %arg15 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %75 = linalg.transpose ins(%arg16 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %76 = linalg.matmul ins(%74, %75 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %77 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%76, %arg17 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %78 = tensor.expand_shape %77 [[0], [1, 2]] output_shape [16, 4, 8] : tensor<16x32xf32> into tensor<16x4x8xf32>
  %79 = linalg.transpose ins(%arg18 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %80 = linalg.matmul ins(%74, %79 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %81 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%80, %arg19 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %82 = tensor.expand_shape %81 [[0], [1, 2]] output_shape [16, 4, 8] : tensor<16x32xf32> into tensor<16x4x8xf32>
  %83 = linalg.transpose ins(%arg20 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %84 = linalg.matmul ins(%74, %83 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %85 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%84, %arg21 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %86 = tensor.expand_shape %85 [[0], [1, 2]] output_shape [16, 4, 8] : tensor<16x32xf32> into tensor<16x4x8xf32>
  %87 = linalg.transpose ins(%78 : tensor<16x4x8xf32>) outs(%25 : tensor<4x16x8xf32>) permutation = [1, 0, 2]
  %88 = linalg.transpose ins(%82 : tensor<16x4x8xf32>) outs(%27 : tensor<4x8x16xf32>) permutation = [1, 2, 0]
  %89 = linalg.batch_matmul ins(%87, %88 : tensor<4x16x8xf32>, tensor<4x8x16xf32>) outs(%30 : tensor<4x16x16xf32>) -> tensor<4x16x16xf32>
  %90 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%89 : tensor<4x16x16xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.mulf %x0, %32 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %91 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "reduction"]} ins(%90 : tensor<4x16x16xf32>) outs(%36 : tensor<4x16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<4x16x1xf32>
  %92 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%90, %91 : tensor<4x16x16xf32>, tensor<4x16x1xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.subf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %93 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%92 : tensor<4x16x16xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = math.exp %x0 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %94 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel", "reduction"]} ins(%93 : tensor<4x16x16xf32>) outs(%40 : tensor<4x16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.addf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<4x16x1xf32>
  %95 = linalg.generic {indexing_maps = [#map3, #map4, #map3], iterator_types = ["parallel", "parallel", "parallel"]} ins(%93, %94 : tensor<4x16x16xf32>, tensor<4x16x1xf32>) outs(%29 : tensor<4x16x16xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.divf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<4x16x16xf32>
  %96 = linalg.transpose ins(%86 : tensor<16x4x8xf32>) outs(%25 : tensor<4x16x8xf32>) permutation = [1, 0, 2]
  %97 = linalg.batch_matmul ins(%95, %96 : tensor<4x16x16xf32>, tensor<4x16x8xf32>) outs(%44 : tensor<4x16x8xf32>) -> tensor<4x16x8xf32>
  %98 = linalg.transpose ins(%97 : tensor<4x16x8xf32>) outs(%46 : tensor<16x4x8xf32>) permutation = [1, 0, 2]
  %99 = tensor.collapse_shape %98 [[0], [1, 2]] : tensor<16x4x8xf32> into tensor<16x32xf32>
  %100 = linalg.transpose ins(%arg22 : tensor<32x32xf32>) outs(%11 : tensor<32x32xf32>) permutation = [1, 0]
  %101 = linalg.matmul ins(%99, %100 : tensor<16x32xf32>, tensor<32x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %102 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%101, %arg23 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %103 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%69, %102 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %104 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%103, %103 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %105 = linalg.generic {indexing_maps = [#map0, #map1], iterator_types = ["parallel", "reduction"]} ins(%104 : tensor<16x32xf32>) outs(%4 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.addf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %106 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%105 : tensor<16x1xf32>) outs(%3 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %m = arith.divf %x0, %6 : f32
    %s = arith.addf %m, %7 : f32
    %y = math.rsqrt %s : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %107 = linalg.generic {indexing_maps = [#map0, #map1, #map0], iterator_types = ["parallel", "parallel"]} ins(%103, %106 : tensor<16x32xf32>, tensor<16x1xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %108 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%107, %arg24 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %109 = linalg.transpose ins(%arg25 : tensor<128x32xf32>) outs(%58 : tensor<32x128xf32>) permutation = [1, 0]
  %110 = linalg.matmul ins(%108, %109 : tensor<16x32xf32>, tensor<32x128xf32>) outs(%61 : tensor<16x128xf32>) -> tensor<16x128xf32>
  %111 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%110, %arg26 : tensor<16x128xf32>, tensor<128xf32>) outs(%60 : tensor<16x128xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x128xf32>
  %112 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%111 : tensor<16x128xf32>) outs(%60 : tensor<16x128xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %2 : f32
    linalg.yield %y : f32
  } -> tensor<16x128xf32>
  %113 = linalg.transpose ins(%arg27 : tensor<32x128xf32>) outs(%65 : tensor<128x32xf32>) permutation = [1, 0]
  %114 = linalg.matmul ins(%112, %113 : tensor<16x128xf32>, tensor<128x32xf32>) outs(%13 : tensor<16x32xf32>) -> tensor<16x32xf32>
  %115 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%114, %arg28 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %116 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%103, %115 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %117 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%116, %116 : tensor<16x32xf32>, tensor<16x32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %118 = linalg.generic {indexing_maps = [#map0, #map1], iterator_types = ["parallel", "reduction"]} ins(%117 : tensor<16x32xf32>) outs(%4 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.addf %x0, %out : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %119 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel"]} ins(%118 : tensor<16x1xf32>) outs(%3 : tensor<16x1xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %m = arith.divf %x0, %6 : f32
    %s = arith.addf %m, %7 : f32
    %y = math.rsqrt %s : f32
    linalg.yield %y : f32
  } -> tensor<16x1xf32>
  %120 = linalg.generic {indexing_maps = [#map0, #map1, #map0], iterator_types = ["parallel", "parallel"]} ins(%116, %119 : tensor<16x32xf32>, tensor<16x1xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  %121 = linalg.generic {indexing_maps = [#map0, #map2, #map0], iterator_types = ["parallel", "parallel"]} ins(%120, %arg29 : tensor<16x32xf32>, tensor<32xf32>) outs(%0 : tensor<16x32xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.mulf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<16x32xf32>
  return %121 : tensor<16x32xf32>
}
