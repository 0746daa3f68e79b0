// RUN: %refusals --check-each -p 'loop-cooperate{loops=i,k threads=8 width=2 through=next to=threads}' | filecheck %s

// fires: loop-cooperate
// CHECK-LABEL: @transposing
// CHECK-NEXT:    %next = tile.buffer : memref<8x2x2xf32>
// CHECK-NEXT:    tile.for %next.thread to 8 bind threads {
// CHECK-NEXT:      tile.for %next.round to 2 unroll 2 {
// CHECK-NEXT:        tile.for %next.lane to 2 vector 2 {
// CHECK-NEXT:          tile.load %a[%next.round * 4 + %next.thread floordiv 2, (%next.thread mod 2) * 2 + %next.lane]
// CHECK-NEXT:          tile.store %{{.*}}, %next[%next.thread, %next.round, %next.lane]
// CHECK:         tile.for %t.thread to 8 bind threads {
// CHECK:             tile.for %t.lane to 2 unroll 2 {
// CHECK-NEXT:          tile.load %next[%t.thread, %t.round, %t.lane]
// CHECK-NEXT:          tile.store %{{.*}}, %t[(%t.thread mod 2) * 2 + %t.lane, %t.round * 4 + %t.thread floordiv 2]
func.func @transposing(%a: memref<8x4xf32>, %t: memref<4x8xf32>) {
  tile.for %k to 4 {
    tile.for %i to 8 {
      %x = tile.load %a[%i, %k] : memref<8x4xf32>
      tile.store %x, %t[%k, %i] : memref<4x8xf32>
    }
  }
  return
}

// -----

// declines: loop-cooperate
func.func @overwriting(%a: memref<8x4xf32>, %t: memref<11xf32>) {
  // expected-error @below {{cannot cooperate on 'i': its iterations may reach the same element}}
  tile.for %i to 8 {
    tile.for %k to 4 {
      %x = tile.load %a[%i, %k] : memref<8x4xf32>
      tile.store %x, %t[%i + %k] : memref<11xf32>
    }
  }
  return
}
