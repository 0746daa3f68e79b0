// RUN: tegula-opt %s -p fuse | filecheck %s
// RUN: tegula-opt %s -p "fuse{skip=chains,epilogues,sequels}" | filecheck %s --check-prefix OFF

!m = tensor<4x4xf32>

// fires: fuse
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

// CHECK-LABEL: @pointwise_before
// CHECK-NEXT:    %c = ccuo.fusion
// CHECK-NEXT:      ccuo.exp
// CHECK-NEXT:      ccuo.matmul
// CHECK:         }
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
// CHECK-NEXT:    %c, %e = ccuo.fusion
// CHECK-NEXT:      [[C:%.*]] = ccuo.matmul
// CHECK-NEXT:      [[E:%.*]] = ccuo.exp
// CHECK-NEXT:      ccuo.yield [[C]], [[E]]
func.func @a_value_with_another_user_survives(%a: !m) -> (!m, !m) {
  %c = ccuo.matmul %a, %a : !m
  %e = ccuo.exp %c : !m
  return %c, %e : !m, !m
}

// declines: fuse
// CHECK-LABEL: @two_elements_of_the_anchor_are_never_at_hand_together
// CHECK-NEXT:    %c = ccuo.matmul
// CHECK-NEXT:    %y = ccuo.fusion
func.func @two_elements_of_the_anchor_are_never_at_hand_together(%a: !m) -> !m {
  %c = ccuo.matmul %a, %a : !m
  %t = ccuo.transpose %c {permutation = [1, 0]} : !m
  %y = ccuo.add %c, %t : !m
  return %y : !m
}

!row = tensor<4xf32>

// CHECK-LABEL: @norm_linear_activation
// CHECK-NEXT:    %y = ccuo.fusion
// CHECK-NEXT:      ccuo.rmsnorm
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.silu
// OFF-LABEL: @norm_linear_activation
// OFF-NEXT:    ccuo.rmsnorm
// OFF-NEXT:    ccuo.matmul
// OFF-NEXT:    ccuo.silu
func.func @norm_linear_activation(%a: !m, %scale: !row) -> !m {
  %n = ccuo.rmsnorm %a, %scale {axis = 1} : (!m, !row) -> !m
  %c = ccuo.matmul %n, %a : !m
  %y = ccuo.silu %c : !m
  return %y : !m
}

// The addition comes after the second matmul, so the norm cannot take it.
// CHECK-LABEL: @a_norm_that_is_also_the_residual
// CHECK-NEXT:    %n = ccuo.rmsnorm
// CHECK-NEXT:    %c = ccuo.matmul
// CHECK-NEXT:    %y = ccuo.fusion
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.add
func.func @a_norm_that_is_also_the_residual(%a: !m, %scale: !row) -> !m {
  %n = ccuo.rmsnorm %a, %scale {axis = 1} : (!m, !row) -> !m
  %c = ccuo.matmul %n, %a : !m
  %d = ccuo.matmul %c, %a : !m
  %y = ccuo.add %d, %n : !m
  return %y : !m
}

// CHECK-LABEL: @matmul_and_rope
// CHECK-NEXT:    %y = ccuo.fusion
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.reshape
// CHECK-NEXT:      ccuo.rope
// OFF-LABEL: @matmul_and_rope
// OFF-NEXT:    %c = ccuo.matmul
func.func @matmul_and_rope(%a: !m, %t: tensor<1x4x2xf32>) -> tensor<1x1x4x4xf32> {
  %c = ccuo.matmul %a, %a : !m
  %x = ccuo.reshape %c : (!m) -> tensor<1x1x4x4xf32>
  %y = ccuo.rope %x, %t, %t : (tensor<1x1x4x4xf32>, tensor<1x4x2xf32>, tensor<1x4x2xf32>) -> tensor<1x1x4x4xf32>
  return %y : tensor<1x1x4x4xf32>
}

// CHECK-LABEL: @a_chain_of_reductions
// CHECK-NEXT:    %sums = ccuo.fusion
// CHECK-NEXT:      ccuo.reduce {{.*}}"max"
// CHECK:           ccuo.reduce {{.*}}"add"
// CHECK-NEXT:      ccuo.yield
func.func @a_chain_of_reductions(%a: !m) -> !row {
  %peaks = ccuo.reduce %a {combiner = "max", axes = [1]} : (!m) -> !row
  %column = ccuo.reshape %peaks : (!row) -> tensor<4x1xf32>
  %wide = ccuo.broadcast %column : (tensor<4x1xf32>) -> !m
  %shifted = ccuo.sub %a, %wide : !m
  %sums = ccuo.reduce %shifted {combiner = "add", axes = [1]} : (!m) -> !row
  return %sums : !row
}

// CHECK-LABEL: @windows_follow_the_matmul_that_only_they_read
// CHECK-NEXT:    %peaks = ccuo.fusion
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.sliding_windows
// CHECK-NEXT:      ccuo.transpose
// CHECK-NEXT:      ccuo.reduce
// CHECK:         %y = ccuo.matmul
func.func @windows_follow_the_matmul_that_only_they_read(%a: tensor<1x4x4xf32>) -> tensor<1x3x4xf32> {
  %c = ccuo.matmul %a, %a : tensor<1x4x4xf32>
  %w = ccuo.sliding_windows %c {axis = 1, size = 2} : (tensor<1x4x4xf32>) -> tensor<1x2x3x4xf32>
  %t = ccuo.transpose %w {permutation = [0, 2, 1, 3]} : (tensor<1x2x3x4xf32>) -> tensor<1x3x2x4xf32>
  %peaks = ccuo.reduce %t {combiner = "max", axes = [2]} : (tensor<1x3x2x4xf32>) -> tensor<1x3x4xf32>
  %y = ccuo.matmul %peaks, %a : (tensor<1x3x4xf32>, tensor<1x4x4xf32>) -> tensor<1x3x4xf32>
  return %y : tensor<1x3x4xf32>
}

// CHECK-LABEL: @a_pad_joins_the_store_before_it
// CHECK-NEXT:    %p = ccuo.fusion
// CHECK-NEXT:      ccuo.matmul
// CHECK-NEXT:      ccuo.pad
// CHECK:         %y = ccuo.matmul
func.func @a_pad_joins_the_store_before_it(%a: !m) -> tensor<6x6xf32> {
  %c = ccuo.matmul %a, %a : !m
  %p = ccuo.pad %c {before = [1, 1], after = [1, 1]} : (!m) -> tensor<6x6xf32>
  %y = ccuo.matmul %p, %p : tensor<6x6xf32>
  return %y : tensor<6x6xf32>
}
