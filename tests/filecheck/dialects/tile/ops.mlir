// RUN: %round-trip

func.func @kernel(%a: memref<20xui8>, %ids: memref<i64>, %c: memref<4x5xi8>) {
  // CHECK: %block = tile.buffer in "l1" copies 2 : memref<8xi8>
  %block = tile.buffer in "l1" copies 2 : memref<8xi8>
  %id = tile.load %ids[] : memref<i64>
  // CHECK: %row = tile.checked_index %id in 4 : i64
  %row = tile.checked_index %id in 4 : i64
  // CHECK: tile.for %i.0 to 3 where %i.0 > 0 bind threads {
  tile.for %i.0 to 3 where 0 < %i.0 bind threads {
    // CHECK: tile.for %i.1 to 8 where %i.0 * 8 + %i.1 < 20 vector 4 unroll 2 {
    tile.for %i.1 to 8 where %i.1 + 8 * %i.0 < 20 unroll 2 vector 4 {
      // CHECK: %x = tile.load %a[-%i.0 * 8 - %i.1 + 19] : memref<20xui8>
      %x = tile.load %a[19 - (%i.0 * 8 + %i.1)] : memref<20xui8>
      // CHECK: tile.store max %x, %c[%row, (%i.0 * 8 + %i.1) mod 5] : memref<4x5xi8>
      tile.store max %x, %c[%row, (%i.0 * 8 + %i.1) mod 5] : memref<4x5xi8>
      // CHECK: %n = tile.apply [%i.0 floordiv 2]
      %n = tile.apply [(%i.0 * 8 + %i.1) floordiv 16]
    }
  }
  // CHECK: tile.for %k to 4 instruction "mac.i8" {
  tile.for %k to 4 instruction "mac.i8" {}
  return
}

func.func @checks(%wanted: i1) {
  tile.for %i to 8 {
    // CHECK: tile.check [%i * 2 + 1] in 12
    tile.check [1 + 2 * %i] in 12
    // CHECK-NEXT: tile.check [%i] in 4 if %wanted {message = "too far"}
    tile.check [%i] in 4 if %wanted {message = "too far"}
  }
  return
}

func.func @any_names() {
  // CHECK: tile.for %x to 4 bind thread {
  tile.for %x to 4 bind thread {
    // CHECK-NEXT: %tile = tile.buffer in "local" : memref<8xi8>
    %tile = tile.buffer in "local" : memref<8xi8>
    // CHECK-NEXT: tile.for %y to 4 bind "thread y" {
    tile.for %y to 4 bind "thread y" {
      // CHECK-NEXT: tile.barrier thread, "thread y"
      tile.barrier thread, "thread y"
    }
  }
  return
}
