// Sums, signs, bit operations and shifts. Integers wrap unless a name says otherwise.
#pragma once

#include "operands.hpp"

namespace aie {
namespace detail {

template <class A, class B> concept AccumOperands =
    Accum<A> && (std::is_same_v<A, B> || (Element<element_t<B>> && !Native<B> &&
                                          Floating<element_t<B>> == A::is_floating_point() &&
                                          (Scalar<B> || B::size() == A::size())));

// Nibbles are computed as bytes and then packed, which follows the saturation mode.
template <class T> auto as_packed(auto function) {
  if constexpr (type_bits_v<T> == 4)
    return [=, mode = get_saturation()](auto... x) {
      return saturate<T>(integer_t<8, Signed<T>>(function(x...)), mode);
    };
  else
    return function;
}

} // namespace detail

#define TEGULA_SUM(NAME, OP)                                                                       \
  template <class A, detail::Operands<A> B> auto NAME(const A &a, const B &b) {                    \
    auto sum = [](auto x, auto y) { return x OP y; };                                              \
    return detail::combine(a, b, detail::as_packed<detail::element_t<A>>(sum));                    \
  }                                                                                                \
  template <class A, class B>                                                                      \
    requires detail::AccumOperands<A, B>                                                           \
  A NAME(const A &a, const B &b) {                                                                 \
    return detail::compute<A>([](auto x, auto y) { return x OP y; }, a, b);                        \
  }                                                                                                \
  template <detail::Floating T> T NAME(T a, T b) { return a OP b; }                                \
  template <class A, detail::IntegerOperands<A> B>                                                 \
  auto saturating_##NAME(const A &a, const B &b) {                                                 \
    return detail::combine(a, b, [mode = get_saturation()](int64_t x, int64_t y) {                 \
      return detail::saturate<detail::element_t<A>>(x OP y, mode);                                 \
    });                                                                                            \
  }
TEGULA_SUM(add, +)
TEGULA_SUM(sub, -)
#undef TEGULA_SUM

template <class V>
  requires Vector<V> || Accum<V>
auto neg(const V &values) {
  auto negated = detail::as_packed<typename V::value_type>([](auto x) { return -x; });
  return detail::compute<detail::read_t<V>>(negated, values);
}

template <detail::Element T> T neg(T value) { return T(-value); }

template <detail::Element T> T abs(T value) {
  if constexpr (detail::Floating<T>)
    return __builtin_fabsf(value);
  else
    return value < 0 ? neg(value) : value;
}

template <Vector V> auto abs(const V &values) {
  auto magnitude = [](auto x) { return aie::abs(typename V::value_type(x)); };
  return detail::compute<typename V::vector_type>(magnitude, values);
}

#define TEGULA_BIT_OPERATION(NAME, OP)                                                             \
  template <class A, detail::IntegerOperands<A> B> auto NAME(const A &a, const B &b) {             \
    return detail::combine(a, b, [](int64_t x, int64_t y) { return x OP y; });                     \
  }
TEGULA_BIT_OPERATION(bit_and, &)
TEGULA_BIT_OPERATION(bit_or, |)
TEGULA_BIT_OPERATION(bit_xor, ^)
#undef TEGULA_BIT_OPERATION

template <detail::IntegerVector V> auto bit_not(const V &values) {
  return detail::compute<typename V::vector_type>([](int64_t x) { return ~x; }, values);
}

// Shifts go through an accumulator, so they round and saturate by the core's modes.
template <detail::IntegerVector V> auto upshift(const V &values, unsigned shift) {
  using T = typename V::value_type;
  detail::count_operation<V>();
  return from_vector<detail::accum_tag_t<T, T>>(values, shift).template to_vector<T>();
}

template <detail::IntegerVector V> auto downshift(const V &values, unsigned shift) {
  using T = typename V::value_type;
  detail::check_shift(shift, 0);
  detail::count_operation<V>();
  return from_vector<detail::accum_tag_t<T, T>>(values).template to_vector<T>(shift);
}

template <detail::IntegerVector V> auto logical_downshift(const V &values, unsigned shift) {
  using T = typename V::value_type;
  using Unsigned = detail::integer_t<detail::type_bits_v<T>, false>;
  return vector_cast<T>(downshift(vector_cast<Unsigned>(values), shift));
}

} // namespace aie
