// The operands of an operation lane by lane: two vectors, or a vector and a scalar for all lanes.
#pragma once

#include "vector.hpp"

namespace aie::detail {

template <class X> struct ElementOf {
  using type = std::remove_volatile_t<X>;
};
template <Register X> struct ElementOf<X> {
  using type = typename X::value_type;
};
template <class X> using element_t = typename ElementOf<X>::type;

template <class X> concept Scalar = Element<std::remove_volatile_t<X>>;

template <class A, class B> concept HaveEqualLanes =
    (Vector<A> && Vector<B> && A::size() == B::size()) || (Vector<A> && Scalar<B>) ||
    (Scalar<A> && Vector<B>);

template <class A, class B> concept Operands =
    HaveEqualLanes<A, B> && std::is_same_v<element_t<A>, element_t<B>>;

template <class A, class B> concept IntegerOperands = Operands<A, B> && Integer<element_t<A>>;

template <class V> concept IntegerVector = Vector<V> && Integer<element_t<V>>;
template <class V> concept FloatingVector = Vector<V> && Floating<element_t<V>>;

template <class A, class B>
inline constexpr unsigned lane_count_v = std::conditional_t<Vector<A>, A, B>::size();

template <unsigned N, class X> auto spread(const X &operand) {
  if constexpr (Scalar<X>)
    return generate<vector<element_t<X>, N>>([value = operand](unsigned) { return value; });
  else
    return read(operand);
}

// One instruction. `function` gets the lanes widened, and its result is narrowed to those of R.
template <class R> R compute(auto function, const auto &...operands) {
  using T = typename R::value_type;
  count_operation<R>();
  auto lane = [=](auto... x) { return narrow<lane_t<T>>(function(wide_t<T>(x)...)); };
  return map<R>(lane, spread<R::size()>(operands)...);
}

template <class A, class B> auto combine(const A &a, const B &b, auto function) {
  return compute<vector<element_t<A>, lane_count_v<A, B>>>(function, a, b);
}

} // namespace aie::detail
