// RUN: tegula-opt %s --explain --verify-diagnostics -p expand-math | filecheck %s

// fires: expand-math
// CHECK-LABEL: @polynomials
// CHECK-NOT:     math.{{exp|tanh}}
// CHECK:         vector.fma {{.*}} : vector<8xf32>
// CHECK-NOT:     math.{{exp|tanh}}
func.func @polynomials(%x: memref<8xf32>, %at: index) {
  %v = vector.load %x[%at] : memref<8xf32>, vector<8xf32>
  %e = math.exp %v : vector<8xf32>
  %t = math.tanh %e : vector<8xf32>
  vector.store %t, %x[%at] : memref<8xf32>, vector<8xf32>
  return
}

// declines: expand-math (f64 is left to the C library, and a square root is an instruction)
// CHECK-LABEL: @left_alone
// CHECK-NEXT:    math.exp %x : f64
// CHECK-NEXT:    arith.truncf
// CHECK-NEXT:    math.sqrt
func.func @left_alone(%x: f64, %y: memref<f32>) {
  %e = math.exp %x : f64
  %narrow = arith.truncf %e : f64 to f32
  %root = math.sqrt %narrow : f32
  memref.store %root, %y[] : memref<f32>
  return
}

// CHECK-LABEL: @still_tile
// CHECK-NEXT:    math.exp %x : f32
func.func @still_tile(%x: f32, %y: memref<f32>) {
  %e = math.exp %x : f32
  // expected-remark @+1 {{'expand-math' needs 'tile-to-scf' and the passes before it to run}}
  tile.store %e, %y[] : memref<f32>
  return
}
