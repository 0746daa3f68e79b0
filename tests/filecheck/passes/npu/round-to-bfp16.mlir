// RUN: %refusals -p 'loop-round-to-bfp16{buffer=a axis=1}' | filecheck %s

// fires: loop-round-to-bfp16
// Between the copy and its users, each block of eight finds its exponent and is rounded to it.
// CHECK:      tile.store %{{.*}}, %a[%p, %q]
// CHECK:      tile.for %{{.*}} to 4 instruction "round.bfp16" {
// CHECK:        to 8 vector 8 {
// CHECK:          arith.andi
// CHECK:        to 8 vector 8 {
// CHECK:          math.roundeven
// CHECK:          tile.store %{{.*}}, %a[
// CHECK:      tile.for %i to 4 {
func.func @rounds(%x: memref<4x8xbf16>, %y: memref<4x8xbf16>) {
  %a = tile.buffer : memref<4x8xbf16>
  tile.for %p to 4 {
    tile.for %q to 8 {
      %v = tile.load %x[%p, %q] : memref<4x8xbf16>
      tile.store %v, %a[%p, %q] : memref<4x8xbf16>
    }
  }
  tile.for %i to 4 {
    tile.for %j to 8 {
      %v = tile.load %a[%i, %j] : memref<4x8xbf16>
      tile.store %v, %y[%i, %j] : memref<4x8xbf16>
    }
  }
  return
}

// -----

// declines: loop-round-to-bfp16 (the blocks have four members)
// expected-error @below {{cannot round %a to bfp16: that needs a bf16 matrix that is filled, with 8 along axis 1}}
func.func @narrow(%x: memref<8x4xbf16>) {
  %a = tile.buffer : memref<8x4xbf16>
  tile.for %p to 8 {
    tile.for %q to 4 {
      %v = tile.load %x[%p, %q] : memref<8x4xbf16>
      tile.store %v, %a[%p, %q] : memref<8x4xbf16>
    }
  }
  return
}
