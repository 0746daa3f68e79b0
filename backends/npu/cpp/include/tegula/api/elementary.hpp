// Conversions between fixed and floating point, and the functions that the hardware approximates.
#pragma once

#include "products.hpp"

namespace aie {
namespace detail {

// The hardware's bits are not documented. This is the true value, rounded to nearest.
template <class T, Vector V> auto approximate(const V &values, double (*function)(double)) {
  runtime::count_function(lane_kind<typename V::value_type>(), V::size());
  return map<vector<T, V::size()>>([=](float x) { return T(function(x)); }, read(values));
}

template <Floating T> T approximate(T value, double (*function)(double)) {
  runtime::count_function(lane_kind<T>(), 1);
  return T(function(value));
}

// value * 2^shift, saturated.
template <Integer T> T to_integer(float value, int shift, rounding_mode mode) {
  return saturate<T>(round_to_integer(__builtin_ldexp(value, shift), mode),
                     saturation_mode::saturate);
}

} // namespace detail

#define TEGULA_FUNCTION(NAME, VALUE)                                                               \
  template <detail::Floating T> T NAME(T value) {                                                  \
    return detail::approximate(value, [](double x) { return VALUE; });                             \
  }                                                                                                \
  template <detail::FloatingVector V> auto NAME(const V &values) {                                 \
    return detail::approximate<typename V::value_type>(values, [](double x) { return VALUE; });    \
  }
TEGULA_FUNCTION(inv, 1 / x)
TEGULA_FUNCTION(sqrt, __builtin_sqrt(x))
TEGULA_FUNCTION(invsqrt, 1 / __builtin_sqrt(x))
#undef TEGULA_FUNCTION

template <class T = bfloat16, unsigned N> vector<T, N> tanh(const vector<float, N> &values) {
  static_assert(detail::is_npu2 && detail::OneOf<T, bfloat16>,
                "aie::tanh needs npu2, and gives bfloat16");
  return detail::approximate<T>(values, [](double x) { return __builtin_tanh(x); });
}

template <class T = bfloat16, unsigned N> vector<T, N> exp2(const vector<float, N> &values) {
  static_assert(detail::is_npu2 && detail::OneOf<T, bfloat16>,
                "aie::exp2 needs npu2, and gives bfloat16");
  return detail::approximate<T>(values, [](double x) { return __builtin_exp2(x); });
}

template <detail::FloatingVector A, detail::Factors<A> B> auto div(const A &a, const B &b) {
  return aie::mul(a, aie::inv(b));
}

inline float div(float a, float b) { return a * aie::inv(b); }

// From bfloat16 to int32 or int16 there is an instruction, which floors. The rest is emulated.
template <detail::Integer T = int32, detail::FloatingVector V>
auto to_fixed(const V &values, int shift = 0) {
  constexpr bool is_native =
      detail::OneOf<typename V::value_type, bfloat16> && detail::OneOf<T, int16, int32>;
  detail::count_operation<V>();
  auto lane = [=](float x) {
    if constexpr (is_native)
      return T(detail::to_integer<int32>(x, shift, rounding_mode::floor));
    else
      return detail::to_integer<T>(x, shift, rounding_mode::symmetric_zero);
  };
  return detail::map<vector<T, V::size()>>(lane, detail::read(values));
}

template <detail::Signed T = int32> T to_fixed(float value, int shift = 0) {
  detail::runtime::count_function(detail::runtime::Lane::f32, 1);
  return detail::to_integer<T>(value, shift, rounding_mode::symmetric_zero);
}

template <detail::Floating T = float, class V>
  requires detail::IntegerVector<V> ||
           detail::OneOf<typename V::accum_type, accum<acc32, V::size()>>
auto to_float(const V &values, int shift = 0) {
  detail::count_operation<V>();
  auto lane = [=](auto x) { return detail::narrow<T>(__builtin_ldexp(int64_t(x), -shift)); };
  return detail::map<vector<T, V::size()>>(lane, detail::read(values));
}

template <detail::Floating T = float> T to_float(int value, int shift = 0) {
  detail::runtime::count_function(detail::runtime::Lane::f32, 1);
  return detail::narrow<T>(__builtin_ldexp(value, -shift));
}

} // namespace aie
