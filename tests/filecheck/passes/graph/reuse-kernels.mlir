// RUN: tegula-opt %s --split-input-file --check-each -p npu-reuse-kernels | filecheck %s

// fires: npu-reuse-kernels
// CHECK-LABEL: @main
// CHECK-COUNT-3: ccuo.cast
// CHECK-NOT:     ccuo.softmax
builtin.module attributes {npu.overlay = {}} {
  func.func @main(%x: tensor<2x8xf32>) -> (tensor<2x8xf32>, tensor<2x8xbf16>, tensor<2x8xbf16>) {
    %a, %narrow_a = ccuo.fusion(%p = %x : tensor<2x8xf32>) -> tensor<2x8xf32>, tensor<2x8xbf16> {
      %0 = ccuo.softmax %p {axis = 1} : tensor<2x8xf32>
      %1 = ccuo.cast %0 : (tensor<2x8xf32>) -> tensor<2x8xbf16>
      ccuo.yield %0, %1 : tensor<2x8xf32>, tensor<2x8xbf16>
    }
    %b, %narrow_b = ccuo.fusion(%q = %a : tensor<2x8xf32>) -> tensor<2x8xf32>, tensor<2x8xbf16> {
      %2 = ccuo.softmax %q {axis = 1} : tensor<2x8xf32>
      %3 = ccuo.cast %2 : (tensor<2x8xf32>) -> tensor<2x8xbf16>
      ccuo.yield %2, %3 : tensor<2x8xf32>, tensor<2x8xbf16>
    }
    %c = ccuo.softmax %b {axis = 1} : tensor<2x8xf32>
    return %c, %narrow_a, %narrow_b : tensor<2x8xf32>, tensor<2x8xbf16>, tensor<2x8xbf16>
  }
}

// -----

// declines: npu-reuse-kernels
// CHECK-LABEL: @main
// CHECK-COUNT-2: ccuo.cast
// CHECK:         ccuo.softmax {{.*}}axis = 0
// CHECK-NEXT:    return
builtin.module attributes {npu.overlay = {}} {
  func.func @main(%x: tensor<2x8xf32>) -> (tensor<2x8xf32>, tensor<2x8xbf16>, tensor<2x8xbf16>) {
    %a, %narrow_a = ccuo.fusion(%p = %x : tensor<2x8xf32>) -> tensor<2x8xf32>, tensor<2x8xbf16> {
      %0 = ccuo.softmax %p {axis = 1} : tensor<2x8xf32>
      %1 = ccuo.cast %0 : (tensor<2x8xf32>) -> tensor<2x8xbf16>
      ccuo.yield %0, %1 : tensor<2x8xf32>, tensor<2x8xbf16>
    }
    %b, %narrow_b = ccuo.fusion(%q = %a : tensor<2x8xf32>) -> tensor<2x8xf32>, tensor<2x8xbf16> {
      %2 = ccuo.softmax %q {axis = 1} : tensor<2x8xf32>
      %3 = ccuo.cast %2 : (tensor<2x8xf32>) -> tensor<2x8xbf16>
      ccuo.yield %2, %3 : tensor<2x8xf32>, tensor<2x8xbf16>
    }
    %c = ccuo.softmax %b {axis = 0} : tensor<2x8xf32>
    return %c, %narrow_a, %narrow_b : tensor<2x8xf32>, tensor<2x8xbf16>, tensor<2x8xbf16>
  }
}
