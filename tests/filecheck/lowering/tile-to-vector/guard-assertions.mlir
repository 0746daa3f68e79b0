// RUN: tegula-opt %s --split-input-file --verify-diagnostics -p guard-assertions,guard-assertions | filecheck %s

// fires: guard-assertions
// The guards of one block follow each other. What a skipped stretch would have given is 0.
// CHECK-LABEL: @in_a_loop
// CHECK:         scf.for
// CHECK-NEXT:      cf.assert %p, "first" {tile.guarded}
// CHECK-NEXT:      %[[HELD:.*]], %[[A:.*]] = scf.if %p -> (i1, f32) {
// CHECK-NEXT:        %[[LOADED:.*]] = memref.load
// CHECK-NEXT:        cf.assert %q, "second" {tile.guarded}
// CHECK-NEXT:        scf.yield %q, %[[LOADED]]
// CHECK-NEXT:      } else {
// CHECK:           %[[SUM:.*]] = scf.if %[[HELD]] -> (f32) {
// CHECK-NEXT:        arith.addf %total, %[[A]]
// CHECK:           } else {
// CHECK-NEXT:        scf.yield
// CHECK-NEXT:      }
// CHECK-NEXT:      scf.yield %[[SUM]]
// CHECK-NEXT:    }
// CHECK-NEXT:    gpu.barrier
func.func @in_a_loop(%x: memref<8xf32>, %p: i1, %q: i1, %start: f32) attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c8, %8 = %c1, %9 = %c1) {
    %all = scf.for %i = %t to %c8 step %c1 iter_args(%total = %start) -> (f32) {
      cf.assert %p, "first"
      %a = memref.load %x[%i] : memref<8xf32>
      cf.assert %q, "second"
      %sum = arith.addf %total, %a : f32
      scf.yield %sum : f32
    }
    gpu.barrier
    memref.store %all, %x[%t] : memref<8xf32>
    gpu.terminator
  }
  return
}

// A branch that only asserts guards what follows it. All threads fail alike, so barriers may too.
// CHECK-LABEL: @under_a_mask
// CHECK:         %[[HELD:.*]] = scf.if %wanted -> (i1) {
// CHECK-NEXT:      cf.assert %p
// CHECK-NEXT:      scf.yield %p
// CHECK:         scf.if %[[HELD]] {
// CHECK-NEXT:      gpu.barrier
func.func @under_a_mask(%wanted: i1, %p: i1) attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c1, %8 = %c1, %9 = %c1) {
    scf.if %wanted {
      cf.assert %p, "masked"
    }
    gpu.barrier
    gpu.terminator
  }
  return
}

// declines: guard-assertions (the host stops at a failure)
// CHECK-LABEL: @on_the_host
// CHECK-NEXT:    cf.assert %p, "stop"
// CHECK-NEXT:    memref.store
func.func @on_the_host(%x: memref<f32>, %p: i1, %v: f32) {
  cf.assert %p, "stop"
  memref.store %v, %x[] : memref<f32>
  return
}

// -----

func.func @diverging() attributes {tile.mapped} {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  gpu.launch blocks(%g, %0, %1) in (%2 = %c1, %3 = %c1, %4 = %c1) threads(%t, %5, %6) in (%7 = %c8, %8 = %c1, %9 = %c1) {
    %first = arith.cmpi ult, %t, %c1 : index
    // expected-error @+1 {{a thread that fails this assertion would skip a barrier}}
    cf.assert %first, "not the first"
    gpu.barrier
    gpu.terminator
  }
  return
}
