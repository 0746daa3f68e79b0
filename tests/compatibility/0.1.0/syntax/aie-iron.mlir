// As IRON prints a design: each of two workers scales half of every object by a run-time factor.
module {
  aie.device(npu2) {
    %logical_core = aie.logical_tile<CoreTile>(?, ?)
    %logical_core_0 = aie.logical_tile<CoreTile>(?, ?)
    %logical_shim_noc = aie.logical_tile<ShimNOCTile>(?, ?)
    %logical_mem = aie.logical_tile<MemTile>(?, ?)
    %logical_shim_noc_1 = aie.logical_tile<ShimNOCTile>(0, ?)
    aie.objectfifo @in(%logical_shim_noc, {%logical_mem}, 2 : i32) : !aie.objectfifo<memref<32xui8>>
    aie.objectfifo @in0(%logical_mem, {%logical_core}, 2 : i32) : !aie.objectfifo<memref<16xui8>>
    aie.objectfifo @in1(%logical_mem, {%logical_core_0}, 2 : i32) : !aie.objectfifo<memref<16xui8>>
    aie.objectfifo.link [@in] -> [@in0, @in1]([] [0, 16])
    aie.objectfifo @out0(%logical_core, {%logical_mem}, 2 : i32) : !aie.objectfifo<memref<16xui8>>
    aie.objectfifo @out1(%logical_core_0, {%logical_mem}, 2 : i32) : !aie.objectfifo<memref<16xui8>>
    aie.objectfifo @out(%logical_mem, {%logical_shim_noc_1}, 2 : i32) : !aie.objectfifo<memref<32xui8>>
    aie.objectfifo.link [@out0, @out1] -> [@out]([0, 16] [])
    %rtp = aie.buffer(%logical_core) {sym_name = "rtp"} : memref<1xi32>
    %barrier = aie.lock(%logical_core)
    func.func private @scale(memref<16xui8>, memref<16xui8>, i32) attributes {link_with = "scale.o"}
    func.func private @passThroughLine(memref<16xui8>, memref<16xui8>, i32) attributes {link_with = "passThrough.cc.o"}
    func.func private @negate(%arg0: memref<4xi32>) {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c1 = arith.constant 1 : index
      scf.for %arg1 = %c0 to %c4 step %c1 {
        %0 = memref.load %arg0[%arg1] : memref<4xi32>
        %c-1_i32 = arith.constant -1 : i32
        %1 = arith.xori %0, %c-1_i32 : i32
        memref.store %1, %arg0[%arg1] : memref<4xi32>
      }
      return
    }
    %scratch = aie.buffer(%logical_core_0) {sym_name = "scratch"} : memref<32xi8>
    %0 = aie.core(%logical_core) {
      %c0 = arith.constant 0 : index
      %c9223372036854775807 = arith.constant 9223372036854775807 : index
      %c1 = arith.constant 1 : index
      scf.for %arg0 = %c0 to %c9223372036854775807 step %c1 {
        aie.use_lock(%barrier, Acquire, 1)
        %2 = memref.load %rtp[%c0] : memref<1xi32>
        %c4 = arith.constant 4 : index
        scf.for %arg1 = %c0 to %c4 step %c1 {
          %3 = aie.objectfifo.acquire @in0(Consume, 1) : !aie.objectfifosubview<memref<16xui8>>
          %4 = aie.objectfifo.subview.access %3[0] : !aie.objectfifosubview<memref<16xui8>> -> memref<16xui8>
          %5 = aie.objectfifo.acquire @out0(Produce, 1) : !aie.objectfifosubview<memref<16xui8>>
          %6 = aie.objectfifo.subview.access %5[0] : !aie.objectfifosubview<memref<16xui8>> -> memref<16xui8>
          func.call @scale(%4, %6, %2) : (memref<16xui8>, memref<16xui8>, i32) -> ()
          aie.objectfifo.release @in0(Consume, 1)
          aie.objectfifo.release @out0(Produce, 1)
        }
        aie.use_lock(%barrier, Release, 1)
      }
      aie.end
    } {stack_size = 3328 : i32}
    %1 = aie.core(%logical_core_0) {
      %c0 = arith.constant 0 : index
      %c9223372036854775807 = arith.constant 9223372036854775807 : index
      %c1 = arith.constant 1 : index
      scf.for %arg0 = %c0 to %c9223372036854775807 step %c1 {
        %2 = aie.objectfifo.acquire @in1(Consume, 1) : memref<16xui8>
        %3 = aie.objectfifo.acquire @out1(Produce, 1) : memref<16xui8>
        %c16 = arith.constant 16 : index
        %view = memref.view %scratch[%c16][] : memref<32xi8> to memref<16xui8>
        %view_0 = memref.view %scratch[%c16][] : memref<32xi8> to memref<4xi32>
        %c16_i32 = arith.constant 16 : i32
        func.call @passThroughLine(%2, %view, %c16_i32) : (memref<16xui8>, memref<16xui8>, i32) -> ()
        func.call @negate(%view_0) : (memref<4xi32>) -> ()
        func.call @passThroughLine(%view, %3, %c16_i32) : (memref<16xui8>, memref<16xui8>, i32) -> ()
        aie.objectfifo.release @in1(Consume, 1)
        aie.objectfifo.release @out1(Produce, 1)
      }
      aie.end
    }
    aie.runtime_sequence(%arg0: memref<128xui8>, %arg1: memref<128xui8>) {
      aiex.npu.rtp_write(@rtp, 0, 3)
      aiex.set_lock(%barrier, 1)
      %2 = aiex.dma_configure_task_for @in {
        aie.dma_bd(%arg0 : memref<128xui8>, 0, 64, [<size = 2, stride = 32>, <size = 1, stride = 0>, <size = 2, stride = 64>, <size = 32, stride = 1>]) {burst_length = 0 : i32}
        aie.end
      } {repeat_count = 1 : i32}
      aiex.dma_start_task(%2)
      %3 = aiex.dma_configure_task_for @out {
        aie.dma_bd(%arg1 : memref<128xui8>, 0, 128, [<size = 1, stride = 0>, <size = 1, stride = 0>, <size = 1, stride = 0>, <size = 128, stride = 1>]) {burst_length = 0 : i32}
        aie.end
      } {issue_token = true}
      aiex.dma_start_task(%3)
      aiex.dma_await_task(%3)
      aiex.dma_free_task(%2)
    }
  }
}
