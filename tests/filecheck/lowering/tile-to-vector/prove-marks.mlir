// RUN: tegula-opt %s --verify-diagnostics -p prove-marks | filecheck %s

// fires: prove-marks
// CHECK-LABEL: @running_sum
// CHECK:         tile.for %i to 63 {
func.func @running_sum(%x: memref<64xf32>) {
  // expected-remark @+1 {{'i' runs in order}}
  tile.for %i to 63 vector 8 {
    %v = tile.load %x[%i] : memref<64xf32>
    tile.store add %v, %x[%i + 1] : memref<64xf32>
  }
  return
}

// Only the mark that has no proof goes.
// CHECK-LABEL: @column_sums
// CHECK:         tile.for %i to 4 {
// CHECK-NEXT:      tile.for %j to 16 vector 8 {
func.func @column_sums(%a: memref<4x16xf32>, %sums: memref<16xf32>) {
  // expected-remark @+1 {{'i' runs in order}}
  tile.for %i to 4 bind threads {
    tile.for %j to 16 vector 8 {
      %v = tile.load %a[%i, %j] : memref<4x16xf32>
      tile.store add %v, %sums[%j] : memref<16xf32>
    }
  }
  return
}

// declines: prove-marks (the rows are independent, and a marked sum may be reassociated)
// CHECK-LABEL: @row_sums
// CHECK:         tile.for %i to 4 bind threads {
// CHECK-NEXT:      tile.for %j to 16 vector 8 {
func.func @row_sums(%a: memref<4x16xf32>, %sums: memref<4xf32>) {
  tile.for %i to 4 bind threads {
    tile.for %j to 16 vector 8 {
      %v = tile.load %a[%i, %j] : memref<4x16xf32>
      tile.store add %v, %sums[%i] : memref<4xf32>
    }
  }
  return
}
