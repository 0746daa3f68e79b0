// RUN: tegula-opt %s --split-input-file -p ccuo-to-tile,update-in-place | filecheck %s

!t = tensor<4x4xf32>

// An input is never written, a value with a later reader survives, and a transpose needs two buffers.
// CHECK-LABEL: @chain
// CHECK:         task.launch @exp reads(%x : {{.*}}) writes(%a : memref<4x4xf32>){{$}}
// CHECK:         task.launch @exp reads(%a : {{.*}}) writes(%b : memref<4x4xf32>){{$}}
// CHECK-NEXT:    task.launch @add reads(%a, %b : {{.*}}) writes(%b : {{.*}}) in_place
// CHECK:         task.launch @transpose reads(%b : {{.*}}) writes(%d : memref<4x4xf32>){{$}}
func.func @chain(%x: !t) -> !t {
  %a = ccuo.exp %x : !t
  %b = ccuo.exp %a : !t
  %c = ccuo.add %a, %b : !t
  %d = ccuo.transpose %c {permutation = [1, 0]} : !t
  return %d : !t
}

// -----

!cache = tensor<64x4xf32>
!rows = tensor<2xi64>
!new = tensor<2x4xf32>

// fires: update-in-place
// CHECK-LABEL: @append
// CHECK-NEXT:    task.launch @scatter_in_place reads(%cache, {{.*}}) writes(%cache : {{.*}}) in_place
// CHECK-NEXT:    return %cache
func.func @append(%cache: !cache, %rows: !rows, %new: !new) -> (!cache {tegula.updates = 0}) {
  %next = ccuo.scatter %cache, %rows, %new {axis = 0} : (!cache, !rows, !new) -> !cache
  return %next : !cache
}

// declines: update-in-place
// CHECK-LABEL: @old_value_is_read_later
// CHECK:         task.launch @scatter reads
// CHECK:         task.launch @exp reads(%cache
// CHECK-NEXT:    task.copy %next to %cache
func.func @old_value_is_read_later(%cache: !cache, %rows: !rows, %new: !new) -> (!cache {tegula.updates = 0}, !cache) {
  %next = ccuo.scatter %cache, %rows, %new {axis = 0} : (!cache, !rows, !new) -> !cache
  %old = ccuo.exp %cache : !cache
  return %next, %old : !cache, !cache
}

// CHECK-LABEL: func.func private @scatter_in_place
// CHECK-NOT:     to 64
// CHECK:         return

// -----

!t = tensor<4x4xf32>
!half = tensor<2x4xf32>

// Whole rows are a view, and the parts of a concatenation are made where they belong.
// CHECK-LABEL: @views
// CHECK-NEXT:    %low = task.view %x at 32 : memref<4x4xf32> -> memref<2x4xf32>
// CHECK:         task.launch @slice reads(%x
// CHECK:         %y = task.alloc
// CHECK-NEXT:    %b = task.view %y at 32
// CHECK-NEXT:    task.launch @exp reads(%low : {{.*}}) writes(%b
// CHECK-NEXT:    %a = task.view %y :
// CHECK-NEXT:    task.launch @exp reads(%even : {{.*}}) writes(%a
// CHECK-NEXT:    return %y
func.func @views(%x: !t) -> !t {
  %low = ccuo.slice %x {starts = [2, 0], steps = [1, 1]} : (!t) -> !half
  %even = ccuo.slice %x {starts = [0, 0], steps = [2, 1]} : (!t) -> !half
  %b = ccuo.exp %low : !half
  %a = ccuo.exp %even : !half
  %y = ccuo.concat %a, %b {axis = 0} : (!half, !half) -> !t
  return %y : !t
}
