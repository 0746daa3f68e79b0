// RUN: %refusals --check-each -p 'loop-licm{loop=i}' | filecheck %s

// fires: loop-licm (each op goes as far as it can, though the loops may have no iteration)
// CHECK-LABEL: @nested
// CHECK-NEXT:    tile.load %s[8]
// CHECK-NEXT:    math.exp
// CHECK-NEXT:    tile.for %i to 8 {
// CHECK-NEXT:      tile.load %s[%i]
// CHECK-NEXT:      arith.mulf
// CHECK-NEXT:      tile.for %j to "n" {
// CHECK-NEXT:        tile.store
func.func @nested(%s: memref<9xf32>, %y: memref<8x?xf32, "n">) {
  tile.for %i to 8 {
    tile.for %j to "n" {
      %all = tile.load %s[8] : memref<9xf32>
      %e = math.exp %all : f32
      %row = tile.load %s[%i] : memref<9xf32>
      %v = arith.mulf %e, %row : f32
      tile.store %v, %y[%i, %j] : memref<8x?xf32, "n">
    }
  }
  return
}

// -----

// CHECK-LABEL: @stored_elsewhere
// CHECK-NEXT:    tile.load %a[0]
// CHECK-NEXT:    tile.for %i to 8 {
func.func @stored_elsewhere(%a: memref<9xi32>) {
  tile.for %i to 8 {
    %first = tile.load %a[0] : memref<9xi32>
    tile.store add %first, %a[%i + 1] : memref<9xi32>
  }
  return
}

// -----

// declines: loop-licm
func.func @overwritten(%a: memref<8xi32>) {
  // expected-error @below {{cannot move anything out of 'i': the store to %a[i] and then the load from %a[3] reach the same element (distance 1 in 'i')}}
  tile.for %i to 8 {
    %pivot = tile.load %a[3] : memref<8xi32>
    tile.store add %pivot, %a[%i] : memref<8xi32>
  }
  return
}

// -----

func.func @overwritten_in_the_last_iteration(%a: memref<8xi32>, %b: memref<8xi32>) {
  %zero = arith.constant 0 : i32
  // expected-error @below {{the store to %a[i] and then the load from %a[7] reach the same element (distance 0 in 'i')}}
  tile.for %i to 8 {
    tile.store %zero, %a[%i] : memref<8xi32>
    %last = tile.load %a[7] : memref<8xi32>
    tile.store %last, %b[%i] : memref<8xi32>
  }
  return
}

// -----

func.func @guarded(%a: memref<4xi32>, %b: memref<4x8xi32>) {
  tile.for %o to 4 {
    // expected-error @below {{the load from %a[o - 1] may be out of bounds before the loop}}
    tile.for %i to 8 where %o > 0 {
      %before = tile.load %a[%o - 1] : memref<4xi32>
      tile.store %before, %b[%o, %i] : memref<4x8xi32>
    }
  }
  return
}

// -----

func.func @checked(%at: memref<1xi64>, %b: memref<4x?xi64, "n">) {
  %value = tile.load %at[0] : memref<1xi64>
  // expected-error @below {{the 'tile.checked_index' could fail, or has an effect}}
  tile.for %i to "n" {
    %row = tile.checked_index %value in 4 : i64
    tile.store %value, %b[%row, %i] : memref<4x?xi64, "n">
  }
  return
}

// -----

func.func @one_thread(%a: memref<1xi32>, %b: memref<8xi32>) {
  %zero = arith.constant 0 : i32
  tile.for %t to 4 bind threads {
    tile.for %first to 1 where %t < 1 {
      tile.store %zero, %a[0] : memref<1xi32>
    }
    // expected-error @below {{the load from %a[0] may not run, and could race with another iteration of 't'}}
    tile.for %i to 8 where %t < 1 {
      %x = tile.load %a[0] : memref<1xi32>
      tile.store %x, %b[%i] : memref<8xi32>
    }
  }
  return
}
