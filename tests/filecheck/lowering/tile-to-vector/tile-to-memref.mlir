// RUN: tegula-opt %s -p tile-to-memref | filecheck %s

// fires: tile-to-memref
// CHECK-LABEL: @row_sums
// CHECK:         tile.for %i to 4 {
// CHECK:           %[[SUM:.*]] = memref.alloca() {{.*}} : memref<f32>
// CHECK:           tile.for %k to 8 {
// CHECK-DAG:         %[[V:.*]] = memref.load %a[%i, %k]
// CHECK-DAG:         %[[OLD:.*]] = memref.load %[[SUM]][]
// CHECK:             %[[NEW:.*]] = arith.addf %[[OLD]], %[[V]]
// CHECK:             memref.store %[[NEW]], %[[SUM]][]
func.func @row_sums(%a: memref<4x8xf32>, %sums: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 4 {
    %sum = tile.buffer : memref<f32>
    tile.store %zero, %sum[] : memref<f32>
    tile.for %k to 8 {
      %v = tile.load %a[%i, %k] : memref<4x8xf32>
      tile.store add %v, %sum[] : memref<f32>
    }
    %result = tile.load %sum[] : memref<f32>
    tile.store %result, %sums[%i] : memref<4xf32>
  }
  return
}

// An access without a proof is checked, even if check-bounds has not run.
// CHECK-LABEL: @checks
// CHECK:         %[[IN_RANGE:.*]] = arith.cmpi ult, %i,
// CHECK-NEXT:    cf.assert %[[IN_RANGE]], "an index is out of range for 6 elements"
// CHECK:         cf.assert {{.*}} "an index is out of range for 8 elements"
// CHECK-NEXT:    memref.store
func.func @checks(%y: memref<8xf32>, %v: f32) {
  tile.for %i to 8 {
    tile.check [%i] in 6
    tile.store %v, %y[%i + 1] : memref<8xf32>
  }
  return
}

// CHECK-LABEL: @masked
// CHECK:         memref.load %x[
// CHECK:         arith.select %wanted,
// CHECK:         scf.if %wanted {
// CHECK:           memref.store
func.func @masked(%x: memref<8xf32>, %wanted: i1) {
  %v = tile.load %x[1] if %wanted : memref<8xf32>
  tile.store %v, %x[2] if %wanted : memref<8xf32>
  return
}

// declines: tile-to-memref (vectorize-loops must see the accesses of a vector loop)
// CHECK-LABEL: @in_a_vector_loop
// CHECK-NEXT:    tile.for %i to 8 vector 8 {
// CHECK-NEXT:      tile.store %v, %y[%i]
func.func @in_a_vector_loop(%y: memref<8xf32>, %v: f32) {
  tile.for %i to 8 vector 8 {
    tile.store %v, %y[%i] : memref<8xf32>
  }
  return
}
