builtin.module attributes {tegula.weights = "tegula-weights"} {
  func.func @main(%x: tensor<5x64xf32> {tegula.name = "x"}) -> (tensor<5x32xf32> {tegula.name = "y"}) {
    %0 = ccuo.constant #ccuo.weight<"421a2ae7331c5292bc8ed0376101714a"> : tensor<64x32xf32>
    %1 = ccuo.constant #ccuo.weight<"d89402a489b145cccd61a87b27e1a634"> : tensor<32xf32>
    %2 = ccuo.fusion(%3 = %x : tensor<5x64xf32>, %4 = %0 : tensor<64x32xf32>, %5 = %1 : tensor<32xf32>) -> tensor<5x32xf32> {
      %6 = ccuo.matmul %3, %4 : (tensor<5x64xf32>, tensor<64x32xf32>) -> tensor<5x32xf32>
      %7 = ccuo.broadcast %5 : (tensor<32xf32>) -> tensor<5x32xf32>
      %8 = ccuo.add %6, %7 : tensor<5x32xf32>
      %9 = ccuo.constant dense<0.000000e+00> : tensor<f32>
      %10 = ccuo.broadcast %9 : (tensor<f32>) -> tensor<5x32xf32>
      %11 = ccuo.maximum %8, %10 : tensor<5x32xf32>
      ccuo.yield %11 : tensor<5x32xf32>
    }
    %3 = ccuo.layernorm %2, %1, %1 {axis = 1 : i64, epsilon = 1.000000e-05 : f64} : (tensor<5x32xf32>, tensor<32xf32>, tensor<32xf32>) -> tensor<5x32xf32>
    func.return %3 : tensor<5x32xf32>
  }
}
