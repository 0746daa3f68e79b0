// RUN: tegula-opt %s --split-input-file --target npu1 -p force-npu,npu-place,fuse,npu-divide | filecheck %s

// fires: npu-divide
// The cores have no vectors of f64, so the end of the epilogue is cut off, and the product stays.
// CHECK-LABEL: func.func @widened
// CHECK-NEXT:    %[[C:.*]] = ccuo.fusion({{.*}} {tegula.device = "npu"} {
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.yield
// CHECK:         ccuo.fusion({{.*}}%[[C]]
// CHECK-NEXT:      ccuo.cast
// CHECK-NEXT:      ccuo.exp
func.func @widened(%a: tensor<32x32xbf16>, %b: tensor<32x32xbf16>) -> tensor<32x32xf64> {
  %c = ccuo.matmul %a, %b : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xf32>
  %w = ccuo.cast %c : (tensor<32x32xf32>) -> tensor<32x32xf64>
  %y = ccuo.exp %w : tensor<32x32xf64>
  return %y : tensor<32x32xf64>
}

// -----

// declines: npu-divide (the array takes it whole)
// CHECK-LABEL: func.func @whole
// CHECK-NEXT:    ccuo.fusion
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.exp
// CHECK-NOT:     ccuo.fusion
func.func @whole(%a: tensor<32x32xbf16>, %b: tensor<32x32xbf16>) -> tensor<32x32xf32> {
  %c = ccuo.matmul %a, %b : (tensor<32x32xbf16>, tensor<32x32xbf16>) -> tensor<32x32xf32>
  %y = ccuo.exp %c : tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}
