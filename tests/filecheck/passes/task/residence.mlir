// RUN: tegula-opt %s --split-input-file -p update-in-place,assign-streams | tegula-opt --split-input-file | filecheck %s

// The input and the output move once, around the loop. Only its condition moves in each iteration.
// fires: assign-streams
// CHECK-LABEL: @main
// CHECK:         task.copy %x to %[[X:.*]] on "gpu.in"
// CHECK:         %h = task.alloc in "gpu"
// CHECK:         task.copy %[[X]] to %h on "gpu" :
// CHECK:         task.while %more
// CHECK-NOT:       on "gpu.{{in|out}}" : memref<4xf32>
// CHECK:           task.launch @step reads(%[[X]], %h : {{.*}}) on "gpu"
// CHECK-NOT:       on "gpu.{{in|out}}" : memref<4xf32>
// CHECK:           task.copy %next to %h on "gpu" : {{.*}}
// CHECK-NOT:       on "gpu.{{in|out}}" : memref<4xf32>
// CHECK:         }
// CHECK:         task.copy %h to %[[Y:.*]] on "gpu.out"
// CHECK-NEXT:    return %[[Y]]
!m = memref<4xf32>
module attributes {tegula.target = "gpu"} {
  func.func @main(%x: !m, %start: memref<i1>) -> !m {
    %h = task.alloc : !m
    task.copy %x to %h : !m -> !m
    %more = task.alloc : memref<i1>
    task.copy %start to %more : memref<i1> -> memref<i1>
    task.while %more {
      %next = task.alloc : !m
      task.launch @step reads(%x, %h : !m, !m) writes(%next, %more : !m, memref<i1>)
      task.copy %next to %h : !m -> !m
    }
    return %h : !m
  }
  func.func private @step(%x: !m, %h: !m, %next: !m, %more: memref<i1>) attributes {tegula.device = "gpu"} {
    tile.for %i to 4 {
      %a = tile.load %x[%i] : !m
      %b = tile.load %h[%i] : !m
      %sum = arith.addf %a, %b : f32
      tile.store %sum, %next[%i] : !m
    }
    %no = arith.constant false
    tile.store %no, %more[] : memref<i1>
    return
  }
}

// -----

// A state that only the device uses stays there, and a row is written into it in place.
// The host reads the other, so that one is mirrored.
// fires: update-in-place
// CHECK-LABEL: @main
// CHECK-SAME:    (%cache: memref<4xf32> {tegula.device = "gpu"}, %seen: memref<4xf32>)
// CHECK:         task.copy %seen to %[[SEEN:.*]] on "gpu.in"
// CHECK:         task.launch @put_in_place reads(%cache, %[[SEEN]] : {{.*}}) writes(%cache : {{.*}}) in_place on "gpu"
// CHECK-NOT:     "gpu.out"
// CHECK:         return %cache
!m = memref<4xf32>
module attributes {tegula.target = "gpu"} {
  func.func @main(%cache: !m, %seen: !m) -> (!m {tegula.feeds = 0, tegula.updates = 0}, !m {tegula.feeds = 1}) {
    %next = task.alloc : !m
    task.launch @put reads(%cache, %seen : !m, !m) writes(%next : !m)
    task.copy %next to %cache : !m -> !m
    %y = task.alloc : !m
    task.launch @first reads(%seen : !m) writes(%y : !m)
    return %cache, %y : !m, !m
  }
  func.func private @put(%old: !m, %row: !m, %new: !m) attributes {tegula.device = "gpu"} {
    tile.for %i to 4 {
      %kept = tile.load %old[%i] : !m
      tile.store %kept, %new[%i] : !m
    }
    %x = tile.load %row[0] : !m
    tile.store %x, %new[3] : !m
    return
  }
  func.func private @first(%in: !m, %out: !m) {
    tile.for %i to 4 {
      %x = tile.load %in[0] : !m
      tile.store %x, %out[%i] : !m
    }
    return
  }
}
