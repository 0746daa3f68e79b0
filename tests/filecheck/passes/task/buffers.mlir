// RUN: tegula-opt %s -p prepack-weights,hoist-scratch,plan-memory | filecheck %s

!m = memref<2x2xi32>

// Only the launch with a constant gets its operand packed now. Dead buffers' room is used again,
// and the output is not in the arena.
// fires: prepack-weights, plan-memory
// declines: prepack-weights, plan-memory (the other launches, and the output)
// CHECK-LABEL: @main
// CHECK:         %a = task.alloc at 0
// CHECK:         %[[PACKED:.*]] = task.constant dense<{{..}}1, 3], [2, 4]]>
// CHECK-NEXT:    task.launch @k_packed reads(%[[PACKED]] :
// CHECK:         %b = task.alloc at 64
// CHECK:         task.launch @k reads(%a :
// CHECK:         %c = task.alloc at 0
// CHECK:         %y = task.alloc :
func.func @main() -> !m {
  %w = task.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32> : !m
  %a = task.alloc : !m
  task.launch @k reads(%w : !m) writes(%a : !m)
  %b = task.alloc : !m
  task.launch @k reads(%a : !m) writes(%b : !m)
  %c = task.alloc : !m
  task.launch @k reads(%b : !m) writes(%c : !m)
  %y = task.alloc : !m
  task.copy %c to %y : !m -> !m
  return %y : !m
}

// CHECK:      @k_packed(%packed: memref<2x2xi32>
// CHECK-NEXT:   tile.load %packed[0, 1]
// CHECK:      @k(
// CHECK-NEXT:   tile.buffer
func.func private @k(%in: !m, %out: !m) {
  %packed = tile.buffer : !m
  tile.for %i to 2 {
    tile.for %j to 2 {
      %x = tile.load %in[%j, %i] : !m
      tile.store %x, %packed[%i, %j] : !m
    }
  }
  %first = tile.load %packed[0, 1] : !m
  tile.store %first, %out[0, 0] : !m
  return
}

// Where sizes vary, only the order is fixed. What waits for a size from data is stacked apart.
// CHECK-LABEL: @general
// CHECK:         %small = task.alloc stacked 1
// CHECK:         %large = task.alloc stacked 0
// CHECK:         %later = task.alloc stacked 0
func.func @general(%x: memref<?xi32, "n">, %count: memref<i64>) {
  %small = task.alloc : memref<?xi32, "n">
  task.copy %x to %small : memref<?xi32, "n"> -> memref<?xi32, "n">
  %large = task.alloc : memref<?x8xi32, "n">
  task.copy %large to %large : memref<?x8xi32, "n"> -> memref<?x8xi32, "n">
  task.bind_size "k" = %count : memref<i64>
  %later = task.alloc : memref<?xi32, "k">
  task.copy %later to %later : memref<?xi32, "k"> -> memref<?xi32, "k">
  task.copy %small to %small : memref<?xi32, "n"> -> memref<?xi32, "n">
  return
}

// fires: hoist-scratch (%large)
// declines: hoist-scratch (%small)
// CHECK-LABEL: @with_scratch
// CHECK-NEXT:    task.alloc at 0 : memref<3x200000xf32>
func.func @with_scratch() {
  task.launch @rows
  return
}

// CHECK:      @rows(%large: memref<3x200000xf32>)
// CHECK:        %small = tile.buffer
// CHECK:        tile.store %{{.*}}, %large[%i, 7]
func.func private @rows() {
  tile.for %i to 3 bind threads {
    %large = tile.buffer : memref<200000xf32>
    %small = tile.buffer : memref<f32>
    %x = tile.load %small[] : memref<f32>
    tile.store %x, %large[7] : memref<200000xf32>
  }
  return
}
