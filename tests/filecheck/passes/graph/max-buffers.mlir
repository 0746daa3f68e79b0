// RUN: tegula-opt %s --check-each -p 'fuse{max-buffers=4},ccuo-to-tile' | filecheck %s
// RUN: not tegula-opt %s -p 'fuse{max-buffers=2}' 2>&1 | filecheck %s --check-prefix=FEW

// FEW: max-buffers must be at least 3, but is 2

// CHECK: func.func private @sub_mul(%in0: memref<2xf32>, %in1: memref<2xf32>, %in2: memref<2xf32>, %out0: memref<2xf32>)
func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>, %c: tensor<2xf32>, %d: tensor<2xf32>) -> tensor<2xf32> {
  %sum = ccuo.add %a, %b : tensor<2xf32>
  %difference = ccuo.sub %sum, %c : tensor<2xf32>
  %product = ccuo.mul %difference, %d : tensor<2xf32>
  return %product : tensor<2xf32>
}
