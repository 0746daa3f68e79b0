// RUN: %refusals --check-each -p 'loop-stage{buffer=x at=i},loop-pipeline{loop=i}' | filecheck %s

// fires: loop-pipeline
// CHECK-LABEL: @rows
// CHECK-NEXT:    %x.local = tile.buffer : memref<2x4xf32>
// CHECK-NEXT:    tile.for %i.prologue to 1 {
// CHECK:           tile.store %{{.*}}, %x.local[%i.prologue,
// CHECK:         tile.for %i to 7 {
// CHECK:           tile.load %x[%i + 1,
// CHECK-NEXT:      tile.store %{{.*}}, %x.local[(%i + 1) mod 2,
// CHECK:           tile.load %x.local[%i mod 2,
// CHECK:         tile.for %i.epilogue to 1 {
// CHECK:           tile.load %x.local[%i.epilogue + 1,
// CHECK:           tile.store %{{.*}}, %y[%i.epilogue + 7,
func.func @rows(%x: memref<8x4xf32>, %y: memref<8x4xf32>) {
  tile.for %i to 8 {
    tile.for %j to 4 {
      %v = tile.load %x[%i, %j] : memref<8x4xf32>
      %e = math.exp %v : f32
      tile.store %e, %y[%i, %j] : memref<8x4xf32>
    }
  }
  return
}

// -----

// declines: loop-pipeline (the copy back comes too late for the next copy in)
func.func @recurrence(%x: memref<4xi32>) {
  %one = arith.constant 1 : i32
  // expected-error @below {{cannot pipeline 'i': the store to %x[j] and then the load from %x[j] reach the same element (distance 1 in 'i'), and stage 0 would overtake stage 1}}
  tile.for %i to 8 {
    tile.for %j to 4 {
      tile.store add %one, %x[%j] : memref<4xi32>
    }
  }
  return
}
