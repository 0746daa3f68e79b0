// RUN: tegula-opt %s -p 'set-target{target=cpu cpu=x86-64-v4-1cores},fold-constants,winograd' | filecheck %s
// RUN: tegula-opt %s -p 'set-target{target=cpu cpu=x86-64-v4-1cores},fold-constants,winograd,assign-layouts' | filecheck %s --check-prefix=NHWC

!x = tensor<1x64x13x14xf32>
!w = tensor<64x64x3x3xf32>

// fires: winograd
// CHECK-LABEL: @padded_to_whole_tiles
// CHECK:         ccuo.pad {{.*}} -> tensor<1x64x16x16xf32>
// CHECK-NEXT:    ccuo.winograd_conv {{.*}}tensor<1x3x3x64x64xf32>, tensor<1x18x64x64xf32>) -> tensor<1x64x13x14xf32>
// NHWC-LABEL:  @padded_to_whole_tiles
// NHWC:          ccuo.winograd_conv {{.*}}channels_last = true{{.*}} -> tensor<1x13x14x64xf32>
func.func @padded_to_whole_tiles(%x: !x) -> !x {
  %c = ccuo.constant dense<[
    1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0, 16.0,
    17.0, 18.0, 19.0, 20.0, 21.0, 22.0, 23.0, 24.0, 25.0, 26.0, 27.0, 28.0, 29.0, 30.0, 31.0, 32.0,
    33.0, 34.0, 35.0, 36.0, 37.0, 38.0, 39.0, 40.0, 41.0, 42.0, 43.0, 44.0, 45.0, 46.0, 47.0, 48.0,
    49.0, 50.0, 51.0, 52.0, 53.0, 54.0, 55.0, 56.0, 57.0, 58.0, 59.0, 60.0, 61.0, 62.0, 63.0, 64.0
  ]> : tensor<64xf32>
  %by_channel = ccuo.reshape %c : (tensor<64xf32>) -> tensor<64x1x1xf32>
  %w = ccuo.broadcast %by_channel : (tensor<64x1x1xf32>) -> !w
  %y = ccuo.conv %x, %w {pads = [1, 1, 1, 1]} : (!x, !w) -> !x
  return %y : !x
}

// declines: winograd
// CHECK-LABEL: @filters_that_are_not_constant
// CHECK-NEXT:    ccuo.conv
func.func @filters_that_are_not_constant(%x: !x, %w: !w) -> !x {
  %y = ccuo.conv %x, %w {pads = [1, 1, 1, 1]} : (!x, !w) -> !x
  return %y : !x
}
