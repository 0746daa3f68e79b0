// RUN: tegula-opt %s --split-input-file -p ccuo-to-tile,loop-generic,update-in-place,hoist-scratch | filecheck %s

!t = tensor<?x?xf32, "m, n">

// One row may be all that there is, so threads also share its chunks. A dead buffer is reused.
// CHECK-NOT:   tegula.guards
// CHECK-LABEL: @rows
// CHECK:         task.launch @exp reads(%a : {{.*}}) writes(%a : {{.*}}) in_place
// CHECK:         tile.for %d0 to "m" bind threads {
// CHECK-NEXT:      tile.for %d1.0 to "(n + 4095) // 4096" bind threads {
// CHECK-NEXT:        tile.for %d1.1 to "min(n, 4096)" where %d1.0 * 4096 + %d1.1 < "n" vector 8 {
func.func @rows(%x: !t) -> !t {
  %a = ccuo.exp %x : !t
  %b = ccuo.exp %a : !t
  return %b : !t
}

// -----

!flat = memref<?xf32, "m * n">

// A merged loop is split at the size that it divides by, so that no lane has a division.
// CHECK-LABEL: @seam
// CHECK:         tile.for %i.0 to "m" bind threads {
// CHECK:           tile.load %bias[%i.0] :
func.func @seam(%bias: memref<?xf32, "m">, %y: !flat) {
  tile.for %i to "m * n" {
    %0 = tile.load %bias[%i floordiv "n"] : memref<?xf32, "m">
    tile.store %0, %y[%i] : !flat
  }
  return
}

// -----

!batch = memref<?x512x512xf32, "b">
!image = memref<512x512xf32>

// A batch of one would leave threads idle, so they go to the large nests inside it.
// CHECK-LABEL: @batch
// CHECK:         tile.for %b to "b" {
// CHECK-NEXT:      tile.for %p to 512 bind threads {
// CHECK:           tile.for %i to 512 bind threads {
func.func @batch(%x: !batch, %y: !batch) {
  tile.for %b to "b" {
    %t = tile.buffer : !image
    tile.for %p to 512 { tile.for %q to 512 {
      %0 = tile.load %x[%b, %p, %q] : !batch
      tile.store %0, %t[%p, %q] : !image
    } }
    tile.for %i to 512 { tile.for %j to 512 {
      %1 = tile.load %t[511 - %i, %j] : !image
      tile.store %1, %y[%b, %i, %j] : !batch
    } }
  }
  return
}
