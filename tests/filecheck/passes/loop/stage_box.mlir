// RUN: %refusals --check-each -p 'loop-stage-box{buffer=b at=g into=t}' | filecheck %s

// fires: loop-stage-box
// CHECK-LABEL: @words
// CHECK-NEXT:    tile.for %g to 3 {
// CHECK-NEXT:      %t = tile.buffer : memref<16xi32>
// CHECK-NEXT:      tile.for %t.0 to 16 vector 16 {
// CHECK-NEXT:        tile.load %b[%g * 16 + %t.0]
// CHECK:           tile.load %t[%word * 4 + %k]
func.func @words(%b: memref<48xi32>, %y: memref<3xi32>) {
  tile.for %g to 3 {
    tile.for %word to 4 {
      tile.for %k to 4 {
        %v = tile.load %b[%g * 16 + %word * 4 + %k] : memref<48xi32>
        tile.store add %v, %y[%g] : memref<3xi32>
      }
    }
  }
  return
}

// -----

// declines: loop-stage-box
func.func @written(%b: memref<4xi32>) {
  %one = arith.constant 1 : i32
  // expected-error @below {{cannot stage a box in 'g': it has the store to %b[g]}}
  tile.for %g to 4 {
    tile.store %one, %b[%g] : memref<4xi32>
  }
  return
}
