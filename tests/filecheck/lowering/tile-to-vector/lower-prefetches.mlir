// RUN: tegula-opt %s -p lower-prefetches | filecheck %s

// fires: lower-prefetches
// A vector of 32 floats covers two cache lines, whose prefetches stand before it.
// CHECK-LABEL: @ahead
// CHECK:         tile.for %i to 8 {
// CHECK:           %[[FIRST:.*]] = tile.apply [%i * 32 + 64]
// CHECK:           memref.prefetch %{{.*}}[%[[FIRST]]], read, locality<3>, data : memref<256xf32>
// CHECK-NEXT:      %[[SECOND:.*]] = tile.apply [%i * 32 + 80]
// CHECK-NEXT:      memref.prefetch %{{.*}}[%[[SECOND]]], read, locality<3>, data
// CHECK-NEXT:      tile.for %j to 32 vector 32 {
// CHECK-NEXT:        tile.load %x[%i, %j] : memref
func.func @ahead(%x: memref<8x32xf32>, %y: memref<32xf32>) {
  tile.for %i to 8 {
    tile.for %j to 32 vector 32 {
      %v = tile.load %x[%i, %j] {prefetch = 64} : memref<8x32xf32>
      tile.store add %v, %y[%j] : memref<32xf32>
    }
  }
  return
}

// The next panel comes into L2, a line in each iteration of the inner loop.
// CHECK-LABEL: @next_panel
// CHECK:         tile.for %k to 8 {
// CHECK:           tile.apply [%p * 128 + %k * 16 + 128]
// CHECK-NEXT:      memref.prefetch {{.*}} locality<2>
// CHECK-NOT:       prefetch
func.func @next_panel(%w: memref<4x8x16xf32>, %y: memref<16xf32>) {
  tile.for %p to 4 {
    tile.for %k to 8 {
      tile.for %j to 16 vector 16 {
        %v = tile.load %w[%p, %k, %j] {prefetch_next = "p"} : memref<4x8x16xf32>
        tile.store add %v, %y[%j] : memref<16xf32>
      }
    }
  }
  return
}

// declines: lower-prefetches (each lane of a gather would need its own, and the other load asks for none)
// CHECK-LABEL: @column
// CHECK-NOT:     prefetch
func.func @column(%x: memref<8x32xf32>, %y: memref<8xf32>) {
  tile.for %i to 8 vector 8 {
    %v = tile.load %x[%i, 0] {prefetch = 16} : memref<8x32xf32>
    %w = tile.load %y[%i] : memref<8xf32>
    %sum = arith.addf %v, %w : f32
    tile.store %sum, %y[%i] : memref<8xf32>
  }
  return
}
