// RUN: %refusals --check-each -p 'loop-sink-ops{loop=t into=i}' | filecheck %s

// fires: loop-sink-ops
// CHECK-LABEL: @bound_from_data
// CHECK:         tile.for %t to 2 {
// CHECK-NEXT:      tile.for %i to 4 {
// CHECK-NEXT:        tile.load %counts[%t]
// CHECK-NEXT:        %n = arith.index_cast
// CHECK-NEXT:        tile.for %i.guard to 1 where %i - %n < 0 {
func.func @bound_from_data(%counts: memref<2xi64>, %y: memref<2x4xf32>) {
  %one = arith.constant 1.0 : f32
  tile.for %t to 2 {
    %count = tile.load %counts[%t] : memref<2xi64>
    %n = arith.index_cast %count : i64 to index
    tile.for %i to 4 where %i < %n {
      tile.store %one, %y[%t, %i] : memref<2x4xf32>
    }
  }
  return
}

// -----

// declines: loop-sink-ops
func.func @changed_meanwhile(%y: memref<2x4xf32>) {
  // expected-error @below {{cannot sink the ops of 't': the nest changes what one of them loads}}
  tile.for %t to 2 {
    %first = tile.load %y[%t, 0] : memref<2x4xf32>
    tile.for %i to 4 {
      tile.store add %first, %y[%t, %i] : memref<2x4xf32>
    }
  }
  return
}
