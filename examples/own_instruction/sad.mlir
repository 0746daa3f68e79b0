// RUN: tegula-opt "%s" --load "%S/sad.py" --check-each \
// RUN:   -p 'loop-tensorize{loop=j instruction=sad.ui8},lower-instructions' | filecheck "%s"
// RUN: tegula-opt "%s" --load "%S/sad.py" --cpu x86-64-v3 --emit asm \
// RUN:   -p 'loop-tensorize{loop=j instruction=sad.ui8}' | filecheck "%s" --check-prefix X86

// CHECK:      tile.for %i to 16 {
// CHECK-NOT:    tile.for
// CHECK:        tile.instruction "sad.ui8"(%block[%{{.*}}] [16] [1] : memref<16x16xui8>, %area[
// X86: vpsadbw
func.func @difference(%block: memref<16x16xui8>, %area: memref<32x32xui8>, %cost: memref<i32>) {
  %zero = arith.constant 0 : i32
  tile.for %i to 16 {
    tile.for %j to 16 {
      %a = tile.load %block[%i, %j] : memref<16x16xui8>
      %b = tile.load %area[%i + 5, %j + 9] : memref<32x32xui8>
      %x = arith.extui %a : i8 to i32
      %y = arith.extui %b : i8 to i32
      %difference = arith.subi %x, %y : i32
      %is_negative = arith.cmpi slt, %difference, %zero : i32
      %negated = arith.subi %zero, %difference : i32
      %distance = arith.select %is_negative, %negated, %difference : i32
      tile.store add %distance, %cost[] : memref<i32>
    }
  }
  return
}
