// RUN: tegula-opt %s -p assign-streams,plan-memory | tegula-opt -p assign-streams | filecheck %s

!m = memref<16xf32>

// %a never leaves the NPU. The host does its own work while the NPU has two launches, and the wait
// for the second result stands for all that came before it.
// fires: assign-streams
// CHECK-LABEL: @main
// CHECK-NEXT:    %[[X:.*]] = task.alloc in "npu" at
// CHECK-NEXT:    task.copy %x to %[[X]] on "npu.in"
// CHECK-NEXT:    %[[SENT:.*]] = task.record on "npu.in"
// CHECK-NEXT:    %own = task.alloc at 0
// CHECK-NEXT:    task.launch @k reads(%x, %x : {{.*}}) writes(%own : memref<16xf32>){{$}}
// CHECK-NEXT:    task.wait %[[SENT]] on "npu"
// CHECK:         %a = task.alloc in "npu"
// CHECK-NEXT:    task.launch @k reads(%[[X]], %w : {{.*}}) on "npu"
// CHECK-NEXT:    %[[B:.*]] = task.alloc in "npu"
// CHECK-NEXT:    task.launch @k reads(%[[X]], %a : {{.*}}) on "npu"
// CHECK-NEXT:    %[[MADE:.*]] = task.record on "npu"
// CHECK-NEXT:    task.wait %[[MADE]] on "npu.out"
// CHECK-NEXT:    %b = task.alloc at 64
// CHECK-NEXT:    task.copy %[[B]] to %b on "npu.out"
// CHECK-NEXT:    %[[BACK:.*]] = task.record on "npu.out"
// CHECK-NEXT:    task.wait %[[BACK]]{{$}}
func.func @main(%x: !m) -> !m {
  %w = task.constant dense<1.0> : tensor<16xf32> : !m
  %a = task.alloc : !m
  task.launch @k reads(%x, %w : !m, !m) writes(%a : !m) {tegula.device = "npu"}
  %b = task.alloc : !m
  task.launch @k reads(%x, %a : !m, !m) writes(%b : !m) {tegula.device = "npu"}
  %own = task.alloc : !m
  task.launch @k reads(%x, %x : !m, !m) writes(%own : !m)
  %y = task.alloc : !m
  task.launch @k reads(%own, %b : !m, !m) writes(%y : !m)
  return %y : !m
}

// declines: assign-streams
// CHECK-LABEL: @on_the_host
// CHECK-NOT:     task.record
func.func @on_the_host(%x: !m) -> !m {
  %y = task.alloc : !m
  task.launch @k reads(%x, %x : !m, !m) writes(%y : !m)
  return %y : !m
}

func.func private @k(%a: !m, %b: !m, %c: !m) {
  return
}
