// RUN: tegula-opt %s --check-each -p 'loop-tile{loops=i,j sizes=4,8 tail=peel},loop-fuse{buffer=t at=j.0},loop-vectorize{loop=j.1},loop-unroll{loop=i.1},loop-bind{loop=i.0}' | filecheck %s
// RUN: tegula-opt %s --check-each -p 'loop-tile{loops=j sizes=8 tail=pad},loop-stage{buffer=t at=j.0 into=near},loop-widen{buffer=near element=f64}' | filecheck %s --check-prefix PAD
// RUN: tegula-opt %s --check-each -p 'loop-unroll-and-jam{loop=i factor=2},loop-reorder{loops=q,p},loop-prefetch{buffer=x loop=p distance=2}' | filecheck %s --check-prefix JAM

// CHECK:      tile.for %i.0 to 2 bind threads {
// CHECK-NEXT:   tile.for %j.0 to 2 {
// CHECK-NEXT:     %t = tile.buffer : memref<5x8xf32>
// CHECK-NEXT:     tile.for %t.p to 5 {
// CHECK:          tile.for %i.1 to 4 unroll 4 {
// CHECK-NEXT:       tile.for %j.1 to 8 vector 8 {
// CHECK:        tile.for %j.0_1 to 3 where %j.0_1 > 1 {
// CHECK-NEXT:     tile.buffer : memref<5x3xf32>

// PAD:      %y.padded = tile.buffer : memref<8x24xf32>
// PAD:      %near = tile.buffer : memref<2x8xf64>
// PAD:      tile.for %j.1 to 8 {

// JAM:      tile.for %q to 19 {
// JAM-NEXT:   tile.for %p to 9 {
// JAM-NEXT:     tile.load %x[%p, %q] {prefetch = 38 : i64}
// JAM:      tile.for %i.0 to 4 {
// JAM-NEXT:   tile.for %j to 19 {
// JAM-NEXT:     tile.for %i.1 to 2 unroll 2 {
func.func @differences(%x: memref<9x19xf32>, %y: memref<8x19xf32>) {
  %t = tile.buffer : memref<9x19xf32>
  tile.for %p to 9 {
    tile.for %q to 19 {
      %v = tile.load %x[%p, %q] : memref<9x19xf32>
      %e = math.tanh %v : f32
      tile.store %e, %t[%p, %q] : memref<9x19xf32>
    }
  }
  tile.for %i to 8 {
    tile.for %j to 19 {
      %above = tile.load %t[%i, %j] : memref<9x19xf32>
      %below = tile.load %t[%i + 1, %j] : memref<9x19xf32>
      %d = arith.subf %below, %above : f32
      tile.store %d, %y[%i, %j] : memref<8x19xf32>
    }
  }
  return
}
