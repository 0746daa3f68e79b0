// Two tasks of one ShimTile ask for the same BD.
// RUN: %fatal
// RUN: %clean

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence(%x: memref<16xi32>, %y: memref<16xi32>) {
    %send = aiex.dma_configure_task_for @in {
      aie.dma_bd(%x : memref<16xi32>, 0, 16) {bd_id = 0 : i32}
      aie.end
    }
    %receive = aiex.dma_configure_task_for @out {
      // CHECK: <stdin>:18:{{[0-9]+}}: error: BD 0 of tile (0, 0) has two owners
      aie.dma_bd(%y : memref<16xi32>, 0, 16) {bd_id = 0 : i32}  // fault
      aie.dma_bd(%y : memref<16xi32>, 0, 16) {bd_id = 1 : i32}  // fix
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%send)
    aiex.dma_start_task(%receive)
    aiex.dma_await_task(%receive)
  }
}
