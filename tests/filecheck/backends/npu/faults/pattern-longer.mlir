// A pattern is longer than its BD's length.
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
      // CHECK: <stdin>:17:{{[0-9]+}}: warning: this pattern of 32 elements is longer than its length, 16
      aie.dma_bd(%buffer : memref<16xi32>, 0, 16, [<size = 8, stride = 1>, <size = 4, stride = 4>])  // fault
      aie.dma_bd(%buffer : memref<16xi32>, 0, 16, [<size = 4, stride = 1>, <size = 4, stride = 4>])  // fix
      aie.use_lock(%free, Release, 1)
    }]
    aie.end
  }
  aie.core(%core) {
    %seven = arith.constant 7 : i32
    aie.use_lock(%free, AcquireGreaterEqual, 1)
    affine.for %i = 0 to 16 {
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
