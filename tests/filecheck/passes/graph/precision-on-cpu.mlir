// RUN: tegula-opt %s -p 'set-target{cpu=cascadelake},lower-precision{to=bf16}' --explain 2>&1 | filecheck %s --check-prefix=SLOW
// RUN: tegula-opt %s -p 'set-target{cpu=znver4},lower-precision{to=bf16}' | filecheck %s

!image = tensor<1x32x40x40xf32>

// declines: lower-precision (without the instruction, rounding would only add work)
// SLOW:     this conv keeps its precision: in bf16 it would take an estimated
// SLOW-NOT: xbf16>

// The pooling and the residual sum read what the layer does.
// fires: lower-precision
// CHECK:      %[[FIRST:.*]] = ccuo.conv
// CHECK-NEXT: %[[ROUNDED:.*]] = ccuo.cast %[[FIRST]] {{.*}}flushes = true{{.*}} -> tensor<1x32x41x41xbf16>
// CHECK-NEXT: %[[POOLED:.*]] = ccuo.max_pool %[[ROUNDED]]
// CHECK:      %[[SUMS:.*]] = ccuo.conv %[[POOLED]],
// CHECK-NEXT: %[[WIDE:.*]] = ccuo.cast %[[POOLED]] {{.*}} -> tensor<1x32x40x40xf32>
// CHECK-NEXT: ccuo.add %[[SUMS]], %[[WIDE]]
func.func @main(%x: tensor<1x32x41x41xf32>) -> !image {
  %w = ccuo.constant dense<0.25> : tensor<32x32x1x1xf32>
  %a = ccuo.conv %x, %w : (tensor<1x32x41x41xf32>, tensor<32x32x1x1xf32>) -> tensor<1x32x41x41xf32>
  %p = ccuo.max_pool %a {kernel_shape = [2, 2]} : (tensor<1x32x41x41xf32>) -> !image
  %b = ccuo.conv %p, %w : (!image, tensor<32x32x1x1xf32>) -> !image
  %y = ccuo.add %b, %p : !image
  return %y : !image
}
