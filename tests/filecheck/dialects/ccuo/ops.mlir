// RUN: %round-trip

func.func @main(%x: tensor<2x4xf32> {tegula.name = "the input"}) -> (tensor<2x2xf32> {tegula.name = "y"}) {
  // CHECK: @main(%x: tensor<2x4xf32> {tegula.name = "the input"}) -> (tensor<2x2xf32> {tegula.name = "y"})
  // CHECK: %low = ccuo.constant dense<0xff800000> : tensor<f32>
  %low = ccuo.constant dense<0xFF800000> : tensor<f32>
  // CHECK: %p = ccuo.softmax %x {axis = 1 : i64, my.note} : tensor<2x4xf32>
  %p = ccuo.softmax %x {axis = 1, my.note} : tensor<2x4xf32>
  // CHECK: %a, %b = ccuo.split %p {axis = 1 : i64, sizes = [2 : i64, 2 : i64]} : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>)
  %a, %b = ccuo.split %p {axis = 1, sizes = [2, 2]} : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>)
  // CHECK:      %y = ccuo.fusion(%l = %a : tensor<2x2xf32>, %r = %b : tensor<2x2xf32>) -> tensor<2x2xf32> {
  // CHECK-NEXT:   %m = ccuo.matmul %l, %r : tensor<2x2xf32>
  // CHECK-NEXT:   ccuo.yield %m : tensor<2x2xf32>
  %y = ccuo.fusion(%l = %a : tensor<2x2xf32>, %r = %b : tensor<2x2xf32>) -> tensor<2x2xf32> {
    %m = ccuo.matmul %l, %r : tensor<2x2xf32>
    ccuo.yield %m : tensor<2x2xf32>
  }
  return %y : tensor<2x2xf32>
}
