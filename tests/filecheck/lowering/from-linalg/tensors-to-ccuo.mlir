// RUN: tegula-opt "%s" --split-input-file --verify-diagnostics -p tensors-to-ccuo | filecheck "%s"

// fires: tensors-to-ccuo
// Equal extents get one name, a number becomes a tensor, and equal kernels are one.
// CHECK-LABEL: @main(%x: tensor<?x4xf32, "'x.0'">, %y: tensor<?x4xf32, "'x.0'">, %s: tensor<f32>)
// CHECK-NEXT:    %[[ONCE:.*]] = ccuo.kernel.call @[[ADD:.*]](%x, %y)
// CHECK-NEXT:    %[[TWICE:.*]] = ccuo.kernel.call @[[ADD]](%[[ONCE]], %y)
// CHECK-NEXT:    %[[FLAT:.*]] = ccuo.reshape %[[TWICE]] {{.*}} -> tensor<?xf32, "4 * 'x.0'">
// CHECK-NEXT:    return %[[FLAT]]
// CHECK:       func.func private @[[ADD]](
// CHECK-NEXT:    tile.for %i to "'x.0'" {
// CHECK-NEXT:      tile.for %j to 4 {
// CHECK-NOT:   func.func private
func.func @main(%x: tensor<?x4xf32>, %y: tensor<?x4xf32>, %s: f32) -> tensor<?xf32> {
  %0 = linalg.add ins(%x, %y : tensor<?x4xf32>, tensor<?x4xf32>) outs(%x : tensor<?x4xf32>) -> tensor<?x4xf32>
  %1 = linalg.add ins(%0, %y : tensor<?x4xf32>, tensor<?x4xf32>) outs(%x : tensor<?x4xf32>) -> tensor<?x4xf32>
  %2 = tensor.collapse_shape %1 [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  return %2 : tensor<?xf32>
}

// -----

// declines: tensors-to-ccuo
// CHECK-LABEL: @on_buffers
// CHECK-NEXT:    linalg.exp
func.func @on_buffers(%x: memref<4xf32>, %y: memref<4xf32>) {
  linalg.exp ins(%x : memref<4xf32>) outs(%y : memref<4xf32>)
  return
}

// -----

func.func @main(%n: index) -> tensor<?xf32> {
  // expected-error @+1 {{'tensor.empty' needs an extent that follows from shapes}}
  %0 = tensor.empty(%n) : tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

// expected-error @+1 {{a function may be on tensors or on buffers, but not on both}}
func.func @main(%x: tensor<4xf32>, %y: memref<4xf32>) -> tensor<4xf32> {
  %0 = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @main(%a: tensor<?x3xf32>, %b: tensor<4x5xf32>, %c: tensor<?x5xf32>) -> tensor<?x5xf32> {
  // expected-error @+1 {{'linalg.matmul' needs equal extents for axis 1 of operand 0 and axis 0 of operand 1, but has 3 and 4}}
  %0 = linalg.matmul ins(%a, %b : tensor<?x3xf32>, tensor<4x5xf32>) outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %0 : tensor<?x5xf32>
}

// -----

func.func @main(%x: tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>> {
  // expected-error @-1 {{elements of type complex<f32> are not supported}}
  %0 = linalg.copy ins(%x : tensor<4xcomplex<f32>>) outs(%x : tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>>
  return %0 : tensor<4xcomplex<f32>>
}

// -----

func.func @main(%x: tensor<4x3xf32>) -> tensor<11xf32> {
  // expected-error @+1 {{'tensor.collapse_shape' needs equal extents for axis 0 of its result and of that one's type, but has 12 and 11}}
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<4x3xf32> into tensor<11xf32>
  return %0 : tensor<11xf32>
}
