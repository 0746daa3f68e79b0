// RUN: %refusals --target npu1 -p force-npu,npu-place,npu-pad,ccuo-to-tile,npu-schedule,npu-offload | filecheck %s

// fires: npu-schedule, npu-offload
// The product and the other kernel share the module's overlay.
// CHECK:       module attributes {{.*}}npu.overlay = {row_bytes = [[ROW:[0-9]+]] : i64
// CHECK-LABEL: func.func private @matmul
// CHECK-SAME:    npu.overlay = {row_bytes = [[ROW]] : i64
// CHECK:         bind columns
// CHECK:         instruction "mac.i8"
// CHECK-LABEL: func.func private @exp
// CHECK-SAME:    npu.overlay = {row_bytes = [[ROW]] : i64
// CHECK:         bind columns
// CHECK:         vector
func.func @main(%a: tensor<64x64xi8>, %x: tensor<64x64xf32>) -> (tensor<64x64xi32>, tensor<64x64xf32>) {
  %c = ccuo.matmul %a, %a : (tensor<64x64xi8>, tensor<64x64xi8>) -> tensor<64x64xi32>
  %y = ccuo.exp %x : tensor<64x64xf32>
  return %c, %y : tensor<64x64xi32>, tensor<64x64xf32>
}

// -----

// A tiling brings the GEMM design. The other kernel would cost each run two reloads, so it stays.
// CHECK-LABEL: func.func @tiled
// CHECK-LABEL: func.func private @matmul
// CHECK:         bind columns
// CHECK:         tile.buffer in "l2"
// CHECK:         bind rows
// CHECK:         tile.buffer in "l1" copies 2
// CHECK:         instruction "mac.i8"
// CHECK-LABEL: func.func private @exp
// CHECK-NOT:     bind
func.func @tiled(%a: tensor<64x64xi8>, %x: tensor<64x64xf32>) -> (tensor<64x64xi32>, tensor<64x64xf32>) {
  %c = ccuo.matmul %a, %a {npu.tiling = {m = 16, k = 64, n = 16, k_mt = 64}} : (tensor<64x64xi8>, tensor<64x64xi8>) -> tensor<64x64xi32>
  %y = ccuo.exp %x : tensor<64x64xf32>
  return %c, %y : tensor<64x64xi32>, tensor<64x64xf32>
}

// -----

// declines: npu-schedule, npu-offload (the product is not placed, and the cores have no vectors of f64)
// CHECK-LABEL: func.func @wide
// CHECK-NOT:   {{bind|tile.buffer in|tegula.device}}
func.func @wide(%x: tensor<8x8xf64>) -> (tensor<8x8xf64>, tensor<8x8xf64>) {
  %c = ccuo.matmul %x, %x : tensor<8x8xf64>
  %y = ccuo.exp %x : tensor<8x8xf64>
  return %c, %y : tensor<8x8xf64>, tensor<8x8xf64>
}
