aie.device(npu2_2col) @design {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  %east = aie.tile(1, 2)
  %buffer = aie.buffer(%mem) {sym_name = "b"} : memref<64xi32>
  %lock = aie.lock(%mem, 3) {init = 1 : i32}
  aie.flow(%mem, DMA : 1, %shim, DMA : 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  aie.memtile_dma(%mem) {
    aie.dma_start(MM2S, 1, ^send, ^end, repeat_count = 2)
  ^send:
    aie.use_lock(%lock, AcquireGreaterEqual)
    aie.dma_bd(%buffer : memref<64xi32>, 4, 8, [<size = 5, stride = 2>], [<const_pad_before = 1, const_pad_after = 2>])
    aie.next_bd ^end
  ^end:
    aie.end
  }
  aie.mem(%east) {
    aie.end
  }

  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo @first(%mem dimensionsToStream [<size = 4, stride = 2>], {%core dimensionsFromStream [<size = 8, stride = 1>], %east}, [2, 3, 2]) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @second(%mem, {%east}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo.link [@in] -> [@first, @second] ([] [0, 8])
  aie.core(%core) {
    %held = aie.objectfifo.acquire @first(Consume, 2) : !aie.objectfifosubview<memref<8xi32>>
    %object = aie.objectfifo.subview.access %held[1] : !aie.objectfifosubview<memref<8xi32>> -> memref<8xi32>
    tile.call @kernel(%object : memref<8xi32>)
    aie.objectfifo.release @first(Consume, 1)
    aie.end
  }

  func.func private @kernel(%object: memref<8xi32>) {
    return
  }

  aie.runtime_sequence @run(%x: memref<64xi32>) {
    %c64 = arith.constant 64 : i64
    aiex.npu.rtp_write(@b, 1, 7)
    aiex.set_lock(%lock, 2)
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, %c64][0, 0, 0, 1]) {id = 0, metadata = @in, issue_token = true} : memref<64xi32>
    aiex.npu.dma_wait {symbol = @in}
  }
}
