// The input is awaited before anything takes the output, so the FIFO must hold all of it.
// RUN: %fatal
// RUN: %clean

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  // CHECK:      error: deadlock
  // CHECK:      S2MM 0 of tile (0, 1), at BD 0, waits for room in FIFO @in
  // CHECK:      FIFO @in on tile (0, 1), of depth 2: 2 produced, 0 consumed
  // CHECK: <stdin>:12:{{[0-9]+}}: with a depth of 4 for @in the run ends; a rerun confirmed it
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<32xi32>>  // fault
  aie.objectfifo @in(%shim, {%mem}, 4 : i32) : !aie.objectfifo<memref<32xi32>>  // fix
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<32xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence(%x: memref<128xi32>, %y: memref<128xi32>) {
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 0, metadata = @in, issue_token = true} : memref<128xi32>
    aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 1, metadata = @out} : memref<128xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
