// RUN: tegula-opt %s --split-input-file --target npu1 -p 'lower-precision{to=auto},force-npu,npu-place{narrow=true},npu-pad' | filecheck %s
// RUN: tegula-opt %s --split-input-file -p npu1 --explain 2>&1 >/dev/null | filecheck %s --check-prefix WHY

// fires: force-npu, npu-place, npu-pad
// CHECK:      module attributes {{.*}}tegula.force_npu
// A product goes to the array in bf16, padded to whole steps of it, with its bias and activation.
// CHECK:      %[[NARROW:.*]] = ccuo.cast %x {truncated_from = {{.*}}} : (tensor<3x4xf32>) -> tensor<3x4xbf16>
// CHECK:      %[[A:.*]] = ccuo.pad %[[NARROW]] {{.*}} -> tensor<8x16xbf16>
// CHECK-NEXT: %[[C:.*]] = ccuo.fusion({{.*}}%[[A]]{{.*}} {tegula.device = "npu", {{.*}}npu.tiling = {m = 8 : i64, k = 16 : i64, n = 8 : i64
// The weight is stored by columns, which DRAM reads in longer runs.
// CHECK-NEXT:   ccuo.transpose
// CHECK-NEXT:   ccuo.matmul
// CHECK:        ccuo.add
// CHECK-NEXT:   ccuo.exp
// CHECK-NEXT:   ccuo.yield
// A core gets nothing but what its whole row or column gets, so a residual stays outside.
// CHECK:      %[[H:.*]] = ccuo.slice %[[C]] {{.*}} -> tensor<3x3xf32>
// CHECK-NEXT: %y = ccuo.add %[[H]], %r
// WHY: this matmul stays on the host: it takes an estimated {{.*}} there, and on npu1 {{.*}} with the dispatch and {{.*}} to transfer
func.func @main(%x: tensor<3x4xf32>, %b: tensor<3xf32>, %r: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %w = ccuo.constant dense<0.5> : tensor<4x3xf32>
  %c = ccuo.matmul %x, %w : (tensor<3x4xf32>, tensor<4x3xf32>) -> tensor<3x3xf32>
  %bias = ccuo.broadcast %b : (tensor<3xf32>) -> tensor<3x3xf32>
  %s = ccuo.add %c, %bias : tensor<3x3xf32>
  %h = ccuo.exp %s : tensor<3x3xf32>
  %y = ccuo.add %h, %r : tensor<3x3xf32>
  return %y : tensor<3x3xf32>
}

// -----

// declines: force-npu, npu-place, npu-pad (the array cannot multiply f64, forced or not)
// CHECK-LABEL: func.func @wide
// CHECK-NEXT:    %c = ccuo.matmul %x, %x : tensor<3x3xf64>
// CHECK-NEXT:    return %c
// WHY:         this matmul stays on the host: npu1 cannot multiply f64
func.func @wide(%x: tensor<3x3xf64>) -> tensor<3x3xf64> {
  %c = ccuo.matmul %x, %x : tensor<3x3xf64>
  return %c : tensor<3x3xf64>
}

// -----

// WHY-DAG: this matmul stays on the host: npu1 cannot multiply f32
// WHY-DAG: the kernel softmax stays on the host: it takes an estimated
// WHY-DAG: the kernel exp stays on the host: the cores have no vectors of f64
func.func @main(%x: tensor<64x64xf32>, %d: tensor<8xf64>) -> (tensor<64x64xf32>, tensor<8xf64>) {
  %c = ccuo.matmul %x, %x : tensor<64x64xf32>
  %y = ccuo.softmax %c {axis = 1} : tensor<64x64xf32>
  %e = ccuo.exp %d : tensor<8xf64>
  return %y, %e : tensor<64x64xf32>, tensor<8xf64>
}
