builtin.module attributes {tegula.force_npu, tegula.target = "npu1", tegula.cpu = {vector_bytes = 64 : i64, vector_registers = 32 : i64, l2_bytes = 1048576 : i64, l1_bytes = 49152 : i64, instruction_cache_bytes = 32768 : i64, cores = 2 : i64, name = "znver5", architecture = "x86-64", system = "linux", features = "sse2 sse3 ssse3 sse4.1 sse4.2 popcnt avx avx2 fma f16c bmi bmi2 lzcnt movbe avx512f avx512bw avx512cd avx512dq avx512vl avxvnni avx512vnni avx512bf16"}} {
  func.func @main(%0: tensor<256x256xi8>, %1: tensor<256x256xi8>) -> tensor<256x256xi8> {
    %2 = ccuo.matmul %0, %1 {tegula.device = "npu", npu.tiling = {m = 32 : i64, k = 64 : i64, n = 64 : i64, c_buffers = 1 : i64, swapped = false}} : (tensor<256x256xi8>, tensor<256x256xi8>) -> tensor<256x256xi32>
    %3 = ccuo.cast %2 : (tensor<256x256xi32>) -> tensor<256x256xi8>
    func.return %3 : tensor<256x256xi8>
  }
}
