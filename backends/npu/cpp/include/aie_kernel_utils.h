// mlir-aie's hints on how to schedule a loop, for kernels built without a checkout of it.
#pragma once

#if __has_include_next(<aie_kernel_utils.h>)
#include_next <aie_kernel_utils.h>
#else
#define AIE_ALLOCATE(...)
#define AIE_KEEP_FREE_FOR_PIPELINING(...)
#define AIE_KEEP_SW_LOOP
#define AIE_LOOP_FLATTEN
#define AIE_LOOP_MAX_ITERATION_COUNT(...)
#define AIE_LOOP_MIN_ITERATION_COUNT(...)
#define AIE_LOOP_NO_UNROLL
#define AIE_LOOP_RANGE(...)
#define AIE_LOOP_UNROLL(...)
#define AIE_LOOP_UNROLL_FULL
#define AIE_MODULO_SCHEDULING_BUDGET_RATIO(...)
#define AIE_NO_HW_LOOP
#define AIE_NO_PREPARE_FOR_PIPELINING
#define AIE_PEEL_PIPELINED_LOOP(...)
#define AIE_PREPARE_FOR_PIPELINING
#define AIE_PREPARE_FOR_POSTPIPELINING
#define AIE_TRY_INITIATION_INTERVAL(...)
#endif
