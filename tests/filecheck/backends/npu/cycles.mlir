// One kernel goes to the simulator with more and more of a schedule, and each step saves cycles.
// DEFINE: %{simulate} = 'loop-stage{buffer=x at=i.0 level=l1 copies=2},loop-stage{buffer=y at=i.0 level=l1 copies=2},tile-to-aie' | tegula sim /dev/stdin --json | grep '^  "cycles"' >> %t
// RUN: rm -f %t
// RUN: tegula-opt %s --target npu1 -p 'loop-tile{loops=i sizes=4},'%{simulate}
// RUN: tegula-opt %s --target npu1 -p 'loop-tile{loops=i sizes=2048},'%{simulate}
// RUN: tegula-opt %s --target npu1 -p 'loop-tile{loops=i sizes=2048},loop-vectorize{loop=i.1 width=16},'%{simulate}
// RUN: tegula-opt %s --target npu1 -p 'loop-tile{loops=i sizes=2048},loop-vectorize{loop=i.1 width=16},loop-unroll{loop=i.1 factor=8},'%{simulate}
// RUN: awk -F'[ ,]+' 'NR > 1 { print ($3 < before ? "fewer" : "no fewer") } { before = $3 }' %t | filecheck %s --match-full-lines

// CHECK-COUNT-3: fewer
func.func @cube(%x: memref<8192xi32>, %y: memref<8192xi32>) {
  tile.for %i to 8192 {
    %v = tile.load %x[%i] : memref<8192xi32>
    %square = arith.muli %v, %v : i32
    %cube = arith.muli %square, %v : i32
    tile.store %cube, %y[%i] : memref<8192xi32>
  }
  return
}
