// RUN: %refusals -p cpu,advise --skip tile-to-vector --cpu x86-64-v3 | filecheck %s
// RUN: tegula-opt %s --split-input-file | tegula-opt --split-input-file --print-op-generic | tegula-opt --split-input-file | filecheck %s --check-prefix TEXT

// A schedule names an operator's loops, so it survives fusion.
// fires: apply-schedules, advise
// TEXT:      tile.schedule "matmul" {
// TEXT-NEXT:   tile.step tile(loops = ["j"], sizes = [8], tail = "peel")
// CHECK-NOT: tile.schedule
// CHECK:     @matmul_exp
// CHECK:       tile.for %j.1 to 8 vector 8
// CHECK:       math.exp
tile.schedule "matmul" {
  tile.step tile(loops = ["j"], sizes = [8], tail = "peel")
  tile.step vectorize(loop = "j.1")
}
func.func @main(%a: tensor<4x8xf32>, %b: tensor<8x16xf32>) -> tensor<4x16xf32> {
  // expected-remark @below {{an iteration of 'j.0' touches 0.3 KB, a tile that fits L1's 32.0 KB}}
  %c = ccuo.matmul %a, %b : (tensor<4x8xf32>, tensor<8x16xf32>) -> tensor<4x16xf32>
  %y = ccuo.exp %c : tensor<4x16xf32>
  return %y : tensor<4x16xf32>
}

// -----

// declines: apply-schedules
tile.schedule "shift" {
  tile.step vectorize(loop = "i", width = 2)
  // expected-error @below {{cannot vectorize 'i': the store to %x[i + 2] and then the load from %x[i] reach the same element (distance 2 in 'i'), within a vector of 4}}
  tile.step vectorize(loop = "i", width = 4)
}
func.func @shift(%x: memref<10xf32>) {
  tile.for %i to 8 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %x[%i + 2] : memref<10xf32>
  }
  return
}

// -----

tile.schedule "nothing" {
  // expected-error @below {{unknown option of 'unroll' 'factr'; did you mean 'factor'?}}
  tile.step unroll(loop = "i", factr = 2)
}
func.func @nothing() {
  return
}

// -----

func.func @by_hand(%x: memref<10xf32>, %live: memref<i1>) {
  %mask = tile.load %live[] : memref<i1>
  // expected-remark @below {{'i' runs in order, and not on vectors: the store to %x[i + 2]}}
  tile.for %i to 8 vector 4 {
    // TEXT: tile.load %x[%i] if %mask : memref<10xf32>
    %v = tile.load %x[%i] if %mask : memref<10xf32>
    tile.store %v, %x[%i + 2] : memref<10xf32>
  }
  return
}

// -----

// declines: advise (a contiguous loop gets no remark)
// CHECK-LABEL: @contiguous
func.func @contiguous(%x: memref<64xf32>, %y: memref<64xf32>) {
  tile.for %i to 64 vector 8 {
    %v = tile.load %x[%i] : memref<64xf32>
    tile.store %v, %y[%i] : memref<64xf32>
  }
  return
}

// -----

// expected-remark @below {{this kernel has been lowered; ask before 'tile-to-vector'}}
func.func @lowered(%x: memref<f32>, %y: memref<f32>) {
  %v = memref.load %x[] : memref<f32>
  memref.store %v, %y[] : memref<f32>
  return
}
