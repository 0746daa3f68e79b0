// RUN: tegula-opt "%s" --split-input-file --verify-diagnostics -p inline | filecheck "%s"

// fires: inline
// CHECK-LABEL: @main
// CHECK-NEXT:    %[[ONCE:.*]] = ccuo.exp %x
// CHECK-NEXT:    %[[TWICE:.*]] = ccuo.exp %[[ONCE]]
// CHECK-NEXT:    return %[[TWICE]], %x
// CHECK-NOT:   private
func.func @main(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %y, %same = call @twice(%x) : (tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>)
  return %y, %same : tensor<?xf32>, tensor<?xf32>
}
func.func private @twice(%a: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %b = call @exp(%a) : (tensor<?xf32>) -> tensor<?xf32>
  %c = call @exp(%b) : (tensor<?xf32>) -> tensor<?xf32>
  return %c, %a : tensor<?xf32>, tensor<?xf32>
}
func.func private @exp(%a: tensor<?xf32>) -> tensor<?xf32> {
  %b = ccuo.exp %a : tensor<?xf32>
  return %b : tensor<?xf32>
}

// -----

// Each call binds a name of its own.
// CHECK-LABEL: @main
// CHECK:         ccuo.size.bind "n" = %a
// CHECK:         ccuo.size.bind "n_1" = %b
// CHECK-NEXT:    ccuo.iota {{.*}} : tensor<?xi64, "n_1">
func.func @main(%a: tensor<i64>, %b: tensor<i64>) -> (tensor<i64>, tensor<i64>) {
  %0 = call @triangle(%a) : (tensor<i64>) -> tensor<i64>
  %1 = call @triangle(%b) : (tensor<i64>) -> tensor<i64>
  return %0, %1 : tensor<i64>, tensor<i64>
}
func.func private @triangle(%count: tensor<i64>) -> tensor<i64> {
  ccuo.size.bind "n" = %count : tensor<i64>
  %all = ccuo.iota {axis = 0} : tensor<?xi64, "n">
  %sum = ccuo.reduce %all {combiner = "add", axes = [0]} : (tensor<?xi64, "n">) -> tensor<i64>
  return %sum : tensor<i64>
}

// -----

// declines: inline (nothing calls it)
// CHECK: func.func private @unused
func.func private @unused(%a: tensor<f32>) -> tensor<f32> {
  return %a : tensor<f32>
}

// -----

// expected-error @+1 {{recursion cannot be inlined: @main calls @other calls @main}}
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = call @other(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
func.func private @other(%x: tensor<f32>) -> tensor<f32> {
  %y = call @main(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

// declines: inline (it has no body)
func.func private @elsewhere(tensor<f32>) -> tensor<f32>
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  // CHECK: call @elsewhere
  %y = call @elsewhere(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
