// RUN: %refusals --check-each -p 'loop-pack-factor{loop=i before=j into=p}' | filecheck %s

// fires: loop-pack-factor
// CHECK-LABEL: @rounded_once_for_all_columns
// CHECK:         %p = tile.buffer : memref<2x4xbf16>
// CHECK-NEXT:    tile.for %p.i to 2 {
// CHECK-NEXT:      tile.for %p.k to 4 where %p.k < 3 {
// CHECK-NEXT:        tile.load %a[%p.i, %p.k]
// CHECK-NEXT:        arith.truncf
// CHECK:         tile.for %j to 5 {
// CHECK-NOT:       arith.truncf
// CHECK:           %[[X:.*]] = tile.load %p[%i, %k]
// CHECK-NEXT:      arith.extf %[[X]]
func.func @rounded_once_for_all_columns(%a: memref<2x3xf32>, %b: memref<3x5xf32>, %c: memref<2x5xf32>) {
  tile.for %j to 5 {
    tile.for %i to 2 {
      tile.for %k to 4 where %k < 3 {
        %x = tile.load %a[%i, %k] : memref<2x3xf32>
        %narrow = arith.truncf %x : f32 to bf16
        %wide = arith.extf %narrow : bf16 to f32
        %y = tile.load %b[%k, %j] : memref<3x5xf32>
        %product = arith.mulf %wide, %y : f32
        tile.store add %product, %c[%i, %j] : memref<2x5xf32>
      }
    }
  }
  return
}

// -----

// declines: loop-pack-factor
func.func @both_vary(%a: memref<2x2xf32>, %c: memref<2x2xf32>) {
  // expected-error @below {{cannot pack a factor before 'j': 2 of a product's factors vary in 'i', but one must}}
  tile.for %j to 2 {
    tile.for %i to 2 {
      %x = tile.load %a[%i, %j] : memref<2x2xf32>
      %product = arith.mulf %x, %x : f32
      tile.store add %product, %c[%i, %j] : memref<2x2xf32>
    }
  }
  return
}

// -----

func.func @reads_the_sums(%a: memref<2xf32>, %c: memref<2x2xf32>) {
  // expected-error @below {{cannot pack a factor before 'j': the factor needs a 'tile.load' that cannot move}}
  tile.for %j to 2 {
    tile.for %i to 2 {
      %x = tile.load %c[0, %i] : memref<2x2xf32>
      %y = tile.load %a[%j] : memref<2xf32>
      %product = arith.mulf %x, %y : f32
      tile.store add %product, %c[%j, %i] : memref<2x2xf32>
    }
  }
  return
}
