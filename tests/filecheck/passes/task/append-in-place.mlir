// RUN: tegula-opt %s --split-input-file -p decompose,fuse,ccuo-to-tile,append-in-place | filecheck %s

// fires: append-in-place
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    task.launch @{{.*}} reads(%new : memref<2x1x8xf32>) writes(%cache : {{[^)]*}}){{$}}
// CHECK-NEXT:    func.return %cache
// CHECK-NOT:     tile.checked_index
// CHECK:         tile.store %{{.*}}[%d0, %i0 + "past", %j0]
// CHECK-NOT:     tile.store
!cache = tensor<2x?x8xf32, "past + spare + 1">
func.func @main(%cache: !cache, %new: tensor<2x1x8xf32>, %length: tensor<?x0xi8, "past">)
    -> (!cache {tegula.updates = 0}) {
  %at = ccuo.sizes {values = [#ccuo.size<"past">]} : tensor<i64>
  %next = ccuo.dynamic_update_slice %cache, %new, %at {axis = 1}
      : (!cache, tensor<2x1x8xf32>, tensor<i64>) -> !cache
  return %next : !cache
}

// -----

// declines: append-in-place (the caller keeps the old cache)
// CHECK-LABEL: func.func @main
// CHECK:         task.launch @{{.*}} reads(%cache, %new
!cache = tensor<2x?x8xf32, "past + spare + 1">
func.func @main(%cache: !cache, %new: tensor<2x1x8xf32>, %length: tensor<?x0xi8, "past">) -> !cache {
  %at = ccuo.sizes {values = [#ccuo.size<"past">]} : tensor<i64>
  %next = ccuo.dynamic_update_slice %cache, %new, %at {axis = 1}
      : (!cache, tensor<2x1x8xf32>, tensor<i64>) -> !cache
  return %next : !cache
}
