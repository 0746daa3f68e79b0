// RUN: tegula-opt %s --split-input-file --check-each --target npu1 -p force-npu,npu-place,npu-fuse-gemv | filecheck %s

// fires: npu-fuse-gemv
// The factors join the norm's, and the two products become one with its columns interleaved.
// CHECK-LABEL: func.func @gated
// CHECK:         ccuo.fusion({{.*}} {tegula.device = "npu"} {
// CHECK-NOT:       ccuo.mul
// CHECK:           ccuo.rmsnorm
// CHECK-NOT:       ccuo.mul
// CHECK:           ccuo.weight_only_matmul {{.*}} -> tensor<1x32xf32>
// CHECK-NOT:       ccuo.weight_only_matmul
// CHECK:           ccuo.silu
// CHECK:           ccuo.mul
// CHECK:           ccuo.yield
func.func @gated(%x: tensor<1x4xf32>) -> tensor<1x16xf32> {
  %gains = ccuo.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %factors = ccuo.constant dense<[[0.5, 2.0, 1.0, 4.0]]> : tensor<1x4xf32>
  %first = ccuo.constant dense<37> : tensor<16x2xui8>
  %second = ccuo.constant dense<201> : tensor<16x2xui8>
  %scales = ccuo.constant dense<0.125> : tensor<16x1xf32>
  %zeros = ccuo.constant dense<8> : tensor<16x1xui8>
  %normed = ccuo.rmsnorm %x, %gains {axis = 1} : (tensor<1x4xf32>, tensor<4xf32>) -> tensor<1x4xf32>
  %rows = ccuo.mul %normed, %factors : tensor<1x4xf32>
  %gate = ccuo.weight_only_matmul %rows, %first, %scales, %zeros {bits = 4} : (tensor<1x4xf32>, tensor<16x2xui8>, tensor<16x1xf32>, tensor<16x1xui8>) -> tensor<1x16xf32>
  %up = ccuo.weight_only_matmul %rows, %second, %scales, %zeros {bits = 4} : (tensor<1x4xf32>, tensor<16x2xui8>, tensor<16x1xf32>, tensor<16x1xui8>) -> tensor<1x16xf32>
  %open = ccuo.silu %gate : tensor<1x16xf32>
  %y = ccuo.mul %open, %up : tensor<1x16xf32>
  return %y : tensor<1x16xf32>
}

// -----

// Every core would repeat the work on many rows, so it stays apart.
// CHECK-LABEL: func.func @prompt
// CHECK:         ccuo.exp
// CHECK:         ccuo.fusion
// CHECK-NOT:       ccuo.exp
// CHECK:           ccuo.weight_only_matmul
// CHECK-NEXT:      ccuo.tanh
func.func @prompt(%x: tensor<5x4xf32>) -> tensor<5x16xf32> {
  %codes = ccuo.constant dense<37> : tensor<16x2xui8>
  %scales = ccuo.constant dense<0.125> : tensor<16x1xf32>
  %zeros = ccuo.constant dense<8> : tensor<16x1xui8>
  %rows = ccuo.exp %x : tensor<5x4xf32>
  %product = ccuo.weight_only_matmul %rows, %codes, %scales, %zeros {bits = 4} : (tensor<5x4xf32>, tensor<16x2xui8>, tensor<16x1xf32>, tensor<16x1xui8>) -> tensor<5x16xf32>
  %y = ccuo.tanh %product : tensor<5x16xf32>
  return %y : tensor<5x16xf32>
}

// -----

// declines: npu-fuse-gemv (the weight is not packed, and meets many rows)
// CHECK-LABEL: func.func @many_rows
// CHECK-NOT:     ccuo.fusion
func.func @many_rows(%a: tensor<32x32xbf16>, %b: tensor<32x32xbf16>) -> tensor<32x32xf32> {
  %c = ccuo.matmul %a, %b : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xf32>
  %y = ccuo.tanh %c : tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}
