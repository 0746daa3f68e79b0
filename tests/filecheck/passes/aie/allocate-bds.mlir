// RUN: %refusals -p legalize-dma,allocate-bds | filecheck %s
// RUN: %refusals -p 'legalize-dma,allocate-bds{overlap=false}' | filecheck %s --check-prefix ROUNDS

!m = memref<100000000xi32>
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.shim_dma_allocation @c(%shim, S2MM, 0)

  // fires: allocate-bds
  // The sixth transfer of a channel waits for the first, and takes its BD.
  // CHECK-LABEL:   @window
  // CHECK-COUNT-5: metadata = @a
  // CHECK-NEXT:    dma_wait {symbol = @a}
  // CHECK-NEXT:    {id = 0 : i64, metadata = @a
  aie.runtime_sequence @window(%x: !m) {
    aiex.transfer %x at 0 sizes [6, 8] strides [2000000, 1] on @a group 0 : !m
  }

  // CHECK-LABEL:   @rounds
  // CHECK-NOT:     dma_wait
  // CHECK:         [0, 0, 0, 24]
  // ROUNDS-LABEL:  @rounds
  // ROUNDS:        metadata = @c
  // ROUNDS-NEXT:   dma_wait {symbol = @c}
  // ROUNDS-NEXT:   [0, 0, 0, 16]
  aie.runtime_sequence @rounds(%x: !m) {
    aiex.transfer %x at 0 sizes [8] strides [1] on @a group 0 : !m
    aiex.transfer %x at 8 sizes [8] strides [1] on @c group 1 : !m
    aiex.transfer %x at 16 sizes [8] strides [1] on @a group 2 : !m
    aiex.transfer %x at 24 sizes [8] strides [1] on @c group 3 : !m
  }
}

// -----

// declines: allocate-bds (the sequence chooses BDs itself)
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.runtime_sequence(%x: memref<64xi32>) {
    aiex.transfer %x at 0 sizes [8] strides [1] on @a group 0 : memref<64xi32>
    // expected-error @below {{a sequence with an 'aiex.transfer' cannot choose BDs itself}}
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 8][0, 0, 0, 1]) {id = 0, metadata = @a} : memref<64xi32>
  }
}

// -----

!m = memref<256xi32>
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.shim_dma_allocation @w(%shim, MM2S, 1)
  aie.shim_dma_allocation @c(%shim, S2MM, 0)

  // The second phase reads what the first wrote. Its weights and its results need not wait.
  // CHECK-LABEL: @read_after_write
  // CHECK:       [0, 0, 0, 8]{{.*}} metadata = @c
  // CHECK-NEXT:  [0, 0, 0, 100]{{.*}} metadata = @w, issue_token = true, npu.phase = 1
  // CHECK-NEXT:  [0, 0, 0, 16]{{.*}} metadata = @c
  // CHECK-NEXT:  dma_wait {symbol = @c, npu.phase = 0
  // CHECK-NEXT:  [0, 0, 0, 8]{{.*}} metadata = @a
  // One token stands for both tasks of @a.
  // CHECK-NEXT:  dma_wait {symbol = @a, npu.phase = 1
  // CHECK-NEXT:  dma_wait {symbol = @w, npu.phase = 1
  // CHECK-NEXT:  dma_wait {symbol = @c, npu.phase = 1
  // CHECK-NEXT:  }
  aie.runtime_sequence @read_after_write(%x: !m) {
    aiex.transfer %x at 0 sizes [8] strides [1] on @a group 0 {npu.phase = 0} : !m
    aiex.transfer %x at 8 sizes [8] strides [1] on @c group 1 {npu.phase = 0} : !m
    aiex.transfer %x at 8 sizes [8] strides [1] on @a group 2 {npu.phase = 1} : !m
    aiex.transfer %x at 100 sizes [8] strides [1] on @w group 3 {npu.phase = 1} : !m
    aiex.transfer %x at 16 sizes [8] strides [1] on @c group 4 {npu.phase = 1} : !m
  }

  // CHECK-LABEL: @write_after_read
  // CHECK-NOT:   dma_wait
  // CHECK:       [0, 0, 0, 32]
  // CHECK-NEXT:  dma_wait {symbol = @a, npu.phase = 0
  // CHECK-NEXT:  [0, 0, 0, 4]{{.*}} metadata = @c
  aie.runtime_sequence @write_after_read(%x: !m) {
    aiex.transfer %x at 0 sizes [8] strides [1] on @a group 0 {npu.phase = 0} : !m
    aiex.transfer %x at 0 sizes [4] strides [1] on @c group 1 {npu.phase = 0} : !m
    aiex.transfer %x at 32 sizes [8] strides [1] on @a group 2 {npu.phase = 1} : !m
    aiex.transfer %x at 4 sizes [8] strides [1] on @c group 3 {npu.phase = 1} : !m
  }
}

// -----

!m = memref<?xi32, "n">
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)

  // The loop carries whether its BD is in use. A task of no length is neither issued nor awaited.
  // CHECK-LABEL: @loop
  // CHECK:       %[[LAST:.*]] = scf.for {{.*}} iter_args(%[[RUNS:.*]] = %{{.*}}) -> (i1)
  // CHECK:         %[[SOME:.*]] = arith.cmpi sgt, %length
  // CHECK-NEXT:    scf.if %[[RUNS]] {
  // CHECK-NEXT:      dma_wait
  // CHECK:         scf.if %[[SOME]] {
  // CHECK-NEXT:      [0, 0, 0, %at][1, 1, 1, %length]
  // CHECK:         scf.yield %[[SOME]]
  // CHECK:       scf.if %[[LAST]] {
  // CHECK-NEXT:    dma_wait
  aie.runtime_sequence @loop(%x: !m, %n: i64) attributes {task.sizes = [#ccuo.size<"n">]} {
    %zero = arith.constant 0 : i64
    %step = arith.constant 8 : i64
    scf.for %at = %zero to %n step %step : i64 {
      %left = arith.subi %n, %at : i64
      %length = arith.minsi %left, %step : i64
      aiex.transfer %x at 0 plus %at sizes [8] strides [1] length %length on @a group 0 : !m
    }
  }
}
