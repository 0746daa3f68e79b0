// Unrolled loops and printing.
#pragma once

#include "aie.hpp"

namespace aie {

// Calls `body` for each index, which it may take as a constant or not at all.
template <class T, T Start, T End, T Step = 1> void unroll_for(auto &&body) {
  if constexpr (Step > 0 ? Start < End : Start > End) {
    if constexpr (std::is_invocable_v<decltype(body), std::integral_constant<T, Start>>)
      body(std::integral_constant<T, Start>());
    else
      body();
    unroll_for<T, Start + Step, End, Step>(body);
  }
}

template <unsigned Times> void unroll_times(auto &&body) { unroll_for<unsigned, 0, Times>(body); }

template <unsigned Rows, unsigned Columns> void unroll_times_2d(auto &&body) {
  unroll_times<Rows>([&](auto y) { unroll_times<Columns>([&](auto x) { body(y, x); }); });
}

struct LoopOptions {
  unsigned peel_front = 0, peel_back = 0;
  int preamble_offset = 0;
};

template <unsigned Least, LoopOptions = LoopOptions{}>
void pipelined_loop(unsigned count, auto &&body) {
  if (count < Least)
    detail::runtime::fail("a pipelined loop of at least %u iterations has %u", Least, count);
  for (unsigned i = 0; i < count; ++i)
    body(i);
}

template <class V>
  requires Vector<V> || Accum<V>
void print(const V &values, bool ends_line = false, const char *prefix = nullptr) {
  printf("%s", prefix ? prefix : "");
  for (auto lane : detail::read(values).lanes) {
    if constexpr (detail::Floating<decltype(lane)>)
      printf("%f ", double(lane));
    else
      printf("%lld ", static_cast<long long>(lane));
  }
  printf("%s", ends_line ? "\n" : "");
}

} // namespace aie
