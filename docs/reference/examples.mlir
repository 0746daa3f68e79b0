// The reference shows the first instance of each op here, with what is nested in it.

func.func @graph(%x: tensor<4xf32>, %wanted: tensor<i1>) -> tensor<4xf32> {
  %scale = ccuo.constant dense<2.0> : tensor<4xf32>
  %y = ccuo.fusion (%a = %x : tensor<4xf32>) -> tensor<4xf32> {
    %b = ccuo.exp %a : tensor<4xf32>
    ccuo.yield %b : tensor<4xf32>
  }
  %z = ccuo.kernel.call @negate(%y) : (tensor<4xf32>) -> tensor<4xf32>
  %chosen = ccuo.if %wanted -> tensor<4xf32> {
    ccuo.yield %y : tensor<4xf32>
  } else {
    ccuo.yield %z : tensor<4xf32>
  }
  %ended, %last = ccuo.while(%go = %wanted : tensor<i1>, %state = %x : tensor<4xf32>) -> tensor<i1>, tensor<4xf32> {
    %again = ccuo.constant dense<false> : tensor<i1>
    ccuo.yield %again, %state : tensor<i1>, tensor<4xf32>
  }
  return %z : tensor<4xf32>
}

func.func private @negate(%in: memref<4xf32>, %out: memref<4xf32>) {
  tile.for %i to 4 {
    %x = tile.load %in[%i] : memref<4xf32>
    %y = arith.negf %x : f32
    tile.store %y, %out[%i] : memref<4xf32>
  }
  return
}

func.func @kernel(%a: memref<16xi16>, %id: i64) {
  %block = tile.buffer in "l1" copies 2 : memref<8xf32>
  %row = tile.checked_index %id in 4 : i64
  tile.for %i to 8 bind thread {
    %odd = tile.apply [2 * %i + 1]
    tile.check [2 * %i + 1] in 12
    tile.barrier thread
  }
  return
}

func.func @dot(%a: memref<2xi16>, %b: memref<8x2xi16>, %c: memref<8xi32>) {
  %at = tile.apply [0]
  tile.instruction "dot.i16"(%a[%at] [2] [1] : memref<2xi16>, %b[%at] [8, 2] [2, 1] : memref<8x2xi16>, %c[%at] [8] [1] : memref<8xi32>)
  return
}

tile.schedule "matmul" {
  tile.step vectorize(loop = "j", width = 8)
}

func.func @program(%x: memref<4xf32>, %count: memref<i64>, %wanted: memref<i1>) {
  %a = task.alloc in "npu" at 0 : memref<4xf32>
  %ones = task.constant dense<1.0> : tensor<4xf32> : memref<4xf32>
  %half = task.view %x at 8 : memref<4xf32> -> memref<2xf32>
  task.copy %x to %a on "npu.in" : memref<4xf32> -> memref<4xf32>
  %sent = task.record on "npu.in"
  task.wait %sent on "npu"
  %b = task.alloc in "npu" : memref<4xf32>
  task.launch @negate reads(%a : memref<4xf32>) writes(%b : memref<4xf32>) on "npu"
  task.bind_size "k" = %count : memref<i64>
  %y = task.alloc : memref<4xf32>
  task.if %wanted {
    task.copy %x to %y : memref<4xf32> -> memref<4xf32>
  } else {
    task.copy %ones to %y : memref<4xf32> -> memref<4xf32>
  }
  %more = task.alloc : memref<i1>
  task.while %more {
    task.copy %wanted to %more : memref<i1> -> memref<i1>
  }
  return
}

!rows = memref<8x4xf32>
!table = memref<1x1x2xi64>
func.func @exchanges(%rows: !rows, %outgoing: !table, %incoming: !table) {
  %arrived = task.alloc : !rows
  task.exchange ["host"](%rows, %outgoing, %incoming, %arrived) : !rows, !table, !table, !rows
  task.send %rows by %outgoing[0] to "b" : !rows, !table
  task.receive %arrived by %incoming[0] from "b" : !rows, !table
  return
}

