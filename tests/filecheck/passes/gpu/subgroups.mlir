// RUN: %refusals --check-each -p 'gpu{device=sm_80}' | filecheck %s

// CHECK-LABEL: func.func @in_registers
// CHECK:         %own = memref.alloca() {{.*}} : memref<2x2x2xf16>
// CHECK:         gpu.barrier
// CHECK:         tile.instruction "ldmatrix.f16"(%rows[%{{.*}}] [2, 2, 8, 8] [128, 64, 8, 1] {{.*}}, %own[%{{.*}}] [32, 2, 2, 2] [0, 4, 2, 1]
// CHECK-NOT:     gpu.barrier
func.func @in_registers(%x: memref<2x2x8x8xf16>, %y: memref<64x2x2x2xf16>) {
  tile.for %g to 1 bind workgroup {
    %rows = tile.buffer in "local" : memref<2x2x8x8xf16>
    %own = tile.buffer : memref<64x2x2x2xf16>
    tile.for %n to 256 bind thread {
      %0 = tile.load %x[%n floordiv 128, %n floordiv 64 mod 2, %n floordiv 8 mod 8, %n mod 8] : memref<2x2x8x8xf16>
      tile.store %0, %rows[%n floordiv 128, %n floordiv 64 mod 2, %n floordiv 8 mod 8, %n mod 8] : memref<2x2x8x8xf16>
    }
    tile.for %w to 2 bind subgroup {
      tile.for %row to 8 instruction "ldmatrix.f16" {
        tile.for %word to 4 { tile.for %hi to 2 { tile.for %lo to 2 { tile.for %e to 2 {
          %1 = tile.load %rows[%hi, %lo, %row, %word * 2 + %e] : memref<2x2x8x8xf16>
          tile.store %1, %own[%w * 32 + %row * 4 + %word, %hi, %lo, %e] : memref<64x2x2x2xf16>
        } } } }
      }
    }
    tile.for %t to 64 bind thread {
      %2 = tile.load %own[%t, 1, 0, 1] : memref<64x2x2x2xf16>
      tile.store %2, %y[%t, 1, 0, 1] : memref<64x2x2x2xf16>
    }
  }
  return
}

// -----

// CHECK-LABEL: func.func @read_by_another_thread
// CHECK:         workgroup({{.*}}%own : memref<64x2x2x2xf16
// CHECK-NOT:     tile.instruction
// CHECK-COUNT-2: gpu.barrier
func.func @read_by_another_thread(%x: memref<2x2x8x8xf16>, %y: memref<64x2x2x2xf16>) {
  tile.for %g to 1 bind workgroup {
    %rows = tile.buffer in "local" : memref<2x2x8x8xf16>
    %own = tile.buffer : memref<64x2x2x2xf16>
    tile.for %n to 256 bind thread {
      %0 = tile.load %x[%n floordiv 128, %n floordiv 64 mod 2, %n floordiv 8 mod 8, %n mod 8] : memref<2x2x8x8xf16>
      tile.store %0, %rows[%n floordiv 128, %n floordiv 64 mod 2, %n floordiv 8 mod 8, %n mod 8] : memref<2x2x8x8xf16>
    }
    tile.for %w to 2 bind subgroup {
      tile.for %row to 8 instruction "ldmatrix.f16" {
        tile.for %word to 4 { tile.for %hi to 2 { tile.for %lo to 2 { tile.for %e to 2 {
          %1 = tile.load %rows[%hi, %lo, %row, %word * 2 + %e] : memref<2x2x8x8xf16>
          tile.store %1, %own[%w * 32 + %row * 4 + %word, %hi, %lo, %e] : memref<64x2x2x2xf16>
        } } } }
      }
    }
    tile.for %t to 64 bind thread {
      %2 = tile.load %own[63 - %t, 1, 0, 1] : memref<64x2x2x2xf16>
      tile.store %2, %y[%t, 1, 0, 1] : memref<64x2x2x2xf16>
    }
  }
  return
}
