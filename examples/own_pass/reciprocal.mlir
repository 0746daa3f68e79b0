// RUN: tegula-opt "%s" --load "%S/reciprocal.py" -p multiply-by-reciprocal \
// RUN:   --check-each --explain --verify-diagnostics | filecheck "%s"

// CHECK-LABEL: @by_a_constant
// CHECK:         ccuo.constant dense<[5.000000e-01, 2.500000e-01]>
// CHECK:         ccuo.mul
func.func @by_a_constant(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %row = ccuo.constant dense<[2.0, 4.0]> : tensor<2xf32>
  %divisor = ccuo.broadcast %row : (tensor<2xf32>) -> tensor<3x2xf32>
  %y = ccuo.div %x, %divisor : tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: @left_alone
// CHECK-NOT:     ccuo.mul
func.func @left_alone(%x: tensor<f32>, %unknown: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %tiny = ccuo.constant dense<1.0e-39> : tensor<f32>
  // expected-remark @+1 {{the reciprocal would overflow}}
  %y = ccuo.div %x, %tiny : tensor<f32>
  // expected-remark @+1 {{operand 1 of the 'div' is an argument, not a constant}}
  %z = ccuo.div %x, %unknown : tensor<f32>
  return %y, %z : tensor<f32>, tensor<f32>
}
