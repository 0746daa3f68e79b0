func.func @kernel(%a: memref<20xui8>, %ids: memref<i64>, %c: memref<4x5xi8>) {
  %block = tile.buffer in "l1" copies 2 : memref<8xi8>
  %id = tile.load %ids[] : memref<i64>
  %row = tile.checked_index %id in 4 : i64
  tile.for %i.0 to 3 where 0 < %i.0 bind threads {
    tile.for %i.1 to 8 where %i.1 + 8 * %i.0 < 20 unroll 2 vector 4 {
      %x = tile.load %a[19 - (%i.0 * 8 + %i.1)] : memref<20xui8>
      tile.store max %x, %c[%row, (%i.0 * 8 + %i.1) mod 5] : memref<4x5xi8>
      %n = tile.apply [(%i.0 * 8 + %i.1) floordiv 16]
    }
  }
  tile.for %k to 4 instruction "mac.i8" {}
  return
}
