// abs
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.abs %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// acos
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.acos %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// acosh
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.acosh %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// adaptive_avg_pool
builtin.module {
  func.func @main(%0: tensor<1x3x8xf32>) -> tensor<1x3x11xf32> {
    %1 = ccuo.adaptive_avg_pool %0 {size = [11 : i64]} : (tensor<1x3x8xf32>) -> tensor<1x3x11xf32>
    func.return %1 : tensor<1x3x11xf32>
  }
}

// -----
// adaptive_max_pool
builtin.module {
  func.func @main(%0: tensor<1x3x8xf32>) -> tensor<1x3x11xf32> {
    %1 = ccuo.adaptive_max_pool %0 {size = [11 : i64]} : (tensor<1x3x8xf32>) -> tensor<1x3x11xf32>
    func.return %1 : tensor<1x3x11xf32>
  }
}

// -----
// add
builtin.module {
  func.func @main(%0: tensor<3x37xf32>, %1: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %2 = ccuo.add %0, %1 : tensor<3x37xf32>
    func.return %2 : tensor<3x37xf32>
  }
}

// -----
// affine_grid
builtin.module {
  func.func @main(%0: tensor<2x3x4xf32>) -> tensor<2x2x1x4x3xf32> {
    %1 = ccuo.affine_grid %0 {size = [2 : i64, 1 : i64, 4 : i64], align_corners = true} : (tensor<2x3x4xf32>) -> tensor<2x2x1x4x3xf32>
    func.return %1 : tensor<2x2x1x4x3xf32>
  }
}

// -----
// alibi_bias
builtin.module {
  func.func @main(%0: tensor<5xf32>, %1: tensor<2xi64>) -> tensor<2x5x3x19xf32> {
    %2 = ccuo.alibi_bias %0, %1 {queries = 3 : i64, keys = 19 : i64} : (tensor<5xf32>, tensor<2xi64>) -> tensor<2x5x3x19xf32>
    func.return %2 : tensor<2x5x3x19xf32>
  }
}

// -----
// all_gather
builtin.module {
  func.func @main(%0: tensor<3x19xf32>) -> tensor<3x3x19xf32> {
    %1 = ccuo.all_gather %0 : (tensor<3x19xf32>) -> tensor<3x3x19xf32>
    func.return %1 : tensor<3x3x19xf32>
  }
}

// -----
// all_reduce
builtin.module {
  func.func @main(%0: tensor<3x2x19xf32>) -> tensor<3x2x19xf32> {
    %1 = ccuo.all_reduce %0 : tensor<3x2x19xf32>
    func.return %1 : tensor<3x2x19xf32>
  }
}

// -----
// all_to_all
builtin.module {
  func.func @main(%0: tensor<2x2xf32>) -> tensor<2x2xf32> {
    %1 = ccuo.all_to_all %0 : tensor<2x2xf32>
    func.return %1 : tensor<2x2xf32>
  }
}

// -----
// arange
builtin.module {
  func.func @main(%0: tensor<f32>, %1: tensor<f32>) -> tensor<37xf32> {
    %2 = ccuo.arange %0, %1 {count = 37 : i64} : (tensor<f32>, tensor<f32>) -> tensor<37xf32>
    func.return %2 : tensor<37xf32>
  }
}

// -----
// argmax
builtin.module {
  func.func @main(%0: tensor<19x4xf32>) -> tensor<19xi64> {
    %1 = ccuo.argmax %0 {axis = 1 : i64, last = false} : (tensor<19x4xf32>) -> tensor<19xi64>
    func.return %1 : tensor<19xi64>
  }
}

// -----
// argmin
builtin.module {
  func.func @main(%0: tensor<19x4xf32>) -> tensor<19xi64> {
    %1 = ccuo.argmin %0 {axis = 1 : i64, last = false} : (tensor<19x4xf32>) -> tensor<19xi64>
    func.return %1 : tensor<19xi64>
  }
}

// -----
// argsort
builtin.module {
  func.func @main(%0: tensor<9x3xf32>) -> tensor<9x3xi64> {
    %1 = ccuo.argsort %0 {axis = 0 : i64, descending = true} : (tensor<9x3xf32>) -> tensor<9x3xi64>
    func.return %1 : tensor<9x3xi64>
  }
}

// -----
// asin
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.asin %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// asinh
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.asinh %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// atan
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.atan %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// atan2
builtin.module {
  func.func @main(%0: tensor<11x19xf32>, %1: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %2 = ccuo.atan2 %0, %1 : tensor<11x19xf32>
    func.return %2 : tensor<11x19xf32>
  }
}

// -----
// atanh
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.atanh %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// attention
builtin.module {
  func.func @main(%0: tensor<1x1x2x3xf32>, %1: tensor<1x1x0x3xf32>, %2: tensor<1x1x0x5xf32>, %3: tensor<1x1x1x1xi1>, %4: tensor<1xi64>, %5: tensor<1xi64>) -> tensor<1x1x2x5xf32> {
    %6 = ccuo.attention %0, %1, %2, %3, %4, %5 {scale = 1.000000e+00 : f64, causal = false, left_window = -1 : i64, right_window = -1 : i64, softcap = 0.000000e+00 : f64, softmax = "masked"} : (tensor<1x1x2x3xf32>, tensor<1x1x0x3xf32>, tensor<1x1x0x5xf32>, tensor<1x1x1x1xi1>, tensor<1xi64>, tensor<1xi64>) -> tensor<1x1x2x5xf32>
    func.return %6 : tensor<1x1x2x5xf32>
  }
}

// -----
// avg_pool
builtin.module {
  func.func @main(%0: tensor<1x2x19xf32>) -> tensor<1x2x20xf32> {
    %1 = ccuo.avg_pool %0 {kernel_shape = [2 : i64], strides = [], dilations = [2 : i64], pads = [3 : i64, 0 : i64], ceil_mode = false, count_include_pad = false} : (tensor<1x2x19xf32>) -> tensor<1x2x20xf32>
    func.return %1 : tensor<1x2x20xf32>
  }
}

