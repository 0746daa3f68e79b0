// RUN: tegula-opt %s -p lower-affine --split-input-file --verify-diagnostics | filecheck %s

// fires: lower-affine
// CHECK-LABEL: @triangle
// CHECK: scf.parallel (%i) =
// CHECK: %[[STOP:.*]] = arith.minsi %i, %n
// CHECK: %sum = scf.for %j = %{{.*}} to %[[STOP]] step %{{.*}} iter_args(%s = %zero)
// CHECK: %[[AT:.*]] = arith.addi %j, %n
// CHECK: memref.load %a[%i, %[[AT]]]
// CHECK: scf.yield %t
// CHECK: arith.cmpi sge
// CHECK: scf.if
// CHECK: memref.store %sum, %b[%i]
// CHECK-NOT: affine.
func.func @triangle(%a: memref<8x16xf32>, %b: memref<8xf32>, %n: index) {
  %zero = arith.constant 0.0 : f32
  affine.parallel (%i) = (0) to (8) {
    %sum = affine.for %j = 0 to min affine_map<(d)[s] -> (d, s)>(%i)[%n] iter_args(%s = %zero) -> (f32) {
      %x = affine.load %a[%i, %j + symbol(%n)] : memref<8x16xf32>
      %t = arith.addf %s, %x : f32
      affine.yield %t : f32
    }
    affine.if affine_set<(d) : (d - 2 >= 0)>(%i) {
      affine.store %sum, %b[%i] : memref<8xf32>
    }
  }
  func.return
}

// -----

// declines: lower-affine (a parallel loop that reduces)
func.func @reduces(%a: memref<8xf32>) -> f32 {
  // expected-error @+1 {{'lower-affine' has left behind 1 'affine.parallel'}}
  %sum = affine.parallel (%i) = (0) to (8) reduce ("addf") -> f32 {
    %x = affine.load %a[%i] : memref<8xf32>
    affine.yield %x : f32
  }
  func.return %sum : f32
}
