// RUN: tegula-opt %s --split-input-file --target npu1 -p force-npu,npu-place,npu-align | filecheck %s

// fires: npu-align
// CHECK-LABEL: func.func @odd
// CHECK-NEXT:    %[[A:.*]] = ccuo.pad %a {{.*}} -> tensor<64x4004xi8>
// CHECK-NEXT:    %[[B:.*]] = ccuo.pad %b {{.*}} -> tensor<4004x1004xi8>
// CHECK-NEXT:    %[[C:.*]] = ccuo.matmul %[[A]], %[[B]] {tegula.device = "npu"}
// CHECK-NEXT:    ccuo.slice %[[C]] {{.*}} -> tensor<64x1001xi32>
func.func @odd(%a: tensor<64x4001xi8>, %b: tensor<4001x1001xi8>) -> tensor<64x1001xi32> {
  %c = ccuo.matmul %a, %b : (tensor<64x4001xi8>, tensor<4001x1001xi8>) -> tensor<64x1001xi32>
  return %c : tensor<64x1001xi32>
}

// -----

// declines: npu-align (the rows are whole words, though no whole tiles)
// CHECK-LABEL: func.func @even
// CHECK-NEXT:    ccuo.matmul %a, %b {tegula.device = "npu"}
func.func @even(%a: tensor<7x12xi8>, %b: tensor<12x20xi8>) -> tensor<7x20xi32> {
  %c = ccuo.matmul %a, %b : (tensor<7x12xi8>, tensor<12x20xi8>) -> tensor<7x20xi32>
  return %c : tensor<7x20xi32>
}
