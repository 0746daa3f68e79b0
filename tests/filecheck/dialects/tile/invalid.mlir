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
  // expected-error @+1 {{'tile.for' needs a name to bind to}}
  tile.for %i to 4 bind "" {}
  return
}

// -----

func.func @k() {
  tile.for %i to 4 bind rows {
    // expected-error @+1 {{'tile.barrier' waits for 'threads', but no loop around it is bound to that}}
    tile.barrier threads
  }
  return
}

// -----

func.func @k() {
  tile.for %i to 4 bind rows {
    tile.for %j to 4 bind columns {
      // expected-error @+1 {{'tile.barrier' is in 'j', so it must wait for 'columns' too}}
      tile.barrier rows
    }
  }
  return
}

// -----

func.func @k(%lengths: memref<4xi32>) {
  tile.for %i to 4 bind threads {
    %length = tile.load %lengths[%i] : memref<4xi32>
    %n = tile.checked_index %length in 5 : i32
    tile.for %j to 4 where %j < %n {
      // expected-error @+1 {{must be reached by all iterations that wait, but the condition of 'j' may differ between them}}
      tile.barrier threads
    }
  }
  return
}

// -----

func.func @k() {
  tile.for %i to 4 bind threads vector 4 {
    // expected-error @+1 {{'tile.barrier' is in 'i', which runs as vectors}}
    tile.barrier threads
  }
  return
}

// -----

func.func @k(%i: index) {
  // expected-error @+1 {{needs one expression, but has 2}}
  tile.check [%i, %i] in 4
  return
}

// -----

func.func @k(%i: index) {
  // expected-error @+1 {{needs an extent of at least 0, but has -4}}
  tile.check [%i] in -4
  return
}
