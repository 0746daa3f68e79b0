// RUN: %refusals --check-each -p 'set-target{target=gpu},gpu-place,map-threads,assign-memory-spaces,place-barriers' | filecheck %s

// One barrier before the reads, and one before the next iteration overwrites what they read.
// fires: place-barriers
// CHECK-LABEL: @one_buffer
// CHECK:       tile.for %k to 3 {
// CHECK-NEXT:    gpu.barrier
// CHECK:         tile.store {{.*}}, %t[
// CHECK:         gpu.barrier
// CHECK:         tile.load %t[
// CHECK-NOT:     gpu.barrier
func.func @one_buffer(%x: memref<3x4xi32>, %y: memref<3x4xi32>) {
  %t = tile.buffer : memref<4xi32>
  tile.for %k to 3 {
    tile.for %i to 4 bind thread {
      %0 = tile.load %x[%k, %i] : memref<3x4xi32>
      tile.store %0, %t[%i] : memref<4xi32>
    }
    tile.for %i to 4 bind thread {
      %1 = tile.load %t[3 - %i] : memref<4xi32>
      tile.store %1, %y[%k, %i] : memref<3x4xi32>
    }
  }
  return
}

// -----

// Double buffering saves the second.
// CHECK-LABEL: @two_buffers
// CHECK-NOT:     gpu.barrier
// CHECK:         tile.store {{.*}}, %t[
// CHECK:         gpu.barrier
// CHECK-NOT:     gpu.barrier
func.func @two_buffers(%x: memref<3x4xi32>, %y: memref<3x4xi32>) {
  %t = tile.buffer : memref<2x4xi32>
  tile.for %k to 3 {
    tile.for %i to 4 bind thread {
      %0 = tile.load %x[%k, %i] : memref<3x4xi32>
      tile.store %0, %t[%k mod 2, %i] : memref<2x4xi32>
    }
    tile.for %i to 4 bind thread {
      %1 = tile.load %t[%k mod 2, 3 - %i] : memref<2x4xi32>
      tile.store %1, %y[%k, %i] : memref<3x4xi32>
    }
  }
  return
}

// -----

// Each thread reads only what it wrote.
// declines: place-barriers
// CHECK-LABEL: @same_thread
// CHECK-NOT:     gpu.barrier
func.func @same_thread(%x: memref<4xi32>, %y: memref<4xi32>) {
  %one = arith.constant 1 : i32
  tile.for %i to 4 bind thread {
    tile.store %one, %x[%i] : memref<4xi32>
  }
  tile.for %i to 4 bind thread {
    %0 = tile.load %x[%i] : memref<4xi32>
    tile.store %0, %y[%i] : memref<4xi32>
  }
  return
}
