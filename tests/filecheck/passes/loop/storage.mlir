// RUN: %refusals --check-each -p 'loop-lay-out{buffer=s order=1,0 padding=1},loop-share-storage{buffers=s,t}' | filecheck %s

// fires: loop-lay-out, loop-share-storage
// CHECK-LABEL: @one_after_another
// CHECK-NEXT:    %s = tile.buffer : memref<4x4xf32>
// CHECK-NOT:     tile.buffer
// CHECK:         tile.store %{{.*}}, %s[%i, 0]
// CHECK:         tile.load %s[3, 0]
// CHECK-NOT:     tile.buffer
// CHECK:         tile.load %s[1, 3]
func.func @one_after_another(%x: memref<4xf32>, %y: memref<2xf32>) {
  %s = tile.buffer : memref<2x4xf32>
  tile.for %i to 4 {
    %v = tile.load %x[%i] : memref<4xf32>
    tile.store %v, %s[0, %i] : memref<2x4xf32>
  }
  %last = tile.load %s[0, 3] : memref<2x4xf32>
  tile.for %i to 2 {
    %t = tile.buffer : memref<2x4xf32>
    tile.store %last, %t[1, 3] : memref<2x4xf32>
    %v = tile.load %t[1, 3] : memref<2x4xf32>
    tile.store %v, %y[%i] : memref<2xf32>
  }
  return
}

// -----

// declines: loop-share-storage
func.func @side_by_side(%y: memref<2xf32>) {
  %one = arith.constant 1.0 : f32
  %s = tile.buffer : memref<2x2xf32>
  tile.store %one, %s[0, 0] : memref<2x2xf32>
  tile.for %i to 2 {
    %v = tile.load %s[0, 0] : memref<2x2xf32>
    // expected-error @below {{%s and %t cannot share storage: they are in use at the same time}}
    %t = tile.buffer : memref<2x2xf32>
    %w = arith.addf %v, %v : f32
    tile.store %w, %t[0, 0] : memref<2x2xf32>
    %u = tile.load %t[0, 0] : memref<2x2xf32>
    tile.store %u, %y[%i] : memref<2xf32>
  }
  return
}

// -----

// declines: loop-lay-out
func.func @beyond_the_row(%y: memref<2xf32>) {
  %one = arith.constant 1.0 : f32
  // expected-error @below {{cannot lay out %s: not every use is a load or a store that is proved to be in range}}
  %s = tile.buffer : memref<2x2xf32>
  tile.for %i to 2 {
    tile.store %one, %s[%i + 1, 0] : memref<2x2xf32>
  }
  return
}
