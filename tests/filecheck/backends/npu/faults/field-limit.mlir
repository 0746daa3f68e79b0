// A ShimTile's wrap has ten bits.
// RUN: %refused
// RUN: %clean

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<1024xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<1024xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence(%x: memref<8192xi32>, %y: memref<8192xi32>) {
    // CHECK: <stdin>:14:{{[0-9]+}}: error: 'aiex.npu.dma_memcpy_nd' has an inner dimension of 2048 steps, but a ShimTile's largest wrap is 1023
    // CHECK-NEXT: one BD can do the same as sizes [2, 4, 512] with strides [4096, 512, 1]
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 2, 2048][0, 0, 4096, 1]) {id = 0, metadata = @in} : memref<8192xi32>  // fault
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 2, 4, 512][0, 4096, 512, 1]) {id = 0, metadata = @in} : memref<8192xi32>  // fix
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]) {id = 2, metadata = @in} : memref<8192xi32>
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 8192][0, 0, 0, 1]) {id = 1, metadata = @out} : memref<8192xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
