// RUN: tegula-opt %s --split-input-file --verify-diagnostics --check-each -p unroll-loops | filecheck %s

// fires: unroll-loops (completely, and what the index decides is folded)
// CHECK-LABEL: @whole
// CHECK-DAG:     %[[TAIL:.*]] = arith.constant dense<[true, true, false, false]> : vector<4xi1>
// CHECK:         %own = memref.alloca() : memref<4xf32>
// CHECK-NEXT:    %[[A:.*]] = vector.load %x[%c0] : memref<10xf32>, vector<4xf32>
// CHECK-NEXT:    vector.store %[[A]], %own[%c0]
// CHECK-NEXT:    vector.store %[[A]], %y[%c0]
// CHECK-NEXT:    %[[B:.*]] = vector.load %x[%c4]
// CHECK-NEXT:    vector.store %[[B]], %own[%c0]
// CHECK-NEXT:    vector.store %[[B]], %y[%c4]
// CHECK-NEXT:    vector.maskedstore %y[%c8], %[[TAIL]], %zeros
// CHECK-NEXT:    func.return
func.func @whole(%x: memref<10xf32>, %y: memref<10xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %limits = arith.constant dense<[10, 9, 8, 7]> : vector<4xindex>
  %zeros = arith.constant dense<0.0> : vector<4xf32>
  scf.for %i = %c0 to %c3 step %c1 {
    %own = memref.alloca() : memref<4xf32>
    %inside = arith.cmpi ult, %i, %c3 : index
    cf.assert %inside, "out of range"
    %at = arith.muli %i, %c4 : index
    %is_whole = arith.cmpi slt, %i, %c2 : index
    scf.if %is_whole {
      %v = vector.load %x[%at] : memref<10xf32>, vector<4xf32>
      vector.store %v, %own[%c0] : memref<4xf32>, vector<4xf32>
      vector.store %v, %y[%at] : memref<10xf32>, vector<4xf32>
    } else {
      %all = vector.broadcast %at : index to vector<4xindex>
      %mask = arith.cmpi slt, %all, %limits : vector<4xindex>
      vector.maskedstore %y[%at], %mask, %zeros : memref<10xf32>, vector<4xi1>, vector<4xf32>
    }
  } {tile.unroll = 4 : i64}
  func.return
}

// Two groups of two, and one iteration that is left over.
// CHECK-LABEL: @groups
// CHECK:         %[[SUM:.*]] = scf.for %i = %c0 to %c4 step %c2 iter_args(%sum = %zero) -> (i32) {
// CHECK-NEXT:      %[[FIRST:.*]] = arith.addi %i, %c1 : index
// CHECK-NEXT:      %[[A:.*]] = memref.load %x[%[[FIRST]]]
// CHECK-NEXT:      %[[HALF:.*]] = arith.addi %sum, %[[A]]
// CHECK-NEXT:      %[[SECOND:.*]] = arith.addi %i, %c2 : index
// CHECK-NEXT:      %[[B:.*]] = memref.load %x[%[[SECOND]]]
// CHECK-NEXT:      %[[BOTH:.*]] = arith.addi %[[HALF]], %[[B]]
// CHECK-NEXT:      scf.yield %[[BOTH]] : i32
// CHECK-NEXT:    } {note}
// CHECK-NEXT:    %[[LAST:.*]] = memref.load %x[%c5]
// CHECK-NEXT:    %[[ALL:.*]] = arith.addi %[[SUM]], %[[LAST]]
// CHECK-NEXT:    memref.store %[[ALL]], %y[]
func.func @groups(%x: memref<6xi32>, %y: memref<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %zero = arith.constant 7 : i32
  %all = scf.for %i = %c0 to %c5 step %c1 iter_args(%sum = %zero) -> (i32) {
    %next = arith.addi %i, %c1 : index
    %v = memref.load %x[%next] : memref<6xi32>
    %more = arith.addi %sum, %v : i32
    scf.yield %more : i32
  } {tile.unroll = 2 : i64, note}
  memref.store %all, %y[] : memref<i32>
  func.return
}

// With bounds that are known only at run time, a second loop takes the remainder.
// CHECK-LABEL: @triangle
// CHECK:         scf.for %i = %c0 to %c9 step %c1 {
// CHECK:           %[[MIDDLE:.*]] = arith.addi %i, %{{.*}} : index
// CHECK-NEXT:      scf.for %{{.*}} = %i to %[[MIDDLE]] step %c6 {
// CHECK-COUNT-3:     memref.store
// CHECK-NEXT:      }
// CHECK-NEXT:      scf.for %{{.*}} = %[[MIDDLE]] to %c7 step %c2 {
// CHECK-NOT:     tile.unroll
func.func @triangle(%x: memref<9x7xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c7 = arith.constant 7 : index
  %c9 = arith.constant 9 : index
  scf.for %i = %c0 to %c9 step %c1 {
    scf.for %j = %i to %c7 step %c2 {
      %v = memref.load %x[%i, %j] : memref<9x7xi32>
      %w = arith.addi %v, %v : i32
      memref.store %w, %x[%i, %j] : memref<9x7xi32>
    } {tile.unroll = 3 : i64}
  }
  func.return
}

// The bounds of an inner loop become constant in each copy of the outer one.
// CHECK-LABEL: @nested
// CHECK-NOT:     scf.for
// CHECK:         memref.store %one, %x[%c0, %c0]
// CHECK-NEXT:    memref.store %one, %x[%c0, %c1]
// CHECK-NEXT:    memref.store %one, %x[%c1, %c1]
// CHECK-NEXT:    func.return
func.func @nested(%x: memref<2x2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  scf.for %i = %c0 to %c2 step %c1 {
    scf.for %j = %i to %c2 step %c1 {
      memref.store %one, %x[%i, %j] : memref<2x2xf32>
    } {tile.unroll = 2 : i64}
  } {tile.unroll = 2 : i64}
  func.return
}

// declines: unroll-loops (a loop without the mark)
// CHECK-LABEL: @rolled
// CHECK:         scf.for %i = %c0 to %c2 step %c1 {
// CHECK-NEXT:      memref.store %one, %x[%i]
// CHECK-NEXT:    }
func.func @rolled(%x: memref<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  scf.for %i = %c0 to %c2 step %c1 {
    memref.store %one, %x[%i] : memref<2xf32>
  }
  func.return
}

// -----

func.func @no_copies(%x: memref<2xf32>) {
  %c1 = arith.constant 1 : index
  // expected-error @below {{'tile.unroll' must be a positive integer, but is 0 : i64}}
  scf.for %i = %c1 to %c1 step %c1 {
  } {tile.unroll = 0 : i64}
  func.return
}
