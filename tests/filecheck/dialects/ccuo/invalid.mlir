// RUN: %refusals

func.func @f(%a: tensor<2x3xf32>, %b: tensor<4x2xf32>) {
  // expected-error @+1 {{'ccuo.matmul' needs as many columns in a as rows in b, but 2x3xf32 has 3 columns and 4x2xf32 has 4 rows}}
  %c = ccuo.matmul %a, %b : (tensor<2x3xf32>, tensor<4x2xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x2xi8>) {
  // expected-error @+1 {{'ccuo.matmul' gives 2x2xi32 for these operands, but its type says 2x2xi8}}
  %c = ccuo.matmul %a, %a : tensor<2x2xi8>
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{'ccuo.add' needs operands of one type, but has 2xf32 and f32}}
  %c = ccuo.add %a, %b : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi32>) {
  // expected-error @+1 {{'ccuo.exp' takes f32, f64, f16, bf16, but not i32}}
  %c = ccuo.exp %a : tensor<2xi32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{'ccuo.add' takes 2 operands, but has 1}}
  %c = ccuo.add %a : tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{'ccuo.softmax' has no attribute 'axes'; did you mean 'axis'?}}
  %c = ccuo.softmax %a {axes = 0} : tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{'ccuo.softmax' needs 'axis' to be an integer, but it is "last"}}
  %c = ccuo.softmax %a {axis = "last"} : tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{'ccuo.exp' uses operand 0 where it is not defined}}
  %b = ccuo.exp %c : tensor<2xf32>
  %c = ccuo.exp %a : tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{unknown operation 'ccuo.sofmax'; did you mean 'ccuo.softmax'?}}
  %b = ccuo.sofmax %a : tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>) {
  // expected-error @+1 {{%z is used but never defined}}
  %b = ccuo.exp %z : tensor<2xf32>
  return
}
