// RUN: %refusals -p check-programs | filecheck %s

// declines: check-programs (all of it can run, and a function that is never started may hold anything)
// CHECK: task.copy
// CHECK: arith.addf
func.func @main(%x: memref<4xf32>) -> memref<4xf32> {
  %y = task.alloc : memref<4xf32>
  task.copy %x to %y : memref<4xf32> -> memref<4xf32>
  return %y : memref<4xf32>
}
func.func @unused(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}

// -----

// fires: check-programs
func.func @main(%c: memref<i1>) -> memref<4xf32> {
  %y = task.alloc : memref<4xf32>
  task.while %c {
    // expected-error @below {{the pipeline has left behind 1 'test.op'}}
    "test.op"(%y) : (memref<4xf32>) -> ()
  }
  return %y : memref<4xf32>
}

// -----

func.func @main(%x: f32) -> f32 {
  // expected-error @below {{the pipeline has left behind 1 'arith.addf'}}
  %y = arith.addf %x, %x : f32
  return %y : f32
}
