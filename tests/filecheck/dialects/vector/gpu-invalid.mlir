// RUN: tegula-opt %s --split-input-file --verify-diagnostics

// The launches that MLIR has and Tegula does not.

func.func @two_dimensions(%n: index) attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{must have the constant 1 for its dimensions y and z}}
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %n, %4 = %c1) threads(%t, %5, %6) in (%7 = %c1, %8 = %c1, %9 = %c1) {
    gpu.terminator
  }
  return
}

// -----

func.func @varying_threads(%n: index) attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{needs a constant number of threads}}
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %n, %8 = %c1, %9 = %c1) {
    gpu.terminator
  }
  return
}

// -----

func.func @unnamed_grid(%n: index) attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{needs a constant number of work-groups, or that size in 'tegula.groups'}}
  gpu.launch blocks(%g, %0, %1) in (%2 = %n, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c1, %8 = %c1, %9 = %c1) {
    gpu.terminator
  }
  return
}

// -----

func.func @private_buffers(%n: index) attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{may have only 'workgroup' buffers; a private one is a memref.alloca}}
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c1, %8 = %c1, %9 = %c1) private(%p : memref<4xf32, #gpu.address_space<private>>) {
    gpu.terminator
  }
  return
}

// -----

func.func @no_address_space(%n: index) attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{needs a static size and the memory space #gpu.address_space<workgroup>}}
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c1, %8 = %c1, %9 = %c1) workgroup(%w : memref<4xf32>) {
    gpu.terminator
  }
  return
}

// -----

func.func @negative_grid() attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  %less = arith.constant -1 : index
  // expected-error @+1 {{cannot have -1 work-groups}}
  gpu.launch blocks(%g, %0, %1) in (%2 = %less, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c1, %8 = %c1, %9 = %c1) {
    gpu.terminator
  }
  return
}

// -----

func.func @shared_alloca() attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{shares only its 'workgroup' buffers}}
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c1, %8 = %c1, %9 = %c1) {
    %row = memref.alloca() : memref<4xf32, #gpu.address_space<workgroup>>
    gpu.terminator
  }
  return
}
