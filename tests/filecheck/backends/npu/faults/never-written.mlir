// The core fills only half of what the DMA sends.
// RUN: %warns
// RUN: %clean

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  %buffer = aie.buffer(%core) {sym_name = "buffer"} : memref<16xi32>
  %free = aie.lock(%core) {init = 1 : i32, sym_name = "free"}
  %full = aie.lock(%core) {sym_name = "full"}
  aie.flow(%core, DMA : 0, %shim, DMA : 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  aie.mem(%core) {
    aie.dma(MM2S, 0) [{
      aie.use_lock(%full, AcquireGreaterEqual, 1)
      // CHECK: <stdin>:17:{{[0-9]+}}: warning: MM2S 0 of tile (0, 2) reads byte 32 of buffer 'buffer' of tile (0, 2), which was never written
      aie.dma_bd(%buffer : memref<16xi32>)
      aie.use_lock(%free, Release, 1)
    }]
    aie.end
  }
  aie.core(%core) {
    %seven = arith.constant 7 : i32
    aie.use_lock(%free, AcquireGreaterEqual, 1)
    affine.for %i = 0 to 8 {  // fault
    affine.for %i = 0 to 16 {  // fix
      affine.store %seven, %buffer[%i] : memref<16xi32>
    }
    aie.use_lock(%full, Release, 1)
    aie.end
  }
  aie.runtime_sequence(%x: memref<16xi32>, %y: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0, metadata = @out} : memref<16xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
