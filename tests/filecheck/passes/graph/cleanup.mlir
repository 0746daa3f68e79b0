// RUN: tegula-opt %s -p simplify | filecheck %s --check-prefix SIMPLIFY
// RUN: tegula-opt %s -p fold-constants | filecheck %s --check-prefix FOLD
// RUN: tegula-opt %s -p decompose --print-debuginfo | filecheck %s --check-prefix DECOMPOSE

// fires: simplify (the square)
// declines: simplify (the cube)
// SIMPLIFY-LABEL: @powers
// SIMPLIFY:         ccuo.mul %x, %x
// SIMPLIFY:         ccuo.pow %x, %three
func.func @powers(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %two = ccuo.constant dense<2.0> : tensor<f32>
  %three = ccuo.constant dense<3.0> : tensor<f32>
  %square = ccuo.pow %x, %two : tensor<f32>
  %cube = ccuo.pow %x, %three : tensor<f32>
  return %square, %cube : tensor<f32>, tensor<f32>
}

// SIMPLIFY-LABEL: @there_and_back
// SIMPLIFY-NEXT:    ccuo.cast
// SIMPLIFY-NEXT:    ccuo.cast
// SIMPLIFY-NEXT:    return %x, %widened
func.func @there_and_back(%x: tensor<6xf32>) -> (tensor<6xf32>, tensor<6xf32>) {
  %matrix = ccuo.reshape %x : (tensor<6xf32>) -> tensor<2x3xf32>
  %vector = ccuo.reshape %matrix : (tensor<2x3xf32>) -> tensor<6xf32>
  %rounded = ccuo.cast %x : (tensor<6xf32>) -> tensor<6xbf16>
  %widened = ccuo.cast %rounded : (tensor<6xbf16>) -> tensor<6xf32>
  return %vector, %widened : tensor<6xf32>, tensor<6xf32>
}

// SIMPLIFY-LABEL: @widened_only_to_be_moved
// SIMPLIFY-NEXT:    ccuo.transpose %x
// SIMPLIFY-NEXT:    return
func.func @widened_only_to_be_moved(%x: tensor<2x3xbf16>) -> tensor<3x2xbf16> {
  %wide = ccuo.cast %x : (tensor<2x3xbf16>) -> tensor<2x3xf32>
  %moved = ccuo.transpose %wide {permutation = [1, 0]} : (tensor<2x3xf32>) -> tensor<3x2xf32>
  %narrow = ccuo.cast %moved : (tensor<3x2xf32>) -> tensor<3x2xbf16>
  return %narrow : tensor<3x2xbf16>
}

// A result that would take more room than its operands is left to run time.
// fires: fold-constants (%small)
// declines: fold-constants (%large)
// FOLD-LABEL: @constants
// FOLD:         %small = ccuo.constant dense<[1, 4, 9]>
// FOLD:         %large = ccuo.mul
func.func @constants() -> (tensor<3xi32>, tensor<9999x3xi32>) {
  %c = ccuo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %small = ccuo.mul %c, %c : tensor<3xi32>
  %wide = ccuo.broadcast %c : (tensor<3xi32>) -> tensor<9999x3xi32>
  %large = ccuo.mul %wide, %wide : tensor<9999x3xi32>
  return %small, %large : tensor<3xi32>, tensor<9999x3xi32>
}

// FOLD-LABEL: @repeated
// FOLD:         %[[SQUARES:.*]] = ccuo.constant dense<[1, 4, 9]>
// FOLD-NEXT:    %y = ccuo.broadcast %[[SQUARES]]
func.func @repeated(%x: tensor<?xi32, "n">) -> tensor<?x3xi32, "n"> {
  %c = ccuo.constant dense<[1, 2, 3]> : tensor<3xi32>
  %wide = ccuo.broadcast %c : (tensor<3xi32>) -> tensor<?x3xi32, "n">
  %y = ccuo.mul %wide, %wide : tensor<?x3xi32, "n">
  return %y : tensor<?x3xi32, "n">
}

// fires: decompose (relu)
// declines: decompose (softmax has a kernel)
// DECOMPOSE-LABEL: @composite
// DECOMPOSE:         ccuo.maximum %x, {{.*}} loc("activation")
// DECOMPOSE-NEXT:    ccuo.softmax
func.func @composite(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = ccuo.relu %x : tensor<4xf32> loc("activation")
  %z = ccuo.softmax %y {axis = 0} : tensor<4xf32>
  return %z : tensor<4xf32>
}

// SIMPLIFY-LABEL: @known_indices
// SIMPLIFY:         ccuo.slice %x {starts = [0 : i64, 2 : i64]
// SIMPLIFY:         %maybe = ccuo.gather %x, %last {axis = 0
// SIMPLIFY:         %beyond = ccuo.gather %x, %three
func.func @known_indices(%x: tensor<?x3xf32, "n">) -> (tensor<?xf32, "n">, tensor<3xf32>, tensor<?xf32, "n">) {
  %last = ccuo.constant dense<-1> : tensor<i64>
  %three = ccuo.constant dense<3> : tensor<i64>
  %within = ccuo.gather %x, %last {axis = 1} : (tensor<?x3xf32, "n">, tensor<i64>) -> tensor<?xf32, "n">
  %maybe = ccuo.gather %x, %last {axis = 0} : (tensor<?x3xf32, "n">, tensor<i64>) -> tensor<3xf32>
  %beyond = ccuo.gather %x, %three {axis = 1} : (tensor<?x3xf32, "n">, tensor<i64>) -> tensor<?xf32, "n">
  return %within, %maybe, %beyond : tensor<?xf32, "n">, tensor<3xf32>, tensor<?xf32, "n">
}
