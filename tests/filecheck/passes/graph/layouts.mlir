// RUN: tegula-opt %s -p 'assign-layouts{filters=2}' --check-each | filecheck %s

!image = tensor<1x2x4x4xf32>

// The image stays channels-last from the first convolution to the second.
// fires: assign-layouts
// CHECK-LABEL: @dense
// CHECK:         ccuo.trans_data %x
// CHECK-NOT:     ccuo.trans_data
// CHECK:         ccuo.matmul
// CHECK-NOT:     ccuo.trans_data
// CHECK:         ccuo.tanh {{.*}} tensor<1x4x4x2xf32>
// CHECK-NOT:     ccuo.trans_data
// CHECK:         ccuo.matmul
// CHECK:         %y = ccuo.trans_data
func.func @dense(%x: !image, %w: tensor<2x2x1x1xf32>) -> !image {
  %a = ccuo.conv %x, %w : (!image, tensor<2x2x1x1xf32>) -> !image
  %b = ccuo.tanh %a : !image
  %y = ccuo.conv %b, %w : (!image, tensor<2x2x1x1xf32>) -> !image
  return %y : !image
}

// declines: assign-layouts (a small depthwise convolution is not worth two conversions)
// CHECK-LABEL: @depthwise
// CHECK-NEXT:    ccuo.conv %x, %w
// CHECK-NEXT:    return
func.func @depthwise(%x: !image, %w: tensor<2x1x1x1xf32>) -> !image {
  %y = ccuo.conv %x, %w {groups = 2} : (!image, tensor<2x1x1x1xf32>) -> !image
  return %y : !image
}

// CHECK-LABEL: @large_windows
// CHECK:         ccuo.trans_data %x
// CHECK:         ccuo.reduce
// CHECK:         %y = ccuo.trans_data
func.func @large_windows(%x: tensor<1x8x7x8xf32>, %w: tensor<8x1x7x7xf32>) -> tensor<1x8x1x2xf32> {
  %y = ccuo.conv %x, %w {groups = 8} : (tensor<1x8x7x8xf32>, tensor<8x1x7x7xf32>) -> tensor<1x8x1x2xf32>
  return %y : tensor<1x8x1x2xf32>
}
