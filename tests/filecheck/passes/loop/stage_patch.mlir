// RUN: %refusals --check-each -p 'loop-stage-patch{buffer=a at=x.0 into=p narrow=true word=2}' | filecheck %s

// fires: loop-stage-patch
// The patch starts an element early, at a whole word.
// CHECK-LABEL: @padded
// CHECK:         %p = tile.buffer : memref<12xbf16>
// CHECK-NEXT:    tile.for %p.fill to 12 {
// CHECK-NEXT:      arith.constant 3.0{{.*}} : bf16
// CHECK:         tile.for %p.0 to 12 where {{.*}} {
// CHECK-NEXT:      tile.load %a[%x.0 * 8 + %p.0 - 2] :
// CHECK-NEXT:      arith.truncf
// CHECK-NEXT:      tile.store
// CHECK:         tile.for %k to 3 {
// CHECK-NEXT:      tile.load %p[%x.1 + %k + 1]
// CHECK-NEXT:      arith.extf
func.func @padded(%a: memref<16xf32>, %y: memref<16xf32>) {
  %zero = arith.constant 0 : i64
  %fill = arith.constant 3.0 : f32
  tile.for %x.0 to 2 {
    tile.for %x.1 to 8 {
      tile.for %k to 3 {
        %low = tile.apply [%x.0 * 8 + %x.1 + %k - 1]
        %high = tile.apply [%x.0 * 8 + %x.1 + %k - 17]
        %l = arith.index_cast %low : index to i64
        %h = arith.index_cast %high : index to i64
        %after = arith.cmpi sge, %l, %zero : i64
        %before = arith.cmpi slt, %h, %zero : i64
        %inside = arith.andi %after, %before : i1
        %v = tile.load %a[%x.0 * 8 + %x.1 + %k - 1] if %inside : memref<16xf32>
        %padded = arith.select %inside, %v, %fill : f32
        %narrow = arith.truncf %padded : f32 to bf16
        %wide = arith.extf %narrow : bf16 to f32
        tile.store add %wide, %y[%x.0 * 8 + %x.1] : memref<16xf32>
      }
    }
  }
  return
}

// -----

// Taps that are far apart keep an axis of their own, and a stride leaves no gaps.
// CHECK-LABEL: @dilated
// CHECK:         %p = tile.buffer : memref<4x2xi32>
// CHECK:         tile.load %a[%p.1 * 20 + %x.0 * 8 + %p.0 * 2]
// CHECK:         tile.load %p[%x.1, %k]
func.func @dilated(%a: memref<40xi32>, %y: memref<8xi32>) {
  tile.for %x.0 to 2 {
    tile.for %x.1 to 4 {
      tile.for %k to 2 {
        %v = tile.load %a[%x.0 * 8 + %x.1 * 2 + %k * 20] : memref<40xi32>
        tile.store add %v, %y[%x.0 * 4 + %x.1] : memref<8xi32>
      }
    }
  }
  return
}

// -----

// declines: loop-stage-patch
func.func @by_data(%a: memref<4xi32>, %masks: memref<4xi1>, %y: memref<4xi32>) {
  // expected-error @below {{cannot stage a patch in 'x.0': the load's mask does not just compare indices}}
  tile.for %x.0 to 4 {
    %mask = tile.load %masks[%x.0] : memref<4xi1>
    %v = tile.load %a[%x.0] if %mask : memref<4xi32>
    tile.store %v, %y[%x.0] : memref<4xi32>
  }
  return
}

// -----

func.func @divided(%a: memref<4xi32>, %y: memref<8xi32>) {
  // expected-error @below {{each loop must move the load from %a[x.1 floordiv 2] along one axis, in even steps}}
  tile.for %x.0 to 1 {
    tile.for %x.1 to 8 {
      %v = tile.load %a[%x.1 floordiv 2] : memref<4xi32>
      tile.store %v, %y[%x.1] : memref<8xi32>
    }
  }
  return
}
