// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p tile-to-gpu | filecheck %s

// fires: tile-to-gpu
// Local buffers belong to the launch, and private ones lose the threads' axis.
// CHECK-LABEL: @reverse(
// CHECK-SAME:    %n: index {tegula.size = "n"}
// CHECK:         gpu.launch blocks(%group, %{{.*}}) in (%{{.*}} = %n, %{{.*}}) threads(%thread, %{{.*}}) in (%{{.*}} = %c32, %{{.*}}) workgroup(%row : memref<32xf32, #gpu.address_space<workgroup>>) {
// CHECK-NEXT:      %kept = tile.buffer in "private" : memref<f32>
// CHECK-NEXT:      tile.for %t to 1 {
// CHECK-NEXT:        %a = tile.load %x[%group, %thread]
// CHECK-NEXT:        tile.store %a, %kept[]
// CHECK-NEXT:        tile.store %a, %row[%thread]
// CHECK-NEXT:      }
// CHECK-NEXT:      gpu.barrier
// CHECK-NEXT:      tile.for %t_1 to 1 where %thread < 30 {
// CHECK-NEXT:        tile.load %row[-%thread + 31]
// CHECK:           gpu.terminator
// CHECK-NEXT:    } {tegula.groups = "n"}
func.func @reverse(%x: memref<?x32xf32, "n">) attributes {tegula.device = "gpu", tile.mapped} {
  tile.for %g to "n" bind workgroup attributes {gpu.threads = 32} {
    %row = tile.buffer in "local" : memref<32xf32>
    %kept = tile.buffer in "private" : memref<32xf32>
    tile.for %t to 32 bind thread {
      %a = tile.load %x[%g, %t] : memref<?x32xf32, "n">
      tile.store %a, %kept[%t] : memref<32xf32>
      tile.store %a, %row[%t] : memref<32xf32>
    }
    gpu.barrier
    tile.for %t to 32 where %t < 30 bind thread {
      %b = tile.load %row[31 - %t] : memref<32xf32>
      %c = tile.load %kept[%t] : memref<32xf32>
      %sum = arith.addf %b, %c : f32
      tile.store %sum, %x[%g, %t] : memref<?x32xf32, "n">
    }
  }
  return
}

// Each grid is a launch. Its condition stays.
// CHECK-LABEL: @two_grids
// CHECK:         gpu.launch
// CHECK-NEXT:      tile.for %g to 1 where %group < "n" {
// CHECK-NEXT:        tile.for %t to 1 {
// CHECK-NEXT:          tile.store %one, %x[%group, %thread]
// CHECK:         gpu.launch
// CHECK-NEXT:      tile.for %{{.*}} to 1 {
// CHECK-NEXT:        tile.store add %one, %x[%group_1, %thread_1]
func.func @two_grids(%x: memref<?x4xf32, "n">) attributes {tile.mapped} {
  %one = arith.constant 1.0 : f32
  tile.for %g to 8 where %g < "n" bind workgroup {
    tile.for %t to 4 bind thread {
      tile.store %one, %x[%g, %t] : memref<?x4xf32, "n">
    }
  }
  tile.for %g to 1 bind workgroup {
    tile.for %t to 4 bind thread {
      tile.store add %one, %x[%g, %t] : memref<?x4xf32, "n">
    }
  }
  return
}

// declines: tile-to-gpu (the kernel is not mapped)
// CHECK-LABEL: @on_the_host
// CHECK-NEXT:    tile.for %i to 8 bind threads
func.func @on_the_host(%x: memref<8xf32>, %v: f32) {
  tile.for %i to 8 bind threads {
    tile.store %v, %x[%i] : memref<8xf32>
  }
  return
}

// -----

func.func @outside_a_grid(%x: memref<f32>, %v: f32) attributes {tile.mapped} {
  // expected-error @+1 {{in a mapped kernel, this must be in a loop that is bound to 'workgroup'}}
  tile.store %v, %x[] : memref<f32>
  return
}

// -----

func.func @outside_a_phase(%x: memref<2xf32>, %v: f32) attributes {tile.mapped} {
  tile.for %g to 2 bind workgroup {
    // expected-error @+1 {{a store must be in a loop that is bound to 'thread'}}
    tile.store %v, %x[%g] : memref<2xf32>
  }
  return
}

// -----

func.func @too_few_threads() attributes {tile.mapped} {
  tile.for %g to 2 bind workgroup attributes {gpu.threads = 32} {
    // expected-error @+1 {{'t' has 64 iterations, but its work-group has 32 threads}}
    tile.for %t to 64 bind thread {}
  }
  return
}

// -----

func.func @anothers_registers(%v: f32) attributes {tile.mapped} {
  tile.for %g to 2 bind workgroup {
    %own = tile.buffer in "private" : memref<4xf32>
    tile.for %t to 4 bind thread {
      // expected-error @+1 {{the first index of the private 'own' must be the thread}}
      tile.store %v, %own[3 - %t] : memref<4xf32>
    }
  }
  return
}

// -----

func.func @no_memory_space() attributes {tile.mapped} {
  tile.for %g to 2 bind workgroup {
    // expected-error @+1 {{this buffer must have a static size and be in 'local' or 'private'}}
    %row = tile.buffer : memref<4xf32>
  }
  return
}

// -----

func.func @barrier_in_a_phase() attributes {tile.mapped} {
  tile.for %g to 2 bind workgroup {
    tile.for %t to 4 bind thread {
      // expected-error @+1 {{a barrier stands between the loops over threads}}
      gpu.barrier
    }
  }
  return
}
