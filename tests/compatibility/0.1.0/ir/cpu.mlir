builtin.module attributes {tegula.target = "cpu", tegula.cpu = {vector_bytes = 16 : i64, vector_registers = 16 : i64, l2_bytes = 262144 : i64, l1_bytes = 32768 : i64, instruction_cache_bytes = 32768 : i64, cores = 4 : i64, name = "x86-64", architecture = "x86-64", system = "linux", features = "sse2"}, tegula.weights = "tegula-weights"} {
  func.func @main(%x: memref<5x64xf32> {tegula.name = "x"}) -> (memref<5x32xf32> {tegula.name = "y"}) {
    %0 = task.constant #ccuo.weight<"d89402a489b145cccd61a87b27e1a634"> : memref<32xf32>
    %1 = task.alloc : memref<5x32xf32>
    %2 = task.constant {task.packed_from = {plain = "421a2ae7331c5292bc8ed0376101714a", order = [1 : i64, 0 : i64, 2 : i64], padded = [64 : i64, 32 : i64], shape = [64 : i64, 32 : i64], element = "f32"}} #ccuo.weight<"99dcdafbd40532e580ead6ae7158f1ae"> : memref<4x64x8xf32>
    task.launch @matmul_add_maximum_packed reads(%x, %2, %0 : memref<5x64xf32>, memref<4x64x8xf32>, memref<32xf32>) writes(%1 : memref<5x32xf32>)
    task.launch @layernorm reads(%1, %0 : memref<5x32xf32>, memref<32xf32>) writes(%1 : memref<5x32xf32>) in_place
    func.return %1 : memref<5x32xf32>
  }
  func.func private @matmul_add_maximum_packed(%in0: memref<5x64xf32>, %b.packed: memref<4x64x8xf32>, %in2: memref<32xf32>, %out0: memref<5x32xf32>) attributes {task.operators = "matmul add maximum", task.operations = 20800 : i64, task.anchor = "matmul", task.tier = 3 : i64} {
    %0 = arith.constant 0.000000e+00 : f32
    tile.for %i.0 to 1 {
      tile.for %j.0 to 4 {
        tile.for %i.1 to 1 {
          %total = tile.buffer : memref<5x8xf32>
          tile.for %i.2 to 5 unroll 5 {
            tile.for %j.1 to 8 vector 8 {
              tile.store %0, %total[%i.2, %j.1] : memref<5x8xf32>
            }
          }
          tile.for %k to 64 {
            tile.for %i.2_1 to 5 unroll 5 {
              tile.for %j.1_1 to 8 vector 8 {
                %1 = tile.load %in0[%i.0 * 5 + %i.1 * 5 + %i.2_1, %k] : memref<5x64xf32>
                %2 = tile.load %b.packed[%j.0, %k, %j.1_1] : memref<4x64x8xf32>
                %3 = arith.mulf %1, %2 : f32
                tile.store add %3, %total[%i.2_1, %j.1_1] : memref<5x8xf32>
              }
            }
          }
          tile.for %i.2_2 to 5 unroll 5 {
            tile.for %j.1_2 to 8 vector 8 {
              %4 = tile.load %total[%i.2_2, %j.1_2] : memref<5x8xf32>
              %5 = tile.load %in2[%j.0 * 8 + %j.1_2] : memref<32xf32>
              %6 = arith.addf %4, %5 : f32
              %7 = arith.maximumf %6, %0 : f32
              tile.store %7, %out0[%i.0 * 5 + %i.1 * 5 + %i.2_2, %j.0 * 8 + %j.1_2] : memref<5x32xf32>
            }
          }
        }
      }
    }
    func.return
  }
  func.func private @layernorm(%in0: memref<5x32xf32>, %in1: memref<32xf32>, %out0: memref<5x32xf32>) attributes {task.operators = "layernorm", task.operations = 1120 : i64, task.anchor = "layernorm", task.tier = 2 : i64} {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = arith.constant 3.200000e+01 : f32
    %2 = arith.constant 1.000000e-05 : f32
    %3 = arith.constant 1.000000e+00 : f32
    tile.for %d0 to 5 {
      %row = tile.buffer : memref<32xf32>
      %total = tile.buffer : memref<f32>
      tile.store %0, %total[] : memref<f32>
      %squares = tile.buffer : memref<f32>
      tile.store %0, %squares[] : memref<f32>
      tile.for %k to 32 vector 16 {
        %4 = tile.load %in0[%d0, %k] : memref<5x32xf32>
        tile.store %4, %row[%k] : memref<32xf32>
        tile.store add %4, %total[] : memref<f32>
      }
      %5 = tile.load %total[] : memref<f32>
      %6 = arith.divf %5, %1 : f32
      tile.for %k_1 to 32 vector 16 {
        %7 = tile.load %row[%k_1] : memref<32xf32>
        %8 = arith.subf %7, %6 : f32
        %9 = arith.mulf %8, %8 : f32
        tile.store add %9, %squares[] : memref<f32>
      }
      %10 = tile.load %squares[] : memref<f32>
      %11 = arith.divf %10, %1 : f32
      %12 = arith.addf %11, %2 : f32
      %13 = math.sqrt %12 : f32
      %14 = arith.divf %3, %13 : f32
      tile.for %k_2 to 32 vector 8 {
        %15 = tile.load %row[%k_2] : memref<32xf32>
        %16 = arith.subf %15, %6 : f32
        %17 = arith.mulf %16, %14 : f32
        %18 = tile.load %in1[%k_2] : memref<32xf32>
        %19 = arith.mulf %17, %18 : f32
        %20 = arith.addf %19, %18 : f32
        tile.store %20, %out0[%d0, %k_2] : memref<5x32xf32>
      }
    }
    func.return
  }
}
