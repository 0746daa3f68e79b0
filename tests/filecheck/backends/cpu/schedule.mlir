// RUN: tegula-opt %s -p cpu --cpu x86-64-v3 --stop-before tile-to-vector | filecheck %s

// The schedule follows the CPU that is named, not the one that this test runs on.
module {
  func.func @main(%a: tensor<62x96xf32>, %b: tensor<96x64xf32>) -> tensor<62x64xf32> {
    %c = ccuo.matmul %a, %b : (tensor<62x96xf32>, tensor<96x64xf32>) -> tensor<62x64xf32>
    %y = ccuo.softmax %c {axis = 1} : tensor<62x64xf32>
    return %y : tensor<62x64xf32>
  }

  // declines: cpu-schedule (it has a mark already)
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

// fires: cpu-schedule
// CHECK-LABEL: func.func private @matmul
// CHECK-SAME:    task.tier = 3
// CHECK:         %b.packed = tile.buffer : memref<3x96x24xf32>
// CHECK:         tile.for %i.0 to {{.*}} bind threads {
// CHECK-NEXT:      tile.for %j.0 to 3 bind threads {
// CHECK:               %total = tile.buffer : memref<4x24xf32>
// CHECK:               tile.for %k to 96 {
// CHECK-NEXT:            to 4 unroll 4 {
// CHECK-NEXT:              to 24 vector 24 {
// The tails: 64 = 2 x 24 + 16 columns, and 62 = 15 x 4 + 2 rows.
// CHECK:                 to 16 vector 16 {
// CHECK:                 to 2 unroll 2 {

// CHECK-LABEL: func.func private @softmax
// CHECK-SAME:    task.tier = 2
// CHECK:         tile.for %k to 64 vector 32 {
