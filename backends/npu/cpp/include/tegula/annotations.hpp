// Hints to the AIE compilers on placement and scheduling. None of them changes a result.
#pragma once

#if __AIE_ARCH__ == 20
#define __AIE2__ 1
#define AIE_API_ML_VERSION 200
#elif __AIE_ARCH__ == 21
#define __AIE2P__ 1
#define AIE_API_ML_VERSION 210
#else
#error "__AIE_ARCH__ must be 20 (npu1) or 21 (npu2)"
#endif

static_assert(sizeof(int) == 4, "kernels need an int of 32 bits");

#define restrict __restrict

#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d
#define __aie_inline __attribute__((always_inline))
#define __aie_noinline __attribute__((noinline))
#define __aie_register(...)
#define __builtin_aie2p_sched_barrier()
#define __builtin_aiev2_sched_barrier()

enum class aie_dm_resource { none, a, b, c, d, ab, ac, ad, bc, bd, cd, stack };

#define chess_flatten_loop
#define chess_keep_sw_loop
#define chess_loop_count(...)
#define chess_loop_range(...)
#define chess_memory_fence()
#define chess_modulo_scheduling_budget_ratio(...)
#define chess_no_hw_loop
#define chess_no_unroll
#define chess_peel_pipelined_loop(...)
#define chess_prepare_for_pipelining
#define chess_require_pipelining(...)
#define chess_separator()
#define chess_separator_scheduler(...)
#define chess_separator_scheduler_local()
#define chess_unroll_loop(...)
#define chess_unroll_loop_preamble
#define chess_copy(...) (__VA_ARGS__)
#define chess_dont_warn_dead(...)
#define chess_report(...)

namespace tegula {

// `chess_storage(TM : address)` is more than a hint: it puts a variable on the tile's registers.
constexpr bool is_in_registers(const char *place) { return place[0] == 'T' && place[1] == 'M'; }

template <bool IsInRegisters> constexpr int checked_storage() {
  static_assert(!IsInRegisters, "chess_storage(TM), the processor bus, is not modelled for C++ "
                                "kernels; give a Python stand-in with a `registers` parameter");
  return 0;
}

} // namespace tegula

// Both compilers evaluate this attribute's arguments, and do nothing else with it.
#define chess_storage(...)                                                                         \
  __attribute__((annotate("", tegula::checked_storage<tegula::is_in_registers(#__VA_ARGS__)>())))

#ifdef __clang__
// Kernels write `x.template f(y)`, which the AIE compilers accept, and clang since 19 does not.
#if __has_warning("-Wmissing-template-arg-list-after-template-kw")
#pragma clang diagnostic ignored "-Wmissing-template-arg-list-after-template-kw"
#endif

// Peano adds these to `#pragma clang loop`, where the host's clang refuses what it does not know.
#define min_iteration_count(...) vectorize(disable)
#define max_iteration_count(...) interleave(disable)
#else
#define __builtin_assume(...) ((void)0)
#endif
