// Intrinsics that do what a function of the API does, on native types.
#pragma once

#include "../api/arithmetic.hpp"
#include "../api/comparisons.hpp"
#include "native.hpp"

// A pack is less specialised than the API's parameters. So where a call finds both functions, as
// with `max(a, b)` on aie::vector, it takes the API's.
#define TEGULA_INTRINSIC(NAME, API_NAME)                                                           \
  template <aie::detail::Register... V> auto NAME(const V &...operands) {                          \
    return aie::API_NAME(aie::detail::read(operands)...).to_native();                              \
  }
TEGULA_INTRINSIC(add, add)
TEGULA_INTRINSIC(sub, sub)
TEGULA_INTRINSIC(neg, neg)
TEGULA_INTRINSIC(abs, abs)
TEGULA_INTRINSIC(min, min)
TEGULA_INTRINSIC(max, max)
TEGULA_INTRINSIC(maxdiff, maxdiff)
TEGULA_INTRINSIC(band, bit_and)
TEGULA_INTRINSIC(bor, bit_or)
TEGULA_INTRINSIC(bxor, bit_xor)
TEGULA_INTRINSIC(bneg, bit_not)
TEGULA_INTRINSIC(concat, concat)
TEGULA_INTRINSIC(pack, pack)
TEGULA_INTRINSIC(unpack, unpack)
#undef TEGULA_INTRINSIC

namespace aie::detail {

template <unsigned N> auto to_word(const mask<N> &bits) {
  static_assert(N <= 64, "an intrinsic compares 64 lanes at most");
  if constexpr (N <= 32)
    return bits.to_uint32();
  else
    return bits.to_uint64();
}

} // namespace aie::detail

#define TEGULA_COMPARISON(NAME, API_NAME)                                                          \
  template <aie::detail::Register... V> auto NAME(const V &...operands) {                          \
    return aie::detail::to_word(aie::API_NAME(aie::detail::read(operands)...));                    \
  }
TEGULA_COMPARISON(lt, lt)
TEGULA_COMPARISON(le, le)
TEGULA_COMPARISON(gt, gt)
TEGULA_COMPARISON(ge, ge)
TEGULA_COMPARISON(eq, eq)
TEGULA_COMPARISON(ne, neq)
#undef TEGULA_COMPARISON

template <aie::detail::Register A, aie::detail::Register B>
auto sel(const A &a, const B &b, uint64_t takes_b) {
  auto bits = aie::mask<A::size()>::from_uint64(takes_b);
  return aie::select(aie::detail::read(a), aie::detail::read(b), bits).to_native();
}
