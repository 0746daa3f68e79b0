// RUN: tegula-opt %s --emit opencl | filecheck %s
// RUN: tegula-opt %s --emit cuda | filecheck %s --check-prefixes=CUDA,CHECK

// CUDA:        #define __kernel extern "C" __global__
// CHECK:       #pragma OPENCL FP_CONTRACT OFF
// CHECK:       // mul, add
// CHECK-NEXT:  __kernel __attribute__((reqd_work_group_size(64, 1, 1)))
// CHECK-NEXT:  void rows_K0(
// CHECK-NEXT:      __global const uchar *restrict x_memory, long x_offset,
// CHECK-NEXT:      __global const uchar *aliased_memory, long aliased_offset,
// CHECK-NEXT:      __global uchar *out_memory, long out_offset,
// CHECK-NEXT:      long n_size,
// CHECK-NEXT:      __global uchar *status_memory, long status_offset
// CHECK-NEXT:  ) {
// CHECK-NEXT:      __local float shared[256] __attribute__((aligned(16)));

// An index has 32 bits where its range allows, and divides without a sign where it has none.
// CHECK:           const int row = thread / 16u;
// CHECK-NEXT:      const int column = (int)(thread % 16u) * 4;
// CHECK-NEXT:      const long start = group * 64L + column;

// An access is as wide as its alignment is proved to be, which a stride of `n` spoils.
// CHECK-NEXT:      const float4 [[V:.*]] = *(__global const float4 *)&x[start];
// CHECK-COUNT-2:   const float2 {{.*}} = *(__global const float2 *)&aliased[start
// CHECK:           {{.*}}.x = fma([[V]].x, {{.*}}.x, -0.1f);
// CHECK:           *(__local float4 *)&shared[{{.*}}] =
// CHECK-NEXT:      barrier(
// CHECK-NEXT:      #pragma unroll 2
// CHECK-NEXT:      for (int k = 0; k < n; ++k) {
// CHECK:               const float4 {{.*}} = *(__local const float4 *)&shared[column];
// CHECK-COUNT-4:       out[{{.*}}] =
!shared = memref<4x64xf32, #gpu.address_space<workgroup>>
func.func @rows(
    %x: memref<?xf32> {tegula.sizes = "64 * n", tegula.alignment = 64, tegula.noalias},
    %aliased: memref<?xf32> {tegula.sizes = "64 * n", tegula.alignment = 8},
    %out: memref<?xf32> {tegula.sizes = "64 * n * n", tegula.alignment = 64, tegula.noalias},
    %n: index {tegula.size = "n"}
) attributes {task.operators = "mul add", tegula.device = "gpu", tile.mapped} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %shift = arith.constant dense<-0.1> : vector<4xf32>
  gpu.launch blocks(%group, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
      threads(%thread, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) workgroup(%shared : !shared) {
    %row = arith.floordivsi %thread, %c16 : index
    %0 = arith.remsi %thread, %c16 : index
    %column = arith.muli %0, %c4 : index
    %1 = arith.muli %group, %c64 : index
    %start = arith.addi %1, %column : index
    %2 = vector.load %x[%start] : memref<?xf32>, vector<4xf32>
    %3 = vector.load %aliased[%start] : memref<?xf32>, vector<4xf32>
    %4 = vector.fma %2, %3, %shift : vector<4xf32>
    vector.store %4, %shared[%row, %column] : !shared, vector<4xf32>
    gpu.barrier
    scf.for %k = %c0 to %n step %c1 {
      %5 = vector.load %shared[%c0, %column] : !shared, vector<4xf32>
      %6 = arith.muli %k, %n : index
      %7 = arith.muli %6, %row : index
      vector.store %5, %out[%7] : memref<?xf32>, vector<4xf32>
    } {tile.unroll = 2}
    gpu.terminator
  } {tegula.groups = "n"}
  return
}
