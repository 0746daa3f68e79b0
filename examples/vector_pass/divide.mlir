// RUN: tegula-opt "%s" --load "%S/divide.py" -p tile-to-vector \
// RUN:   --check-each --explain --verify-diagnostics | filecheck "%s"

// CHECK-LABEL: @quotient_and_remainder
// CHECK-NOT:     arith.divsi
// CHECK:         arith.divf {{.*}} : vector<8xf64>
// CHECK-NEXT:    arith.fptosi {{.*}} : vector<8xf64> to vector<8xi32>
// CHECK:         arith.divf {{.*}} : vector<8xf64>
// CHECK-NOT:     arith.remsi
func.func @quotient_and_remainder(%x: memref<64xi32>, %y: memref<64xi32>) {
  tile.for %i to 64 vector 8 {
    %a = tile.load %x[%i] : memref<64xi32>
    %b = tile.load %y[%i] : memref<64xi32>
    %quotient = arith.divsi %a, %b : i32
    %remainder = arith.remsi %a, %b : i32
    tile.store %quotient, %x[%i] : memref<64xi32>
    tile.store %remainder, %y[%i] : memref<64xi32>
  }
  return
}

// CHECK-LABEL: @left_alone
// CHECK-NOT:     arith.divf
func.func @left_alone(%x: memref<64xi32>, %y: memref<64xi64>) {
  %ten = arith.constant 10 : i32
  tile.for %i to 64 vector 8 {
    %a = tile.load %x[%i] : memref<64xi32>
    %tens = arith.divsi %a, %ten : i32
    %wide = arith.extsi %tens : i32 to i64
    %b = tile.load %y[%i] : memref<64xi64>
    // expected-remark @+1 {{only i8, i16 and i32 are divided in f64}}
    %quotient = arith.divsi %b, %wide : i64
    tile.store %quotient, %y[%i] : memref<64xi64>
  }
  return
}
