// RUN: tegula-opt %s --split-input-file -p keep-state-in-place | filecheck %s

!past = tensor<2x?x4xf32, "past">
!new = tensor<2x?x4xf32, "tokens">
!present = tensor<2x?x4xf32, "past + tokens">

// fires: keep-state-in-place
// CHECK-LABEL: @appended(
// CHECK-SAME:    %past: tensor<2x?x4xf32, "past + spare + tokens">
// CHECK-SAME:    %length: tensor<?x0xi8, "past"> {tegula.name = "length", tegula.length})
// CHECK-SAME:    tegula.updates = 0 : i64, tegula.appends = {axis = 1 : i64, length = #ccuo.size<"past + tokens">}
// CHECK-NEXT:    %[[OLD:.*]] = ccuo.slice %past {{.*}} -> tensor<2x?x4xf32, "past">
// CHECK-NEXT:    %before = ccuo.relu %[[OLD]]
// CHECK-NEXT:    %[[AT:.*]] = ccuo.sizes {values = [#ccuo.size<"past">]}
// CHECK-NEXT:    %[[CACHE:.*]] = ccuo.dynamic_update_slice %past, %new, %[[AT]]
// CHECK-NEXT:    %present = ccuo.slice %[[CACHE]] {{.*}} -> tensor<2x?x4xf32, "past + tokens">
// CHECK-NEXT:    %after = ccuo.relu %present
// CHECK-NEXT:    return %[[CACHE]], %before, %after
func.func @appended(%past: !past, %new: !new) -> (!present {tegula.feeds = 0}, !past, !present) {
  %before = ccuo.relu %past : !past
  %present = ccuo.concat %past, %new {axis = 1} : (!past, !new) -> !present
  %after = ccuo.relu %present : !present
  return %present, %before, %after : !present, !past, !present
}

// -----

!past = tensor<?xf32, "n">
!present = tensor<?xf32, "n + 3">

// CHECK-LABEL: @two_caches_share_their_room(
// CHECK-SAME:    %k: tensor<?xf32, "n + spare + 3">, %v: tensor<?xf32, "n + spare + 3">, %x: tensor<1xf32>, %length: tensor<?x0xi8, "n"> {{{[^%]*}}}) ->
// CHECK-COUNT-4: ccuo.dynamic_update_slice
// CHECK-NEXT:    return
func.func @two_caches_share_their_room(%k: !past, %v: !past, %x: tensor<1xf32>) -> (!present {tegula.feeds = 0}, !present {tegula.feeds = 1}) {
  %keys = ccuo.concat %k, %x, %x, %x {axis = 0} : (!past, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> !present
  %values = ccuo.pad %v {before = [0], after = [3]} : (!past) -> !present
  return %keys, %values : !present, !present
}

// -----

!cross = tensor<?xf32, "n">

// CHECK-LABEL: @kept_or_written_in_part(
// CHECK-SAME:    tegula.updates = 0 : i64, tegula.keeps}
// CHECK-SAME:    tegula.updates = 1 : i64})
func.func @kept_or_written_in_part(%cross: !cross, %table: tensor<4xf32>, %x: tensor<1xf32>, %at: tensor<i64>) -> (!cross {tegula.feeds = 0}, tensor<4xf32> {tegula.feeds = 1}) {
  %next = ccuo.dynamic_update_slice %table, %x, %at {axis = 0} : (tensor<4xf32>, tensor<1xf32>, tensor<i64>) -> tensor<4xf32>
  return %cross, %next : !cross, tensor<4xf32>
}

// -----

!past = tensor<?xf32, "n">
!present = tensor<?xf32, "n + 1">

// declines: keep-state-in-place
// CHECK-LABEL: @prepended_changed_swapped_or_as_long_as_data_says(
// CHECK-NOT:     tegula.updates
// CHECK-NOT:     dynamic_update_slice
func.func @prepended_changed_swapped_or_as_long_as_data_says(%a: !past, %b: !past, %c: !past, %d: !past, %x: tensor<1xf32>, %count: tensor<i64>)
    -> (!present {tegula.feeds = 0}, !present {tegula.feeds = 1}, !present {tegula.feeds = 2}, tensor<?xf32, "m + n"> {tegula.feeds = 3}) {
  %prepended = ccuo.concat %x, %a {axis = 0} : (tensor<1xf32>, !past) -> !present
  %joined = ccuo.concat %b, %x {axis = 0} : (!past, tensor<1xf32>) -> !present
  %changed = ccuo.relu %joined : !present
  ccuo.size.bind "m" = %count : tensor<i64>
  %more = ccuo.broadcast %x : (tensor<1xf32>) -> tensor<?xf32, "m">
  %longer = ccuo.concat %d, %more {axis = 0} : (!past, tensor<?xf32, "m">) -> tensor<?xf32, "m + n">
  return %prepended, %changed, %joined, %longer : !present, !present, !present, tensor<?xf32, "m + n">
}
