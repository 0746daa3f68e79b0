// RUN: tegula-opt %s -p dce,cse,canonicalize --print-ir-after dce,cse 2>&1 | filecheck %s

// xDSL's own passes must know what Tegula's ops do to memory.

// fires: dce (the unused sum)
// declines: dce (a store has an effect)
// CHECK-LABEL: IR after 'dce'
// CHECK-NOT:     %unused
// CHECK:         tile.store
// fires: cse (the second square)
// declines: cse (a store lies between the loads)
// CHECK-LABEL: IR after 'cse'
// CHECK:         %square = arith.muli
// CHECK-NOT:     %again
// CHECK:         %later = tile.load
// CHECK:         %same = arith.addi %later, %zero
// fires: canonicalize (adding zero)
// declines: canonicalize (adding another value)
// CHECK:       builtin.module
// CHECK:         %sum = arith.addi %later, %square
func.func @kernel(%x: memref<i32>) {
  %zero = arith.constant 0 : i32
  %first = tile.load %x[] : memref<i32>
  %unused = arith.addi %first, %first : i32
  %square = arith.muli %first, %first : i32
  %again = arith.muli %first, %first : i32
  tile.store %again, %x[] : memref<i32>
  %later = tile.load %x[] : memref<i32>
  %same = arith.addi %later, %zero : i32
  %sum = arith.addi %same, %square : i32
  tile.store %sum, %x[] : memref<i32>
  return
}
