// RUN: %refusals --target npu1 -p tile-to-aie | filecheck %s

// fires: tile-to-aie
// CHECK:      func.func private @compute0(%a: memref<8xi32>, %core: index, %t: memref<8xi32>)
// CHECK:      aie.objectfifo @arg0.l1.c1(%tile.1.0, {%tile.1.2}, 2 : i32)
// CHECK:      aie.objectfifo @arg1.l1.c1(%tile.1.2, {%tile.1.0}, 1 : i32)
// CHECK:      aie.core(%tile.1.2)
// A buffer that no DMA touches is in the core's own memory.
// CHECK:        %[[T:.*]] = memref.view %own.c1r0
// The loop that walks over DRAM gets its trip count at run time.
// CHECK:        %[[TRIPS:.*]] = arith.index_cast
// CHECK-NEXT:   scf.for %step{{.*}} to %[[TRIPS]]
// CHECK-NEXT:     aie.objectfifo.acquire @arg0.l1.c1(Consume, 1)
// CHECK-NEXT:     %[[A:.*]] = aie.objectfifo.subview.access
// The index of the bound loop is the core's column.
// CHECK-NEXT:     tile.call @compute0(%[[A]], %c1{{.*}}, %[[T]] :
// A result is held from its first use to its copy, and an operand to the end of its block.
// CHECK-NEXT:     aie.objectfifo.acquire @arg1.l1.c1(Produce, 1)
// CHECK-NEXT:     %[[B:.*]] = aie.objectfifo.subview.access
// CHECK-NEXT:     tile.call @compute1(%[[T]], %[[B]] :
// CHECK-NEXT:     aie.objectfifo.release @arg1.l1.c1(Produce, 1)
// CHECK-NEXT:     aie.objectfifo.release @arg0.l1.c1(Consume, 1)
// CHECK-NEXT:   }
// CHECK:      aie.runtime_sequence @spread
// CHECK-NEXT:   aiex.npu.rtp_write(@trips.c0r0, 0, 4)
// CHECK:        aiex.transfer %arg0 at 8 sizes [4, 8] strides [16, 1] on @arg0.l1.c1
func.func private @spread(%x: memref<64xi32>, %y: memref<64xi32>) {
  tile.for %step to 4 {
    tile.for %core to 2 bind columns {
      %a = tile.buffer in "l1" copies 2 : memref<8xi32>
      %t = tile.buffer : memref<8xi32>
      tile.for %in to 8 {
        %v = tile.load %x[%step * 16 + %core * 8 + %in] : memref<64xi32>
        tile.store %v, %a[%in] : memref<8xi32>
      }
      tile.for %i to 8 {
        %v = tile.load %a[%i] : memref<8xi32>
        %n = arith.index_cast %core : index to i32
        %w = arith.addi %v, %n : i32
        tile.store %w, %t[%i] : memref<8xi32>
      }
      %b = tile.buffer in "l1" : memref<8xi32>
      tile.for %j to 8 {
        %v = tile.load %t[7 - %j] : memref<8xi32>
        tile.store %v, %b[%j] : memref<8xi32>
      }
      tile.for %out to 8 {
        %v = tile.load %b[%out] : memref<8xi32>
        tile.store %v, %y[%step * 16 + %core * 8 + %out] : memref<64xi32>
      }
    }
  }
  return
}

// -----

// declines: tile-to-aie (the kernel is the host's)
// CHECK-LABEL: func.func private @host
// CHECK-NEXT:    tile.for %i to 8 {
// CHECK-NOT:   aie.device
func.func private @host(%x: memref<8xi32>, %y: memref<8xi32>) {
  tile.for %i to 8 {
    %v = tile.load %x[%i] : memref<8xi32>
    tile.store %v, %y[%i] : memref<8xi32>
  }
  return
}

// -----

// declines: tile-to-aie (a core cannot reach DRAM, run the op, or keep the data)
func.func private @unstaged(%x: memref<2xi32>) {
  tile.for %core to 2 bind columns {
    // expected-error @below {{is in DRAM, but a core reaches only L1; stage it there}}
    %v = tile.load %x[%core] : memref<2xi32>
  }
  return
}

// -----

func.func private @foreign() {
  tile.for %core to 2 bind columns {
    // expected-error @below {{'tile-to-aie' has left behind 1 'test.op'}}
    "test.op"() : () -> ()
  }
  return
}

// -----

func.func private @released(%x: memref<16xi32>) {
  %a = tile.buffer in "l1" : memref<8xi32>
  tile.for %step to 2 {
    tile.for %in to 8 {
      %v = tile.load %x[%step * 8 + %in] : memref<16xi32>
      tile.store %v, %a[%in] : memref<8xi32>
    }
    %first = tile.load %a[0] : memref<8xi32>
  }
  // expected-error @below {{%a is used where its copy has not just filled it}}
  %last = tile.load %a[0] : memref<8xi32>
  return
}

// -----

func.func private @scalar(%x: memref<8xi32>) {
  %t = tile.buffer : memref<1xi32>
  %a = tile.buffer in "l1" : memref<8xi32>
  %before = tile.load %t[0] : memref<1xi32>
  tile.for %in to 8 {
    %v = tile.load %x[%in] : memref<8xi32>
    tile.store %v, %a[%in] : memref<8xi32>
  }
  // expected-error @below {{a scalar is computed before a transfer and used after it}}
  tile.store %before, %t[0] : memref<1xi32>
  return
}
