// RUN: tegula-opt %s -p 'set-target{target=cpu cpu=x86-64-v4-1cores},fold-constants,winograd' | filecheck %s
// RUN: tegula-opt %s -p 'set-target{target=cpu cpu=x86-64-v4-1cores},fold-constants,winograd,assign-layouts' | filecheck %s --check-prefix=NHWC

!x = tensor<1x128x13x14xf32>
!w = tensor<128x128x3x3xf32>

// fires: winograd
// CHECK-LABEL: @padded_to_whole_tiles
// CHECK:         ccuo.pad {{.*}} -> tensor<1x128x16x16xf32>
// CHECK-NEXT:    ccuo.winograd_conv {{.*}}tensor<2x3x3x128x64xf32>, tensor<2x18x128x64xf32>) -> tensor<1x128x13x14xf32>
// NHWC-LABEL:  @padded_to_whole_tiles
// NHWC:          ccuo.winograd_conv {{.*}}channels_last = true{{.*}} -> tensor<1x13x14x128xf32>
func.func @padded_to_whole_tiles(%x: !x) -> !x {
  %w = ccuo.constant dense<0.5> : !w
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
