// RUN: %refusals --check-each -p 'loop-spread-nest{loops=i,j threads=2,4 runs=1,2 to=threads}' | filecheck %s

// fires: loop-spread-nest
// CHECK-LABEL: @copy
// CHECK-NEXT:    tile.for %i.1 to 2 bind threads {
// CHECK-NEXT:      tile.for %j.1 to 4 bind threads {
// CHECK-NEXT:        tile.for %i.0 to 3 where %i.0 * 2 + %i.1 < 5 unroll 3 {
// CHECK-NEXT:          tile.for %j.0 to 2 unroll 2 {
// CHECK-NEXT:            tile.for %j.2 to 2 unroll 2 {
// CHECK-NEXT:              tile.load %x[%i.0 * 2 + %i.1, %j.0 * 8 + %j.1 * 2 + %j.2]
func.func @copy(%x: memref<5x16xf32>, %y: memref<5x16xf32>) {
  tile.for %i to 5 {
    tile.for %j to 16 {
      %v = tile.load %x[%i, %j] : memref<5x16xf32>
      tile.store %v, %y[%i, %j] : memref<5x16xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: @row_peaks
// CHECK-NEXT:    %partials = tile.buffer : memref<6x5xf32>
// CHECK:         tile.store max %{{.*}}, %partials.own[%i.0{{.*}}]
// CHECK:         tile.store %{{.*}}, %partials[%i.0{{.*}} * 2 + %i.1, %j.1]
// CHECK:         tile.for %i.sum0.1 to 5 bind threads {
// CHECK:         tile.store max %{{.*}}, %y[
func.func @row_peaks(%x: memref<5x15xf32>, %y: memref<5xf32>) {
  tile.for %i to 5 {
    tile.for %j to 15 {
      %v = tile.load %x[%i, %j] : memref<5x15xf32>
      tile.store max %v, %y[%i] : memref<5xf32>
    }
  }
  return
}

// -----

// declines: loop-spread-nest
func.func @row_sums(%x: memref<5x16xf32>, %y: memref<5xf32>) {
  tile.for %i to 5 {
    // expected-error @below {{cannot spread 'j': the store to %y[i] rounds, so pass reassociate=True}}
    tile.for %j to 16 {
      %v = tile.load %x[%i, %j] : memref<5x16xf32>
      tile.store add %v, %y[%i] : memref<5xf32>
    }
  }
  return
}

// -----

func.func @counted(%x: memref<5x16xi32>, %rows: memref<5xi32>) {
  %one = arith.constant 1 : i32
  tile.for %i to 5 {
    tile.store add %one, %rows[%i] : memref<5xi32>
    // expected-error @below {{cannot spread 'j': each thread would repeat the store to %rows[i]}}
    tile.for %j to 16 {
      tile.store %one, %x[%i, %j] : memref<5x16xi32>
    }
  }
  return
}

// -----

func.func @shifted(%x: memref<6x16xf32>) {
  // expected-error @below {{cannot bind 'i.1': }}
  tile.for %i to 5 {
    tile.for %j to 16 {
      %v = tile.load %x[%i, %j] : memref<6x16xf32>
      tile.store %v, %x[%i + 1, %j] : memref<6x16xf32>
    }
  }
  return
}
