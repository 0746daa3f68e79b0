// RUN: tegula-opt %s --target npu1 -p lower-precision,npu-place,npu-pad | filecheck %s

// Only a matmul with a weight goes to the array, in bf16, padded to whole steps of it.
// CHECK:      %[[NARROW:.*]] = ccuo.cast %x : (tensor<3x4xf32>) -> tensor<3x4xbf16>
// The weight is stored by columns, which DRAM reads in longer runs.
// CHECK-NEXT: %[[B:.*]] = ccuo.constant #ccuo.weight<"{{.*}}"> : tensor<256x192xbf16>
// CHECK-NEXT: %[[A:.*]] = ccuo.pad %[[NARROW]] {{.*}} -> tensor<256x192xbf16>
// CHECK-NEXT: %[[C:.*]] = ccuo.fusion({{.*}}%[[A]]{{.*}}%[[B]]{{.*}} {tegula.device = "npu", npu.tiling = {m = 64 : i64, k = 64 : i64, n = 64 : i64, k_mt = 192
// CHECK-NEXT:   ccuo.transpose
// CHECK-NEXT:   ccuo.matmul
// CHECK:      %h = ccuo.slice %[[C]] {{.*}} -> tensor<3x3xf32>
// CHECK-NEXT: %y = ccuo.matmul %h, %h : tensor<3x3xf32>
func.func @main(%x: tensor<3x4xf32>) -> tensor<3x3xf32> {
  %w = ccuo.constant dense<0.5> : tensor<4x3xf32>
  %h = ccuo.matmul %x, %w : (tensor<3x4xf32>, tensor<4x3xf32>) -> tensor<3x3xf32>
  %y = ccuo.matmul %h, %h : tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}
