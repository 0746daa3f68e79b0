// RUN: %refusals | filecheck %s

// A product's inner extents are equal, and the sum tells what the bias is broadcast to.
// CHECK-LABEL: @layer(%x: tensor<?x8xf32, "'x.0'">, %w: tensor<8x4xf32>, %b: tensor<4xf32>, %y: tensor<?x4xf32, "'x.0'">) -> tensor<?x2xf32, "2 * 'x.0'">
// CHECK: ccuo.broadcast %b : (tensor<4xf32>) -> tensor<?x4xf32, "'x.0'">
func.func @layer(%x: tensor<?x?xf32>, %w: tensor<8x4xf32>, %b: tensor<4xf32>, %y: tensor<?x4xf32>) -> tensor<?x2xf32> {
  %p = ccuo.matmul %x, %w : (tensor<?x?xf32>, tensor<8x4xf32>) -> tensor<?x4xf32>
  %c = ccuo.broadcast %b : (tensor<4xf32>) -> tensor<?x4xf32>
  %s = ccuo.add %p, %c : tensor<?x4xf32>
  %t = ccuo.add %y, %s : tensor<?x4xf32>
  %r = ccuo.reshape %t : (tensor<?x4xf32>) -> tensor<?x2xf32>
  return %r : tensor<?x2xf32>
}

// -----

// Only what an op needs is made equal, and a written name is kept.
// CHECK-LABEL: @joined(%a: tensor<?x?xf32, "'a.0', n">, %b: tensor<?x?xf32, "m, n">) -> tensor<?x?xf32, "'a.0' + m, n">
func.func @joined(%a: tensor<?x?xf32>, %b: tensor<?x?xf32, "m, n">) -> tensor<?x?xf32> {
  %c = ccuo.concat %a, %b {axis = 0} : (tensor<?x?xf32>, tensor<?x?xf32, "m, n">) -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}

// -----

// Views keep the axes that they have no reason to change.
// CHECK-LABEL: @heads
// CHECK-SAME: -> tensor<?x?x1x4xf32, "'x.0', 'x.1'">
func.func @heads(%x: tensor<?x?x8xf32>) -> tensor<?x?x1x4xf32> {
  %h = ccuo.reshape %x : (tensor<?x?x8xf32>) -> tensor<?x?x2x4xf32>
  %f = ccuo.slice %h {starts = [0, 0, 1, 0], steps = [1, 1, 1, 1]} : (tensor<?x?x2x4xf32>) -> tensor<?x?x1x4xf32>
  return %f : tensor<?x?x1x4xf32>
}

// -----

// CHECK-LABEL: @regions(%go: tensor<i1>, %a: tensor<?xf32, "'a.0'">, %b: tensor<?xf32, "'a.0'">) -> tensor<?xf32, "'a.0'">
func.func @regions(%go: tensor<i1>, %a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %_, %y = ccuo.while(%g = %go : tensor<i1>, %x = %a : tensor<?xf32>) -> tensor<i1>, tensor<?xf32> {
    %e = ccuo.fusion(%v = %x : tensor<?xf32>) -> tensor<?xf32> {
      %n = ccuo.neg %v : tensor<?xf32>
      ccuo.yield %n : tensor<?xf32>
    }
    %next = ccuo.if %g -> tensor<?xf32> {
      ccuo.yield %e : tensor<?xf32>
    } else {
      ccuo.yield %b : tensor<?xf32>
    }
    %stop = ccuo.bit_not %g : tensor<i1>
    ccuo.yield %stop, %next : tensor<i1>, tensor<?xf32>
  }
  return %y : tensor<?xf32>
}

// -----

// A loop names the axes that it runs over, and a launch passes that on.
// CHECK-LABEL: @main(%x: memref<?x4xf32, "n">) -> memref<?xf32, "4 * n">
// CHECK: @first(%a: memref<?x4xf32, "n">, %b: memref<?x4xf32, "n">)
func.func @main(%x: memref<?x4xf32>) -> memref<?xf32> {
  %y = task.alloc : memref<?x4xf32>
  task.launch @first reads(%x : memref<?x4xf32>) writes(%y : memref<?x4xf32>)
  %flat = task.view %y : memref<?x4xf32> -> memref<?xf32>
  return %flat : memref<?xf32>
}
func.func private @first(%a: memref<?x4xf32>, %b: memref<?x4xf32>) {
  tile.for %i to "n" {
    tile.for %j to 4 {
      %v = tile.load %a[%i, 0] : memref<?x4xf32>
      tile.store %v, %b[%i, %j] : memref<?x4xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @vector_ir(%a: memref<?xf32>)
func.func @vector_ir(%a: memref<?xf32>) {
  %i = arith.constant 0 : index
  %v = memref.load %a[%i] : memref<?xf32>
  return
}

// -----

func.func @f(%a: tensor<?x8xf32>) {
  // expected-error @+1 {{the '?' on axis 0 of this 'ccuo.reshape' does not follow from the inputs}}
  %c = ccuo.reshape %a : (tensor<?x8xf32>) -> tensor<?x?x8xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>) {
  // expected-error @+1 {{the '?' on axis 0 of this 'ccuo.slice' does not follow from the inputs}}
  %c = ccuo.slice %a {starts = [1], steps = [1]} : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<?x3xf32>, %b: tensor<?x4xf32>) {
  // expected-error @+1 {{'ccuo.add' needs operands of one type}}
  %c = ccuo.add %a, %b : (tensor<?x3xf32>, tensor<?x4xf32>) -> tensor<?x3xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32, "tokens">, %b: tensor<f32>) {
  // expected-error @+1 {{the size 'token' is in no input's type, and nothing binds it; did you mean 'tokens'?}}
  %c = ccuo.broadcast %b : (tensor<f32>) -> tensor<?xf32, "token">
  return
}