// -----
// batchnorm
builtin.module {
  func.func @main(%0: tensor<0x3xf32>, %1: tensor<3xf32>, %2: tensor<3xf32>, %3: tensor<3xf32>, %4: tensor<3xf32>) -> tensor<0x3xf32> {
    %5 = ccuo.batchnorm %0, %1, %2, %3, %4 {epsilon = 1.000000e-03 : f64} : (tensor<0x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<0x3xf32>
    func.return %5 : tensor<0x3xf32>
  }
}

// -----
// bit_and
builtin.module {
  func.func @main(%0: tensor<11x19xi32>, %1: tensor<11x19xi32>) -> tensor<11x19xi32> {
    %2 = ccuo.bit_and %0, %1 : tensor<11x19xi32>
    func.return %2 : tensor<11x19xi32>
  }
}

// -----
// bit_not
builtin.module {
  func.func @main(%0: tensor<11x19xi32>) -> tensor<11x19xi32> {
    %1 = ccuo.bit_not %0 : tensor<11x19xi32>
    func.return %1 : tensor<11x19xi32>
  }
}

// -----
// bit_or
builtin.module {
  func.func @main(%0: tensor<11x19xi32>, %1: tensor<11x19xi32>) -> tensor<11x19xi32> {
    %2 = ccuo.bit_or %0, %1 : tensor<11x19xi32>
    func.return %2 : tensor<11x19xi32>
  }
}

// -----
// bit_xor
builtin.module {
  func.func @main(%0: tensor<11x19xi32>, %1: tensor<11x19xi32>) -> tensor<11x19xi32> {
    %2 = ccuo.bit_xor %0, %1 : tensor<11x19xi32>
    func.return %2 : tensor<11x19xi32>
  }
}

// -----
// bitcast
builtin.module {
  func.func @main(%0: tensor<3x21xf32>) -> tensor<3x21xf32> {
    %1 = ccuo.bitcast %0 : tensor<3x21xf32>
    func.return %1 : tensor<3x21xf32>
  }
}

// -----
// box_iou
builtin.module {
  func.func @main(%0: tensor<0x4xf32>, %1: tensor<2x4xf32>) -> tensor<0x2xf32> {
    %2 = ccuo.box_iou %0, %1 : (tensor<0x4xf32>, tensor<2x4xf32>) -> tensor<0x2xf32>
    func.return %2 : tensor<0x2xf32>
  }
}

// -----
// broadcast
builtin.module {
  func.func @main(%0: tensor<f32>) -> tensor<2x19xf32> {
    %1 = ccuo.broadcast %0 : (tensor<f32>) -> tensor<2x19xf32>
    func.return %1 : tensor<2x19xf32>
  }
}

// -----
// cast
builtin.module {
  func.func @main(%0: tensor<3x21xf32>) -> tensor<3x21xf32> {
    %1 = ccuo.cast %0 : tensor<3x21xf32>
    func.return %1 : tensor<3x21xf32>
  }
}

// -----
// causal_conv1d
builtin.module {
  func.func @main(%0: tensor<2x3x0xf32>, %1: tensor<3x2xf32>, %2: tensor<3xf32>, %3: tensor<2x3x1xf32>) -> (tensor<2x3x0xf32>, tensor<2x3x1xf32>) {
    %4, %5 = ccuo.causal_conv1d %0, %1, %2, %3 {dilation = 1 : i64} : (tensor<2x3x0xf32>, tensor<3x2xf32>, tensor<3xf32>, tensor<2x3x1xf32>) -> (tensor<2x3x0xf32>, tensor<2x3x1xf32>)
    func.return %4, %5 : tensor<2x3x0xf32>, tensor<2x3x1xf32>
  }
}

// -----
// causal_mask
builtin.module {
  func.func @main(%0: tensor<1xi64>) -> tensor<1x4x9xi1> {
    %1 = ccuo.causal_mask %0 {queries = 4 : i64, keys = 9 : i64, left_window = 2 : i64, right_window = -1 : i64} : (tensor<1xi64>) -> tensor<1x4x9xi1>
    func.return %1 : tensor<1x4x9xi1>
  }
}

// -----
// ceil
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.ceil %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// celu
builtin.module {
  func.func @main(%0: tensor<19xf32>) -> tensor<19xf32> {
    %1 = ccuo.celu %0 {alpha = 1.700000e+00 : f64} : tensor<19xf32>
    func.return %1 : tensor<19xf32>
  }
}

// -----
// clamp
builtin.module {
  func.func @main(%0: tensor<11x19xf32>, %1: tensor<11x19xf32>, %2: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %3 = ccuo.clamp %0, %1, %2 : tensor<11x19xf32>
    func.return %3 : tensor<11x19xf32>
  }
}

// -----
// compact
builtin.module {
  func.func @main(%0: tensor<37xf32>, %1: tensor<37xi1>) -> (tensor<37xf32>, tensor<i64>) {
    %2, %3 = ccuo.compact %0, %1 {axis = 0 : i64} : (tensor<37xf32>, tensor<37xi1>) -> (tensor<37xf32>, tensor<i64>)
    func.return %2, %3 : tensor<37xf32>, tensor<i64>
  }
}

// -----
// compare
builtin.module {
  func.func @main(%0: tensor<7x19xf32>, %1: tensor<7x19xf32>) -> tensor<7x19xi1> {
    %2 = ccuo.compare %0, %1 {relation = "eq"} : (tensor<7x19xf32>, tensor<7x19xf32>) -> tensor<7x19xi1>
    func.return %2 : tensor<7x19xi1>
  }
}

// -----
// concat
builtin.module {
  func.func @main(%0: tensor<2x3xf32>, %1: tensor<2x17xf32>) -> tensor<2x20xf32> {
    %2 = ccuo.concat %0, %1 {axis = 1 : i64} : (tensor<2x3xf32>, tensor<2x17xf32>) -> tensor<2x20xf32>
    func.return %2 : tensor<2x20xf32>
  }
}

// -----
// conv
builtin.module {
  func.func @main(%0: tensor<1x2x19xf32>, %1: tensor<3x2x1xf32>) -> tensor<1x3x19xf32> {
    %2 = ccuo.conv %0, %1 {strides = [], dilations = [], pads = [], groups = 1 : i64} : (tensor<1x2x19xf32>, tensor<3x2x1xf32>) -> tensor<1x3x19xf32>
    func.return %2 : tensor<1x3x19xf32>
  }
}

// -----
// conv_transpose
builtin.module {
  func.func @main(%0: tensor<1x2x19xf32>, %1: tensor<2x1x2xf32>) -> tensor<1x1x20xf32> {
    %2 = ccuo.conv_transpose %0, %1 {strides = [], dilations = [], pads = [], groups = 1 : i64} : (tensor<1x2x19xf32>, tensor<2x1x2xf32>) -> tensor<1x1x20xf32>
    func.return %2 : tensor<1x1x20xf32>
  }
}

// -----
// cos
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.cos %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// cosh
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.cosh %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// cross_entropy
builtin.module {
  func.func @main(%0: tensor<3x3xf32>, %1: tensor<3xi32>, %2: tensor<3xf32>) -> tensor<f32> {
    %3 = ccuo.cross_entropy %0, %1, %2 {reduction = "mean", ignore_index = -100 : i64} : (tensor<3x3xf32>, tensor<3xi32>, tensor<3xf32>) -> tensor<f32>
    func.return %3 : tensor<f32>
  }
}

// -----
// cumprod
builtin.module {
  func.func @main(%0: tensor<3x7xf32>) -> tensor<3x7xf32> {
    %1 = ccuo.cumprod %0 {axis = 1 : i64, exclusive = true, reverse = false} : tensor<3x7xf32>
    func.return %1 : tensor<3x7xf32>
  }
}

// -----
// cumsum
builtin.module {
  func.func @main(%0: tensor<3x7xf32>) -> tensor<3x7xf32> {
    %1 = ccuo.cumsum %0 {axis = 1 : i64, exclusive = true, reverse = false} : tensor<3x7xf32>
    func.return %1 : tensor<3x7xf32>
  }
}

// -----
// deform_conv
builtin.module {
  func.func @main(%0: tensor<1x1x12xf32>, %1: tensor<2x1x2xf32>, %2: tensor<1x2x11xf32>, %3: tensor<1x2x11xf32>) -> tensor<1x2x11xf32> {
    %4 = ccuo.deform_conv %0, %1, %2, %3 {strides = [], dilations = [], pads = [], groups = 1 : i64, offset_groups = 1 : i64} : (tensor<1x1x12xf32>, tensor<2x1x2xf32>, tensor<1x2x11xf32>, tensor<1x2x11xf32>) -> tensor<1x2x11xf32>
    func.return %4 : tensor<1x2x11xf32>
  }
}

// -----
// depth_to_space
builtin.module {
  func.func @main(%0: tensor<1x18x2x7xf32>) -> tensor<1x2x6x21xf32> {
    %1 = ccuo.depth_to_space %0 {block = 3 : i64, mode = "CRD"} : (tensor<1x18x2x7xf32>) -> tensor<1x2x6x21xf32>
    func.return %1 : tensor<1x2x6x21xf32>
  }
}

// -----
// depthwise_conv
builtin.module {
  func.func @main(%0: tensor<1x2x19xf32>, %1: tensor<2x1x2xf32>) -> tensor<1x2x18xf32> {
    %2 = ccuo.depthwise_conv %0, %1 {strides = [], dilations = [], pads = []} : (tensor<1x2x19xf32>, tensor<2x1x2xf32>) -> tensor<1x2x18xf32>
    func.return %2 : tensor<1x2x18xf32>
  }
}

// -----
// dequantize
builtin.module {
  func.func @main(%0: tensor<2x3x5xui8>, %1: tensor<1x3x1xf16>, %2: tensor<1x3x1xui8>) -> tensor<2x3x5xf16> {
    %3 = ccuo.dequantize %0, %1, %2 : (tensor<2x3x5xui8>, tensor<1x3x1xf16>, tensor<1x3x1xui8>) -> tensor<2x3x5xf16>
    func.return %3 : tensor<2x3x5xf16>
  }
}

// -----
// det
builtin.module {
  func.func @main(%0: tensor<19x2x2xf32>) -> tensor<19xf32> {
    %1 = ccuo.det %0 : (tensor<19x2x2xf32>) -> tensor<19xf32>
    func.return %1 : tensor<19xf32>
  }
}

// -----
// dft
builtin.module {
  func.func @main(%0: tensor<3x4x2xf32>) -> tensor<3x6x1xf32> {
    %1 = ccuo.dft %0 {axis = 1 : i64, length = 6 : i64, inverse = true, onesided = true} : (tensor<3x4x2xf32>) -> tensor<3x6x1xf32>
    func.return %1 : tensor<3x6x1xf32>
  }
}

// -----
// div
builtin.module {
  func.func @main(%0: tensor<3x37xf32>, %1: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %2 = ccuo.div %0, %1 : tensor<3x37xf32>
    func.return %2 : tensor<3x37xf32>
  }
}

// -----
// dropout
builtin.module {
  func.func @main(%0: tensor<5xf32>, %1: tensor<2xi64>) -> (tensor<5xf32>, tensor<5xi1>) {
    %2, %3 = ccuo.dropout %0, %1 {ratio = 0.000000e+00 : f64} : (tensor<5xf32>, tensor<2xi64>) -> (tensor<5xf32>, tensor<5xi1>)
    func.return %2, %3 : tensor<5xf32>, tensor<5xi1>
  }
}

// -----
// dynamic_quantize
builtin.module {
  func.func @main(%0: tensor<19x2xf32>) -> (tensor<19x2xui8>, tensor<19x1xf32>, tensor<19x1xui8>) {
    %1, %2, %3 = ccuo.dynamic_quantize %0 {axes = [1 : i64], symmetric = false} : (tensor<19x2xf32>) -> (tensor<19x2xui8>, tensor<19x1xf32>, tensor<19x1xui8>)
    func.return %1, %2, %3 : tensor<19x2xui8>, tensor<19x1xf32>, tensor<19x1xui8>
  }
}

// -----
// dynamic_slice
builtin.module {
  func.func @main(%0: tensor<2x23xf32>, %1: tensor<i32>) -> tensor<2x17xf32> {
    %2 = ccuo.dynamic_slice %0, %1 {axis = 1 : i64, size = 17 : i64} : (tensor<2x23xf32>, tensor<i32>) -> tensor<2x17xf32>
    func.return %2 : tensor<2x17xf32>
  }
}

// -----
// dynamic_update_slice
builtin.module {
  func.func @main(%0: tensor<3x5x2xf32>, %1: tensor<3x3x2xf32>, %2: tensor<3xi64>) -> tensor<3x5x2xf32> {
    %3 = ccuo.dynamic_update_slice %0, %1, %2 {axis = 1 : i64, circular = true} : (tensor<3x5x2xf32>, tensor<3x3x2xf32>, tensor<3xi64>) -> tensor<3x5x2xf32>
    func.return %3 : tensor<3x5x2xf32>
  }
}

// -----
// einsum
builtin.module {
  func.func @main(%0: tensor<3x3x2xf32>, %1: tensor<2xf32>, %2: tensor<5x2xf32>) -> tensor<5x3xf32> {
    %3 = ccuo.einsum %0, %1, %2 {equation = "iij,j,kl->ki"} : (tensor<3x3x2xf32>, tensor<2xf32>, tensor<5x2xf32>) -> tensor<5x3xf32>
    func.return %3 : tensor<5x3xf32>
  }
}

// -----
// elu
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.elu %0 {alpha = 1.000000e+00 : f64} : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// embedding
builtin.module {
  func.func @main(%0: tensor<7x3xf32>, %1: tensor<0xi32>) -> tensor<0x3xf32> {
    %2 = ccuo.embedding %0, %1 {scale = 1.000000e+00 : f64} : (tensor<7x3xf32>, tensor<0xi32>) -> tensor<0x3xf32>
    func.return %2 : tensor<0x3xf32>
  }
}

// -----
// erf
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.erf %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// exp
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.exp %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// exp2
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.exp2 %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// expm1
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.expm1 %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// eye
builtin.module {
  func.func @main() -> tensor<3x2xf32> {
    %0 = ccuo.eye {diagonal = -1 : i64} : tensor<3x2xf32>
    func.return %0 : tensor<3x2xf32>
  }
}

// -----
// flash_attention
builtin.module {
  func.func @main(%0: tensor<1x1x3x2xf32>, %1: tensor<1x1x4x2xf32>, %2: tensor<1x1x4x4xf32>, %3: tensor<1x1x3x1xi1>, %4: tensor<1xi64>, %5: tensor<1xi64>, %6: tensor<2xi64>) -> (tensor<1x1x3x4xf32>, tensor<1x1x3xf32>) {
    %7, %8 = ccuo.flash_attention %0, %1, %2, %3, %4, %5, %6 {scale = 1.000000e+00 : f64, causal = false, left_window = -1 : i64, right_window = 1 : i64, softcap = 0.000000e+00 : f64, softmax = "masked", dropout = 0.000000e+00 : f64} : (tensor<1x1x3x2xf32>, tensor<1x1x4x2xf32>, tensor<1x1x4x4xf32>, tensor<1x1x3x1xi1>, tensor<1xi64>, tensor<1xi64>, tensor<2xi64>) -> (tensor<1x1x3x4xf32>, tensor<1x1x3xf32>)
    func.return %7, %8 : tensor<1x1x3x4xf32>, tensor<1x1x3xf32>
  }
}

// -----
// flip
builtin.module {
  func.func @main(%0: tensor<2x3x19xf32>) -> tensor<2x3x19xf32> {
    %1 = ccuo.flip %0 {axes = [2 : i64, 0 : i64]} : tensor<2x3x19xf32>
    func.return %1 : tensor<2x3x19xf32>
  }
}

// -----
// floor
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.floor %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// floor_div
builtin.module {
  func.func @main(%0: tensor<11x19xf32>, %1: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %2 = ccuo.floor_div %0, %1 : tensor<11x19xf32>
    func.return %2 : tensor<11x19xf32>
  }
}

// -----
// fold
builtin.module {
  func.func @main(%0: tensor<1x2x2x4xf32>) -> tensor<1x2x12xf32> {
    %1 = ccuo.fold %0 {size = [12 : i64], strides = [3 : i64], dilations = [], pads = []} : (tensor<1x2x2x4xf32>) -> tensor<1x2x12xf32>
    func.return %1 : tensor<1x2x12xf32>
  }
}

// -----
// fp8_block_quantize
builtin.module {
  func.func @main(%0: tensor<5x19xf32>) -> (tensor<5x19xf8E5M2>, tensor<3x7xf32>) {
    %1, %2 = ccuo.fp8_block_quantize %0 {block = [2 : i64, 3 : i64]} : (tensor<5x19xf32>) -> (tensor<5x19xf8E5M2>, tensor<3x7xf32>)
    func.return %1, %2 : tensor<5x19xf8E5M2>, tensor<3x7xf32>
  }
}

// -----
// fp8_blockwise_matmul
builtin.module {
  func.func @main(%0: tensor<7x2xf8E4M3FN>, %1: tensor<2x9xf8E4M3FN>, %2: tensor<4x2xf32>, %3: tensor<2x3xf32>) -> tensor<7x9xf32> {
    %4 = ccuo.fp8_blockwise_matmul %0, %1, %2, %3 {block = [2 : i64, 1 : i64, 3 : i64]} : (tensor<7x2xf8E4M3FN>, tensor<2x9xf8E4M3FN>, tensor<4x2xf32>, tensor<2x3xf32>) -> tensor<7x9xf32>
    func.return %4 : tensor<7x9xf32>
  }
}

// -----
// full
builtin.module {
  func.func @main() -> tensor<83x101xf32> {
    %0 = ccuo.full {value = 0xfff0000000000000 : f64} : tensor<83x101xf32>
    func.return %0 : tensor<83x101xf32>
  }
}

// -----
// fused_add_norm
builtin.module {
  func.func @main(%0: tensor<0x3x19xf32>, %1: tensor<0x3x19xf32>, %2: tensor<19xf32>, %3: tensor<19xf32>) -> (tensor<0x3x19xf32>, tensor<0x3x19xf32>) {
    %4, %5 = ccuo.fused_add_norm %0, %1, %2, %3 {epsilon = 1.000000e-05 : f64, rms = false} : (tensor<0x3x19xf32>, tensor<0x3x19xf32>, tensor<19xf32>, tensor<19xf32>) -> (tensor<0x3x19xf32>, tensor<0x3x19xf32>)
    func.return %4, %5 : tensor<0x3x19xf32>, tensor<0x3x19xf32>
  }
}

// -----
// fused_conv_norm_act
builtin.module {
  func.func @main(%0: tensor<0x2x4x5xf32>, %1: tensor<3x2x3x3xf32>, %2: tensor<3xf32>, %3: tensor<3xf32>, %4: tensor<3xf32>, %5: tensor<3xf32>, %6: tensor<f32>) -> tensor<0x3x2x2xf32> {
    %7 = ccuo.fused_conv_norm_act %0, %1, %2, %3, %4, %5, %6 {activation = "silu", strides = [1 : i64, 2 : i64], dilations = [], pads = [], groups = 1 : i64, epsilon = 1.000000e-05 : f64} : (tensor<0x2x4x5xf32>, tensor<3x2x3x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<f32>) -> tensor<0x3x2x2xf32>
    func.return %7 : tensor<0x3x2x2xf32>
  }
}

// -----
// fused_gated_mlp
builtin.module {
  func.func @main(%0: tensor<0x5xf32>, %1: tensor<19x5xf32>, %2: tensor<19x5xf32>, %3: tensor<4x19xf32>) -> tensor<0x4xf32> {
    %4 = ccuo.fused_gated_mlp %0, %1, %2, %3 {activation = "gelu_tanh"} : (tensor<0x5xf32>, tensor<19x5xf32>, tensor<19x5xf32>, tensor<4x19xf32>) -> tensor<0x4xf32>
    func.return %4 : tensor<0x4xf32>
  }
}

// -----
// fused_linear_act
builtin.module {
  func.func @main(%0: tensor<3x0xf32>, %1: tensor<19x0xf32>, %2: tensor<19xf32>) -> tensor<3x19xf32> {
    %3 = ccuo.fused_linear_act %0, %1, %2 {activation = "silu"} : (tensor<3x0xf32>, tensor<19x0xf32>, tensor<19xf32>) -> tensor<3x19xf32>
    func.return %3 : tensor<3x19xf32>
  }
}

// -----
// fused_linear_norm
builtin.module {
  func.func @main(%0: tensor<0x3x19xf32>, %1: tensor<19xf32>, %2: tensor<19xf32>, %3: tensor<5x19xf32>, %4: tensor<5xf32>) -> tensor<0x3x5xf32> {
    %5 = ccuo.fused_linear_norm %0, %1, %2, %3, %4 {epsilon = 1.000000e-05 : f64, rms = false} : (tensor<0x3x19xf32>, tensor<19xf32>, tensor<19xf32>, tensor<5x19xf32>, tensor<5xf32>) -> tensor<0x3x5xf32>
    func.return %5 : tensor<0x3x5xf32>
  }
}

// -----
// fused_qkv_rope
builtin.module {
  func.func @main(%0: tensor<0x3x5xf32>, %1: tensor<28x5xf32>, %2: tensor<28xf32>, %3: tensor<1x3x3xf32>, %4: tensor<1x3x3xf32>) -> (tensor<0x2x3x7xf32>, tensor<0x1x3x7xf32>, tensor<0x1x3x7xf32>) {
    %5, %6, %7 = ccuo.fused_qkv_rope %0, %1, %2, %3, %4 {heads = 2 : i64, key_heads = 1 : i64, interleaved = true} : (tensor<0x3x5xf32>, tensor<28x5xf32>, tensor<28xf32>, tensor<1x3x3xf32>, tensor<1x3x3xf32>) -> (tensor<0x2x3x7xf32>, tensor<0x1x3x7xf32>, tensor<0x1x3x7xf32>)
    func.return %5, %6, %7 : tensor<0x2x3x7xf32>, tensor<0x1x3x7xf32>, tensor<0x1x3x7xf32>
  }
}

// -----
// gather
builtin.module {
  func.func @main(%0: tensor<2x3x4xf32>, %1: tensor<i64>) -> tensor<2x4xf32> {
    %2 = ccuo.gather %0, %1 {axis = 1 : i64} : (tensor<2x3x4xf32>, tensor<i64>) -> tensor<2x4xf32>
    func.return %2 : tensor<2x4xf32>
  }
}

// -----
// gather_elements
builtin.module {
  func.func @main(%0: tensor<4x3xf32>, %1: tensor<0x3xi64>) -> tensor<0x3xf32> {
    %2 = ccuo.gather_elements %0, %1 {axis = 0 : i64} : (tensor<4x3xf32>, tensor<0x3xi64>) -> tensor<0x3xf32>
    func.return %2 : tensor<0x3xf32>
  }
}

// -----
// gather_nd
builtin.module {
  func.func @main(%0: tensor<3xf32>, %1: tensor<2x0xi64>) -> tensor<2x3xf32> {
    %2 = ccuo.gather_nd %0, %1 {batch_axes = 0 : i64} : (tensor<3xf32>, tensor<2x0xi64>) -> tensor<2x3xf32>
    func.return %2 : tensor<2x3xf32>
  }
}

// -----
// geglu
builtin.module {
  func.func @main(%0: tensor<19xf32>, %1: tensor<19xf32>) -> tensor<19xf32> {
    %2 = ccuo.geglu %0, %1 {tanh = true} : tensor<19xf32>
    func.return %2 : tensor<19xf32>
  }
}

// -----
// gelu
builtin.module {
  func.func @main(%0: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %1 = ccuo.gelu %0 : tensor<3x37xf32>
    func.return %1 : tensor<3x37xf32>
  }
}

// -----
// gelu_tanh
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.gelu_tanh %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// gemm
builtin.module {
  func.func @main(%0: tensor<2x0xf32>, %1: tensor<0x3xf32>, %2: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %3 = ccuo.gemm %0, %1, %2 {alpha = 1.000000e+00 : f64, beta = 1.000000e+00 : f64, transpose_a = false, transpose_b = false} : (tensor<2x0xf32>, tensor<0x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
    func.return %3 : tensor<2x3xf32>
  }
}

// -----
// global_avg_pool
builtin.module {
  func.func @main(%0: tensor<2x9x3xf32>) -> tensor<2x9x1xf32> {
    %1 = ccuo.global_avg_pool %0 : (tensor<2x9x3xf32>) -> tensor<2x9x1xf32>
    func.return %1 : tensor<2x9x1xf32>
  }
}

// -----
// global_lp_pool
builtin.module {
  func.func @main(%0: tensor<2x9x3xf32>) -> tensor<2x9x1xf32> {
    %1 = ccuo.global_lp_pool %0 {p = 1 : i64} : (tensor<2x9x3xf32>) -> tensor<2x9x1xf32>
    func.return %1 : tensor<2x9x1xf32>
  }
}

// -----
// global_max_pool
builtin.module {
  func.func @main(%0: tensor<2x9x3xf32>) -> tensor<2x9x1xf32> {
    %1 = ccuo.global_max_pool %0 : (tensor<2x9x3xf32>) -> tensor<2x9x1xf32>
    func.return %1 : tensor<2x9x1xf32>
  }
}

// -----
// grid_sample
builtin.module {
  func.func @main(%0: tensor<1x2x5xf32>, %1: tensor<1x19x1xf32>) -> tensor<1x2x19xf32> {
    %2 = ccuo.grid_sample %0, %1 {mode = "cubic", padding = "reflection", align_corners = true} : (tensor<1x2x5xf32>, tensor<1x19x1xf32>) -> tensor<1x2x19xf32>
    func.return %2 : tensor<1x2x19xf32>
  }
}

// -----
// grouped_matmul
builtin.module {
  func.func @main(%0: tensor<13x2xf32>, %1: tensor<4x2x19xf32>, %2: tensor<4xi32>) -> tensor<13x19xf32> {
    %3 = ccuo.grouped_matmul %0, %1, %2 : (tensor<13x2xf32>, tensor<4x2x19xf32>, tensor<4xi32>) -> tensor<13x19xf32>
    func.return %3 : tensor<13x19xf32>
  }
}

// -----
// groupnorm
builtin.module {
  func.func @main(%0: tensor<2x6x3x7xf32>, %1: tensor<6xf32>, %2: tensor<6xf32>) -> tensor<2x6x3x7xf32> {
    %3 = ccuo.groupnorm %0, %1, %2 {groups = 2 : i64, epsilon = 1.000000e-05 : f64} : (tensor<2x6x3x7xf32>, tensor<6xf32>, tensor<6xf32>) -> tensor<2x6x3x7xf32>
    func.return %3 : tensor<2x6x3x7xf32>
  }
}

// -----
// gru_cell
builtin.module {
  func.func @main(%0: tensor<2x9xf32>, %1: tensor<9x3xf32>, %2: tensor<2x3xf32>, %3: tensor<3xf32>) -> tensor<2x3xf32> {
    %4 = ccuo.gru_cell %0, %1, %2, %3 {gate = "hard_sigmoid", candidate = "softsign", clip = 3.000000e+00 : f64, linear_before_reset = true} : (tensor<2x9xf32>, tensor<9x3xf32>, tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
    func.return %4 : tensor<2x3xf32>
  }
}

// -----
// hard_sigmoid
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.hard_sigmoid %0 {alpha = 2.000000e-01 : f64, beta = 5.000000e-01 : f64} : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// hard_swish
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.hard_swish %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// hardmax
builtin.module {
  func.func @main(%0: tensor<3x19xf32>) -> tensor<3x19xf32> {
    %1 = ccuo.hardmax %0 {axis = 0 : i64} : tensor<3x19xf32>
    func.return %1 : tensor<3x19xf32>
  }
}

// -----
// indexed_matmul
builtin.module {
  func.func @main(%0: tensor<2x1x2xf32>, %1: tensor<2x2x9xf32>, %2: tensor<2xi32>) -> tensor<2x1x9xf32> {
    %3 = ccuo.indexed_matmul %0, %1, %2 : (tensor<2x1x2xf32>, tensor<2x2x9xf32>, tensor<2xi32>) -> tensor<2x1x9xf32>
    func.return %3 : tensor<2x1x9xf32>
  }
}

// -----
// instancenorm
builtin.module {
  func.func @main(%0: tensor<2x3x19xf32>, %1: tensor<3xf32>, %2: tensor<3xf32>) -> tensor<2x3x19xf32> {
    %3 = ccuo.instancenorm %0, %1, %2 {epsilon = 1.000000e-05 : f64} : (tensor<2x3x19xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2x3x19xf32>
    func.return %3 : tensor<2x3x19xf32>
  }
}

// -----
// int8_conv
builtin.module {
  func.func @main(%0: tensor<2x4x5x7xui8>, %1: tensor<6x2x3x2xui8>, %2: tensor<ui8>, %3: tensor<6xui8>) -> tensor<2x6x3x6xi32> {
    %4 = ccuo.int8_conv %0, %1, %2, %3 {strides = [2 : i64, 1 : i64], dilations = [1 : i64, 2 : i64], pads = [1 : i64, 0 : i64, 2 : i64, 1 : i64], groups = 2 : i64} : (tensor<2x4x5x7xui8>, tensor<6x2x3x2xui8>, tensor<ui8>, tensor<6xui8>) -> tensor<2x6x3x6xi32>
    func.return %4 : tensor<2x6x3x6xi32>
  }
}

// -----
// int8_matmul
builtin.module {
  func.func @main(%0: tensor<3x0xui8>, %1: tensor<0x2xui8>, %2: tensor<ui8>, %3: tensor<ui8>) -> tensor<3x2xi32> {
    %4 = ccuo.int8_matmul %0, %1, %2, %3 : (tensor<3x0xui8>, tensor<0x2xui8>, tensor<ui8>, tensor<ui8>) -> tensor<3x2xi32>
    func.return %4 : tensor<3x2xi32>
  }
}

// -----
// int_pow
builtin.module {
  func.func @main(%0: tensor<16xi32>, %1: tensor<16xi32>) -> tensor<16xi32> {
    %2 = ccuo.int_pow %0, %1 : tensor<16xi32>
    func.return %2 : tensor<16xi32>
  }
}

// -----
// iota
builtin.module {
  func.func @main() -> tensor<83x101xi64> {
    %0 = ccuo.iota {axis = 0 : i64} : tensor<83x101xi64>
    func.return %0 : tensor<83x101xi64>
  }
}

// -----
// isfinite
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xi1> {
    %1 = ccuo.isfinite %0 : (tensor<11x19xf32>) -> tensor<11x19xi1>
    func.return %1 : tensor<11x19xi1>
  }
}

// -----
// isinf
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xi1> {
    %1 = ccuo.isinf %0 : (tensor<11x19xf32>) -> tensor<11x19xi1>
    func.return %1 : tensor<11x19xi1>
  }
}

// -----
// isnan
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xi1> {
    %1 = ccuo.isnan %0 : (tensor<11x19xf32>) -> tensor<11x19xi1>
    func.return %1 : tensor<11x19xi1>
  }
}

// -----
// kv_cache_append
builtin.module {
  func.func @main(%0: tensor<2x2x5x3xf32>, %1: tensor<2x2x5x9xf32>, %2: tensor<2x2x0x3xf32>, %3: tensor<2x2x0x9xf32>, %4: tensor<2xi64>) -> (tensor<2x2x5x3xf32>, tensor<2x2x5x9xf32>, tensor<2xi64>) {
    %5, %6, %7 = ccuo.kv_cache_append %0, %1, %2, %3, %4 {circular = false} : (tensor<2x2x5x3xf32>, tensor<2x2x5x9xf32>, tensor<2x2x0x3xf32>, tensor<2x2x0x9xf32>, tensor<2xi64>) -> (tensor<2x2x5x3xf32>, tensor<2x2x5x9xf32>, tensor<2xi64>)
    func.return %5, %6, %7 : tensor<2x2x5x3xf32>, tensor<2x2x5x9xf32>, tensor<2xi64>
  }
}

// -----
// kv_cache_gather
builtin.module {
  func.func @main(%0: tensor<2x1x3x2xf32>, %1: tensor<2x0xi64>) -> tensor<2x1x0x2xf32> {
    %2 = ccuo.kv_cache_gather %0, %1 : (tensor<2x1x3x2xf32>, tensor<2x0xi64>) -> tensor<2x1x0x2xf32>
    func.return %2 : tensor<2x1x0x2xf32>
  }
}

// -----
// layernorm
builtin.module {
  func.func @main(%0: tensor<2x3x7xf32>, %1: tensor<3x7xf32>, %2: tensor<3x7xf32>) -> tensor<2x3x7xf32> {
    %3 = ccuo.layernorm %0, %1, %2 {axis = 1 : i64, epsilon = 1.000000e-03 : f64} : (tensor<2x3x7xf32>, tensor<3x7xf32>, tensor<3x7xf32>) -> tensor<2x3x7xf32>
    func.return %3 : tensor<2x3x7xf32>
  }
}

// -----
// leaky_relu
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.leaky_relu %0 {alpha = 1.000000e-02 : f64} : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// linear
builtin.module {
  func.func @main(%0: tensor<2x3x9xf32>, %1: tensor<19x9xf32>, %2: tensor<19xf32>) -> tensor<2x3x19xf32> {
    %3 = ccuo.linear %0, %1, %2 : (tensor<2x3x9xf32>, tensor<19x9xf32>, tensor<19xf32>) -> tensor<2x3x19xf32>
    func.return %3 : tensor<2x3x19xf32>
  }
}

// -----
// linear_attention
builtin.module {
  func.func @main(%0: tensor<2x2x0x5xf32>, %1: tensor<2x1x0x5xf32>, %2: tensor<2x1x0x9xf32>, %3: tensor<2x1x0x1xf32>, %4: tensor<2x1x0xf32>, %5: tensor<2x1x5x9xf32>) -> (tensor<2x2x0x9xf32>, tensor<2x1x5x9xf32>, tensor<2x1x0x5x9xf32>) {
    %6, %7, %8 = ccuo.linear_attention %0, %1, %2, %3, %4, %5 {scale = 1.000000e-02 : f64, delta = true, keeps_states = true} : (tensor<2x2x0x5xf32>, tensor<2x1x0x5xf32>, tensor<2x1x0x9xf32>, tensor<2x1x0x1xf32>, tensor<2x1x0xf32>, tensor<2x1x5x9xf32>) -> (tensor<2x2x0x9xf32>, tensor<2x1x5x9xf32>, tensor<2x1x0x5x9xf32>)
    func.return %6, %7, %8 : tensor<2x2x0x9xf32>, tensor<2x1x5x9xf32>, tensor<2x1x0x5x9xf32>
  }
}

// -----
// log
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.log %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// log1p
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.log1p %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// log2
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.log2 %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// log_softmax
builtin.module {
  func.func @main(%0: tensor<19x3xf32>) -> tensor<19x3xf32> {
    %1 = ccuo.log_softmax %0 {axis = 1 : i64} : tensor<19x3xf32>
    func.return %1 : tensor<19x3xf32>
  }
}

// -----
// logcumsumexp
builtin.module {
  func.func @main(%0: tensor<2x19xf32>) -> tensor<2x19xf32> {
    %1 = ccuo.logcumsumexp %0 {axis = 1 : i64} : tensor<2x19xf32>
    func.return %1 : tensor<2x19xf32>
  }
}

// -----
// logsumexp
builtin.module {
  func.func @main(%0: tensor<37x2xf32>) -> tensor<37xf32> {
    %1 = ccuo.logsumexp %0 {axes = [1 : i64]} : (tensor<37x2xf32>) -> tensor<37xf32>
    func.return %1 : tensor<37xf32>
  }
}

// -----
// lora_linear
builtin.module {
  func.func @main(%0: tensor<0x2xf32>, %1: tensor<3x2xf32>, %2: tensor<3xf32>, %3: tensor<1x2xf32>, %4: tensor<3x1xf32>) -> tensor<0x3xf32> {
    %5 = ccuo.lora_linear %0, %1, %2, %3, %4 {scale = 1.000000e+00 : f64} : (tensor<0x2xf32>, tensor<3x2xf32>, tensor<3xf32>, tensor<1x2xf32>, tensor<3x1xf32>) -> tensor<0x3xf32>
    func.return %5 : tensor<0x3xf32>
  }
}

// -----
// lp_normalize
builtin.module {
  func.func @main(%0: tensor<2x37xf32>) -> tensor<2x37xf32> {
    %1 = ccuo.lp_normalize %0 {axis = 0 : i64, p = 1 : i64} : tensor<2x37xf32>
    func.return %1 : tensor<2x37xf32>
  }
}

// -----
// lp_pool
builtin.module {
  func.func @main(%0: tensor<1x2x19xf32>) -> tensor<1x2x18xf32> {
    %1 = ccuo.lp_pool %0 {kernel_shape = [2 : i64], strides = [], dilations = [], pads = [], ceil_mode = false, p = 3 : i64} : (tensor<1x2x19xf32>) -> tensor<1x2x18xf32>
    func.return %1 : tensor<1x2x18xf32>
  }
}

// -----
// lrn
builtin.module {
  func.func @main(%0: tensor<19x3xf32>) -> tensor<19x3xf32> {
    %1 = ccuo.lrn %0 {size = 4 : i64, alpha = 5.000000e-01 : f64, beta = 5.000000e-01 : f64, bias = 2.000000e+00 : f64} : tensor<19x3xf32>
    func.return %1 : tensor<19x3xf32>
  }
}

// -----
// lstm_cell
builtin.module {
  func.func @main(%0: tensor<1x8xf32>, %1: tensor<8x2xf32>, %2: tensor<1x2xf32>, %3: tensor<1x2xf32>, %4: tensor<6xf32>) -> (tensor<1x2xf32>, tensor<1x2xf32>) {
    %5, %6 = ccuo.lstm_cell %0, %1, %2, %3, %4 {gate = "sigmoid", candidate = "tanh", output = "scaled_tanh(1.5, 0.5)", clip = 2.000000e+00 : f64, coupled = true} : (tensor<1x8xf32>, tensor<8x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>, tensor<6xf32>) -> (tensor<1x2xf32>, tensor<1x2xf32>)
    func.return %5, %6 : tensor<1x2xf32>, tensor<1x2xf32>
  }
}

// -----
// mask_tail
builtin.module {
  func.func @main(%0: tensor<2x3xf32>, %1: tensor<i64>) -> tensor<2x3xf32> {
    %2 = ccuo.mask_tail %0, %1 {axis = 0 : i64, value = 0.000000e+00 : f64} : (tensor<2x3xf32>, tensor<i64>) -> tensor<2x3xf32>
    func.return %2 : tensor<2x3xf32>
  }
}

// -----
// masked_fill
builtin.module {
  func.func @main(%0: tensor<3xf32>, %1: tensor<3xi1>) -> tensor<3xf32> {
    %2 = ccuo.masked_fill %0, %1 {value = 2.500000e+00 : f64} : (tensor<3xf32>, tensor<3xi1>) -> tensor<3xf32>
    func.return %2 : tensor<3xf32>
  }
}

// -----
// masked_softmax
builtin.module {
  func.func @main(%0: tensor<2x37xf32>, %1: tensor<2x37xi1>) -> tensor<2x37xf32> {
    %2 = ccuo.masked_softmax %0, %1 {axis = 0 : i64} : (tensor<2x37xf32>, tensor<2x37xi1>) -> tensor<2x37xf32>
    func.return %2 : tensor<2x37xf32>
  }
}

// -----
// matmul
builtin.module {
  func.func @main(%0: tensor<2x5x7x9xf32>, %1: tensor<2x5x9x20xf32>) -> tensor<2x5x7x20xf32> {
    %2 = ccuo.matmul %0, %1 : (tensor<2x5x7x9xf32>, tensor<2x5x9x20xf32>) -> tensor<2x5x7x20xf32>
    func.return %2 : tensor<2x5x7x20xf32>
  }
}

// -----
// max_pool
builtin.module {
  func.func @main(%0: tensor<1x2x5xf32>) -> (tensor<1x2x6xf32>, tensor<1x2x6xi64>) {
    %1, %2 = ccuo.max_pool %0 {kernel_shape = [2 : i64], strides = [], dilations = [2 : i64], pads = [3 : i64, 0 : i64], ceil_mode = false, indices = true} : (tensor<1x2x5xf32>) -> (tensor<1x2x6xf32>, tensor<1x2x6xi64>)
    func.return %1, %2 : tensor<1x2x6xf32>, tensor<1x2x6xi64>
  }
}

// -----
// max_roi_pool
builtin.module {
  func.func @main(%0: tensor<2x3x6x7xf32>, %1: tensor<0x4xf32>, %2: tensor<0xi64>) -> tensor<0x3x1x1xf32> {
    %3 = ccuo.max_roi_pool %0, %1, %2 {size = [1 : i64, 1 : i64], spatial_scale = 1.000000e+00 : f64} : (tensor<2x3x6x7xf32>, tensor<0x4xf32>, tensor<0xi64>) -> tensor<0x3x1x1xf32>
    func.return %3 : tensor<0x3x1x1xf32>
  }
}

// -----
// max_unpool
builtin.module {
  func.func @main(%0: tensor<1x2x9xf32>, %1: tensor<1x2x9xi64>) -> tensor<1x2x19xf32> {
    %2 = ccuo.max_unpool %0, %1 : (tensor<1x2x9xf32>, tensor<1x2x9xi64>) -> tensor<1x2x19xf32>
    func.return %2 : tensor<1x2x19xf32>
  }
}

// -----
// maximum
builtin.module {
  func.func @main(%0: tensor<3x37xf32>, %1: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %2 = ccuo.maximum %0, %1 : tensor<3x37xf32>
    func.return %2 : tensor<3x37xf32>
  }
}

// -----
// mean_variance_norm
builtin.module {
  func.func @main(%0: tensor<2x3x19xf32>) -> tensor<2x3x19xf32> {
    %1 = ccuo.mean_variance_norm %0 {axes = [0 : i64, 2 : i64], epsilon = 1.000000e-09 : f64} : tensor<2x3x19xf32>
    func.return %1 : tensor<2x3x19xf32>
  }
}

// -----
// merge_attention
builtin.module {
  func.func @main(%0: tensor<0x1x1x2x3xf32>, %1: tensor<0x1x1x2xf32>) -> (tensor<1x1x2x3xf32>, tensor<1x1x2xf32>) {
    %2, %3 = ccuo.merge_attention %0, %1 : (tensor<0x1x1x2x3xf32>, tensor<0x1x1x2xf32>) -> (tensor<1x1x2x3xf32>, tensor<1x1x2xf32>)
    func.return %2, %3 : tensor<1x1x2x3xf32>, tensor<1x1x2xf32>
  }
}

// -----
// minimum
builtin.module {
  func.func @main(%0: tensor<11x19xf32>, %1: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %2 = ccuo.minimum %0, %1 : tensor<11x19xf32>
    func.return %2 : tensor<11x19xf32>
  }
}

// -----
// mish
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.mish %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// mla_attention
builtin.module {
  func.func @main(%0: tensor<2x3x2x5xf32>, %1: tensor<2x3x2x2xf32>, %2: tensor<2x7x9xf32>, %3: tensor<2x7x2xf32>, %4: tensor<3x9x5xf32>, %5: tensor<3x9x4xf32>, %6: tensor<2xi64>) -> tensor<2x3x2x4xf32> {
    %7 = ccuo.mla_attention %0, %1, %2, %3, %4, %5, %6 {scale = 2.000000e-02 : f64} : (tensor<2x3x2x5xf32>, tensor<2x3x2x2xf32>, tensor<2x7x9xf32>, tensor<2x7x2xf32>, tensor<3x9x5xf32>, tensor<3x9x4xf32>, tensor<2xi64>) -> tensor<2x3x2x4xf32>
    func.return %7 : tensor<2x3x2x4xf32>
  }
}

// -----
// mod
builtin.module {
  func.func @main(%0: tensor<11x19xf32>, %1: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %2 = ccuo.mod %0, %1 : tensor<11x19xf32>
    func.return %2 : tensor<11x19xf32>
  }
}

// -----
// moe_combine
builtin.module {
  func.func @main(%0: tensor<1x0x3xf32>, %1: tensor<1x2x1xi64>, %2: tensor<1x2x1xf32>) -> tensor<1x2x3xf32> {
    %3 = ccuo.moe_combine %0, %1, %2 : (tensor<1x0x3xf32>, tensor<1x2x1xi64>, tensor<1x2x1xf32>) -> tensor<1x2x3xf32>
    func.return %3 : tensor<1x2x3xf32>
  }
}

// -----
// moe_dispatch
builtin.module {
  func.func @main(%0: tensor<2x5x9xf32>, %1: tensor<2x5x2xi64>) -> (tensor<2x6x9xf32>, tensor<2x2xi64>, tensor<2x5x2xi64>) {
    %2, %3, %4 = ccuo.moe_dispatch %0, %1 {experts = 4 : i64, capacity = 3 : i64} : (tensor<2x5x9xf32>, tensor<2x5x2xi64>) -> (tensor<2x6x9xf32>, tensor<2x2xi64>, tensor<2x5x2xi64>)
    func.return %2, %3, %4 : tensor<2x6x9xf32>, tensor<2x2xi64>, tensor<2x5x2xi64>
  }
}

// -----
// moe_ffn
builtin.module {
  func.func @main(%0: tensor<2x0x3xf32>, %1: tensor<2x0x4xf32>, %2: tensor<2x2x3x7xf32>, %3: tensor<2x2x3x7xf32>, %4: tensor<2x2x7x3xf32>) -> tensor<2x0x3xf32> {
    %5 = ccuo.moe_ffn %0, %1, %2, %3, %4 {k = 1 : i64, capacity = 4 : i64, renormalize = false} : (tensor<2x0x3xf32>, tensor<2x0x4xf32>, tensor<2x2x3x7xf32>, tensor<2x2x3x7xf32>, tensor<2x2x7x3xf32>) -> tensor<2x0x3xf32>
    func.return %5 : tensor<2x0x3xf32>
  }
}

// -----
// mul
builtin.module {
  func.func @main(%0: tensor<3x37xf32>, %1: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %2 = ccuo.mul %0, %1 : tensor<3x37xf32>
    func.return %2 : tensor<3x37xf32>
  }
}

// -----
// neg
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.neg %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// nll_loss
builtin.module {
  func.func @main(%0: tensor<3x3xf32>, %1: tensor<3xi32>, %2: tensor<3xf32>) -> tensor<f32> {
    %3 = ccuo.nll_loss %0, %1, %2 {reduction = "mean", ignore_index = -100 : i64} : (tensor<3x3xf32>, tensor<3xi32>, tensor<3xf32>) -> tensor<f32>
    func.return %3 : tensor<f32>
  }
}

// -----
// nms
builtin.module {
  func.func @main(%0: tensor<1x0x4xf32>, %1: tensor<1x2x0xf32>, %2: tensor<f32>, %3: tensor<f32>) -> (tensor<1x2x2xi64>, tensor<1x2xi64>) {
    %4, %5 = ccuo.nms %0, %1, %2, %3 {limit = 2 : i64} : (tensor<1x0x4xf32>, tensor<1x2x0xf32>, tensor<f32>, tensor<f32>) -> (tensor<1x2x2xi64>, tensor<1x2xi64>)
    func.return %4, %5 : tensor<1x2x2xi64>, tensor<1x2xi64>
  }
}

// -----
// one_hot
builtin.module {
  func.func @main(%0: tensor<2x9xi64>) -> tensor<2x9x5xf32> {
    %1 = ccuo.one_hot %0 {axis = 2 : i64, depth = 5 : i64} : (tensor<2x9xi64>) -> tensor<2x9x5xf32>
    func.return %1 : tensor<2x9x5xf32>
  }
}

// -----
// pack_bits
builtin.module {
  func.func @main(%0: tensor<2x19xui8>) -> tensor<2x5xui32> {
    %1 = ccuo.pack_bits %0 {bits = 7 : i64, axis = 1 : i64} : (tensor<2x19xui8>) -> tensor<2x5xui32>
    func.return %1 : tensor<2x5xui32>
  }
}

// -----
// pad
builtin.module {
  func.func @main(%0: tensor<3x19xf32>) -> tensor<3x20xf32> {
    %1 = ccuo.pad %0 {before = [1 : i64, -2 : i64], after = [-1 : i64, 3 : i64], mode = "constant", value = 0xfff0000000000000 : f64} : (tensor<3x19xf32>) -> tensor<3x20xf32>
    func.return %1 : tensor<3x20xf32>
  }
}

// -----
// paged_attention
builtin.module {
  func.func @main(%0: tensor<2x2x0x7xf32>, %1: tensor<5x1x3x7xf32>, %2: tensor<5x1x3x4xf32>, %3: tensor<2x3xi64>, %4: tensor<2xi64>) -> tensor<2x2x0x4xf32> {
    %5 = ccuo.paged_attention %0, %1, %2, %3, %4 {scale = 4.000000e-01 : f64, left_window = -1 : i64, softcap = 0.000000e+00 : f64} : (tensor<2x2x0x7xf32>, tensor<5x1x3x7xf32>, tensor<5x1x3x4xf32>, tensor<2x3xi64>, tensor<2xi64>) -> tensor<2x2x0x4xf32>
    func.return %5 : tensor<2x2x0x4xf32>
  }
}

// -----
// paged_kv_append
builtin.module {
  func.func @main(%0: tensor<5x2x3x7xf32>, %1: tensor<2x2x0x7xf32>, %2: tensor<2x3xi64>, %3: tensor<2xi64>) -> tensor<5x2x3x7xf32> {
    %4 = ccuo.paged_kv_append %0, %1, %2, %3 : (tensor<5x2x3x7xf32>, tensor<2x2x0x7xf32>, tensor<2x3xi64>, tensor<2xi64>) -> tensor<5x2x3x7xf32>
    func.return %4 : tensor<5x2x3x7xf32>
  }
}

// -----
// patch_embed
builtin.module {
  func.func @main(%0: tensor<1x1x19xf32>, %1: tensor<2x1x2xf32>, %2: tensor<2xf32>) -> tensor<1x9x2xf32> {
    %3 = ccuo.patch_embed %0, %1, %2 : (tensor<1x1x19xf32>, tensor<2x1x2xf32>, tensor<2xf32>) -> tensor<1x9x2xf32>
    func.return %3 : tensor<1x9x2xf32>
  }
}

// -----
// pow
builtin.module {
  func.func @main(%0: tensor<3x37xf32>, %1: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %2 = ccuo.pow %0, %1 : tensor<3x37xf32>
    func.return %2 : tensor<3x37xf32>
  }
}

// -----
// prelu
builtin.module {
  func.func @main(%0: tensor<11x19xf32>, %1: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %2 = ccuo.prelu %0, %1 : tensor<11x19xf32>
    func.return %2 : tensor<11x19xf32>
  }
}

// -----
// quantize
builtin.module {
  func.func @main(%0: tensor<2x3x5xf16>, %1: tensor<1x3x1xf16>, %2: tensor<1x3x1xui8>) -> tensor<2x3x5xui8> {
    %3 = ccuo.quantize %0, %1, %2 : (tensor<2x3x5xf16>, tensor<1x3x1xf16>, tensor<1x3x1xui8>) -> tensor<2x3x5xui8>
    func.return %3 : tensor<2x3x5xui8>
  }
}

// -----
// random_bits
builtin.module {
  func.func @main(%0: tensor<2xi64>) -> tensor<3x7xui64> {
    %1 = ccuo.random_bits %0 : (tensor<2xi64>) -> tensor<3x7xui64>
    func.return %1 : tensor<3x7xui64>
  }
}

// -----
// random_uniform
builtin.module {
  func.func @main(%0: tensor<2xi64>) -> tensor<5xf32> {
    %1 = ccuo.random_uniform %0 : (tensor<2xi64>) -> tensor<5xf32>
    func.return %1 : tensor<5xf32>
  }
}

// -----
// reciprocal
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.reciprocal %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// reduce
builtin.module {
  func.func @main(%0: tensor<3x19xf32>) -> tensor<3xf32> {
    %1 = ccuo.reduce %0 {combiner = "add", axes = [1 : i64]} : (tensor<3x19xf32>) -> tensor<3xf32>
    func.return %1 : tensor<3xf32>
  }
}

// -----
// reduce_all
builtin.module {
  func.func @main(%0: tensor<2x9x2xi1>) -> tensor<1x9x1xi1> {
    %1 = ccuo.reduce_all %0 {axes = [0 : i64, 2 : i64], keepdims = true} : (tensor<2x9x2xi1>) -> tensor<1x9x1xi1>
    func.return %1 : tensor<1x9x1xi1>
  }
}

// -----
// reduce_any
builtin.module {
  func.func @main(%0: tensor<2x9x2xi1>) -> tensor<1x9x1xi1> {
    %1 = ccuo.reduce_any %0 {axes = [0 : i64, 2 : i64], keepdims = true} : (tensor<2x9x2xi1>) -> tensor<1x9x1xi1>
    func.return %1 : tensor<1x9x1xi1>
  }
}

// -----
// reduce_max
builtin.module {
  func.func @main(%0: tensor<2x9x2xf32>) -> tensor<1x9x1xf32> {
    %1 = ccuo.reduce_max %0 {axes = [0 : i64, 2 : i64], keepdims = true} : (tensor<2x9x2xf32>) -> tensor<1x9x1xf32>
    func.return %1 : tensor<1x9x1xf32>
  }
}

// -----
// reduce_mean
builtin.module {
  func.func @main(%0: tensor<2x2x19xf32>) -> tensor<19xf32> {
    %1 = ccuo.reduce_mean %0 {axes = [0 : i64, 1 : i64]} : (tensor<2x2x19xf32>) -> tensor<19xf32>
    func.return %1 : tensor<19xf32>
  }
}

// -----
// reduce_min
builtin.module {
  func.func @main(%0: tensor<2x9x2xf32>) -> tensor<1x9x1xf32> {
    %1 = ccuo.reduce_min %0 {axes = [0 : i64, 2 : i64], keepdims = true} : (tensor<2x9x2xf32>) -> tensor<1x9x1xf32>
    func.return %1 : tensor<1x9x1xf32>
  }
}

// -----
// reduce_norm
builtin.module {
  func.func @main(%0: tensor<3x9xf32>) -> tensor<9xf32> {
    %1 = ccuo.reduce_norm %0 {axes = [0 : i64], p = 1 : i64} : (tensor<3x9xf32>) -> tensor<9xf32>
    func.return %1 : tensor<9xf32>
  }
}

// -----
// reduce_prod
builtin.module {
  func.func @main(%0: tensor<2x9x2xf32>) -> tensor<1x9x1xf32> {
    %1 = ccuo.reduce_prod %0 {axes = [0 : i64, 2 : i64], keepdims = true} : (tensor<2x9x2xf32>) -> tensor<1x9x1xf32>
    func.return %1 : tensor<1x9x1xf32>
  }
}

// -----
// reduce_scatter
builtin.module {
  func.func @main(%0: tensor<2x2x9xf32>) -> tensor<2x9xf32> {
    %1 = ccuo.reduce_scatter %0 : (tensor<2x2x9xf32>) -> tensor<2x9xf32>
    func.return %1 : tensor<2x9xf32>
  }
}

// -----
// reduce_sum
builtin.module {
  func.func @main(%0: tensor<2x9x2xf32>) -> tensor<1x9x1xf32> {
    %1 = ccuo.reduce_sum %0 {axes = [0 : i64, 2 : i64], keepdims = true} : (tensor<2x9x2xf32>) -> tensor<1x9x1xf32>
    func.return %1 : tensor<1x9x1xf32>
  }
}

// -----
// reduce_var
builtin.module {
  func.func @main(%0: tensor<2x2x9xf32>) -> tensor<9xf32> {
    %1 = ccuo.reduce_var %0 {axes = [0 : i64, 1 : i64], correction = 0 : i64} : (tensor<2x2x9xf32>) -> tensor<9xf32>
    func.return %1 : tensor<9xf32>
  }
}

// -----
// reduce_window
builtin.module {
  func.func @main(%0: tensor<1x2x5xf32>) -> tensor<1x2x6xf32> {
    %1 = ccuo.reduce_window %0 {combiner = "mul", kernel_shape = [2 : i64], strides = [], dilations = [], pads = [2 : i64, 0 : i64], ceil_mode = false} : (tensor<1x2x5xf32>) -> tensor<1x2x6xf32>
    func.return %1 : tensor<1x2x6xf32>
  }
}

// -----
// relu
builtin.module {
  func.func @main(%0: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %1 = ccuo.relu %0 : tensor<3x37xf32>
    func.return %1 : tensor<3x37xf32>
  }
}

// -----
// rem
builtin.module {
  func.func @main(%0: tensor<11x19xf32>, %1: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %2 = ccuo.rem %0, %1 : tensor<11x19xf32>
    func.return %2 : tensor<11x19xf32>
  }
}

// -----
// repeat_interleave
builtin.module {
  func.func @main(%0: tensor<11xf32>) -> tensor<22xf32> {
    %1 = ccuo.repeat_interleave %0 {axis = 0 : i64, repeats = 2 : i64} : (tensor<11xf32>) -> tensor<22xf32>
    func.return %1 : tensor<22xf32>
  }
}

// -----
// requantize
builtin.module {
  func.func @main(%0: tensor<37xui8>, %1: tensor<f32>, %2: tensor<ui8>, %3: tensor<ui8>) -> tensor<37xui8> {
    %4 = ccuo.requantize %0, %1, %2, %3 : (tensor<37xui8>, tensor<f32>, tensor<ui8>, tensor<ui8>) -> tensor<37xui8>
    func.return %4 : tensor<37xui8>
  }
}

// -----
// reshape
builtin.module {
  func.func @main(%0: tensor<6x35xf32>) -> tensor<7x2x15xf32> {
    %1 = ccuo.reshape %0 : (tensor<6x35xf32>) -> tensor<7x2x15xf32>
    func.return %1 : tensor<7x2x15xf32>
  }
}

// -----
// resize
builtin.module {
  func.func @main(%0: tensor<7x3xf32>) -> tensor<5x3xf32> {
    %1 = ccuo.resize %0 {axis = 0 : i64, size = 5 : i64, mode = "nearest", transform = "tf_crop_and_resize", scale = 0.000000e+00 : f64, rounding = "round_prefer_floor", cubic_a = -7.500000e-01 : f64, antialias = false, exclude_outside = false, start = 3.000000e-01 : f64, end = 1.400000e+00 : f64, extrapolation = 0.000000e+00 : f64} : (tensor<7x3xf32>) -> tensor<5x3xf32>
    func.return %1 : tensor<5x3xf32>
  }
}

// -----
// reverse_sequence
builtin.module {
  func.func @main(%0: tensor<2x19xf32>, %1: tensor<2xi32>) -> tensor<2x19xf32> {
    %2 = ccuo.reverse_sequence %0, %1 {time_axis = 1 : i64} : (tensor<2x19xf32>, tensor<2xi32>) -> tensor<2x19xf32>
    func.return %2 : tensor<2x19xf32>
  }
}

// -----
// rmsnorm
builtin.module {
  func.func @main(%0: tensor<9x1x3xf32>, %1: tensor<1x3xf32>) -> tensor<9x1x3xf32> {
    %2 = ccuo.rmsnorm %0, %1 {axis = 1 : i64, epsilon = 1.000000e-03 : f64} : (tensor<9x1x3xf32>, tensor<1x3xf32>) -> tensor<9x1x3xf32>
    func.return %2 : tensor<9x1x3xf32>
  }
}

// -----
// rnn_cell
builtin.module {
  func.func @main(%0: tensor<1x5xf32>, %1: tensor<5x5xf32>, %2: tensor<1x5xf32>) -> tensor<1x5xf32> {
    %3 = ccuo.rnn_cell %0, %1, %2 {activation = "leaky_relu(0.3)", clip = 4.000000e+00 : f64} : (tensor<1x5xf32>, tensor<5x5xf32>, tensor<1x5xf32>) -> tensor<1x5xf32>
    func.return %3 : tensor<1x5xf32>
  }
}

// -----
// roi_align
builtin.module {
  func.func @main(%0: tensor<2x3x6x7xf32>, %1: tensor<0x4xf32>, %2: tensor<0xi64>) -> tensor<0x3x1x1xf32> {
    %3 = ccuo.roi_align %0, %1, %2 {size = [1 : i64, 1 : i64], spatial_scale = 1.000000e+00 : f64, sampling_ratio = 0 : i64, aligned = true, mode = "avg"} : (tensor<2x3x6x7xf32>, tensor<0x4xf32>, tensor<0xi64>) -> tensor<0x3x1x1xf32>
    func.return %3 : tensor<0x3x1x1xf32>
  }
}

// -----
// roll
builtin.module {
  func.func @main(%0: tensor<2x3x19xf32>) -> tensor<2x3x19xf32> {
    %1 = ccuo.roll %0 {shifts = [0 : i64, -1 : i64, 22 : i64]} : tensor<2x3x19xf32>
    func.return %1 : tensor<2x3x19xf32>
  }
}

// -----
// rope
builtin.module {
  func.func @main(%0: tensor<2x2x3x10xf32>, %1: tensor<2x3x5xf32>, %2: tensor<2x3x5xf32>) -> tensor<2x2x3x10xf32> {
    %3 = ccuo.rope %0, %1, %2 {interleaved = true} : (tensor<2x2x3x10xf32>, tensor<2x3x5xf32>, tensor<2x3x5xf32>) -> tensor<2x2x3x10xf32>
    func.return %3 : tensor<2x2x3x10xf32>
  }
}

// -----
// round
builtin.module {
  func.func @main(%0: tensor<12xf32>) -> tensor<12xf32> {
    %1 = ccuo.round %0 : tensor<12xf32>
    func.return %1 : tensor<12xf32>
  }
}

// -----
// rsqrt
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.rsqrt %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// sample_categorical
builtin.module {
  func.func @main(%0: tensor<19x3xf32>, %1: tensor<19xf32>) -> tensor<19xi64> {
    %2 = ccuo.sample_categorical %0, %1 : (tensor<19x3xf32>, tensor<19xf32>) -> tensor<19xi64>
    func.return %2 : tensor<19xi64>
  }
}

// -----
// scan
builtin.module {
  func.func @main(%0: tensor<5x9xf32>) -> tensor<5x9xf32> {
    %1 = ccuo.scan %0 {combiner = "max", axis = 0 : i64} : tensor<5x9xf32>
    func.return %1 : tensor<5x9xf32>
  }
}

// -----
// scatter
builtin.module {
  func.func @main(%0: tensor<4x19xf32>, %1: tensor<5xi64>, %2: tensor<5x19xf32>) -> tensor<4x19xf32> {
    %3 = ccuo.scatter %0, %1, %2 {axis = 0 : i64, combiner = "set"} : (tensor<4x19xf32>, tensor<5xi64>, tensor<5x19xf32>) -> tensor<4x19xf32>
    func.return %3 : tensor<4x19xf32>
  }
}

// -----
// scatter_elements
builtin.module {
  func.func @main(%0: tensor<3x2xf32>, %1: tensor<0x2xi32>, %2: tensor<0x2xf32>) -> tensor<3x2xf32> {
    %3 = ccuo.scatter_elements %0, %1, %2 {axis = 0 : i64, combiner = "set"} : (tensor<3x2xf32>, tensor<0x2xi32>, tensor<0x2xf32>) -> tensor<3x2xf32>
    func.return %3 : tensor<3x2xf32>
  }
}

// -----
// scatter_nd
builtin.module {
  func.func @main(%0: tensor<3xf32>, %1: tensor<2x0xi32>, %2: tensor<2x3xf32>) -> tensor<3xf32> {
    %3 = ccuo.scatter_nd %0, %1, %2 {combiner = "set"} : (tensor<3xf32>, tensor<2x0xi32>, tensor<2x3xf32>) -> tensor<3xf32>
    func.return %3 : tensor<3xf32>
  }
}

// -----
// select
builtin.module {
  func.func @main(%0: tensor<5x19xi1>, %1: tensor<5x19xf32>, %2: tensor<5x19xf32>) -> tensor<5x19xf32> {
    %3 = ccuo.select %0, %1, %2 : (tensor<5x19xi1>, tensor<5x19xf32>, tensor<5x19xf32>) -> tensor<5x19xf32>
    func.return %3 : tensor<5x19xf32>
  }
}

// -----
// selu
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.selu %0 {alpha = 1.6732632423543772 : f64, gamma = 1.0507009873554805 : f64} : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// shift_left
builtin.module {
  func.func @main(%0: tensor<36xi32>, %1: tensor<36xi32>) -> tensor<36xi32> {
    %2 = ccuo.shift_left %0, %1 : tensor<36xi32>
    func.return %2 : tensor<36xi32>
  }
}

// -----
// shift_right
builtin.module {
  func.func @main(%0: tensor<36xi32>, %1: tensor<36xi32>) -> tensor<36xi32> {
    %2 = ccuo.shift_right %0, %1 : tensor<36xi32>
    func.return %2 : tensor<36xi32>
  }
}

// -----
// shrink
builtin.module {
  func.func @main(%0: tensor<37xf32>) -> tensor<37xf32> {
    %1 = ccuo.shrink %0 {threshold = 1.000000e+00 : f64, bias = 3.000000e-01 : f64} : tensor<37xf32>
    func.return %1 : tensor<37xf32>
  }
}

// -----
// sigmoid
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.sigmoid %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// sign
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.sign %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// silu
builtin.module {
  func.func @main(%0: tensor<19xf32>) -> tensor<19xf32> {
    %1 = ccuo.silu %0 {alpha = 1.702000e+00 : f64} : tensor<19xf32>
    func.return %1 : tensor<19xf32>
  }
}

// -----
// sin
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.sin %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// sinh
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.sinh %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// slice
builtin.module {
  func.func @main(%0: tensor<5x23xf32>) -> tensor<0x2xf32> {
    %1 = ccuo.slice %0 {starts = [0 : i64, 0 : i64], steps = [1 : i64, 1 : i64]} : (tensor<5x23xf32>) -> tensor<0x2xf32>
    func.return %1 : tensor<0x2xf32>
  }
}

// -----
// sliding_windows
builtin.module {
  func.func @main(%0: tensor<9x5xf32>) -> tensor<2x3x5xf32> {
    %1 = ccuo.sliding_windows %0 {axis = 0 : i64, size = 2 : i64, step = 3 : i64} : (tensor<9x5xf32>) -> tensor<2x3x5xf32>
    func.return %1 : tensor<2x3x5xf32>
  }
}

// -----
// softcap
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.softcap %0 {cap = 3.000000e+01 : f64} : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// softmax
builtin.module {
  func.func @main(%0: tensor<19x3xf32>) -> tensor<19x3xf32> {
    %1 = ccuo.softmax %0 {axis = 1 : i64} : tensor<19x3xf32>
    func.return %1 : tensor<19x3xf32>
  }
}

// -----
// softplus
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.softplus %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// softsign
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.softsign %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// sort
builtin.module {
  func.func @main(%0: tensor<9x3xf32>) -> tensor<9x3xf32> {
    %1 = ccuo.sort %0 {axis = 0 : i64, descending = true} : tensor<9x3xf32>
    func.return %1 : tensor<9x3xf32>
  }
}

// -----
// space_to_depth
builtin.module {
  func.func @main(%0: tensor<1x2x6x21xf32>) -> tensor<1x18x2x7xf32> {
    %1 = ccuo.space_to_depth %0 {block = 3 : i64, mode = "CRD"} : (tensor<1x2x6x21xf32>) -> tensor<1x18x2x7xf32>
    func.return %1 : tensor<1x18x2x7xf32>
  }
}

// -----
// speculative_verify
builtin.module {
  func.func @main(%0: tensor<9x0x5xf32>, %1: tensor<9x1x5xf32>, %2: tensor<9x0xi64>, %3: tensor<9x1xf32>) -> (tensor<9x1xi64>, tensor<9xi64>) {
    %4, %5 = ccuo.speculative_verify %0, %1, %2, %3 : (tensor<9x0x5xf32>, tensor<9x1x5xf32>, tensor<9x0xi64>, tensor<9x1xf32>) -> (tensor<9x1xi64>, tensor<9xi64>)
    func.return %4, %5 : tensor<9x1xi64>, tensor<9xi64>
  }
}

// -----
// split
builtin.module {
  func.func @main(%0: tensor<3x19xf32>) -> (tensor<3x2xf32>, tensor<3x0xf32>, tensor<3x17xf32>) {
    %1, %2, %3 = ccuo.split %0 {axis = 1 : i64, sizes = [2 : i64, 0 : i64, 17 : i64]} : (tensor<3x19xf32>) -> (tensor<3x2xf32>, tensor<3x0xf32>, tensor<3x17xf32>)
    func.return %1, %2, %3 : tensor<3x2xf32>, tensor<3x0xf32>, tensor<3x17xf32>
  }
}

// -----
// sqrt
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.sqrt %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// square
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.square %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// stft
builtin.module {
  func.func @main(%0: tensor<1x19x2xf32>, %1: tensor<2xf32>) -> tensor<1x9x2x2xf32> {
    %2 = ccuo.stft %0, %1 {step = 2 : i64, onesided = false} : (tensor<1x19x2xf32>, tensor<2xf32>) -> tensor<1x9x2x2xf32>
    func.return %2 : tensor<1x9x2x2xf32>
  }
}

// -----
// sub
builtin.module {
  func.func @main(%0: tensor<3x37xf32>, %1: tensor<3x37xf32>) -> tensor<3x37xf32> {
    %2 = ccuo.sub %0, %1 : tensor<3x37xf32>
    func.return %2 : tensor<3x37xf32>
  }
}

// -----
// swiglu
builtin.module {
  func.func @main(%0: tensor<5x19xf32>, %1: tensor<5x19xf32>) -> tensor<5x19xf32> {
    %2 = ccuo.swiglu %0, %1 {alpha = 1.000000e+00 : f64} : tensor<5x19xf32>
    func.return %2 : tensor<5x19xf32>
  }
}

// -----
// tan
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.tan %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// tanh
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.tanh %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// thresholded_relu
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.thresholded_relu %0 {alpha = 1.000000e+00 : f64} : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// tile
builtin.module {
  func.func @main(%0: tensor<2x3x7xf32>) -> tensor<4x3x21xf32> {
    %1 = ccuo.tile %0 {repeats = [2 : i64, 1 : i64, 3 : i64]} : (tensor<2x3x7xf32>) -> tensor<4x3x21xf32>
    func.return %1 : tensor<4x3x21xf32>
  }
}

// -----
// top_k_filter
builtin.module {
  func.func @main(%0: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %1 = ccuo.top_k_filter %0 {k = 7 : i64} : tensor<2x3xf32>
    func.return %1 : tensor<2x3xf32>
  }
}

// -----
// top_p_filter
builtin.module {
  func.func @main(%0: tensor<1x5xf32>) -> tensor<1x5xf32> {
    %1 = ccuo.top_p_filter %0 {p = 1.000000e+00 : f64} : tensor<1x5xf32>
    func.return %1 : tensor<1x5xf32>
  }
}

// -----
// topk
builtin.module {
  func.func @main(%0: tensor<9x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xi64>) {
    %1, %2 = ccuo.topk %0 {axis = 0 : i64, k = 2 : i64, largest = true} : (tensor<9x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xi64>)
    func.return %1, %2 : tensor<2x3xf32>, tensor<2x3xi64>
  }
}

// -----
// topk_softmax
builtin.module {
  func.func @main(%0: tensor<2x3x19xf32>) -> (tensor<2x3x3xf32>, tensor<2x3x3xi64>) {
    %1, %2 = ccuo.topk_softmax %0 {k = 3 : i64, renormalize = false} : (tensor<2x3x19xf32>) -> (tensor<2x3x3xf32>, tensor<2x3x3xi64>)
    func.return %1, %2 : tensor<2x3x3xf32>, tensor<2x3x3xi64>
  }
}

// -----
// trans_data
builtin.module {
  func.func @main(%0: tensor<4x1x16x4xf32>) -> tensor<3x5x1x2xf32> {
    %1 = ccuo.trans_data %0 {source = "FRACTAL_Z", target = "ND", block = 4 : i64, plain = [3 : i64, 5 : i64, 1 : i64, 2 : i64]} : (tensor<4x1x16x4xf32>) -> tensor<3x5x1x2xf32>
    func.return %1 : tensor<3x5x1x2xf32>
  }
}

// -----
// transpose
builtin.module {
  func.func @main(%0: tensor<19x5xf32>) -> tensor<5x19xf32> {
    %1 = ccuo.transpose %0 {permutation = [1 : i64, 0 : i64]} : (tensor<19x5xf32>) -> tensor<5x19xf32>
    func.return %1 : tensor<5x19xf32>
  }
}

// -----
// trilu
builtin.module {
  func.func @main(%0: tensor<7x4xf32>, %1: tensor<i64>) -> tensor<7x4xf32> {
    %2 = ccuo.trilu %0, %1 {upper = false} : (tensor<7x4xf32>, tensor<i64>) -> tensor<7x4xf32>
    func.return %2 : tensor<7x4xf32>
  }
}

// -----
// trunc
builtin.module {
  func.func @main(%0: tensor<11x19xf32>) -> tensor<11x19xf32> {
    %1 = ccuo.trunc %0 : tensor<11x19xf32>
    func.return %1 : tensor<11x19xf32>
  }
}

// -----
// unfold
builtin.module {
  func.func @main(%0: tensor<1x2x11xf32>) -> tensor<1x2x3x9xf32> {
    %1 = ccuo.unfold %0 {kernel_shape = [3 : i64], strides = [], dilations = [], pads = []} : (tensor<1x2x11xf32>) -> tensor<1x2x3x9xf32>
    func.return %1 : tensor<1x2x3x9xf32>
  }
}

// -----
// unique
builtin.module {
  func.func @main(%0: tensor<2x9xf32>) -> (tensor<2x9xf32>, tensor<9xi64>, tensor<9xi64>, tensor<9xi64>, tensor<i64>) {
    %1, %2, %3, %4, %5 = ccuo.unique %0 {axis = 1 : i64, sorted = false} : (tensor<2x9xf32>) -> (tensor<2x9xf32>, tensor<9xi64>, tensor<9xi64>, tensor<9xi64>, tensor<i64>)
    func.return %1, %2, %3, %4, %5 : tensor<2x9xf32>, tensor<9xi64>, tensor<9xi64>, tensor<9xi64>, tensor<i64>
  }
}

// -----
// unpack_bits
builtin.module {
  func.func @main(%0: tensor<17xui8>) -> tensor<19xui8> {
    %1 = ccuo.unpack_bits %0 {bits = 7 : i64, axis = 0 : i64, count = 19 : i64} : (tensor<17xui8>) -> tensor<19xui8>
    func.return %1 : tensor<19xui8>
  }
}

// -----
// weight_only_matmul
builtin.module {
  func.func @main(%0: tensor<1x128xf32>, %1: tensor<5x64xui8>, %2: tensor<5x2xf32>, %3: tensor<5x2xui8>) -> tensor<1x5xf32> {
    %4 = ccuo.weight_only_matmul %0, %1, %2, %3 {bits = 4 : i64} : (tensor<1x128xf32>, tensor<5x64xui8>, tensor<5x2xf32>, tensor<5x2xui8>) -> tensor<1x5xf32>
    func.return %4 : tensor<1x5xf32>
  }
}

// -----
// weighted_gather
builtin.module {
  func.func @main(%0: tensor<2x2x5x1xf32>, %1: tensor<2x3x11xi64>, %2: tensor<2x3x11xf32>) -> tensor<2x2x11x1xf32> {
    %3 = ccuo.weighted_gather %0, %1, %2 : (tensor<2x2x5x1xf32>, tensor<2x3x11xi64>, tensor<2x3x11xf32>) -> tensor<2x2x11x1xf32>
    func.return %3 : tensor<2x2x11x1xf32>
  }
}