func.func @vectors(%a: memref<64xf32>, %i: index, %x: vector<4xf32>, %y: vector<4xf32>,
                   %m: vector<4xi32>, %n: vector<4xi32>, %number: f32) {
  %less = arith.cmpf olt, %x, %y : vector<4xf32>
  %same = arith.cmpi eq, %m, %n : vector<4xi32>
  %least = arith.select %less, %x, %y : vector<4xi1>, vector<4xf32>
  %signed = arith.extsi %n : vector<4xi32> to vector<4xi64>
  %unsigned = arith.extui %n : vector<4xi32> to vector<4xi64>
  %bytes = arith.trunci %n : vector<4xi32> to vector<4xi8>
  %f = arith.sitofp %n : vector<4xi32> to vector<4xf32>
  %g = arith.uitofp %n : vector<4xi32> to vector<4xf32>
  %j = arith.fptosi %x : vector<4xf32> to vector<4xi32>
  %k = arith.fptoui %x : vector<4xf32> to vector<4xi32>
  %indices = arith.index_cast %n : vector<4xi32> to vector<4xindex>
  %rest = arith.remf %x, %y : vector<4xf32>
  memref.prefetch %a[%i], read, locality<3>, data : memref<64xf32>
  %steps = vector.step : vector<4xindex>
  %mask = vector.constant_mask [3] : vector<4xi1>
  %all = vector.splat %number : vector<4xf32>
  %v = vector.gather %a[%i] [%steps], %mask, %x : memref<64xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.scatter %a[%i] [%steps], %mask, %v : memref<64xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  %sum = vector.reduction <add>, %v : vector<4xf32> into f32
  %pair = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  %both = vector.insert_strided_slice %pair, %x {offsets = [2], strides = [1]} : vector<2xf32> into vector<4xf32>
  return
}

func.func private @on_a_gpu() attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%group, %0, %1) in (%2 = %c64, %3 = %c1, %4 = %c1) threads(%thread, %5, %6) in (%7 = %c64, %8 = %c1, %9 = %c1) workgroup(%row : memref<64xf32, #gpu.address_space<workgroup>>) {
    gpu.barrier
    gpu.terminator
  }
  return
}

aie.device(npu2) @design {
  %shim = aie.tile(0, 0)
  %core = aie.logical_tile<CoreTile>(0, ?)
}

aie.device(npu2) @fifos {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  %north = aie.tile(0, 3)
  aie.objectfifo @in(%shim, {%mem}, 2 : i32) : !aie.objectfifo<memref<8xf32>>
  aie.objectfifo @first(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<4xf32>>
  aie.objectfifo @second(%mem, {%north}, 2 : i32) : !aie.objectfifo<memref<4xf32>>
  aie.objectfifo.link [@in] -> [@first, @second]([] [0, 4])
  aie.objectfifo @shared(%core, {%north}, 2 : i32) : !aie.objectfifo<memref<4xf32>>
  aie.objectfifo.allocate @shared(%north)
  aie.cascade_flow(%north, %core)
  aie.configure_cascade(%core, North, South)
  aie.core(%core) {
    %held = aie.objectfifo.acquire @first(Consume, 1) : !aie.objectfifosubview<memref<4xf32>>
    %object = aie.objectfifo.subview.access %held[0] : !aie.objectfifosubview<memref<4xf32>> -> memref<4xf32>
    tile.call @work(%object : memref<4xf32>)
    aie.objectfifo.release @first(Consume, 1)
    %sums = aie.get_cascade() : vector<16xi32>
    aie.put_cascade(%sums : vector<16xi32>)
    %port = arith.constant 0 : i32
    %word = aie.get_stream(%port : i32) : f32
    aie.put_stream(%port : i32, %word : f32)
    aie.end
  }
  func.func private @work(%object: memref<4xf32>) {
    return
  }
  aie.runtime_sequence @run(%x: memref<64xf32>) {
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0, metadata = @in, issue_token = true} : memref<64xf32>
    aiex.npu.dma_wait {symbol = @in}
  }
}

aiex.scratchpad_parameter @scale : i32

aie.device(npu2) @scaling {
  %core = aie.tile(0, 2)
  %count = aie.buffer(%core) {sym_name = "count"} : memref<2xi32>
  aie.core(%core) {
    %scale = aiex.read_scratchpad_parameter @scale : i32
    aie.end
  }
  aie.runtime_sequence @start(%x: memref<64xi32>) {
    aiex.sync_scratchpad_parameters_from_host
    aiex.npu.create_scratchpad {size = 8 : ui32}
    aiex.npu.update_from_scratchpad<mul> {state_table_idx = 1 : ui8, func_arg = 4 : ui32, buffer = @count, address = 0 : ui32}
  }
}

aie.device(npu2) @phases {
  aie.runtime_sequence(%x: memref<64xi32>) {
    aiex.npu.load_pdi {device_ref = @phases}
    aiex.configure @scaling {
      aiex.run @start(%x) : (memref<64xi32>)
    }
  }
}

