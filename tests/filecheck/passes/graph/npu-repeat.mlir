// RUN: tegula-opt %s --split-input-file --check-each -p npu-repeat | filecheck %s

// fires: npu-repeat
// CHECK-LABEL: @main
// CHECK:       ccuo.broadcast {{.*}} -> tensor<1x2x3x8xf32>
// CHECK-NOT:   ccuo.gather
func.func @main(%x: tensor<1x2x8xf32>) -> tensor<1x6x8xf32> {
  %indices = ccuo.constant dense<[0, 0, 0, 1, 1, 1]> : tensor<6xi32>
  %y = ccuo.gather %x, %indices {axis = 1} : (tensor<1x2x8xf32>, tensor<6xi32>) -> tensor<1x6x8xf32>
  return %y : tensor<1x6x8xf32>
}

// -----

// declines: npu-repeat
// CHECK-LABEL: @main
// CHECK:       ccuo.gather
func.func @main(%x: tensor<1x2x8xf32>) -> tensor<1x4x8xf32> {
  %indices = ccuo.constant dense<[0, 0, 0, 1]> : tensor<4xi32>
  %y = ccuo.gather %x, %indices {axis = 1} : (tensor<1x2x8xf32>, tensor<4xi32>) -> tensor<1x4x8xf32>
  return %y : tensor<1x4x8xf32>
}
