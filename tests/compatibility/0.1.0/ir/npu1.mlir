builtin.module attributes {tegula.force_npu, tegula.target = "npu1", tegula.cpu = {vector_bytes = 16 : i64, vector_registers = 16 : i64, l2_bytes = 262144 : i64, l1_bytes = 32768 : i64, instruction_cache_bytes = 32768 : i64, cores = 4 : i64, name = "x86-64", architecture = "x86-64", system = "linux", features = "sse2"}, tegula.weights = "tegula-weights"} {
  func.func @main(%x: memref<5x64xf32> {tegula.name = "x"}) -> (memref<5x32xf32> {tegula.name = "y"}) {
    %0 = task.alloc at 0 : memref<8x64xbf16>
    task.launch @cast_pad reads(%x : memref<5x64xf32>) writes(%0 : memref<8x64xbf16>)
    %1 = task.record
    task.wait %1 on "npu.in"
    %2 = task.alloc in "npu" at 0 : memref<8x64xbf16>
    task.copy %0 to %2 on "npu.in" : memref<8x64xbf16> -> memref<8x64xbf16>
    %3 = task.record on "npu.in"
    task.wait %3 on "npu"
    %4 = task.constant #ccuo.weight<"e3997d64b9499568ab0d0af2bff8ca00"> : memref<32x64xbf16>
    %5 = task.constant #ccuo.weight<"d89402a489b145cccd61a87b27e1a634"> : memref<1x32xf32>
    %6 = task.alloc in "npu" at 1024 : memref<8x32xf32>
    task.launch @array::@matmul_add_maximum reads(%2, %4, %5 : memref<8x64xbf16>, memref<32x64xbf16>, memref<1x32xf32>) writes(%6 : memref<8x32xf32>) on "npu"
    %7 = task.constant #ccuo.weight<"d89402a489b145cccd61a87b27e1a634"> : memref<32xf32>
    %8 = task.alloc in "npu" at 0 : memref<5x32xf32>
    task.launch @array::@layernorm reads(%6, %7 : memref<8x32xf32>, memref<32xf32>) writes(%8 : memref<5x32xf32>) on "npu"
    %9 = task.record on "npu"
    task.wait %9 on "npu.out"
    %10 = task.alloc : memref<5x32xf32>
    task.copy %8 to %10 on "npu.out" : memref<5x32xf32> -> memref<5x32xf32>
    func.return %10 : memref<5x32xf32>
  }
  func.func private @cast_pad(%in0: memref<5x64xf32>, %out0: memref<8x64xbf16>) attributes {task.operators = "cast pad", task.operations = 320 : i64, task.anchor = "pad", task.tier = 2 : i64} {
    %0 = arith.constant 0.000000e+00 : bf16
    tile.for %d0 to 5 {
      tile.for %d1 to 64 vector 8 {
        %1 = tile.load %in0[%d0, %d1] : memref<5x64xf32>
        %2 = arith.truncf %1 : f32 to bf16
        tile.store %2, %out0[%d0, %d1] : memref<8x64xbf16>
      }
    }
    tile.for %d0_1 to 3 {
      tile.for %d1_1 to 64 vector 8 {
        tile.store %0, %out0[%d0_1 + 5, %d1_1] : memref<8x64xbf16>
      }
    }
    func.return
  }
  aie.device(npu1) @array {
    %tile.0.0 = aie.tile(0, 0)
    %tile.0.1 = aie.tile(0, 1)
    %tile.0.2 = aie.tile(0, 2)
    %arg0.l2.r0.cons0.buf0 = aie.buffer(%tile.0.1) {sym_name = "arg0.l2.r0.cons0.buf0"} : memref<1x2x4x8x8xbf16>
    %arg0.l2.r0.cons0.buf1 = aie.buffer(%tile.0.1) {sym_name = "arg0.l2.r0.cons0.buf1"} : memref<1x2x4x8x8xbf16>
    %arg0.l2.r0.cons0.free = aie.lock(%tile.0.1) {init = 2 : i32, tegula.fifo = {fifo = "arg0.l2.r0", counts = "free", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg0.l2.r0.cons0.free"}
    %arg0.l2.r0.cons0.full = aie.lock(%tile.0.1) {init = 0 : i32, tegula.fifo = {fifo = "arg0.l2.r0", counts = "full", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg0.l2.r0.cons0.full"}
    %arg1.l2.c0.cons0.buf0 = aie.buffer(%tile.0.1) {sym_name = "arg1.l2.c0.cons0.buf0"} : memref<1x8x4x8x8xbf16>
    %arg1.l2.c0.cons0.buf1 = aie.buffer(%tile.0.1) {sym_name = "arg1.l2.c0.cons0.buf1"} : memref<1x8x4x8x8xbf16>
    %arg1.l2.c0.cons0.free = aie.lock(%tile.0.1) {init = 2 : i32, tegula.fifo = {fifo = "arg1.l2.c0", counts = "free", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg1.l2.c0.cons0.free"}
    %arg1.l2.c0.cons0.full = aie.lock(%tile.0.1) {init = 0 : i32, tegula.fifo = {fifo = "arg1.l2.c0", counts = "full", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg1.l2.c0.cons0.full"}
    %arg3.l1.c0r0.cons0.buf0 = aie.buffer(%tile.0.1) {sym_name = "arg3.l1.c0r0.cons0.buf0"} : memref<2x8x4x4xf32>
    %arg3.l1.c0r0.cons0.free = aie.lock(%tile.0.1) {init = 1 : i32, tegula.fifo = {fifo = "arg3.l1.c0r0", counts = "free", depth = 1 : i64, weight = 1 : i64}, sym_name = "arg3.l1.c0r0.cons0.free"}
    %arg3.l1.c0r0.cons0.full = aie.lock(%tile.0.1) {init = 0 : i32, tegula.fifo = {fifo = "arg3.l1.c0r0", counts = "full", depth = 1 : i64, weight = 1 : i64}, sym_name = "arg3.l1.c0r0.cons0.full"}
    aie.shim_dma_allocation @arg0.l2.r0(%tile.0.0, MM2S, 0)
    aie.flow(%tile.0.0, DMA : 0, %tile.0.1, DMA : 0)
    %arg0.l1.r0.cons0.buf0 = aie.buffer(%tile.0.2) {sym_name = "arg0.l1.r0.cons0.buf0"} : memref<2x8x4x8xbf16>
    %arg0.l1.r0.cons0.buf1 = aie.buffer(%tile.0.2) {sym_name = "arg0.l1.r0.cons0.buf1"} : memref<2x8x4x8xbf16>
    %arg0.l1.r0.cons0.free = aie.lock(%tile.0.2) {init = 2 : i32, tegula.fifo = {fifo = "arg0.l1.r0", counts = "free", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg0.l1.r0.cons0.free"}
    %arg0.l1.r0.cons0.full = aie.lock(%tile.0.2) {init = 0 : i32, tegula.fifo = {fifo = "arg0.l1.r0", counts = "full", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg0.l1.r0.cons0.full"}
    aie.flow(%tile.0.1, DMA : 0, %tile.0.2, DMA : 0)
    aie.shim_dma_allocation @arg1.l2.c0(%tile.0.0, MM2S, 1)
    aie.flow(%tile.0.0, DMA : 1, %tile.0.1, DMA : 1)
    %arg1.l1.c0.cons0.buf0 = aie.buffer(%tile.0.2) {sym_name = "arg1.l1.c0.cons0.buf0"} : memref<8x8x4x8xbf16>
    %arg1.l1.c0.cons0.buf1 = aie.buffer(%tile.0.2) {sym_name = "arg1.l1.c0.cons0.buf1"} : memref<8x8x4x8xbf16>
    %arg1.l1.c0.cons0.free = aie.lock(%tile.0.2) {init = 2 : i32, tegula.fifo = {fifo = "arg1.l1.c0", counts = "free", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg1.l1.c0.cons0.free"}
    %arg1.l1.c0.cons0.full = aie.lock(%tile.0.2) {init = 0 : i32, tegula.fifo = {fifo = "arg1.l1.c0", counts = "full", depth = 2 : i64, weight = 1 : i64}, sym_name = "arg1.l1.c0.cons0.full"}
    aie.flow(%tile.0.1, DMA : 1, %tile.0.2, DMA : 1)
    aie.shim_dma_allocation @arg3.l2.c0(%tile.0.0, S2MM, 0)
    aie.flow(%tile.0.1, DMA : 2, %tile.0.0, DMA : 0)
    %arg3.l1.c0r0.prod.buf0 = aie.buffer(%tile.0.2) {sym_name = "arg3.l1.c0r0.prod.buf0"} : memref<2x8x4x4xf32>
    %arg3.l1.c0r0.prod.free = aie.lock(%tile.0.2) {init = 1 : i32, tegula.fifo = {fifo = "arg3.l1.c0r0", counts = "free", depth = 1 : i64, weight = 1 : i64}, sym_name = "arg3.l1.c0r0.prod.free"}
    %arg3.l1.c0r0.prod.full = aie.lock(%tile.0.2) {init = 0 : i32, tegula.fifo = {fifo = "arg3.l1.c0r0", counts = "full", depth = 1 : i64, weight = 1 : i64}, sym_name = "arg3.l1.c0r0.prod.full"}
    aie.flow(%tile.0.2, DMA : 0, %tile.0.1, DMA : 2)
    func.func private @unpack0(%object: memref<2x8x4x8xbf16>, %guest: memref<64xbf16>, %load: index, %step: index, %columns: index) {
      tile.for %i.2 to 2 {
        tile.for %k.2 to 8 {
          tile.for %i.3 to 4 where -%load * 512 - %i.2 * 256 - %i.3 * 64 + %columns * 64 - %k.2 * 8 < 1, %load * 512 + %i.2 * 256 + %i.3 * 64 - %columns * 64 + %k.2 * 8 < 64 {
            tile.for %k.3 to 8 vector 8 {
              %0 = tile.load %object[%i.2, %k.2, %i.3, %k.3] : memref<2x8x4x8xbf16>
              tile.store %0, %guest[%load * 512 + %i.2 * 256 + %i.3 * 64 - %columns * 64 + %k.2 * 8 + %k.3] : memref<64xbf16>
            }
          }
        }
      }
      func.return
    }
    func.func private @compute1(%total: memref<2x8x4x4xf32>) {
      %0 = arith.constant 0.000000e+00 : f32
      tile.for %i.2 to 2 {
        tile.for %j.2 to 8 {
          tile.for %i.3 to 4 unroll 4 {
            tile.for %j.3 to 4 vector 4 {
              tile.store %0, %total[%i.2, %j.2, %i.3, %j.3] : memref<2x8x4x4xf32>
            }
          }
        }
      }
      func.return
    }
    func.func private @compute2(%total: memref<2x8x4x4xf32>, %b: memref<8x8x4x8xbf16>, %a: memref<2x8x4x8xbf16>) {
      tile.for %i.2 to 2 {
        tile.for %j.2 to 8 {
          %totals = tile.buffer : memref<4x4xf32>
          tile.for %i.3 to 4 unroll 4 {
            tile.for %j.3 to 4 vector 4 {
              %0 = tile.load %total[%i.2, %j.2, %i.3, %j.3] : memref<2x8x4x4xf32>
              tile.store %0, %totals[%i.3, %j.3] : memref<4x4xf32>
            }
          }
          tile.for %k.2 to 8 {
            %shuffled = tile.buffer : memref<8x4xbf16>
            tile.for %k.3 to 8 unroll 8 {
              tile.for %j.3_1 to 4 vector 4 {
                %1 = tile.load %b[%j.2, %k.2, %j.3_1, %k.3] : memref<8x8x4x8xbf16>
                tile.store %1, %shuffled[%k.3, %j.3_1] : memref<8x4xbf16>
              }
            }
            tile.for %i.3_1 to 4 unroll 4 instruction "mac.bf16" {
              tile.for %k.3_1 to 8 unroll 8 {
                tile.for %j.3_2 to 4 vector 4 {
                  %2 = tile.load %a[%i.2, %k.2, %i.3_1, %k.3_1] : memref<2x8x4x8xbf16>
                  %3 = arith.extf %2 : bf16 to f32
                  %4 = tile.load %shuffled[%k.3_1, %j.3_2] : memref<8x4xbf16>
                  %5 = arith.extf %4 : bf16 to f32
                  %6 = arith.mulf %3, %5 : f32
                  tile.store add %6, %totals[%i.3_1, %j.3_2] : memref<4x4xf32>
                }
              }
            }
          }
          tile.for %i.3_2 to 4 unroll 4 {
            tile.for %j.3_3 to 4 vector 4 {
              %7 = tile.load %totals[%i.3_2, %j.3_3] : memref<4x4xf32>
              tile.store %7, %total[%i.2, %j.2, %i.3_2, %j.3_3] : memref<2x8x4x4xf32>
            }
          }
        }
      }
      func.return
    }
    func.func private @compute3(%total: memref<2x8x4x4xf32>, %in2.l1: memref<8x4xf32>, %c: memref<2x8x4x4xf32>) {
      %0 = arith.constant 0.000000e+00 : f32
      tile.for %i.2 to 2 {
        tile.for %j.2 to 8 {
          tile.for %i.3 to 4 unroll 4 {
            tile.for %j.3 to 4 vector 4 {
              %1 = tile.load %total[%i.2, %j.2, %i.3, %j.3] : memref<2x8x4x4xf32>
              %2 = tile.load %in2.l1[%j.2, %j.3] : memref<8x4xf32>
              %3 = arith.addf %1, %2 : f32
              %4 = arith.maximumf %3, %0 : f32
              tile.store %4, %c[%i.2, %j.2, %i.3, %j.3] : memref<2x8x4x4xf32>
            }
          }
        }
      }
      func.return
    }
    func.func private @unpack4(%object: memref<8x8x4x8xbf16>, %guest: memref<64xbf16>, %load: index, %step: index) {
      tile.for %j.2 to 8 {
        tile.for %k.2 to 8 {
          tile.for %j.3 to 4 where %load * 2048 + %j.2 * 256 + %j.3 * 64 + %k.2 * 8 > -1, %load * 2048 + %j.2 * 256 + %j.3 * 64 + %k.2 * 8 < 64 {
            tile.for %k.3 to 8 vector 8 {
              %0 = tile.load %object[%j.2, %k.2, %j.3, %k.3] : memref<8x8x4x8xbf16>
              tile.store %0, %guest[%load * 2048 + %j.2 * 256 + %j.3 * 64 + %k.2 * 8 + %k.3] : memref<64xbf16>
            }
          }
        }
      }
      func.return
    }
    func.func private @unpack5(%object: memref<8x8x4x8xbf16>, %guest: memref<320xbf16>, %load: index, %step: index) {
      tile.for %j.2 to 8 {
        tile.for %k.2 to 8 {
          tile.for %j.3 to 4 where %load * 2048 + %j.2 * 256 + %j.3 * 64 + %k.2 * 8 > -1, %load * 2048 + %j.2 * 256 + %j.3 * 64 + %k.2 * 8 < 320 {
            tile.for %k.3 to 8 vector 8 {
              %0 = tile.load %object[%j.2, %k.2, %j.3, %k.3] : memref<8x8x4x8xbf16>
              tile.store %0, %guest[%load * 2048 + %j.2 * 256 + %j.3 * 64 + %k.2 * 8 + %k.3] : memref<320xbf16>
            }
          }
        }
      }
      func.return
    }
    func.func private @compute6(%in0.l1: memref<1x1x5x32xf32>, %d0.0: index, %in1.l1: memref<32xf32>, %out0.l1: memref<1x5x32xf32>) {
      %0 = arith.constant 0.000000e+00 : f32
      %1 = arith.constant 3.200000e+01 : f32
      %2 = arith.constant 1.000000e-05 : f32
      %3 = arith.constant 1.000000e+00 : f32
      tile.for %d0.2 to 1 {
        tile.for %d0.3 to 5 {
          %row = tile.buffer : memref<32xf32>
          %total = tile.buffer : memref<f32>
          tile.store %0, %total[] : memref<f32>
          %squares = tile.buffer : memref<f32>
          tile.store %0, %squares[] : memref<f32>
          tile.for %k to 32 vector 32 {
            %4 = tile.load %in0.l1[%d0.0, %d0.2, %d0.3, %k] : memref<1x1x5x32xf32>
            tile.store %4, %row[%k] : memref<32xf32>
            tile.store add %4, %total[] : memref<f32>
          }
          %5 = tile.load %total[] : memref<f32>
          %6 = arith.divf %5, %1 : f32
          tile.for %k_1 to 32 vector 32 {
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
          tile.for %k_2 to 32 vector 32 {
            %15 = tile.load %row[%k_2] : memref<32xf32>
            %16 = arith.subf %15, %6 : f32
            %17 = arith.mulf %16, %14 : f32
            %18 = tile.load %in1.l1[%k_2] : memref<32xf32>
            %19 = arith.mulf %17, %18 : f32
            %20 = arith.addf %19, %18 : f32
            tile.store %20, %out0.l1[%d0.2, %d0.3, %k_2] : memref<1x5x32xf32>
          }
        }
      }
      func.return
    }
    func.func private @pack7(%object: memref<2x8x4x4xf32>, %guest: memref<160xf32>, %load: index, %step: index) {
      tile.for %i.2 to 2 {
        tile.for %j.2 to 8 {
          tile.for %i.3 to 4 {
            tile.for %j.3 to 4 vector 4 {
              %0 = tile.load %guest[((%load * 8 + %i.2 * 4 + %i.3) mod 5) * 32 + %j.2 * 4 + %j.3] : memref<160xf32>
              tile.store %0, %object[%i.2, %j.2, %i.3, %j.3] : memref<2x8x4x4xf32>
            }
          }
        }
      }
      func.return
    }
    %0 = aie.memtile_dma(%tile.0.1) {
      %1 = aie.dma_start(S2MM, 0, ^bb1, ^bb3)
    ^bb1:
      aie.use_lock(%arg0.l2.r0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg0.l2.r0.cons0.buf0 : memref<1x2x4x8x8xbf16>, 0, 512)
      aie.use_lock(%arg0.l2.r0.cons0.full, Release, 1)
      aie.next_bd ^bb2
    ^bb2:
      aie.use_lock(%arg0.l2.r0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg0.l2.r0.cons0.buf1 : memref<1x2x4x8x8xbf16>, 0, 512)
      aie.use_lock(%arg0.l2.r0.cons0.full, Release, 1)
      aie.next_bd ^bb1
    ^bb3:
      %2 = aie.dma_start(MM2S, 0, ^bb4, ^bb6)
    ^bb4:
      aie.use_lock(%arg0.l2.r0.cons0.full, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg0.l2.r0.cons0.buf0 : memref<1x2x4x8x8xbf16>, 0, 512, [<size = 2, stride = 256>, <size = 8, stride = 8>, <size = 4, stride = 64>, <size = 8, stride = 1>])
      aie.use_lock(%arg0.l2.r0.cons0.free, Release, 1)
      aie.next_bd ^bb5
    ^bb5:
      aie.use_lock(%arg0.l2.r0.cons0.full, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg0.l2.r0.cons0.buf1 : memref<1x2x4x8x8xbf16>, 0, 512, [<size = 2, stride = 256>, <size = 8, stride = 8>, <size = 4, stride = 64>, <size = 8, stride = 1>])
      aie.use_lock(%arg0.l2.r0.cons0.free, Release, 1)
      aie.next_bd ^bb4
    ^bb6:
      %3 = aie.dma_start(S2MM, 1, ^bb7, ^bb9)
    ^bb7:
      aie.use_lock(%arg1.l2.c0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg1.l2.c0.cons0.buf0 : memref<1x8x4x8x8xbf16>, 0, 2048)
      aie.use_lock(%arg1.l2.c0.cons0.full, Release, 1)
      aie.next_bd ^bb8
    ^bb8:
      aie.use_lock(%arg1.l2.c0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg1.l2.c0.cons0.buf1 : memref<1x8x4x8x8xbf16>, 0, 2048)
      aie.use_lock(%arg1.l2.c0.cons0.full, Release, 1)
      aie.next_bd ^bb7
    ^bb9:
      %4 = aie.dma_start(MM2S, 1, ^bb10, ^bb12)
    ^bb10:
      aie.use_lock(%arg1.l2.c0.cons0.full, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg1.l2.c0.cons0.buf0 : memref<1x8x4x8x8xbf16>, 0, 2048, [<size = 8, stride = 256>, <size = 8, stride = 8>, <size = 4, stride = 64>, <size = 8, stride = 1>])
      aie.use_lock(%arg1.l2.c0.cons0.free, Release, 1)
      aie.next_bd ^bb11
    ^bb11:
      aie.use_lock(%arg1.l2.c0.cons0.full, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg1.l2.c0.cons0.buf1 : memref<1x8x4x8x8xbf16>, 0, 2048, [<size = 8, stride = 256>, <size = 8, stride = 8>, <size = 4, stride = 64>, <size = 8, stride = 1>])
      aie.use_lock(%arg1.l2.c0.cons0.free, Release, 1)
      aie.next_bd ^bb10
    ^bb12:
      %5 = aie.dma_start(MM2S, 2, ^bb13, ^bb14)
    ^bb13:
      aie.use_lock(%arg3.l1.c0r0.cons0.full, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg3.l1.c0r0.cons0.buf0 : memref<2x8x4x4xf32>, 0, 256, [<size = 2, stride = 128>, <size = 4, stride = 4>, <size = 8, stride = 16>, <size = 4, stride = 1>])
      aie.use_lock(%arg3.l1.c0r0.cons0.free, Release, 1)
      aie.next_bd ^bb13
    ^bb14:
      %6 = aie.dma_start(S2MM, 2, ^bb15, ^bb16)
    ^bb15:
      aie.use_lock(%arg3.l1.c0r0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg3.l1.c0r0.cons0.buf0 : memref<2x8x4x4xf32>, 0, 256)
      aie.use_lock(%arg3.l1.c0r0.cons0.full, Release, 1)
      aie.next_bd ^bb15
    ^bb16:
      aie.end
    }
    %7 = aie.mem(%tile.0.2) {
      %8 = aie.dma_start(S2MM, 0, ^bb1, ^bb3)
    ^bb1:
      aie.use_lock(%arg0.l1.r0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg0.l1.r0.cons0.buf0 : memref<2x8x4x8xbf16>, 0, 512)
      aie.use_lock(%arg0.l1.r0.cons0.full, Release, 1)
      aie.next_bd ^bb2
    ^bb2:
      aie.use_lock(%arg0.l1.r0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg0.l1.r0.cons0.buf1 : memref<2x8x4x8xbf16>, 0, 512)
      aie.use_lock(%arg0.l1.r0.cons0.full, Release, 1)
      aie.next_bd ^bb1
    ^bb3:
      %9 = aie.dma_start(S2MM, 1, ^bb4, ^bb6)
    ^bb4:
      aie.use_lock(%arg1.l1.c0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg1.l1.c0.cons0.buf0 : memref<8x8x4x8xbf16>, 0, 2048)
      aie.use_lock(%arg1.l1.c0.cons0.full, Release, 1)
      aie.next_bd ^bb5
    ^bb5:
      aie.use_lock(%arg1.l1.c0.cons0.free, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg1.l1.c0.cons0.buf1 : memref<8x8x4x8xbf16>, 0, 2048)
      aie.use_lock(%arg1.l1.c0.cons0.full, Release, 1)
      aie.next_bd ^bb4
    ^bb6:
      %10 = aie.dma_start(MM2S, 0, ^bb7, ^bb8)
    ^bb7:
      aie.use_lock(%arg3.l1.c0r0.prod.full, AcquireGreaterEqual, 1)
      aie.dma_bd(%arg3.l1.c0r0.prod.buf0 : memref<2x8x4x4xf32>, 0, 256)
      aie.use_lock(%arg3.l1.c0r0.prod.free, Release, 1)
      aie.next_bd ^bb7
    ^bb8:
      aie.end
    }
    %trips.c0r0 = aie.buffer(%tile.0.2) {sym_name = "trips.c0r0"} : memref<4xi32>
    %start.c0r0 = aie.lock(%tile.0.2) {init = 0 : i32, sym_name = "start.c0r0"}
    %own.c0r0 = aie.buffer(%tile.0.2) {sym_name = "own.c0r0"} : memref<1408xi8>
    %counter = aie.buffer(%tile.0.2) : memref<index>
    %counter_1 = aie.buffer(%tile.0.2) : memref<index>
    %11 = aie.core(%tile.0.2) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c128 = arith.constant 128 : index
      %c768 = arith.constant 768 : index
      %c3 = arith.constant 3 : index
      %forever = arith.constant 9223372036854775807 : index
      memref.store %c0, %counter[] : memref<index>
      memref.store %c0, %counter_1[] : memref<index>
      %12 = memref.view %own.c0r0[%c0][] : memref<1408xi8> to memref<64xbf16>
      %13 = memref.view %own.c0r0[%c128][] : memref<1408xi8> to memref<2x8x4x4xf32>
      %14 = memref.view %own.c0r0[%c0][] : memref<1408xi8> to memref<8x4xf32>
      %15 = memref.view %own.c0r0[%c128][] : memref<1408xi8> to memref<320xbf16>
      %16 = memref.view %own.c0r0[%c128][] : memref<1408xi8> to memref<1x1x5x32xf32>
      %17 = memref.view %own.c0r0[%c0][] : memref<1408xi8> to memref<32xf32>
      %18 = memref.view %own.c0r0[%c768][] : memref<1408xi8> to memref<1x5x32xf32>
      %19 = memref.view %own.c0r0[%c768][] : memref<1408xi8> to memref<160xf32>
      scf.for %20 = %c0 to %forever step %c1 {
        aie.use_lock(%start.c0r0, AcquireGreaterEqual, 1)
        %21 = memref.load %trips.c0r0[%c3] : memref<4xi32>
        %22 = arith.index_cast %21 : i32 to index
        scf.index_switch %22
        case 0 {
          %23 = memref.load %trips.c0r0[%c0] : memref<4xi32>
          %24 = arith.index_cast %23 : i32 to index
          %25 = memref.load %trips.c0r0[%c1] : memref<4xi32>
          %26 = arith.index_cast %25 : i32 to index
          %27 = memref.load %trips.c0r0[%c2] : memref<4xi32>
          %28 = arith.index_cast %27 : i32 to index
          scf.for %j.0 = %c0 to %24 step %c1 {
            aie.use_lock(%arg0.l1.r0.cons0.full, AcquireGreaterEqual, 1)
            %29 = memref.load %counter_1[] : memref<index>
            %30 = arith.cmpi eq, %29, %c1 : index
            %a = arith.select %30, %arg0.l1.r0.cons0.buf1, %arg0.l1.r0.cons0.buf0 : memref<2x8x4x8xbf16>
            tile.call @unpack0(%a, %12, %c0, %c0, %c0 : memref<2x8x4x8xbf16>, memref<64xbf16>, index, index, index)
            aie.use_lock(%arg0.l1.r0.cons0.free, Release, 1)
            %31 = memref.load %counter_1[] : memref<index>
            %32 = arith.addi %31, %c1 : index
            %33 = arith.remsi %32, %c2 : index
            memref.store %33, %counter_1[] : memref<index>
            scf.for %i.0 = %c0 to %26 step %c1 {
              tile.call @compute1(%13 : memref<2x8x4x4xf32>)
              scf.for %k.0 = %c0 to %28 step %c1 {
                aie.use_lock(%arg1.l1.c0.cons0.full, AcquireGreaterEqual, 1)
                %34 = memref.load %counter[] : memref<index>
                %35 = arith.cmpi eq, %34, %c1 : index
                %b = arith.select %35, %arg1.l1.c0.cons0.buf1, %arg1.l1.c0.cons0.buf0 : memref<8x8x4x8xbf16>
                aie.use_lock(%arg0.l1.r0.cons0.full, AcquireGreaterEqual, 1)
                %36 = memref.load %counter_1[] : memref<index>
                %37 = arith.cmpi eq, %36, %c1 : index
                %a_1 = arith.select %37, %arg0.l1.r0.cons0.buf1, %arg0.l1.r0.cons0.buf0 : memref<2x8x4x8xbf16>
                tile.call @compute2(%13, %b, %a_1 : memref<2x8x4x4xf32>, memref<8x8x4x8xbf16>, memref<2x8x4x8xbf16>)
                aie.use_lock(%arg0.l1.r0.cons0.free, Release, 1)
                %38 = memref.load %counter_1[] : memref<index>
                %39 = arith.addi %38, %c1 : index
                %40 = arith.remsi %39, %c2 : index
                memref.store %40, %counter_1[] : memref<index>
                aie.use_lock(%arg1.l1.c0.cons0.free, Release, 1)
                %41 = memref.load %counter[] : memref<index>
                %42 = arith.addi %41, %c1 : index
                %43 = arith.remsi %42, %c2 : index
                memref.store %43, %counter[] : memref<index>
              }
              aie.use_lock(%arg3.l1.c0r0.prod.free, AcquireGreaterEqual, 1)
              tile.call @compute3(%13, %14, %arg3.l1.c0r0.prod.buf0 : memref<2x8x4x4xf32>, memref<8x4xf32>, memref<2x8x4x4xf32>)
              aie.use_lock(%arg3.l1.c0r0.prod.full, Release, 1)
            }
          }
          scf.yield
        }
        default {
          %44 = memref.load %trips.c0r0[%c0] : memref<4xi32>
          %45 = arith.index_cast %44 : i32 to index
          aie.use_lock(%arg1.l1.c0.cons0.full, AcquireGreaterEqual, 1)
          %46 = memref.load %counter[] : memref<index>
          %47 = arith.cmpi eq, %46, %c1 : index
          %b_1 = arith.select %47, %arg1.l1.c0.cons0.buf1, %arg1.l1.c0.cons0.buf0 : memref<8x8x4x8xbf16>
          tile.call @unpack4(%b_1, %12, %c0, %c0 : memref<8x8x4x8xbf16>, memref<64xbf16>, index, index)
          aie.use_lock(%arg1.l1.c0.cons0.free, Release, 1)
          %48 = memref.load %counter[] : memref<index>
          %49 = arith.addi %48, %c1 : index
          %50 = arith.remsi %49, %c2 : index
          memref.store %50, %counter[] : memref<index>
          aie.use_lock(%arg1.l1.c0.cons0.full, AcquireGreaterEqual, 1)
          %51 = memref.load %counter[] : memref<index>
          %52 = arith.cmpi eq, %51, %c1 : index
          %b_2 = arith.select %52, %arg1.l1.c0.cons0.buf1, %arg1.l1.c0.cons0.buf0 : memref<8x8x4x8xbf16>
          tile.call @unpack5(%b_2, %15, %c0, %c0 : memref<8x8x4x8xbf16>, memref<320xbf16>, index, index)
          aie.use_lock(%arg1.l1.c0.cons0.free, Release, 1)
          %53 = memref.load %counter[] : memref<index>
          %54 = arith.addi %53, %c1 : index
          %55 = arith.remsi %54, %c2 : index
          memref.store %55, %counter[] : memref<index>
          scf.for %d0.0 = %c0 to %45 step %c1 {
            tile.call @compute6(%16, %d0.0, %17, %18 : memref<1x1x5x32xf32>, index, memref<32xf32>, memref<1x5x32xf32>)
            aie.use_lock(%arg3.l1.c0r0.prod.free, AcquireGreaterEqual, 1)
            tile.call @pack7(%arg3.l1.c0r0.prod.buf0, %19, %c0, %c0 : memref<2x8x4x4xf32>, memref<160xf32>, index, index)
            aie.use_lock(%arg3.l1.c0r0.prod.full, Release, 1)
          }
          scf.yield
        }
      }
      aie.end
    }
    aie.runtime_sequence @matmul_add_maximum(%arg0: memref<8x64xbf16>, %arg1: memref<32x64xbf16>, %arg2: memref<1x32xf32>, %arg3: memref<8x32xf32>) attributes {task.operators = "matmul add maximum", task.operations = 20800 : i64, task.anchor = "matmul", tegula.device = "npu", npu.tiling = {m = 8 : i64, k = 64 : i64, n = 32 : i64, k_mt = 64 : i64, c_buffers = 1 : i64, swapped = false, along_m = 1 : i64, along_n = 1 : i64, b_layout = "col", instruction = "mac.bf16", narrows = false}, task.tier = 3 : i64, task.instructions = "mac.bf16"} {
      aiex.npu.rtp_write(@trips.c0r0, 0, 1)
      aiex.npu.rtp_write(@trips.c0r0, 1, 1)
      aiex.npu.rtp_write(@trips.c0r0, 2, 1)
      aiex.npu.rtp_write(@trips.c0r0, 3, 0)
      aiex.set_lock(%start.c0r0, 1)
      aiex.npu.dma_memcpy_nd(%arg2[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 0 : i64, metadata = @arg0.l2.r0, issue_token = true} : memref<1x32xf32>
      aiex.npu.dma_memcpy_nd(%arg2[0, 0, 0, 0][7, 1, 1, 32][0, 0, 0, 1]) {id = 1 : i64, metadata = @arg0.l2.r0, issue_token = true} : memref<1x32xf32>
      aiex.npu.dma_memcpy_nd(%arg1[0, 0, 0, 0][1, 1, 1, 2048][0, 0, 0, 1]) {id = 5 : i64, metadata = @arg1.l2.c0, issue_token = true} : memref<32x64xbf16>
      aiex.npu.dma_memcpy_nd(%arg0[0, 0, 0, 0][1, 1, 1, 512][0, 0, 0, 1]) {id = 2 : i64, metadata = @arg0.l2.r0, issue_token = true} : memref<8x64xbf16>
      aiex.npu.dma_memcpy_nd(%arg3[0, 0, 0, 0][1, 1, 1, 256][0, 0, 0, 1]) {id = 10 : i64, metadata = @arg3.l2.c0, issue_token = true} : memref<8x32xf32>
      aiex.npu.dma_wait {symbol = @arg0.l2.r0}
      aiex.npu.dma_wait {symbol = @arg0.l2.r0}
      aiex.npu.dma_wait {symbol = @arg0.l2.r0}
      aiex.npu.dma_wait {symbol = @arg1.l2.c0}
      aiex.npu.dma_wait {symbol = @arg3.l2.c0}
    }
    aie.runtime_sequence @layernorm(%arg0_1: memref<8x32xf32>, %arg1_1: memref<32xf32>, %arg2_1: memref<5x32xf32>) attributes {task.operators = "layernorm", task.operations = 1120 : i64, task.anchor = "layernorm", tegula.device = "npu", npu.guest = "matmul_add_maximum", task.tier = 3 : i64, task.instructions = ""} {
      aiex.npu.rtp_write(@trips.c0r0, 0, 1)
      aiex.npu.rtp_write(@trips.c0r0, 3, 1)
      aiex.set_lock(%start.c0r0, 1)
      aiex.npu.dma_memcpy_nd(%arg1_1[0, 0, 0, 0][1, 1, 1, 32][0, 0, 0, 1]) {id = 0 : i64, metadata = @arg1.l2.c0, issue_token = true} : memref<32xf32>
      aiex.npu.dma_memcpy_nd(%arg1_1[0, 0, 0, 0][31, 1, 1, 32][0, 0, 0, 1]) {id = 1 : i64, metadata = @arg1.l2.c0, issue_token = true} : memref<32xf32>
      aiex.npu.dma_memcpy_nd(%arg0_1[0, 0, 0, 0][1, 1, 1, 160][0, 0, 0, 1]) {id = 2 : i64, metadata = @arg1.l2.c0, issue_token = true} : memref<8x32xf32>
      aiex.npu.dma_memcpy_nd(%arg0_1[0, 0, 0, 0][3, 1, 1, 256][0, 0, 0, 1]) {id = 3 : i64, metadata = @arg1.l2.c0, issue_token = true} : memref<8x32xf32>
      aiex.npu.dma_memcpy_nd(%arg0_1[0, 0, 0, 0][1, 1, 1, 96][0, 0, 0, 1]) {id = 4 : i64, metadata = @arg1.l2.c0, issue_token = true} : memref<8x32xf32>
      aiex.npu.dma_memcpy_nd(%arg2_1[0, 0, 0, 0][1, 1, 1, 160][0, 0, 0, 1]) {id = 5 : i64, metadata = @arg3.l2.c0, issue_token = true} : memref<5x32xf32>
      aiex.npu.dma_memcpy_nd(%arg2_1[0, 0, 0, 0][1, 1, 1, 96][0, 0, 0, 1]) {id = 6 : i64, metadata = @arg3.l2.c0, issue_token = true} : memref<5x32xf32>
      aiex.npu.dma_wait {symbol = @arg1.l2.c0}
      aiex.npu.dma_wait {symbol = @arg1.l2.c0}
      aiex.npu.dma_wait {symbol = @arg1.l2.c0}
      aiex.npu.dma_wait {symbol = @arg1.l2.c0}
      aiex.npu.dma_wait {symbol = @arg1.l2.c0}
      aiex.npu.dma_wait {symbol = @arg3.l2.c0}
      aiex.npu.dma_wait {symbol = @arg3.l2.c0}
    }
  }
}
