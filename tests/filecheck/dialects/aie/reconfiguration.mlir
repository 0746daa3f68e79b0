// RUN: %round-trip

// CHECK: aiex.scratchpad_parameter @gain : bf16
aiex.scratchpad_parameter @gain : bf16

aie.device(npu2) @idle {}

aie.device(npu2) @filter {
  %core = aie.tile(0, 2)
  %state = aie.buffer(%core) {sym_name = "state"} : memref<2xi32>
  aie.core(%core) {
    // CHECK: %gain = aiex.read_scratchpad_parameter @gain : bf16
    %gain = aiex.read_scratchpad_parameter @gain : bf16
    aie.end
  }
  // CHECK: aie.runtime_sequence @step(%x: memref<8xi32>, %n: i32) attributes {emit_parameter_sync_preamble = false} {
  aie.runtime_sequence @step(%x: memref<8xi32>, %n: i32) attributes {emit_parameter_sync_preamble = false} {
    // CHECK-NEXT: aiex.sync_scratchpad_parameters_from_host
    aiex.sync_scratchpad_parameters_from_host
    // CHECK-NEXT: aiex.npu.create_scratchpad {size = 8 : ui32}
    aiex.npu.create_scratchpad {size = 8 : ui32}
    // CHECK-NEXT: aiex.npu.update_from_scratchpad<decr> {state_table_idx = 1 : ui8, buffer = @state, address = 0 : ui32}
    aiex.npu.update_from_scratchpad<decr> {state_table_idx = 1 : ui8, buffer = @state, address = 0 : ui32}
  }
}

aie.device(npu2) {
  aie.runtime_sequence(%x: memref<8xi32>, %n: i32) {
    // CHECK: aiex.npu.load_pdi {device_ref = @idle}
    aiex.npu.load_pdi {device_ref = @idle}
    // CHECK-NEXT: aiex.configure @filter {
    aiex.configure @filter {
      // CHECK-NEXT: aiex.run @step(%x, %n) : (memref<8xi32>, i32)
      aiex.run @step (%x, %n) : (memref<8xi32>, i32)
    // CHECK-NEXT: } {expand_mode = 1 : i32}
    } {expand_mode = 1 : i32}
    // CHECK-NEXT: aiex.configure @idle {
    aiex.configure @idle {}
  }
}
