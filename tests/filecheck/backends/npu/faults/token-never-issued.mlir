// A transfer from DRAM issues a token only if it is asked to.
// RUN: %fatal
// RUN: %clean

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence(%x: memref<16xi32>, %y: memref<16xi32>) {
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0, metadata = @in} : memref<16xi32>  // fault
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 0, metadata = @in, issue_token = true} : memref<16xi32>  // fix
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1, metadata = @out} : memref<16xi32>
    // CHECK: <stdin>:16:{{[0-9]+}}: the runtime sequence waits for a token from MM2S 0 of tile (0, 0), where no task will issue one
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_wait {symbol = @out}
  }
}
