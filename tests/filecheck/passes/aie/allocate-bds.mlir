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
