func.func @main(%x: tensor<2x4xf32> {tegula.name = "the input"}) -> (tensor<2x2xf32> {tegula.name = "y"}) {
  %low = ccuo.constant dense<0xFF800000> : tensor<f32>
  %p = ccuo.softmax %x {axis = 1, my.note} : tensor<2x4xf32>
  %a, %b = ccuo.split %p {axis = 1, sizes = [2, 2]} : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>)
  %y = ccuo.fusion(%l = %a : tensor<2x2xf32>, %r = %b : tensor<2x2xf32>) -> tensor<2x2xf32> {
    %m = ccuo.matmul %l, %r : tensor<2x2xf32>
    ccuo.yield %m : tensor<2x2xf32>
  }
  return %y : tensor<2x2xf32>
}
