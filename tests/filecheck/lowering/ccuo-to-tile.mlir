// RUN: %refusals -p fuse,ccuo-to-tile | filecheck %s

// Equal groups share a kernel, a reshape alone is a view, and an input is copied to be an output.
// fires: ccuo-to-tile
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

// -----

// A branch's values go into its results, and a loop keeps its state in place and stacks its rows.
// CHECK-LABEL: @control
// CHECK-NEXT:    %y = task.alloc
// CHECK-NEXT:    task.if %c {
// CHECK-NEXT:      task.copy %x to %y
// CHECK:         task.launch @clear writes(%rows
// CHECK-NEXT:    task.while %going {
// CHECK:           task.launch @push reads(%last : {{.*}}) writes(%rows
// CHECK-NEXT:      task.copy %stop to %going
// CHECK-NEXT:    }
func.func @control(%x: tensor<4xf32>, %c: tensor<i1>) -> tensor<2x4xf32> {
  %y = ccuo.if %c -> tensor<4xf32> { ccuo.yield %x : tensor<4xf32> } else {
    %e = ccuo.exp %x : tensor<4xf32>
    ccuo.yield %e : tensor<4xf32>
  }
  %going, %last, %rows = ccuo.while(%go = %c : tensor<i1>, %row = %y : tensor<4xf32>) -> tensor<i1>, tensor<4xf32>, tensor<2x4xf32> {
    %stop = ccuo.constant dense<false> : tensor<i1>
    ccuo.yield %stop, %row, %row : tensor<i1>, tensor<4xf32>, tensor<4xf32>
  }
  return %rows : tensor<2x4xf32>
}

// CHECK-LABEL: @with_a_kernel
// CHECK-NEXT:    %y = task.alloc
// CHECK-NEXT:    task.launch @own reads(%x : memref<f32>) writes(%y : memref<f32>)
func.func @with_a_kernel(%x: tensor<f32>) -> tensor<f32> {
  %y = ccuo.kernel.call @own(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
func.func private @own(%in: memref<f32>, %out: memref<f32>) {
  %v = tile.load %in[] : memref<f32>
  tile.store %v, %out[] : memref<f32>
  return
}

// -----

// declines: ccuo-to-tile (no pattern takes this op)
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'ccuo-to-tile' has left behind 1 'test.op'}}
  %y = "test.op"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
