// RUN: %refusals --check-each --target npu1 -p 'loop-spread-blocks{blocks=2 columns=0,2 rows=0,2}' | filecheck %s

// fires: loop-spread-blocks
// CHECK-LABEL: @halves
// CHECK-NEXT:    tile.for %column to 2 bind columns {
// CHECK-NEXT:      tile.for %row to 2 bind rows {
// CHECK-NEXT:        tile.for %step0 to 2 {
// CHECK-NEXT:          %a.l1 = tile.buffer in "l1" : memref<4xi32>
// CHECK:               tile.for %item0 to 2 {
// CHECK-NEXT:            tile.load %a.l1[%item0 * 2]
// CHECK-NEXT:            tile.load %a.l1[%item0 * 2 + 1]
// CHECK:               tile.for %b.l1.0 to 2 where %column * 8 + %step0 * 4 + %row * 2 + %b.l1.0 < 15 {
func.func @halves(%a: memref<15x2xi32>, %b: memref<15xi32>) {
  tile.for %i to 15 {
    %x = tile.load %a[%i, 0] : memref<15x2xi32>
    %y = tile.load %a[%i, 1] : memref<15x2xi32>
    %sum = arith.addi %x, %y : i32
    tile.store %sum, %b[%i] : memref<15xi32>
  }
  return
}

// -----

// declines: loop-spread-blocks
func.func @in_place(%a: memref<15xi32>) {
  tile.for %i to 15 {
    // expected-error @below {{the load from %a[i] needs the old values}}
    %x = tile.load %a[%i] : memref<15xi32>
    %twice = arith.addi %x, %x : i32
    tile.store %twice, %a[%i] : memref<15xi32>
  }
  return
}
