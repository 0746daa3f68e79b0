// Nothing is sent before the sixth push, so no timing can make room for it.
// RUN: %fatal
// RUN: %clean

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence(%x: memref<16xi32>, %y: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 9, metadata = @in} : memref<16xi32>  // fix
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 2][0, 0, 0, 1]) {id = 0, metadata = @out} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 2][1, 1, 1, 2][0, 0, 0, 1]) {id = 1, metadata = @out} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 4][1, 1, 1, 2][0, 0, 0, 1]) {id = 2, metadata = @out} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 6][1, 1, 1, 2][0, 0, 0, 1]) {id = 3, metadata = @out} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 8][1, 1, 1, 2][0, 0, 0, 1]) {id = 4, metadata = @out} : memref<16xi32>
    aiex.npu.dma_wait {symbol = @out}  // fix
    // CHECK: <stdin>:20:{{[0-9]+}}: error: S2MM 0 of tile (0, 0) is running one task and has 4 queued, so the hardware would drop
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 10][1, 1, 1, 6][0, 0, 0, 1]) {id = 5, metadata = @out} : memref<16xi32>
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 9, metadata = @in} : memref<16xi32>  // fault
    aiex.npu.dma_wait {symbol = @out}  // fault
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
    aiex.npu.dma_wait {symbol = @out}
  }
}
