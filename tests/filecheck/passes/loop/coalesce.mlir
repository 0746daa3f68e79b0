// RUN: %refusals --check-each -p 'loop-merge-axes{buffer=t axis=0 count=2 padding=1},loop-coalesce{loops=y,x into=i}' | filecheck %s

// fires: loop-coalesce
// fires: loop-merge-axes
// CHECK-LABEL: @last_column
// CHECK-NEXT:    %t = tile.buffer : memref<29xi32>
// CHECK-NEXT:    tile.for %i to 28 where %i mod 7 < 5 {
// CHECK-NEXT:      tile.load %a[%i floordiv 7, %i mod 7]
// CHECK-NEXT:      tile.store %{{.*}}, %t[%i]
// CHECK:         tile.for %row to 4 {
// CHECK-NEXT:      tile.load %t[%row * 7 + 4]
func.func @last_column(%a: memref<4x5xi32>, %b: memref<4xi32>) {
  %t = tile.buffer : memref<4x7xi32>
  tile.for %y to 4 {
    tile.for %x to 7 where %x < 5 {
      %v = tile.load %a[%y, %x] : memref<4x5xi32>
      tile.store %v, %t[%y, %x] : memref<4x7xi32>
    }
  }
  tile.for %row to 4 {
    %v = tile.load %t[%row, 4] : memref<4x7xi32>
    tile.store %v, %b[%row] : memref<4xi32>
  }
  return
}

// -----

// declines: loop-coalesce
func.func @imperfect(%a: memref<4x7xi32>) {
  %t = tile.buffer : memref<4x7xi32>
  // expected-error @below {{cannot coalesce 'y': it does not start a perfect nest of ['y', 'x']}}
  tile.for %y to 4 {
    %v = tile.load %a[%y, 0] : memref<4x7xi32>
    tile.for %x to 7 {
      tile.store %v, %t[%y, %x] : memref<4x7xi32>
    }
  }
  return
}

// -----

// declines: loop-merge-axes
func.func @one_axis() {
  // expected-error @below {{cannot merge axes of %t: it has 1, and not 2 from axis 0 on}}
  %t = tile.buffer : memref<4xi32>
  return
}
