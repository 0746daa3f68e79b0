// Comparisons, and the operations that choose between lanes.
#pragma once

#include "mask.hpp"
#include "operands.hpp"

namespace aie {

#define TEGULA_COMPARISON(NAME, OP)                                                                \
  template <class A, detail::Operands<A> B> auto NAME(const A &a, const B &b) {                    \
    constexpr unsigned n = detail::lane_count_v<A, B>;                                             \
    detail::count_operation<vector<detail::element_t<A>, n>>();                                    \
    auto compare = [](auto x, auto y) { return x OP y; };                                          \
    return detail::map<mask<n>>(compare, detail::spread<n>(a), detail::spread<n>(b));              \
  }                                                                                                \
  template <detail::Floating T> bool NAME(T a, T b) { return a OP b; }
TEGULA_COMPARISON(lt, <)
TEGULA_COMPARISON(le, <=)
TEGULA_COMPARISON(gt, >)
TEGULA_COMPARISON(ge, >=)
TEGULA_COMPARISON(eq, ==)
TEGULA_COMPARISON(neq, !=)
#undef TEGULA_COMPARISON

template <class A, detail::Operands<A> B> bool equal(const A &a, const B &b) {
  return aie::eq(a, b).full();
}

template <class A, detail::Operands<A> B> bool not_equal(const A &a, const B &b) {
  return !aie::equal(a, b);
}

template <Vector V> bool contains(typename V::value_type value, const V &values) {
  return !aie::eq(value, values).empty();
}

// Takes `b` where the mask is set. Either or both may be scalars.
template <class A, class B, unsigned N>
  requires std::is_same_v<detail::element_t<A>, detail::element_t<B>>
auto select(const A &a, const B &b, const mask<N> &takes_b) {
  using Result = vector<detail::element_t<A>, N>;
  detail::count_operation<Result>();
  Result first = detail::spread<N>(a), second = detail::spread<N>(b);
  return detail::map<Result>([](auto x, auto y, bool is_set) { return is_set ? y : x; }, first,
                             second, takes_b);
}

template <class A, detail::Operands<A> B> auto max(const A &a, const B &b) {
  return detail::combine(a, b, [](auto x, auto y) { return x < y ? y : x; });
}

template <class A, detail::Operands<A> B> auto min(const A &a, const B &b) {
  return detail::combine(a, b, [](auto x, auto y) { return x >= y ? y : x; });
}

// With the mask of the lanes that come from `b`.
template <Vector A, detail::Operands<A> B> auto max_cmp(const A &a, const B &b) {
  auto takes_b = aie::lt(a, b);
  return std::tuple(aie::select(a, b, takes_b), takes_b);
}

template <Vector A, detail::Operands<A> B> auto min_cmp(const A &a, const B &b) {
  auto takes_b = aie::ge(a, b);
  return std::tuple(aie::select(a, b, takes_b), takes_b);
}

template <detail::Floating T> T max(T a, T b) { return a < b ? b : a; }
template <detail::Floating T> T min(T a, T b) { return a >= b ? b : a; }

template <class A, detail::Operands<A> B> auto maxdiff(const A &a, const B &b) {
  return detail::combine(a, b, [](auto x, auto y) { return x > y ? x - y : 0; });
}

template <Vector V, detail::Operands<V> Bound>
auto clamp(const V &values, const Bound &least, const Bound &greatest) {
  return aie::min(aie::max(values, least), greatest);
}

} // namespace aie
