// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p fuse,ccuo-to-tile | filecheck %s

// A loop's state lives in its results, and each stack has a height.
// CHECK:      task.copy %start to %last
// CHECK:      task.launch @clear writes(%all, %[[HEIGHT:.*]] :
// CHECK-NEXT: task.while %[[GO:.*]] {
// CHECK:        task.launch @push reads(%last : memref<f32>) writes(%all, %[[HEIGHT]] :
// CHECK:        task.copy %again to %[[GO]]
func.func @main(%true: tensor<i1>, %start: tensor<f32>, %end: tensor<f32>) -> (tensor<f32>, tensor<9xf32>) {
  %_, %last, %all = ccuo.while(%go = %true : tensor<i1>, %x = %start : tensor<f32>) -> tensor<i1>, tensor<f32>, tensor<9xf32> {
    %next = ccuo.add %x, %x : tensor<f32>
    %again = ccuo.compare %next, %end {relation = "lt"} : (tensor<f32>, tensor<f32>) -> tensor<i1>
    ccuo.yield %again, %next, %x : tensor<i1>, tensor<f32>, tensor<f32>
  }
  return %last, %all : tensor<f32>, tensor<9xf32>
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<2xf32>, %y: tensor<3xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{must yield (2xf32), but yields (3xf32)}}
  %z = ccuo.if %c -> tensor<2xf32> {
    ccuo.yield %x : tensor<2xf32>
  } else {
    ccuo.yield %y : tensor<3xf32>
  }
  return %z : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{needs a state that starts with a condition of type tensor<i1>}}
  %z = ccuo.while(%a = %x : tensor<f32>) -> tensor<f32> {
    ccuo.yield %a : tensor<f32>
  }
  return %z : tensor<f32>
}
