// RUN: %round-trip

func.func @main(%x: memref<4xf32>) -> memref<2x2xf32> {
  // CHECK: %w = task.constant dense<1.000000e+00> : tensor<4xf32> : memref<4xf32>
  %w = task.constant dense<1.0> : tensor<4xf32> : memref<4xf32>
  // CHECK: %t = task.alloc at 0 : memref<4xf32>
  %t = task.alloc at 0 : memref<4xf32>
  // CHECK: task.launch @k reads(%x, %w : memref<4xf32>, memref<4xf32>) writes(%t : memref<4xf32>)
  task.launch @k reads(%x, %w : memref<4xf32>, memref<4xf32>) writes(%t : memref<4xf32>)
  // CHECK: %v = task.view %t : memref<4xf32> -> memref<2x2xf32>
  %v = task.view %t : memref<4xf32> -> memref<2x2xf32>
  %y = task.alloc : memref<2x2xf32>
  // CHECK: task.copy %v to %y : memref<2x2xf32> -> memref<2x2xf32>
  task.copy %v to %y : memref<2x2xf32> -> memref<2x2xf32>
  return %y : memref<2x2xf32>
}

func.func @streams(%x: memref<8xf32>) -> (memref<8xf32> {tegula.updates = 0}) {
  // CHECK: %half = task.view %x at 16 : memref<8xf32> -> memref<4xf32>
  %half = task.view %x at 16 : memref<8xf32> -> memref<4xf32>
  // CHECK: %t = task.alloc in "npu" at 64 : memref<4xf32>
  %t = task.alloc in "npu" at 64 : memref<4xf32>
  // CHECK: task.copy %half to %t on "npu.in" : memref<4xf32> -> memref<4xf32>
  task.copy %half to %t on "npu.in" : memref<4xf32> -> memref<4xf32>
  // CHECK: %sent = task.record on "npu.in"
  %sent = task.record on "npu.in"
  // CHECK: task.wait %sent on "npu"
  task.wait %sent on "npu"
  // CHECK: writes(%t : memref<4xf32>) in_place on "npu"
  task.launch @k reads(%t, %t : memref<4xf32>, memref<4xf32>) writes(%t : memref<4xf32>) in_place on "npu"
  return %x : memref<8xf32>
}

func.func private @k(%a: memref<4xf32>, %b: memref<4xf32>, %c: memref<4xf32>) {
  return
}

!n = memref<?xf32, "n">
!k = memref<?xf32, "k">
func.func @sizes(%x: !n, %count: memref<i64>) {
  // CHECK: %first = task.alloc at 0 :
  %first = task.alloc at 0 : !n
  // CHECK: %second = task.alloc at "4 * n" :
  %second = task.alloc at "n * 4" : !n
  task.copy %first to %second : !n -> !n
  // CHECK: task.bind_size "k" = %count : memref<i64>
  task.bind_size "k" = %count : memref<i64>
  // CHECK: %tail = task.view %x at "4 * n - 4 * k" :
  %tail = task.view %x at "4 * (n - k)" : !n -> !k
  // CHECK: %third = task.alloc stacked 2 :
  %third = task.alloc stacked 2 : !k
  task.copy %tail to %third : !k -> !k
  return
}
