// RUN: tegula-opt %s -p 'lower-precision{to=bf16}' | filecheck %s

!m = tensor<2x2xf32>

// The factors are rounded, and the sum is not.
// fires: lower-precision
// CHECK-LABEL: @layer
// CHECK:         ccuo.cast %x {{.*}}: (tensor<2x2xf32>) -> tensor<2x2xbf16>
// CHECK:         ccuo.matmul {{.*}} (tensor<2x2xbf16>, tensor<2x2xbf16>) -> tensor<2x2xf32>
// CHECK-NEXT:    ccuo.exp {{.*}} : tensor<2x2xf32>
func.func @layer(%x: !m) -> !m {
  %w = ccuo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %p = ccuo.matmul %x, %w : !m
  %y = ccuo.exp %p : !m
  return %y : !m
}

// declines: lower-precision (integers are exact)
// CHECK-LABEL: @integers
// CHECK-NOT:     bf16
func.func @integers(%x: tensor<2x2xi32>) -> tensor<2x2xi32> {
  %w = ccuo.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %y = ccuo.matmul %x, %w : tensor<2x2xi32>
  return %y : tensor<2x2xi32>
}
