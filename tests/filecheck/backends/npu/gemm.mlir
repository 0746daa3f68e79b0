// RUN: tegula gemm 512 512 512 --target npu1 --tile 32,16,32 --k-mt 64 --emit tile > %t.mlir
// RUN: filecheck %s --check-prefix TILE < %t.mlir
// RUN: tegula-opt %t.mlir -p tile-to-aie,legalize-dma,allocate-bds | filecheck %s --check-prefix AIE

// TILE:      tile.for %j.1 to 4 bind columns {
// TILE-NEXT:   tile.buffer in "l2" : memref<4x8x4x4x8xi32>
// TILE-NEXT:   tile.for %i.1 to 4 bind rows {
// TILE:          tile.buffer in "l1" copies 2 : memref<8x2x4x8xi8>
// TILE:          instruction "mac.i8"

// AIE: task.launch @array::@matmul
// A's tiles are broadcast along a row, and laid out for the instruction by the MemTile's DMA.
// AIE: aie.objectfifo @arg0.l2.r1(%tile.1.0, {%tile.1.1 dimensionsFromStream [<size = 32, stride = 16>, <size = 4, stride = 512>, <size = 16, stride = 1>]}, 2 : i32)
// AIE-NEXT: aie.objectfifo @arg0.l1.r1(%tile.1.1 dimensionsToStream [<size = 32, stride = 64>, <size = 2, stride = 8>, <size = 4, stride = 16>, <size = 8, stride = 1>], {%tile.0.3, %tile.1.3, %tile.2.3, %tile.3.3}, 2 : i32)
// AIE: aie.objectfifo.link [@arg2.l1.c0r0, @arg2.l1.c0r1, @arg2.l1.c0r2, @arg2.l1.c0r3] -> [@arg2.l2.c0]([0, 1024, 2048, 3072] [])
// AIE: aiex.npu.rtp_write(@trips.c0r0, 2, 8)
// A strip of A is read once for each block of N, by the repeat count.
// AIE: aiex.npu.dma_memcpy_nd(%arg0[0, 0, 0, 0][4, 8, 32, 64][0, 64, 512, 1])
