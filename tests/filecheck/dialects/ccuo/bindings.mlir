// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p ccuo-to-tile | filecheck %s

// The concatenation has no buffer yet when its first part is computed.
// CHECK: task.launch @neg
// CHECK: task.bind_size "n"
// CHECK: task.alloc : memref<?xi64, "n + 4">
func.func @main(%x: tensor<4xi64>, %n: tensor<i64>) -> tensor<?xi64, "n + 4"> {
  %a = ccuo.neg %x : tensor<4xi64>
  ccuo.size.bind "n" = %n : tensor<i64>
  %b = ccuo.iota {axis = 0} : tensor<?xi64, "n">
  %y = ccuo.concat %a, %b {axis = 0} : (tensor<4xi64>, tensor<?xi64, "n">) -> tensor<?xi64, "n + 4">
  return %y : tensor<?xi64, "n + 4">
}

// -----
func.func @main(%n: tensor<i64>) -> tensor<?xi64, "n"> {
  // expected-error @+1 {{'ccuo.iota' mentions the size 'n' where it is not defined}}
  %y = ccuo.iota {axis = 0} : tensor<?xi64, "n">
  ccuo.size.bind "n" = %n : tensor<i64>
  return %y : tensor<?xi64, "n">
}

// -----
func.func @main(%x: tensor<?xi64, "n">, %n: tensor<i64>) -> tensor<?xi64, "n"> {
  // expected-error @+1 {{the size 'n' is defined twice}}
  ccuo.size.bind "n" = %n : tensor<i64>
  return %x : tensor<?xi64, "n">
}

// -----
func.func @main(%c: tensor<i1>, %n: tensor<i64>) -> tensor<?xi64, "n"> {
  %y = ccuo.if %c -> tensor<i64> {
    ccuo.size.bind "n" = %n : tensor<i64>
    ccuo.yield %n : tensor<i64>
  } else {
    ccuo.yield %n : tensor<i64>
  }
  // expected-error @+1 {{'ccuo.broadcast' mentions the size 'n' where it is not defined}}
  %z = ccuo.broadcast %y : (tensor<i64>) -> tensor<?xi64, "n">
  return %z : tensor<?xi64, "n">
}
