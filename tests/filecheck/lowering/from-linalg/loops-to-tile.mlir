// RUN: tegula-opt "%s" --split-input-file --verify-diagnostics -p loops-to-tile | filecheck "%s"

// fires: loops-to-tile
// A tile counts from its start, a triangle keeps its indices, and a branch becomes a condition.
// CHECK-LABEL: @bounds
// CHECK-NEXT:    tile.for %t to 3 {
// CHECK-NEXT:      tile.for %i to 4 where %t * 4 + %i < 10 {
// CHECK-NEXT:        tile.for %j to 10 where %t * 4 + %i - %j < 1, %j > 1 {
// CHECK-NEXT:          %v = tile.load %a[%j, %t * 4 + %i]
// CHECK-NEXT:          tile.store add %v, %y[%j]
func.func @bounds(%a: memref<10x10xf32>, %y: memref<10xf32>) {
  affine.for %t = 0 to 10 step 4 {
    affine.for %i = affine_map<(t) -> (t)>(%t) to min affine_map<(t) -> (t + 4, 10)>(%t) {
      affine.for %j = affine_map<(i) -> (i)>(%i) to 10 {
        affine.if affine_set<(j) : (j - 2 >= 0)>(%j) {
          %v = affine.load %a[%j, %i] : memref<10x10xf32>
          %old = affine.load %y[%j] : memref<10xf32>
          %new = arith.addf %old, %v : f32
          affine.store %new, %y[%j] : memref<10xf32>
        }
      }
    }
  }
  return
}

// -----

// CHECK-LABEL: @labels({{.*}}, %zero: memref<f32>)
// CHECK:         tile.for %fill.i to 4 {
// CHECK:         tile.for %matvec.i to 4 {
// CHECK-NEXT:      tile.for %matvec.k to "'a.1'" {
func.func @labels(%a: memref<4x?xf32>, %x: memref<?xf32>, %y: memref<4xf32>, %zero: f32) {
  linalg.fill ins(%zero : f32) outs(%y : memref<4xf32>)
  linalg.matvec ins(%a, %x : memref<4x?xf32>, memref<?xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

// declines: loops-to-tile (vector IR)
// CHECK-LABEL: @lowered
// CHECK:         scf.for
func.func @lowered(%y: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %zeros = arith.constant dense<0.0> : vector<4xf32>
  scf.for %i = %c0 to %c8 step %c4 {
    vector.store %zeros, %y[%i] : memref<8xf32>, vector<4xf32>
  }
  return
}

// -----

// expected-error @+1 {{an argument must be dense and row-major}}
func.func @main(%x: memref<4xf32, strided<[2]>>, %y: memref<4xf32>) {
  linalg.copy ins(%x : memref<4xf32, strided<[2]>>) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @main(%n: index, %y: memref<4xf32>) {
  // expected-error @+1 {{'memref.alloc' needs a buffer whose size depends on data}}
  %x = memref.alloc(%n) : memref<?xf32>
  linalg.copy ins(%x : memref<?xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @main(%y: memref<i1>) {
  affine.for %i = 0 to 4 {
    // expected-error @+1 {{'loops-to-tile' has left behind 1 'scf.while'}}
    scf.while () : () -> () {
      %again = memref.load %y[] : memref<i1>
      scf.condition(%again)
    } do {
      scf.yield
    }
  }
  return
}
