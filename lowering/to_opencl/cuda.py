"""The prelude that makes a program of OpenCL C one of CUDA C."""

_PRELUDE = """\
// CUDA C. Compile it with --fmad=false, since only the calls of fma may be fused.
// These warn of constants that wrap, OpenCL's pragmas, unused names, and __local in a cast.
#pragma nv_diag_suppress 39  // A float may be divided by 0.
#pragma nv_diag_suppress 68, 161, 177, 550, 1835

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
static_assert(sizeof(long) == 8, "OpenCL's long has 64 bits");

#define __kernel extern "C" __global__
#define reqd_work_group_size(x, y, z) launch_bounds(x)
#define __global
#define __local __shared__
#define restrict __restrict__
#define inline __device__ inline

#define get_group_id(axis) blockIdx.x
#define get_local_id(axis) threadIdx.x
#define barrier(fences) __syncthreads()
#define atomic_cmpxchg atomicCAS

#define as_float(x) __uint_as_float(x)
#define as_uint(x) __float_as_uint(x)
#define as_double(x) __longlong_as_double(x)
#define as_ulong(x) ((ulong)__double_as_longlong(x))
#define convert_int(x) ((int)(x))
#define convert_uint(x) ((uint)(x))
#define convert_long(x) ((long)(x))
#define convert_ulong(x) ((ulong)(x))
#ifndef INFINITY
#define INFINITY as_float(0x7f800000)
#endif

inline long mul_hi(long a, long b) { return __mul64hi(a, b); }
inline ulong mul_hi(ulong a, ulong b) { return __umul64hi(a, b); }

#define half ushort
inline float vload_half(int at, const half *bits) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits[at]));
    return x;
}
inline void vstore_half_rte(float x, int at, half *bits) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits[at]) : "f"(x));
}
"""


def cuda_source(opencl_source: str) -> str:
    """Its functions have the same names and parameters."""
    return f"{_PRELUDE}\n{opencl_source}"
