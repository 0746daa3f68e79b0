// RUN: tegula-opt %s -p merge-siblings --check-each | filecheck %s

!x = tensor<3x2xf32>
!w = tensor<2x2xf32>

// fires: merge-siblings
// CHECK-LABEL: @with_their_biases_and_a_shared_scale
// CHECK:         ccuo.matmul {{.*}} -> tensor<3x4xf32>
// CHECK-NOT:     ccuo.matmul
// CHECK:         dense<[1.{{.*}}, 2.{{.*}}, 5.{{.*}}, 5.{{.*}}]>
// CHECK:         ccuo.add
// CHECK:         ccuo.mul
// CHECK-NEXT:    ccuo.slice {{.*}}starts = [0 : i64, 0 : i64]
// CHECK-NEXT:    ccuo.slice {{.*}}starts = [0 : i64, 2 : i64]
// CHECK-NEXT:    return
func.func @with_their_biases_and_a_shared_scale(%x: !x, %scale: tensor<3x1xf32>) -> (!x, !x) {
  %w0 = ccuo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %w1 = ccuo.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : !w
  %c0 = ccuo.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %c1 = ccuo.constant dense<5.0> : tensor<f32>
  %b0 = ccuo.broadcast %c0 : (tensor<2xf32>) -> !x
  %b1 = ccuo.broadcast %c1 : (tensor<f32>) -> !x
  %s = ccuo.broadcast %scale : (tensor<3x1xf32>) -> !x
  %p0 = ccuo.matmul %x, %w0 : (!x, !w) -> !x
  %q0 = ccuo.add %p0, %b0 : !x
  %y0 = ccuo.mul %q0, %s : !x
  %p1 = ccuo.matmul %x, %w1 : (!x, !w) -> !x
  %q1 = ccuo.add %p1, %b1 : !x
  %y1 = ccuo.mul %q1, %s : !x
  return %y0, %y1 : !x, !x
}

// Each would lose its epilogue.
// declines: merge-siblings
// CHECK-LABEL: @not_a_gate_and_its_value
// CHECK-COUNT-2: ccuo.matmul
func.func @not_a_gate_and_its_value(%x: !x) -> !x {
  %w0 = ccuo.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %w1 = ccuo.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : !w
  %p0 = ccuo.matmul %x, %w0 : (!x, !w) -> !x
  %p1 = ccuo.matmul %x, %w1 : (!x, !w) -> !x
  %y = ccuo.mul %p0, %p1 : !x
  return %y : !x
}
