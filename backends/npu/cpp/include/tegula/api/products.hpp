// Products lane by lane, which go to an accumulator.
#pragma once

#include "arithmetic.hpp"

namespace aie {
namespace detail {

// The multiplier takes floats of one type, or integers that differ in width by one step at most.
template <class A, class B> concept Multipliable =
    (Floating<A> && std::is_same_v<A, B>) ||
    (Integer<A> && Integer<B> && type_bits_v<A> <= 2 * type_bits_v<B> &&
     type_bits_v<B> <= 2 * type_bits_v<A>);

template <class A, class B> concept Factors =
    HaveEqualLanes<A, B> && Multipliable<element_t<A>, element_t<B>>;

template <class Tag, class A, class B> constexpr void check_accumulator() {
  using Least = accum_tag_t<A, B>;
  static_assert(OneOf<Tag, Least> || (OneOf<Tag, acc64> && OneOf<Least, acc32>),
                "this accumulator does not hold these products");
}

// sums + sign * a * b
template <Accum Sums, class A, class B>
Sums multiply_add(const Sums &sums, int sign, const A &a, const B &b) {
  using Tag = typename Sums::value_type;
  using Wide = wide_t<Tag>;
  constexpr unsigned n = lane_count_v<A, B>;
  static_assert(n == Sums::size(),
                "the factors and the accumulator differ in their number of lanes");
  check_accumulator<Tag, element_t<A>, element_t<B>>();
  runtime::count_product(lane_kind<element_t<A>>(), lane_kind<element_t<B>>(), n);
  auto lane = [=](Wide sum, auto x, auto y) { return lane_t<Tag>(sum + sign * Wide(x) * Wide(y)); };
  return map<Sums>(lane, sums, spread<n>(a), spread<n>(b));
}

// The sum of no products. A float is -0, since only that leaves every addend as it is.
template <class Tag, unsigned N> accum<Tag, N> empty_sums() {
  return map<accum<Tag, N>>([] { return lane_t<Tag>(-0.0f); });
}

template <class Tag, class A, class B> auto empty_sums_for() {
  return empty_sums<accum_tag_t<element_t<A>, element_t<B>, Tag>, lane_count_v<A, B>>();
}

} // namespace detail

template <class Tag = accauto, class A, detail::Factors<A> B> auto mul(const A &a, const B &b) {
  return detail::multiply_add(detail::empty_sums_for<Tag, A, B>(), 1, a, b);
}

template <class Tag = accauto, class A, detail::Factors<A> B> auto negmul(const A &a, const B &b) {
  return detail::multiply_add(detail::empty_sums_for<Tag, A, B>(), -1, a, b);
}

template <Accum Sums, class A, detail::Factors<A> B>
Sums mac(const Sums &sums, const A &a, const B &b) {
  return detail::multiply_add(sums, 1, a, b);
}

template <Accum Sums, class A, detail::Factors<A> B>
Sums msc(const Sums &sums, const A &a, const B &b) {
  return detail::multiply_add(sums, -1, a, b);
}

template <class Tag = accauto, Vector V> auto mul_square(const V &v) { return aie::mul<Tag>(v, v); }
template <Accum Sums, Vector V> Sums mac_square(const Sums &sums, const V &v) {
  return aie::mac(sums, v, v);
}
template <Accum Sums, Vector V> Sums msc_square(const Sums &sums, const V &v) {
  return aie::msc(sums, v, v);
}

inline float mul(float a, float b) { return a * b; }
inline float mac(float sum, float a, float b) { return sum + a * b; }
inline float msc(float sum, float a, float b) { return sum - a * b; }

// Adds each vector of `data` times its weight. The weights are the lanes from `start` on.
template <unsigned N, Accum Sums, Vector Weights, Vector... Data>
Sums accumulate(Sums sums, const Weights &weights, unsigned start, const Data &...data) {
  static_assert(Sums::size() == N, "the accumulator has another number of lanes");
  detail::check_index("the last weight's lane", start + sizeof...(Data) - 1, Weights::size());
  auto values = detail::read(weights);
  ((sums = aie::mac(sums, values.lanes[start++], data)), ...);
  return sums;
}

template <unsigned N, class Tag = accauto, Vector Weights, Vector First, Vector... Rest>
auto accumulate(const Weights &weights, unsigned start, const First &first, const Rest &...rest) {
  auto sums = detail::empty_sums_for<Tag, typename Weights::value_type, First>();
  return accumulate<N>(sums, weights, start, first, rest...);
}

// Modifiers of operands, which the hardware folds into the operation that takes them.
template <Accum Sums> Sums op_add(const Sums &sums) { return sums; }

template <Accum Sums> Sums op_zero(const Sums &sums, bool is_zeroed) {
  return is_zeroed ? Sums::from_bytes({}) : sums;
}

template <class X> X op_none(const X &operand) { return operand; }
template <Vector V> auto op_abs(const V &values) { return aie::abs(values); }

} // namespace aie
