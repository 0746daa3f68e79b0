// RUN: env TEGULA_CACHE=%S/../../../compatibility/0.1.0 tegula-opt %s --split-input-file -p force-npu,npu1 --stop-after use-tuning | filecheck %s

// That folder has the results of tuning this product.
// fires: use-tuning
// CHECK: ccuo.matmul {{.*}}npu.tiling = {m = 32 : i64, k = 64 : i64, n = 64 : i64, c_buffers = 1 : i64
func.func @main(%a: tensor<256x256xi8>, %b: tensor<256x256xi8>) -> tensor<256x256xi8> {
  %c = ccuo.matmul %a, %b : (tensor<256x256xi8>, tensor<256x256xi8>) -> tensor<256x256xi32>
  %y = ccuo.cast %c : (tensor<256x256xi32>) -> tensor<256x256xi8>
  return %y : tensor<256x256xi8>
}

// -----

// declines: use-tuning (nothing is stored for this shape)
// CHECK:     @main(%a: tensor<512x256xi8>
// CHECK-NOT: npu.tiling
func.func @main(%a: tensor<512x256xi8>, %b: tensor<256x256xi8>) -> tensor<512x256xi8> {
  %c = ccuo.matmul %a, %b : (tensor<512x256xi8>, tensor<256x256xi8>) -> tensor<512x256xi32>
  %y = ccuo.cast %c : (tensor<512x256xi32>) -> tensor<512x256xi8>
  return %y : tensor<512x256xi8>
}

// -----

// On an overlay these share a dispatch, which the GEMM design of the result would part.
// CHECK:     @chain
// CHECK-NOT: npu.tiling
func.func @chain(%a: tensor<256x256xi8>, %b: tensor<256x256xi8>) -> tensor<256x256xi32> {
  %c = ccuo.matmul %a, %b : (tensor<256x256xi8>, tensor<256x256xi8>) -> tensor<256x256xi32>
  %h = ccuo.cast %c : (tensor<256x256xi32>) -> tensor<256x256xi8>
  %y = ccuo.matmul %h, %b : (tensor<256x256xi8>, tensor<256x256xi8>) -> tensor<256x256xi32>
  return %y : tensor<256x256xi32>
}
