builtin.module attributes {tegula.cluster = {devices = [{name = "a", kind = "npu2"}, {name = "b", kind = "npu2"}, {name = "c", kind = "npu1"}, {name = "d", kind = "cpu"}], links = [{bytes_per_second = 8.000000e+09 : f64, latency_seconds = 1.000000e-06 : f64, buffer_bytes = 16384 : i64}, {to = "d", bytes_per_second = 1.000000e+09 : f64}]}, tegula.target = "cpu", tegula.cpu = {vector_bytes = 16 : i64, vector_registers = 16 : i64, l2_bytes = 262144 : i64, l1_bytes = 32768 : i64, instruction_cache_bytes = 32768 : i64, cores = 4 : i64, name = "x86-64", architecture = "x86-64", system = "linux", features = "sse2"}} {
  func.func @main(%x: memref<1x8x8xf32>, %logits: memref<1x8x4xf32>, %w: memref<1x4x8x8xf32>) -> memref<1x8x8xf32> {
    %0 = task.view %logits : memref<1x8x4xf32> -> memref<2x4xf32>
    %1 = task.alloc in "a" at 256 : memref<2x4xf32>
    task.copy %0 to %1 on "a.in" : memref<2x4xf32> -> memref<2x4xf32>
    %2 = task.record on "a.in"
    %3 = task.view %logits at 32 : memref<1x8x4xf32> -> memref<2x4xf32>
    %4 = task.alloc in "b" at 256 : memref<2x4xf32>
    task.copy %3 to %4 on "b.in" : memref<2x4xf32> -> memref<2x4xf32>
    %5 = task.record on "b.in"
    %6 = task.view %logits at 64 : memref<1x8x4xf32> -> memref<2x4xf32>
    %7 = task.alloc in "c" at 256 : memref<2x4xf32>
    task.copy %6 to %7 on "c.in" : memref<2x4xf32> -> memref<2x4xf32>
    %8 = task.record on "c.in"
    %9 = task.view %logits at 96 : memref<1x8x4xf32> -> memref<2x4xf32>
    %10 = task.alloc in "d" at 256 : memref<2x4xf32>
    task.copy %9 to %10 on "d.in" : memref<2x4xf32> -> memref<2x4xf32>
    %11 = task.record on "d.in"
    %12 = task.view %x : memref<1x8x8xf32> -> memref<2x8xf32>
    %13 = task.alloc in "a" at 512 : memref<2x8xf32>
    task.copy %12 to %13 on "a.in" : memref<2x8xf32> -> memref<2x8xf32>
    %14 = task.record on "a.in"
    %15 = task.view %x at 64 : memref<1x8x8xf32> -> memref<2x8xf32>
    %16 = task.alloc in "b" at 512 : memref<2x8xf32>
    task.copy %15 to %16 on "b.in" : memref<2x8xf32> -> memref<2x8xf32>
    %17 = task.record on "b.in"
    %18 = task.view %x at 128 : memref<1x8x8xf32> -> memref<2x8xf32>
    %19 = task.alloc in "c" at 512 : memref<2x8xf32>
    task.copy %18 to %19 on "c.in" : memref<2x8xf32> -> memref<2x8xf32>
    %20 = task.record on "c.in"
    %21 = task.view %x at 192 : memref<1x8x8xf32> -> memref<2x8xf32>
    %22 = task.alloc in "d" at 512 : memref<2x8xf32>
    task.copy %21 to %22 on "d.in" : memref<2x8xf32> -> memref<2x8xf32>
    %23 = task.record on "d.in"
    task.wait %2 on "a"
    %24 = task.alloc in "a" at 320 : memref<2x2xf32>
    %25 = task.alloc in "a" at 768 : memref<2x2xi64>
    task.launch @topk reads(%1 : memref<2x4xf32>) writes(%24, %25 : memref<2x2xf32>, memref<2x2xi64>) on "a" {tegula.device = "a"}
    task.wait %5 on "b"
    %26 = task.alloc in "b" at 320 : memref<2x2xf32>
    %27 = task.alloc in "b" at 768 : memref<2x2xi64>
    task.launch @topk reads(%4 : memref<2x4xf32>) writes(%26, %27 : memref<2x2xf32>, memref<2x2xi64>) on "b" {tegula.device = "b"}
    task.wait %8 on "c"
    %28 = task.alloc in "c" at 320 : memref<2x2xf32>
    %29 = task.alloc in "c" at 768 : memref<2x2xi64>
    task.launch @topk reads(%7 : memref<2x4xf32>) writes(%28, %29 : memref<2x2xf32>, memref<2x2xi64>) on "c" {tegula.device = "c"}
    task.wait %11 on "d"
    %30 = task.alloc in "d" at 320 : memref<2x2xf32>
    %31 = task.alloc in "d" at 768 : memref<2x2xi64>
    task.launch @topk reads(%10 : memref<2x4xf32>) writes(%30, %31 : memref<2x2xf32>, memref<2x2xi64>) on "d" {tegula.device = "d"}
    %32 = task.view %w : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %33 = task.alloc in "a" at 0 : memref<1x8x8xf32>
    task.copy %32 to %33 on "a.in" : memref<1x8x8xf32> -> memref<1x8x8xf32>
    %34 = task.view %w at 256 : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %35 = task.alloc in "b" at 0 : memref<1x8x8xf32>
    task.copy %34 to %35 on "b.in" : memref<1x8x8xf32> -> memref<1x8x8xf32>
    %36 = task.view %w at 512 : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %37 = task.alloc in "c" at 0 : memref<1x8x8xf32>
    task.copy %36 to %37 on "c.in" : memref<1x8x8xf32> -> memref<1x8x8xf32>
    %38 = task.view %w at 768 : memref<1x4x8x8xf32> -> memref<1x8x8xf32>
    %39 = task.alloc in "d" at 0 : memref<1x8x8xf32>
    task.copy %38 to %39 on "d.in" : memref<1x8x8xf32> -> memref<1x8x8xf32>
    %40 = task.alloc in "a" at 320 : memref<2x4xf32>
    task.launch @softmax reads(%1 : memref<2x4xf32>) writes(%40 : memref<2x4xf32>) on "a" {tegula.device = "a"}
    %41 = task.alloc in "b" at 320 : memref<2x4xf32>
    task.launch @softmax reads(%4 : memref<2x4xf32>) writes(%41 : memref<2x4xf32>) on "b" {tegula.device = "b"}
    %42 = task.alloc in "c" at 320 : memref<2x4xf32>
    task.launch @softmax reads(%7 : memref<2x4xf32>) writes(%42 : memref<2x4xf32>) on "c" {tegula.device = "c"}
    %43 = task.alloc in "d" at 320 : memref<2x4xf32>
    task.launch @softmax reads(%10 : memref<2x4xf32>) writes(%43 : memref<2x4xf32>) on "d" {tegula.device = "d"}
    %44 = task.alloc in "a" at 1152 : memref<2x2xf32>
    task.launch @gather_elements reads(%40, %25 : memref<2x4xf32>, memref<2x2xi64>) writes(%44 : memref<2x2xf32>) on "a" {tegula.device = "a"}
    %45 = task.alloc in "b" at 1152 : memref<2x2xf32>
    task.launch @gather_elements reads(%41, %27 : memref<2x4xf32>, memref<2x2xi64>) writes(%45 : memref<2x2xf32>) on "b" {tegula.device = "b"}
    %46 = task.alloc in "c" at 1152 : memref<2x2xf32>
    task.launch @gather_elements reads(%42, %29 : memref<2x4xf32>, memref<2x2xi64>) writes(%46 : memref<2x2xf32>) on "c" {tegula.device = "c"}
    %47 = task.alloc in "d" at 1152 : memref<2x2xf32>
    task.launch @gather_elements reads(%43, %31 : memref<2x4xf32>, memref<2x2xi64>) writes(%47 : memref<2x2xf32>) on "d" {tegula.device = "d"}
    %48 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %49 = task.alloc in "a" at 576 : memref<4x1xi64>
    task.launch @gather reads(%25, %48 : memref<2x2xi64>, memref<4xi64>) writes(%49 : memref<4x1xi64>) on "a" {tegula.device = "a"}
    %50 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %51 = task.alloc in "b" at 576 : memref<4x1xi64>
    task.launch @gather reads(%27, %50 : memref<2x2xi64>, memref<4xi64>) writes(%51 : memref<4x1xi64>) on "b" {tegula.device = "b"}
    %52 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %53 = task.alloc in "c" at 576 : memref<4x1xi64>
    task.launch @gather reads(%29, %52 : memref<2x2xi64>, memref<4xi64>) writes(%53 : memref<4x1xi64>) on "c" {tegula.device = "c"}
    %54 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %55 = task.alloc in "d" at 576 : memref<4x1xi64>
    task.launch @gather reads(%31, %54 : memref<2x2xi64>, memref<4xi64>) writes(%55 : memref<4x1xi64>) on "d" {tegula.device = "d"}
    %56 = task.alloc in "a" at 256 : memref<4x4xi64>
    task.launch @compare_cast reads(%49, %48 : memref<4x1xi64>, memref<4xi64>) writes(%56 : memref<4x4xi64>) on "a" {tegula.device = "a"}
    %57 = task.alloc in "b" at 256 : memref<4x4xi64>
    task.launch @compare_cast reads(%51, %50 : memref<4x1xi64>, memref<4xi64>) writes(%57 : memref<4x4xi64>) on "b" {tegula.device = "b"}
    %58 = task.alloc in "c" at 256 : memref<4x4xi64>
    task.launch @compare_cast reads(%53, %52 : memref<4x1xi64>, memref<4xi64>) writes(%58 : memref<4x4xi64>) on "c" {tegula.device = "c"}
    %59 = task.alloc in "d" at 256 : memref<4x4xi64>
    task.launch @compare_cast reads(%55, %54 : memref<4x1xi64>, memref<4xi64>) writes(%59 : memref<4x4xi64>) on "d" {tegula.device = "d"}
    %60 = task.alloc in "a" at 384 : memref<4x4xi64>
    task.launch @cumsum reads(%56 : memref<4x4xi64>) writes(%60 : memref<4x4xi64>) on "a" {tegula.device = "a"}
    %61 = task.alloc in "b" at 384 : memref<4x4xi64>
    task.launch @cumsum reads(%57 : memref<4x4xi64>) writes(%61 : memref<4x4xi64>) on "b" {tegula.device = "b"}
    %62 = task.alloc in "c" at 384 : memref<4x4xi64>
    task.launch @cumsum reads(%58 : memref<4x4xi64>) writes(%62 : memref<4x4xi64>) on "c" {tegula.device = "c"}
    %63 = task.alloc in "d" at 384 : memref<4x4xi64>
    task.launch @cumsum reads(%59 : memref<4x4xi64>) writes(%63 : memref<4x4xi64>) on "d" {tegula.device = "d"}
    %64 = task.alloc in "a" at 1216 : memref<1x4xi64>
    task.launch @reduce_minimum reads(%56 : memref<4x4xi64>) writes(%64 : memref<1x4xi64>) on "a" {tegula.device = "a"}
    %65 = task.record on "a"
    %66 = task.alloc in "b" at 1216 : memref<1x4xi64>
    task.launch @reduce_minimum reads(%57 : memref<4x4xi64>) writes(%66 : memref<1x4xi64>) on "b" {tegula.device = "b"}
    %67 = task.record on "b"
    %68 = task.alloc in "c" at 1216 : memref<1x4xi64>
    task.launch @reduce_minimum reads(%58 : memref<4x4xi64>) writes(%68 : memref<1x4xi64>) on "c" {tegula.device = "c"}
    %69 = task.record on "c"
    %70 = task.alloc in "d" at 1216 : memref<1x4xi64>
    task.launch @reduce_minimum reads(%59 : memref<4x4xi64>) writes(%70 : memref<1x4xi64>) on "d" {tegula.device = "d"}
    %71 = task.record on "d"
    %72 = task.alloc in "a" at 256 : memref<4xi64>
    task.launch @cumsum_1 reads(%64 : memref<1x4xi64>) writes(%72 : memref<4xi64>) on "a" {tegula.device = "a"}
    %73 = task.alloc in "b" at 256 : memref<4xi64>
    task.launch @cumsum_1 reads(%66 : memref<1x4xi64>) writes(%73 : memref<4xi64>) on "b" {tegula.device = "b"}
    %74 = task.alloc in "c" at 256 : memref<4xi64>
    task.launch @cumsum_1 reads(%68 : memref<1x4xi64>) writes(%74 : memref<4xi64>) on "c" {tegula.device = "c"}
    %75 = task.alloc in "d" at 256 : memref<4xi64>
    task.launch @cumsum_1 reads(%70 : memref<1x4xi64>) writes(%75 : memref<4xi64>) on "d" {tegula.device = "d"}
    %76 = task.alloc in "a" at 320 : memref<4x1xi64>
    task.launch @gather_1 reads(%72, %49 : memref<4xi64>, memref<4x1xi64>) writes(%76 : memref<4x1xi64>) on "a" {tegula.device = "a"}
    %77 = task.alloc in "b" at 320 : memref<4x1xi64>
    task.launch @gather_1 reads(%73, %51 : memref<4xi64>, memref<4x1xi64>) writes(%77 : memref<4x1xi64>) on "b" {tegula.device = "b"}
    %78 = task.alloc in "c" at 320 : memref<4x1xi64>
    task.launch @gather_1 reads(%74, %53 : memref<4xi64>, memref<4x1xi64>) writes(%78 : memref<4x1xi64>) on "c" {tegula.device = "c"}
    %79 = task.alloc in "d" at 320 : memref<4x1xi64>
    task.launch @gather_1 reads(%75, %55 : memref<4xi64>, memref<4x1xi64>) writes(%79 : memref<4x1xi64>) on "d" {tegula.device = "d"}
    %80 = task.alloc in "a" at 832 : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%60, %49, %76 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%80 : memref<4x1xi64>) on "a" {tegula.device = "a"}
    %81 = task.alloc in "b" at 832 : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%61, %51, %77 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%81 : memref<4x1xi64>) on "b" {tegula.device = "b"}
    %82 = task.alloc in "c" at 832 : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%62, %53, %78 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%82 : memref<4x1xi64>) on "c" {tegula.device = "c"}
    %83 = task.alloc in "d" at 832 : memref<4x1xi64>
    task.launch @gather_elements_compare_add_select reads(%63, %55, %79 : memref<4x4xi64>, memref<4x1xi64>, memref<4x1xi64>) writes(%83 : memref<4x1xi64>) on "d" {tegula.device = "d"}
    %84 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %85 = task.alloc in "a" at 256 : memref<5xi64>
    task.launch @scatter reads(%80, %84 : memref<4x1xi64>, memref<4x1xi64>) writes(%85 : memref<5xi64>) on "a" {tegula.device = "a"}
    %86 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %87 = task.alloc in "b" at 256 : memref<5xi64>
    task.launch @scatter reads(%81, %86 : memref<4x1xi64>, memref<4x1xi64>) writes(%87 : memref<5xi64>) on "b" {tegula.device = "b"}
    %88 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %89 = task.alloc in "c" at 256 : memref<5xi64>
    task.launch @scatter reads(%82, %88 : memref<4x1xi64>, memref<4x1xi64>) writes(%89 : memref<5xi64>) on "c" {tegula.device = "c"}
    %90 = task.constant dense<[[0], [0], [1], [1]]> : tensor<4x1xi64> : memref<4x1xi64>
    %91 = task.alloc in "d" at 256 : memref<5xi64>
    task.launch @scatter reads(%83, %90 : memref<4x1xi64>, memref<4x1xi64>) writes(%91 : memref<5xi64>) on "d" {tegula.device = "d"}
    task.wait %14 on "a"
    %92 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %93 = task.alloc in "a" at 1024 : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%85, %92, %13 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%93 : memref<4x8xf32>) on "a" {tegula.device = "a"}
    task.wait %17 on "b"
    %94 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %95 = task.alloc in "b" at 1024 : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%87, %94, %16 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%95 : memref<4x8xf32>) on "b" {tegula.device = "b"}
    task.wait %20 on "c"
    %96 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %97 = task.alloc in "c" at 1024 : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%89, %96, %19 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%97 : memref<4x8xf32>) on "c" {tegula.device = "c"}
    task.wait %23 on "d"
    %98 = task.constant dense<[0, 1]> : tensor<2xi64> : memref<2xi64>
    %99 = task.alloc in "d" at 1024 : memref<4x8xf32>
    task.launch @compare_maximum_gather_gather reads(%91, %98, %22 : memref<5xi64>, memref<2xi64>, memref<2x8xf32>) writes(%99 : memref<4x8xf32>) on "d" {tegula.device = "d"}
    %100 = task.alloc in "a" at 256 : memref<4x4xi64>
    task.launch @zero writes(%100 : memref<4x4xi64>) on "a" {tegula.device = "a"}
    %101 = task.record on "a"
    %102 = task.alloc in "b" at 256 : memref<4x4xi64>
    task.launch @zero writes(%102 : memref<4x4xi64>) on "b" {tegula.device = "b"}
    %103 = task.record on "b"
    %104 = task.alloc in "c" at 256 : memref<4x4xi64>
    task.launch @zero writes(%104 : memref<4x4xi64>) on "c" {tegula.device = "c"}
    %105 = task.record on "c"
    %106 = task.alloc in "d" at 256 : memref<4x4xi64>
    task.launch @zero writes(%106 : memref<4x4xi64>) on "d" {tegula.device = "d"}
    %107 = task.record on "d"
    task.wait %65 on "a.out"
    %108 = task.constant dense<[[[0, 1]], [[0, 1]], [[0, 1]], [[0, 1]]]> : tensor<4x1x2xi64> : memref<4x1x2xi64>
    task.send %64 by %108[0] to "a" on "a.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.wait %101 on "a.in"
    %109 = task.constant dense<[[[0, 1]], [[1, 1]], [[2, 1]], [[3, 1]]]> : tensor<4x1x2xi64> : memref<4x1x2xi64>
    task.receive %100 by %109[0] from "a" on "a.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.wait %67 on "b.out"
    task.send %66 by %108[1] to "b" on "b.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.wait %103 on "b.in"
    task.receive %102 by %109[1] from "b" on "b.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.wait %69 on "c.out"
    task.send %68 by %108[2] to "c" on "c.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.wait %105 on "c.in"
    task.receive %104 by %109[2] from "c" on "c.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.wait %71 on "d.out"
    task.send %70 by %108[3] to "d" on "d.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.wait %107 on "d.in"
    task.receive %106 by %109[3] from "d" on "d.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %64 by %108[1] to "b" on "a.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %102 by %109[0] from "a" on "b.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %66 by %108[2] to "c" on "b.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %104 by %109[1] from "b" on "c.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %68 by %108[3] to "d" on "c.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %106 by %109[2] from "c" on "d.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %70 by %108[0] to "a" on "d.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %100 by %109[3] from "d" on "a.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %64 by %108[2] to "c" on "a.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %104 by %109[0] from "a" on "c.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %66 by %108[3] to "d" on "b.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %106 by %109[1] from "b" on "d.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %68 by %108[0] to "a" on "c.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %100 by %109[2] from "c" on "a.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %70 by %108[1] to "b" on "d.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %102 by %109[3] from "d" on "b.in" : memref<4x4xi64>, memref<4x1x2xi64>
    task.send %64 by %108[3] to "d" on "a.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %106 by %109[0] from "a" on "d.in" : memref<4x4xi64>, memref<4x1x2xi64>
    %110 = task.record on "d.in"
    task.send %66 by %108[0] to "a" on "b.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %100 by %109[1] from "b" on "a.in" : memref<4x4xi64>, memref<4x1x2xi64>
    %111 = task.record on "a.in"
    task.send %68 by %108[1] to "b" on "c.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %102 by %109[2] from "c" on "b.in" : memref<4x4xi64>, memref<4x1x2xi64>
    %112 = task.record on "b.in"
    task.send %70 by %108[2] to "c" on "d.out" : memref<1x4xi64>, memref<4x1x2xi64>
    task.receive %104 by %109[3] from "d" on "c.in" : memref<4x4xi64>, memref<4x1x2xi64>
    %113 = task.record on "c.in"
    task.wait %111 on "a"
    %114 = task.alloc in "a" at 384 : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%100 : memref<4x4xi64>) writes(%114 : memref<4x4xi64>) on "a" {tegula.device = "a"}
    task.wait %112 on "b"
    %115 = task.alloc in "b" at 384 : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%102 : memref<4x4xi64>) writes(%115 : memref<4x4xi64>) on "b" {tegula.device = "b"}
    task.wait %113 on "c"
    %116 = task.alloc in "c" at 384 : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%104 : memref<4x4xi64>) writes(%116 : memref<4x4xi64>) on "c" {tegula.device = "c"}
    task.wait %110 on "d"
    %117 = task.alloc in "d" at 384 : memref<4x4xi64>
    task.launch @cumsum_minimum reads(%106 : memref<4x4xi64>) writes(%117 : memref<4x4xi64>) on "d" {tegula.device = "d"}
    %118 = task.alloc in "a" at 512 : memref<4x4xi64>
    task.launch @sub_minimum reads(%114, %100 : memref<4x4xi64>, memref<4x4xi64>) writes(%118 : memref<4x4xi64>) on "a" {tegula.device = "a"}
    %119 = task.alloc in "b" at 512 : memref<4x4xi64>
    task.launch @sub_minimum reads(%115, %102 : memref<4x4xi64>, memref<4x4xi64>) writes(%119 : memref<4x4xi64>) on "b" {tegula.device = "b"}
    %120 = task.alloc in "c" at 512 : memref<4x4xi64>
    task.launch @sub_minimum reads(%116, %104 : memref<4x4xi64>, memref<4x4xi64>) writes(%120 : memref<4x4xi64>) on "c" {tegula.device = "c"}
    %121 = task.alloc in "d" at 512 : memref<4x4xi64>
    task.launch @sub_minimum reads(%117, %106 : memref<4x4xi64>, memref<4x4xi64>) writes(%121 : memref<4x4xi64>) on "d" {tegula.device = "d"}
    %122 = task.alloc in "a" at 896 : memref<4x1xi64>
    task.launch @reduce reads(%118 : memref<4x4xi64>) writes(%122 : memref<4x1xi64>) on "a" {tegula.device = "a"}
    %123 = task.alloc in "b" at 896 : memref<4x1xi64>
    task.launch @reduce reads(%119 : memref<4x4xi64>) writes(%123 : memref<4x1xi64>) on "b" {tegula.device = "b"}
    %124 = task.alloc in "c" at 896 : memref<4x1xi64>
    task.launch @reduce reads(%120 : memref<4x4xi64>) writes(%124 : memref<4x1xi64>) on "c" {tegula.device = "c"}
    %125 = task.alloc in "d" at 896 : memref<4x1xi64>
    task.launch @reduce reads(%121 : memref<4x4xi64>) writes(%125 : memref<4x1xi64>) on "d" {tegula.device = "d"}
    %126 = task.alloc in "a" at 960 : memref<1x4xi64>
    task.launch @cumsum_2 reads(%122 : memref<4x1xi64>) writes(%126 : memref<1x4xi64>) on "a" {tegula.device = "a"}
    %127 = task.alloc in "b" at 960 : memref<1x4xi64>
    task.launch @cumsum_2 reads(%123 : memref<4x1xi64>) writes(%127 : memref<1x4xi64>) on "b" {tegula.device = "b"}
    %128 = task.alloc in "c" at 960 : memref<1x4xi64>
    task.launch @cumsum_2 reads(%124 : memref<4x1xi64>) writes(%128 : memref<1x4xi64>) on "c" {tegula.device = "c"}
    %129 = task.alloc in "d" at 960 : memref<1x4xi64>
    task.launch @cumsum_2 reads(%125 : memref<4x1xi64>) writes(%129 : memref<1x4xi64>) on "d" {tegula.device = "d"}
    %130 = task.alloc in "a" at 640 : memref<4x4xi64>
    task.launch @add reads(%126, %114 : memref<1x4xi64>, memref<4x4xi64>) writes(%130 : memref<4x4xi64>) on "a" {tegula.device = "a"}
    %131 = task.alloc in "b" at 640 : memref<4x4xi64>
    task.launch @add reads(%127, %115 : memref<1x4xi64>, memref<4x4xi64>) writes(%131 : memref<4x4xi64>) on "b" {tegula.device = "b"}
    %132 = task.alloc in "c" at 640 : memref<4x4xi64>
    task.launch @add reads(%128, %116 : memref<1x4xi64>, memref<4x4xi64>) writes(%132 : memref<4x4xi64>) on "c" {tegula.device = "c"}
    %133 = task.alloc in "d" at 640 : memref<4x4xi64>
    task.launch @add reads(%129, %117 : memref<1x4xi64>, memref<4x4xi64>) writes(%133 : memref<4x4xi64>) on "d" {tegula.device = "d"}
    %134 = task.constant dense<0> : tensor<i64> : memref<i64>
    %135 = task.alloc in "a" at 384 : memref<4xi64>
    task.launch @gather_2 reads(%100, %134 : memref<4x4xi64>, memref<i64>) writes(%135 : memref<4xi64>) on "a" {tegula.device = "a"}
    %136 = task.constant dense<1> : tensor<i64> : memref<i64>
    %137 = task.alloc in "b" at 384 : memref<4xi64>
    task.launch @gather_2 reads(%102, %136 : memref<4x4xi64>, memref<i64>) writes(%137 : memref<4xi64>) on "b" {tegula.device = "b"}
    %138 = task.constant dense<2> : tensor<i64> : memref<i64>
    %139 = task.alloc in "c" at 384 : memref<4xi64>
    task.launch @gather_2 reads(%104, %138 : memref<4x4xi64>, memref<i64>) writes(%139 : memref<4xi64>) on "c" {tegula.device = "c"}
    %140 = task.constant dense<3> : tensor<i64> : memref<i64>
    %141 = task.alloc in "d" at 384 : memref<4xi64>
    task.launch @gather_2 reads(%106, %140 : memref<4x4xi64>, memref<i64>) writes(%141 : memref<4xi64>) on "d" {tegula.device = "d"}
    %142 = task.alloc in "a" at 960 : memref<4xi64>
    task.launch @cumsum_3 reads(%135 : memref<4xi64>) writes(%142 : memref<4xi64>) on "a" {tegula.device = "a"}
    %143 = task.alloc in "b" at 960 : memref<4xi64>
    task.launch @cumsum_3 reads(%137 : memref<4xi64>) writes(%143 : memref<4xi64>) on "b" {tegula.device = "b"}
    %144 = task.alloc in "c" at 960 : memref<4xi64>
    task.launch @cumsum_3 reads(%139 : memref<4xi64>) writes(%144 : memref<4xi64>) on "c" {tegula.device = "c"}
    %145 = task.alloc in "d" at 960 : memref<4xi64>
    task.launch @cumsum_3 reads(%141 : memref<4xi64>) writes(%145 : memref<4xi64>) on "d" {tegula.device = "d"}
    %146 = task.alloc in "a" at 1280 : memref<4xi64>
    task.launch @gather_2 reads(%118, %134 : memref<4x4xi64>, memref<i64>) writes(%146 : memref<4xi64>) on "a" {tegula.device = "a"}
    %147 = task.alloc in "b" at 1280 : memref<4xi64>
    task.launch @gather_2 reads(%119, %136 : memref<4x4xi64>, memref<i64>) writes(%147 : memref<4xi64>) on "b" {tegula.device = "b"}
    %148 = task.alloc in "c" at 1280 : memref<4xi64>
    task.launch @gather_2 reads(%120, %138 : memref<4x4xi64>, memref<i64>) writes(%148 : memref<4xi64>) on "c" {tegula.device = "c"}
    %149 = task.alloc in "d" at 1280 : memref<4xi64>
    task.launch @gather_2 reads(%121, %140 : memref<4x4xi64>, memref<i64>) writes(%149 : memref<4xi64>) on "d" {tegula.device = "d"}
    %150 = task.alloc in "a" at 1344 : memref<4x1x2xi64>
    task.launch @concat reads(%142, %146 : memref<4xi64>, memref<4xi64>) writes(%150 : memref<4x1x2xi64>) on "a" {tegula.device = "a"}
    %151 = task.record on "a"
    %152 = task.alloc in "b" at 1344 : memref<4x1x2xi64>
    task.launch @concat reads(%143, %147 : memref<4xi64>, memref<4xi64>) writes(%152 : memref<4x1x2xi64>) on "b" {tegula.device = "b"}
    %153 = task.record on "b"
    %154 = task.alloc in "c" at 1344 : memref<4x1x2xi64>
    task.launch @concat reads(%144, %148 : memref<4xi64>, memref<4xi64>) writes(%154 : memref<4x1x2xi64>) on "c" {tegula.device = "c"}
    %155 = task.record on "c"
    %156 = task.alloc in "d" at 1344 : memref<4x1x2xi64>
    task.launch @concat reads(%145, %149 : memref<4xi64>, memref<4xi64>) writes(%156 : memref<4x1x2xi64>) on "d" {tegula.device = "d"}
    %157 = task.record on "d"
    %158 = task.alloc in "a" at 256 : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%130, %118 : memref<4x4xi64>, memref<4x4xi64>) writes(%158 : memref<4x4x1x2xi64>) on "a" {tegula.device = "a"}
    %159 = task.alloc in "b" at 256 : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%131, %119 : memref<4x4xi64>, memref<4x4xi64>) writes(%159 : memref<4x4x1x2xi64>) on "b" {tegula.device = "b"}
    %160 = task.alloc in "c" at 256 : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%132, %120 : memref<4x4xi64>, memref<4x4xi64>) writes(%160 : memref<4x4x1x2xi64>) on "c" {tegula.device = "c"}
    %161 = task.alloc in "d" at 256 : memref<4x4x1x2xi64>
    task.launch @concat_1 reads(%133, %121 : memref<4x4xi64>, memref<4x4xi64>) writes(%161 : memref<4x4x1x2xi64>) on "d" {tegula.device = "d"}
    %162 = task.alloc in "a" at 1408 : memref<4x1x2xi64>
    task.launch @gather_3 reads(%158, %134 : memref<4x4x1x2xi64>, memref<i64>) writes(%162 : memref<4x1x2xi64>) on "a" {tegula.device = "a"}
    %163 = task.alloc in "b" at 1408 : memref<4x1x2xi64>
    task.launch @gather_3 reads(%159, %136 : memref<4x4x1x2xi64>, memref<i64>) writes(%163 : memref<4x1x2xi64>) on "b" {tegula.device = "b"}
    %164 = task.alloc in "c" at 1408 : memref<4x1x2xi64>
    task.launch @gather_3 reads(%160, %138 : memref<4x4x1x2xi64>, memref<i64>) writes(%164 : memref<4x1x2xi64>) on "c" {tegula.device = "c"}
    %165 = task.alloc in "d" at 1408 : memref<4x1x2xi64>
    task.launch @gather_3 reads(%161, %140 : memref<4x4x1x2xi64>, memref<i64>) writes(%165 : memref<4x1x2xi64>) on "d" {tegula.device = "d"}
    %166 = task.alloc in "a" at 512 : memref<1xi64>
    task.launch @gather_4 reads(%122, %134 : memref<4x1xi64>, memref<i64>) writes(%166 : memref<1xi64>) on "a" {tegula.device = "a"}
    %167 = task.alloc in "b" at 512 : memref<1xi64>
    task.launch @gather_4 reads(%123, %136 : memref<4x1xi64>, memref<i64>) writes(%167 : memref<1xi64>) on "b" {tegula.device = "b"}
    %168 = task.alloc in "c" at 512 : memref<1xi64>
    task.launch @gather_4 reads(%124, %138 : memref<4x1xi64>, memref<i64>) writes(%168 : memref<1xi64>) on "c" {tegula.device = "c"}
    %169 = task.alloc in "d" at 512 : memref<1xi64>
    task.launch @gather_4 reads(%125, %140 : memref<4x1xi64>, memref<i64>) writes(%169 : memref<1xi64>) on "d" {tegula.device = "d"}
    %170 = task.view %80 : memref<4x1xi64> -> memref<2x2xi64>
    %171 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %172 = task.alloc in "a" at 256 : memref<2x2xi64>
    %173 = task.alloc in "a" at 1472 : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%170, %171, %25, %142, %146, %130, %134 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%172, %173 : memref<2x2xi64>, memref<2x2xi64>) on "a" {tegula.device = "a"}
    %174 = task.view %81 : memref<4x1xi64> -> memref<2x2xi64>
    %175 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %176 = task.alloc in "b" at 256 : memref<2x2xi64>
    %177 = task.alloc in "b" at 1472 : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%174, %175, %27, %143, %147, %131, %136 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%176, %177 : memref<2x2xi64>, memref<2x2xi64>) on "b" {tegula.device = "b"}
    %178 = task.view %82 : memref<4x1xi64> -> memref<2x2xi64>
    %179 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %180 = task.alloc in "c" at 256 : memref<2x2xi64>
    %181 = task.alloc in "c" at 1472 : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%178, %179, %29, %144, %148, %132, %138 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%180, %181 : memref<2x2xi64>, memref<2x2xi64>) on "c" {tegula.device = "c"}
    %182 = task.view %83 : memref<4x1xi64> -> memref<2x2xi64>
    %183 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %184 = task.alloc in "d" at 256 : memref<2x2xi64>
    %185 = task.alloc in "d" at 1472 : memref<2x2xi64>
    task.launch @compare_gather_gather_sub reads(%182, %183, %31, %145, %149, %133, %140 : memref<2x2xi64>, memref<4xi64>, memref<2x2xi64>, memref<4xi64>, memref<4xi64>, memref<4x4xi64>, memref<i64>) writes(%184, %185 : memref<2x2xi64>, memref<2x2xi64>) on "d" {tegula.device = "d"}
    %186 = task.alloc in "a" at 256 : memref<8x8xf32>
    task.launch @zero_1 writes(%186 : memref<8x8xf32>) on "a" {tegula.device = "a"}
    %187 = task.record on "a"
    %188 = task.alloc in "b" at 256 : memref<8x8xf32>
    task.launch @zero_1 writes(%188 : memref<8x8xf32>) on "b" {tegula.device = "b"}
    %189 = task.record on "b"
    %190 = task.alloc in "c" at 256 : memref<8x8xf32>
    task.launch @zero_1 writes(%190 : memref<8x8xf32>) on "c" {tegula.device = "c"}
    %191 = task.record on "c"
    %192 = task.alloc in "d" at 256 : memref<8x8xf32>
    task.launch @zero_1 writes(%192 : memref<8x8xf32>) on "d" {tegula.device = "d"}
    %193 = task.record on "d"
    task.wait %151 on "a.out"
    task.send %93 by %150[0] to "a" on "a.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.wait %187 on "a.in"
    task.receive %186 by %162[0] from "a" on "a.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.wait %153 on "b.out"
    task.send %95 by %152[1] to "b" on "b.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.wait %189 on "b.in"
    task.receive %188 by %163[1] from "b" on "b.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.wait %155 on "c.out"
    task.send %97 by %154[2] to "c" on "c.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.wait %191 on "c.in"
    task.receive %190 by %164[2] from "c" on "c.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.wait %157 on "d.out"
    task.send %99 by %156[3] to "d" on "d.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.wait %193 on "d.in"
    task.receive %192 by %165[3] from "d" on "d.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %93 by %150[1] to "b" on "a.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %188 by %163[0] from "a" on "b.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %95 by %152[2] to "c" on "b.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %190 by %164[1] from "b" on "c.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %97 by %154[3] to "d" on "c.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %192 by %165[2] from "c" on "d.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %99 by %156[0] to "a" on "d.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %186 by %162[3] from "d" on "a.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %93 by %150[2] to "c" on "a.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %190 by %164[0] from "a" on "c.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %95 by %152[3] to "d" on "b.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %192 by %165[1] from "b" on "d.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %97 by %154[0] to "a" on "c.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %186 by %162[2] from "c" on "a.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %99 by %156[1] to "b" on "d.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %188 by %163[3] from "d" on "b.in" : memref<8x8xf32>, memref<4x1x2xi64>
    task.send %93 by %150[3] to "d" on "a.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %192 by %165[0] from "a" on "d.in" : memref<8x8xf32>, memref<4x1x2xi64>
    %194 = task.record on "d.in"
    task.send %95 by %152[0] to "a" on "b.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %186 by %162[1] from "b" on "a.in" : memref<8x8xf32>, memref<4x1x2xi64>
    %195 = task.record on "a.in"
    task.send %97 by %154[1] to "b" on "c.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %188 by %163[2] from "c" on "b.in" : memref<8x8xf32>, memref<4x1x2xi64>
    %196 = task.record on "b.in"
    task.send %99 by %156[2] to "c" on "d.out" : memref<4x8xf32>, memref<4x1x2xi64>
    task.receive %190 by %164[3] from "d" on "c.in" : memref<8x8xf32>, memref<4x1x2xi64>
    %197 = task.record on "c.in"
    %198 = task.view %166 : memref<1xi64> -> memref<1x1xi64>
    %199 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %200 = task.alloc in "a" at 768 : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%198, %199 : memref<1x1xi64>, memref<9xi64>) writes(%200 : memref<1xi64>) on "a" {tegula.device = "a"}
    %201 = task.view %167 : memref<1xi64> -> memref<1x1xi64>
    %202 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %203 = task.alloc in "b" at 768 : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%201, %202 : memref<1x1xi64>, memref<9xi64>) writes(%203 : memref<1xi64>) on "b" {tegula.device = "b"}
    %204 = task.view %168 : memref<1xi64> -> memref<1x1xi64>
    %205 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %206 = task.alloc in "c" at 768 : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%204, %205 : memref<1x1xi64>, memref<9xi64>) writes(%206 : memref<1xi64>) on "c" {tegula.device = "c"}
    %207 = task.view %169 : memref<1xi64> -> memref<1x1xi64>
    %208 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7, 8]> : tensor<9xi64> : memref<9xi64>
    %209 = task.alloc in "d" at 768 : memref<1xi64>
    task.launch @compare_sub_select_gather reads(%207, %208 : memref<1x1xi64>, memref<9xi64>) writes(%209 : memref<1xi64>) on "d" {tegula.device = "d"}
    %210 = task.alloc in "a" at 512 : memref<1xi64>
    task.launch @add_div reads(%200 : memref<1xi64>) writes(%210 : memref<1xi64>) on "a" {tegula.device = "a"}
    %211 = task.alloc in "b" at 512 : memref<1xi64>
    task.launch @add_div reads(%203 : memref<1xi64>) writes(%211 : memref<1xi64>) on "b" {tegula.device = "b"}
    %212 = task.alloc in "c" at 512 : memref<1xi64>
    task.launch @add_div reads(%206 : memref<1xi64>) writes(%212 : memref<1xi64>) on "c" {tegula.device = "c"}
    %213 = task.alloc in "d" at 512 : memref<1xi64>
    task.launch @add_div reads(%209 : memref<1xi64>) writes(%213 : memref<1xi64>) on "d" {tegula.device = "d"}
    %214 = task.alloc in "a" at 832 : memref<1xi64>
    task.launch @cumsum_4 reads(%200 : memref<1xi64>) writes(%214 : memref<1xi64>) on "a" {tegula.device = "a"}
    %215 = task.alloc in "b" at 832 : memref<1xi64>
    task.launch @cumsum_4 reads(%203 : memref<1xi64>) writes(%215 : memref<1xi64>) on "b" {tegula.device = "b"}
    %216 = task.alloc in "c" at 832 : memref<1xi64>
    task.launch @cumsum_4 reads(%206 : memref<1xi64>) writes(%216 : memref<1xi64>) on "c" {tegula.device = "c"}
    %217 = task.alloc in "d" at 832 : memref<1xi64>
    task.launch @cumsum_4 reads(%209 : memref<1xi64>) writes(%217 : memref<1xi64>) on "d" {tegula.device = "d"}
    %218 = task.alloc in "a" at 576 : memref<1xi64>
    task.launch @cumsum_4 reads(%210 : memref<1xi64>) writes(%218 : memref<1xi64>) on "a" {tegula.device = "a"}
    %219 = task.alloc in "b" at 576 : memref<1xi64>
    task.launch @cumsum_4 reads(%211 : memref<1xi64>) writes(%219 : memref<1xi64>) on "b" {tegula.device = "b"}
    %220 = task.alloc in "c" at 576 : memref<1xi64>
    task.launch @cumsum_4 reads(%212 : memref<1xi64>) writes(%220 : memref<1xi64>) on "c" {tegula.device = "c"}
    %221 = task.alloc in "d" at 576 : memref<1xi64>
    task.launch @cumsum_4 reads(%213 : memref<1xi64>) writes(%221 : memref<1xi64>) on "d" {tegula.device = "d"}
    %222 = task.alloc in "a" at 896 : memref<1xi64>
    task.launch @mul_sub reads(%218, %214 : memref<1xi64>, memref<1xi64>) writes(%222 : memref<1xi64>) on "a" {tegula.device = "a"}
    %223 = task.alloc in "b" at 896 : memref<1xi64>
    task.launch @mul_sub reads(%219, %215 : memref<1xi64>, memref<1xi64>) writes(%223 : memref<1xi64>) on "b" {tegula.device = "b"}
    %224 = task.alloc in "c" at 896 : memref<1xi64>
    task.launch @mul_sub reads(%220, %216 : memref<1xi64>, memref<1xi64>) writes(%224 : memref<1xi64>) on "c" {tegula.device = "c"}
    %225 = task.alloc in "d" at 896 : memref<1xi64>
    task.launch @mul_sub reads(%221, %217 : memref<1xi64>, memref<1xi64>) writes(%225 : memref<1xi64>) on "d" {tegula.device = "d"}
    %226 = task.alloc in "a" at 640 : memref<1xi64>
    %227 = task.alloc in "a" at 1280 : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%218, %210 : memref<1xi64>, memref<1xi64>) writes(%226, %227 : memref<1xi64>, memref<1xi64>) on "a" {tegula.device = "a"}
    %228 = task.alloc in "b" at 640 : memref<1xi64>
    %229 = task.alloc in "b" at 1280 : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%219, %211 : memref<1xi64>, memref<1xi64>) writes(%228, %229 : memref<1xi64>, memref<1xi64>) on "b" {tegula.device = "b"}
    %230 = task.alloc in "c" at 640 : memref<1xi64>
    %231 = task.alloc in "c" at 1280 : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%220, %212 : memref<1xi64>, memref<1xi64>) writes(%230, %231 : memref<1xi64>, memref<1xi64>) on "c" {tegula.device = "c"}
    %232 = task.alloc in "d" at 640 : memref<1xi64>
    %233 = task.alloc in "d" at 1280 : memref<1xi64>
    task.launch @add_compare_cast_reduce reads(%221, %213 : memref<1xi64>, memref<1xi64>) writes(%232, %233 : memref<1xi64>, memref<1xi64>) on "d" {tegula.device = "d"}
    %234 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %235 = task.alloc in "a" at 1536 : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%226, %222, %234 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%235 : memref<1x8xi64>) on "a" {tegula.device = "a"}
    %236 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %237 = task.alloc in "b" at 1536 : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%228, %223, %236 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%237 : memref<1x8xi64>) on "b" {tegula.device = "b"}
    %238 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %239 = task.alloc in "c" at 1536 : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%230, %224, %238 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%239 : memref<1x8xi64>) on "c" {tegula.device = "c"}
    %240 = task.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi64> : memref<8xi64>
    %241 = task.alloc in "d" at 1536 : memref<1x8xi64>
    task.launch @minimum_gather_sub_add reads(%232, %225, %240 : memref<1xi64>, memref<1xi64>, memref<8xi64>) writes(%241 : memref<1x8xi64>) on "d" {tegula.device = "d"}
    task.wait %195 on "a"
    %242 = task.view %186 : memref<8x8xf32> -> memref<1x8x8xf32>
    %243 = task.alloc in "a" at 512 : memref<1x8x8xf32>
    task.launch @gather_5 reads(%242, %235 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%243 : memref<1x8x8xf32>) on "a" {tegula.device = "a"}
    task.wait %196 on "b"
    %244 = task.view %188 : memref<8x8xf32> -> memref<1x8x8xf32>
    %245 = task.alloc in "b" at 512 : memref<1x8x8xf32>
    task.launch @gather_5 reads(%244, %237 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%245 : memref<1x8x8xf32>) on "b" {tegula.device = "b"}
    task.wait %197 on "c"
    %246 = task.view %190 : memref<8x8xf32> -> memref<1x8x8xf32>
    %247 = task.alloc in "c" at 512 : memref<1x8x8xf32>
    task.launch @gather_5 reads(%246, %239 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%247 : memref<1x8x8xf32>) on "c" {tegula.device = "c"}
    task.wait %194 on "d"
    %248 = task.view %192 : memref<8x8xf32> -> memref<1x8x8xf32>
    %249 = task.alloc in "d" at 512 : memref<1x8x8xf32>
    task.launch @gather_5 reads(%248, %241 : memref<1x8x8xf32>, memref<1x8xi64>) writes(%249 : memref<1x8x8xf32>) on "d" {tegula.device = "d"}
    %250 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %251 = task.alloc in "a" at 256 : memref<8xi64>
    task.launch @add_compare_sub_select reads(%214, %200, %199, %250 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%251 : memref<8xi64>) on "a" {tegula.device = "a"}
    %252 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %253 = task.alloc in "b" at 256 : memref<8xi64>
    task.launch @add_compare_sub_select reads(%215, %203, %202, %252 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%253 : memref<8xi64>) on "b" {tegula.device = "b"}
    %254 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %255 = task.alloc in "c" at 256 : memref<8xi64>
    task.launch @add_compare_sub_select reads(%216, %206, %205, %254 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%255 : memref<8xi64>) on "c" {tegula.device = "c"}
    %256 = task.constant dense<[[0], [1], [2], [3], [4], [5], [6], [7]]> : tensor<8x1xi64> : memref<8x1xi64>
    %257 = task.alloc in "d" at 256 : memref<8xi64>
    task.launch @add_compare_sub_select reads(%217, %209, %208, %256 : memref<1xi64>, memref<1xi64>, memref<9xi64>, memref<8x1xi64>) writes(%257 : memref<8xi64>) on "d" {tegula.device = "d"}
    %258 = task.alloc in "a" at 1600 : memref<8xi1>
    task.launch @compare reads(%251 : memref<8xi64>) writes(%258 : memref<8xi1>) on "a" {tegula.device = "a"}
    %259 = task.alloc in "b" at 1600 : memref<8xi1>
    task.launch @compare reads(%253 : memref<8xi64>) writes(%259 : memref<8xi1>) on "b" {tegula.device = "b"}
    %260 = task.alloc in "c" at 1600 : memref<8xi1>
    task.launch @compare reads(%255 : memref<8xi64>) writes(%260 : memref<8xi1>) on "c" {tegula.device = "c"}
    %261 = task.alloc in "d" at 1600 : memref<8xi1>
    task.launch @compare reads(%257 : memref<8xi64>) writes(%261 : memref<8xi1>) on "d" {tegula.device = "d"}
    %262 = task.alloc in "a" at 1664 : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%251, %222, %234, %258 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%262 : memref<8xi64>) on "a" {tegula.device = "a"}
    %263 = task.alloc in "b" at 1664 : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%253, %223, %236, %259 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%263 : memref<8xi64>) on "b" {tegula.device = "b"}
    %264 = task.alloc in "c" at 1664 : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%255, %224, %238, %260 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%264 : memref<8xi64>) on "c" {tegula.device = "c"}
    %265 = task.alloc in "d" at 1664 : memref<8xi64>
    task.launch @minimum_gather_add_select reads(%257, %225, %240, %261 : memref<8xi64>, memref<1xi64>, memref<8xi64>, memref<8xi1>) writes(%265 : memref<8xi64>) on "d" {tegula.device = "d"}
    %266 = task.alloc in "a" at 256 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%243, %33, %227 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%266 : memref<8x8xf32>) on "a" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "a"}
    %267 = task.alloc in "b" at 256 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%245, %35, %229 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%267 : memref<8x8xf32>) on "b" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "b"}
    %268 = task.alloc in "c" at 256 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%247, %37, %231 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%268 : memref<8x8xf32>) on "c" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "c"}
    %269 = task.alloc in "d" at 256 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%249, %39, %233 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%269 : memref<8x8xf32>) on "d" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "d"}
    %270 = task.alloc in "a" at 768 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%243, %33, %227 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%270 : memref<8x8xf32>) on "a" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "a"}
    %271 = task.alloc in "b" at 768 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%245, %35, %229 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%271 : memref<8x8xf32>) on "b" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "b"}
    %272 = task.alloc in "c" at 768 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%247, %37, %231 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%272 : memref<8x8xf32>) on "c" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "c"}
    %273 = task.alloc in "d" at 768 : memref<8x8xf32>
    task.launch @indexed_matmul reads(%249, %39, %233 : memref<1x8x8xf32>, memref<1x8x8xf32>, memref<1xi64>) writes(%273 : memref<8x8xf32>) on "d" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 2 : i64}, tegula.device = "d"}
    %274 = task.alloc in "a" at 512 : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%258, %266, %262, %270, %235, %33, %227 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%274 : memref<1x8x8xf32>) on "a" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "a"}
    %275 = task.record on "a"
    %276 = task.alloc in "b" at 512 : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%259, %267, %263, %271, %237, %35, %229 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%276 : memref<1x8x8xf32>) on "b" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "b"}
    %277 = task.record on "b"
    %278 = task.alloc in "c" at 512 : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%260, %268, %264, %272, %239, %37, %231 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%278 : memref<1x8x8xf32>) on "c" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "c"}
    %279 = task.record on "c"
    %280 = task.alloc in "d" at 512 : memref<1x8x8xf32>
    task.launch @gather_select_silu_indexed_matmul reads(%261, %269, %265, %273, %241, %39, %233 : memref<8xi1>, memref<8x8xf32>, memref<8xi64>, memref<8x8xf32>, memref<1x8xi64>, memref<1x8x8xf32>, memref<1xi64>) writes(%280 : memref<1x8x8xf32>) on "d" {task.products = {batch = 1 : i64, m = 8 : i64, k = 8 : i64, n = 8 : i64, element = "f32", ids = 6 : i64}, tegula.device = "d"}
    %281 = task.record on "d"
    %282 = task.alloc in "a" at 0 : memref<4x8xf32>
    task.launch @zero_2 writes(%282 : memref<4x8xf32>) on "a" {tegula.device = "a"}
    %283 = task.record on "a"
    %284 = task.alloc in "b" at 0 : memref<4x8xf32>
    task.launch @zero_2 writes(%284 : memref<4x8xf32>) on "b" {tegula.device = "b"}
    %285 = task.record on "b"
    %286 = task.alloc in "c" at 0 : memref<4x8xf32>
    task.launch @zero_2 writes(%286 : memref<4x8xf32>) on "c" {tegula.device = "c"}
    %287 = task.record on "c"
    %288 = task.alloc in "d" at 0 : memref<4x8xf32>
    task.launch @zero_2 writes(%288 : memref<4x8xf32>) on "d" {tegula.device = "d"}
    %289 = task.record on "d"
    task.wait %275 on "a.out"
    %290 = task.view %274 : memref<1x8x8xf32> -> memref<8x8xf32>
    task.send %290 by %162[0] to "a" on "a.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.wait %283 on "a.in"
    task.receive %282 by %150[0] from "a" on "a.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.wait %277 on "b.out"
    %291 = task.view %276 : memref<1x8x8xf32> -> memref<8x8xf32>
    task.send %291 by %163[1] to "b" on "b.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.wait %285 on "b.in"
    task.receive %284 by %152[1] from "b" on "b.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.wait %279 on "c.out"
    %292 = task.view %278 : memref<1x8x8xf32> -> memref<8x8xf32>
    task.send %292 by %164[2] to "c" on "c.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.wait %287 on "c.in"
    task.receive %286 by %154[2] from "c" on "c.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.wait %281 on "d.out"
    %293 = task.view %280 : memref<1x8x8xf32> -> memref<8x8xf32>
    task.send %293 by %165[3] to "d" on "d.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.wait %289 on "d.in"
    task.receive %288 by %156[3] from "d" on "d.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %290 by %162[1] to "b" on "a.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %284 by %152[0] from "a" on "b.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %291 by %163[2] to "c" on "b.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %286 by %154[1] from "b" on "c.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %292 by %164[3] to "d" on "c.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %288 by %156[2] from "c" on "d.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %293 by %165[0] to "a" on "d.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %282 by %150[3] from "d" on "a.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %290 by %162[2] to "c" on "a.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %286 by %154[0] from "a" on "c.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %291 by %163[3] to "d" on "b.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %288 by %156[1] from "b" on "d.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %292 by %164[0] to "a" on "c.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %282 by %150[2] from "c" on "a.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %293 by %165[1] to "b" on "d.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %284 by %152[3] from "d" on "b.in" : memref<4x8xf32>, memref<4x1x2xi64>
    task.send %290 by %162[3] to "d" on "a.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %288 by %156[0] from "a" on "d.in" : memref<4x8xf32>, memref<4x1x2xi64>
    %294 = task.record on "d.in"
    task.send %291 by %163[0] to "a" on "b.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %282 by %150[1] from "b" on "a.in" : memref<4x8xf32>, memref<4x1x2xi64>
    %295 = task.record on "a.in"
    task.send %292 by %164[1] to "b" on "c.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %284 by %152[2] from "c" on "b.in" : memref<4x8xf32>, memref<4x1x2xi64>
    %296 = task.record on "b.in"
    task.send %293 by %165[2] to "c" on "d.out" : memref<8x8xf32>, memref<4x1x2xi64>
    task.receive %286 by %154[3] from "d" on "c.in" : memref<4x8xf32>, memref<4x1x2xi64>
    %297 = task.record on "c.in"
    task.wait %295 on "a"
    %298 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %299 = task.alloc in "a" at 128 : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%173, %298, %282, %44 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%299 : memref<2x8xf32>) on "a" {tegula.device = "a"}
    %300 = task.record on "a"
    task.wait %296 on "b"
    %301 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %302 = task.alloc in "b" at 128 : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%177, %301, %284, %45 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%302 : memref<2x8xf32>) on "b" {tegula.device = "b"}
    %303 = task.record on "b"
    task.wait %297 on "c"
    %304 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %305 = task.alloc in "c" at 128 : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%181, %304, %286, %46 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%305 : memref<2x8xf32>) on "c" {tegula.device = "c"}
    %306 = task.record on "c"
    task.wait %294 on "d"
    %307 = task.constant dense<[0, 1, 2, 3]> : tensor<4xi64> : memref<4xi64>
    %308 = task.alloc in "d" at 128 : memref<2x8xf32>
    task.launch @compare_maximum_gather_gather_1 reads(%185, %307, %288, %47 : memref<2x2xi64>, memref<4xi64>, memref<4x8xf32>, memref<2x2xf32>) writes(%308 : memref<2x8xf32>) on "d" {tegula.device = "d"}
    %309 = task.record on "d"
    task.wait %300 on "a.out"
    %310 = task.alloc at 0 : memref<2x8xf32>
    task.copy %299 to %310 on "a.out" : memref<2x8xf32> -> memref<2x8xf32>
    %311 = task.record on "a.out"
    task.wait %303 on "b.out"
    %312 = task.alloc at 64 : memref<2x8xf32>
    task.copy %302 to %312 on "b.out" : memref<2x8xf32> -> memref<2x8xf32>
    %313 = task.record on "b.out"
    task.wait %306 on "c.out"
    %314 = task.alloc at 128 : memref<2x8xf32>
    task.copy %305 to %314 on "c.out" : memref<2x8xf32> -> memref<2x8xf32>
    %315 = task.record on "c.out"
    task.wait %309 on "d.out"
    %316 = task.alloc at 192 : memref<2x8xf32>
    task.copy %308 to %316 on "d.out" : memref<2x8xf32> -> memref<2x8xf32>
    %317 = task.record on "d.out"
    task.wait %311
    task.wait %313
    task.wait %315
    task.wait %317
    %y = task.alloc : memref<1x8x8xf32>
    task.launch @concat_2 reads(%310, %312, %314, %316 : memref<2x8xf32>, memref<2x8xf32>, memref<2x8xf32>, memref<2x8xf32>) writes(%y : memref<1x8x8xf32>)
    func.return %y : memref<1x8x8xf32>
  }
  func.func private @topk(%in0: memref<2x4xf32>, %out0: memref<2x2xf32>, %out1: memref<2x2xi64>) attributes {task.operators = "topk", task.operations = 16 : i64, task.anchor = "topk", task.tier = 2 : i64} {
    %0 = arith.constant 2147483647 : i32
    %1 = arith.constant 0 : i32
    %2 = arith.constant -1 : i32
    %3 = arith.constant 4 : i32
    tile.for %d0 to 2 {
      %keys = tile.buffer : memref<4xi32>
      %places = tile.buffer : memref<4xi32>
      %order = tile.buffer : memref<2xi32>
      tile.for %k to 4 vector 4 {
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
        tile.for %k_1 to 4 vector 4 {
          %16 = tile.load %keys[%k_1] : memref<4xi32>
          tile.store min %16, %least[] : memref<i32>
        }
        %17 = tile.load %least[] : memref<i32>
        tile.for %k_2 to 4 vector 4 {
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
      tile.for %rank_1 to 2 vector 2 {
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
  func.func private @softmax(%in0: memref<2x4xf32>, %out0: memref<2x4xf32>) attributes {task.operators = "softmax", task.operations = 40 : i64, task.anchor = "softmax", task.tier = 2 : i64} {
    %0 = arith.constant 0xff800000 : f32
    %1 = arith.constant 0.000000e+00 : f32
    %2 = arith.constant 1.000000e+00 : f32
    tile.for %d0 to 2 {
      %row = tile.buffer : memref<4xf32>
      %peak = tile.buffer : memref<f32>
      tile.store %0, %peak[] : memref<f32>
      tile.for %k to 4 vector 4 {
        %3 = tile.load %in0[%d0, %k] : memref<2x4xf32>
        tile.store max %3, %peak[] : memref<f32>
      }
      %4 = tile.load %peak[] : memref<f32>
      %total = tile.buffer : memref<f32>
      tile.store %1, %total[] : memref<f32>
      tile.for %k_1 to 4 vector 4 {
        %5 = tile.load %in0[%d0, %k_1] : memref<2x4xf32>
        %6 = arith.subf %5, %4 : f32
        %7 = math.exp %6 fastmath<afn> : f32
        tile.store add %7, %total[] : memref<f32>
        tile.store %7, %row[%k_1] : memref<4xf32>
      }
      %8 = tile.load %total[] : memref<f32>
      %9 = arith.divf %2, %8 : f32
      tile.for %k_2 to 4 vector 4 {
        %10 = tile.load %row[%k_2] : memref<4xf32>
        %11 = arith.mulf %10, %9 : f32
        tile.store %11, %out0[%d0, %k_2] : memref<2x4xf32>
      }
    }
    func.return
  }
  func.func private @gather_elements(%in0: memref<2x4xf32>, %in1: memref<2x2xi64>, %out0: memref<2x2xf32>) attributes {task.operators = "gather_elements", task.operations = 0 : i64, task.anchor = "gather_elements", task.tier = 2 : i64} {
    tile.for %d0 to 2 {
      tile.for %d1 to 2 vector 2 {
        %0 = tile.load %in1[%d0, %d1] : memref<2x2xi64>
        %1 = tile.checked_index %0 in 4 : i64
        %2 = tile.load %in0[%d0, %1] : memref<2x4xf32>
        tile.store %2, %out0[%d0, %d1] : memref<2x2xf32>
      }
    }
    func.return
  }
  func.func private @gather(%in0: memref<2x2xi64>, %in1: memref<4xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    tile.for %i0 to 1 {
      tile.for %i1 to 2 {
        tile.for %i2 to 2 vector 2 {
          %0 = tile.load %in0[%i0 * 2 + %i1, %i2] : memref<2x2xi64>
          %1 = tile.checked_index %0 in 4 : i64
          %2 = tile.load %in1[%1] : memref<4xi64>
          tile.store %2, %out0[%i0 * 4 + %i1 * 2 + %i2, 0] : memref<4x1xi64>
        }
      }
    }
    func.return
  }
  func.func private @compare_cast(%in0: memref<4x1xi64>, %in1: memref<4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "compare cast", task.operations = 32 : i64, task.tier = 2 : i64} {
    tile.for %d0 to 4 {
      tile.for %d1 to 4 vector 4 {
        %0 = tile.load %in0[%d0, 0] : memref<4x1xi64>
        %1 = tile.load %in1[%d1] : memref<4xi64>
        %2 = arith.cmpi eq, %0, %1 : i64
        %3 = arith.extui %2 : i1 to i64
        tile.store %3, %out0[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @cumsum(%in0: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "cumsum", task.operations = 16 : i64, task.anchor = "cumsum", task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %total = tile.buffer : memref<4xi64>
    tile.for %d0 to 4 vector 4 {
      tile.store %0, %total[%d0] : memref<4xi64>
    }
    tile.for %k to 4 {
      tile.for %d0_1 to 4 vector 4 {
        %1 = tile.load %total[%d0_1] : memref<4xi64>
        %2 = tile.load %in0[%k, %d0_1] : memref<4x4xi64>
        %3 = arith.addi %1, %2 : i64
        tile.store %3, %total[%d0_1] : memref<4xi64>
        tile.store %1, %out0[%k, %d0_1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @reduce_minimum(%in0: memref<4x4xi64>, %out0: memref<1x4xi64>) attributes {task.operators = "reduce minimum", task.operations = 20 : i64, task.anchor = "reduce", task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 4 : i64
    %total = tile.buffer : memref<4xi64>
    tile.for %d0 to 4 vector 4 {
      tile.store %0, %total[%d0] : memref<4xi64>
    }
    tile.for %k0 to 4 {
      tile.for %d0_1 to 4 vector 4 {
        %2 = tile.load %in0[%k0, %d0_1] : memref<4x4xi64>
        tile.store add %2, %total[%d0_1] : memref<4xi64>
      }
    }
    tile.for %d0_2 to 4 vector 4 {
      %3 = tile.load %total[%d0_2] : memref<4xi64>
      %4 = arith.minsi %3, %1 : i64
      tile.store %4, %out0[0, %d0_2] : memref<1x4xi64>
    }
    func.return
  }
  func.func private @cumsum_1(%in0: memref<1x4xi64>, %out0: memref<4xi64>) attributes {task.operators = "cumsum", task.operations = 4 : i64, task.anchor = "cumsum", task.tier = 2 : i64} {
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
  func.func private @gather_1(%in0: memref<4xi64>, %in1: memref<4x1xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather", task.tier = 2 : i64} {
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
  func.func private @gather_elements_compare_add_select(%in0: memref<4x4xi64>, %in1: memref<4x1xi64>, %in2: memref<4x1xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "gather_elements compare add select", task.operations = 12 : i64, task.anchor = "gather_elements", task.tier = 2 : i64} {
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
  func.func private @scatter(%in0: memref<4x1xi64>, %in1: memref<4x1xi64>, %out0: memref<5xi64>) attributes {task.operators = "scatter", task.operations = 0 : i64, task.anchor = "scatter", task.tier = 2 : i64} {
    %0 = arith.constant -1 : i64
    tile.for %d0 to 5 vector 4 {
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
  func.func private @compare_maximum_gather_gather(%in0: memref<5xi64>, %in1: memref<2xi64>, %in2: memref<2x8xf32>, %out0: memref<4x8xf32>) attributes {task.operators = "compare maximum gather gather select", task.operations = 40 : i64, task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 0.000000e+00 : f32
    tile.for %i0 to 1 {
      tile.for %i1 to 4 {
        %compare = tile.buffer : memref<1x1xi1>
        tile.for %compare.d2 to 1 {
          %2 = tile.load %in0[%i0 * 4 + %i1 + %compare.d2] : memref<5xi64>
          %3 = arith.cmpi sge, %2, %0 : i64
          tile.store %3, %compare[%i0, %compare.d2] : memref<1x1xi1>
        }
        %gather = tile.buffer : memref<i64>
        %4 = tile.load %in0[%i0 * 4 + %i1] : memref<5xi64>
        %5 = arith.maxsi %4, %0 : i64
        %6 = tile.checked_index %5 in 2 : i64
        %7 = tile.load %in1[%6] : memref<2xi64>
        tile.store %7, %gather[] : memref<i64>
        %8 = tile.load %gather[] : memref<i64>
        %9 = tile.checked_index %8 in 2 : i64
        tile.for %j0 to 8 vector 8 {
          %10 = tile.load %in2[%9, %j0] : memref<2x8xf32>
          %11 = tile.load %compare[0, 0] : memref<1x1xi1>
          %12 = arith.select %11, %10, %1 : f32
          tile.store %12, %out0[%i0 * 4 + %i1, %j0] : memref<4x8xf32>
        }
      }
    }
    func.return
  }
  func.func private @cumsum_minimum(%in0: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "cumsum minimum", task.operations = 32 : i64, task.anchor = "cumsum", task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 8 : i64
    %total = tile.buffer : memref<4xi64>
    tile.for %d0 to 4 vector 4 {
      tile.store %0, %total[%d0] : memref<4xi64>
    }
    tile.for %k to 4 {
      tile.for %d0_1 to 4 vector 4 {
        %2 = tile.load %total[%d0_1] : memref<4xi64>
        %3 = tile.load %in0[%k, %d0_1] : memref<4x4xi64>
        %4 = arith.addi %2, %3 : i64
        tile.store %4, %total[%d0_1] : memref<4xi64>
        %5 = arith.minsi %2, %1 : i64
        tile.store %5, %out0[%k, %d0_1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @sub_minimum(%in0: memref<4x4xi64>, %in1: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "sub minimum", task.operations = 32 : i64, task.tier = 2 : i64} {
    %0 = arith.constant 8 : i64
    tile.for %d0 to 4 {
      tile.for %d1 to 4 vector 4 {
        %1 = tile.load %in0[%d0, %d1] : memref<4x4xi64>
        %2 = arith.subi %0, %1 : i64
        %3 = tile.load %in1[%d0, %d1] : memref<4x4xi64>
        %4 = arith.minsi %2, %3 : i64
        tile.store %4, %out0[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @reduce(%in0: memref<4x4xi64>, %out0: memref<4x1xi64>) attributes {task.operators = "reduce", task.operations = 16 : i64, task.anchor = "reduce", task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %total = tile.buffer : memref<4xi64>
    tile.for %d0 to 4 vector 4 {
      tile.store %0, %total[%d0] : memref<4xi64>
    }
    tile.for %k0 to 4 {
      tile.for %d0_1 to 4 vector 4 {
        %1 = tile.load %in0[%k0, %d0_1] : memref<4x4xi64>
        tile.store add %1, %total[%d0_1] : memref<4xi64>
      }
    }
    tile.for %d0_2 to 4 vector 4 {
      %2 = tile.load %total[%d0_2] : memref<4xi64>
      tile.store %2, %out0[%d0_2, 0] : memref<4x1xi64>
    }
    func.return
  }
  func.func private @cumsum_2(%in0: memref<4x1xi64>, %out0: memref<1x4xi64>) attributes {task.operators = "cumsum", task.operations = 4 : i64, task.anchor = "cumsum", task.tier = 2 : i64} {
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
  func.func private @add(%in0: memref<1x4xi64>, %in1: memref<4x4xi64>, %out0: memref<4x4xi64>) attributes {task.operators = "add", task.operations = 16 : i64, task.tier = 2 : i64} {
    tile.for %d0 to 4 {
      tile.for %d1 to 4 vector 4 {
        %0 = tile.load %in0[0, %d1] : memref<1x4xi64>
        %1 = tile.load %in1[%d0, %d1] : memref<4x4xi64>
        %2 = arith.addi %0, %1 : i64
        tile.store %2, %out0[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @gather_2(%in0: memref<4x4xi64>, %in1: memref<i64>, %out0: memref<4xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    %0 = tile.load %in1[] : memref<i64>
    %1 = tile.checked_index %0 in 4 : i64
    tile.for %j0 to 4 vector 4 {
      %2 = tile.load %in0[%1, %j0] : memref<4x4xi64>
      tile.store %2, %out0[%j0] : memref<4xi64>
    }
    func.return
  }
  func.func private @cumsum_3(%in0: memref<4xi64>, %out0: memref<4xi64>) attributes {task.operators = "cumsum", task.operations = 4 : i64, task.anchor = "cumsum", task.tier = 2 : i64} {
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
  func.func private @concat(%in0: memref<4xi64>, %in1: memref<4xi64>, %out0: memref<4x1x2xi64>) attributes {task.operators = "concat", task.operations = 0 : i64, task.anchor = "concat", task.tier = 2 : i64} {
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
  func.func private @concat_1(%in0: memref<4x4xi64>, %in1: memref<4x4xi64>, %out0: memref<4x4x1x2xi64>) attributes {task.operators = "concat", task.operations = 0 : i64, task.anchor = "concat", task.tier = 2 : i64} {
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
  func.func private @gather_3(%in0: memref<4x4x1x2xi64>, %in1: memref<i64>, %out0: memref<4x1x2xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    tile.for %d0 to 4 {
      %0 = tile.load %in1[] : memref<i64>
      %1 = tile.checked_index %0 in 4 : i64
      tile.for %j0 to 1 {
        tile.for %j1 to 2 vector 2 {
          %2 = tile.load %in0[%d0, %1, %j0, %j1] : memref<4x4x1x2xi64>
          tile.store %2, %out0[%d0, %j0, %j1] : memref<4x1x2xi64>
        }
      }
    }
    func.return
  }
  func.func private @gather_4(%in0: memref<4x1xi64>, %in1: memref<i64>, %out0: memref<1xi64>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    %0 = tile.load %in1[] : memref<i64>
    %1 = tile.checked_index %0 in 4 : i64
    tile.for %j0 to 1 {
      %2 = tile.load %in0[%1, %j0] : memref<4x1xi64>
      tile.store %2, %out0[%j0] : memref<1xi64>
    }
    func.return
  }
  func.func private @compare_gather_gather_sub(%in0: memref<2x2xi64>, %in1: memref<4xi64>, %in2: memref<2x2xi64>, %in3: memref<4xi64>, %in4: memref<4xi64>, %in5: memref<4x4xi64>, %in6: memref<i64>, %out0: memref<2x2xi64>, %out1: memref<2x2xi64>) attributes {task.operators = "compare gather gather sub gather compare bit_and mul gather gather add add select select", task.operations = 36 : i64, task.tier = 2 : i64} {
    %0 = arith.constant 8 : i64
    %1 = arith.constant 0 : i64
    %2 = arith.constant -1 : i64
    %gather = tile.buffer : memref<2x2xi64>
    %gather1 = tile.buffer : memref<2x2xi64>
    tile.for %gather1.i0 to 2 {
      tile.for %gather1.i1 to 2 vector 2 {
        %3 = tile.load %in2[%gather1.i0, %gather1.i1] : memref<2x2xi64>
        %4 = tile.checked_index %3 in 4 : i64
        %5 = tile.load %in1[%4] : memref<4xi64>
        tile.store %5, %gather[%gather1.i0, %gather1.i1] : memref<2x2xi64>
        %6 = tile.load %gather[%gather1.i0, %gather1.i1] : memref<2x2xi64>
        %7 = tile.checked_index %6 in 4 : i64
        %8 = tile.load %in4[%7] : memref<4xi64>
        tile.store %8, %gather1[%gather1.i0, %gather1.i1] : memref<2x2xi64>
      }
    }
    %gather2 = tile.buffer : memref<4xi64>
    %9 = tile.load %in6[] : memref<i64>
    %10 = tile.checked_index %9 in 4 : i64
    tile.for %gather2.j0 to 4 vector 4 {
      %11 = tile.load %in5[%10, %gather2.j0] : memref<4x4xi64>
      tile.store %11, %gather2[%gather2.j0] : memref<4xi64>
    }
    tile.for %gather4.i0 to 2 {
      tile.for %gather4.i1 to 2 {
        %gather3 = tile.buffer : memref<i64>
        %12 = tile.load %gather[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %13 = tile.checked_index %12 in 4 : i64
        %14 = tile.load %gather2[%13] : memref<4xi64>
        %15 = arith.muli %12, %0 : i64
        %16 = arith.addi %15, %14 : i64
        tile.store %16, %gather3[] : memref<i64>
        %17 = tile.load %gather[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %18 = tile.checked_index %17 in 4 : i64
        %19 = tile.load %in3[%18] : memref<4xi64>
        %20 = tile.load %in0[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %21 = arith.subi %20, %19 : i64
        %22 = tile.load %gather1[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        %23 = arith.cmpi slt, %21, %22 : i64
        %24 = arith.cmpi sge, %20, %1 : i64
        %25 = arith.andi %24, %23 : i1
        %26 = tile.load %gather3[] : memref<i64>
        %27 = arith.addi %26, %21 : i64
        %28 = arith.select %25, %27, %2 : i64
        %29 = arith.select %25, %20, %2 : i64
        tile.store %28, %out0[%gather4.i0, %gather4.i1] : memref<2x2xi64>
        tile.store %29, %out1[%gather4.i0, %gather4.i1] : memref<2x2xi64>
      }
    }
    func.return
  }
  func.func private @compare_sub_select_gather(%in0: memref<1x1xi64>, %in1: memref<9xi64>, %out0: memref<1xi64>) attributes {task.operators = "compare sub select gather", task.operations = 3 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 9 : i64
    tile.for %i0 to 1 {
      %select = tile.buffer : memref<i64>
      %2 = tile.load %in0[0, %i0] : memref<1x1xi64>
      %3 = arith.cmpi slt, %2, %0 : i64
      %4 = arith.subi %2, %1 : i64
      %5 = arith.select %3, %4, %2 : i64
      tile.store %5, %select[] : memref<i64>
      %6 = tile.load %select[] : memref<i64>
      %7 = tile.checked_index %6 in 9 : i64
      %8 = tile.load %in1[%7] : memref<9xi64>
      tile.store %8, %out0[%i0] : memref<1xi64>
    }
    func.return
  }
  func.func private @add_div(%in0: memref<1xi64>, %out0: memref<1xi64>) attributes {task.operators = "add div", task.operations = 2 : i64, task.tier = 2 : i64} {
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
  func.func private @cumsum_4(%in0: memref<1xi64>, %out0: memref<1xi64>) attributes {task.operators = "cumsum", task.operations = 1 : i64, task.anchor = "cumsum", task.tier = 2 : i64} {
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
  func.func private @mul_sub(%in0: memref<1xi64>, %in1: memref<1xi64>, %out0: memref<1xi64>) attributes {task.operators = "mul sub", task.operations = 2 : i64, task.tier = 2 : i64} {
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
  func.func private @add_compare_cast_reduce(%in0: memref<1xi64>, %in1: memref<1xi64>, %out0: memref<1xi64>, %out1: memref<1xi64>) attributes {task.operators = "add compare cast reduce compare select", task.operations = 6 : i64, task.anchor = "reduce", task.tier = 2 : i64} {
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
  func.func private @minimum_gather_sub_add(%in0: memref<1xi64>, %in1: memref<1xi64>, %in2: memref<8xi64>, %out0: memref<1x8xi64>) attributes {task.operators = "minimum gather sub add minimum", task.operations = 18 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 7 : i64
    tile.for %minimum.d0 to 1 {
      %gather = tile.buffer : memref<1x1xi64>
      %2 = tile.load %in0[%minimum.d0] : memref<1xi64>
      %3 = arith.minsi %2, %0 : i64
      %4 = tile.checked_index %3 in 1 : i64
      %5 = tile.load %in1[%4] : memref<1xi64>
      %6 = arith.subi %0, %5 : i64
      tile.store %6, %gather[0, %minimum.d0] : memref<1x1xi64>
      tile.for %minimum.d1 to 8 vector 4 {
        %7 = tile.load %gather[0, 0] : memref<1x1xi64>
        %8 = tile.load %in2[%minimum.d1] : memref<8xi64>
        %9 = arith.addi %7, %8 : i64
        %10 = arith.minsi %9, %1 : i64
        tile.store %10, %out0[%minimum.d0, %minimum.d1] : memref<1x8xi64>
      }
    }
    func.return
  }
  func.func private @gather_5(%in0: memref<1x8x8xf32>, %in1: memref<1x8xi64>, %out0: memref<1x8x8xf32>) attributes {task.operators = "gather", task.operations = 0 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    tile.for %i0 to 1 {
      tile.for %i1 to 8 {
        %0 = tile.load %in1[%i0, %i1] : memref<1x8xi64>
        %1 = tile.checked_index %0 in 8 : i64
        tile.for %j0 to 8 vector 8 {
          %2 = tile.load %in0[0, %1, %j0] : memref<1x8x8xf32>
          tile.store %2, %out0[%i0, %i1, %j0] : memref<1x8x8xf32>
        }
      }
    }
    func.return
  }
  func.func private @add_compare_sub_select(%in0: memref<1xi64>, %in1: memref<1xi64>, %in2: memref<9xi64>, %in3: memref<8x1xi64>, %out0: memref<8xi64>) attributes {task.operators = "add compare sub select gather compare cast reduce", task.operations = 28 : i64, task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 9 : i64
    %gather = tile.buffer : memref<1xi64>
    tile.for %gather.i0 to 1 {
      %select = tile.buffer : memref<i64>
      %2 = tile.load %in0[%gather.i0] : memref<1xi64>
      %3 = tile.load %in1[%gather.i0] : memref<1xi64>
      %4 = arith.addi %2, %3 : i64
      %5 = arith.cmpi slt, %4, %0 : i64
      %6 = arith.subi %4, %1 : i64
      %7 = arith.select %5, %6, %4 : i64
      tile.store %7, %select[] : memref<i64>
      %8 = tile.load %select[] : memref<i64>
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
  func.func private @compare(%in0: memref<8xi64>, %out0: memref<8xi1>) attributes {task.operators = "compare", task.operations = 8 : i64, task.tier = 2 : i64} {
    %0 = arith.constant 1 : i64
    tile.for %d0 to 8 vector 4 {
      %1 = tile.load %in0[%d0] : memref<8xi64>
      %2 = arith.cmpi slt, %1, %0 : i64
      tile.store %2, %out0[%d0] : memref<8xi1>
    }
    func.return
  }
  func.func private @minimum_gather_add_select(%in0: memref<8xi64>, %in1: memref<1xi64>, %in2: memref<8xi64>, %in3: memref<8xi1>, %out0: memref<8xi64>) attributes {task.operators = "minimum gather add select", task.operations = 24 : i64, task.anchor = "gather", task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    tile.for %i0 to 8 vector 4 {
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
  func.func private @indexed_matmul(%in0: memref<1x8x8xf32>, %in1: memref<1x8x8xf32>, %in2: memref<1xi64>, %out0: memref<8x8xf32>) attributes {task.operators = "indexed_matmul", task.operations = 1024 : i64, task.anchor = "indexed_matmul", task.tier = 3 : i64} {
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
        %b.packed = tile.buffer : memref<1x8x8xf32>
        tile.for %b.packed.j.0 to 1 {
          tile.for %b.packed.k to 8 {
            tile.for %b.packed.j.1 to 8 vector 8 {
              %8 = tile.load %in1[%4, %b.packed.k, %b.packed.j.0 * 8 + %b.packed.j.1] : memref<1x8x8xf32>
              tile.store %8, %b.packed[%b.packed.j.0, %b.packed.k, %b.packed.j.1] : memref<1x8x8xf32>
            }
          }
        }
        tile.for %i.0 to 2 {
          tile.for %j.0 to 1 {
            tile.for %i.1 to 1 {
              %total = tile.buffer : memref<4x8xf32>
              tile.for %i.2 to 4 unroll 4 {
                tile.for %j.1 to 8 vector 8 {
                  tile.store %1, %total[%i.2, %j.1] : memref<4x8xf32>
                }
              }
              tile.for %k to 8 {
                tile.for %i.2_1 to 4 unroll 4 {
                  tile.for %j.1_1 to 8 vector 8 {
                    %9 = tile.load %in0[%t, %i.0 * 4 + %i.1 * 4 + %i.2_1, %k] : memref<1x8x8xf32>
                    %10 = tile.load %b.packed[%j.0, %k, %j.1_1] : memref<1x8x8xf32>
                    %11 = arith.mulf %9, %10 : f32
                    tile.store add %11, %total[%i.2_1, %j.1_1] : memref<4x8xf32>
                  }
                }
              }
              tile.for %i.2_2 to 4 unroll 4 {
                tile.for %j.1_2 to 8 vector 8 {
                  %12 = tile.load %total[%i.2_2, %j.1_2] : memref<4x8xf32>
                  tile.store %12, %out0[%t * 8 + %i.0 * 4 + %i.1 * 4 + %i.2_2, %j.0 * 8 + %j.1_2] : memref<8x8xf32>
                }
              }
            }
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
  func.func private @gather_select_silu_indexed_matmul(%in0: memref<8xi1>, %in1: memref<8x8xf32>, %in2: memref<8xi64>, %in3: memref<8x8xf32>, %in4: memref<1x8xi64>, %in5: memref<1x8x8xf32>, %in6: memref<1xi64>, %out0: memref<1x8x8xf32>) attributes {task.operators = "gather select silu gather select mul gather indexed_matmul gather select", task.operations = 1344 : i64, task.anchor = "indexed_matmul", task.tier = 3 : i64} {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = arith.constant -1.000000e+00 : f32
    %2 = arith.constant 1.000000e+00 : f32
    %3 = arith.constant 0 : i64
    %gather1 = tile.buffer : memref<8x8xf32>
    tile.for %gather1.i0 to 8 {
      %gather = tile.buffer : memref<8xf32>
      %4 = tile.load %in2[%gather1.i0] : memref<8xi64>
      %5 = tile.checked_index %4 in 8 : i64
      tile.for %gather.j0 to 8 vector 8 {
        %6 = tile.load %in3[%5, %gather.j0] : memref<8x8xf32>
        %7 = tile.load %in0[%gather1.i0] : memref<8xi1>
        %8 = arith.select %7, %6, %0 : f32
        tile.store %8, %gather[%gather.j0] : memref<8xf32>
      }
      %9 = tile.load %in2[%gather1.i0] : memref<8xi64>
      %10 = tile.checked_index %9 in 8 : i64
      tile.for %gather1.j0 to 8 vector 8 {
        %11 = tile.load %in1[%10, %gather1.j0] : memref<8x8xf32>
        %12 = tile.load %in0[%gather1.i0] : memref<8xi1>
        %13 = arith.select %12, %11, %0 : f32
        %14 = arith.mulf %13, %1 : f32
        %15 = math.exp %14 fastmath<afn> : f32
        %16 = arith.addf %15, %2 : f32
        %17 = arith.divf %13, %16 : f32
        %18 = tile.load %gather[%gather1.j0] : memref<8xf32>
        %19 = arith.mulf %17, %18 : f32
        tile.store %19, %gather1[%gather1.i0, %gather1.j0] : memref<8x8xf32>
      }
    }
    %gather2 = tile.buffer : memref<1x8x8xf32>
    tile.for %gather2.i0 to 1 {
      tile.for %gather2.i1 to 8 {
        %20 = tile.load %in4[%gather2.i0, %gather2.i1] : memref<1x8xi64>
        %21 = tile.checked_index %20 in 8 : i64
        tile.for %gather2.j0 to 8 vector 8 {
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
        %b.packed = tile.buffer : memref<1x8x8xf32>
        tile.for %b.packed.j.0 to 1 {
          tile.for %b.packed.k to 8 {
            tile.for %b.packed.j.1 to 8 vector 8 {
              %29 = tile.load %in5[%25, %b.packed.k, %b.packed.j.0 * 8 + %b.packed.j.1] : memref<1x8x8xf32>
              tile.store %29, %b.packed[%b.packed.j.0, %b.packed.k, %b.packed.j.1] : memref<1x8x8xf32>
            }
          }
        }
        tile.for %i.0 to 2 {
          tile.for %j.0 to 1 {
            tile.for %i.1 to 1 {
              %total = tile.buffer : memref<4x8xf32>
              tile.for %i.2 to 4 unroll 4 {
                tile.for %j.1 to 8 vector 8 {
                  tile.store %0, %total[%i.2, %j.1] : memref<4x8xf32>
                }
              }
              tile.for %k to 8 {
                tile.for %i.2_1 to 4 unroll 4 {
                  tile.for %j.1_1 to 8 vector 8 {
                    %30 = tile.load %gather2[%t, %i.0 * 4 + %i.1 * 4 + %i.2_1, %k] : memref<1x8x8xf32>
                    %31 = tile.load %b.packed[%j.0, %k, %j.1_1] : memref<1x8x8xf32>
                    %32 = arith.mulf %30, %31 : f32
                    tile.store add %32, %total[%i.2_1, %j.1_1] : memref<4x8xf32>
                  }
                }
              }
              tile.for %i.2_2 to 4 unroll 4 {
                tile.for %j.1_2 to 8 vector 8 {
                  %33 = tile.load %total[%i.2_2, %j.1_2] : memref<4x8xf32>
                  tile.store %33, %indexed_matmul[%t * 8 + %i.0 * 4 + %i.1 * 4 + %i.2_2, %j.0 * 8 + %j.1_2] : memref<8x8xf32>
                }
              }
            }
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
      %34 = tile.load %in2[%gather3.i0] : memref<8xi64>
      %35 = tile.checked_index %34 in 8 : i64
      tile.for %gather3.j0 to 8 vector 8 {
        %36 = tile.load %indexed_matmul[%35, %gather3.j0] : memref<8x8xf32>
        %37 = tile.load %in0[%gather3.i0] : memref<8xi1>
        %38 = arith.select %37, %36, %0 : f32
        tile.store %38, %out0[0, %gather3.i0, %gather3.j0] : memref<1x8x8xf32>
      }
    }
    func.return
  }
  func.func private @compare_maximum_gather_gather_1(%in0: memref<2x2xi64>, %in1: memref<4xi64>, %in2: memref<4x8xf32>, %in3: memref<2x2xf32>, %out0: memref<2x8xf32>) attributes {task.operators = "compare maximum gather gather select compare select mul mul add", task.operations = 96 : i64, task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = arith.constant 0.000000e+00 : f32
    %gather1 = tile.buffer : memref<1x2x2x8xf32>
    tile.for %i0 to 1 {
      tile.for %i1 to 2 {
        tile.for %i2 to 2 {
          %compare = tile.buffer : memref<1x1xi1>
          tile.for %compare.d3 to 1 {
            %2 = tile.load %in0[%i0 * 2 + %i1, %i2 + %compare.d3] : memref<2x2xi64>
            %3 = arith.cmpi sge, %2, %0 : i64
            tile.store %3, %compare[%i0, %compare.d3] : memref<1x1xi1>
          }
          %gather = tile.buffer : memref<i64>
          %4 = tile.load %in0[%i0 * 2 + %i1, %i2] : memref<2x2xi64>
          %5 = arith.maxsi %4, %0 : i64
          %6 = tile.checked_index %5 in 4 : i64
          %7 = tile.load %in1[%6] : memref<4xi64>
          tile.store %7, %gather[] : memref<i64>
          %8 = tile.load %gather[] : memref<i64>
          %9 = tile.checked_index %8 in 4 : i64
          tile.for %j0 to 8 vector 8 {
            %10 = tile.load %in2[%9, %j0] : memref<4x8xf32>
            %11 = tile.load %compare[0, 0] : memref<1x1xi1>
            %12 = arith.select %11, %10, %1 : f32
            tile.store %12, %gather1[%i0, %i1, %i2, %j0] : memref<1x2x2x8xf32>
          }
        }
      }
    }
    %select = tile.buffer : memref<1x2x2xf32>
    tile.for %select.d0 to 1 {
      tile.for %select.d1 to 2 {
        tile.for %select.d2 to 2 vector 2 {
          %13 = tile.load %in0[%select.d0 * 2 + %select.d1, %select.d2] : memref<2x2xi64>
          %14 = arith.cmpi sge, %13, %0 : i64
          %15 = tile.load %in3[%select.d0 * 2 + %select.d1, %select.d2] : memref<2x2xf32>
          %16 = arith.select %14, %15, %1 : f32
          tile.store %16, %select[%select.d0, %select.d1, %select.d2] : memref<1x2x2xf32>
        }
      }
    }
    tile.for %reshape.d0 to 2 {
      tile.for %reshape.d1 to 8 vector 8 {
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
  func.func private @zero(%rows: memref<4x4xi64>) attributes {task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    tile.for %d0 to 4 {
      tile.for %d1 to 4 vector 4 {
        tile.store %0, %rows[%d0, %d1] : memref<4x4xi64>
      }
    }
    func.return
  }
  func.func private @zero_1(%rows: memref<8x8xf32>) attributes {task.tier = 2 : i64} {
    %0 = arith.constant 0.000000e+00 : f32
    tile.for %d0 to 8 {
      tile.for %d1 to 8 vector 8 {
        tile.store %0, %rows[%d0, %d1] : memref<8x8xf32>
      }
    }
    func.return
  }
  func.func private @zero_2(%rows: memref<4x8xf32>) attributes {task.tier = 2 : i64} {
    %0 = arith.constant 0.000000e+00 : f32
    tile.for %d0 to 4 {
      tile.for %d1 to 8 vector 8 {
        tile.store %0, %rows[%d0, %d1] : memref<4x8xf32>
      }
    }
    func.return
  }
  func.func private @concat_2(%in0: memref<2x8xf32>, %in1: memref<2x8xf32>, %in2: memref<2x8xf32>, %in3: memref<2x8xf32>, %out0: memref<1x8x8xf32>) attributes {task.operators = "concat", task.operations = 0 : i64, task.anchor = "concat", task.tier = 2 : i64} {
    tile.for %d0 to 1 {
      tile.for %d1 to 2 {
        tile.for %d2 to 8 vector 8 {
          %0 = tile.load %in0[%d0 * 2 + %d1, %d2] : memref<2x8xf32>
          tile.store %0, %out0[0, %d0 * 2 + %d1, %d2] : memref<1x8x8xf32>
        }
      }
    }
    tile.for %d0_1 to 1 {
      tile.for %d1_1 to 2 {
        tile.for %d2_1 to 8 vector 8 {
          %1 = tile.load %in1[%d0_1 * 2 + %d1_1, %d2_1] : memref<2x8xf32>
          tile.store %1, %out0[0, %d0_1 * 2 + %d1_1 + 2, %d2_1] : memref<1x8x8xf32>
        }
      }
    }
    tile.for %d0_2 to 1 {
      tile.for %d1_2 to 2 {
        tile.for %d2_2 to 8 vector 8 {
          %2 = tile.load %in2[%d0_2 * 2 + %d1_2, %d2_2] : memref<2x8xf32>
          tile.store %2, %out0[0, %d0_2 * 2 + %d1_2 + 4, %d2_2] : memref<1x8x8xf32>
        }
      }
    }
    tile.for %d0_3 to 1 {
      tile.for %d1_3 to 2 {
        tile.for %d2_3 to 8 vector 8 {
          %3 = tile.load %in3[%d0_3 * 2 + %d1_3, %d2_3] : memref<2x8xf32>
          tile.store %3, %out0[0, %d0_3 * 2 + %d1_3 + 6, %d2_3] : memref<1x8x8xf32>
        }
      }
    }
    func.return
  }
}
