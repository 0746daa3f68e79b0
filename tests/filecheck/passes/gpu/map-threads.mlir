// RUN: %refusals --check-each -p 'set-target{target=gpu},gpu-place,map-threads' | filecheck %s

// fires: map-threads
// CHECK-LABEL: @fill
// CHECK:       tile.for %group to 6 bind workgroup attributes {gpu.threads = 8 : i64} {
// CHECK-NEXT:    tile.for %thread to 8 where %thread < 1 bind thread {
// CHECK-NEXT:      tile.store %zero, %y[%group floordiv 3, %group mod 3]
// CHECK:         tile.for %thread_1 to 8 bind thread {
// CHECK-NEXT:      tile.for %round to 3 where %round * 8 + %thread_1 < 20 unroll 3 {
func.func @fill(%x: memref<2x3x5x4xi32>, %y: memref<2x3xi32>) {
  %zero = arith.constant 0 : i32
  tile.for %i to 2 bind workgroup attributes {gpu.threads = 8} {
    tile.for %j to 3 bind workgroup {
      tile.store %zero, %y[%i, %j] : memref<2x3xi32>
      tile.for %r to 5 bind thread {
        tile.for %c to 4 bind thread {
          tile.store %zero, %x[%i, %j, %r, %c] : memref<2x3x5x4xi32>
        }
      }
    }
  }
  return
}

// -----

// declines: map-threads
func.func @steps(%x: memref<4xi32>) {
  %one = arith.constant 1 : i32
  tile.for %step to 2 {
    // expected-error @below {{'i' is bound to 'workgroup' inside other statements}}
    tile.for %i to 4 bind workgroup {
      tile.store add %one, %x[%i] : memref<4xi32>
    }
  }
  return
}

// -----

func.func @large(%x: memref<512xi32>) {
  %one = arith.constant 1 : i32
  // expected-error @below {{a work-group has 512 threads here, but 'generic' allows 256}}
  tile.for %i to 512 bind thread attributes {gpu.threads = 512} {
    tile.store %one, %x[%i] : memref<512xi32>
  }
  return
}
