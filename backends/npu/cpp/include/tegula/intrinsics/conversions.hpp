// Intrinsics between vectors and accumulators: upshift (UPS) and shift-round-saturate (SRS).
#pragma once

#include "../api/bfp16.hpp"
#include "../api/elementary.hpp"
#include "native.hpp"

namespace aie::detail {

// `is_signed` overrides the sign of the vector's type.
template <class Tag, class V>
auto upshifted(const V &operand, int shift, bool is_signed = Signed<element_t<V>>) {
  accum<Tag, V::size()> sums;
  if constexpr (Floating<element_t<V>>)
    sums.from_vector(read(operand));
  else
    sums.from_vector_sign(read(operand), is_signed, shift);
  return sums.to_native();
}

template <Integer T, class V>
auto narrowed(const V &operand, int shift, bool is_signed = Signed<T>) {
  return read(operand).template to_vector_sign<T>(is_signed, shift).to_native();
}

} // namespace aie::detail

#define TEGULA_UPS(TAG, N)                                                                         \
  template <class R = v##N##TAG>                                                                   \
  R ups_to_v##N##TAG(const auto &values, int shift = 0, auto... is_signed) {                       \
    return aie::detail::upshifted<TAG>(values, shift, is_signed...);                               \
  }
TEGULA_NATIVE_ACCUMULATORS(TEGULA_UPS)
#undef TEGULA_UPS

#define TEGULA_SRS(T, N)                                                                           \
  template <class R = v##N##T> R srs_to_v##N##T(const auto &sums, int shift, auto... is_signed) {  \
    return aie::detail::narrowed<typename R::value_type>(sums, shift, is_signed...);               \
  }
TEGULA_NATIVE_VECTORS(TEGULA_SRS)
#undef TEGULA_SRS

// The earlier names. A short upshift gives acc32 and a long one acc64.
auto sups(const auto &values, int shift, auto... is_signed) {
  return aie::detail::upshifted<acc32>(values, shift, is_signed...);
}

auto lups(const auto &values, int shift, auto... is_signed) {
  return aie::detail::upshifted<acc64>(values, shift, is_signed...);
}

// A short SRS keeps a quarter of the accumulator's width, and a long one half.
#define TEGULA_SRS(NAME, DIVISOR, IS_SIGNED)                                                       \
  template <aie::detail::Register V> auto NAME(const V &sums, int shift, auto... is_signed) {      \
    constexpr unsigned bits = aie::detail::type_bits_v<typename V::value_type> / DIVISOR;          \
    return aie::detail::narrowed<aie::detail::integer_t<bits, IS_SIGNED>>(sums, shift,             \
                                                                          is_signed...);           \
  }
TEGULA_SRS(ssrs, 4, true)
TEGULA_SRS(ussrs, 4, false)
TEGULA_SRS(lsrs, 2, true)
TEGULA_SRS(ulsrs, 2, false)
#undef TEGULA_SRS

template <aie::detail::Register V> auto ups(const V &values) {
  return aie::detail::upshifted<accfloat>(values, 0);
}

template <class R = v16bfloat16> R to_v16bfloat16(const auto &sums) {
  return aie::to_vector<bfloat16>(aie::detail::read(sums));
}

template <class R = v32bfloat16> R to_v32bfloat16(const auto &sums) {
  return to_v16bfloat16<R>(sums);
}

template <class R = v16int32> R bfloat16_to_int(const auto &operand, int shift) {
  aie::vector<bfloat16, R::size()> values = operand;
  return aie::to_fixed<int32>(values, shift);
}

#if __AIE_ARCH__ == 21
using v64bfp16ebs8 = aie::block_vector<bfp16ebs8, 64>;

template <class R = v64bfp16ebs8> R to_v64bfp16ebs8(const auto &sums) {
  return R::from_accum(sums);
}
#endif
