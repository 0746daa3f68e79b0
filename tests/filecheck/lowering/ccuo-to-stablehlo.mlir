// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p ccuo-to-stablehlo | filecheck %s

// fires: ccuo-to-stablehlo
// CHECK-LABEL: @layer(%x: tensor<4x8xbf16> {tegula.name = "x"}, %w: tensor<8x2xbf16> {tegula.name = "w"}) -> (tensor<4x2xf32> {tegula.name = "scores"})
// CHECK:      %[[PRODUCT:.*]] = stablehlo.dot_general %x, %w, {{.*}}contracting_dims = [1] x [0], precision = [HIGHEST, HIGHEST] : {{.*}} -> tensor<4x2xf32>
// CHECK:      stablehlo.reduce(%[[PRODUCT]] init: %{{.*}}) applies stablehlo.maximum across dimensions = [1]
// CHECK:      %[[TERMS:.*]] = stablehlo.exponential
// CHECK:      stablehlo.reduce(%[[TERMS]] init: %{{.*}}) applies stablehlo.add across dimensions = [1]
// CHECK-NOT:  ccuo
func.func @layer(%x: tensor<4x8xbf16>, %w: tensor<8x2xbf16>) -> (tensor<4x2xf32> {tegula.name = "scores"}) {
  %p = ccuo.matmul %x, %w : (tensor<4x8xbf16>, tensor<8x2xbf16>) -> tensor<4x2xf32>
  %y = ccuo.fusion(%a = %p : tensor<4x2xf32>) -> tensor<4x2xf32> {
    %s = ccuo.softmax %a {axis = 1} : tensor<4x2xf32>
    ccuo.yield %s : tensor<4x2xf32>
  }
  return %y : tensor<4x2xf32>
}

// -----

// A divisor of 0 never reaches the division.
// CHECK-LABEL: @quotient
// CHECK:      %[[IS_ZERO:.*]] = stablehlo.compare EQ, %b
// CHECK:      %[[SAFE:.*]] = stablehlo.select %[[IS_ZERO]], %{{.*}}, %b
// CHECK-NEXT: %[[QUOTIENT:.*]] = stablehlo.divide %a, %[[SAFE]]
// CHECK-NEXT: stablehlo.select %[[IS_ZERO]], %{{.*}}, %[[QUOTIENT]]
func.func @quotient(%a: tensor<4xui8>, %b: tensor<4xui8>) -> tensor<4xui8> {
  %y = ccuo.div %a, %b : tensor<4xui8>
  return %y : tensor<4xui8>
}

// -----

// CHECK:      builtin.module {
// CHECK-NEXT: @rows(%x: tensor<?x?x8xf32> {{.*}}) -> (tensor<?x8xf32> {
// CHECK-DAG:  stablehlo.get_dimension_size %x, dim = 0
// CHECK-DAG:  stablehlo.get_dimension_size %x, dim = 1
// CHECK:      stablehlo.dynamic_reshape %x, %{{.*}} : (tensor<?x?x8xf32>, tensor<2xi64>) -> tensor<?x8xf32>
module attributes {tegula.typical = {n = 64}, tegula.guards = [{that = "n <= 512", message = "too long"}]} {
  func.func @rows(%x: tensor<?x?x8xf32, "batch, n">) -> tensor<?x8xf32, "batch * n"> {
    %y = ccuo.reshape %x : (tensor<?x?x8xf32, "batch, n">) -> tensor<?x8xf32, "batch * n">
    return %y : tensor<?x8xf32, "batch * n">
  }
}

// -----

// declines: ccuo-to-stablehlo (it is StableHLO already)
// CHECK-LABEL: @exported
// CHECK-NEXT: %y = stablehlo.divide %a, %a : tensor<4xi32>
// CHECK-NEXT: return %y
func.func @exported(%a: tensor<4xi32>) -> tensor<4xi32> {
  %y = stablehlo.divide %a, %a : tensor<4xi32>
  return %y : tensor<4xi32>
}

// -----

// expected-error @below {{this is right only if n <= 16, which StableHLO cannot check}}
module attributes {tegula.typical = {n = 8}, tegula.guards = [{that = "n <= 16"}]} {
  func.func @guarded(%x: tensor<?xf32, "n">) -> tensor<?xf32, "n"> {
    return %x : tensor<?xf32, "n">
  }
}

// -----

func.func @hidden_size(%x: tensor<?xf32, "n * m">, %y: tensor<?xf32, "n * m">) -> tensor<?x?xf32, "n, m"> {
  // expected-error @below {{which no input's shape gives}}
  %z = ccuo.reshape %x : (tensor<?xf32, "n * m">) -> tensor<?x?xf32, "n, m">
  return %z : tensor<?x?xf32, "n, m">
}

// -----

func.func private @part(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
func.func @divided(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'ccuo-to-stablehlo' has left behind 1 'ccuo.call'}}
  %y = ccuo.call @part(%x) on "npu0" : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
