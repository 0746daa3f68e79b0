// RUN: tegula-opt %s --explain --verify-diagnostics -p lower-storage-types | filecheck %s

// fires: lower-storage-types
// CHECK-LABEL: @booleans
// CHECK-SAME:    %x: memref<8xi8> {tegula.element = "i1"}
// CHECK:         %[[BYTES:.*]] = vector.load %x[%at] : memref<8xi8>, vector<8xi8>
// CHECK:         %[[FLAGS:.*]] = arith.cmpi ne, %[[BYTES]],
// CHECK:         %[[STORED:.*]] = arith.extui %[[FLAGS]] : vector<8xi1> to vector<8xi8>
// CHECK-NEXT:    vector.store %[[STORED]], %y[%at] : memref<8xi8>
func.func @booleans(%x: memref<8xi1>, %y: memref<8xi1>, %at: index) {
  %v = vector.load %x[%at] : memref<8xi1>, vector<8xi1>
  vector.store %v, %y[%at] : memref<8xi1>, vector<8xi1>
  return
}

// CHECK-LABEL: @unsigned
// CHECK-SAME:    %x: memref<i8> {tegula.element = "ui8"}
// CHECK-NEXT:    %[[BYTE:.*]] = memref.load %x[] : memref<i8>
// CHECK-NEXT:    arith.uitofp %[[BYTE]] : i8 to f32
func.func @unsigned(%x: memref<ui8>, %y: memref<f32>) {
  %v = memref.load %x[] : memref<ui8>
  %bits = builtin.unrealized_conversion_cast %v : ui8 to i8
  %number = arith.uitofp %bits : i8 to f32
  memref.store %number, %y[] : memref<f32>
  return
}

// CHECK-LABEL: @nibbles
// CHECK-SAME:    %x: memref<i8> {tegula.element = "i4"}
// CHECK:         arith.trunci %{{.*}} : i8 to i4
func.func @nibbles(%x: memref<i4>, %y: memref<i32>) {
  %v = memref.load %x[] : memref<i4>
  %wide = arith.extsi %v : i4 to i32
  memref.store %wide, %y[] : memref<i32>
  return
}

// declines: lower-storage-types (MLIR stores these as we do)
// CHECK-LABEL: @whole_bytes
// CHECK-SAME:    (%x: memref<i8>, %y: memref<bf16>, %v: i8, %w: bf16)
func.func @whole_bytes(%x: memref<i8>, %y: memref<bf16>, %v: i8, %w: bf16) {
  memref.store %v, %x[] : memref<i8>
  memref.store %w, %y[] : memref<bf16>
  return
}

// CHECK-LABEL: @computes_in_fp8
// CHECK-SAME:    (%x: memref<f8E4M3FN>)
func.func @computes_in_fp8(%x: memref<f8E4M3FN>) {
  %v = memref.load %x[] : memref<f8E4M3FN>
  // expected-remark @+1 {{'emulate-narrow-floats' must run first}}
  %square = arith.mulf %v, %v : f8E4M3FN
  memref.store %square, %x[] : memref<f8E4M3FN>
  return
}
