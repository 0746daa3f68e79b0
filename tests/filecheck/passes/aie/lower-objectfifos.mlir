// RUN: %refusals -p lower-objectfifos | filecheck %s

// fires: lower-objectfifos
// A join shares one pool, with a pair of locks for each part.
// CHECK:      %out.prod.buf0 = aie.buffer(%mem) {{.*}} memref<16xi32>
// CHECK-NEXT: %out.prod.free0 = aie.lock(%mem) {init = 1
// CHECK:      %out.prod.full1 = aie.lock(%mem) {init = 0
// CHECK:      aie.flow(%a, DMA : 0, %mem, DMA : 0)
// CHECK:      aie.flow(%b, DMA : 0, %mem, DMA : 1)
// CHECK:      aie.shim_dma_allocation @out(%shim, S2MM, 0)
// CHECK:      aie.dma_start(S2MM, 1,
// CHECK:        aie.use_lock(%out.prod.free1, AcquireGreaterEqual, 1)
// CHECK-NEXT:   aie.dma_bd(%out.prod.buf0 : memref<16xi32>, 8, 8)
// CHECK-NEXT:   aie.use_lock(%out.prod.full1, Release, 1)
// CHECK:      aie.core(%a)
// CHECK:        aie.use_lock(%left.prod.free, AcquireGreaterEqual, 1)
// CHECK-NEXT:   aie.use_lock(%left.prod.free, AcquireGreaterEqual, 1)
// CHECK-NEXT:   aie.use_lock(%left.prod.full, Release, 2)
// CHECK-NOT:  aie.objectfifo
aie.device(npu1) {
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  %a = aie.tile(0, 2)
  %b = aie.tile(0, 3)
  aie.objectfifo @left(%a, {%mem}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @right(%b, {%mem}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @out(%mem, {%shim}, 1 : i32) : !aie.objectfifo<memref<16xi32>>
  aie.objectfifo.link [@left, @right] -> [@out]([0, 8] [])
  aie.core(%a) {
    %one = aie.objectfifo.acquire @left(Produce, 1) : !aie.objectfifosubview<memref<8xi32>>
    %two = aie.objectfifo.acquire @left(Produce, 2) : !aie.objectfifosubview<memref<8xi32>>
    aie.objectfifo.release @left(Produce, 2)
    aie.end
  }
}

// -----

// Neighbours share memory. What the consumer holds depends on the path, so it counts that.
// CHECK-LABEL: aie.device(npu1) @neighbours
// CHECK:       %f.prod.buf1 = aie.buffer(%a)
// CHECK-NOT:   {{aie.flow|aie.mem}}
// CHECK:       aie.core(%b)
// CHECK:       scf.if
// CHECK-NEXT:    %[[HELD:.*]] = memref.load %[[COUNTER:.*]][]
// CHECK-NEXT:    scf.for %{{.*}} = %[[HELD]] to %c1 step %c1
// CHECK-NEXT:      aie.use_lock(%f.prod.full, AcquireGreaterEqual, 1)
// CHECK:         %[[MOST:.*]] = arith.maxsi %[[HELD]], %c1
// CHECK-NEXT:    memref.store %[[MOST]], %[[COUNTER]][]
// CHECK:         arith.select %{{.*}}, %f.prod.buf1, %f.prod.buf0
aie.device(npu1) @neighbours {
  %a = aie.tile(0, 2)
  %b = aie.tile(0, 3)
  aie.objectfifo @f(%a, {%b}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.core(%b) {
    %true = arith.constant true
    scf.if %true {
      %x = aie.objectfifo.acquire @f(Consume, 1) : memref<8xi32>
    }
    aie.end
  }
}

// -----

// declines: lower-objectfifos (it has no FIFO)
// CHECK-LABEL: aie.device(npu1) @lowered
// CHECK-NEXT:    %core = aie.tile(0, 2)
// CHECK-NEXT:    %lock = aie.lock(%core)
// CHECK-NEXT:    %other = aie.tile(0, 3)
// CHECK-NEXT:  }
aie.device(npu1) @lowered {
  %core = aie.tile(0, 2)
  %lock = aie.lock(%core)
  %other = aie.tile(0, 3)
}

// -----

// declines: lower-objectfifos (the tile lacks channels or memory, or is not an end of the FIFO)
aie.device(npu1) {
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  aie.objectfifo @a(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @b(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  // expected-error @+1 {{@c needs another S2MM channel on tile (0, 2), but all 2 are in use}}
  aie.objectfifo @c(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
}

// -----

aie.device(npu1) {
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  // expected-error @+1 {{does not fit: tile (0, 2) needs 65536 bytes, but a CompTile has 64512}}
  aie.objectfifo @a(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<8192xi32>>
  aie.core(%core) {
    aie.end
  }
}

// -----

aie.device(npu1) {
  %mem = aie.tile(0, 1)
  %core = aie.tile(0, 2)
  aie.objectfifo @a(%mem, {%core}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.core(%core) {
    // expected-error @+1 {{is on tile (0, 2), which is not the producer of @a}}
    aie.objectfifo.release @a(Produce, 1)
    aie.end
  }
}
