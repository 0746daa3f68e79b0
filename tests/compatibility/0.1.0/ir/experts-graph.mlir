builtin.module attributes {tegula.cluster = {devices = [{name = "a", kind = "npu2"}, {name = "b", kind = "npu2"}, {name = "c", kind = "npu1"}, {name = "d", kind = "cpu"}], links = [{bytes_per_second = 8.000000e+09 : f64, latency_seconds = 1.000000e-06 : f64, buffer_bytes = 16384 : i64}, {to = "d", bytes_per_second = 1.000000e+09 : f64}]}, tegula.target = "cpu", tegula.cpu = {vector_bytes = 16 : i64, vector_registers = 16 : i64, l2_bytes = 262144 : i64, l1_bytes = 32768 : i64, instruction_cache_bytes = 32768 : i64, cores = 4 : i64, name = "x86-64", architecture = "x86-64", system = "linux", features = "sse2"}} {
  func.func @main(%x: tensor<1x8x8xf32>, %logits: tensor<1x8x4xf32>, %w: tensor<1x4x8x8xf32>) -> tensor<1x8x8xf32> {
    %0 = ccuo.reshape %x : (tensor<1x8x8xf32>) -> tensor<8x8xf32>
    %1 = ccuo.reshape %0 : (tensor<8x8xf32>) -> tensor<4x2x8xf32>
    %2 = ccuo.reshape %logits : (tensor<1x8x4xf32>) -> tensor<8x4xf32>
    %3 = ccuo.reshape %2 : (tensor<8x4xf32>) -> tensor<4x2x4xf32>
    %4 = ccuo.reshape %w : (tensor<1x4x8x8xf32>) -> tensor<4x1x8x8xf32>
    %5 = ccuo.reshape %w : (tensor<1x4x8x8xf32>) -> tensor<4x1x8x8xf32>
    %6 = ccuo.reshape %w : (tensor<1x4x8x8xf32>) -> tensor<4x1x8x8xf32>
    %7 = ccuo.slice %3 {starts = [0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x4xf32>) -> tensor<1x2x4xf32>
    %8 = ccuo.slice %3 {starts = [1 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x4xf32>) -> tensor<1x2x4xf32>
    %9 = ccuo.slice %3 {starts = [2 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x4xf32>) -> tensor<1x2x4xf32>
    %10 = ccuo.slice %3 {starts = [3 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x4xf32>) -> tensor<1x2x4xf32>
    %11 = ccuo.reshape %7 : (tensor<1x2x4xf32>) -> tensor<2x4xf32>
    %12 = ccuo.reshape %8 : (tensor<1x2x4xf32>) -> tensor<2x4xf32>
    %13 = ccuo.reshape %9 : (tensor<1x2x4xf32>) -> tensor<2x4xf32>
    %14 = ccuo.reshape %10 : (tensor<1x2x4xf32>) -> tensor<2x4xf32>
    %15, %16 = ccuo.call @choose(%11) on "a" : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
    %17, %18 = ccuo.call @choose(%12) on "b" : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
    %19, %20 = ccuo.call @choose(%13) on "c" : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
    %21, %22 = ccuo.call @choose(%14) on "d" : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
    %23 = ccuo.reshape %15 : (tensor<2x2xf32>) -> tensor<1x2x2xf32>
    %24 = ccuo.reshape %17 : (tensor<2x2xf32>) -> tensor<1x2x2xf32>
    %25 = ccuo.reshape %19 : (tensor<2x2xf32>) -> tensor<1x2x2xf32>
    %26 = ccuo.reshape %21 : (tensor<2x2xf32>) -> tensor<1x2x2xf32>
    %27 = ccuo.reshape %16 : (tensor<2x2xi64>) -> tensor<1x2x2xi64>
    %28 = ccuo.reshape %18 : (tensor<2x2xi64>) -> tensor<1x2x2xi64>
    %29 = ccuo.reshape %20 : (tensor<2x2xi64>) -> tensor<1x2x2xi64>
    %30 = ccuo.reshape %22 : (tensor<2x2xi64>) -> tensor<1x2x2xi64>
    %31 = ccuo.slice %1 {starts = [0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x8xf32>) -> tensor<1x2x8xf32>
    %32 = ccuo.slice %1 {starts = [1 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x8xf32>) -> tensor<1x2x8xf32>
    %33 = ccuo.slice %1 {starts = [2 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x8xf32>) -> tensor<1x2x8xf32>
    %34 = ccuo.slice %1 {starts = [3 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64]} : (tensor<4x2x8xf32>) -> tensor<1x2x8xf32>
    %35 = ccuo.reshape %31 : (tensor<1x2x8xf32>) -> tensor<2x8xf32>
    %36 = ccuo.reshape %32 : (tensor<1x2x8xf32>) -> tensor<2x8xf32>
    %37 = ccuo.reshape %33 : (tensor<1x2x8xf32>) -> tensor<2x8xf32>
    %38 = ccuo.reshape %34 : (tensor<1x2x8xf32>) -> tensor<2x8xf32>
    %39 = ccuo.reshape %27 : (tensor<1x2x2xi64>) -> tensor<2x2xi64>
    %40 = ccuo.reshape %28 : (tensor<1x2x2xi64>) -> tensor<2x2xi64>
    %41 = ccuo.reshape %29 : (tensor<1x2x2xi64>) -> tensor<2x2xi64>
    %42 = ccuo.reshape %30 : (tensor<1x2x2xi64>) -> tensor<2x2xi64>
    %43, %44, %45 = ccuo.call @pack(%35, %39) on "a" : (tensor<2x8xf32>, tensor<2x2xi64>) -> (tensor<4x8xf32>, tensor<1x4xi64>, tensor<2x2xi64>)
    %46, %47, %48 = ccuo.call @pack(%36, %40) on "b" : (tensor<2x8xf32>, tensor<2x2xi64>) -> (tensor<4x8xf32>, tensor<1x4xi64>, tensor<2x2xi64>)
    %49, %50, %51 = ccuo.call @pack(%37, %41) on "c" : (tensor<2x8xf32>, tensor<2x2xi64>) -> (tensor<4x8xf32>, tensor<1x4xi64>, tensor<2x2xi64>)
    %52, %53, %54 = ccuo.call @pack(%38, %42) on "d" : (tensor<2x8xf32>, tensor<2x2xi64>) -> (tensor<4x8xf32>, tensor<1x4xi64>, tensor<2x2xi64>)
    %55 = ccuo.constant dense<[[[0, 1]], [[0, 1]], [[0, 1]], [[0, 1]]]> : tensor<4x1x2xi64>
    %56 = ccuo.constant dense<[[[0, 1]], [[1, 1]], [[2, 1]], [[3, 1]]]> : tensor<4x1x2xi64>
    %57, %58, %59, %60 = ccuo.exchange ["a", "b", "c", "d"](%44, %47, %50, %53, %55, %55, %55, %55, %56, %56, %56, %56) : (tensor<1x4xi64>, tensor<1x4xi64>, tensor<1x4xi64>, tensor<1x4xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>) -> (tensor<4x4xi64>, tensor<4x4xi64>, tensor<4x4xi64>, tensor<4x4xi64>)
    %61 = ccuo.constant dense<0> : tensor<i64>
    %62 = ccuo.constant dense<1> : tensor<i64>
    %63 = ccuo.constant dense<2> : tensor<i64>
    %64 = ccuo.constant dense<3> : tensor<i64>
    %65, %66, %67, %68, %69 = ccuo.call @route(%57, %61, %39, %45) on "a" : (tensor<4x4xi64>, tensor<i64>, tensor<2x2xi64>, tensor<2x2xi64>) -> (tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<1xi64>, tensor<2x2xi64>, tensor<2x2xi64>)
    %70, %71, %72, %73, %74 = ccuo.call @route(%58, %62, %40, %48) on "b" : (tensor<4x4xi64>, tensor<i64>, tensor<2x2xi64>, tensor<2x2xi64>) -> (tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<1xi64>, tensor<2x2xi64>, tensor<2x2xi64>)
    %75, %76, %77, %78, %79 = ccuo.call @route(%59, %63, %41, %51) on "c" : (tensor<4x4xi64>, tensor<i64>, tensor<2x2xi64>, tensor<2x2xi64>) -> (tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<1xi64>, tensor<2x2xi64>, tensor<2x2xi64>)
    %80, %81, %82, %83, %84 = ccuo.call @route(%60, %64, %42, %54) on "d" : (tensor<4x4xi64>, tensor<i64>, tensor<2x2xi64>, tensor<2x2xi64>) -> (tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<1xi64>, tensor<2x2xi64>, tensor<2x2xi64>)
    %85, %86, %87, %88 = ccuo.exchange ["a", "b", "c", "d"](%43, %46, %49, %52, %65, %70, %75, %80, %66, %71, %76, %81) : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>) -> (tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>)
    %89 = ccuo.reshape %85 : (tensor<8x8xf32>) -> tensor<1x8x8xf32>
    %90 = ccuo.reshape %67 : (tensor<1xi64>) -> tensor<1x1xi64>
    %91 = ccuo.slice %4 {starts = [0 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %92 = ccuo.reshape %91 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %93 = ccuo.slice %5 {starts = [0 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %94 = ccuo.reshape %93 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %95 = ccuo.slice %6 {starts = [0 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %96 = ccuo.reshape %95 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %97 = ccuo.call @experts(%89, %90, %92, %94, %96) on "a" : (tensor<1x8x8xf32>, tensor<1x1xi64>, tensor<1x8x8xf32>, tensor<1x8x8xf32>, tensor<1x8x8xf32>) -> tensor<1x8x8xf32>
    %98 = ccuo.reshape %86 : (tensor<8x8xf32>) -> tensor<1x8x8xf32>
    %99 = ccuo.reshape %72 : (tensor<1xi64>) -> tensor<1x1xi64>
    %100 = ccuo.slice %4 {starts = [1 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %101 = ccuo.reshape %100 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %102 = ccuo.slice %5 {starts = [1 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %103 = ccuo.reshape %102 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %104 = ccuo.slice %6 {starts = [1 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %105 = ccuo.reshape %104 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %106 = ccuo.call @experts(%98, %99, %101, %103, %105) on "b" : (tensor<1x8x8xf32>, tensor<1x1xi64>, tensor<1x8x8xf32>, tensor<1x8x8xf32>, tensor<1x8x8xf32>) -> tensor<1x8x8xf32>
    %107 = ccuo.reshape %87 : (tensor<8x8xf32>) -> tensor<1x8x8xf32>
    %108 = ccuo.reshape %77 : (tensor<1xi64>) -> tensor<1x1xi64>
    %109 = ccuo.slice %4 {starts = [2 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %110 = ccuo.reshape %109 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %111 = ccuo.slice %5 {starts = [2 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %112 = ccuo.reshape %111 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %113 = ccuo.slice %6 {starts = [2 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %114 = ccuo.reshape %113 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %115 = ccuo.call @experts(%107, %108, %110, %112, %114) on "c" : (tensor<1x8x8xf32>, tensor<1x1xi64>, tensor<1x8x8xf32>, tensor<1x8x8xf32>, tensor<1x8x8xf32>) -> tensor<1x8x8xf32>
    %116 = ccuo.reshape %88 : (tensor<8x8xf32>) -> tensor<1x8x8xf32>
    %117 = ccuo.reshape %82 : (tensor<1xi64>) -> tensor<1x1xi64>
    %118 = ccuo.slice %4 {starts = [3 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %119 = ccuo.reshape %118 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %120 = ccuo.slice %5 {starts = [3 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %121 = ccuo.reshape %120 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %122 = ccuo.slice %6 {starts = [3 : i64, 0 : i64, 0 : i64, 0 : i64], steps = [1 : i64, 1 : i64, 1 : i64, 1 : i64]} : (tensor<4x1x8x8xf32>) -> tensor<1x1x8x8xf32>
    %123 = ccuo.reshape %122 : (tensor<1x1x8x8xf32>) -> tensor<1x8x8xf32>
    %124 = ccuo.call @experts(%116, %117, %119, %121, %123) on "d" : (tensor<1x8x8xf32>, tensor<1x1xi64>, tensor<1x8x8xf32>, tensor<1x8x8xf32>, tensor<1x8x8xf32>) -> tensor<1x8x8xf32>
    %125 = ccuo.reshape %97 : (tensor<1x8x8xf32>) -> tensor<8x8xf32>
    %126 = ccuo.reshape %106 : (tensor<1x8x8xf32>) -> tensor<8x8xf32>
    %127 = ccuo.reshape %115 : (tensor<1x8x8xf32>) -> tensor<8x8xf32>
    %128 = ccuo.reshape %124 : (tensor<1x8x8xf32>) -> tensor<8x8xf32>
    %129, %130, %131, %132 = ccuo.exchange ["a", "b", "c", "d"](%125, %126, %127, %128, %66, %71, %76, %81, %65, %70, %75, %80) : (tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<4x1x2xi64>) -> (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>)
    %133 = ccuo.reshape %23 : (tensor<1x2x2xf32>) -> tensor<2x2xf32>
    %134 = ccuo.reshape %24 : (tensor<1x2x2xf32>) -> tensor<2x2xf32>
    %135 = ccuo.reshape %25 : (tensor<1x2x2xf32>) -> tensor<2x2xf32>
    %136 = ccuo.reshape %26 : (tensor<1x2x2xf32>) -> tensor<2x2xf32>
    %137 = ccuo.call @combine(%129, %69, %133) on "a" : (tensor<4x8xf32>, tensor<2x2xi64>, tensor<2x2xf32>) -> tensor<2x8xf32>
    %138 = ccuo.call @combine(%130, %74, %134) on "b" : (tensor<4x8xf32>, tensor<2x2xi64>, tensor<2x2xf32>) -> tensor<2x8xf32>
    %139 = ccuo.call @combine(%131, %79, %135) on "c" : (tensor<4x8xf32>, tensor<2x2xi64>, tensor<2x2xf32>) -> tensor<2x8xf32>
    %140 = ccuo.call @combine(%132, %84, %136) on "d" : (tensor<4x8xf32>, tensor<2x2xi64>, tensor<2x2xf32>) -> tensor<2x8xf32>
    %141 = ccuo.reshape %137 : (tensor<2x8xf32>) -> tensor<1x2x8xf32>
    %142 = ccuo.reshape %138 : (tensor<2x8xf32>) -> tensor<1x2x8xf32>
    %143 = ccuo.reshape %139 : (tensor<2x8xf32>) -> tensor<1x2x8xf32>
    %144 = ccuo.reshape %140 : (tensor<2x8xf32>) -> tensor<1x2x8xf32>
    %145 = ccuo.concat %141, %142, %143, %144 {axis = 0 : i64} : (tensor<1x2x8xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>, tensor<1x2x8xf32>) -> tensor<4x2x8xf32>
    %146 = ccuo.reshape %145 : (tensor<4x2x8xf32>) -> tensor<8x8xf32>
    %y = ccuo.reshape %146 : (tensor<8x8xf32>) -> tensor<1x8x8xf32>
    func.return %y : tensor<1x8x8xf32>
  }
  func.func private @choose(%0: tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>) {
    %1, %2 = ccuo.topk_softmax %0 {k = 2 : i64, renormalize = false} : (tensor<2x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xi64>)
    func.return %1, %2 : tensor<2x2xf32>, tensor<2x2xi64>
  }
  func.func private @pack(%0: tensor<2x8xf32>, %1: tensor<2x2xi64>) -> (tensor<4x8xf32>, tensor<1x4xi64>, tensor<2x2xi64>) {
    %2 = ccuo.reshape %0 : (tensor<2x8xf32>) -> tensor<1x2x8xf32>
    %3 = ccuo.reshape %1 : (tensor<2x2xi64>) -> tensor<1x2x2xi64>
    %4, %5, %6 = ccuo.moe_dispatch %2, %3 {experts = 4 : i64, capacity = 8 : i64} : (tensor<1x2x8xf32>, tensor<1x2x2xi64>) -> (tensor<1x4x8xf32>, tensor<1x4xi64>, tensor<1x2x2xi64>)
    %7 = ccuo.reshape %4 : (tensor<1x4x8xf32>) -> tensor<4x8xf32>
    %8 = ccuo.reshape %6 : (tensor<1x2x2xi64>) -> tensor<2x2xi64>
    func.return %7, %5, %8 : tensor<4x8xf32>, tensor<1x4xi64>, tensor<2x2xi64>
  }
  func.func private @route(%0: tensor<4x4xi64>, %1: tensor<i64>, %2: tensor<2x2xi64>, %3: tensor<2x2xi64>) -> (tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<1xi64>, tensor<2x2xi64>, tensor<2x2xi64>) {
    %4 = ccuo.constant dense<[0, 1, 2, 3]> : tensor<4xi64>
    %5 = ccuo.gather %4, %2 {axis = 0 : i64} : (tensor<4xi64>, tensor<2x2xi64>) -> tensor<2x2xi64>
    %6 = ccuo.cumsum %0 {axis = 0 : i64, exclusive = true, reverse = false} : tensor<4x4xi64>
    %7 = ccuo.constant dense<8> : tensor<i64>
    %8 = ccuo.broadcast %7 : (tensor<i64>) -> tensor<4x4xi64>
    %9 = ccuo.minimum %6, %8 : tensor<4x4xi64>
    %10 = ccuo.constant dense<8> : tensor<i64>
    %11 = ccuo.broadcast %10 : (tensor<i64>) -> tensor<4x4xi64>
    %12 = ccuo.sub %11, %9 : tensor<4x4xi64>
    %13 = ccuo.minimum %12, %0 : tensor<4x4xi64>
    %14 = ccuo.reduce %13 {combiner = "add", axes = [0 : i64]} : (tensor<4x4xi64>) -> tensor<4xi64>
    %15 = ccuo.reshape %14 : (tensor<4xi64>) -> tensor<4x1xi64>
    %16 = ccuo.cumsum %15 {axis = 1 : i64, exclusive = true, reverse = false} : tensor<4x1xi64>
    %17 = ccuo.reshape %16 : (tensor<4x1xi64>) -> tensor<1x4xi64>
    %18 = ccuo.broadcast %17 : (tensor<1x4xi64>) -> tensor<4x4xi64>
    %19 = ccuo.add %18, %9 : tensor<4x4xi64>
    %20 = ccuo.gather %0, %1 {axis = 0 : i64} : (tensor<4x4xi64>, tensor<i64>) -> tensor<4xi64>
    %21 = ccuo.cumsum %20 {axis = 0 : i64, exclusive = true, reverse = false} : tensor<4xi64>
    %22 = ccuo.gather %13, %1 {axis = 0 : i64} : (tensor<4x4xi64>, tensor<i64>) -> tensor<4xi64>
    %23 = ccuo.reshape %21 : (tensor<4xi64>) -> tensor<4x1xi64>
    %24 = ccuo.reshape %22 : (tensor<4xi64>) -> tensor<4x1xi64>
    %25 = ccuo.concat %23, %24 {axis = 1 : i64} : (tensor<4x1xi64>, tensor<4x1xi64>) -> tensor<4x2xi64>
    %26 = ccuo.reshape %25 : (tensor<4x2xi64>) -> tensor<4x1x2xi64>
    %27 = ccuo.reshape %19 : (tensor<4x4xi64>) -> tensor<4x4x1xi64>
    %28 = ccuo.reshape %13 : (tensor<4x4xi64>) -> tensor<4x4x1xi64>
    %29 = ccuo.concat %27, %28 {axis = 2 : i64} : (tensor<4x4x1xi64>, tensor<4x4x1xi64>) -> tensor<4x4x2xi64>
    %30 = ccuo.reshape %29 : (tensor<4x4x2xi64>) -> tensor<4x4x1x2xi64>
    %31 = ccuo.gather %30, %1 {axis = 1 : i64} : (tensor<4x4x1x2xi64>, tensor<i64>) -> tensor<4x1x2xi64>
    %32 = ccuo.gather %21, %5 {axis = 0 : i64} : (tensor<4xi64>, tensor<2x2xi64>) -> tensor<2x2xi64>
    %33 = ccuo.sub %3, %32 : tensor<2x2xi64>
    %34 = ccuo.constant dense<0> : tensor<i64>
    %35 = ccuo.broadcast %34 : (tensor<i64>) -> tensor<2x2xi64>
    %36 = ccuo.compare %3, %35 {relation = "ge"} : (tensor<2x2xi64>, tensor<2x2xi64>) -> tensor<2x2xi1>
    %37 = ccuo.gather %13, %1 {axis = 0 : i64} : (tensor<4x4xi64>, tensor<i64>) -> tensor<4xi64>
    %38 = ccuo.gather %37, %5 {axis = 0 : i64} : (tensor<4xi64>, tensor<2x2xi64>) -> tensor<2x2xi64>
    %39 = ccuo.compare %33, %38 {relation = "lt"} : (tensor<2x2xi64>, tensor<2x2xi64>) -> tensor<2x2xi1>
    %40 = ccuo.bit_and %36, %39 : tensor<2x2xi1>
    %41 = ccuo.constant dense<1> : tensor<i64>
    %42 = ccuo.broadcast %41 : (tensor<i64>) -> tensor<2x2xi64>
    %43 = ccuo.div %5, %42 : tensor<2x2xi64>
    %44 = ccuo.constant dense<8> : tensor<i64>
    %45 = ccuo.broadcast %44 : (tensor<i64>) -> tensor<2x2xi64>
    %46 = ccuo.mul %43, %45 : tensor<2x2xi64>
    %47 = ccuo.gather %19, %1 {axis = 0 : i64} : (tensor<4x4xi64>, tensor<i64>) -> tensor<4xi64>
    %48 = ccuo.gather %47, %5 {axis = 0 : i64} : (tensor<4xi64>, tensor<2x2xi64>) -> tensor<2x2xi64>
    %49 = ccuo.add %46, %48 : tensor<2x2xi64>
    %50 = ccuo.add %49, %33 : tensor<2x2xi64>
    %51 = ccuo.gather %15, %1 {axis = 0 : i64} : (tensor<4x1xi64>, tensor<i64>) -> tensor<1xi64>
    %52 = ccuo.constant dense<-1> : tensor<i64>
    %53 = ccuo.broadcast %52 : (tensor<i64>) -> tensor<2x2xi64>
    %54 = ccuo.select %40, %50, %53 : (tensor<2x2xi1>, tensor<2x2xi64>, tensor<2x2xi64>) -> tensor<2x2xi64>
    %55 = ccuo.constant dense<-1> : tensor<i64>
    %56 = ccuo.broadcast %55 : (tensor<i64>) -> tensor<2x2xi64>
    %57 = ccuo.select %40, %3, %56 : (tensor<2x2xi1>, tensor<2x2xi64>, tensor<2x2xi64>) -> tensor<2x2xi64>
    func.return %26, %31, %51, %54, %57 : tensor<4x1x2xi64>, tensor<4x1x2xi64>, tensor<1xi64>, tensor<2x2xi64>, tensor<2x2xi64>
  }
  func.func private @experts(%0: tensor<1x8x8xf32>, %1: tensor<1x1xi64>, %2: tensor<1x8x8xf32>, %3: tensor<1x8x8xf32>, %4: tensor<1x8x8xf32>) -> tensor<1x8x8xf32> {
    %5 = ccuo.reshape %0 : (tensor<1x8x8xf32>) -> tensor<8x8xf32>
    %6 = ccuo.reshape %1 : (tensor<1x1xi64>) -> tensor<1xi64>
    %7 = ccuo.grouped_matmul %5, %2, %6 : (tensor<8x8xf32>, tensor<1x8x8xf32>, tensor<1xi64>) -> tensor<8x8xf32>
    %8 = ccuo.grouped_matmul %5, %3, %6 : (tensor<8x8xf32>, tensor<1x8x8xf32>, tensor<1xi64>) -> tensor<8x8xf32>
    %9 = ccuo.swiglu %7, %8 {alpha = 1.000000e+00 : f64} : tensor<8x8xf32>
    %10 = ccuo.grouped_matmul %9, %4, %6 : (tensor<8x8xf32>, tensor<1x8x8xf32>, tensor<1xi64>) -> tensor<8x8xf32>
    %11 = ccuo.reshape %10 : (tensor<8x8xf32>) -> tensor<1x8x8xf32>
    func.return %11 : tensor<1x8x8xf32>
  }
  func.func private @combine(%0: tensor<4x8xf32>, %1: tensor<2x2xi64>, %2: tensor<2x2xf32>) -> tensor<2x8xf32> {
    %3 = ccuo.reshape %0 : (tensor<4x8xf32>) -> tensor<1x4x8xf32>
    %4 = ccuo.reshape %1 : (tensor<2x2xi64>) -> tensor<1x2x2xi64>
    %5 = ccuo.reshape %2 : (tensor<2x2xf32>) -> tensor<1x2x2xf32>
    %6 = ccuo.moe_combine %3, %4, %5 : (tensor<1x4x8xf32>, tensor<1x2x2xi64>, tensor<1x2x2xf32>) -> tensor<1x2x8xf32>
    %7 = ccuo.reshape %6 : (tensor<1x2x8xf32>) -> tensor<2x8xf32>
    func.return %7 : tensor<2x8xf32>
  }
}
