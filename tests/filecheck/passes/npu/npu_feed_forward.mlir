// RUN: tegula-opt %s --split-input-file --target npu1 -p force-npu,npu-place,fuse,npu-divide,npu-fuse-feed-forward | filecheck %s

// fires: npu-fuse-feed-forward
// CHECK-LABEL: func.func @narrow
// CHECK:         ccuo.fusion
// CHECK:           ccuo.matmul
// CHECK-NOT:       ccuo.yield
// CHECK:           ccuo.matmul
// CHECK-NEXT:      ccuo.yield
func.func @narrow(%x: tensor<256x16xbf16>) -> tensor<256x16xf32> {
  %up = ccuo.constant dense<0.5> : tensor<16x128xbf16>
  %down = ccuo.constant dense<0.25> : tensor<128x16xbf16>
  %h = ccuo.matmul %x, %up : (tensor<256x16xbf16>, tensor<16x128xbf16>) -> tensor<256x128xf32>
  %r = ccuo.cast %h : (tensor<256x128xf32>) -> tensor<256x128xbf16>
  %y = ccuo.matmul %r, %down : (tensor<256x128xbf16>, tensor<128x16xbf16>) -> tensor<256x16xf32>
  return %y : tensor<256x16xf32>
}

// -----

// declines: npu-fuse-feed-forward (the hidden values are a result too)
// CHECK-LABEL: func.func @exposed
// CHECK:           ccuo.matmul
// CHECK:           ccuo.yield
// CHECK:         ccuo.matmul
func.func @exposed(%x: tensor<256x16xbf16>) -> (tensor<256x16xf32>, tensor<256x128xbf16>) {
  %up = ccuo.constant dense<0.5> : tensor<16x128xbf16>
  %down = ccuo.constant dense<0.25> : tensor<128x16xbf16>
  %h = ccuo.matmul %x, %up : (tensor<256x16xbf16>, tensor<16x128xbf16>) -> tensor<256x128xf32>
  %r = ccuo.cast %h : (tensor<256x128xf32>) -> tensor<256x128xbf16>
  %y = ccuo.matmul %r, %down : (tensor<256x128xbf16>, tensor<128x16xbf16>) -> tensor<256x16xf32>
  return %y, %r : tensor<256x16xf32>, tensor<256x128xbf16>
}
