// RUN: %refusals --check-each -p 'loop-unpack{loop=k into=w}' | filecheck %s

// fires: loop-unpack
// CHECK-LABEL: @nibbles
// CHECK:         %w = tile.buffer : memref<8x5xui8>
// CHECK-NEXT:    tile.for %w.k to 4 {
// CHECK-NEXT:      tile.for %w.j to 5 {
// CHECK:             tile.store %{{.*}}, %w[%w.k, %w.j]
// CHECK-NEXT:        tile.store %{{.*}}, %w[%w.k + 4, %w.j]
// CHECK:         tile.for %w.row to 3 {
// CHECK-NEXT:      tile.for %w.term to 8 {
// CHECK-NEXT:        tile.for %w.column to 5 {
// CHECK-NEXT:          tile.load %a[%w.row, %w.term + 2]
// CHECK-NEXT:          tile.load %w[%w.term, %w.column]
// CHECK-NOT:           arith.addi
// CHECK:               tile.store add
func.func @nibbles(%a: memref<3x10xi8>, %b: memref<4x5xui8>, %c: memref<3x5xi32>) {
  %mask = arith.constant 15 : i8
  %four = arith.constant 4 : i8
  tile.for %k to 4 {
    tile.for %i to 3 {
      tile.for %j to 5 {
        %byte = tile.load %b[%k, %j] : memref<4x5xui8>
        %low = arith.andi %byte, %mask : i8
        %high = arith.shrui %byte, %four : i8
        %x = tile.load %a[%i, %k + 2] : memref<3x10xi8>
        %y = tile.load %a[%i, %k + 6] : memref<3x10xi8>
        %0 = arith.extsi %x : i8 to i32
        %1 = arith.extsi %y : i8 to i32
        %2 = arith.extui %low : i8 to i32
        %3 = arith.extui %high : i8 to i32
        %first = arith.muli %0, %2 : i32
        %second = arith.muli %3, %1 : i32
        %sum = arith.addi %first, %second : i32
        tile.store add %sum, %c[%i, %j] : memref<3x5xi32>
      }
    }
  }
  return
}

// -----

// declines: loop-unpack
func.func @with_gaps(%a: memref<3x8xi32>, %b: memref<4x5xi32>, %c: memref<3x5xi32>) {
  // expected-error @below {{cannot unpack in 'k': its terms do not take consecutive elements of one row}}
  tile.for %k to 4 {
    tile.for %i to 3 {
      tile.for %j to 5 {
        %x = tile.load %a[%i, %k * 2] : memref<3x8xi32>
        %y = tile.load %b[%k, %j] : memref<4x5xi32>
        %product = arith.muli %x, %y : i32
        tile.store add %product, %c[%i, %j] : memref<3x5xi32>
      }
    }
  }
  return
}

// -----

func.func @of_floats(%a: memref<3x4xf32>, %b: memref<4x5xf32>, %c: memref<3x5xf32>) {
  // expected-error @below {{cannot unpack in 'k': its sum rounds; pass reassociate=True to allow that}}
  tile.for %k to 4 {
    tile.for %i to 3 {
      tile.for %j to 5 {
        %x = tile.load %a[%i, %k] : memref<3x4xf32>
        %y = tile.load %b[%k, %j] : memref<4x5xf32>
        %product = arith.mulf %x, %y : f32
        tile.store add %product, %c[%i, %j] : memref<3x5xf32>
      }
    }
  }
  return
}
