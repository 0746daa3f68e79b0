// RUN: tegula-opt "%s" --split-input-file --verify-diagnostics -p stablehlo-to-ccuo | filecheck "%s"

// fires: stablehlo-to-ccuo
// CHECK-LABEL: @dense(%x: tensor<?x4xf32, "'x.0'">, %w: tensor<4x8xf32>, %y: tensor<?x8xf32, "'x.0'">) -> tensor<?xf32, "'x.0'">
// CHECK-NEXT:    ccuo.matmul %x, %w
// CHECK-NEXT:    ccuo.add
// CHECK-NEXT:    ccuo.reduce {{.*}}combiner = "max"
// CHECK-NEXT:    return
func.func @dense(%x: tensor<?x4xf32>, %w: tensor<4x8xf32>, %y: tensor<?x8xf32>) -> tensor<?xf32> {
  %product = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<?x4xf32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  %sum = stablehlo.add %product, %y : tensor<?x8xf32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %peak = stablehlo.reduce(%sum init: %least) applies stablehlo.maximum across dimensions = [1] : (tensor<?x8xf32>, tensor<f32>) -> tensor<?xf32>
  return %peak : tensor<?xf32>
}

// -----

// CHECK-LABEL: @loop
// CHECK:         ccuo.while(
// CHECK-NEXT:      ccuo.mul
// CHECK-NEXT:      ccuo.compare {{.*}}, %limit
func.func @loop(%start: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %last:2 = stablehlo.while(%x = %start, %bound = %limit) : tensor<f32>, tensor<f32>
  cond {
    %more = stablehlo.compare LT, %x, %bound, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.multiply %x, %x : tensor<f32>
    stablehlo.return %next, %bound : tensor<f32>, tensor<f32>
  }
  return %last#0 : tensor<f32>
}

// -----

// declines: stablehlo-to-ccuo (there is no StableHLO, so nothing is inlined either)
// CHECK-LABEL: @plain
// CHECK-NEXT:    call @same
func.func @plain(%x: tensor<f32>) -> tensor<f32> {
  %y = call @same(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}
func.func private @same(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-error @+1 {{'stablehlo.transpose': it gives 3x2xf32, but is declared to give 2x3xf32}}
  %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{cannot take [3:5:1] of 4 elements}}
  %y = stablehlo.slice %x [3:5] : (tensor<4xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  // expected-error @+1 {{has left behind 1 'stablehlo.cholesky'}}
  %y = stablehlo.cholesky %x, lower = true : tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{elements of type complex<f32> are not supported}}
  %z = stablehlo.complex %x, %x : tensor<2xcomplex<f32>>
  %y = stablehlo.real %z : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{its comparator must compare keys of its two elements}}
  %y = "stablehlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %twice = stablehlo.add %b, %b : tensor<i32>
    %less = stablehlo.compare LT, %a, %twice : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<4xi32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}
