// Conversions between fixed and floating point, and the functions that the hardware approximates.
#pragma once

#include "products.hpp"

namespace aie {
namespace detail {

// `function` gives the result for a lane, which is then rounded to nearest.
template <class T, Vector V> auto approximate(const V &values, auto function) {
  runtime::count_function(lane_kind<typename V::value_type>(), V::size());
  return map<vector<T, V::size()>>([=](float x) { return T(function(x)); }, read(values));
}

template <Floating T> T approximate(T value, auto function) {
  runtime::count_function(lane_kind<T>(), 1);
  return T(function(float(value)));
}

// The API refines a first guess from the bits, and narrows to T after each step. It does so for
// bfloat16, and for npu1's vectors of float. Otherwise the true value stands for the hardware's.
template <class X> concept IsRefined =
    OneOf<element_t<X>, bfloat16> || (Vector<X> && !is_npu2);

template <Floating T> float refined_inverse(float x) {
  uint32_t magic = OneOf<T, bfloat16> ? 0x7EB5'0000 : 0x7EB5'3567;
  float guess = __builtin_bit_cast(float, magic - __builtin_bit_cast(uint32_t, x));
  float error = narrow<T>(1.436142f - x * guess);
  float negated = narrow<T>(-float(narrow<T>(error * guess)) * float(T(1.9395974f)));
  return narrow<T>(-negated * float(narrow<T>(2 + negated * x)));
}

template <Floating T> float refined_inverse_root(float x) {
  constexpr float scale = 0.703952253f, offset = 2.38924456f;
  int32_t half = shift_and_round(__builtin_bit_cast(int32_t, x), 1, get_rounding());
  float guess = narrow<T>(__builtin_bit_cast(float, 0x5F1F'FFF9 - half));
  float scaled = narrow<T>(x * float(T(scale))), square = narrow<T>(guess * guess);
  return narrow<T>(guess * float(narrow<T>(scale * offset - scaled * square)));
}

// value * 2^shift, saturated.
template <Integer T> T to_integer(float value, int shift, rounding_mode mode) {
  return saturate<T>(round_to_integer(__builtin_ldexp(value, shift), mode),
                     saturation_mode::saturate);
}

} // namespace detail

template <class X>
  requires detail::Floating<X> || detail::FloatingVector<X>
auto inv(const X &operand) {
  using T = detail::element_t<X>;
  return detail::approximate<T>(operand, [](double x) {
    return detail::IsRefined<X> ? detail::refined_inverse<T>(x) : 1 / x;
  });
}

template <class X>
  requires detail::Floating<X> || detail::FloatingVector<X>
auto invsqrt(const X &operand) {
  using T = detail::element_t<X>;
  return detail::approximate<T>(operand, [](double x) {
    return detail::IsRefined<X> ? detail::refined_inverse_root<T>(x) : 1 / __builtin_sqrt(x);
  });
}

template <class X>
  requires detail::Floating<X> || detail::FloatingVector<X>
auto sqrt(const X &operand) {
  auto root = [](double x) { return __builtin_sqrt(x); };
  return detail::approximate<detail::element_t<X>>(operand, root);
}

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
