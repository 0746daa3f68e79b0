// RUN: %refusals --check-each -p 'loop-rfactor{loop=s},loop-bind{loop=s}' | filecheck %s

// fires: loop-rfactor
// CHECK-LABEL: @maximum
// CHECK-NEXT:    %s.parts = tile.buffer : memref<4xf32>
// CHECK-NEXT:    tile.for %s to 4 where %s < 3 bind threads {
// CHECK-NEXT:      %s.own = tile.buffer : memref<f32>
// CHECK:           tile.store max %{{.*}}, %s.own[]
// CHECK:           tile.store %{{.*}}, %s.parts[%s]
// CHECK-NEXT:    }
// CHECK-NEXT:    tile.for %s.combine to 4 where %s.combine < 3 {
// CHECK-NEXT:      tile.load %s.parts[%s.combine]
// CHECK-NEXT:      tile.store max %{{.*}}, %y[]
func.func @maximum(%x: memref<4x8xf32>, %y: memref<f32>) {
  tile.for %s to 4 where %s < 3 {
    tile.for %k to 8 {
      %v = tile.load %x[%s, %k] : memref<4x8xf32>
      tile.store max %v, %y[] : memref<f32>
    }
  }
  return
}

// -----

// declines: loop-rfactor
func.func @rounding(%x: memref<4xf32>, %y: memref<f32>) {
  // expected-error @below {{cannot rfactor 's': the result rounds, so pass reassociate=True}}
  tile.for %s to 4 {
    %v = tile.load %x[%s] : memref<4xf32>
    tile.store add %v, %y[] : memref<f32>
  }
  return
}

// -----

func.func @scan(%x: memref<4xi32>, %y: memref<i32>) {
  // expected-error @below {{cannot rfactor 's': it has the load from %y[] beside}}
  tile.for %s to 4 {
    %v = tile.load %y[] : memref<i32>
    tile.store add %v, %y[] : memref<i32>
  }
  return
}

// -----

func.func @no_reduction(%x: memref<4xi32>) {
  %one = arith.constant 1 : i32
  // expected-error @below {{cannot rfactor 's': the update of %x[s] is not a scalar's update}}
  tile.for %s to 4 {
    tile.store add %one, %x[%s] : memref<4xi32>
  }
  return
}
