// RUN: tegula-opt %s --verify-diagnostics -p vectorize-loops --cpu x86-64-v3 | filecheck %s

// fires: vectorize-loops
// Whole vectors, and a narrower one for the tail. What all lanes share stays a scalar.
// CHECK-LABEL: @scale
// CHECK:         scf.for
// CHECK:           vector.load %x[{{.*}} vector<8xf32>
// CHECK:           memref.load %by[]
// CHECK:           arith.mulf {{.*}} : vector<8xf32>
// CHECK:           vector.store {{.*}} vector<8xf32>
// CHECK-NEXT:    } {tile.unroll = 2 : i64}
// CHECK:         arith.mulf {{.*}} : vector<3xf32>
// CHECK-NOT:     tile.for
func.func @scale(%x: memref<35xf32>, %by: memref<f32>) {
  tile.for %i to 35 vector 8 unroll 2 {
    %v = tile.load %x[%i] : memref<35xf32>
    %factor = tile.load %by[] : memref<f32>
    %scaled = arith.mulf %v, %factor : f32
    tile.store %scaled, %x[%i] : memref<35xf32>
  }
  return
}

// Only a vector in which the condition fails for some lane pays for a mask.
// CHECK-LABEL: @masked_tail
// CHECK:         tile.for %i.0 to 3 {
// CHECK:           scf.if
// CHECK:             vector.load %x
// CHECK:           } else {
// CHECK:             %[[MASK:.*]] = arith.cmpi slt, {{.*}} : vector<8xindex>
// CHECK:             vector.maskedload %x[{{.*}}], %[[MASK]],
// CHECK:             vector.maskedstore %y[{{.*}}], %[[MASK]],
func.func @masked_tail(%x: memref<20xf32>, %y: memref<20xf32>) {
  tile.for %i.0 to 3 {
    tile.for %i.1 to 8 where %i.0 * 8 + %i.1 < 20 vector 8 {
      %v = tile.load %x[%i.0 * 8 + %i.1] : memref<20xf32>
      tile.store %v, %y[%i.0 * 8 + %i.1] : memref<20xf32>
    }
  }
  return
}

// Each lane has an accumulator, and they are reduced once.
// CHECK-LABEL: @dot
// CHECK:         %[[LANES:.*]] = scf.for {{.*}} iter_args({{.*}}) -> (vector<8xf32>)
// CHECK:           vector.fma {{.*}} : vector<8xf32>
// CHECK:           scf.yield
// CHECK:         vector.reduction <add>, %[[LANES]]
// CHECK-NEXT:    memref.store
func.func @dot(%a: memref<64xf32>, %b: memref<64xf32>, %sum: memref<f32>) {
  tile.for %k to 64 vector 8 {
    %x = tile.load %a[%k] : memref<64xf32>
    %y = tile.load %b[%k] : memref<64xf32>
    %product = arith.mulf %x, %y : f32
    tile.store add %product, %sum[] : memref<f32>
  }
  return
}

// A short stride is a load and a shuffle, and a long one a gather or a scatter.
// CHECK-LABEL: @strides
// CHECK:         vector.load %x[{{.*}} vector<7xf32>
// CHECK-NEXT:    vector.shuffle {{.*}} [0, 2, 4, 6]
// CHECK:         vector.gather %x[
// CHECK:         vector.scatter %y[
func.func @strides(%x: memref<64xf32>, %y: memref<64xf32>) {
  tile.for %i to 4 vector 4 {
    %near = tile.load %x[%i * 2] : memref<64xf32>
    %far = tile.load %x[%i * 16] : memref<64xf32>
    %sum = arith.addf %near, %far : f32
    tile.store %sum, %y[%i * 16] : memref<64xf32>
  }
  return
}

// All lanes are checked before any is read.
// CHECK-LABEL: @lookup
// CHECK:         vector.reduction <or>
// CHECK:         cf.assert {{.*}} "an index is out of range for 100 elements"
// CHECK:         vector.gather %table[
func.func @lookup(%ids: memref<8xi32>, %table: memref<100xf32>, %y: memref<8xf32>) {
  tile.for %i to 8 vector 8 {
    %id = tile.load %ids[%i] : memref<8xi32>
    %at = tile.checked_index %id in 100 : i32
    %v = tile.load %table[%at] : memref<100xf32>
    tile.store %v, %y[%i] : memref<8xf32>
  }
  return
}

// Threads share out whole vectors.
// CHECK-LABEL: @on_threads
// CHECK:         tile.for %i to 8 bind threads {
// CHECK:           vector.store {{.*}} vector<8xf32>
func.func @on_threads(%y: memref<64xf32>, %v: f32) {
  tile.for %i to 64 vector 8 bind threads {
    tile.store %v, %y[%i] : memref<64xf32>
  }
  return
}

// declines: vectorize-loops (it has no mark)
// CHECK-LABEL: @unmarked
// CHECK-NEXT:    tile.for %i to 64 {
// CHECK-NEXT:      tile.store
func.func @unmarked(%y: memref<64xf32>, %v: f32) {
  tile.for %i to 64 {
    tile.store %v, %y[%i] : memref<64xf32>
  }
  return
}

// CHECK-LABEL: @no_vector_form
// CHECK-NEXT:    tile.for %i to 64 {
// CHECK-NEXT:      memref.store
func.func @no_vector_form(%y: memref<64xf32>, %v: f32) {
  // expected-remark @+1 {{'i' runs in order: 'memref.store' has no vector form}}
  tile.for %i to 64 vector 8 {
    memref.store %v, %y[%i] : memref<64xf32>
  }
  return
}
