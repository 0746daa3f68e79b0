// The driver kills a run after 2 s. Each call of the stock scalar matmul takes a quarter of a millisecond.
// RUN: %fatal
// RUN: %clean

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  func.func private @matmul_scalar_i8_i8(memref<4096xi8>, memref<4096xi8>, memref<4096xi8>)
  %core = aie.tile(0, 2)
  %buffer = aie.buffer(%core) {sym_name = "buffer"} : memref<16xi32>
  %free = aie.lock(%core) {init = 1 : i32, sym_name = "free"}
  %full = aie.lock(%core) {sym_name = "full"}
  aie.flow(%core, DMA : 0, %shim, DMA : 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  aie.mem(%core) {
    aie.dma(MM2S, 0) [{
      aie.use_lock(%full, AcquireGreaterEqual, 1)
      aie.dma_bd(%buffer : memref<16xi32>)
      aie.use_lock(%free, Release, 1)
    }]
    aie.end
  }
  aie.core(%core) {
    %seven = arith.constant 7 : i32
    %a = aie.buffer(%core) : memref<4096xi8> = dense<0>
    affine.for %n = 0 to 8000 {  // fault
    affine.for %n = 0 to 8 {  // fix
      func.call @matmul_scalar_i8_i8(%a, %a, %a) : (memref<4096xi8>, memref<4096xi8>, memref<4096xi8>) -> ()
    }
    aie.use_lock(%free, AcquireGreaterEqual, 1)
    affine.for %i = 0 to 16 {
      affine.store %seven, %buffer[%i] : memref<16xi32>
    }
    aie.use_lock(%full, Release, 1)
    aie.end
  }
  // CHECK: <stdin>:37:{{[0-9]+}}: error: this run takes over 2 s of simulated time, so the driver's watchdog kills it
  aie.runtime_sequence(%x: memref<16xi32>, %y: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0, metadata = @out} : memref<16xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
