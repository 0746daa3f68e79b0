// RUN: tegula-opt %s -p cpu | filecheck %s

// The schedule follows the CPU that the IR names, not the one that this test runs on.
module attributes {tegula.cpu = {vector_bytes = 32, vector_registers = 16, l2_bytes = 524288}} {
  func.func @main(%a: tensor<64x96xf32>, %b: tensor<96x40xf32>) -> tensor<64x40xf32> {
    %c = ccuo.matmul %a, %b : (tensor<64x96xf32>, tensor<96x40xf32>) -> tensor<64x40xf32>
    %y = ccuo.softmax %c {axis = 1} : tensor<64x40xf32>
    return %y : tensor<64x40xf32>
  }

  // CHECK-LABEL: func.func private @by_hand
  // CHECK-NOT:     vector
  // CHECK:         func.return
  func.func private @by_hand(%x: memref<64xf32>) {
    %zero = arith.constant 0.0 : f32
    tile.for %i to 64 unroll 2 {
      tile.store %zero, %x[%i] : memref<64xf32>
    }
    return
  }
}

// CHECK-LABEL: func.func private @matmul
// CHECK-SAME:    task.tier = 3
// CHECK:         %in1.local = tile.buffer : memref<3x96x16xf32>
// CHECK:         tile.for %i.0 to 1 bind threads {
// CHECK-NEXT:      tile.for %j.0_1 to 3 bind threads {
// CHECK:               %total = tile.buffer : memref<6x16xf32>
// CHECK:               tile.for %k_1 to 96 {
// CHECK-NEXT:            to 6 unroll 6 {
// CHECK-NEXT:              to 16 vector 16 {
// The tails: 40 = 2 x 16 + 8 columns, and 64 = 10 x 6 + 4 rows.
// CHECK:                 to 8 vector 8 {
// CHECK:                 to 4 unroll 4 {

// CHECK-LABEL: func.func private @softmax
// CHECK-SAME:    task.tier = 2
// CHECK:         tile.for %k to 40 vector 16 {
