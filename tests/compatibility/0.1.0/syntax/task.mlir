func.func @main(%x: memref<4xf32>) -> memref<2x2xf32> {
  %w = task.constant dense<1.0> : tensor<4xf32> : memref<4xf32>
  %t = task.alloc at 0 : memref<4xf32>
  task.launch @k reads(%x, %w : memref<4xf32>, memref<4xf32>) writes(%t : memref<4xf32>)
  %v = task.view %t : memref<4xf32> -> memref<2x2xf32>
  %y = task.alloc : memref<2x2xf32>
  task.copy %v to %y : memref<2x2xf32> -> memref<2x2xf32>
  return %y : memref<2x2xf32>
}

func.func @streams(%x: memref<8xf32>) -> (memref<8xf32> {tegula.updates = 0}) {
  %half = task.view %x at 16 : memref<8xf32> -> memref<4xf32>
  %t = task.alloc in "npu" at 64 : memref<4xf32>
  task.copy %half to %t on "npu.in" : memref<4xf32> -> memref<4xf32>
  %sent = task.record on "npu.in"
  task.wait %sent on "npu"
  task.launch @k reads(%t, %t : memref<4xf32>, memref<4xf32>) writes(%t : memref<4xf32>) in_place on "npu"
  return %x : memref<8xf32>
}

func.func private @k(%a: memref<4xf32>, %b: memref<4xf32>, %c: memref<4xf32>) {
  return
}
