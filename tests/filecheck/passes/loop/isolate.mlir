// RUN: %refusals --check-each -p 'loop-isolate{loop=i}' | filecheck %s

// fires: loop-isolate
// CHECK-LABEL: @divided_once
// CHECK:         %kept = tile.buffer : memref<3xf32>
// CHECK:           arith.divf
// CHECK-NEXT:      tile.store %{{.*}}, %kept[
// CHECK:         tile.for %{{i.*}} to 3 {
// CHECK-NEXT:      tile.for %k to 4 {
// CHECK-NOT:         arith.divf
// CHECK:             tile.load %kept[
func.func @divided_once(%x: memref<3x4xf32>, %s: memref<3xf32>, %y: memref<3x4xf32>) {
  %one = arith.constant 1.0 : f32
  tile.for %i to 3 {
    %0 = tile.load %s[%i] : memref<3xf32>
    %inverse = arith.divf %one, %0 : f32
    tile.for %k to 4 {
      %1 = tile.load %x[%i, %k] : memref<3x4xf32>
      %2 = arith.mulf %1, %inverse : f32
      tile.store %2, %y[%i, %k] : memref<3x4xf32>
    }
  }
  return
}

// -----

// declines: loop-isolate
func.func @running(%y: memref<4x4xf32>) {
  // expected-error @below {{cannot isolate in 'i': the store to %y[i + 1, k] and then the load from %y[i, 0] reach the same element}}
  tile.for %i to 3 {
    %0 = tile.load %y[%i, 0] : memref<4x4xf32>
    tile.for %k to 4 {
      tile.store %0, %y[%i + 1, %k] : memref<4x4xf32>
    }
  }
  return
}
