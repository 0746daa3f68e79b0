// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p lower-barriers | filecheck %s

// fires: lower-barriers
// A value is spilled, an index is computed again, and a private buffer gets an axis.
// CHECK-LABEL: @rotate
// CHECK-NEXT: %kept = tile.buffer : memref<8xf32>
// CHECK-NEXT: %own = tile.buffer : memref<8x2xf32>
// CHECK-NEXT: tile.for %t to 8 where %t < 7 bind threads {
// CHECK:        tile.store %v, %kept[%t]
// CHECK-NEXT:   tile.store %v, %own[%t, 1]
// CHECK-NEXT: }
// CHECK-NEXT: tile.for %t_1 to 8 where %t_1 < 7 bind threads {
// CHECK-NEXT:   %next_1 = tile.apply [%t_1 + 1]
// CHECK-NEXT:   %v_1 = tile.load %kept[%t_1]
// CHECK-NEXT:   %w = tile.load %own[%t_1, 1]
func.func @rotate(%x: memref<8xf32>) {
  tile.for %t to 8 where %t < 7 bind threads {
    %own = tile.buffer : memref<2xf32>
    %next = tile.apply [%t + 1]
    %v = tile.load %x[%next] : memref<8xf32>
    tile.store %v, %own[1] : memref<2xf32>
    tile.barrier threads
    %w = tile.load %own[1] : memref<2xf32>
    %number = arith.index_cast %next : index to i32
    %scale = arith.sitofp %number : i32 to f32
    %sum = arith.addf %v, %w : f32
    %scaled = arith.mulf %sum, %scale : f32
    tile.store %scaled, %x[%t] : memref<8xf32>
  }
  return
}

// -----

// A sequential loop that holds a barrier goes outside. With double buffering, one barrier will do.
// CHECK-LABEL: @rounds
// CHECK-NEXT: tile.for %k to 5 {
// CHECK-NEXT:   tile.for %i to 4 bind rows {
// CHECK-NEXT:     tile.for %j to 4 bind columns {
// CHECK-NOT: tile.barrier
func.func @rounds(%x: memref<2x4x4xi32>) {
  tile.for %i to 4 bind rows {
    tile.for %j to 4 bind columns {
      tile.for %k to 5 {
        %v = tile.load %x[%k mod 2, %j, %i] : memref<2x4x4xi32>
        tile.store %v, %x[(%k + 1) mod 2, %i, %j] : memref<2x4x4xi32>
        tile.barrier rows, columns
      }
    }
  }
  return
}

// -----

// declines: lower-barriers (a device has barriers of its own)
// CHECK-LABEL: @placed
// CHECK: tile.barrier thread
func.func @placed() attributes {tegula.device = "grid"} {
  tile.for %t to 4 bind thread {
    tile.barrier thread
  }
  return
}

// -----

// The next iteration's store may overtake another thread's load.
func.func @one_barrier_short(%x: memref<3x4xi32>, %shared: memref<4xi32>) {
  // expected-error @+1 {{the iterations of 't' race: the}}
  tile.for %t to 4 bind threads {
    tile.for %k to 3 {
      %v = tile.load %x[%k, %t] : memref<3x4xi32>
      tile.store %v, %shared[%t] : memref<4xi32>
      tile.barrier threads
      %w = tile.load %shared[3 - %t] : memref<4xi32>
      tile.store %w, %x[%k, %t] : memref<3x4xi32>
    }
  }
  return
}

// -----

func.func @too_long(%x: memref<200000xf32>) {
  // expected-error @+1 {{with what lives across the barriers of 't', the kernel's buffers take 800000 bytes of stack, but the limit is 524288}}
  tile.for %t to 200000 bind threads {
    %v = tile.load %x[199999 - %t] : memref<200000xf32>
    tile.barrier threads
    tile.store %v, %x[%t] : memref<200000xf32>
  }
  return
}
