// The later spelling. Packets of two ids take rows through a MemTile, whose BDs iterate over its buffer.
module {
  aie.device(npu1_1col) @rows {
    %shim = aie.tile(0, 0) {controller_id = #aie.packet_info<pkt_type = 0, pkt_id = 15>}
    %mem = aie.tile(0, 1)
    %rows = aie.buffer(%mem) {sym_name = "rows"} : memref<2x8xi32>
    %count = aie.buffer(%mem) {sym_name = "count"} : memref<2xi32> = dense<[0, 7]>
    %free = aie.lock(%mem, 0) {init = 2 : i32}
    %full = aie.lock(%mem, 1)
    aie.packet_flow(0x1) {
      aie.packet_source<%shim, DMA : 0>
      aie.packet_dest<%mem, DMA : 0>
    }
    aie.packet_flow(2) {
      aie.packet_source<%mem, DMA : 0>
      aie.packet_dest<%shim, DMA : 0>
    }
    aie.packet_flow(3) {
      aie.packet_source<%mem, DMA : 1>
      aie.packet_dest<%shim, DMA : 0>
    } {keep_pkt_header = true}
    aie.packet_flow(15) {
      aie.packet_source<%shim, "TileControl" : 0>
      aie.packet_dest<%shim, "South" : 0>
    }
    aie.shim_dma_allocation @in(%shim, MM2S, 0, <pkt_type = 0, pkt_id = 1>)
    aie.trace @events(%mem) {
      aie.trace.event<"PORT_RUNNING_0">
    }
    aie.memtile_dma(%mem) {
      %0 = aie.dma(S2MM, 0) [{
        %c1 = arith.constant 1 : i32
        aie.use_lock(%free, AcquireGreaterEqual, %c1)
        aie.dma_bd(%rows : memref<2x8xi32> offset = 0 len = 8) {iteration = #aie.bd_iteration<size = 2, stride = 8, current = 1>}
        aie.use_lock(%full, Release, %c1)
      }]
      %1 = aie.dma(MM2S, 0) [{
        aie.use_lock(%full, AcquireGreaterEqual)
        aie.dma_bd(%rows : memref<2x8xi32> offset = 1 len = 8 sizes = [6] strides = [1] pad [<const_pad_before = 0, const_pad_after = 2>]) {iteration = #aie.bd_iteration<size = 2, stride = 8, current = 1>, packet = #aie.packet_info<pkt_type = 0, pkt_id = 2>}
        aie.use_lock(%free, Release)
      }]
      aie.end
    }
    aie.runtime_sequence @some(%x: memref<64xi32>, %y: memref<67xi32>, %n: i32) {
      aie.trace.start_config @events
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c8 = arith.constant 8 : i32
      %length = arith.muli %n, %c8 : i32
      %receive = aiex.dma_configure_task(%shim, S2MM, 0) {
        aie.dma_bd(%y : memref<67xi32> offset = 3 len = %length)
        aie.end
      } {issue_token = true}
      aiex.dma_start_task(%receive)
      scf.for %row = %c0 to %n step %c1 : i32 {
        %send = aiex.dma_configure_task_for @in {
          %start = arith.muli %row, %c8 : i32
          aie.dma_bd(%x : memref<64xi32> offset = %start len = 8 sizes = [8] strides = [1])
          aie.end
        } {issue_token = true}
        aiex.dma_start_task(%send)
        aiex.dma_await_task(%send)
      }
      aiex.npu.sync(%c0, %c0, %c0, %c0, %c1, %c1) : i32, i32, i32, i32, i32, i32
      aiex.npu.rtp_write(@count, 0, %n) : i32
      %tell = aiex.dma_configure_task(%mem, MM2S, 1, <pkt_type = 4, pkt_id = 3>) {
        aie.dma_bd(%count : memref<2xi32>)
        aie.end
      }
      %hear = aiex.dma_configure_task(%shim, S2MM, 0) repeat %c0 : i32 {
        aie.dma_bd(%y : memref<67xi32>, 0, 3)
        aie.end
      } {issue_token = true}
      aiex.dma_start_task(%tell)
      aiex.dma_start_task(%hear)
      aiex.dma_await_task(%hear)
    }
  }
  aie.device(npu1_4col) @other {
    aie.runtime_sequence() {
    }
    aie.end
  }
}
