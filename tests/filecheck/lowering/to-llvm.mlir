// RUN: tegula-opt %s --emit llvm --cpu x86-64-v3-linux | filecheck %s

// The loop has two copies of its body. A sum is in order unless its flags allow any.
// CHECK:       target triple = "x86_64-unknown-linux-gnu"
// CHECK-LABEL: define i64 @kernel.0.sum(ptr %arguments, ptr %workers)
// CHECK:         phi i64
// CHECK-COUNT-2: call <8 x float> @llvm.fmuladd.v8f32
// CHECK-NOT:     fmuladd
// CHECK:         icmp slt i64 %{{.*}}, 4
// CHECK:         call float @llvm.vector.reduce.fadd.v8f32
// CHECK:         call reassoc float @llvm.vector.reduce.fadd.v8f32
// CHECK:         ret i64 0
func.func @sum(%x: memref<64xf32>, %y: memref<f32>) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %zeros = arith.constant dense<0.0> : vector<8xf32>
  %lanes = scf.for %i = %c0 to %c64 step %c8 iter_args(%partial = %zeros) -> (vector<8xf32>) {
    %v = vector.load %x[%i] : memref<64xf32>, vector<8xf32>
    %next = vector.fma %v, %v, %partial : vector<8xf32>
    scf.yield %next : vector<8xf32>
  } {tile.unroll = 2}
  %sum = vector.reduction <add>, %lanes : vector<8xf32> into f32
  %twice = vector.reduction <add>, %lanes, %sum fastmath<reassoc> : vector<8xf32> into f32
  memref.store %twice, %y[] : memref<f32>
  return
}

// A failed assertion returns its number.
// CHECK-LABEL: define i64 @kernel.1.masks(
// CHECK:         icmp ult i64 %{{.*}}, 64
// CHECK:         ret i64
// CHECK:         %[[MASK:.*]] = icmp slt <4 x i64> <i64 0, i64 1, i64 2, i64 3>
// CHECK:         @llvm.masked.gather.v4f32.v4p0({{.*}}, <4 x i1> %[[MASK]],
// CHECK:         shufflevector {{.*}} <i32 3, i32 2, i32 1, i32 0>
// CHECK:         @llvm.masked.store.v4f32.p0({{.*}}, <4 x i1> %[[MASK]])
func.func @masks(%x: memref<64xf32>, %y: memref<64xf32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %is_inside = arith.cmpi ult, %n, %c64 : index
  cf.assert %is_inside, "too long"
  %mask = vector.create_mask %n : vector<4xi1>
  %zeros = arith.constant dense<0.0> : vector<4xf32>
  %offsets = arith.constant dense<[0, 16, 32, 48]> : vector<4xi32>
  %v = vector.gather %x[%c0] [%offsets], %mask, %zeros : memref<64xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %reversed = vector.shuffle %v, %v [3, 2, 1, 0] : vector<4xf32>, vector<4xf32>
  vector.maskedstore %y[%c0], %mask, %reversed : memref<64xf32>, vector<4xi1>, vector<4xf32>
  return
}

// The body becomes a function of a range of iterations, which the thread pool calls.
// CHECK:       define internal i64 @[[BODY:.*]](ptr %context, i64 %begin, i64 %end)
// CHECK:         store float
// CHECK:       define i64 @kernel.2.threads(
// CHECK:         call i64 @tegula.parallel(ptr %workers, ptr @[[BODY]], ptr %{{.*}}, i64 64)
func.func @threads(%y: memref<64xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  scf.parallel (%i) = (%c0) to (%c64) step (%c1) {
    memref.store %v, %y[%i] : memref<64xf32>
    scf.reduce
  }
  return
}
