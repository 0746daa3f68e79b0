// RUN: %refusals -p legalize-dma,allocate-bds | filecheck %s
// RUN: %refusals -p 'legalize-dma,allocate-bds{overlap=false}' | filecheck %s --check-prefix ROUNDS

!m = memref<100000000xi32>
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.shim_dma_allocation @b(%shim, MM2S, 1)
  aie.shim_dma_allocation @c(%shim, S2MM, 0)

  // CHECK-LABEL: @limits
  aie.runtime_sequence @limits(%x: !m) {
    // Five dimensions that continue each other are folded, and a wrap of 2048 is factored.
    // CHECK-NEXT: [0, 0, 0, 0][1, 3, 4, 512][0, 5000, 512, 1]
    aiex.transfer %x at 0 sizes [3, 2, 4, 16, 16] strides [5000, 1024, 256, 16, 1] on @a group 0 : !m
    // A step beyond 2^20 words is split, and the parts of one group take turns.
    // CHECK-NEXT: [0, 0, 0, 0][1, 1, 1, 8]{{.*}} metadata = @a
    // CHECK-NEXT: [0, 0, 0, 16][1, 1, 1, 8]{{.*}} metadata = @b
    // CHECK-NEXT: [0, 0, 0, 2000000][1, 1, 1, 8]{{.*}} metadata = @a
    // CHECK-NEXT: [0, 0, 0, 2000016][1, 1, 1, 8]{{.*}} metadata = @b
    aiex.transfer %x at 0 sizes [2, 8] strides [2000000, 1] on @a group 1 : !m
    aiex.transfer %x at 16 sizes [2, 8] strides [2000000, 1] on @b group 1 : !m
    // A task repeats at most 256 times.
    // CHECK-NEXT: [256, 1, 1, 4][0, 0, 0, 1]
    // CHECK-NEXT: [44, 1, 1, 4][0, 0, 0, 1]
    aiex.transfer %x at 0 sizes [300, 4] strides [0, 1] on @c group 2 : !m
  }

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

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.runtime_sequence(%x: memref<64xi8>) {
    // expected-error @below {{but a DMA counts in words of 4}}
    aiex.transfer %x at 0 sizes [8, 8] strides [1, 8] on @a group 0 : memref<64xi8>
  }
}
