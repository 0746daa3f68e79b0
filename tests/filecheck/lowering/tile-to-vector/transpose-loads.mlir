// RUN: tegula-opt %s -p transpose-loads | filecheck %s

// fires: transpose-loads
// CHECK-LABEL: @block
// CHECK:         %columns = tile.buffer : memref<4x4xf32>
// CHECK-COUNT-4: vector.load %x[{{.*}}] : memref<4x64xf32>, vector<4xf32>
// CHECK-COUNT-2: vector.shuffle {{.*}} [0, 4, 1, 5]
// CHECK-COUNT-2: vector.shuffle {{.*}} [2, 6, 3, 7]
// CHECK-COUNT-4: vector.store %{{.*}}, %columns[
// CHECK:         tile.for %i to 4 unroll 4 {
// CHECK-NEXT:      tile.for %j to 4 vector 4 {
// CHECK-NEXT:        tile.load %columns[%i, %j]
func.func @block(%x: memref<4x64xf32>, %y: memref<4x4xf32>) {
  tile.for %i to 4 unroll 4 {
    tile.for %j to 4 vector 4 {
      %v = tile.load %x[%j, %i] : memref<4x64xf32>
      tile.store %v, %y[%i, %j] : memref<4x4xf32>
    }
  }
  return
}

// declines: transpose-loads (the loop along the rows is not unrolled)
// CHECK-LABEL: @rolled
// CHECK-NOT:     vector.
// CHECK:         tile.load %x[%j, %i]
func.func @rolled(%x: memref<4x64xf32>, %y: memref<4x4xf32>) {
  tile.for %i to 4 {
    tile.for %j to 4 vector 4 {
      %v = tile.load %x[%j, %i] : memref<4x64xf32>
      tile.store %v, %y[%i, %j] : memref<4x4xf32>
    }
  }
  return
}

// A load cannot move above a store to its buffer.
// CHECK-LABEL: @in_place
// CHECK-NOT:     vector.
// CHECK:         tile.load %x[%j, %i]
func.func @in_place(%x: memref<4x64xf32>) {
  tile.for %i to 4 unroll 4 {
    tile.for %j to 4 vector 4 {
      %v = tile.load %x[%j, %i] : memref<4x64xf32>
      tile.store %v, %x[%j, %i + 1] : memref<4x64xf32>
    }
  }
  return
}
