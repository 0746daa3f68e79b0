// One kernel for tests/npu/test_cpp_kernels.py, which does whatever its `deed` names.
#include <aie_api/aie.hpp>
#include <algorithm>
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum Deed {
  ADD, COUNT, PRINT, ROUND_UP, HALVE, PUT, GET, SEND, RECEIVE, WRITE_EVEN, WRITE_ODD, ACCUMULATE,
  GIVE, TAKE, READ_PAST, READ_FAR, WRITE_PAST, WRITE_BEFORE, WRITE_FAR, COPY_PAST, FILL_PAST,
  PRINT_PAST, VECTOR_PAST, MISALIGNED, KEEP, USE_KEPT, OWN_ARRAY, OWN_POINTER, NULL_POINTER, ABORT, ASSERT,
  DIVIDE, EXIT, RECURSE, SPIN, UNDEFINED, MULTIPLY, TABLE_READ, TABLE_WRITE, TABLE_MISALIGNED,
  SMASH_STACK, FLOATS, HALVES, LOOP, QUOTIENTS, SHUFFLES,
};

void elsewhere(int32_t *);
static int32_t *kept, calls;
static volatile int zero;
alignas(64) static const int32_t primes[16] = {2, 3, 5, 7};
alignas(64) static int32_t history[32];

static int recurse(int depth) {
  volatile int frame[256] = {depth};
  return depth < 0 ? 0 : recurse(depth + 1) + frame[zero];
}

__attribute__((noinline)) static void smash(const int32_t *in) {
  alignas(64) int32_t few[16];
  for (int i = 0; i < 64; i += 16)
    aie::store_v(few + i + zero, aie::load_v<16>(in));
}

template <class T> static T repeated(T value, auto step) {
  for (int i = 0; i < 1000 + zero; ++i)
    value = step(value);
  return value;
}

extern "C" void probe(int32_t *in, int32_t *out, int32_t deed) {
  int own[4] = {};
  switch (deed) {
  case ADD:
    for (int i = 0; i < 64; i += 16)
      aie::store_v(out + i, aie::add(aie::load_v<16>(in + i), OFFSET));
    break;
  case COUNT:
    std::fill_n(out, 64, in[0] + ++calls);
    break;
  case PRINT:
    printf("first is %d", in[0]);
    break;
  case ROUND_UP:
    aie::set_rounding(aie::rounding_mode::ceil);
    break;
  case HALVE:
    for (int i = 0; i < 64; i += 16)
      aie::store_v(out + i, aie::mul(aie::load_v<16>(in + i), 1).to_vector<int32_t>(1));
    break;
  case PUT: // Twice what a cascade holds.
    for (int i = 0; i < 128; i += 16)
      put_mcd(aie::load_v<16>(in + i % 64));
    break;
  case GET:
    for (int i = 0; i < 128; i += 16)
      aie::store_v(out + i % 64, aie::vector<int32_t, 16>(get_scd_v16int32()));
    break;
  case SEND:
    for (int i = 0; i < 64; ++i)
      put_ms(in[i]);
    break;
  case RECEIVE:
    for (int i = 0; i < 64; ++i)
      out[i] = get_ss_int();
    break;
  case WRITE_EVEN:
  case WRITE_ODD:
    for (int i = deed == WRITE_ODD; i < 64; i += 2)
      out[i] = in[i];
    break;
  case ACCUMULATE:
    for (int i = 0; i < 64; ++i)
      out[i] += in[i];
    break;
  case GIVE:
    memcpy(out, in, 256);
    release(48 + 9, 1);
    break;
  case TAKE:
    acquire_greater_equal(32 + 9, 1);
    std::copy_n(in, 64, out);
    break;
  case READ_PAST: out[0] = in[64]; break;
  case READ_FAR: out[0] = in[64], out[1] = in[1000]; break;
  case WRITE_PAST: out[64] = 1; break;
  case WRITE_BEFORE: out[-1] = 1; break;
  case WRITE_FAR: out[500000000] = 1; break;
  case COPY_PAST: std::copy_n(in, 4, out + 61); break;
  case FILL_PAST: memset(out + 60, 0, 20); break;
  case PRINT_PAST: sprintf((char *)(out + 63), "%d", 1000000 + zero); break;
  case VECTOR_PAST: aie::store_v(out + 64, aie::zeros<int32_t, 16>()); break;
  case MISALIGNED: aie::store_v(out, aie::load_v<16>(in + 1)); break;
  case KEEP: kept = in; break;
  case USE_KEPT: out[0] = *kept; break;
  case OWN_ARRAY: out[0] = own[4 + zero]; break;
  case OWN_POINTER: (&calls)[1 + zero] = 1; break;
  case NULL_POINTER: *kept = 1; break;
  case ABORT: abort();
  case ASSERT: assert(in == out); break;
  case DIVIDE: out[0] = in[0] / zero; break;
  case EXIT: exit(7);
  case RECURSE: out[0] = recurse(0); break;
  case SPIN: while (!zero) {} break;
  case UNDEFINED: elsewhere(out); break;
  case TABLE_READ: aie::store_v(out, aie::load_v<16>(primes + 16)); break;
  case TABLE_WRITE: memcpy(history + zero, in, 256); break;
  case TABLE_MISALIGNED: aie::store_v(history + 1, aie::load_v<16>(in)); break;
  case SMASH_STACK: smash(in); break;
  case FLOATS: out[0] = repeated<float>(in[0], [](float x) { return x * 0.9f + 1; }); break;
  case HALVES: out[0] = repeated<bfloat16>(in[0], [](bfloat16 x) { return x + 1; }); break;
  case LOOP: out[0] = repeated(in[0], [](int x) { return x ^ x >> 1; }); break;
  case QUOTIENTS: out[0] = repeated(in[0], [n = in[1]](int x) { return x / n + 999; }); break;
  case SHUFFLES: repeated(aie::zeros<float, 32>(), [](auto v) { return aie::reverse(v); }); break;
  case MULTIPLY: {
    aie::mmul<4, 8, 8, int8_t, int8_t> sums;
    for (int i = 0; i < 1000; ++i)
      sums.mac(aie::load_v<32>((int8_t *)in), aie::load_v<64>((int8_t *)in));
    aie::store_v(out, sums.to_vector<int32_t>());
  }
  }
}
