// RUN: tegula-opt %s -p tile-to-scf | filecheck %s

// fires: tile-to-scf
// Nested loops on threads become one grid, and an unrolled loop stays rolled.
// CHECK-LABEL: @grid
// CHECK:         scf.parallel (%i, %j) =
// CHECK:           scf.for %k =
// CHECK-NEXT:        memref.store %v, %y[%i, %j, %k]
// CHECK-NEXT:      } {tile.unroll = 4 : i64}
// CHECK-NOT:     tile.for
func.func @grid(%y: memref<2x3x8xf32>, %v: f32) {
  tile.for %i to 2 bind threads {
    tile.for %j to 3 bind threads {
      tile.for %k to 8 unroll 4 {
        memref.store %v, %y[%i, %j, %k] : memref<2x3x8xf32>
      }
    }
  }
  return
}

// A condition becomes a bound.
// CHECK-LABEL: @triangle
// CHECK:         scf.for %i =
// CHECK:           %[[STOP:.*]] = arith.minsi
// CHECK:           scf.for %j = %{{.*}} to %[[STOP]] step
// CHECK-NEXT:        memref.store
func.func @triangle(%y: memref<8x8xf32>, %v: f32) {
  tile.for %i to 8 {
    tile.for %j to 8 where %j - %i < 1 {
      memref.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// An unrolled loop needs a fixed count, so it keeps the condition.
// CHECK-LABEL: @unrolled_triangle
// CHECK:         scf.for %j =
// CHECK:           scf.if
// CHECK-NEXT:        memref.store
func.func @unrolled_triangle(%y: memref<8x8xf32>, %v: f32) {
  tile.for %i to 8 {
    tile.for %j to 8 where %j - %i < 1 unroll 8 {
      memref.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// CHECK-LABEL: @one_iteration
// CHECK-NEXT:    %[[ZERO:.*]] = arith.constant 0 : index
// CHECK-NEXT:    memref.store %v, %y[%[[ZERO]]]
func.func @one_iteration(%y: memref<8xf32>, %v: f32) {
  tile.for %i to 1 {
    memref.store %v, %y[%i] : memref<8xf32>
  }
  return
}

// declines: tile-to-scf (the mark would be lost)
// CHECK-LABEL: @vector_loop
// CHECK-NEXT:    tile.for %i to 8 vector 8 {
func.func @vector_loop(%y: memref<8xf32>, %v: f32) {
  tile.for %i to 8 vector 8 {
    tile.store %v, %y[%i] : memref<8xf32>
  }
  return
}
