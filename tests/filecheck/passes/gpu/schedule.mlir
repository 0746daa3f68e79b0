// RUN: %refusals --check-each -p 'set-target{target=gpu},gpu-place,gpu-schedule' | filecheck %s

// Neighbouring threads take neighbouring columns, and each sums its own.
// fires: gpu-schedule
// CHECK-LABEL: @column_sums
// CHECK:       tile.for %j.group to 16 bind workgroup {
// CHECK-NEXT:    tile.for %j.thread to 64 where %j.group * 64 + %j.thread < 1000 bind thread {
// CHECK-NEXT:      tile.for %i to 3 {
func.func @column_sums(%x: memref<3x1000xi32>, %sums: memref<1000xi32>) {
  tile.for %i to 3 {
    tile.for %j to 1000 {
      %0 = tile.load %x[%i, %j] : memref<3x1000xi32>
      tile.store add %0, %sums[%j] : memref<1000xi32>
    }
  }
  return
}

// -----

// A work-group takes a row, and its threads' sums meet in a tree.
// CHECK-LABEL: @row_sums
// CHECK:       tile.for %i to 3 bind workgroup attributes {gpu.threads = 256 : i64} {
// CHECK:         tile.for %j.part to 256 bind thread {
// CHECK:           tile.load %x[%i, %j.step * 256 + %j.part]
// CHECK:         tile.for %j.sum.part to 16 bind thread {
// CHECK:         tile.for %j.sum.sum to 16 unroll 16 {
func.func @row_sums(%x: memref<3x1000xi32>, %sums: memref<3xi32>) {
  tile.for %i to 3 {
    tile.for %j to 1000 {
      %0 = tile.load %x[%i, %j] : memref<3x1000xi32>
      tile.store add %0, %sums[%i] : memref<3xi32>
    }
  }
  return
}

// -----

// declines: gpu-schedule
// CHECK-LABEL: @by_hand
// CHECK-NEXT:  tile.for %i to 1000 bind workgroup {
func.func @by_hand(%x: memref<1000xi32>, %y: memref<1000xi32>) {
  tile.for %i to 1000 bind workgroup {
    %0 = tile.load %x[%i] : memref<1000xi32>
    tile.store %0, %y[%i] : memref<1000xi32>
  }
  return
}
