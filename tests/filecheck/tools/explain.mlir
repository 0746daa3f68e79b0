// RUN: %refusals -p npu1 --explain > %t

func.func @main(%a: tensor<64x600xf32>, %b: tensor<600x64xf32>) -> tensor<64x64xf32> {
  // expected-remark @+3 {{this matmul keeps its precision: neither operand is a weight}}
  // expected-remark @+2 {{this matmul stays on the host: npu1 cannot multiply f32}}
  // expected-remark @+1 {{ends at a 'ccuo.matmul': a 'ccuo.softmax' needs that result, and is neither pointwise nor a one-to-one view}}
  %c = ccuo.matmul %a, %b : (tensor<64x600xf32>, tensor<600x64xf32>) -> tensor<64x64xf32>
  // expected-remark @below {{the kernel softmax stays on the host}}
  %y = ccuo.softmax %c {axis = 1} : tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}

// ----- is a marker only if it is the whole line.

// -----

func.func @prefix_sums(%x: memref<100000xf32>) {
  // expected-remark @+2 {{the loop 'i' is not vectorized: the store to %x[i + 1] and then the load from %x[i] reach the same element}}
  // expected-remark-re @+1 {{the loop 'i' is not threaded: the store to {{.*}} (distance 1 in 'i')}}
  tile.for %i to 99999 {
    %previous = tile.load %x[%i] : memref<100000xf32>
    tile.store add %previous, %x[%i + 1] : memref<100000xf32>
  }
  %zero = arith.constant 0.0 : f32
  // expected-remark @below {{the loop 'j' is not threaded: it has 8 operations, and threads pay from 32768}}
  tile.for %j to 8 {
    tile.store %zero, %x[%j] : memref<100000xf32>
  }
  return
}