aie.device(npu2) @channels {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  %buffer = aie.buffer(%mem) {sym_name = "rows"} : memref<64xi32>
  %local = aie.buffer(%core) : memref<16xi32>
  %full = aie.lock(%mem) {init = 1 : i32}
  aie.flow(%mem, DMA : 0, %core, DMA : 0)
  aie.packet_flow(1) {
    aie.packet_source<%shim, DMA : 0>
    aie.packet_dest<%mem, DMA : 0>
  }
  aie.shim_dma_allocation @in(%shim, MM2S, 0)
  memref.global "private" constant @bd : memref<8xi32> = dense<[64, 0, 0, 0, 0, 0, 0, 0x2000000]>
  aie.memtile_dma(%mem) {
    %started = aie.dma_start(MM2S, 0, ^send, ^end)
  ^send:
    aie.use_lock(%full, AcquireGreaterEqual, 1)
    aie.dma_bd(%buffer : memref<64xi32>, 0, 16, [<size = 4, stride = 16>, <size = 4, stride = 1>])
    aie.next_bd ^end
  ^end:
    aie.end
  }
  aie.mem(%core) {
    %started = aie.dma(S2MM, 0) [{
      aie.dma_bd(%local : memref<16xi32>, 0, 16)
    }]
    aie.end
  }
  aie.runtime_sequence @run(%x: memref<64xi32>) {
    aiex.npu.rtp_write(@rows, 1, 7)
    aiex.set_lock(%full, 2)
    aiex.npu.write32 {buffer = @rows, address = 2 : ui32, value = 7 : ui32}
    aiex.npu.maskwrite32 {column = 0 : i32, row = 0 : i32, address = 0x1d210 : ui32, value = 0xf00 : ui32, mask = 0x1f00 : ui32}
    %words = memref.get_global @bd : memref<8xi32>
    aiex.npu.blockwrite(%words) {column = 0 : i32, row = 0 : i32, address = 0x1d020 : ui32} : memref<8xi32>
    aiex.npu.writebd {column = 0 : i32, row = 0 : i32, bd_id = 1 : i32, buffer_length = 64 : i32, valid_bd = 1 : i32, buffer_offset = 0 : i32, enable_packet = 0 : i32, out_of_order_id = 0 : i32, packet_id = 0 : i32, packet_type = 0 : i32, d0_size = 0 : i32, d0_stride = 0 : i32, d1_size = 0 : i32, d1_stride = 0 : i32, d2_size = 0 : i32, d2_stride = 0 : i32, d0_zero_before = 0 : i32, d0_zero_after = 0 : i32, d1_zero_before = 0 : i32, d1_zero_after = 0 : i32, d2_zero_before = 0 : i32, d2_zero_after = 0 : i32, iteration_current = 0 : i32, iteration_size = 0 : i32, iteration_stride = 0 : i32, next_bd = 0 : i32, use_next_bd = 0 : i32, lock_acq_enable = 0 : i32, lock_acq_id = 0 : i32, lock_acq_val = 0 : i32, lock_rel_id = 0 : i32, lock_rel_val = 0 : i32}
    aiex.npu.address_patch {addr = 0x1d024 : ui32, arg_idx = 0 : i32, arg_plus = 0 : i32}
    aiex.npu.push_queue(0, 0, MM2S : 0) {bd_id = 1 : i32, repeat_count = 0 : i32, issue_token = false}
    aiex.control_packet {address = 0x21f000 : ui32, opcode = 0 : i32, stream_id = 0 : i32, data = array<i32: 1>}
    aiex.dma_channel_reset(%core, S2MM, 0)
    aiex.core_reset(%core)
    aiex.transfer %x at 0 sizes [8, 8] strides [1, 8] on @in group 0 : memref<64xi32>
    %task = aiex.dma_configure_task(%shim, MM2S, 0) {
      aie.dma_bd(%x : memref<64xi32>, 0, 64)
      aie.end
    } {issue_token = true}
    aiex.dma_start_task(%task)
    aiex.dma_await_task(%task)
    %send = aiex.dma_configure_task_for @in {
      aie.dma_bd(%x : memref<64xi32>, 0, 64)
      aie.end
    }
    aiex.npu.sync {column = 0 : i32, row = 0 : i32, direction = 1 : i32, channel = 0 : i32, column_num = 1 : i32, row_num = 1 : i32}
    aiex.dma_free_task(%send)
  }
}
