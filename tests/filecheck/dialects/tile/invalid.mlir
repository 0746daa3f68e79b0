// RUN: %refusals

func.func @k(%a: memref<4x4xf32>) {
  // expected-error @+1 {{'tile.load' has 1 indices for a buffer of rank 2}}
  %x = tile.load %a[0] : memref<4x4xf32>
  return
}

// -----

func.func @k(%a: memref<4xf32>) {
  tile.for %i to 4 {
    // expected-error @+1 {{an index may be multiplied only by a constant}}
    %x = tile.load %a[%i * %i] : memref<4xf32>
  }
  return
}

// -----

func.func @k() {
  tile.for %i to 4 {
    // expected-error @+1 {{'tile.for' is named 'i', like a loop around it}}
    tile.for %i_1 to 4 {}
  }
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{'tile.for' is a vector loop, so it may hold neither loops nor buffers}}
  tile.for %i to 4 vector 4 {
    tile.for %j to 4 {}
  }
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{'tile.for' binds to 'cores', not to one of threads, rows, columns}}
  tile.for %i to 4 bind cores {}
  return
}
