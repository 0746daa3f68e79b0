// RUN: tegula-opt %s -p check-bounds | filecheck %s

// fires: check-bounds
// Only the axis that has no proof is checked.
// CHECK-LABEL: @shifted
// CHECK:         tile.for %j to 8 {
// CHECK-NEXT:      tile.check [%j + 1] in 8
// CHECK-NEXT:      tile.load %x[%i, %j + 1]
// CHECK-NEXT:      tile.store
func.func @shifted(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
  tile.for %i to 4 {
    tile.for %j to 8 {
      %v = tile.load %x[%i, %j + 1] : memref<4x8xf32>
      tile.store %v, %y[%i, %j] : memref<4x8xf32>
    }
  }
  return
}

// A check has the mask of its access.
// CHECK-LABEL: @from_data
// CHECK:         tile.check [%at] in 8 if %wanted
// CHECK-NEXT:    tile.store %v, %y[%at] if %wanted
func.func @from_data(%y: memref<8xf32>, %number: i32, %wanted: i1, %v: f32) {
  %at = arith.index_cast %number : i32 to index
  tile.store %v, %y[%at] if %wanted : memref<8xf32>
  return
}

// declines: check-bounds (a loop's condition and a checked index are proofs)
// CHECK-LABEL: @proved
// CHECK-NOT:     tile.check [
func.func @proved(%x: memref<10xi32>, %counts: memref<8xi32>) {
  tile.for %i.0 to 3 {
    tile.for %i.1 to 4 where %i.0 * 4 + %i.1 < 10 {
      %v = tile.load %x[%i.0 * 4 + %i.1] : memref<10xi32>
      %at = tile.checked_index %v in 8 : i32
      tile.store add %v, %counts[%at] : memref<8xi32>
    }
  }
  return
}

// CHECK-LABEL: @checked_already
// CHECK:         tile.check [%i + 1] in 8
// CHECK-NOT:     tile.check
func.func @checked_already(%y: memref<8xf32>, %v: f32) {
  tile.for %i to 8 {
    tile.check [%i + 1] in 8
    tile.store %v, %y[%i + 1] : memref<8xf32>
  }
  return
}

// The condition of %j shows that the quotient is 0. Without it, that is a carry past the end.
// CHECK-LABEL: @carry
// CHECK:         tile.for %j to 64 where
// CHECK-NEXT:      tile.store
// CHECK:         tile.for %k to 64
// CHECK-NEXT:      tile.check [%i + %k floordiv "8 * n"] in "b"
func.func @carry(%y: memref<?xf32, "b">, %v: f32) {
  tile.for %i to "b" where 0 < "n" {
    tile.for %j to 64 where %j floordiv 8 < "n" {
      tile.store %v, %y[%i + %j floordiv "8 * n"] : memref<?xf32, "b">
    }
    tile.for %k to 64 {
      tile.store %v, %y[%i + %k floordiv "8 * n"] : memref<?xf32, "b">
    }
  }
  return
}
