// RUN: tegula-opt %s --split-input-file --target npu2 -p npu-place,npu-dedicate | filecheck %s

// fires: npu-dedicate
// CHECK-LABEL: func.func @large
// CHECK-NEXT:    ccuo.matmul %a, %b {tegula.device = "npu", npu.dedicated}
func.func @large(%a: tensor<4096x4096xi8>, %b: tensor<4096x4096xi8>) -> tensor<4096x4096xi32> {
  %c = ccuo.matmul %a, %b : (tensor<4096x4096xi8>, tensor<4096x4096xi8>) -> tensor<4096x4096xi32>
  return %c : tensor<4096x4096xi32>
}

// -----

// declines: npu-dedicate (on an overlay these share a dispatch, and the host does nothing between)
// CHECK-LABEL: func.func @chain
// CHECK-NEXT:    ccuo.matmul %a, %b {tegula.device = "npu"}
// CHECK-NEXT:    ccuo.cast
// CHECK-NEXT:    ccuo.matmul %h, %b {tegula.device = "npu"}
func.func @chain(%a: tensor<256x256xi8>, %b: tensor<256x256xi8>) -> tensor<256x256xi32> {
  %c = ccuo.matmul %a, %b : (tensor<256x256xi8>, tensor<256x256xi8>) -> tensor<256x256xi32>
  %h = ccuo.cast %c : (tensor<256x256xi32>) -> tensor<256x256xi8>
  %y = ccuo.matmul %h, %b : (tensor<256x256xi8>, tensor<256x256xi8>) -> tensor<256x256xi32>
  return %y : tensor<256x256xi32>
}
