// RUN: tegula-opt %s -p interleave-stores | filecheck %s

// fires: interleave-stores
// CHECK-LABEL: @pairs(
// CHECK:         %rows = tile.buffer : memref<8xi16>
// CHECK:         tile.store %v, %rows[%g * 4 + %j]
// CHECK:         vector.shuffle {{.*}} [0, 4, 1, 5, 2, 6, 3, 7]
// CHECK:         vector.store {{.*}} vector<8xi16>
func.func @pairs(%x: memref<2x4xi16>, %p: memref<4x2xi16>) {
  tile.for %g to 2 unroll 2 {
    tile.for %j to 4 vector 4 {
      %v = tile.load %x[%g, %j] : memref<2x4xi16>
      tile.store %v, %p[%j, %g] : memref<4x2xi16>
    }
  }
  return
}

// declines: interleave-stores (the stores leave gaps)
// CHECK-LABEL: @gaps(
// CHECK-NOT:     tile.buffer
// CHECK:         tile.store %v, %p[%j, %g]
func.func @gaps(%x: memref<2x4xi16>, %p: memref<4x3xi16>) {
  tile.for %g to 2 unroll 2 {
    tile.for %j to 4 vector 4 {
      %v = tile.load %x[%g, %j] : memref<2x4xi16>
      tile.store %v, %p[%j, %g] : memref<4x3xi16>
    }
  }
  return
}
