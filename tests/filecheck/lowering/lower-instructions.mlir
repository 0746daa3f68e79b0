// RUN: tegula-opt %s --cpu x86-64-v3 -p lower-instructions --split-input-file --explain --verify-diagnostics \
// RUN:   | tegula-opt --split-input-file --print-op-generic | tegula-opt --split-input-file | filecheck %s

// fires: lower-instructions
// CHECK-LABEL: @dot
// CHECK:         tile.for %i to 3 {
// CHECK-NEXT:      %[[A:.*]] = tile.apply [%i * 2]
// CHECK-NEXT:      %[[B:.*]] = tile.apply [0]
// CHECK-NEXT:      %[[C:.*]] = tile.apply [%i * 20 + 4]
// CHECK-NEXT:      tile.instruction "dot.i16"(%a[%[[A]]] [2] [1] : memref<3x2xi16>, %b[%[[B]]] [12, 2] [2, 1] : memref<12x2xi16>, %c[%[[C]]] [12] [1] : memref<3x20xi32>)
// CHECK-NEXT:    }
func.func @dot(%a: memref<3x2xi16>, %b: memref<12x2xi16>, %c: memref<3x20xi32>) {
  tile.for %i to 3 {
    tile.for %j to 12 instruction "dot.i16" {
      tile.for %k to 2 {
        %x = tile.load %a[%i, %k] : memref<3x2xi16>
        %y = tile.load %b[%j, %k] : memref<12x2xi16>
        %p = arith.extsi %x : i16 to i32
        %q = arith.extsi %y : i16 to i32
        %r = arith.muli %q, %p : i32
        tile.store add %r, %c[%i, %j + 4] : memref<3x20xi32>
      }
    }
  }
  return
}

// declines: lower-instructions (the CPU has no VNNI)
// CHECK-LABEL: @lacking
// CHECK-NEXT:    tile.for %j to 8 {
func.func @lacking(%a: memref<4xui8>, %b: memref<8x4xi8>, %c: memref<8xi32>) {
  tile.for %j to 8 instruction "dot.ui8.i8" {
    tile.for %k to 4 {
      %x = tile.load %a[%k] : memref<4xui8>
      %y = tile.load %b[%j, %k] : memref<8x4xi8>
      %p = arith.extui %x : i8 to i32
      %q = arith.extsi %y : i8 to i32
      %r = arith.muli %p, %q : i32
      // expected-remark @+1 {{'j' runs as loops, not 'dot.ui8.i8': x86-64-v3 on}}
      tile.store add %r, %c[%j] : memref<8xi32>
    }
  }
  return
}

// declines: lower-instructions (an access needs its bounds check)
// CHECK-LABEL: @unproved
// CHECK-NEXT:    tile.for %j to 8 {
func.func @unproved(%a: memref<2xi16>, %b: memref<8x2xi16>, %c: memref<8xi32>) {
  tile.for %j to 8 instruction "dot.i16" {
    tile.for %k to 2 {
      %x = tile.load %a[%k] : memref<2xi16>
      %y = tile.load %b[%j, %k] : memref<8x2xi16>
      %p = arith.extsi %x : i16 to i32
      %q = arith.extsi %y : i16 to i32
      %r = arith.muli %p, %q : i32
      // expected-remark @+1 {{'j' runs as loops, not 'dot.i16': an index may be out of range}}
      tile.store add %r, %c[%j + 1] : memref<8xi32>
    }
  }
  return
}

// -----

func.func @unknown() {
  // expected-error @+1 {{unknown instruction 'amx.nonsense'}}
  tile.for %j to 8 instruction "amx.nonsense" {}
  return
}

// -----

func.func @another_nest(%c: memref<8xi32>) {
  %zero = arith.constant 0 : i32
  // expected-error @+1 {{'j' is not 'dot.i16': the nest is 8, but 'dot.i16' is Nx2}}
  tile.for %j to 8 instruction "dot.i16" {
    tile.store %zero, %c[%j] : memref<8xi32>
  }
  return
}

// -----

func.func @extents(%m: memref<64xi16>, %c: memref<8xi32>) {
  %0 = tile.apply [0]
  // expected-error @+1 {{has windows of [[2], [4, 2], [8]], but needs some like [[2], [16, 2], [16]]}}
  tile.instruction "dot.i16"(%m[%0] [2] [1] : memref<64xi16>, %m[%0] [4, 2] [2, 1] : memref<64xi16>, %c[%0] [8] [1] : memref<8xi32>)
  return
}

// -----

func.func @strides(%m: memref<64xi16>, %c: memref<8xi32>) {
  %0 = tile.apply [0]
  // expected-error @+1 {{has strides that operand 1 cannot have}}
  tile.instruction "dot.i16"(%m[%0] [2] [1] : memref<64xi16>, %m[%0] [8, 2] [4, 1] : memref<64xi16>, %c[%0] [8] [1] : memref<8xi32>)
  return
}
