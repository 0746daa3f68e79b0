// RUN: %refusals --check-each -p 'loop-pack-factors{loops=i,j into=p,q before=i}' | filecheck %s

// fires: loop-pack-factors
// CHECK-LABEL: @tail_of_the_sum
// CHECK:         %p = tile.buffer : memref<2x4xf32>
// CHECK:           tile.for %p.k to 4 {
// CHECK-NEXT:        arith.constant 0.0
// CHECK:           tile.for %[[K:.*]] to 4 where %[[K]] < 3 {
// CHECK-NEXT:        tile.load %a
// CHECK-NEXT:        math.exp
// CHECK:         %q = tile.buffer : memref<2x4xf32>
// CHECK:             tile.for %k to 4 {
// CHECK-NEXT:          tile.load %p[%i, %k]
// CHECK-NEXT:          tile.load %q[%j, %k]
// CHECK-NEXT:          arith.mulf
func.func @tail_of_the_sum(%a: memref<2x3xf32>, %b: memref<3x2xf32>, %c: memref<2x2xf32>) {
  tile.for %i to 2 {
    tile.for %j to 2 {
      tile.for %k to 4 where %k < 3 {
        %x = tile.load %a[%i, %k] : memref<2x3xf32>
        %e = math.exp %x : f32
        %y = tile.load %b[%k, %j] : memref<3x2xf32>
        %product = arith.mulf %e, %y : f32
        tile.store add %product, %c[%i, %j] : memref<2x2xf32>
      }
    }
  }
  return
}

// -----

// declines: loop-pack-factors
func.func @not_an_outer_product(%a: memref<2x2xf32>, %c: memref<2x2xf32>) {
  // expected-error @below {{cannot pack the factors in 'i': a factor depends on both it and 'j'}}
  tile.for %i to 2 {
    tile.for %j to 2 {
      %x = tile.load %a[%i, %j] : memref<2x2xf32>
      %product = arith.mulf %x, %x : f32
      tile.store add %product, %c[%i, %j] : memref<2x2xf32>
    }
  }
  return
}

// -----

func.func @recurrence(%a: memref<2xf32>, %c: memref<2x2xf32>) {
  // expected-error @below {{cannot pack the factors in 'i': a factor reads the sums}}
  tile.for %i to 2 {
    tile.for %j to 2 {
      %x = tile.load %a[%i] : memref<2xf32>
      %y = tile.load %c[0, %j] : memref<2x2xf32>
      %product = arith.mulf %x, %y : f32
      tile.store add %product, %c[%i, %j] : memref<2x2xf32>
    }
  }
  return
}
