// RUN: %refusals -p fuse,ccuo-to-tile | filecheck %s

// Equal groups share a kernel, a reshape alone is a view, and an input is copied to be an output.
// CHECK-LABEL: @main
// CHECK:         task.launch @matmul_exp reads(%x
// CHECK:         task.launch @matmul_exp reads(%b
// CHECK:         task.view %x
// CHECK:         task.copy
// CHECK:       @matmul_exp(%in0: memref<4x4xf32>, %out0: memref<4x4xf32>)
// CHECK:         tile.for %i to 4 {
// CHECK-NEXT:      tile.for %j to 4 {
// CHECK:             tile.for %k to 4 {
// CHECK:               tile.store add %{{.*}}, %total[]
// CHECK-NEXT:        }
// CHECK-NEXT:        %[[SUM:.*]] = tile.load %total[]
// CHECK-NEXT:        %[[EXP:.*]] = math.exp %[[SUM]]
// CHECK-NEXT:        tile.store %[[EXP]], %out0[%j, %i]
// CHECK-NOT:   func.func private
func.func @main(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<16xf32>) {
  %0 = ccuo.matmul %x, %x : tensor<4x4xf32>
  %1 = ccuo.exp %0 : tensor<4x4xf32>
  %b = ccuo.transpose %1 {permutation = [1, 0]} : tensor<4x4xf32>
  %2 = ccuo.matmul %b, %b : tensor<4x4xf32>
  %3 = ccuo.exp %2 : tensor<4x4xf32>
  %c = ccuo.transpose %3 {permutation = [1, 0]} : tensor<4x4xf32>
  %flat = ccuo.reshape %x : (tensor<4x4xf32>) -> tensor<16xf32>
  return %c, %flat : tensor<4x4xf32>, tensor<16xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{'ccuo.gelu' has no kernel of its own; run 'decompose' first}}
  %y = ccuo.gelu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// A fusion that a user has made may have two anchors. The first one's result is then kept whole.
// CHECK-LABEL: @twice
// CHECK:       func.func private @softmax_softmax
// CHECK:         %softmax = tile.buffer : memref<4xf32>
func.func @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = ccuo.fusion(%a = %x : tensor<4xf32>) -> tensor<4xf32> {
    %once = ccuo.softmax %a {axis = 0} : tensor<4xf32>
    %twice = ccuo.softmax %once {axis = 0} : tensor<4xf32>
    ccuo.yield %twice : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
