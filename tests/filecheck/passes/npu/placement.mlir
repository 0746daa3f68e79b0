// RUN: tegula-opt %s --split-input-file --target npu1 -p 'lower-precision{to=auto},force-npu,npu-place{narrow=true},npu-pad' | filecheck %s
// RUN: tegula-opt %s --split-input-file -p npu1 --stop-after npu-offload --explain 2>&1 >/dev/null | filecheck %s --check-prefix WHY

// fires: force-npu, npu-place
// declines: npu-pad (an overlay takes any shape)
// CHECK:      module attributes {{.*}}tegula.force_npu
// A product goes to the array in bf16. The cast comes before the views, where it can join a kernel.
// CHECK:      %[[NARROW:.*]] = ccuo.cast %x {truncated_from = {{.*}}} : (tensor<4x3xf32>) -> tensor<4x3xbf16>
// CHECK-NEXT: %[[A:.*]] = ccuo.transpose %[[NARROW]]
// CHECK:      %c = ccuo.matmul %[[A]], %{{.*}} {tegula.device = "npu"} : (tensor<3x4xbf16>, tensor<4x3xbf16>)
// CHECK-NEXT: return %c
// WHY: this matmul stays on the host: it takes an estimated {{.*}} there, and on npu1 {{.*}} with the dispatch and {{.*}} to transfer
func.func @main(%x: tensor<4x3xf32>) -> tensor<3x3xf32> {
  %a = ccuo.transpose %x {permutation = [1, 0]} : (tensor<4x3xf32>) -> tensor<3x4xf32>
  %w = ccuo.constant dense<0.5> : tensor<4x3xf32>
  %c = ccuo.matmul %a, %w : (tensor<3x4xf32>, tensor<4x3xf32>) -> tensor<3x3xf32>
  return %c : tensor<3x3xf32>
}

// -----

// fires: npu-pad
// A tiling is for the GEMM design, whose operands are padded to whole steps of the array.
// CHECK-LABEL: func.func @tiled
// CHECK:      %[[A:.*]] = ccuo.pad %x {{.*}} -> tensor<8x16xi8>
// CHECK-NEXT: %[[C:.*]] = ccuo.fusion({{.*}}%[[A]]{{.*}}npu.tiling = {m = 8 : i64, k = 16 : i64, n = 8 : i64{{.*}}tegula.device = "npu"
// The weight is stored by columns, which DRAM reads in longer runs.
// CHECK-NEXT:   ccuo.transpose
// CHECK-NEXT:   ccuo.matmul
// CHECK-NEXT:   ccuo.yield
// CHECK:      ccuo.slice %[[C]] {{.*}} -> tensor<3x3xi32>
func.func @tiled(%x: tensor<3x4xi8>) -> tensor<3x3xi32> {
  %w = ccuo.constant dense<2> : tensor<4x3xi8>
  %c = ccuo.matmul %x, %w {npu.tiling = {m = 8, k = 16, n = 8, k_mt = 16, along_m = 1, along_n = 1}} : (tensor<3x4xi8>, tensor<4x3xi8>) -> tensor<3x3xi32>
  return %c : tensor<3x3xi32>
}

// -----

// declines: force-npu, npu-place (the array cannot multiply f64, forced or not)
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
// WHY-DAG: the kernel exp stays on the host: npu1 does not declare exp for any of its types
func.func @main(%x: tensor<64x64xf32>, %d: tensor<8xf64>) -> (tensor<64x64xf32>, tensor<8xf64>) {
  %c = ccuo.matmul %x, %x : tensor<64x64xf32>
  %y = ccuo.softmax %c {axis = 1} : tensor<64x64xf32>
  %e = ccuo.exp %d : tensor<8xf64>
  return %y, %e : tensor<64x64xf32>, tensor<8xf64>
}

// -----

// A product that would outlast the watchdog gets the GEMM design too, in several dispatches.
// CHECK-LABEL: func.func @long
// CHECK:         ccuo.fusion({{.*}}npu.tiling
// CHECK:         ccuo.fusion({{.*}}npu.tiling
// CHECK:         ccuo.concat
func.func @long(%x: tensor<16384x16384xbf16>) -> tensor<16384x16384xf32> {
  %c = ccuo.matmul %x, %x : (tensor<16384x16384xbf16>, tensor<16384x16384xbf16>) -> tensor<16384x16384xf32>
  return %c : tensor<16384x16384xf32>
}
