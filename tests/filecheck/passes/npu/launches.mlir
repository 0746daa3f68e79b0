// RUN: tegula-opt %s --split-input-file --target npu1 -p force-npu,ccuo-to-tile,npu-offload,group-launches,npu-configure 2>/dev/null | filecheck %s

// fires: group-launches
// declines: npu-configure (the programs fit)
// The host's kernels are those on f64. One is needed by the array, and the other is not.
// CHECK-LABEL: func.func @apart
// CHECK:         task.launch @cast{{(_1)?}} reads(%d :
// CHECK:         task.launch @abs
// CHECK-NEXT:    task.alloc
// CHECK-NEXT:    task.launch @add
// CHECK:         task.launch @cast{{.*}}xf64>)
// CHECK-NOT:   number = 1
func.func @apart(%x: tensor<64xf32>, %d: tensor<64xf64>) -> (tensor<64xf64>, tensor<64xf32>) {
  %a = ccuo.abs %x : tensor<64xf32>
  %wide = ccuo.cast %a : (tensor<64xf32>) -> tensor<64xf64>
  %narrow = ccuo.cast %d : (tensor<64xf64>) -> tensor<64xf32>
  %y = ccuo.add %a, %narrow : tensor<64xf32>
  return %wide, %y : tensor<64xf64>, tensor<64xf32>
}

// -----

// declines: group-launches (each launch needs the one before it)
// fires: npu-configure
// CHECK-LABEL: func.func @between
// CHECK:         task.launch @exp
// CHECK:         task.launch @cast
// CHECK:         task.launch @cast_1
// CHECK:         task.launch @tanh
// CHECK:       func.func private @exp{{.*}}number = 0
// CHECK:       func.func private @tanh{{.*}}number = 1
builtin.module attributes {tegula.npu = "program_bytes = 2048"} {
  func.func @between(%x: tensor<64xf32>) -> tensor<64xf32> {
    %a = ccuo.exp %x : tensor<64xf32>
    %wide = ccuo.cast %a : (tensor<64xf32>) -> tensor<64xf64>
    %narrow = ccuo.cast %wide : (tensor<64xf64>) -> tensor<64xf32>
    %y = ccuo.tanh %narrow : tensor<64xf32>
    return %y : tensor<64xf32>
  }
}
