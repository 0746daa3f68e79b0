builtin.module {
  func.func @main(%x: tensor<4xf32> {tegula.name = "x"}, %turns: tensor<i64> {tegula.name = "turns"}) -> (tensor<4xf32> {tegula.name = "y"}) {
    %0 = ccuo.constant dense<true> : tensor<i1>
    %1 = ccuo.constant dense<0> : tensor<i64>
    %2 = ccuo.compare %1, %turns {relation = "lt"} : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %3 = ccuo.constant dense<false> : tensor<i1>
    %4 = ccuo.select %0, %2, %3 : tensor<i1>
    %5 = ccuo.constant dense<0.000000e+00> : tensor<f32>
    %6 = ccuo.constant dense<1> : tensor<i64>
    %7, %8, %9 = ccuo.while(%10 = %4 : tensor<i1>, %11 = %1 : tensor<i64>, %12 = %x : tensor<4xf32>) -> tensor<i1>, tensor<i64>, tensor<4xf32> {
      %13 = ccuo.reduce %12 {combiner = "add", axes = [0 : i64]} : (tensor<4xf32>) -> tensor<f32>
      %14 = ccuo.compare %13, %5 {relation = "gt"} : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %15 = ccuo.if %14 -> tensor<4xf32> {
        %16 = ccuo.sin %12 : tensor<4xf32>
        ccuo.yield %16 : tensor<4xf32>
      } else {
        %17 = ccuo.exp %12 : tensor<4xf32>
        ccuo.yield %17 : tensor<4xf32>
      }
      %18 = ccuo.add %11, %6 : tensor<i64>
      %19 = ccuo.compare %18, %turns {relation = "lt"} : (tensor<i64>, tensor<i64>) -> tensor<i1>
      %20 = ccuo.select %0, %19, %3 : tensor<i1>
      ccuo.yield %20, %18, %15 : tensor<i1>, tensor<i64>, tensor<4xf32>
    }
    func.return %9 : tensor<4xf32>
  }
}
