// RUN: %refusals -p legalize-dma | filecheck %s

!m = memref<100000000xi32>
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.shim_dma_allocation @b(%shim, MM2S, 1)
  aie.shim_dma_allocation @c(%shim, S2MM, 0)

  // fires: legalize-dma
  // CHECK-LABEL: @limits
  aie.runtime_sequence @limits(%x: !m) {
    // Five dimensions that continue each other are folded, and a wrap of 2048 is factored.
    // CHECK-NEXT: at 0 sizes [1, 3, 4, 512] strides [0, 5000, 512, 1] on @a
    aiex.transfer %x at 0 sizes [3, 2, 4, 16, 16] strides [5000, 1024, 256, 16, 1] on @a group 0 : !m
    // A step beyond 2^20 words is split, and the parts of one group are interleaved.
    // CHECK-NEXT: at 0 sizes [1, 1, 1, 8] {{.*}} on @a
    // CHECK-NEXT: at 16 sizes [1, 1, 1, 8] {{.*}} on @b
    // CHECK-NEXT: at 2000000 sizes [1, 1, 1, 8] {{.*}} on @a
    // CHECK-NEXT: at 2000016 sizes [1, 1, 1, 8] {{.*}} on @b
    aiex.transfer %x at 0 sizes [2, 8] strides [2000000, 1] on @a group 1 : !m
    aiex.transfer %x at 16 sizes [2, 8] strides [2000000, 1] on @b group 1 : !m
    // mlir-aie lets a task repeat only as often as it may iterate.
    // CHECK-NEXT: sizes [64, 1, 1, 4] strides [0, 0, 0, 1] on @c
    // CHECK-NEXT: sizes [36, 1, 1, 4] strides [0, 0, 0, 1] on @c
    // The wrap limits the two inner sizes, but not the third.
    // CHECK-NEXT: sizes [2, 2048, 1, 32] strides [32, 64, 0, 1] on @a
    aiex.transfer %x at 0 sizes [100, 4] strides [0, 1] on @c group 2 : !m
    aiex.transfer %x at 0 sizes [2, 2048, 32] strides [32, 64, 1] on @a group 3 : !m
  }

  // declines: legalize-dma (it is one task already)
  // CHECK-LABEL: @legal
  // CHECK-NEXT:    at 8 sizes [1, 1, 4, 8] strides [0, 0, 64, 1] on @a
  // CHECK-NEXT:  }
  aie.runtime_sequence @legal(%x: !m) {
    aiex.transfer %x at 8 sizes [1, 1, 4, 8] strides [0, 0, 64, 1] on @a group 0 : !m
  }
}

// -----

// declines: legalize-dma (no DMA can transpose bytes)
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  aie.shim_dma_allocation @a(%shim, MM2S, 0)
  aie.runtime_sequence(%x: memref<64xi8>) {
    // expected-error @below {{but a DMA counts in words of 4}}
    aiex.transfer %x at 0 sizes [8, 8] strides [1, 8] on @a group 0 : memref<64xi8>
  }
}
