// RUN: tegula-opt %s -p simplify,cse,merge-siblings,fuse | filecheck %s

// The cast could join the product's stores, and the reshape too but for its size.
// CHECK-LABEL: @size_from_the_anchor
// CHECK: ccuo.matmul
// CHECK: ccuo.size.bind "n"
// CHECK: ccuo.reshape
func.func @size_from_the_anchor(%a: tensor<4x8xi32>, %b: tensor<8x6xi32>) -> tensor<?x?xi32, "n, 24 // n"> {
  %c = ccuo.matmul %a, %b : (tensor<4x8xi32>, tensor<8x6xi32>) -> tensor<4x6xi32>
  %most = ccuo.reduce %c {combiner = "max", axes = [0, 1]} : (tensor<4x6xi32>) -> tensor<i32>
  %n = ccuo.cast %most : (tensor<i32>) -> tensor<i64>
  ccuo.size.bind "n" = %n : tensor<i64>
  %r = ccuo.reshape %c : (tensor<4x6xi32>) -> tensor<?x?xi32, "n, 24 // n">
  %y = ccuo.neg %r : tensor<?x?xi32, "n, 24 // n">
  return %y : tensor<?x?xi32, "n, 24 // n">
}

// CHECK-LABEL: @unused
// CHECK-NEXT: return
func.func @unused(%x: tensor<i64>) -> tensor<i64> {
  %y = ccuo.neg %x : tensor<i64>
  ccuo.size.bind "u" = %y : tensor<i64>
  %dead = ccuo.iota {axis = 0} : tensor<?xi64, "u">
  return %x : tensor<i64>
}

// The sum has only invariant operands, but another size in each iteration.
// CHECK-LABEL: @in_a_loop
// CHECK-NOT: ccuo.iota
// CHECK: ccuo.size.bind "k"
// CHECK: ccuo.iota
func.func @in_a_loop(%start: tensor<i1>, %x: tensor<i64>) -> tensor<i64> {
  %_, %last = ccuo.while(%go = %start : tensor<i1>, %k = %x : tensor<i64>) -> tensor<i1>, tensor<i64> {
    ccuo.size.bind "k" = %k : tensor<i64>
    %all = ccuo.iota {axis = 0} : tensor<?xi64, "k">
    %sum = ccuo.reduce %all {combiner = "add", axes = [0]} : (tensor<?xi64, "k">) -> tensor<i64>
    %again = ccuo.compare %sum, %k {relation = "lt"} : (tensor<i64>, tensor<i64>) -> tensor<i1>
    ccuo.yield %again, %sum : tensor<i1>, tensor<i64>
  }
  return %last : tensor<i64>
}
