// RUN: %refusals -p ccuo-to-tile,apply-schedules | filecheck %s

// fires: loop-multiversion
// CHECK-LABEL: @rows(
// CHECK:         tile.for %whole to 1 where %i.0 * 3 < "m - 2" {
// CHECK-NEXT:    tile.for %whole.k to 8 {
// CHECK-NEXT:    tile.for %whole.i.1 to 3 {
// CHECK:         tile.for %tail to 1 where %i.0 * 3 < "m - 1", %i.0 * 3 > "m - 3" {
// CHECK:         tile.for %tail.i.1 to 2 {
// CHECK:         tile.for %tail_1 to 1 where %i.0 * 3 < "m", %i.0 * 3 > "m - 2" {
// CHECK:         tile.for %tail.i.1_1 to 1 {
tile.schedule "rows" {
  tile.step tile(loops = ["i"], sizes = [3])
  tile.step reorder(loops = ["k", "i.1"])
  tile.step multiversion(loop = "i.1", around = "k")
}
func.func @rows(%x: memref<?x8xf32, "m">, %y: memref<?xf32, "m">) {
  tile.for %i to "m" {
    tile.for %k to 8 {
      %v = tile.load %x[%i, %k] : memref<?x8xf32, "m">
      tile.store add %v, %y[%i] : memref<?xf32, "m">
    }
  }
  return
}

// -----

// Only even lengths can occur.
// CHECK-LABEL: @even(
// CHECK:         tile.for %whole.i.1 to 4 {
// CHECK-NOT:     tile.for %tail.i.1 to 3
// CHECK:         tile.for %tail.i.1 to 2 {
// CHECK-NOT:     tile.for
tile.schedule "even" {
  tile.step tile(loops = ["i"], sizes = [4])
  tile.step multiversion(loop = "i.1", around = "i.1")
}
func.func @even(%y: memref<?xf32, "2 * m">) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to "2 * m" {
    tile.store %zero, %y[%i] : memref<?xf32, "2 * m">
  }
  return
}

// -----

// declines: loop-multiversion
tile.schedule "effect" {
  // expected-error @below {{cannot multiversion 'i': the nest has an effect outside it}}
  tile.step multiversion(loop = "i", around = "k")
}
func.func @effect(%y: memref<?xf32, "m">, %z: memref<8xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %k to 8 {
    tile.store %zero, %z[%k] : memref<8xf32>
    tile.for %i to 4 where %i < "m" {
      tile.store %zero, %y[%i] : memref<?xf32, "m">
    }
  }
  return
}

// -----

// fires: loop-round-up
// CHECK-LABEL: @round_up(
// CHECK:         tile.for %j to 8 where %j < "n" {
// CHECK-NEXT:    tile.load %x
// CHECK:         tile.for %j_1 to 8 where %j_1 > "n - 1" {
// CHECK-NEXT:    %[[ZERO:.*]] = arith.constant 0.0
// CHECK-NEXT:    tile.store %[[ZERO]], %p[%j_1]
// CHECK:         tile.for %j_2 to 8 {
// CHECK:         tile.for %j_3 to 8 where %j_3 < "n" {
tile.schedule "round_up" {
  tile.step round_up(loops = ["j"])
}
func.func @round_up(%x: memref<?xf32, "n">, %y: memref<?xf32, "n">) {
  %p = tile.buffer : memref<8xf32>
  %t = tile.buffer : memref<8xf32>
  tile.for %j to 8 where %j < "n" {
    %v = tile.load %x[%j] : memref<?xf32, "n">
    tile.store %v, %p[%j] : memref<8xf32>
  }
  tile.for %j to 8 where %j < "n" {
    %v = tile.load %p[%j] : memref<8xf32>
    tile.store %v, %t[%j] : memref<8xf32>
  }
  tile.for %j to 8 where %j < "n" {
    %v = tile.load %t[%j] : memref<8xf32>
    tile.store %v, %y[%j] : memref<?xf32, "n">
  }
  return
}

// -----

// declines: loop-round-up
tile.schedule "seen" {
  // expected-error @below {{cannot round up 'j': its further iterations could change a result}}
  tile.step round_up(loops = ["j"])
}
func.func @seen(%x: memref<8xf32>, %y: memref<8xf32>, %size: memref<?xf32, "n">) {
  %t = tile.buffer : memref<8xf32>
  tile.for %j to 8 where %j < "n" {
    %v = tile.load %x[%j] : memref<8xf32>
    tile.store %v, %t[%j] : memref<8xf32>
  }
  tile.for %i to 8 where %i < "n + 1" {
    %v = tile.load %t[%i] : memref<8xf32>
    tile.store %v, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// fires: loop-specialize
// CHECK-LABEL: @specialize(
// CHECK:         tile.for %otherwise to 1 where 0 > "3 - n" {
// CHECK-NEXT:    tile.for %i to "n" vector 16 {
// CHECK:         tile.for %few to 1 where 0 > "n - 4" {
// CHECK-NEXT:    tile.for %few.i to "n" {
tile.schedule "specialize" {
  tile.step specialize(condition = "n < 4", into = "few")
  tile.step vectorize(loop = "i", width = 16)
}
func.func @specialize(%y: memref<?xf32, "n">) {
  %one = arith.constant 1.0 : f32
  tile.for %i to "n" {
    tile.store add %one, %y[%i] : memref<?xf32, "n">
  }
  return
}

// -----

// declines: loop-specialize
tile.schedule "unknown" {
  // expected-error @below {{cannot specialize for m <= 3: the kernel's sizes are n}}
  tile.step specialize(condition = "m < 4", into = "few")
}
func.func @unknown(%y: memref<?xf32, "n">) {
  return
}
