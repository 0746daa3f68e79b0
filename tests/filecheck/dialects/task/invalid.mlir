// RUN: %refusals

func.func @main(%x: memref<4xf32>) {
  // expected-error @+1 {{'task.launch' launches @missing, which is not defined}}
  task.launch @missing reads(%x : memref<4xf32>)
  return
}

// -----

func.func private @k(%a: memref<4xf32>) {
  return
}
func.func @main(%x: memref<4xf32>) {
  // expected-error @+1 {{'task.launch' may write only to a 'task.alloc', or to an input that a result updates}}
  task.launch @k writes(%x : memref<4xf32>)
  return
}

// -----

func.func private @k(%a: memref<f32>) {
  %zero = arith.constant 0.0 : f32
  tile.store %zero, %a[] : memref<f32>
  return
}
func.func @main(%x: memref<f32>) {
  // expected-error @+1 {{'task.launch' lists operand 0 as read, but @k writes it}}
  task.launch @k reads(%x : memref<f32>)
  return
}

// -----

func.func @main(%x: memref<4xf32>) {
  // expected-error @+1 {{'task.view' ends after 20 bytes, but its source has 16}}
  %v = task.view %x : memref<4xf32> -> memref<5xf32>
  return
}

// -----

!m = memref<4xf32>
func.func private @k(%a: !m, %b: !m) {
  tile.for %i to 4 {
    %x = tile.load %a[3 - %i] : !m
    tile.store %x, %b[%i] : !m
  }
  return
}
func.func @main(%x: !m) {
  %t = task.alloc : !m
  // expected-error @+1 {{'task.launch' reads and writes the same bytes as operands 0 and 1, without 'in_place'}}
  task.launch @k reads(%t : !m) writes(%t : !m)
  return
}

// -----

!m = memref<4xf32>
func.func private @k(%a: !m, %b: !m) {
  tile.for %i to 4 {
    %x = tile.load %a[3 - %i] : !m
    tile.store %x, %b[%i] : !m
  }
  return
}
func.func @main(%x: !m) {
  %t = task.alloc : !m
  // expected-error @+1 {{@k cannot write operand 1 over operand 0: the load from %a[-i + 3] may come after the store to %b[i]}}
  task.launch @k reads(%t : !m) writes(%t : !m) in_place
  return
}

// -----

!m = memref<4xf32>
func.func private @k(%a: !m, %b: !m) {
  tile.for %i to 4 {
    %x = tile.load %a[3 - %i] : !m
    tile.store %x, %b[%i] : !m
  }
  return
}
func.func @main(%x: !m) {
  %t = task.alloc at 16 : !m
  task.copy %x to %t on "copies" : !m -> !m
  %y = task.alloc : !m
  // expected-error @+1 {{@k on stream 'host' reads bytes 16 to 31 of the arena of 'host', which 'task.copy' on stream 'copies' writes, and no event orders the two}}
  task.launch @k reads(%t : !m) writes(%y : !m)
  return
}

// -----

!m = memref<4xf32>
func.func private @k(%a: !m, %b: !m) {
  tile.for %i to 4 {
    %x = tile.load %a[3 - %i] : !m
    tile.store %x, %b[%i] : !m
  }
  return
}
func.func @main(%x: !m) {
  %t = task.alloc at 0 : !m
  task.copy %x to %t : !m -> !m
  %u = task.alloc at 8 : !m
  // expected-error @+1 {{'task.copy' takes bytes 8 to 15 of the arena of 'host', but @k still needs %t there}}
  task.copy %x to %u : !m -> !m
  task.launch @k reads(%t : !m) writes(%u : !m)
  return
}

// -----

!m = memref<4xf32>
func.func private @k(%a: !m, %b: !m) {
  tile.for %i to 4 {
    %x = tile.load %a[3 - %i] : !m
    tile.store %x, %b[%i] : !m
  }
  return
}
func.func @main(%x: !m) {
  %t = task.alloc in "npu" : !m
  // expected-error @+1 {{@k is on 'npu', but its operand 0 is in the memory of 'host'}}
  task.launch @k reads(%x : !m) writes(%t : !m) on "npu"
  return
}

// -----

!m = memref<4xf32>
func.func @main(%x: !m) {
  // expected-error @+1 {{'task.wait' uses operand 0 where it is not defined}}
  task.wait %b on "a"
  %a = task.record on "a"
  task.wait %a on "b"
  %b = task.record on "b"
  return
}

// -----

!m = memref<4xf32>
func.func @main(%x: memref<i1>) {
  %e = task.record on "a"
  task.while %x {
    // expected-error @+1 {{'task.wait' needs an event that a 'task.record' in its own block gives}}
    task.wait %e
  }
  return
}

// -----

!m = memref<4xf32>
func.func @main(%x: !m) -> (!m {tegula.updates = 0}) {
  %y = task.alloc : !m
  // expected-error @+1 {{result 0 has 'tegula.updates', so it must be argument 0}}
  return %y : !m
}

// -----

func.func @main(%x: memref<?xf32, "n">, %count: memref<i64>, %go: memref<i1>) {
  %a = task.alloc at 0 : memref<?xf32, "n">
  %b = task.alloc at 512 : memref<?xf32, "n">
  // expected-error @+1 {{takes bytes}}
  task.copy %a to %b : memref<?xf32, "n"> -> memref<?xf32, "n">
  return
}

// -----

func.func @main(%x: memref<?xf32, "n">, %count: memref<i64>, %go: memref<i1>) {
  // expected-error @+1 {{needs an offset of 0, 4, 8, ..., but has 2 * n}}
  %a = task.alloc at "2 * n" : memref<?xf32, "n">
  return
}

// -----

func.func @main(%x: memref<?xf32, "n">, %count: memref<i64>, %go: memref<i1>) {
  // expected-error @+1 {{is either 'at' an offset or 'stacked'}}
  %a = task.alloc at 0 stacked 0 : memref<?xf32, "n">
  return
}

// -----

func.func @main(%x: memref<?xf32, "n">, %count: memref<i64>, %go: memref<i1>) {
  // expected-error @+1 {{ends after 4 * n + 4 bytes, but its source has 4 * n}}
  %a = task.view %x at 4 : memref<?xf32, "n"> -> memref<?xf32, "n">
  return
}

// -----

func.func @main(%x: memref<?xf32, "n">, %count: memref<i64>, %go: memref<i1>) {
  // expected-error @+1 {{the size 'n' has a value already}}
  task.bind_size "n" = %count : memref<i64>
  return
}

// -----

func.func @main(%x: memref<?xf32, "n">, %count: memref<i64>, %go: memref<i1>) {
  task.bind_size "k" = %count : memref<i64>
  // expected-error @+1 {{can only be 'stacked'}}
  %a = task.alloc at 0 : memref<?xf32, "k">
  return
}

// -----

func.func @main(%x: memref<?xf32, "n">, %count: memref<i64>, %go: memref<i1>) {
  task.if %go {
    task.bind_size "k" = %count : memref<i64>
  } else {
  ^bb0:
  }
  %a = task.alloc : memref<?xf32, "k">
  // expected-error @+1 {{'task.copy' needs the size 'k' where it is not bound}}
  task.copy %a to %a : memref<?xf32, "k"> -> memref<?xf32, "k">
  return
}
