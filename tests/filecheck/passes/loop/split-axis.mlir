// RUN: %refusals --check-each -p 'loop-split-axis{buffer=t axis=0 sizes=2,3}' | filecheck %s

// fires: loop-split-axis
// CHECK-LABEL: @three_for_one
// CHECK:         %t = tile.buffer : memref<2x2x3x1xf32>
// CHECK:         tile.store %{{.*}}, %t[%a, %b floordiv 3, %b mod 3, 0]
// CHECK:         tile.load %t[1, 0, 1, 0]
func.func @three_for_one(%x: memref<2x6xf32>, %y: memref<f32>) {
  %t = tile.buffer : memref<12x1xf32>
  tile.for %a to 2 {
    tile.for %b to 6 {
      %v = tile.load %x[%a, %b] : memref<2x6xf32>
      tile.store %v, %t[%a * 6 + %b, 0] : memref<12x1xf32>
    }
  }
  %v = tile.load %t[7, 0] : memref<12x1xf32>
  tile.store %v, %y[] : memref<f32>
  return
}

// -----

// declines: loop-split-axis
func.func @uneven(%x: memref<f32>) {
  // expected-error @below {{cannot split axis 0 of %t: the sizes must divide its extent, 8, but are [2, 3]}}
  %t = tile.buffer : memref<8xf32>
  %v = tile.load %x[] : memref<f32>
  tile.store %v, %t[0] : memref<8xf32>
  return
}
