builtin.module attributes {tegula.cluster = {devices = [{name = "a", kind = "npu2"}, {name = "b", kind = "npu2"}, {name = "c", kind = "npu1"}, {name = "d", kind = "cpu"}], links = [{bytes_per_second = 8.000000e+09 : f64, latency_seconds = 1.000000e-06 : f64, buffer_bytes = 16384 : i64}, {to = "d", bytes_per_second = 1.000000e+09 : f64}]}, tegula.target = "cpu", tegula.cpu = {vector_bytes = 16 : i64, vector_registers = 16 : i64, l2_bytes = 262144 : i64, l1_bytes = 32768 : i64, instruction_cache_bytes = 32768 : i64, cores = 4 : i64, name = "x86-64", architecture = "x86-64", system = "linux", features = "sse2"}} {
  func.func @main(%x: memref<1x8x8xf32>, %logits: memref<1x8x4xf32>, %w: memref<1x4x8x8xf32>) -> memref<1x8x8xf32> {
    %0 = task.view %logits : memref<1x8x4xf32> -> memref<2x4xf32>
    %1 = task.view %logits at 32 : memref<1x8x4xf32> -> memref<2x4xf32>
    %2 = task.view %logits at 64 : memref<1x8x4xf32> -> memref<2x4xf32>
    %3 = task.view %logits at 96 : memref<1x8x4xf32> -> memref<2x4xf32>
    %4 = task.alloc : memref<2x2xf32>
    %5 = task.alloc : memref<2x2xi64>
    task.launch @topk reads(%0 : memref<2x4xf32>) writes(%4, %5 : memref<2x2xf32>, memref<2x2xi64>) {tegula.device = "a"}
    %6 = task.alloc : memref<2x4xf32>
    task.launch @softmax reads(%0 : memref<2x4xf32>) writes(%6 : memref<2x4xf32>) {tegula.device = "a"}
    %7 = task.alloc : memref<2x2xf32>
    task.launch @gather_elements reads(%6, %5 : memref<2x4xf32>, memref<2x2xi64>) writes(%7 : memref<2x2xf32>) {tegula.device = "a"}
    %8 = task.alloc : memref<2x2xf32>
    %9 = task.alloc : memref<2x2xi64>
    task.launch @topk reads(%1 : memref<2x4xf32>) writes(%8, %9 : memref<2x2xf32>, memref<2x2xi64>) {tegula.device = "b"}
    %10 = task.alloc : memref<2x4xf32>
    task.launch @softmax reads(%1 : memref<2x4xf32>) writes(%10 : memref<2x4xf32>) {tegula.device = "b"}
    %11 = task.alloc : memref<2x2xf32>
    task.launch @gather_elements reads(%10, %9 : memref<2x4xf32>, memref<2x2xi64>) writes(%11 : memref<2x2xf32>) {tegula.device = "b"}
    %12 = task.alloc : memref<2x2xf32>
    %13 = task.alloc : memref<2x2xi64>
    task.launch @topk reads(%2 : memref<2x4xf32>) writes(%12, %13 : memref<2x2xf32>, memref<2x2xi64>) {tegula.device = "c"}
    %14 = task.alloc : memref<2x4xf32>
    task.launch @softmax reads(%2 : memref<2x4xf32>) writes(%14 : memref<2x4xf32>) {tegula.device = "c"}
    %15 = task.alloc : memref<2x2xf32>
    task.launch @gather_elements reads(%14, %13 : memref<2x4xf32>, memref<2x2xi64>) writes(%15 : memref<2x2xf32>) {tegula.device = "c"}
    %16 = task.alloc : memref<2x2xf32>
    %17 = task.alloc : memref<2x2xi64>
    task.launch @topk reads(%3 : memref<2x4xf32>) writes(%16, %17 : memref<2x2xf32>, memref<2x2xi64>) {tegula.device = "d"}
    %18 = task.alloc : memref<2x4xf32>
    task.launch @softmax reads(%3 : memref<2x4xf32>) writes(%18 : memref<2x4xf32>) {tegula.device = "d"}
    %19 = task.alloc : memref<2x2xf32>
    task.launch @gather_elements reads(%18, %17 : memref<2x4xf32>, memref<2x2xi64>) writes(%19 : memref<2x2xf32>) {tegula.device = "d"}
    %20 = task.view %x : memref<1x8x8xf32> -> memref<2x8xf32>
    %21 = task.view %x at 64 : memref<1x8x8xf32> -> memref<2x8xf32>
    %22 = task.view %x at 128 : memref<1x8x8xf32> -> memref<2x8xf32>
    %23 = task.view %x at 192 : memref<1x8x8xf32> -> memref<2x8xf32>
    %24 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %25 = task.alloc : memref<4x1xi64>
    task.launch @gather reads(%5, %24 : memref<2x2xi64>, memref<4xi64>) writes(%25 : memref<4x1xi64>) {tegula.device = "a"}
    %26 = task.alloc : memref<4x4xi64>
    task.launch @compare_cast reads(%25, %24 : memref<4x1xi64>, memref<4xi64>) writes(%26 : memref<4x4xi64>) {tegula.device = "a"}
    %27 = task.alloc : memref<4x4xi64>
    task.launch @cumsum reads(%26 : memref<4x4xi64>) writes(%27 : memref<4x4xi64>) {tegula.device = "a"}
    %28 = task.alloc : memref<1x4xi64>
    task.launch @reduce_minimum reads(%26 : memref<4x4xi64>) writes(%28 : memref<1x4xi64>) {tegula.device = "a"}
    %29 = task.alloc : memref<4xi64>
    task.launch @cumsum_1 reads(%28 : memref<1x4xi64>) writes(%29 : memref<4xi64>) {tegula.device = "a"}
    %30 = task.alloc : memref<4x1xi64>
    task.launch @gather_1 reads(%29, %25 : memref<4xi64>, memref<4x1xi64>) writes(%30 : memref<4x1xi64>) {tegula.device = "a"}
    %31 = task.alloc : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%27, %25, %30 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%31 : memref<4x1xi64>) {tegula.device = "a"}
    %32 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %33 = task.alloc : memref<5xi64>
    task.launch @scatter reads(%31, %32 : memref<4x1xi64>, memref<4x1xi64>) writes(%33 : memref<5xi64>) {tegula.device = "a"}
    %34 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %35 = task.alloc : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%33, %34, %20 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%35 : memref<4x8xf32>) {tegula.device = "a"}
    %36 = task.view %31 : memref<4x1xi64> -> memref<2x2xi64>
    %37 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %38 = task.alloc : memref<4x1xi64>
    task.launch @gather reads(%9, %37 : memref<2x2xi64>, memref<4xi64>) writes(%38 : memref<4x1xi64>) {tegula.device = "b"}
    %39 = task.alloc : memref<4x4xi64>
    task.launch @compare_cast reads(%38, %37 : memref<4x1xi64>, memref<4xi64>) writes(%39 : memref<4x4xi64>) {tegula.device = "b"}
    %40 = task.alloc : memref<4x4xi64>
    task.launch @cumsum reads(%39 : memref<4x4xi64>) writes(%40 : memref<4x4xi64>) {tegula.device = "b"}
    %41 = task.alloc : memref<1x4xi64>
    task.launch @reduce_minimum reads(%39 : memref<4x4xi64>) writes(%41 : memref<1x4xi64>) {tegula.device = "b"}
    %42 = task.alloc : memref<4xi64>
    task.launch @cumsum_1 reads(%41 : memref<1x4xi64>) writes(%42 : memref<4xi64>) {tegula.device = "b"}
    %43 = task.alloc : memref<4x1xi64>
    task.launch @gather_1 reads(%42, %38 : memref<4xi64>, memref<4x1xi64>) writes(%43 : memref<4x1xi64>) {tegula.device = "b"}
    %44 = task.alloc : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%40, %38, %43 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%44 : memref<4x1xi64>) {tegula.device = "b"}
    %45 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %46 = task.alloc : memref<5xi64>
    task.launch @scatter reads(%44, %45 : memref<4x1xi64>, memref<4x1xi64>) writes(%46 : memref<5xi64>) {tegula.device = "b"}
    %47 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %48 = task.alloc : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%46, %47, %21 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%48 : memref<4x8xf32>) {tegula.device = "b"}
    %49 = task.view %44 : memref<4x1xi64> -> memref<2x2xi64>
    %50 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %51 = task.alloc : memref<4x1xi64>
    task.launch @gather reads(%13, %50 : memref<2x2xi64>, memref<4xi64>) writes(%51 : memref<4x1xi64>) {tegula.device = "c"}
    %52 = task.alloc : memref<4x4xi64>
    task.launch @compare_cast reads(%51, %50 : memref<4x1xi64>, memref<4xi64>) writes(%52 : memref<4x4xi64>) {tegula.device = "c"}
    %53 = task.alloc : memref<4x4xi64>
    task.launch @cumsum reads(%52 : memref<4x4xi64>) writes(%53 : memref<4x4xi64>) {tegula.device = "c"}
    %54 = task.alloc : memref<1x4xi64>
    task.launch @reduce_minimum reads(%52 : memref<4x4xi64>) writes(%54 : memref<1x4xi64>) {tegula.device = "c"}
    %55 = task.alloc : memref<4xi64>
    task.launch @cumsum_1 reads(%54 : memref<1x4xi64>) writes(%55 : memref<4xi64>) {tegula.device = "c"}
    %56 = task.alloc : memref<4x1xi64>
    task.launch @gather_1 reads(%55, %51 : memref<4xi64>, memref<4x1xi64>) writes(%56 : memref<4x1xi64>) {tegula.device = "c"}
    %57 = task.alloc : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%53, %51, %56 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%57 : memref<4x1xi64>) {tegula.device = "c"}
    %58 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %59 = task.alloc : memref<5xi64>
    task.launch @scatter reads(%57, %58 : memref<4x1xi64>, memref<4x1xi64>) writes(%59 : memref<5xi64>) {tegula.device = "c"}
    %60 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %61 = task.alloc : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%59, %60, %22 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%61 : memref<4x8xf32>) {tegula.device = "c"}
    %62 = task.view %57 : memref<4x1xi64> -> memref<2x2xi64>
    %63 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %64 = task.alloc : memref<4x1xi64>
    task.launch @gather reads(%17, %63 : memref<2x2xi64>, memref<4xi64>) writes(%64 : memref<4x1xi64>) {tegula.device = "d"}
    %65 = task.alloc : memref<4x4xi64>
    task.launch @compare_cast reads(%64, %63 : memref<4x1xi64>, memref<4xi64>) writes(%65 : memref<4x4xi64>) {tegula.device = "d"}
    %66 = task.alloc : memref<4x4xi64>
    task.launch @cumsum reads(%65 : memref<4x4xi64>) writes(%66 : memref<4x4xi64>) {tegula.device = "d"}
    %67 = task.alloc : memref<1x4xi64>
    task.launch @reduce_minimum reads(%65 : memref<4x4xi64>) writes(%67 : memref<1x4xi64>) {tegula.device = "d"}
    %68 = task.alloc : memref<4xi64>
    task.launch @cumsum_1 reads(%67 : memref<1x4xi64>) writes(%68 : memref<4xi64>) {tegula.device = "d"}
    %69 = task.alloc : memref<4x1xi64>
    task.launch @gather_1 reads(%68, %64 : memref<4xi64>, memref<4x1xi64>) writes(%69 : memref<4x1xi64>) {tegula.device = "d"}
    %70 = task.alloc : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%66, %64, %69 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%70 : memref<4x1xi64>) {tegula.device = "d"}
    %71 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %72 = task.alloc : memref<5xi64>
    task.launch @scatter reads(%70, %71 : memref<4x1xi64>, memref<4x1xi64>) writes(%72 : memref<5xi64>) {tegula.device = "d"}
    %73 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %74 = task.alloc : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%72, %73, %23 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%74 : memref<4x8xf32>) {tegula.device = "d"}
    %75 = task.view %70 : memref<4x1xi64> -> memref<2x2xi64>
    %76 = task.constant dense<[[[0, 1]], [[0, 1]], [[0, 1]], [[0, 1]]]> : tensor<4x1x2xi64> : memref<4x1x2xi64>
    %77 = task.constant dense<[[[0, 1]], [[1, 1]], [[2, 1]], [[3, 1]]]> : tensor<4x1x2xi64> : memref<4x1x2xi64>
    %78 = task.alloc : memref<4x4xi64>
    %79 = task.alloc : memref<4x4xi64>
    %80 = task.alloc : memref<4x4xi64>
    %81 = task.alloc : memref<4x4xi64>
    task.launch @zero writes(%78 : memref<4x4xi64>) {tegula.device = "a"}
    task.launch @zero writes(%79 : memref<4x4xi64>) {tegula.device = "b"}
    task.launch @zero writes(%80 : memref<4x4xi64>) {tegula.device = "c"}
    task.launch @zero writes(%81 : memref<4x4xi64>) {tegula.device = "d"}
    task.exchange ["a", "b", "c", "d"](%28, %41, %54, %67, %76, %76, %76, %76, %77, %77, %77, %77, %78, %79, %80, %81) : memref<1x4xi64>, memref<1x4xi64>, memref<1x4xi64>, memref<1x4xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x4xi64>, memref<4x4xi64>, memref<4x4xi64>, memref<4x4xi64>
    %82 = task.constant dense<0> : tensor<i64> : memref<i64>
    %83 = task.constant dense<1> : tensor<i64> : memref<i64>
    %84 = task.constant dense<2> : tensor<i64> : memref<i64>
    %85 = task.constant dense<3> : tensor<i64> : memref<i64>
    %86 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %87 = task.alloc : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%78 : memref<4x4xi64>) writes(%87 : memref<4x4xi64>) {tegula.device = "a"}
    %88 = task.alloc : memref<4x4xi64>
    task.launch @sub_minimum reads(%87, %78 : memref<4x4xi64>, memref<4x4xi64>) writes(%88 : memref<4x4xi64>) {tegula.device = "a"}
    %89 = task.alloc : memref<4x1xi64>
    task.launch @reduce reads(%88 : memref<4x4xi64>) writes(%89 : memref<4x1xi64>) {tegula.device = "a"}
    %90 = task.alloc : memref<1x4xi64>
    task.launch @cumsum_2 reads(%89 : memref<4x1xi64>) writes(%90 : memref<1x4xi64>) {tegula.device = "a"}
    %91 = task.alloc : memref<4x4xi64>
    task.launch @add reads(%90, %87 : memref<1x4xi64>, memref<4x4xi64>) writes(%91 : memref<4x4xi64>) {tegula.device = "a"}
    %92 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%78, %82 : memref<4x4xi64>, memref<i64>) writes(%92 : memref<4xi64>) {tegula.device = "a"}
    %93 = task.alloc : memref<4xi64>
    task.launch @cumsum_3 reads(%92 : memref<4xi64>) writes(%93 : memref<4xi64>) {tegula.device = "a"}
    %94 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%88, %82 : memref<4x4xi64>, memref<i64>) writes(%94 : memref<4xi64>) {tegula.device = "a"}
    %95 = task.alloc : memref<4x1x2xi64>
    task.launch @concat reads(%93, %94 : memref<4xi64>, memref<4xi64>) writes(%95 : memref<4x1x2xi64>) {tegula.device = "a"}
    %96 = task.alloc : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%91, %88 : memref<4x4xi64>, memref<4x4xi64>) writes(%96 : memref<4x4x1x2xi64>) {tegula.device = "a"}
    %97 = task.alloc : memref<4x1x2xi64>
    task.launch @gather_3 reads(%96, %82 : memref<4x4x1x2xi64>, memref<i64>) writes(%97 : memref<4x1x2xi64>) {tegula.device = "a"}
    %98 = task.alloc : memref<1xi64>
    task.launch @gather_4 reads(%89, %82 : memref<4x1xi64>, memref<i64>) writes(%98 : memref<1xi64>) {tegula.device = "a"}
    %99 = task.alloc : memref<2x2xi64>
    %100 = task.alloc : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%36, %86, %5, %93, %94, %91, %82 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%99, %100 : memref<2x2xi64>, memref<2x2xi64>) {tegula.device = "a"}
    %101 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %102 = task.alloc : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%79 : memref<4x4xi64>) writes(%102 : memref<4x4xi64>) {tegula.device = "b"}
    %103 = task.alloc : memref<4x4xi64>
    task.launch @sub_minimum reads(%102, %79 : memref<4x4xi64>, memref<4x4xi64>) writes(%103 : memref<4x4xi64>) {tegula.device = "b"}
    %104 = task.alloc : memref<4x1xi64>
    task.launch @reduce reads(%103 : memref<4x4xi64>) writes(%104 : memref<4x1xi64>) {tegula.device = "b"}
    %105 = task.alloc : memref<1x4xi64>
    task.launch @cumsum_2 reads(%104 : memref<4x1xi64>) writes(%105 : memref<1x4xi64>) {tegula.device = "b"}
    %106 = task.alloc : memref<4x4xi64>
    task.launch @add reads(%105, %102 : memref<1x4xi64>, memref<4x4xi64>) writes(%106 : memref<4x4xi64>) {tegula.device = "b"}
    %107 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%79, %83 : memref<4x4xi64>, memref<i64>) writes(%107 : memref<4xi64>) {tegula.device = "b"}
    %108 = task.alloc : memref<4xi64>
    task.launch @cumsum_3 reads(%107 : memref<4xi64>) writes(%108 : memref<4xi64>) {tegula.device = "b"}
    %109 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%103, %83 : memref<4x4xi64>, memref<i64>) writes(%109 : memref<4xi64>) {tegula.device = "b"}
    %110 = task.alloc : memref<4x1x2xi64>
    task.launch @concat reads(%108, %109 : memref<4xi64>, memref<4xi64>) writes(%110 : memref<4x1x2xi64>) {tegula.device = "b"}
    %111 = task.alloc : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%106, %103 : memref<4x4xi64>, memref<4x4xi64>) writes(%111 : memref<4x4x1x2xi64>) {tegula.device = "b"}
    %112 = task.alloc : memref<4x1x2xi64>
    task.launch @gather_3 reads(%111, %83 : memref<4x4x1x2xi64>, memref<i64>) writes(%112 : memref<4x1x2xi64>) {tegula.device = "b"}
    %113 = task.alloc : memref<1xi64>
    task.launch @gather_4 reads(%104, %83 : memref<4x1xi64>, memref<i64>) writes(%113 : memref<1xi64>) {tegula.device = "b"}
    %114 = task.alloc : memref<2x2xi64>
    %115 = task.alloc : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%49, %101, %9, %108, %109, %106, %83 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%114, %115 : memref<2x2xi64>, memref<2x2xi64>) {tegula.device = "b"}
    %116 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %117 = task.alloc : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%80 : memref<4x4xi64>) writes(%117 : memref<4x4xi64>) {tegula.device = "c"}
    %118 = task.alloc : memref<4x4xi64>
    task.launch @sub_minimum reads(%117, %80 : memref<4x4xi64>, memref<4x4xi64>) writes(%118 : memref<4x4xi64>) {tegula.device = "c"}
    %119 = task.alloc : memref<4x1xi64>
    task.launch @reduce reads(%118 : memref<4x4xi64>) writes(%119 : memref<4x1xi64>) {tegula.device = "c"}
    %120 = task.alloc : memref<1x4xi64>
    task.launch @cumsum_2 reads(%119 : memref<4x1xi64>) writes(%120 : memref<1x4xi64>) {tegula.device = "c"}
    %121 = task.alloc : memref<4x4xi64>
    task.launch @add reads(%120, %117 : memref<1x4xi64>, memref<4x4xi64>) writes(%121 : memref<4x4xi64>) {tegula.device = "c"}
    %122 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%80, %84 : memref<4x4xi64>, memref<i64>) writes(%122 : memref<4xi64>) {tegula.device = "c"}
    %123 = task.alloc : memref<4xi64>
    task.launch @cumsum_3 reads(%122 : memref<4xi64>) writes(%123 : memref<4xi64>) {tegula.device = "c"}
    %124 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%118, %84 : memref<4x4xi64>, memref<i64>) writes(%124 : memref<4xi64>) {tegula.device = "c"}
    %125 = task.alloc : memref<4x1x2xi64>
    task.launch @concat reads(%123, %124 : memref<4xi64>, memref<4xi64>) writes(%125 : memref<4x1x2xi64>) {tegula.device = "c"}
    %126 = task.alloc : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%121, %118 : memref<4x4xi64>, memref<4x4xi64>) writes(%126 : memref<4x4x1x2xi64>) {tegula.device = "c"}
    %127 = task.alloc : memref<4x1x2xi64>
    task.launch @gather_3 reads(%126, %84 : memref<4x4x1x2xi64>, memref<i64>) writes(%127 : memref<4x1x2xi64>) {tegula.device = "c"}
    %128 = task.alloc : memref<1xi64>
    task.launch @gather_4 reads(%119, %84 : memref<4x1xi64>, memref<i64>) writes(%128 : memref<1xi64>) {tegula.device = "c"}
    %129 = task.alloc : memref<2x2xi64>
    %130 = task.alloc : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%62, %116, %13, %123, %124, %121, %84 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%129, %130 : memref<2x2xi64>, memref<2x2xi64>) {tegula.device = "c"}
    %131 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %132 = task.alloc : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%81 : memref<4x4xi64>) writes(%132 : memref<4x4xi64>) {tegula.device = "d"}
    %133 = task.alloc : memref<4x4xi64>
    task.launch @sub_minimum reads(%132, %81 : memref<4x4xi64>, memref<4x4xi64>) writes(%133 : memref<4x4xi64>) {tegula.device = "d"}
    %134 = task.alloc : memref<4x1xi64>
    task.launch @reduce reads(%133 : memref<4x4xi64>) writes(%134 : memref<4x1xi64>) {tegula.device = "d"}
    %135 = task.alloc : memref<1x4xi64>
    task.launch @cumsum_2 reads(%134 : memref<4x1xi64>) writes(%135 : memref<1x4xi64>) {tegula.device = "d"}
    %136 = task.alloc : memref<4x4xi64>
    task.launch @add reads(%135, %132 : memref<1x4xi64>, memref<4x4xi64>) writes(%136 : memref<4x4xi64>) {tegula.device = "d"}
    %137 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%81, %85 : memref<4x4xi64>, memref<i64>) writes(%137 : memref<4xi64>) {tegula.device = "d"}
    %138 = task.alloc : memref<4xi64>
    task.launch @cumsum_3 reads(%137 : memref<4xi64>) writes(%138 : memref<4xi64>) {tegula.device = "d"}
    %139 = task.alloc : memref<4xi64>
    task.launch @gather_2 reads(%133, %85 : memref<4x4xi64>, memref<i64>) writes(%139 : memref<4xi64>) {tegula.device = "d"}
    %140 = task.alloc : memref<4x1x2xi64>
    task.launch @concat reads(%138, %139 : memref<4xi64>, memref<4xi64>) writes(%140 : memref<4x1x2xi64>) {tegula.device = "d"}
    %141 = task.alloc : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%136, %133 : memref<4x4xi64>, memref<4x4xi64>) writes(%141 : memref<4x4x1x2xi64>) {tegula.device = "d"}
    %142 = task.alloc : memref<4x1x2xi64>
    task.launch @gather_3 reads(%141, %85 : memref<4x4x1x2xi64>, memref<i64>) writes(%142 : memref<4x1x2xi64>) {tegula.device = "d"}
    %143 = task.alloc : memref<1xi64>
    task.launch @gather_4 reads(%134, %85 : memref<4x1xi64>, memref<i64>) writes(%143 : memref<1xi64>) {tegula.device = "d"}
    %144 = task.alloc : memref<2x2xi64>
    %145 = task.alloc : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%75, %131, %17, %138, %139, %136, %85 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%144, %145 : memref<2x2xi64>, memref<2x2xi64>) {tegula.device = "d"}
    %146 = task.alloc : memref<8x8xf32>
    %147 = task.alloc : memref<8x8xf32>
    %148 = task.alloc : memref<8x8xf32>
    %149 = task.alloc : memref<8x8xf32>
    task.launch @zero_1 writes(%146 : memref<8x8xf32>) {tegula.device = "a"}
    task.launch @zero_1 writes(%147 : memref<8x8xf32>) {tegula.device = "b"}
    task.launch @zero_1 writes(%148 : memref<8x8xf32>) {tegula.device = "c"}
    task.launch @zero_1 writes(%149 : memref<8x8xf32>) {tegula.device = "d"}
    task.exchange ["a", "b", "c", "d"](%35, %48, %61, %74, %95, %110, %125, %140, %97, %112, %127, %142, %146, %147, %148, %149) : memref<4x8xf32>, memref<4x8xf32>, memref<4x8xf32>, memref<4x8xf32>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<8x8xf32>, memref<8x8xf32>, memref<8x8xf32>, memref<8x8xf32>
    %150 = task.view %146 : memref<8x8xf32> -> memref<1x8x8xf32>
    %151 = task.view %98 : memref<1xi64> -> memref<1x1xi64>
    %152 = task.view %w : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %153 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %154 = task.alloc : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%151, %153 : memref<1x1xi64>, memref<9xi64>) writes(%154 : memref<1xi64>) {tegula.device = "a"}
    %155 = task.alloc : memref<1xi64>
    task.launch @add_div reads(%154 : memref<1xi64>) writes(%155 : memref<1xi64>) {tegula.device = "a"}
    %156 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%154 : memref<1xi64>) writes(%156 : memref<1xi64>) {tegula.device = "a"}
    %157 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%155 : memref<1xi64>) writes(%157 : memref<1xi64>) {tegula.device = "a"}
    %158 = task.alloc : memref<1xi64>
    task.launch @mul_sub reads(%157, %156 : memref<1xi64>, memref<1xi64>) writes(%158 : memref<1xi64>) {tegula.device = "a"}
    %159 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %160 = task.alloc : memref<1xi64>
    %161 = task.alloc : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%157, %155 : memref<1xi64>, memref<1xi64>) writes(%160, %161 : memref<1xi64>, memref<1xi64>) {tegula.device = "a"}
    %162 = task.alloc : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%160, %158, %159 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%162 : memref<1x8xi64>) {tegula.device = "a"}
    %163 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_5 reads(%150, %162 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%163 : memref<1x8x8xf32>) {tegula.device = "a"}
    %164 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %165 = task.alloc : memref<8xi64>
    task.launch @add_compare_sub_select reads(%156, %154, %153, %164 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%165 : memref<8xi64>) {tegula.device = "a"}
    %166 = task.alloc : memref<8xi1>
    task.launch @compare reads(%165 : memref<8xi64>) writes(%166 : memref<8xi1>) {tegula.device = "a"}
    %167 = task.alloc : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%165, %158, %159, %166 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%167 : memref<8xi64>) {tegula.device = "a"}
    %168 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%163, %152, %161 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%168 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "a"}
    %169 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%163, %152, %161 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%169 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "a"}
    %170 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%166, %168, %167, %169, %162, %152, %161 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%170 : memref<1x8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "a"}
    %171 = task.view %147 : memref<8x8xf32> -> memref<1x8x8xf32>
    %172 = task.view %113 : memref<1xi64> -> memref<1x1xi64>
    %173 = task.view %w at 256 : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %174 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %175 = task.alloc : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%172, %174 : memref<1x1xi64>, memref<9xi64>) writes(%175 : memref<1xi64>) {tegula.device = "b"}
    %176 = task.alloc : memref<1xi64>
    task.launch @add_div reads(%175 : memref<1xi64>) writes(%176 : memref<1xi64>) {tegula.device = "b"}
    %177 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%175 : memref<1xi64>) writes(%177 : memref<1xi64>) {tegula.device = "b"}
    %178 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%176 : memref<1xi64>) writes(%178 : memref<1xi64>) {tegula.device = "b"}
    %179 = task.alloc : memref<1xi64>
    task.launch @mul_sub reads(%178, %177 : memref<1xi64>, memref<1xi64>) writes(%179 : memref<1xi64>) {tegula.device = "b"}
    %180 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %181 = task.alloc : memref<1xi64>
    %182 = task.alloc : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%178, %176 : memref<1xi64>, memref<1xi64>) writes(%181, %182 : memref<1xi64>, memref<1xi64>) {tegula.device = "b"}
    %183 = task.alloc : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%181, %179, %180 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%183 : memref<1x8xi64>) {tegula.device = "b"}
    %184 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_5 reads(%171, %183 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%184 : memref<1x8x8xf32>) {tegula.device = "b"}
    %185 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %186 = task.alloc : memref<8xi64>
    task.launch @add_compare_sub_select reads(%177, %175, %174, %185 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%186 : memref<8xi64>) {tegula.device = "b"}
    %187 = task.alloc : memref<8xi1>
    task.launch @compare reads(%186 : memref<8xi64>) writes(%187 : memref<8xi1>) {tegula.device = "b"}
    %188 = task.alloc : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%186, %179, %180, %187 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%188 : memref<8xi64>) {tegula.device = "b"}
    %189 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%184, %173, %182 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%189 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "b"}
    %190 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%184, %173, %182 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%190 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "b"}
    %191 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%187, %189, %188, %190, %183, %173, %182 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%191 : memref<1x8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "b"}
    %192 = task.view %148 : memref<8x8xf32> -> memref<1x8x8xf32>
    %193 = task.view %128 : memref<1xi64> -> memref<1x1xi64>
    %194 = task.view %w at 512 : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %195 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %196 = task.alloc : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%193, %195 : memref<1x1xi64>, memref<9xi64>) writes(%196 : memref<1xi64>) {tegula.device = "c"}
    %197 = task.alloc : memref<1xi64>
    task.launch @add_div reads(%196 : memref<1xi64>) writes(%197 : memref<1xi64>) {tegula.device = "c"}
    %198 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%196 : memref<1xi64>) writes(%198 : memref<1xi64>) {tegula.device = "c"}
    %199 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%197 : memref<1xi64>) writes(%199 : memref<1xi64>) {tegula.device = "c"}
    %200 = task.alloc : memref<1xi64>
    task.launch @mul_sub reads(%199, %198 : memref<1xi64>, memref<1xi64>) writes(%200 : memref<1xi64>) {tegula.device = "c"}
    %201 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %202 = task.alloc : memref<1xi64>
    %203 = task.alloc : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%199, %197 : memref<1xi64>, memref<1xi64>) writes(%202, %203 : memref<1xi64>, memref<1xi64>) {tegula.device = "c"}
    %204 = task.alloc : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%202, %200, %201 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%204 : memref<1x8xi64>) {tegula.device = "c"}
    %205 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_5 reads(%192, %204 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%205 : memref<1x8x8xf32>) {tegula.device = "c"}
    %206 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %207 = task.alloc : memref<8xi64>
    task.launch @add_compare_sub_select reads(%198, %196, %195, %206 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%207 : memref<8xi64>) {tegula.device = "c"}
    %208 = task.alloc : memref<8xi1>
    task.launch @compare reads(%207 : memref<8xi64>) writes(%208 : memref<8xi1>) {tegula.device = "c"}
    %209 = task.alloc : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%207, %200, %201, %208 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%209 : memref<8xi64>) {tegula.device = "c"}
    %210 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%205, %194, %203 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%210 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "c"}
    %211 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%205, %194, %203 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%211 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "c"}
    %212 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%208, %210, %209, %211, %204, %194, %203 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%212 : memref<1x8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "c"}
    %213 = task.view %149 : memref<8x8xf32> -> memref<1x8x8xf32>
    %214 = task.view %143 : memref<1xi64> -> memref<1x1xi64>
    %215 = task.view %w at 768 : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %216 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %217 = task.alloc : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%214, %216 : memref<1x1xi64>, memref<9xi64>) writes(%217 : memref<1xi64>) {tegula.device = "d"}
    %218 = task.alloc : memref<1xi64>
    task.launch @add_div reads(%217 : memref<1xi64>) writes(%218 : memref<1xi64>) {tegula.device = "d"}
    %219 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%217 : memref<1xi64>) writes(%219 : memref<1xi64>) {tegula.device = "d"}
    %220 = task.alloc : memref<1xi64>
    task.launch @cumsum_4 reads(%218 : memref<1xi64>) writes(%220 : memref<1xi64>) {tegula.device = "d"}
    %221 = task.alloc : memref<1xi64>
    task.launch @mul_sub reads(%220, %219 : memref<1xi64>, memref<1xi64>) writes(%221 : memref<1xi64>) {tegula.device = "d"}
    %222 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %223 = task.alloc : memref<1xi64>
    %224 = task.alloc : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%220, %218 : memref<1xi64>, memref<1xi64>) writes(%223, %224 : memref<1xi64>, memref<1xi64>) {tegula.device = "d"}
    %225 = task.alloc : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%223, %221, %222 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%225 : memref<1x8xi64>) {tegula.device = "d"}
    %226 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_5 reads(%213, %225 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%226 : memref<1x8x8xf32>) {tegula.device = "d"}
    %227 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %228 = task.alloc : memref<8xi64>
    task.launch @add_compare_sub_select reads(%219, %217, %216, %227 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%228 : memref<8xi64>) {tegula.device = "d"}
    %229 = task.alloc : memref<8xi1>
    task.launch @compare reads(%228 : memref<8xi64>) writes(%229 : memref<8xi1>) {tegula.device = "d"}
    %230 = task.alloc : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%228, %221, %222, %229 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%230 : memref<8xi64>) {tegula.device = "d"}
    %231 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%226, %215, %224 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%231 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "d"}
    %232 = task.alloc : memref<8x8xf32>
    task.launch @indexed_matmul reads(%226, %215, %224 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%232 : memref<8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "d"}
    %233 = task.alloc : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%229, %231, %230, %232, %225, %215, %224 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%233 : memref<1x8x8xf32>) {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "d"}
    %234 = task.view %170 : memref<1x8x8xf32> -> memref<8x8xf32>
    %235 = task.view %191 : memref<1x8x8xf32> -> memref<8x8xf32>
    %236 = task.view %212 : memref<1x8x8xf32> -> memref<8x8xf32>
    %237 = task.view %233 : memref<1x8x8xf32> -> memref<8x8xf32>
    %238 = task.alloc : memref<4x8xf32>
    %239 = task.alloc : memref<4x8xf32>
    %240 = task.alloc : memref<4x8xf32>
    %241 = task.alloc : memref<4x8xf32>
    task.launch @zero_2 writes(%238 : memref<4x8xf32>) {tegula.device = "a"}
    task.launch @zero_2 writes(%239 : memref<4x8xf32>) {tegula.device = "b"}
    task.launch @zero_2 writes(%240 : memref<4x8xf32>) {tegula.device = "c"}
    task.launch @zero_2 writes(%241 : memref<4x8xf32>) {tegula.device = "d"}
    task.exchange ["a", "b", "c", "d"](%234, %235, %236, %237, %97, %112, %127, %142, %95, %110, %125, %140, %238, %239, %240, %241) : memref<8x8xf32>, memref<8x8xf32>, memref<8x8xf32>, memref<8x8xf32>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x1x2xi64>, memref<4x8xf32>, memref<4x8xf32>, memref<4x8xf32>, memref<4x8xf32>
    %242 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %243 = task.alloc : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%100, %242, %238, %7 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%243 : memref<2x8xf32>) {tegula.device = "a"}
    %244 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %245 = task.alloc : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%115, %244, %239, %11 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%245 : memref<2x8xf32>) {tegula.device = "b"}
    %246 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %247 = task.alloc : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%130, %246, %240, %15 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%247 : memref<2x8xf32>) {tegula.device = "c"}
    %248 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %249 = task.alloc : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%145, %248, %241, %19 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%249 : memref<2x8xf32>) {tegula.device = "d"}
    %y = task.alloc : memref<1x8x8xf32>
    task.launch @concat_2 reads(%243, %245, %247, %249 : memref<2x8xf32>, memref<2x8xf32>, memref<2x8xf32>, memref<2x8xf32>) writes(%y : memref<1x8x8xf32>)
    func.return %y : memref<1x8x8xf32>
  }
  func.func private @topk(%in0: memref<2x4xf32>, %out0: memref<2x2xf32>, %out1: memref<2x2xi64>) attributes {task.operators = "topk", task.operations = 16 : i64, task.anchor = "topk"} {
    %0 = arith.constant 2147483647 : i32
    %1 = arith.constant 0 : i32
    %2 = arith.constant -1 : i32
    %3 = arith.constant 4 : i32
    tile.for %d0 to 2 {
      %keys = tile.buffer : memref<4xi32>
      %places = tile.buffer : memref<4xi32>
      %order = tile.buffer : memref<2xi32>
      tile.for %k to 4 {
        %4 = tile.load %in0[%d0, %k] : memref<2x4xf32>
        %5 = arith.bitcast %4 : f32 to i32
        %6 = arith.andi %5, %0 : i32
        %7 = arith.cmpf une, %4, %4 : f32
        %8 = arith.cmpi slt, %5, %1 : i32
        %9 = arith.subi %1, %6 : i32
        %10 = arith.select %8, %9, %6 : i32
        %11 = arith.select %7, %0, %10 : i32
        %12 = arith.xori %11, %2 : i32
        %13 = tile.apply [%k]
        %14 = arith.index_cast %13 : index to i64
        %15 = arith.trunci %14 : i64 to i32
        tile.store %12, %keys[%k] : memref<4xi32>
        tile.store %15, %places[%k] : memref<4xi32>
      }
      tile.for %rank to 2 {
        %least = tile.buffer : memref<i32>
        tile.store %0, %least[] : memref<i32>
        %first = tile.buffer : memref<i32>
        tile.store %0, %first[] : memref<i32>
        tile.for %k_1 to 4 {
          %16 = tile.load %keys[%k_1] : memref<4xi32>
          tile.store min %16, %least[] : memref<i32>
        }
        %17 = tile.load %least[] : memref<i32>
        tile.for %k_2 to 4 {
          %18 = tile.load %keys[%k_2] : memref<4xi32>
          %19 = arith.cmpi eq, %18, %17 : i32
          %20 = tile.load %places[%k_2] : memref<4xi32>
          %21 = arith.select %19, %20, %3 : i32
          tile.store min %21, %first[] : memref<i32>
        }
        %22 = tile.load %first[] : memref<i32>
        tile.store %22, %order[%rank] : memref<2xi32>
        %23 = arith.extsi %22 : i32 to i64
        %24 = tile.checked_index %23 in 4 : i64
        tile.store %0, %keys[%24] : memref<4xi32>
        tile.store %3, %places[%24] : memref<4xi32>
      }
      tile.for %rank_1 to 2 {
        %25 = tile.load %order[%rank_1] : memref<2xi32>
        %26 = arith.extsi %25 : i32 to i64
        %27 = tile.checked_index %26 in 4 : i64
        %28 = tile.load %in0[%d0, %27] : memref<2x4xf32>
        tile.store %28, %out0[%d0, %rank_1] : memref<2x2xf32>
        tile.store %26, %out1[%d0, %rank_1] : memref<2x2xi64>
      }
    }
    func.return
  }
  func.func private @softmax(%in0: memref<2x4xf32>, %out0: memref<2x4xf32>) attributes {task.operators = "softmax", task.operations = 40 : i64, task.anchor = "softmax"} {
    %0 = arith.constant 0xff800000 : f32
    %1 = arith.constant 0.000000e+00 : f32
    %2 = arith.constant 1.000000e+00 : f32
    tile.for %d0 to 2 {
      %row = tile.buffer : memref<4xf32>
      %peak = tile.buffer : memref<f32>
      tile.store %0, %peak[] : memref<f32>
      tile.for %k to 4 {
        %3 = tile.load %in0[%d0, %k] : memref<2x4xf32>
        tile.store max %3, %peak[] : memref<f32>
      }
      %4 = tile.load %peak[] : memref<f32>
      %total = tile.buffer : memref<f32>
      tile.store %1, %total[] : memref<f32>
      tile.for %k_1 to 4 {
        %5 = tile.load %in0[%d0, %k_1] : memref<2x4xf32>
        %6 = arith.subf %5, %4 : f32
        %7 = math.exp %6 fastmath<afn> : f32
        tile.store add %7, %total[] : memref<f32>
        tile.store %7, %row[%k_1] : memref<4xf32>
      }
      %8 = tile.load %total[] : memref<f32>
      %9 = arith.divf %2, %8 : f32
      tile.for %k_2 to 4 {
        %10 = tile.load %row[%k_2] : memref<4xf32>
        %11 = arith.mulf %10, %9 : f32
        tile.store %11, %out0[%d0, %k_2] : memref<2x4xf32>
      }
    }
    func.return
  }
  func.func private @gather_elements(%in0: memref<2x4xf32>, %in1: memref<2x2xi64>, %out0: memref<2x2xf32>) attributes {task.operators = "gather_elements", task.operations = 0 : i64, task.anchor = "gather_elements"} {
    tile.for %d0 to 2 {
      tile.for %d1 to 2 {
        %0 = tile.load %in1[%d0, %d1] : memref<2x2xi64>
        %1 = tile.checked_index %0 in 4 : i64
        %2 = tile.load %in0[%d0, %1] : memref<2x4xf32>
        tile.store %2, %out0[%d0, %d1] : memref<2x2xf32>
      }
    }
    func.return
  }
  func.func private @gather(%in0: memref<2x2xi64>, %in1: memref<4xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather"} {
    tile.for %i0 to 1 {
      tile.for %i1 to 2 {
        tile.for %i2 to 2 {
          %0 = tile.load %in0[%i0 * 2 + %i1, %i2] : memref<2x2xi64>
          %1 = tile.checked_index %0 in 4 : i64
          %2 = tile.load %in1[%1] : memref<4xi64>
          tile.store %2, %out0[%i0 * 4 + %i1 * 2 + %i2, 0] : memref<4x1xi64>
        }
      }
    }
    func.return
  }
  func.func private @compare_cast(%in0: memref<4x1xi64>, %in1: memref<4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "compare cast", task.operations = 32 : i64} {
    tile.for %d0 to 4 {
      tile.for %d1 to 4 {
        %0 = tile.load %in0[%d0, 0] : memref<4x1xi64>
        %1 = tile.load %in1[%d1] : memref<4xi64>
        %2 = arith.cmpi eq, %0, %1 : i64
        %3 = arith.extui %2 : i1 to i64
        tile.store %3, %out0[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @cumsum(%in0: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "cumsum", task.operations = 16 : i64, task.anchor = "cumsum"} {
    %0 = arith.constant 0 : i64
    tile.for %d0 to 4 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k to 4 {
        %1 = tile.load %total[] : memref<i64>
        %2 = tile.load %in0[%k, %d0] : memref<4x4xi64>
        %3 = arith.addi %1, %2 : i64
        tile.store %3, %total[] : memref<i64>
        tile.store %1, %out0[%k, %d0] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @reduce_minimum(%in0: memref<4x4xi64>, %out0: memref<1x4xi64>) attributes {task.operators = "reduce minimum", task.operations = 20 : i64, task.anchor = "reduce"} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 4 : i64
    tile.for %d0 to 4 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k0 to 4 {
        %2 = tile.load %in0[%k0, %d0] : memref<4x4xi64>
        tile.store add %2, %total[] : memref<i64>
      }
      %3 = tile.load %total[] : memref<i64>
      %4 = arith.minsi %3, %1 : i64
      tile.store %4, %out0[0, %d0] : memref<1x4xi64>
    }
    func.return
  }
  func.func private @cumsum_1(%in0: memref<1x4xi64>, %out0: memref<4xi64>) attributes {task.operators = "cumsum", task.operations = 4 : i64, task.anchor = "cumsum"} {
    %0 = arith.constant 0 : i64
    tile.for %d0 to 1 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k to 4 {
        %1 = tile.load %total[] : memref<i64>
        %2 = tile.load %in0[%d0, %k] : memref<1x4xi64>
        %3 = arith.addi %1, %2 : i64
        tile.store %3, %total[] : memref<i64>
        tile.store %1, %out0[%d0 * 4 + %k] : memref<4xi64>
      }
    }
    func.return
  }
  func.func private @gather_1(%in0: memref<4xi64>, %in1: memref<4x1xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather"} {
    tile.for %i0 to 4 {
      tile.for %i1 to 1 {
        %0 = tile.load %in1[%i0, %i1] : memref<4x1xi64>
        %1 = tile.checked_index %0 in 4 : i64
        %2 = tile.load %in0[%1] : memref<4xi64>
        tile.store %2, %out0[%i0, %i1] : memref<4x1xi64>
      }
    }
    func.return
  }
  func.func private @gather_elements_compare_add_select(%in0: memref<4x4xi64>, %in1: memref<4x1xi64>, %in2: memref<4x1xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "gather_elements compare add select", task.operations = 12 : i64, task.anchor = "gather_elements"} {
    %0 = arith.constant 4 : i64
    %1 = arith.constant -1 : i64
    tile.for %d0 to 4 {
      tile.for %d1 to 1 {
        %2 = tile.load %in1[%d0, %d1] : memref<4x1xi64>
        %3 = tile.checked_index %2 in 4 : i64
        %4 = tile.load %in0[%d0, %3] : memref<4x4xi64>
        %5 = arith.cmpi slt, %4, %0 : i64
        %6 = tile.load %in2[%d0, %d1] : memref<4x1xi64>
        %7 = arith.addi %6, %4 : i64
        %8 = arith.select %5, %7, %1 : i64
        tile.store %8, %out0[%d0, %d1] : memref<4x1xi64>
      }
    }
    func.return
  }
  func.func private @scatter(%in0: memref<4x1xi64>, %in1: memref<4x1xi64>, %out0: memref<5xi64>) attributes {task.operators = "scatter", task.operations = 0 : i64, task.anchor = "scatter"} {
    %0 = arith.constant -1 : i64
    tile.for %d0 to 5 {
      tile.store %0, %out0[%d0] : memref<5xi64>
    }
    tile.for %i0 to 4 {
      tile.for %i1 to 1 {
        %1 = tile.load %in0[%i0, %i1] : memref<4x1xi64>
        %2 = tile.checked_index %1 in 5 : i64
        %3 = tile.load %in1[%i0, %i1] : memref<4x1xi64>
        tile.store %3, %out0[%2] : memref<5xi64>
      }
    }
    func.return
  }
  func.func private @compare_maximum_gather_gather(%in0: memref<5xi64>, %in1: memref<2xi64>, %in2: memref<2x8xf32>, %out0: memref<4x8xf32>) attributes {task.operators = "compare maximum gather gather select", task.operations = 40 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 0.000000e+00 : f32
    %compare = tile.buffer : memref<1x4x1xi1>
    tile.for %compare.d0 to 1 {
      tile.for %compare.d1 to 4 {
        tile.for %compare.d2 to 1 {
          %2 = tile.load %in0[%compare.d0 * 4 + %compare.d1 + %compare.d2] : memref<5xi64>
          %3 = arith.cmpi sge, %2, %0 : i64
          tile.store %3, %compare[%compare.d0, %compare.d1, %compare.d2] : memref<1x4x1xi1>
        }
      }
    }
    %gather = tile.buffer : memref<1x4xi64>
    tile.for %gather.i0 to 1 {
      tile.for %gather.i1 to 4 {
        %4 = tile.load %in0[%gather.i0 * 4 + %gather.i1] : memref<5xi64>
        %5 = arith.maxsi %4, %0 : i64
        %6 = tile.checked_index %5 in 2 : i64
        %7 = tile.load %in1[%6] : memref<2xi64>
        tile.store %7, %gather[%gather.i0, %gather.i1] : memref<1x4xi64>
      }
    }
    tile.for %i0 to 1 {
      tile.for %i1 to 4 {
        %8 = tile.load %gather[%i0, %i1] : memref<1x4xi64>
        %9 = tile.checked_index %8 in 2 : i64
        tile.for %j0 to 8 {
          %10 = tile.load %in2[%9, %j0] : memref<2x8xf32>
          %11 = tile.load %compare[0, %i1, 0] : memref<1x4x1xi1>
          %12 = arith.select %11, %10, %1 : f32
          tile.store %12, %out0[%i0 * 4 + %i1, %j0] : memref<4x8xf32>
        }
      }
    }
    func.return
  }
  func.func private @cumsum_minimum(%in0: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "cumsum minimum", task.operations = 32 : i64, task.anchor = "cumsum"} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 8 : i64
    tile.for %d0 to 4 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k to 4 {
        %2 = tile.load %total[] : memref<i64>
        %3 = tile.load %in0[%k, %d0] : memref<4x4xi64>
        %4 = arith.addi %2, %3 : i64
        tile.store %4, %total[] : memref<i64>
        %5 = arith.minsi %2, %1 : i64
        tile.store %5, %out0[%k, %d0] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @sub_minimum(%in0: memref<4x4xi64>, %in1: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "sub minimum", task.operations = 32 : i64} {
    %0 = arith.constant 8 : i64
    tile.for %d0 to 4 {
      tile.for %d1 to 4 {
        %1 = tile.load %in0[%d0, %d1] : memref<4x4xi64>
        %2 = arith.subi %0, %1 : i64
        %3 = tile.load %in1[%d0, %d1] : memref<4x4xi64>
        %4 = arith.minsi %2, %3 : i64
        tile.store %4, %out0[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @reduce(%in0: memref<4x4xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "reduce", task.operations = 16 : i64, task.anchor = "reduce"} {
    %0 = arith.constant 0 : i64
    tile.for %d0 to 4 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k0 to 4 {
        %1 = tile.load %in0[%k0, %d0] : memref<4x4xi64>
        tile.store add %1, %total[] : memref<i64>
      }
      %2 = tile.load %total[] : memref<i64>
      tile.store %2, %out0[%d0, 0] : memref<4x1xi64>
    }
    func.return
  }
  func.func private @cumsum_2(%in0: memref<4x1xi64>, %out0: memref<1x4xi64>) attributes {task.operators = "cumsum", task.operations = 4 : i64, task.anchor = "cumsum"} {
    %0 = arith.constant 0 : i64
    tile.for %d0 to 4 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k to 1 {
        %1 = tile.load %total[] : memref<i64>
        %2 = tile.load %in0[%d0, %k] : memref<4x1xi64>
        %3 = arith.addi %1, %2 : i64
        tile.store %3, %total[] : memref<i64>
        tile.store %1, %out0[0, %d0 + %k] : memref<1x4xi64>
      }
    }
    func.return
  }
  func.func private @add(%in0: memref<1x4xi64>, %in1: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "add", task.operations = 16 : i64} {
    tile.for %d0 to 4 {
      tile.for %d1 to 4 {
        %0 = tile.load %in0[0, %d1] : memref<1x4xi64>
        %1 = tile.load %in1[%d0, %d1] : memref<4x4xi64>
        %2 = arith.addi %0, %1 : i64
        tile.store %2, %out0[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @gather_2(%in0: memref<4x4xi64>, %in1: memref<i64>, %out0: memref<4xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather"} {
    %0 = tile.load %in1[] : memref<i64>
    %1 = tile.checked_index %0 in 4 : i64
    tile.for %j0 to 4 {
      %2 = tile.load %in0[%1, %j0] : memref<4x4xi64>
      tile.store %2, %out0[%j0] : memref<4xi64>
    }
    func.return
  }
  func.func private @cumsum_3(%in0: memref<4xi64>, %out0: memref<4xi64>) attributes {task.operators = "cumsum", task.operations = 4 : i64, task.anchor = "cumsum"} {
    %0 = arith.constant 0 : i64
    %total = tile.buffer : memref<i64>
    tile.store %0, %total[] : memref<i64>
    tile.for %k to 4 {
      %1 = tile.load %total[] : memref<i64>
      %2 = tile.load %in0[%k] : memref<4xi64>
      %3 = arith.addi %1, %2 : i64
      tile.store %3, %total[] : memref<i64>
      tile.store %1, %out0[%k] : memref<4xi64>
    }
    func.return
  }
  func.func private @concat(%in0: memref<4xi64>, %in1: memref<4xi64>, %out0: memref<4x1x2xi64>) attributes {task.operators = "concat", task.operations = 0 : i64, task.anchor = "concat"} {
    tile.for %d0 to 4 {
      tile.for %d1 to 1 {
        %0 = tile.load %in0[%d0 + %d1] : memref<4xi64>
        tile.store %0, %out0[%d0, 0, %d1] : memref<4x1x2xi64>
      }
      tile.for %d1_1 to 1 {
        %1 = tile.load %in1[%d0 + %d1_1] : memref<4xi64>
        tile.store %1, %out0[%d0, 0, %d1_1 + 1] : memref<4x1x2xi64>
      }
    }
    func.return
  }
  func.func private @concat_1(%in0: memref<4x4xi64>, %in1: memref<4x4xi64>, %out0: memref<4x4x1x2xi64>) attributes {task.operators = "concat", task.operations = 0 : i64, task.anchor = "concat"} {
    tile.for %d0 to 4 {
      tile.for %d1 to 4 {
        tile.for %d2 to 1 {
          %0 = tile.load %in0[%d0, %d1 + %d2] : memref<4x4xi64>
          tile.store %0, %out0[%d0, %d1, 0, %d2] : memref<4x4x1x2xi64>
        }
        tile.for %d2_1 to 1 {
          %1 = tile.load %in1[%d0, %d1 + %d2_1] : memref<4x4xi64>
          tile.store %1, %out0[%d0, %d1, 0, %d2_1 + 1] : memref<4x4x1x2xi64>
        }
      }
    }
    func.return
  }
  func.func private @gather_3(%in0: memref<4x4x1x2xi64>, %in1: memref<i64>, %out0: memref<4x1x2xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather"} {
    tile.for %d0 to 4 {
      %0 = tile.load %in1[] : memref<i64>
      %1 = tile.checked_index %0 in 4 : i64
      tile.for %j0 to 1 {
        tile.for %j1 to 2 {
          %2 = tile.load %in0[%d0, %1, %j0, %j1] : memref<4x4x1x2xi64>
          tile.store %2, %out0[%d0, %j0, %j1] : memref<4x1x2xi64>
        }
      }
    }
    func.return
  }
  func.func private @gather_4(%in0: memref<4x1xi64>, %in1: memref<i64>, %out0: memref<1xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather"} {
    %0 = tile.load %in1[] : memref<i64>
    %1 = tile.checked_index %0 in 4 : i64
    tile.for %j0 to 1 {
      %2 = tile.load %in0[%1, %j0] : memref<4x1xi64>
      tile.store %2, %out0[%j0] : memref<1xi64>
    }
    func.return
  }
  func.func private @compare_gather_gather_sub(%in0: memref<2x2xi64>, %in1: memref<4xi64>, %in2: memref<2x2xi64>, %in3: memref<4xi64>, %in4: memref<4xi64>, %in5: memref<4x4xi64>, %in6: memref<i64>, %out0: memref<2x2xi64>, %out1: memref<2x2xi64>) attributes {task.operators = "compare gather gather sub gather compare bit_and mul gather gather add add select select", task.operations = 36 : i64} {
    %0 = arith.constant 8 : i64
    %1 = arith.constant 0 : i64
    %2 = arith.constant -1 : i64
    %gather = tile.buffer : memref<2x2xi64>
    tile.for %gather.i0 to 2 {
      tile.for %gather.i1 to 2 {
        %3 = tile.load %in2[%gather.i0, %gather.i1] : memref<2x2xi64>
        %4 = tile.checked_index %3 in 4 : i64
        %5 = tile.load %in1[%4] : memref<4xi64>
        tile.store %5, %gather[%gather.i0, %gather.i1] : memref<2x2xi64>
      }
    }
    %gather1 = tile.buffer : memref<2x2xi64>
    tile.for %gather1.i0 to 2 {
      tile.for %gather1.i1 to 2 {
        %6 = tile.load %gather[%gather1.i0, %gather1.i1] : memref<2x2xi64>
        %7 = tile.checked_index %6 in 4 : i64
        %8 = tile.load %in4[%7] : memref<4xi64>
        tile.store %8, %gather1[%gather1.i0, %gather1.i1] : memref<2x2xi64>
      }
    }
    %gather2 = tile.buffer : memref<4xi64>
    %9 = tile.load %in6[] : memref<i64>
    %10 = tile.checked_index %9 in 4 : i64
    tile.for %gather2.j0 to 4 {
      %11 = tile.load %in5[%10, %gather2.j0] : memref<4x4xi64>
      tile.store %11, %gather2[%gather2.j0] : memref<4xi64>
    }
    %gather3 = tile.buffer : memref<2x2xi64>
    tile.for %i0 to 2 {
      tile.for %i1 to 2 {
        %12 = tile.load %gather[%i0, %i1] : memref<2x2xi64>
        %13 = tile.checked_index %12 in 4 : i64
        %14 = tile.load %gather2[%13] : memref<4xi64>
        %15 = arith.muli %12, %0 : i64
        %16 = arith.addi %15, %14 : i64
        tile.store %16, %gather3[%i0, %i1] : memref<2x2xi64>
      }
    }
    tile.for %gather4.i0 to 2 {
      tile.for %gather4.i1 to 2 {
        %17 = tile.load %gather[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %18 = tile.checked_index %17 in 4 : i64
        %19 = tile.load %in3[%18] : memref<4xi64>
        %20 = tile.load %in0[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %21 = arith.subi %20, %19 : i64
        %22 = tile.load %gather1[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %23 = arith.cmpi slt, %21, %22 : i64
        %24 = arith.cmpi sge, %20, %1 : i64
        %25 = arith.andi %24, %23 : i1
        %26 = tile.load %gather3[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %27 = arith.addi %26, %21 : i64
        %28 = arith.select %25, %27, %2 : i64
        %29 = arith.select %25, %20, %2 : i64
        tile.store %28, %out0[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        tile.store %29, %out1[%gather4.i0, %gather4.i1] : memref<2x2xi64>
      }
    }
    func.return
  }
  func.func private @compare_sub_select_gather(%in0: memref<1x1xi64>, %in1: memref<9xi64>, %out0: memref<1xi64>) attributes {task.operators = "compare sub select gather", task.operations = 3 : i64, task.anchor = "gather"} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 9 : i64
    %select = tile.buffer : memref<1xi64>
    tile.for %select.d0 to 1 {
      %2 = tile.load %in0[0, %select.d0] : memref<1x1xi64>
      %3 = arith.cmpi slt, %2, %0 : i64
      %4 = arith.subi %2, %1 : i64
      %5 = arith.select %3, %4, %2 : i64
      tile.store %5, %select[%select.d0] : memref<1xi64>
    }
    tile.for %i0 to 1 {
      %6 = tile.load %select[%i0] : memref<1xi64>
      %7 = tile.checked_index %6 in 9 : i64
      %8 = tile.load %in1[%7] : memref<9xi64>
      tile.store %8, %out0[%i0] : memref<1xi64>
    }
    func.return
  }
  func.func private @add_div(%in0: memref<1xi64>, %out0: memref<1xi64>) attributes {task.operators = "add div", task.operations = 2 : i64} {
    %0 = arith.constant 7 : i64
    %1 = arith.constant 8 : i64
    tile.for %d0 to 1 {
      %2 = tile.load %in0[%d0] : memref<1xi64>
      %3 = arith.addi %2, %0 : i64
      %4 = arith.divsi %3, %1 : i64
      tile.store %4, %out0[%d0] : memref<1xi64>
    }
    func.return
  }
  func.func private @cumsum_4(%in0: memref<1xi64>, %out0: memref<1xi64>) attributes {task.operators = "cumsum", task.operations = 1 : i64, task.anchor = "cumsum"} {
    %0 = arith.constant 0 : i64
    %total = tile.buffer : memref<i64>
    tile.store %0, %total[] : memref<i64>
    tile.for %k to 1 {
      %1 = tile.load %total[] : memref<i64>
      %2 = tile.load %in0[%k] : memref<1xi64>
      %3 = arith.addi %1, %2 : i64
      tile.store %3, %total[] : memref<i64>
      tile.store %1, %out0[%k] : memref<1xi64>
    }
    func.return
  }
  func.func private @mul_sub(%in0: memref<1xi64>, %in1: memref<1xi64>, %out0: memref<1xi64>) attributes {task.operators = "mul sub", task.operations = 2 : i64} {
    %0 = arith.constant 8 : i64
    tile.for %d0 to 1 {
      %1 = tile.load %in0[%d0] : memref<1xi64>
      %2 = arith.muli %1, %0 : i64
      %3 = tile.load %in1[%d0] : memref<1xi64>
      %4 = arith.subi %2, %3 : i64
      tile.store %4, %out0[%d0] : memref<1xi64>
    }
    func.return
  }
  func.func private @add_compare_cast_reduce(%in0: memref<1xi64>, %in1: memref<1xi64>, %out0: memref<1xi64>, %out1: memref<1xi64>) attributes {task.operators = "add compare cast reduce compare select", task.operations = 6 : i64, task.anchor = "reduce"} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 1 : i64
    %2 = arith.constant -1 : i64
    tile.for %d0 to 1 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k0 to 1 {
        %3 = tile.load %in0[0] : memref<1xi64>
        %4 = tile.load %in1[0] : memref<1xi64>
        %5 = arith.addi %3, %4 : i64
        %6 = arith.cmpi sle, %5, %0 : i64
        %7 = arith.extui %6 : i1 to i64
        tile.store add %7, %total[] : memref<i64>
      }
      %8 = tile.load %total[] : memref<i64>
      %9 = arith.cmpi slt, %8, %1 : i64
      %10 = arith.select %9, %8, %2 : i64
      tile.store %8, %out0[%d0] : memref<1xi64>
      tile.store %10, %out1[%d0] : memref<1xi64>
    }
    func.return
  }
  func.func private @minimum_gather_sub_add(%in0: memref<1xi64>, %in1: memref<1xi64>, %in2: memref<8xi64>, %out0: memref<1x8xi64>) attributes {task.operators = "minimum gather sub add minimum", task.operations = 18 : i64, task.anchor = "gather"} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 7 : i64
    %gather = tile.buffer : memref<1x1xi64>
    tile.for %i0 to 1 {
      %2 = tile.load %in0[%i0] : memref<1xi64>
      %3 = arith.minsi %2, %0 : i64
      %4 = tile.checked_index %3 in 1 : i64
      %5 = tile.load %in1[%4] : memref<1xi64>
      %6 = arith.subi %0, %5 : i64
      tile.store %6, %gather[0, %i0] : memref<1x1xi64>
    }
    tile.for %minimum.d0 to 1 {
      tile.for %minimum.d1 to 8 {
        %7 = tile.load %gather[0, 0] : memref<1x1xi64>
        %8 = tile.load %in2[%minimum.d1] : memref<8xi64>
        %9 = arith.addi %7, %8 : i64
        %10 = arith.minsi %9, %1 : i64
        tile.store %10, %out0[%minimum.d0, %minimum.d1] : memref<1x8xi64>
      }
    }
    func.return
  }
  func.func private @gather_5(%in0: memref<1x8x8xf32>, %in1: memref<1x8xi64>, %out0: memref<1x8x8xf32>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather"} {
    tile.for %i0 to 1 {
      tile.for %i1 to 8 {
        %0 = tile.load %in1[%i0, %i1] : memref<1x8xi64>
        %1 = tile.checked_index %0 in 8 : i64
        tile.for %j0 to 8 {
          %2 = tile.load %in0[0, %1, %j0] : memref<1x8x8xf32>
          tile.store %2, %out0[%i0, %i1, %j0] : memref<1x8x8xf32>
        }
      }
    }
    func.return
  }
  func.func private @add_compare_sub_select(%in0: memref<1xi64>, %in1: memref<1xi64>, %in2: memref<9xi64>, %in3: memref<8x1xi64>, %out0: memref<8xi64>) attributes {task.operators = "add compare sub select gather compare cast reduce", task.operations = 28 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 9 : i64
    %select = tile.buffer : memref<1xi64>
    tile.for %select.d0 to 1 {
      %2 = tile.load %in0[%select.d0] : memref<1xi64>
      %3 = tile.load %in1[%select.d0] : memref<1xi64>
      %4 = arith.addi %2, %3 : i64
      %5 = arith.cmpi slt, %4, %0 : i64
      %6 = arith.subi %4, %1 : i64
      %7 = arith.select %5, %6, %4 : i64
      tile.store %7, %select[%select.d0] : memref<1xi64>
    }
    %gather = tile.buffer : memref<1xi64>
    tile.for %gather.i0 to 1 {
      %8 = tile.load %select[%gather.i0] : memref<1xi64>
      %9 = tile.checked_index %8 in 9 : i64
      %10 = tile.load %in2[%9] : memref<9xi64>
      tile.store %10, %gather[%gather.i0] : memref<1xi64>
    }
    tile.for %d0 to 8 {
      %total = tile.buffer : memref<i64>
      tile.store %0, %total[] : memref<i64>
      tile.for %k0 to 1 {
        %11 = tile.load %gather[0] : memref<1xi64>
        %12 = tile.load %in3[%d0, %k0] : memref<8x1xi64>
        %13 = arith.cmpi sle, %11, %12 : i64
        %14 = arith.extui %13 : i1 to i64
        tile.store add %14, %total[] : memref<i64>
      }
      %15 = tile.load %total[] : memref<i64>
      tile.store %15, %out0[%d0] : memref<8xi64>
    }
    func.return
  }
  func.func private @compare(%in0: memref<8xi64>, %out0: memref<8xi1>) attributes {task.operators = "compare", task.operations = 8 : i64} {
    %0 = arith.constant 1 : i64
    tile.for %d0 to 8 {
      %1 = tile.load %in0[%d0] : memref<8xi64>
      %2 = arith.cmpi slt, %1, %0 : i64
      tile.store %2, %out0[%d0] : memref<8xi1>
    }
    func.return
  }
  func.func private @minimum_gather_add_select(%in0: memref<8xi64>, %in1: memref<1xi64>, %in2: memref<8xi64>, %in3: memref<8xi1>, %out0: memref<8xi64>) attributes {task.operators = "minimum gather add select", task.operations = 24 : i64, task.anchor = "gather"} {
    %0 = arith.constant 0 : i64
    tile.for %i0 to 8 {
      %1 = tile.load %in0[%i0] : memref<8xi64>
      %2 = arith.minsi %1, %0 : i64
      %3 = tile.checked_index %2 in 1 : i64
      %4 = tile.load %in1[%3] : memref<1xi64>
      %5 = tile.load %in2[%i0] : memref<8xi64>
      %6 = arith.addi %5, %4 : i64
      %7 = tile.load %in3[%i0] : memref<8xi1>
      %8 = arith.select %7, %6, %0 : i64
      tile.store %8, %out0[%i0] : memref<8xi64>
    }
    func.return
  }
  func.func private @indexed_matmul(%in0: memref<1x8x8xf32>, %in1: memref<1x8x8xf32>, %in2: memref<1xi64>, %out0: memref<8x8xf32>) attributes {task.operators = "indexed_matmul", task.operations = 1024 : i64, task.anchor = "indexed_matmul"} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 0.000000e+00 : f32
    tile.for %t to 1 {
      %2 = tile.load %in2[%t] : memref<1xi64>
      %3 = arith.maxsi %2, %0 : i64
      %4 = tile.checked_index %3 in 1 : i64
      %5 = arith.cmpi sge, %2, %0 : i64
      %6 = arith.extui %5 : i1 to i64
      %7 = tile.checked_index %6 in 2 : i64
      tile.for %used to 1 where %used - %7 < 0 {
        tile.for %i to 8 {
          tile.for %j to 8 {
            %total = tile.buffer : memref<f32>
            tile.store %1, %total[] : memref<f32>
            tile.for %k to 8 {
              %8 = tile.load %in0[%t, %i, %k] : memref<1x8x8xf32>
              %9 = tile.load %in1[%4, %k, %j] : memref<1x8x8xf32>
              %10 = arith.mulf %8, %9 : f32
              tile.store add %10, %total[] : memref<f32>
            }
            %11 = tile.load %total[] : memref<f32>
            tile.store %11, %out0[%t * 8 + %i, %j] : memref<8x8xf32>
          }
        }
      }
      tile.for %unused to 1 where %unused + %7 < 1 {
        tile.for %row to 8 {
          tile.for %column to 8 {
            tile.store %1, %out0[%t * 8 + %row, %column] : memref<8x8xf32>
          }
        }
      }
    }
    func.return
  }
  func.func private @gather_select_silu_indexed_matmul(%in0: memref<8xi1>, %in1: memref<8x8xf32>, %in2: memref<8xi64>, %in3: memref<8x8xf32>, %in4: memref<1x8xi64>, %in5: memref<1x8x8xf32>, %in6: memref<1xi64>, %out0: memref<1x8x8xf32>) attributes {task.operators = "gather select silu gather select mul gather indexed_matmul gather select", task.operations = 1344 : i64, task.anchor = "indexed_matmul"} {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = arith.constant -1.000000e+00 : f32
    %2 = arith.constant 1.000000e+00 : f32
    %3 = arith.constant 0 : i64
    %gather = tile.buffer : memref<8x8xf32>
    tile.for %gather.i0 to 8 {
      %4 = tile.load %in2[%gather.i0] : memref<8xi64>
      %5 = tile.checked_index %4 in 8 : i64
      tile.for %gather.j0 to 8 {
        %6 = tile.load %in3[%5, %gather.j0] : memref<8x8xf32>
        %7 = tile.load %in0[%gather.i0] : memref<8xi1>
        %8 = arith.select %7, %6, %0 : f32
        tile.store %8, %gather[%gather.i0, %gather.j0] : memref<8x8xf32>
      }
    }
    %gather1 = tile.buffer : memref<8x8xf32>
    tile.for %gather1.i0 to 8 {
      %9 = tile.load %in2[%gather1.i0] : memref<8xi64>
      %10 = tile.checked_index %9 in 8 : i64
      tile.for %gather1.j0 to 8 {
        %11 = tile.load %in1[%10, %gather1.j0] : memref<8x8xf32>
        %12 = tile.load %in0[%gather1.i0] : memref<8xi1>
        %13 = arith.select %12, %11, %0 : f32
        %14 = arith.mulf %13, %1 : f32
        %15 = math.exp %14 fastmath<afn> : f32
        %16 = arith.addf %15, %2 : f32
        %17 = arith.divf %13, %16 : f32
        %18 = tile.load %gather[%gather1.i0, %gather1.j0] : memref<8x8xf32>
        %19 = arith.mulf %17, %18 : f32
        tile.store %19, %gather1[%gather1.i0, %gather1.j0] : memref<8x8xf32>
      }
    }
    %gather2 = tile.buffer : memref<1x8x8xf32>
    tile.for %gather2.i0 to 1 {
      tile.for %gather2.i1 to 8 {
        %20 = tile.load %in4[%gather2.i0, %gather2.i1] : memref<1x8xi64>
        %21 = tile.checked_index %20 in 8 : i64
        tile.for %gather2.j0 to 8 {
          %22 = tile.load %gather1[%21, %gather2.j0] : memref<8x8xf32>
          tile.store %22, %gather2[%gather2.i0, %gather2.i1, %gather2.j0] : memref<1x8x8xf32>
        }
      }
    }
    %indexed_matmul = tile.buffer : memref<8x8xf32>
    tile.for %t to 1 {
      %23 = tile.load %in6[%t] : memref<1xi64>
      %24 = arith.maxsi %23, %3 : i64
      %25 = tile.checked_index %24 in 1 : i64
      %26 = arith.cmpi sge, %23, %3 : i64
      %27 = arith.extui %26 : i1 to i64
      %28 = tile.checked_index %27 in 2 : i64
      tile.for %used to 1 where %used - %28 < 0 {
        tile.for %i to 8 {
          tile.for %j to 8 {
            %total = tile.buffer : memref<f32>
            tile.store %0, %total[] : memref<f32>
            tile.for %k to 8 {
              %29 = tile.load %gather2[%t, %i, %k] : memref<1x8x8xf32>
              %30 = tile.load %in5[%25, %k, %j] : memref<1x8x8xf32>
              %31 = arith.mulf %29, %30 : f32
              tile.store add %31, %total[] : memref<f32>
            }
            %32 = tile.load %total[] : memref<f32>
            tile.store %32, %indexed_matmul[%t * 8 + %i, %j] : memref<8x8xf32>
          }
        }
      }
      tile.for %unused to 1 where %unused + %28 < 1 {
        tile.for %row to 8 {
          tile.for %column to 8 {
            tile.store %0, %indexed_matmul[%t * 8 + %row, %column] : memref<8x8xf32>
          }
        }
      }
    }
    tile.for %gather3.i0 to 8 {
      %33 = tile.load %in2[%gather3.i0] : memref<8xi64>
      %34 = tile.checked_index %33 in 8 : i64
      tile.for %gather3.j0 to 8 {
        %35 = tile.load %indexed_matmul[%34, %gather3.j0] : memref<8x8xf32>
        %36 = tile.load %in0[%gather3.i0] : memref<8xi1>
        %37 = arith.select %36, %35, %0 : f32
        tile.store %37, %out0[0, %gather3.i0, %gather3.j0] : memref<1x8x8xf32>
      }
    }
    func.return
  }
  func.func private @compare_maximum_gather_gather_1(%in0: memref<2x2xi64>, %in1: memref<4xi64>, %in2: memref<4x8xf32>, %in3: memref<2x2xf32>, %out0: memref<2x8xf32>) attributes {task.operators = "compare maximum gather gather select compare select mul mul add", task.operations = 96 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 0.000000e+00 : f32
    %compare = tile.buffer : memref<1x2x2x1xi1>
    tile.for %compare.d0 to 1 {
      tile.for %compare.d1 to 2 {
        tile.for %compare.d2 to 2 {
          tile.for %compare.d3 to 1 {
            %2 = tile.load %in0[%compare.d0 * 2 + %compare.d1, %compare.d2 + %compare.d3] : memref<2x2xi64>
            %3 = arith.cmpi sge, %2, %0 : i64
            tile.store %3, %compare[%compare.d0, %compare.d1, %compare.d2, %compare.d3] : memref<1x2x2x1xi1>
          }
        }
      }
    }
    %gather = tile.buffer : memref<1x2x2xi64>
    tile.for %gather.i0 to 1 {
      tile.for %gather.i1 to 2 {
        tile.for %gather.i2 to 2 {
          %4 = tile.load %in0[%gather.i0 * 2 + %gather.i1, %gather.i2] : memref<2x2xi64>
          %5 = arith.maxsi %4, %0 : i64
          %6 = tile.checked_index %5 in 4 : i64
          %7 = tile.load %in1[%6] : memref<4xi64>
          tile.store %7, %gather[%gather.i0, %gather.i1, %gather.i2] : memref<1x2x2xi64>
        }
      }
    }
    %gather1 = tile.buffer : memref<1x2x2x8xf32>
    tile.for %i0 to 1 {
      tile.for %i1 to 2 {
        tile.for %i2 to 2 {
          %8 = tile.load %gather[%i0, %i1, %i2] : memref<1x2x2xi64>
          %9 = tile.checked_index %8 in 4 : i64
          tile.for %j0 to 8 {
            %10 = tile.load %in2[%9, %j0] : memref<4x8xf32>
            %11 = tile.load %compare[0, %i1, %i2, 0] : memref<1x2x2x1xi1>
            %12 = arith.select %11, %10, %1 : f32
            tile.store %12, %gather1[%i0, %i1, %i2, %j0] : memref<1x2x2x8xf32>
          }
        }
      }
    }
    %select = tile.buffer : memref<1x2x2xf32>
    tile.for %select.d0 to 1 {
      tile.for %select.d1 to 2 {
        tile.for %select.d2 to 2 {
          %13 = tile.load %in0[%select.d0 * 2 + %select.d1, %select.d2] : memref<2x2xi64>
          %14 = arith.cmpi sge, %13, %0 : i64
          %15 = tile.load %in3[%select.d0 * 2 + %select.d1, %select.d2] : memref<2x2xf32>
          %16 = arith.select %14, %15, %1 : f32
          tile.store %16, %select[%select.d0, %select.d1, %select.d2] : memref<1x2x2xf32>
        }
      }
    }
    tile.for %reshape.d0 to 2 {
      tile.for %reshape.d1 to 8 {
        %17 = tile.load %gather1[0, %reshape.d0, 0, %reshape.d1] : memref<1x2x2x8xf32>
        %18 = tile.load %select[0, %reshape.d0, 0] : memref<1x2x2xf32>
        %19 = arith.mulf %17, %18 : f32
        %20 = tile.load %gather1[0, %reshape.d0, 1, %reshape.d1] : memref<1x2x2x8xf32>
        %21 = tile.load %select[0, %reshape.d0, 1] : memref<1x2x2xf32>
        %22 = arith.mulf %20, %21 : f32
        %23 = arith.addf %19, %22 : f32
        tile.store %23, %out0[%reshape.d0, %reshape.d1] : memref<2x8xf32>
      }
    }
    func.return
  }
  func.func private @zero(%rows: memref<4x4xi64>) {
    %0 = arith.constant 0 : i64
    tile.for %d0 to 4 {
      tile.for %d1 to 4 {
        tile.store %0, %rows[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @zero_1(%rows: memref<8x8xf32>) {
    %0 = arith.constant 0.000000e+00 : f32
    tile.for %d0 to 8 {
      tile.for %d1 to 8 {
        tile.store %0, %rows[%d0, %d1] : memref<8x8xf32>
      }
    }
    func.return
  }
  func.func private @zero_2(%rows: memref<4x8xf32>) {
    %0 = arith.constant 0.000000e+00 : f32
    tile.for %d0 to 4 {
      tile.for %d1 to 8 {
        tile.store %0, %rows[%d0, %d1] : memref<4x8xf32>
      }
    }
    func.return
  }
  func.func private @concat_2(%in0: memref<2x8xf32>, %in1: memref<2x8xf32>, %in2: memref<2x8xf32>, %in3: memref<2x8xf32>, %out0: memref<1x8x8xf32>) attributes {task.operators = "concat", task.operations = 0 : i64, task.anchor = "concat"} {
    tile.for %d0 to 1 {
      tile.for %d1 to 2 {
        tile.for %d2 to 8 {
          %0 = tile.load %in0[%d0 * 2 + %d1, %d2] : memref<2x8xf32>
          tile.store %0, %out0[0, %d0 * 2 + %d1, %d2] : memref<1x8x8xf32>
        }
      }
    }
    tile.for %d0_1 to 1 {
      tile.for %d1_1 to 2 {
        tile.for %d2_1 to 8 {
          %1 = tile.load %in1[%d0_1 * 2 + %d1_1, %d2_1] : memref<2x8xf32>
          tile.store %1, %out0[0, %d0_1 * 2 + %d1_1 + 2, %d2_1] : memref<1x8x8xf32>
        }
      }
    }
    tile.for %d0_2 to 1 {
      tile.for %d1_2 to 2 {
        tile.for %d2_2 to 8 {
          %2 = tile.load %in2[%d0_2 * 2 + %d1_2, %d2_2] : memref<2x8xf32>
          tile.store %2, %out0[0, %d0_2 * 2 + %d1_2 + 4, %d2_2] : memref<1x8x8xf32>
        }
      }
    }
    tile.for %d0_3 to 1 {
      tile.for %d1_3 to 2 {
        tile.for %d2_3 to 8 {
          %3 = tile.load %in3[%d0_3 * 2 + %d1_3, %d2_3] : memref<2x8xf32>
          tile.store %3, %out0[0, %d0_3 * 2 + %d1_3 + 6, %d2_3] : memref<1x8x8xf32>
        }
      }
    }
    func.return
  }
}
