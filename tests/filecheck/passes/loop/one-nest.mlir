// RUN: %refusals --check-each -p loop-one-nest | filecheck %s

// fires: loop-one-nest
// CHECK-LABEL: @concatenate
// CHECK-NEXT:    tile.for %axis0 to 5 {
// CHECK-NEXT:      tile.for %piece to 1 where %axis0 < 2 {
// CHECK-NEXT:        tile.for %j to 4 {
// CHECK-NEXT:          tile.load %a[%axis0, %j]
// CHECK:           tile.for %piece_1 to 1 where %axis0 > 1 {
// CHECK-NEXT:        tile.for %j_1 to 4 {
// CHECK-NEXT:          tile.load %b[%axis0 - 2, %j_1]
// CHECK-NEXT:          tile.store %x_1, %c[%axis0, %j_1]
func.func @concatenate(%a: memref<2x4xi32>, %b: memref<3x4xi32>, %c: memref<5x4xi32>) {
  tile.for %i to 2 {
    tile.for %j to 4 {
      %x = tile.load %a[%i, %j] : memref<2x4xi32>
      tile.store %x, %c[%i, %j] : memref<5x4xi32>
    }
  }
  tile.for %i to 3 {
    tile.for %j to 4 {
      %x = tile.load %b[%i, %j] : memref<3x4xi32>
      tile.store %x, %c[%i + 2, %j] : memref<5x4xi32>
    }
  }
  return
}

// -----

// declines: loop-one-nest
func.func @marked(%a: memref<4xi32>) {
  %zero = arith.constant 0 : i32
  // expected-error @below {{cannot rearrange 'i': it is already marked 'vector'}}
  tile.for %i to 4 vector 4 {
    tile.store %zero, %a[%i] : memref<4xi32>
  }
  return
}
