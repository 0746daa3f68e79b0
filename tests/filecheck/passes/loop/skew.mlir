// RUN: %refusals --check-each -p 'loop-skew{loop=j by=i},loop-reorder{loops=j,i},loop-vectorize{loop=i width=4}' | filecheck %s

// fires: loop-skew
// CHECK-LABEL: @wavefront
// CHECK-NEXT:    tile.for %j to 11 {
// CHECK-NEXT:      tile.for %i to 5 where -%j + %i < 1, %j - %i < 7 vector 4 {
// CHECK-NEXT:        tile.load %a[%i, %j - %i + 1]
// CHECK-NEXT:        tile.load %a[%i + 1, %j - %i]
func.func @wavefront(%a: memref<6x8xi32>) {
  tile.for %i to 5 {
    tile.for %j to 7 {
      %above = tile.load %a[%i, %j + 1] : memref<6x8xi32>
      %left = tile.load %a[%i + 1, %j] : memref<6x8xi32>
      %sum = arith.addi %above, %left : i32
      tile.store %sum, %a[%i + 1, %j + 1] : memref<6x8xi32>
    }
  }
  return
}

// -----

// declines: loop-skew
func.func @inside_out(%a: memref<4x4xi32>) {
  %zero = arith.constant 0 : i32
  // expected-error @below {{cannot skew 'j': it is not inside 'i'}}
  tile.for %j to 4 {
    tile.for %i to 4 {
      tile.store %zero, %a[%i, %j] : memref<4x4xi32>
    }
  }
  return
}
