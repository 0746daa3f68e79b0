// What a C++ kernel can ask of the simulator. The AIE API's header is written on top of this.
//
// Each core is a process of its own. The compiler reports a kernel's plain loads and stores to it,
// so only vectors need the functions here.
#pragma once

#include <stddef.h>
#include <stdint.h>

// For a function that touches only its own values, such as a loop over lanes. Its accesses are not
// reported, which makes it several times as fast.
#define TEGULA_UNWATCHED __attribute__((no_sanitize("thread"), noinline))

namespace tegula::runtime {

// The elements of a vector, as far as they decide what an operation costs.
enum class Lane : uint8_t { i4, i8, i16, i32, i64, bf16, f32, bfp16 };

// A core's control registers. They are zero when a design is loaded, and last from call to call.
struct Modes {
  int rounding;
  int saturation;
};
extern Modes modes;

// Ends the run with a message, in the format of printf, at the kernel's line.
[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Moves a vector, checks the access, and counts it. An address in one of the design's buffers must
// be a multiple of `alignment`, which is 1 for the unaligned loads and stores.
void load(void *vector, const void *memory, size_t bytes, size_t alignment);
void store(void *memory, const void *vector, size_t bytes, size_t alignment);

// One r x s by s x t matrix product, with or without accumulation.
void count_matrix_product(Lane a, Lane b, unsigned r, unsigned s, unsigned t);
// The sums of such products leave the accumulators, as a vector of `kept_in`.
void count_matrix_result(Lane kept_in, unsigned lanes);
// Lane by lane, with or without accumulation. `lanes` counts the multiplications.
void count_product(Lane a, Lane b, unsigned lanes);
// Any other operation that is one instruction: a sum, a comparison, a shift.
void count_operation(Lane type, unsigned lanes);
// One that is not: a division, a root, an exponential.
void count_function(Lane type, unsigned lanes);
// One that only moves bits between lanes: a shuffle, a broadcast, the access to one lane.
void count_move(unsigned bits);

// These wait until the other end is ready. A cascade carries words of 64 bytes, and `bytes` is a
// multiple of that.
void put_cascade(const void *data, size_t bytes);
void get_cascade(void *data, size_t bytes);
void put_stream(uint32_t word, bool is_last);
uint32_t get_stream();

// `id` is as the core sees it: 0 to 15 are the locks of the tile to the south, then come west,
// north and its own.
void acquire_equal(unsigned id, int value);
void acquire_greater_equal(unsigned id, int value);
void release(unsigned id, int value);

} // namespace tegula::runtime
