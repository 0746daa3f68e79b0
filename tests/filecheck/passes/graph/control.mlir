// RUN: tegula-opt %s -p simplify,cse --check-each | filecheck %s

!v = tensor<4xf32>
!b = tensor<i1>

// CHECK-LABEL: @a_known_condition
// CHECK-NEXT:    ccuo.exp
// CHECK-NEXT:    return
func.func @a_known_condition(%x: !v) -> !v {
  %no = ccuo.constant dense<false> : !b
  %y = ccuo.if %no -> !v { ccuo.yield %x : !v } else {
    %e = ccuo.exp %x : !v
    ccuo.yield %e : !v
  }
  return %y : !v
}

// CHECK-LABEL: @results_that_are_dead_or_alike
// CHECK-NEXT:    [[OUTER:%.*]] = ccuo.abs
// CHECK-NEXT:    [[Y:%.*]] = ccuo.if %c -> tensor<4xf32> {
// CHECK-NEXT:      ccuo.yield [[OUTER]]
// CHECK-NOT:     ccuo.exp
// CHECK:         return [[Y]], [[OUTER]]
func.func @results_that_are_dead_or_alike(%x: !v, %c: !b) -> (!v, !v) {
  %outer = ccuo.abs %x : !v
  %y, %alike, %dead = ccuo.if %c -> !v, !v, !v {
    %again = ccuo.abs %x : !v
    ccuo.yield %again, %outer, %x : !v, !v, !v
  } else {
    %e = ccuo.exp %x : !v
    ccuo.yield %x, %outer, %e : !v, !v, !v
  }
  return %y, %alike : !v, !v
}

// The gather could fail, and the loop may have no iteration.
// CHECK-LABEL: @loop_invariant_code_motion
// CHECK:         ccuo.softmax %x
// CHECK:         ccuo.while(%go = %c : tensor<i1>, %sum = %x : tensor<4xf32>) -> tensor<i1>, tensor<4xf32> {
// CHECK-NEXT:      ccuo.gather %x
func.func @loop_invariant_code_motion(%x: !v, %c: !b, %i: tensor<4xi64>) -> !v {
  %0, %y, %1, %2 = ccuo.while(%go = %c : !b, %sum = %x : !v, %same = %x : !v) -> !b, !v, !v, tensor<9x4xf32> {
    %stop = ccuo.constant dense<false> : !b
    %heavy = ccuo.softmax %same {axis = 0} : !v
    %picked = ccuo.gather %same, %i {axis = 0} : (!v, tensor<4xi64>) -> !v
    %both = ccuo.add %heavy, %picked : !v
    %next = ccuo.add %sum, %both : !v
    ccuo.yield %stop, %next, %same, %next : !b, !v, !v, !v
  }
  return %y : !v
}

// CHECK-LABEL: @algebra
// CHECK-NOT:     ccuo.{{cast|neg|sub|div}}
// CHECK:         ccuo.add %x
// CHECK:         dense<2.5{{0*}}e-01>
// CHECK:         ccuo.mul
func.func @algebra(%x: tensor<f32>) -> tensor<f32> {
  %zero = ccuo.constant dense<0.0> : tensor<f32>
  %four = ccuo.constant dense<4.0> : tensor<f32>
  %0 = ccuo.cast %x : (tensor<f32>) -> tensor<f64>
  %1 = ccuo.cast %0 : (tensor<f64>) -> tensor<f32>
  %2 = ccuo.neg %1 : tensor<f32>
  %3 = ccuo.neg %2 : tensor<f32>
  %4 = ccuo.sub %3, %zero : tensor<f32>
  %5 = ccuo.add %4, %zero : tensor<f32>
  %6 = ccuo.div %5, %four : tensor<f32>
  return %6 : tensor<f32>
}
