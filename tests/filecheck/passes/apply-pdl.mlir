// RUN: tegula-opt %s --split-input-file -p apply-pdl --check-each | filecheck %s

// fires: apply-pdl
// Result types are inferred, and attributes that are left out take their defaults.
pdl.pattern @transposes_out_of_product : benefit(1) {
  %a = pdl.operand
  %b = pdl.operand
  %swap = pdl.attribute = [1, 0]
  %ta = pdl.type
  %tb = pdl.type
  %type = pdl.type
  %at = pdl.operation "ccuo.transpose"(%a : !pdl.value) {"permutation" = %swap} -> (%ta : !pdl.type)
  %bt = pdl.operation "ccuo.transpose"(%b : !pdl.value) {"permutation" = %swap} -> (%tb : !pdl.type)
  %x = pdl.result 0 of %at
  %y = pdl.result 0 of %bt
  %root = pdl.operation "ccuo.matmul"(%x, %y : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %root {
    %product = pdl.operation "ccuo.matmul"(%b, %a : !pdl.value, !pdl.value)
    %p = pdl.result 0 of %product
    %new = pdl.operation "ccuo.transpose"(%p : !pdl.value) {"permutation" = %swap}
    pdl.replace %root with %new
  }
}

// CHECK-NOT: pdl.
// CHECK-LABEL: @product
// CHECK-NEXT: %[[P:.*]] = ccuo.matmul %b, %a {{.*}} -> tensor<5x2xf32>
// CHECK-NEXT: %[[T:.*]] = ccuo.transpose %[[P]] {{.*}} -> tensor<2x5xf32>
// CHECK-NEXT: return %[[T]]
func.func @product(%a: tensor<3x2xf32>, %b: tensor<5x3xf32>) -> tensor<2x5xf32> {
  %x = ccuo.transpose %a {permutation = [1, 0]} : (tensor<3x2xf32>) -> tensor<2x3xf32>
  %y = ccuo.transpose %b {permutation = [1, 0]} : (tensor<5x3xf32>) -> tensor<3x5xf32>
  %c = ccuo.matmul %x, %y : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  func.return %c : tensor<2x5xf32>
}

// declines: apply-pdl (another attribute)
// CHECK-LABEL: @other_order
// CHECK: ccuo.matmul %x, %y
func.func @other_order(%a: tensor<2x3xf32>, %b: tensor<5x3xf32>) -> tensor<2x5xf32> {
  %x = ccuo.transpose %a {permutation = [0, 1]} : tensor<2x3xf32>
  %y = ccuo.transpose %b {permutation = [1, 0]} : (tensor<5x3xf32>) -> tensor<3x5xf32>
  %c = ccuo.matmul %x, %y : (tensor<2x3xf32>, tensor<3x5xf32>) -> tensor<2x5xf32>
  func.return %c : tensor<2x5xf32>
}

// -----

// The greater benefit wins, wherever it is written. A nested module of patterns goes with them.
module @patterns {
  pdl.pattern @by_multiplying : benefit(1) {
    %type = pdl.type : i32
    %x = pdl.operand
    %root = pdl.operation "arith.addi"(%x, %x : !pdl.value, !pdl.value) -> (%type : !pdl.type)
    pdl.rewrite %root {
      %value = pdl.attribute = 2 : i32
      %constant = pdl.operation "arith.constant" {"value" = %value}
      %two = pdl.result 0 of %constant
      %new = pdl.operation "arith.muli"(%x, %two : !pdl.value, !pdl.value)
      pdl.replace %root with %new
    }
  }
  pdl.pattern @by_shifting : benefit(2) {
    %type = pdl.type : i32
    %x = pdl.operand
    %root = pdl.operation "arith.addi"(%x, %x : !pdl.value, !pdl.value) -> (%type : !pdl.type)
    pdl.rewrite %root {
      %value = pdl.attribute = 1 : i32
      %constant = pdl.operation "arith.constant" {"value" = %value}
      %one = pdl.result 0 of %constant
      %new = pdl.operation "arith.shli"(%x, %one : !pdl.value, !pdl.value)
      pdl.replace %root with %new
    }
  }
}

// CHECK-NOT: @patterns
// CHECK-LABEL: @double
// CHECK: %[[ONE:.*]] = arith.constant 1 : i32
// CHECK-NEXT: arith.shli %x, %[[ONE]] : i32
// CHECK: arith.addi %w, %w : i64
func.func @double(%a: memref<4xi32>, %b: memref<4xi64>) {
  tile.for %i to 4 {
    %x = tile.load %a[%i] : memref<4xi32>
    %y = arith.addi %x, %x : i32
    tile.store %y, %a[%i] : memref<4xi32>
    %w = tile.load %b[%i] : memref<4xi64>
    %z = arith.addi %w, %w : i64
    tile.store %z, %b[%i] : memref<4xi64>
  }
  func.return
}

// -----

// A range takes any number of indices, and properties are matched and given as attributes.
pdl.pattern @accumulate : benefit(1) {
  %type = pdl.type
  %buffer = pdl.operand
  %indices = pdl.operands
  %map = pdl.attribute
  %load = pdl.operation "tile.load"(%buffer, %indices : !pdl.value, !pdl.range<value>) {"map" = %map} -> (%type : !pdl.type)
  %old = pdl.result 0 of %load
  %term = pdl.operand
  %add = pdl.operation "arith.addf"(%old, %term : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  %sum = pdl.result 0 of %add
  %root = pdl.operation "tile.store"(%sum, %buffer, %indices : !pdl.value, !pdl.value, !pdl.range<value>) {"map" = %map}
  pdl.rewrite %root {
    %how = pdl.attribute = "add"
    %new = pdl.operation "tile.store"(%term, %buffer, %indices : !pdl.value, !pdl.value, !pdl.range<value>) {"map" = %map, "combine" = %how}
    pdl.erase %root
  }
}

// CHECK-LABEL: @sums
// CHECK: tile.store add %x, %b[%i, %j]
// CHECK: tile.store %t, %c[%j, %i]
func.func @sums(%a: memref<4x4xf32>, %b: memref<4x4xf32>, %c: memref<4x4xf32>) {
  tile.for %i to 4 {
    tile.for %j to 4 {
      %x = tile.load %a[%i, %j] : memref<4x4xf32>
      %y = tile.load %b[%i, %j] : memref<4x4xf32>
      %s = arith.addf %y, %x : f32
      tile.store %s, %b[%i, %j] : memref<4x4xf32>
      %z = tile.load %c[%i, %j] : memref<4x4xf32>
      %t = arith.addf %z, %x : f32
      tile.store %t, %c[%j, %i] : memref<4x4xf32>
    }
  }
  func.return
}
