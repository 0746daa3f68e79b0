// RUN: tegula-opt %s --split-input-file -p annotate-arguments | filecheck %s

// What holds in every launch: the views start at 16 and at 40 bytes, and `b` is also `c` in one.
// fires: annotate-arguments
// CHECK-LABEL: func.func private @k(
// CHECK-SAME:  %a: memref<4xf32> {tegula.alignment = 8 : i64, tegula.noalias}
// CHECK-SAME:  %b: memref<4xf32> {tegula.alignment = 32 : i64}
// CHECK-SAME:  %c: memref<4xf32> {tegula.alignment = 32 : i64}
!m = memref<4xf32>
func.func private @k(%a: !m, %b: !m {tegula.noalias}, %c: !m) attributes {tegula.device = "gpu", tile.mapped} {
  return
}
func.func @main(%x: memref<16xf32>, %y: !m) -> !m {
  %first = task.view %x at 16 : memref<16xf32> -> !m
  %second = task.view %x at 40 : memref<16xf32> -> !m
  %t = task.alloc at 96 : !m
  task.launch @k reads(%first, %y : !m, !m) writes(%t : !m)
  task.launch @k reads(%second, %t : !m, !m) writes(%t : !m) in_place
  return %t : !m
}

// -----

// An offset that is a size counts at all its values.
// CHECK-LABEL: func.func private @sized(%a: memref<4xf32> {tegula.alignment = 16 : i64, tegula.noalias})
func.func private @sized(%a: memref<4xf32>) attributes {tegula.device = "gpu", tile.mapped} {
  return
}
func.func @main(%x: memref<?xf32, "12 * n + 20">) -> memref<?xf32, "12 * n + 20"> {
  %last = task.view %x at "48 * n + 64" : memref<?xf32, "12 * n + 20"> -> memref<4xf32>
  task.launch @sized reads(%last : memref<4xf32>)
  return %x : memref<?xf32, "12 * n + 20">
}

// -----

// declines: annotate-arguments
// CHECK-LABEL: func.func @on_the_host(%a: memref<4xf32>) {
func.func @on_the_host(%a: memref<4xf32>) {
  return
}
