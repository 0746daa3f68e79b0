// RUN: %refusals --check-each -p 'loop-split-reduction{loop=k parts=4},loop-bind{loop=k.part}' | filecheck %s

// fires: loop-split-reduction
// CHECK-LABEL: @sum
// CHECK-NEXT:  %total.parts = tile.buffer : memref<4xi32>
// CHECK-NEXT:  tile.for %k.part to 4 bind threads {
// CHECK:         tile.for %k.step to 3 where %k.part * 3 + %k.step < 10 {
// CHECK:           tile.store add {{.*}}, %total.part[]
// CHECK:       tile.for %k.sum to 4 {
// CHECK:         tile.store add {{.*}}, %total[0]
func.func @sum(%x: memref<10xi32>, %total: memref<1xi32>) {
  tile.for %k to 10 {
    %0 = tile.load %x[%k] : memref<10xi32>
    tile.store add %0, %total[0] : memref<1xi32>
  }
  return
}

// -----

// declines: loop-split-reduction
func.func @rounds(%x: memref<10xf32>, %total: memref<f32>) {
  // expected-error @below {{the sum rounds, so pass reassociate=True}}
  tile.for %k to 10 {
    %0 = tile.load %x[%k] : memref<10xf32>
    tile.store add %0, %total[] : memref<f32>
  }
  return
}

// -----

func.func @scan(%x: memref<10xi32>, %total: memref<i32>) {
  // expected-error @below {{cannot split the reduction in 'k': %total is also used in another way}}
  tile.for %k to 10 {
    %0 = tile.load %x[%k] : memref<10xi32>
    tile.store add %0, %total[] : memref<i32>
    %1 = tile.load %total[] : memref<i32>
    tile.store %1, %x[%k] : memref<10xi32>
  }
  return
}
