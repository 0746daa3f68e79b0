// RUN: %refusals --check-each -p 'loop-distribute{loop=i}' | filecheck %s

// fires: loop-distribute (the second statement feeds the first, so it goes ahead)
// CHECK-LABEL: @backwards
// CHECK-NEXT:    tile.for %i.part0 to 8 {
// CHECK:           tile.store %{{.*}}, %b[%i.part0 + 1]
// CHECK:         tile.for %i.part1 to 8 {
// CHECK-NEXT:      tile.load %b[%i.part1]
func.func @backwards(%a: memref<8xi32>, %b: memref<9xi32>, %c: memref<8xi32>) {
  tile.for %i to 8 {
    %old = tile.load %b[%i] : memref<9xi32>
    tile.store %old, %c[%i] : memref<8xi32>
    %new = tile.load %a[%i] : memref<8xi32>
    tile.store %new, %b[%i + 1] : memref<9xi32>
  }
  return
}

// -----

// CHECK-LABEL: @expanded
// CHECK-NEXT:    %t = tile.buffer : memref<?xi32, "n">
// CHECK-NEXT:    tile.for %i.part0 to "n" {
// CHECK:           tile.store %{{.*}}, %t[%i.part0]
// CHECK:         tile.for %i.part1 to "n" {
// CHECK-NEXT:      tile.load %t[%i.part1]
func.func @expanded(%a: memref<?xi32, "n">, %b: memref<?xi32, "n">) {
  tile.for %i to "n" {
    %t = tile.buffer : memref<i32>
    %x = tile.load %a[%i] : memref<?xi32, "n">
    tile.store %x, %t[] : memref<i32>
    %y = tile.load %t[] : memref<i32>
    tile.store %y, %b[%i] : memref<?xi32, "n">
  }
  return
}

// -----

// A swap is a cycle until its loads are statements of their own.
// CHECK-LABEL: @swap
// CHECK:         %kept = tile.buffer : memref<8xi32>
// CHECK:         tile.for %i.part3 to 8 {
func.func @swap(%a: memref<8xi32>, %b: memref<8xi32>) {
  tile.for %i to 8 {
    %x = tile.load %a[%i] : memref<8xi32>
    %y = tile.load %b[%i] : memref<8xi32>
    tile.store %y, %a[%i] : memref<8xi32>
    tile.store %x, %b[%i] : memref<8xi32>
  }
  return
}

// -----

// declines: loop-distribute
func.func @cycle(%a: memref<9xi32>, %b: memref<9xi32>) {
  // expected-error @below {{cannot distribute 'i': its 2 statements are on one cycle of dependences, since the store to %a[i + 1] and then the load from %a[i] reach the same element (distance 1 in 'i')}}
  tile.for %i to 8 {
    %x = tile.load %a[%i] : memref<9xi32>
    tile.store %x, %b[%i] : memref<9xi32>
    %y = tile.load %b[%i] : memref<9xi32>
    tile.store %y, %a[%i + 1] : memref<9xi32>
  }
  return
}

// -----

func.func @waiting(%a: memref<4x8xi32>) {
  %zero = arith.constant 0 : i32
  tile.for %t to 4 bind threads {
    // expected-error @below {{cannot separate the statements of 'i': it holds a 'tile.barrier', whose order must not change}}
    tile.for %i to 8 {
      tile.store %zero, %a[%t, %i] : memref<4x8xi32>
      tile.barrier threads
    }
  }
  return
}
