// RUN: tegula-opt "%s" --split-input-file -p convert-inputs,raise-kernels | filecheck "%s"

// fires: raise-kernels
// The maps make it a product of B's transpose, and the sum starts from 0.
// CHECK-LABEL: @product
// CHECK:         %[[B:.*]] = ccuo.transpose %b
// CHECK-NEXT:    %[[C:.*]] = ccuo.matmul %a, %[[B]] : (tensor<4x8xi8>, tensor<8x6xi8>) -> tensor<4x6xi32>
// CHECK-NEXT:    return %[[C]]
// CHECK-NOT:   tile.for
func.func @product(%a: tensor<4x8xi8>, %b: tensor<6x8xi8>) -> tensor<4x6xi32> {
  %zeros = arith.constant dense<0> : tensor<4x6xi32>
  %c = linalg.generic {
    indexing_maps = [affine_map<(k, j, i) -> (j, k)>, affine_map<(k, j, i) -> (i, k)>, affine_map<(k, j, i) -> (i, j)>],
    iterator_types = ["reduction", "parallel", "parallel"]
  } ins(%b, %a : tensor<6x8xi8>, tensor<4x8xi8>) outs(%zeros : tensor<4x6xi32>) {
  ^bb0(%y: i8, %x: i8, %old: i32):
    %0 = arith.extsi %x : i8 to i32
    %1 = arith.extsi %y : i8 to i32
    %2 = arith.muli %1, %0 : i32
    %3 = arith.addi %2, %old : i32
    linalg.yield %3 : i32
  } -> tensor<4x6xi32>
  return %c : tensor<4x6xi32>
}

// -----

// declines: raise-kernels (each step needs the one before)
// CHECK-LABEL: @horner
// CHECK-NEXT:    ccuo.kernel.call @linalg_reduce(%x, %y)
func.func @horner(%x: tensor<8xf32>, %y: tensor<f32>) -> tensor<f32> {
  %r = linalg.reduce ins(%x : tensor<8xf32>) outs(%y : tensor<f32>) dimensions = [0] (%v: f32, %old: f32) {
    %0 = arith.mulf %old, %old : f32
    %1 = arith.addf %0, %v : f32
    linalg.yield %1 : f32
  }
  return %r : tensor<f32>
}
