builtin.module attributes {tegula.target = "cpu", tegula.cpu = {vector_bytes = 16 : i64, vector_registers = 16 : i64, l2_bytes = 262144 : i64, l1_bytes = 32768 : i64, instruction_cache_bytes = 32768 : i64, cores = 4 : i64, name = "x86-64", architecture = "x86-64", system = "linux", features = "sse2"}} {
  func.func @main(%x: memref<4xf32> {tegula.name = "x"}, %turns: memref<i64> {tegula.name = "turns"}) -> (memref<4xf32> {tegula.name = "y"}) {
    %0 = task.constant dense<0> : tensor<i64> : memref<i64>
    %1 = task.alloc at 0 : memref<i1>
    task.launch @compare reads(%turns : memref<i64>) writes(%1 : memref<i1>)
    %2 = task.constant dense<0.000000e+00> : tensor<f32> : memref<f32>
    %3 = task.constant dense<1> : tensor<i64> : memref<i64>
    %4 = task.alloc at 64 : memref<i64>
    %5 = task.alloc : memref<4xf32>
    task.copy %0 to %4 : memref<i64> -> memref<i64>
    task.copy %x to %5 : memref<4xf32> -> memref<4xf32>
    task.while %1 {
      %6 = task.alloc at 128 : memref<i1>
      task.launch @reduce_compare reads(%5, %2 : memref<4xf32>, memref<f32>) writes(%6 : memref<i1>)
      task.if %6 {
        task.launch @sin reads(%5 : memref<4xf32>) writes(%5 : memref<4xf32>) in_place
      } else {
        task.launch @exp reads(%5 : memref<4xf32>) writes(%5 : memref<4xf32>) in_place
      }
      task.launch @add reads(%4, %3 : memref<i64>, memref<i64>) writes(%4 : memref<i64>) in_place
      task.launch @compare_1 reads(%4, %turns : memref<i64>, memref<i64>) writes(%1 : memref<i1>)
    }
    func.return %5 : memref<4xf32>
  }
  func.func private @compare(%in0: memref<i64>, %out0: memref<i1>) attributes {task.operators = "compare", task.operations = 1 : i64, task.tier = 2 : i64} {
    %0 = arith.constant 0 : i64
    %1 = tile.load %in0[] : memref<i64>
    %2 = arith.cmpi slt, %0, %1 : i64
    tile.store %2, %out0[] : memref<i1>
    func.return
  }
  func.func private @reduce_compare(%in0: memref<4xf32>, %in1: memref<f32>, %out0: memref<i1>) attributes {task.operators = "reduce compare", task.operations = 5 : i64, task.anchor = "reduce", task.tier = 2 : i64} {
    %0 = arith.constant 0.000000e+00 : f32
    %total = tile.buffer : memref<f32>
    tile.store %0, %total[] : memref<f32>
    tile.for %k0 to 4 vector 4 {
      %1 = tile.load %in0[%k0] : memref<4xf32>
      tile.store add %1, %total[] : memref<f32>
    }
    %2 = tile.load %total[] : memref<f32>
    %3 = tile.load %in1[] : memref<f32>
    %4 = arith.cmpf ogt, %2, %3 : f32
    tile.store %4, %out0[] : memref<i1>
    func.return
  }
  func.func private @sin(%in0: memref<4xf32>, %out0: memref<4xf32>) attributes {task.operators = "sin", task.operations = 4 : i64, task.tier = 2 : i64} {
    tile.for %d0 to 4 vector 4 {
      %0 = tile.load %in0[%d0] : memref<4xf32>
      %1 = math.sin %0 : f32
      tile.store %1, %out0[%d0] : memref<4xf32>
    }
    func.return
  }
  func.func private @exp(%in0: memref<4xf32>, %out0: memref<4xf32>) attributes {task.operators = "exp", task.operations = 4 : i64, task.tier = 2 : i64} {
    tile.for %d0 to 4 vector 4 {
      %0 = tile.load %in0[%d0] : memref<4xf32>
      %1 = math.exp %0 : f32
      tile.store %1, %out0[%d0] : memref<4xf32>
    }
    func.return
  }
  func.func private @add(%in0: memref<i64>, %in1: memref<i64>, %out0: memref<i64>) attributes {task.operators = "add", task.operations = 1 : i64, task.tier = 2 : i64} {
    %0 = tile.load %in0[] : memref<i64>
    %1 = tile.load %in1[] : memref<i64>
    %2 = arith.addi %0, %1 : i64
    tile.store %2, %out0[] : memref<i64>
    func.return
  }
  func.func private @compare_1(%in0: memref<i64>, %in1: memref<i64>, %out0: memref<i1>) attributes {task.operators = "compare", task.operations = 1 : i64, task.tier = 2 : i64} {
    %0 = tile.load %in0[] : memref<i64>
    %1 = tile.load %in1[] : memref<i64>
    %2 = arith.cmpi slt, %0, %1 : i64
    tile.store %2, %out0[] : memref<i1>
    func.return
  }
}
