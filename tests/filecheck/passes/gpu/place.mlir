// RUN: %refusals -p 'set-target{target=gpu},gpu-place' | filecheck %s

// fires: gpu-place
// CHECK: @plain{{.*}}tegula.device = "gpu"
func.func @plain(%x: memref<8xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 8 {
    tile.store %zero, %x[%i] : memref<8xf32>
  }
  return
}

// -----

// declines: gpu-place
// CHECK: @doubles(%x: memref<8xf64>) {
// expected-remark @below {{@doubles runs on the host: it computes in f64, which 'generic' lacks}}
func.func @doubles(%x: memref<8xf64>) {
  %zero = arith.constant 0.0 : f64
  tile.for %i to 8 {
    tile.store %zero, %x[%i] : memref<8xf64>
  }
  return
}

// -----

// CHECK: @threaded(%x: memref<8xf32>) {
// expected-remark @below {{@threaded runs on the host: it has a schedule for the host}}
func.func @threaded(%x: memref<8xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 8 bind threads {
    tile.store %zero, %x[%i] : memref<8xf32>
  }
  return
}
