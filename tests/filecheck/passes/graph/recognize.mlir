// RUN: %refusals -p recognize --explain --check-each | filecheck %s

// fires: recognize
// CHECK-LABEL: @gelu
// CHECK-NEXT:    ccuo.gelu %x
func.func @gelu(%x: tensor<f32>) -> tensor<f32> {
  %root = ccuo.constant dense<1.4142135> : tensor<f32>
  %one = ccuo.constant dense<1.0> : tensor<f32>
  %half = ccuo.constant dense<0.5> : tensor<f32>
  %0 = ccuo.div %x, %root : tensor<f32>
  %1 = ccuo.erf %0 : tensor<f32>
  %2 = ccuo.add %one, %1 : tensor<f32>
  %3 = ccuo.mul %2, %x : tensor<f32>
  %y = ccuo.mul %3, %half : tensor<f32>
  return %y : tensor<f32>
}

// -----

// declines: recognize
// CHECK-LABEL: @nearly_gelu
// CHECK-NOT:     ccuo.gelu
func.func @nearly_gelu(%x: tensor<f32>) -> tensor<f32> {
  %root = ccuo.constant dense<1.41> : tensor<f32>
  %one = ccuo.constant dense<1.0> : tensor<f32>
  %half = ccuo.constant dense<0.5> : tensor<f32>
  %0 = ccuo.div %x, %root : tensor<f32>
  %1 = ccuo.erf %0 : tensor<f32>
  %2 = ccuo.add %1, %one : tensor<f32>
  %3 = ccuo.mul %x, %2 : tensor<f32>
  // expected-remark @+1 {{'gelu' does not apply to this 'ccuo.mul': operand 1 of the 'div' is the constant 1.41, not 1.41421}}
  %y = ccuo.mul %3, %half : tensor<f32>
  return %y : tensor<f32>
}

// -----

!x = tensor<4x4xf32>
!row = tensor<4xf32>

// CHECK-LABEL: @layernorm
// CHECK-NEXT:    ccuo.layernorm %x, %scale, %bias {axis = 1 : i64, epsilon = 2.500000e-01 : f64}
func.func @layernorm(%x: !x, %scale: !row, %bias: !row) -> !x {
  %epsilon = ccuo.constant dense<0.25> : tensor<4x1xf32>
  %0 = ccuo.reduce_mean %x {axes = [1]} : (!x) -> !row
  %1 = ccuo.reshape %0 : (!row) -> tensor<4x1xf32>
  %2 = ccuo.broadcast %1 : (tensor<4x1xf32>) -> !x
  %3 = ccuo.sub %x, %2 : !x
  %4 = ccuo.mul %3, %3 : !x
  %5 = ccuo.reduce_mean %4 {axes = [1]} : (!x) -> !row
  %6 = ccuo.reshape %5 : (!row) -> tensor<4x1xf32>
  %7 = ccuo.add %6, %epsilon : tensor<4x1xf32>
  %8 = ccuo.sqrt %7 : tensor<4x1xf32>
  %9 = ccuo.broadcast %8 : (tensor<4x1xf32>) -> !x
  %10 = ccuo.div %3, %9 : !x
  %11 = ccuo.broadcast %scale : (!row) -> !x
  %12 = ccuo.mul %10, %11 : !x
  %13 = ccuo.broadcast %bias : (!row) -> !x
  %y = ccuo.add %12, %13 : !x
  return %y : !x
}

// The same ops, but each row's mean is taken from a column.
// CHECK-LABEL: @across
// CHECK-NOT:     ccuo.layernorm
func.func @across(%x: !x, %scale: !row, %bias: !row) -> !x {
  %epsilon = ccuo.constant dense<0.25> : tensor<4x1xf32>
  %0 = ccuo.reduce_mean %x {axes = [1]} : (!x) -> !row
  %1 = ccuo.reshape %0 : (!row) -> tensor<1x4xf32>
  %2 = ccuo.broadcast %1 : (tensor<1x4xf32>) -> !x
  %3 = ccuo.sub %x, %2 : !x
  %4 = ccuo.mul %3, %3 : !x
  %5 = ccuo.reduce_mean %4 {axes = [1]} : (!x) -> !row
  %6 = ccuo.reshape %5 : (!row) -> tensor<4x1xf32>
  %7 = ccuo.add %6, %epsilon : tensor<4x1xf32>
  %8 = ccuo.sqrt %7 : tensor<4x1xf32>
  %9 = ccuo.broadcast %8 : (tensor<4x1xf32>) -> !x
  %10 = ccuo.div %3, %9 : !x
  %11 = ccuo.broadcast %scale : (!row) -> !x
  %12 = ccuo.mul %10, %11 : !x
  %13 = ccuo.broadcast %bias : (!row) -> !x
  // expected-remark @+1 {{its statistics do not line up with the rows that they are of}}
  %y = ccuo.add %12, %13 : !x
  return %y : !x
}
