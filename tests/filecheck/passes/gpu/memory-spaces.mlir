// RUN: %refusals --check-each -p 'set-target{target=gpu},gpu-place,map-threads,assign-memory-spaces' | filecheck %s

// fires: assign-memory-spaces
// CHECK-LABEL: @spaces
// CHECK-NEXT:  %large = tile.buffer in "global" : memref<2x9000xi32>
// CHECK:         %own = tile.buffer in "private" : memref<4x3xi32>
// CHECK-NEXT:    %mirrored = tile.buffer in "local" : memref<12xi32>
// CHECK:         tile.store {{.*}}, %own[%thread, %round]
func.func @spaces(%x: memref<2x12xi32>) {
  tile.for %g to 2 bind workgroup attributes {gpu.threads = 4} {
    %own = tile.buffer : memref<12xi32>
    %mirrored = tile.buffer : memref<12xi32>
    %large = tile.buffer : memref<9000xi32>
    tile.for %i to 12 bind thread {
      %0 = tile.load %x[%g, %i] : memref<2x12xi32>
      tile.store %0, %own[%i] : memref<12xi32>
      tile.store %0, %mirrored[11 - %i] : memref<12xi32>
      tile.store %0, %large[11 - %i] : memref<9000xi32>
    }
    tile.for %i to 12 bind thread {
      %1 = tile.load %own[%i] : memref<12xi32>
      %2 = tile.load %mirrored[%i] : memref<12xi32>
      %3 = tile.load %large[%i] : memref<9000xi32>
      %4 = arith.muli %1, %2 : i32
      %5 = arith.addi %4, %3 : i32
      tile.store %5, %x[%g, %i] : memref<2x12xi32>
    }
  }
  return
}

// -----

// declines: assign-memory-spaces
func.func @insists(%x: memref<4xi32>) {
  // expected-error @below {{%t cannot be in 'private': several threads may touch one of its elements}}
  %t = tile.buffer in "private" : memref<4xi32>
  tile.for %i to 4 bind thread {
    %0 = tile.load %x[%i] : memref<4xi32>
    tile.store %0, %t[%i] : memref<4xi32>
  }
  tile.for %i to 4 bind thread {
    %1 = tile.load %t[3 - %i] : memref<4xi32>
    tile.store %1, %x[%i] : memref<4xi32>
  }
  return
}
