// Counts of what a kernel does, from which cycles.py estimates its time.
#pragma once

#include <tegula/runtime.hpp>
#include <utility>

// assembly.py calls these between any two instructions, so they keep all registers and flags.
#ifdef __x86_64__
#define TEGULA_COUNTER_CODE(name)                                                                  \
  asm(".pushsection .text\n.globl tegula_count_" #name "\n"                                        \
      ".type tegula_count_" #name ", @function\ntegula_count_" #name ":\n.cfi_startproc\n"         \
      "pushq %rax\n.cfi_adjust_cfa_offset 8\n"                                                     \
      "movq tegula_" #name "s(%rip), %rax\nleaq 1(%rax), %rax\n"                                   \
      "movq %rax, tegula_" #name "s(%rip)\n"                                                       \
      "popq %rax\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n.popsection");
#else
#define TEGULA_COUNTER_CODE(name)
#endif
#define TEGULA_COUNTER(name)                                                                       \
  __attribute__((used, visibility("hidden"))) uint64_t tegula_##name##s;                           \
  TEGULA_COUNTER_CODE(name)
TEGULA_COUNTER(iteration)
TEGULA_COUNTER(integer_product)
TEGULA_COUNTER(integer_division)
TEGULA_COUNTER(float_operation)
TEGULA_COUNTER(float_function)

namespace tegula::host {

using runtime::Lane;

// As in cycles.py.
enum class Work : uint64_t {
  loads = 1, stores, matrix_product, matrix_result, product, operation, function,
  iterations, integer_products, integer_divisions, move,
};

struct Count {
  uint64_t key, amount;
};

constexpr uint64_t key_of(Work work, Lane a = {}, Lane b = {}, uint64_t size = 0) {
  return uint64_t(work) << 56 | uint64_t(a) << 52 | uint64_t(b) << 48 | size;
}

constexpr size_t most_kinds = 1024;
inline Count counts[most_kinds]; // A hash table.
inline uint64_t load_count, store_count;

inline void count(uint64_t key, uint64_t amount = 1) {
  for (size_t n = 0, first = key * 0x9E3779B97F4A7C15 >> 32; n < most_kinds; ++n) {
    Count &slot = counts[(first + n) % most_kinds];
    if (slot.key == key || !slot.key) {
      slot = {key, slot.amount + amount};
      return;
    }
  }
  runtime::fail("it has more than %zu kinds of vector operations", most_kinds);
}

constexpr size_t most_counts = most_kinds + 7;

// Moves the counts to `to`, and returns their end there.
inline Count *take_counts(Count *to) {
  auto take = [&](uint64_t key, uint64_t &amount) {
    if (amount)
      *to++ = {key, std::exchange(amount, 0)};
  };
  take(key_of(Work::loads), load_count);
  take(key_of(Work::stores), store_count);
  take(key_of(Work::iterations), tegula_iterations);
  take(key_of(Work::integer_products), tegula_integer_products);
  take(key_of(Work::integer_divisions), tegula_integer_divisions);
  take(key_of(Work::operation, Lane::f32, Lane::f32, 1), tegula_float_operations);
  take(key_of(Work::function, Lane::f32, Lane::f32, 1), tegula_float_functions);
  for (Count &slot : counts)
    take(slot.key, slot.amount);
  return to;
}

} // namespace tegula::host
