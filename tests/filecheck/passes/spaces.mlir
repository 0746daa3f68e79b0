// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p set-target,apply-schedules | filecheck %s

// The host runs an NPU's kernels, and a declaration for another target goes.
// CHECK-NOT: tegula.bindings
// CHECK: bind rows
module attributes {tegula.bindings = ["thread"]} {
  func.func @k() {
    tile.for %i to 4 bind rows {
      %near = tile.buffer in "l1" : memref<8xi8>
    }
    return
  }
}

// -----

func.func @k() {
  // expected-error @+1 {{unknown binding 'cores'}}
  tile.for %i to 4 bind cores {}
  return
}

// -----

func.func @k() {
  // expected-error @+1 {{unknown memory space 'shared'}}
  %near = tile.buffer in "shared" : memref<8xi8>
  return
}

// -----

func.func @k() {
  tile.for %i to 4 {}
  return
}

tile.schedule "k" {
  // expected-error @+1 {{unknown binding 'colums'; did you mean 'columns'?}}
  tile.step bind(loop = "i", to = "colums")
}
