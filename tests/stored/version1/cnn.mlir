// Each block is a residual pair of convolutions, then two densely connected ones and a transition.
// Written by benchmarks/write_examples.py.
#map0 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
func.func @main(%arg0: tensor<1x3x16x16xf32>, %arg1: tensor<8x3x3x3xf32>, %arg2: tensor<8xf32>, %arg3: tensor<8x8x3x3xf32>, %arg4: tensor<8xf32>, %arg5: tensor<8x8x3x3xf32>, %arg6: tensor<8xf32>, %arg7: tensor<8x8x1x1xf32>, %arg8: tensor<8xf32>, %arg9: tensor<4x8x3x3xf32>, %arg10: tensor<4xf32>, %arg11: tensor<8x12x1x1xf32>, %arg12: tensor<8xf32>, %arg13: tensor<4x8x3x3xf32>, %arg14: tensor<4xf32>, %arg15: tensor<8x16x1x1xf32>, %arg16: tensor<8xf32>, %arg17: tensor<8x8x3x3xf32>, %arg18: tensor<8xf32>, %arg19: tensor<8x8x3x3xf32>, %arg20: tensor<8xf32>, %arg21: tensor<8x8x1x1xf32>, %arg22: tensor<8xf32>, %arg23: tensor<4x8x3x3xf32>, %arg24: tensor<4xf32>, %arg25: tensor<8x12x1x1xf32>, %arg26: tensor<8xf32>, %arg27: tensor<4x8x3x3xf32>, %arg28: tensor<4xf32>, %arg29: tensor<8x16x1x1xf32>, %arg30: tensor<8xf32>, %arg31: tensor<10x512xf32>, %arg32: tensor<10xf32>) -> (tensor<1x10xf32>) {
  %0 = arith.constant 0.000000e+00 : f32
  %1 = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x3x16x16xf32> to tensor<1x3x18x18xf32>
  %2 = tensor.empty() : tensor<1x8x16x16xf32>
  %3 = linalg.broadcast ins(%arg2 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %4 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%1, %arg1 : tensor<1x3x18x18xf32>, tensor<8x3x3x3xf32>) outs(%3 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %5 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%4 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %6 = tensor.pad %5 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %7 = linalg.broadcast ins(%arg4 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %8 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%6, %arg3 : tensor<1x8x18x18xf32>, tensor<8x8x3x3xf32>) outs(%7 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %9 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%8 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %10 = tensor.pad %9 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %11 = linalg.broadcast ins(%arg6 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %12 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%10, %arg5 : tensor<1x8x18x18xf32>, tensor<8x8x3x3xf32>) outs(%11 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %13 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%12, %5 : tensor<1x8x16x16xf32>, tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %14 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%13 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %15 = linalg.broadcast ins(%arg8 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %16 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%14, %arg7 : tensor<1x8x16x16xf32>, tensor<8x8x1x1xf32>) outs(%15 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %17 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%16 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %18 = tensor.pad %17 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %19 = tensor.empty() : tensor<1x4x16x16xf32>
  %20 = linalg.broadcast ins(%arg10 : tensor<4xf32>) outs(%19 : tensor<1x4x16x16xf32>) dimensions = [0, 2, 3]
  %21 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%18, %arg9 : tensor<1x8x18x18xf32>, tensor<4x8x3x3xf32>) outs(%20 : tensor<1x4x16x16xf32>) -> tensor<1x4x16x16xf32>
  %22 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%21 : tensor<1x4x16x16xf32>) outs(%19 : tensor<1x4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x4x16x16xf32>
  %23 = tensor.concat dim(1) %14, %22 : (tensor<1x8x16x16xf32>, tensor<1x4x16x16xf32>) -> tensor<1x12x16x16xf32>
  %24 = linalg.broadcast ins(%arg12 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %25 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%23, %arg11 : tensor<1x12x16x16xf32>, tensor<8x12x1x1xf32>) outs(%24 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %26 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%25 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %27 = tensor.pad %26 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %28 = linalg.broadcast ins(%arg14 : tensor<4xf32>) outs(%19 : tensor<1x4x16x16xf32>) dimensions = [0, 2, 3]
  %29 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%27, %arg13 : tensor<1x8x18x18xf32>, tensor<4x8x3x3xf32>) outs(%28 : tensor<1x4x16x16xf32>) -> tensor<1x4x16x16xf32>
  %30 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%29 : tensor<1x4x16x16xf32>) outs(%19 : tensor<1x4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x4x16x16xf32>
  %31 = tensor.concat dim(1) %14, %22, %30 : (tensor<1x8x16x16xf32>, tensor<1x4x16x16xf32>, tensor<1x4x16x16xf32>) -> tensor<1x16x16x16xf32>
  %32 = linalg.broadcast ins(%arg16 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %33 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%31, %arg15 : tensor<1x16x16x16xf32>, tensor<8x16x1x1xf32>) outs(%32 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %34 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%33 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %35 = tensor.pad %34 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %36 = linalg.broadcast ins(%arg18 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %37 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%35, %arg17 : tensor<1x8x18x18xf32>, tensor<8x8x3x3xf32>) outs(%36 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %38 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%37 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %39 = tensor.pad %38 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %40 = linalg.broadcast ins(%arg20 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %41 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%39, %arg19 : tensor<1x8x18x18xf32>, tensor<8x8x3x3xf32>) outs(%40 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %42 = linalg.generic {indexing_maps = [#map0, #map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%41, %34 : tensor<1x8x16x16xf32>, tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %43 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%42 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %44 = linalg.broadcast ins(%arg22 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %45 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%43, %arg21 : tensor<1x8x16x16xf32>, tensor<8x8x1x1xf32>) outs(%44 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %46 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%45 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %47 = tensor.pad %46 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %48 = linalg.broadcast ins(%arg24 : tensor<4xf32>) outs(%19 : tensor<1x4x16x16xf32>) dimensions = [0, 2, 3]
  %49 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%47, %arg23 : tensor<1x8x18x18xf32>, tensor<4x8x3x3xf32>) outs(%48 : tensor<1x4x16x16xf32>) -> tensor<1x4x16x16xf32>
  %50 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%49 : tensor<1x4x16x16xf32>) outs(%19 : tensor<1x4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x4x16x16xf32>
  %51 = tensor.concat dim(1) %43, %50 : (tensor<1x8x16x16xf32>, tensor<1x4x16x16xf32>) -> tensor<1x12x16x16xf32>
  %52 = linalg.broadcast ins(%arg26 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %53 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%51, %arg25 : tensor<1x12x16x16xf32>, tensor<8x12x1x1xf32>) outs(%52 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %54 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%53 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %55 = tensor.pad %54 low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i0: index, %i1: index, %i2: index, %i3: index):
    tensor.yield %0 : f32
  } : tensor<1x8x16x16xf32> to tensor<1x8x18x18xf32>
  %56 = linalg.broadcast ins(%arg28 : tensor<4xf32>) outs(%19 : tensor<1x4x16x16xf32>) dimensions = [0, 2, 3]
  %57 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%55, %arg27 : tensor<1x8x18x18xf32>, tensor<4x8x3x3xf32>) outs(%56 : tensor<1x4x16x16xf32>) -> tensor<1x4x16x16xf32>
  %58 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%57 : tensor<1x4x16x16xf32>) outs(%19 : tensor<1x4x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x4x16x16xf32>
  %59 = tensor.concat dim(1) %43, %50, %58 : (tensor<1x8x16x16xf32>, tensor<1x4x16x16xf32>, tensor<1x4x16x16xf32>) -> tensor<1x16x16x16xf32>
  %60 = linalg.broadcast ins(%arg30 : tensor<8xf32>) outs(%2 : tensor<1x8x16x16xf32>) dimensions = [0, 2, 3]
  %61 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%59, %arg29 : tensor<1x16x16x16xf32>, tensor<8x16x1x1xf32>) outs(%60 : tensor<1x8x16x16xf32>) -> tensor<1x8x16x16xf32>
  %62 = linalg.generic {indexing_maps = [#map0, #map0], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%61 : tensor<1x8x16x16xf32>) outs(%2 : tensor<1x8x16x16xf32>) {
  ^bb0(%x0: f32, %out: f32):
    %y = arith.maximumf %x0, %0 : f32
    linalg.yield %y : f32
  } -> tensor<1x8x16x16xf32>
  %63 = tensor.empty() : tensor<2x2xf32>
  %64 = arith.constant -1.000000e+30 : f32
  %65 = tensor.empty() : tensor<1x8x8x8xf32>
  %66 = linalg.fill ins(%64 : f32) outs(%65 : tensor<1x8x8x8xf32>) -> tensor<1x8x8x8xf32>
  %67 = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%62, %63 : tensor<1x8x16x16xf32>, tensor<2x2xf32>) outs(%66 : tensor<1x8x8x8xf32>) -> tensor<1x8x8x8xf32>
  %68 = tensor.collapse_shape %67 [[0], [1, 2, 3]] : tensor<1x8x8x8xf32> into tensor<1x512xf32>
  %69 = tensor.empty() : tensor<512x10xf32>
  %70 = linalg.transpose ins(%arg31 : tensor<10x512xf32>) outs(%69 : tensor<512x10xf32>) permutation = [1, 0]
  %71 = tensor.empty() : tensor<1x10xf32>
  %72 = linalg.fill ins(%0 : f32) outs(%71 : tensor<1x10xf32>) -> tensor<1x10xf32>
  %73 = linalg.matmul ins(%68, %70 : tensor<1x512xf32>, tensor<512x10xf32>) outs(%72 : tensor<1x10xf32>) -> tensor<1x10xf32>
  %74 = linalg.generic {indexing_maps = [#map1, #map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%73, %arg32 : tensor<1x10xf32>, tensor<10xf32>) outs(%71 : tensor<1x10xf32>) {
  ^bb0(%x0: f32, %x1: f32, %out: f32):
    %y = arith.addf %x0, %x1 : f32
    linalg.yield %y : f32
  } -> tensor<1x10xf32>
  return %74 : tensor<1x10xf32>
}
