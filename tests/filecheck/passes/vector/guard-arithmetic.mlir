// The second run must find nothing to do.
// RUN: tegula-opt %s -p guard-arithmetic,guard-arithmetic | filecheck %s

// fires: guard-arithmetic
// Neither 0 nor -1 reaches the processor's division.
// CHECK-LABEL: @divide
// CHECK-DAG:     %[[ZERO:.*]] = arith.constant 0 : i32
// CHECK-DAG:     %[[MINUS_ONE:.*]] = arith.constant -1 : i32
// CHECK-DAG:     %[[BY_ZERO:.*]] = arith.cmpi eq, %b, %[[ZERO]]
// CHECK-DAG:     arith.cmpi eq, %b, %[[MINUS_ONE]]
// CHECK:         %[[SAFE:.*]] = arith.select %{{.*}}, %{{.*}}, %b
// CHECK-NEXT:    arith.divsi %a, %[[SAFE]] {tile.guarded}
// CHECK:         %[[RESULT:.*]] = arith.select %[[BY_ZERO]], %[[ZERO]],
// CHECK-NEXT:    memref.store %[[RESULT]]
func.func @divide(%a: i32, %b: i32, %y: memref<i32>) {
  %quotient = arith.divsi %a, %b : i32
  memref.store %quotient, %y[] : memref<i32>
  return
}

// CHECK-LABEL: @shift
// CHECK-DAG:     %[[IS_SHORT:.*]] = arith.cmpi ult, %v, %{{.*}} : vector<4xi32>
// CHECK-DAG:     %[[SHIFTED:.*]] = arith.shli %v, %v {tile.guarded}
// CHECK:         %[[RESULT:.*]] = arith.select %[[IS_SHORT]], %[[SHIFTED]],
// CHECK-NEXT:    vector.store %[[RESULT]]
func.func @shift(%x: memref<4xi32>, %at: index) {
  %v = vector.load %x[%at] : memref<4xi32>, vector<4xi32>
  %shifted = arith.shli %v, %v : vector<4xi32>
  vector.store %shifted, %x[%at] : memref<4xi32>, vector<4xi32>
  return
}

// CHECK-LABEL: @saturate
// CHECK-DAG:     arith.constant -1.280000e+02 : f32
// CHECK-DAG:     arith.constant 1.270000e+02 : f32
// CHECK-DAG:     arith.cmpf ord, %x, %x
// CHECK:         arith.fptosi %{{.*}} {tile.guarded} : f32 to i32
// CHECK-NEXT:    arith.trunci %{{.*}} : i32 to i8
func.func @saturate(%x: f32, %y: memref<i8>) {
  %code = arith.fptosi %x : f32 to i8
  memref.store %code, %y[] : memref<i8>
  return
}

// declines: guard-arithmetic (these constants are harmless)
// CHECK-LABEL: @by_constants
// CHECK-NOT:     {{arith.select|tile.guarded}}
func.func @by_constants(%a: i32, %y: memref<i32>) {
  %three = arith.constant 3 : i32
  %quotient = arith.divsi %a, %three : i32
  %shifted = arith.shli %quotient, %three : i32
  memref.store %shifted, %y[] : memref<i32>
  return
}
