// RUN: %round-trip

// CHECK: aie.device(npu2_2col) @design {
aie.device(npu2_2col) @design {
  // CHECK: %shim = aie.tile(0, 0)
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  %east = aie.tile(1, 2)
  // CHECK: %buffer = aie.buffer(%mem) {sym_name = "b"} : memref<64xi32>
  %buffer = aie.buffer(%mem) {sym_name = "b"} : memref<64xi32>
  // CHECK: %lock = aie.lock(%mem, 3) {init = 1 : i32}
  %lock = aie.lock(%mem, 3) {init = 1 : i32}
  // CHECK: aie.flow(%mem, DMA : 1, %shim, DMA : 0)
  aie.flow(%mem, DMA : 1, %shim, DMA : 0)
  // CHECK: aie.shim_dma_allocation @out(%shim, S2MM, 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  // CHECK: aie.memtile_dma(%mem) {
  aie.memtile_dma(%mem) {
    // CHECK: aie.dma_start(MM2S, 1, ^send, ^end, repeat_count = 2)
    aie.dma_start(MM2S, 1, ^send, ^end, repeat_count = 2)
  ^send:
    // CHECK: aie.use_lock(%lock, AcquireGreaterEqual, 1)
    aie.use_lock(%lock, AcquireGreaterEqual)
    // CHECK: aie.dma_bd(%buffer : memref<64xi32>, 4, 8, [<size = 5, stride = 2>], [<const_pad_before = 1, const_pad_after = 2>])
    aie.dma_bd(%buffer : memref<64xi32>, 4, 8, [<size = 5, stride = 2>], [<const_pad_before = 1, const_pad_after = 2>])
    // CHECK: aie.next_bd ^end
    aie.next_bd ^end
  ^end:
    aie.end
  }
  // CHECK: aie.mem(%east) {
  aie.mem(%east) {
    aie.end
  }

  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  // CHECK: aie.objectfifo @first(%mem dimensionsToStream [<size = 4, stride = 2>], {%core dimensionsFromStream [<size = 8, stride = 1>], %east}, [2 : i32, 3 : i32, 2 : i32]) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @first(%mem dimensionsToStream [<size = 4, stride = 2>], {%core dimensionsFromStream [<size = 8, stride = 1>], %east}, [2, 3, 2]) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @second(%mem, {%east}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  // CHECK: aie.objectfifo.link [@in] -> [@first, @second]([] [0, 8])
  aie.objectfifo.link [@in] -> [@first, @second] ([] [0, 8])
  // CHECK: aie.core(%core) {
  aie.core(%core) {
    // CHECK: %held = aie.objectfifo.acquire @first(Consume, 2) : !aie.objectfifosubview<memref<8xi32>>
    %held = aie.objectfifo.acquire @first(Consume, 2) : !aie.objectfifosubview<memref<8xi32>>
    // CHECK: aie.objectfifo.subview.access %held[1] : !aie.objectfifosubview<memref<8xi32>> -> memref<8xi32>
    %object = aie.objectfifo.subview.access %held[1] : !aie.objectfifosubview<memref<8xi32>> -> memref<8xi32>
    // CHECK: tile.call @kernel(%object : memref<8xi32>)
    tile.call @kernel(%object : memref<8xi32>)
    // CHECK: aie.objectfifo.release @first(Consume, 1)
    aie.objectfifo.release @first(Consume, 1)
    aie.end
  }

  func.func private @kernel(%object: memref<8xi32>) {
    return
  }

  // CHECK: aie.runtime_sequence @run(%x: memref<64xi32>) {
  aie.runtime_sequence @run(%x: memref<64xi32>) {
    %c64 = arith.constant 64 : i64
    // CHECK: aiex.npu.rtp_write(@b, 1, 7)
    aiex.npu.rtp_write(@b, 1, 7)
    // CHECK: aiex.set_lock(%lock, 2)
    aiex.set_lock(%lock, 2)
    // CHECK: aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, %c64][0, 0, 0, 1]) {id = 0 : i64, metadata = @in, issue_token = true} : memref<64xi32>
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, %c64][0, 0, 0, 1]) {id = 0, metadata = @in, issue_token = true} : memref<64xi32>
    // CHECK: aiex.npu.dma_wait {symbol = @in}
    aiex.npu.dma_wait {symbol = @in}
  }
}
