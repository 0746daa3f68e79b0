// RUN: tegula-opt %s --load %S/Inputs/custom_ops.py -p lower-custom-ops | filecheck %s --check-prefixes=CHECK,PATTERNS
// RUN: tegula-opt %s --load %S/Inputs/custom_ops.py -p reference | filecheck %s --check-prefixes=CHECK,PASSES

// fires: lower-custom-ops
// CHECK-LABEL: @custom
// CHECK-NEXT:    %[[SQUARE:.*]] = ccuo.mul %x, %x
// PATTERNS-NEXT: "toy.double"(%[[SQUARE]])
// PASSES-NEXT:   ccuo.add %[[SQUARE]], %[[SQUARE]]
func.func @custom(%x: tensor<4xf32>) -> tensor<4xf32> {
  %square = "toy.square"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %y = "toy.double"(%square) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// declines: lower-custom-ops (an operator of Tegula's is not overridden here)
// CHECK-LABEL: @own
// CHECK-NEXT:    ccuo.neg %x
func.func @own(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = ccuo.neg %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
