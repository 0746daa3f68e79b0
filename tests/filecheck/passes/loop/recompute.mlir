// RUN: %refusals --check-each -p 'loop-recompute{at=j}' | filecheck %s

// fires: loop-recompute
// CHECK-LABEL: @squares
// CHECK-NEXT:    tile.for %j to 3 {
// CHECK-NEXT:      %t = tile.buffer
// CHECK-NEXT:      tile.for %p to 4 {
// CHECK:           tile.for %k to 4 {
func.func @squares(%x: memref<4xf32>, %y: memref<3x4xf32>) {
  %t = tile.buffer : memref<4xf32>
  tile.for %p to 4 {
    %0 = tile.load %x[%p] : memref<4xf32>
    %1 = arith.mulf %0, %0 : f32
    tile.store %1, %t[%p] : memref<4xf32>
  }
  tile.for %j to 3 {
    tile.for %k to 4 {
      %2 = tile.load %t[%k] : memref<4xf32>
      tile.store %2, %y[%j, %k] : memref<3x4xf32>
    }
  }
  return
}

// -----

// declines: loop-recompute
func.func @accumulates(%x: memref<3xf32>, %y: memref<3xf32>) {
  %zero = arith.constant 0.0 : f32
  %t = tile.buffer : memref<f32>
  tile.store %zero, %t[] : memref<f32>
  // expected-error @below {{cannot recompute in 'j': the store to %t[] changes what they use}}
  tile.for %j to 3 {
    %0 = tile.load %x[%j] : memref<3xf32>
    tile.store add %0, %t[] : memref<f32>
    %1 = tile.load %t[] : memref<f32>
    tile.store %1, %y[%j] : memref<3xf32>
  }
  return
}
