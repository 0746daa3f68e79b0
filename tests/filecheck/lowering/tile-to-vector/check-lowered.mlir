// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p check-lowered | filecheck %s

// fires: check-lowered
func.func @still_tile(%y: memref<8xf32>, %v: f32) {
  // expected-error @+1 {{'tile.for' is not supported in a kernel}}
  tile.for %i to 8 {
    tile.store %v, %y[%i] : memref<8xf32>
  }
  return
}

// -----

func.func @two_dimensions(%v: f32) {
  // expected-error @+1 {{a vector must have one dimension, of a fixed size, but got vector<2x4xf32>}}
  %all = vector.broadcast %v : f32 to vector<2x4xf32>
  return
}

// -----

func.func @counts_in_i32(%y: memref<8xf32>, %n: i32) {
  // expected-error @+1 {{'scf.for' must count in the type index}}
  scf.for %i = %n to %n step %n : i32 {
  }
  return
}

// -----

func.func @large_buffer(%y: memref<8xf32>) {
  // expected-error @+1 {{4194304 bytes of stack}}
  %large = memref.alloca() : memref<1024x1024xf32>
  return
}

// -----

func.func @allocates(%y: memref<8xf32>) {
  // expected-error @+1 {{'memref.alloc' is not supported in a kernel}}
  %heap = memref.alloc() : memref<8xf32>
  return
}

// -----

// declines: check-lowered (every op has a translation)
// CHECK-LABEL: @lowered
// CHECK:         vector.store
func.func @lowered(%y: memref<8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %all = vector.broadcast %v : f32 to vector<8xf32>
  vector.store %all, %y[%c0] : memref<8xf32>, vector<8xf32>
  return
}
