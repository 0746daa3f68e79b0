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
