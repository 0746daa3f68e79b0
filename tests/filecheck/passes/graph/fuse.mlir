// RUN: tegula-opt %s -p fuse | filecheck %s

!m = tensor<4x4xf32>

// CHECK-LABEL: @views_before_and_anything_one_to_one_after
// CHECK-NEXT:    ccuo.fusion
// CHECK-NEXT:      ccuo.transpose
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.broadcast
// CHECK-NEXT:      ccuo.add
// CHECK-NEXT:      ccuo.reshape
// CHECK-NEXT:      ccuo.yield
func.func @views_before_and_anything_one_to_one_after(%a: !m, %bias: tensor<4xf32>) -> tensor<16xf32> {
  %t = ccuo.transpose %a {permutation = [1, 0]} : !m
  %c = ccuo.matmul %a, %t : !m
  %wide = ccuo.broadcast %bias : (tensor<4xf32>) -> !m
  %sum = ccuo.add %c, %wide : !m
  %y = ccuo.reshape %sum : (!m) -> tensor<16xf32>
  return %y : tensor<16xf32>
}

// A matmul would compute its operand again for every use, and a reduction only once.
// CHECK-LABEL: @pointwise_before
// CHECK-NEXT:    %e = ccuo.exp
// CHECK-NEXT:    %c = ccuo.matmul
// CHECK-NEXT:    %sums = ccuo.fusion
// CHECK-NEXT:      ccuo.sqrt
// CHECK-NEXT:      ccuo.reduce
func.func @pointwise_before(%a: !m) -> (!m, tensor<4xf32>) {
  %e = ccuo.exp %a : !m
  %c = ccuo.matmul %e, %a : !m
  %r = ccuo.sqrt %a : !m
  %sums = ccuo.reduce %r {combiner = "add", axes = [1]} : (!m) -> tensor<4xf32>
  return %c, %sums : !m, tensor<4xf32>
}

// CHECK-LABEL: @a_value_with_another_user_survives
// CHECK-NEXT:    %c = ccuo.matmul
// CHECK-NEXT:    %e = ccuo.exp
func.func @a_value_with_another_user_survives(%a: !m) -> (!m, !m) {
  %c = ccuo.matmul %a, %a : !m
  %e = ccuo.exp %c : !m
  return %c, %e : !m, !m
}

// CHECK-LABEL: @two_elements_of_the_anchor_are_never_at_hand_together
// CHECK-NEXT:    %c = ccuo.matmul
// CHECK-NEXT:    ccuo.fusion
func.func @two_elements_of_the_anchor_are_never_at_hand_together(%a: !m) -> !m {
  %c = ccuo.matmul %a, %a : !m
  %t = ccuo.transpose %c {permutation = [1, 0]} : !m
  %y = ccuo.add %c, %t : !m
  return %y : !m
}
