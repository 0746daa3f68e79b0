// RUN: tegula-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect -p cpu
// RUN: not tegula-opt %s --split-input-file --allow-unregistered-dialect -p cpu 2>&1 | filecheck %s

// The standard pipeline fails on a kernel that it could not compile.

// CHECK: refusals.mlir:10:3: error: 'scf.while' is not supported in a kernel
// CHECK-NEXT: to lower it, add a pattern with register(pattern, before="tile-to-vector")
func.func @main(%y: memref<i1>) {
  // expected-error @+1 {{'scf.while' is not supported in a kernel}}
  scf.while () : () -> () {
    %again = tile.load %y[] : memref<i1>
    scf.condition(%again)
  } do {
    %no = arith.constant false
    tile.store %no, %y[] : memref<i1>
    scf.yield
  }
  return
}

// -----

// The default schedule cannot know what the call does to %y, so it marks no loop.
func.func private @external(memref<8xf32>)

func.func @main(%y: memref<8xf32>) {
  tile.for %i to 8 {
    // expected-error @+1 {{'func.call' is not supported in a kernel}}
    func.call @external(%y) : (memref<8xf32>) -> ()
  }
  return
}

// -----

func.func @main(%y: memref<8xf32>) {
  // expected-remark @+1 {{'i' runs in order: 'toy.twice' has no vector form}}
  tile.for %i to 8 {
    %v = tile.load %y[%i] : memref<8xf32>
    // expected-error @+1 {{'toy.twice' is not supported in a kernel}}
    %w = "toy.twice"(%v) : (f32) -> f32
    tile.store %w, %y[%i] : memref<8xf32>
  }
  return
}
