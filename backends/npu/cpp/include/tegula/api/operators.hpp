// What `using namespace aie::operators` gives.
#pragma once

#include "arithmetic.hpp"
#include "comparisons.hpp"

namespace aie::operators {

#define TEGULA_OPERATOR(OP, NAME)                                                                  \
  template <class A, class B>                                                                      \
    requires Vector<A> || Vector<B> || Accum<A>                                                    \
  auto operator OP(const A &a, const B &b) {                                                       \
    return aie::NAME(a, b);                                                                        \
  }
TEGULA_OPERATOR(+, add)
TEGULA_OPERATOR(-, sub)
TEGULA_OPERATOR(<, lt)
TEGULA_OPERATOR(<=, le)
TEGULA_OPERATOR(>, gt)
TEGULA_OPERATOR(>=, ge)
TEGULA_OPERATOR(==, eq)
TEGULA_OPERATOR(!=, neq)
TEGULA_OPERATOR(&, bit_and)
TEGULA_OPERATOR(|, bit_or)
TEGULA_OPERATOR(^, bit_xor)
#undef TEGULA_OPERATOR

template <class V> concept Summable = Vector<V> || Accum<V>;

template <Summable V> auto operator-(const V &values) { return aie::neg(values); }
template <Summable V> V &operator+=(V &sum, const auto &addend) {
  return sum = aie::add(sum, addend);
}
template <Summable V> V &operator-=(V &sum, const auto &addend) {
  return sum = aie::sub(sum, addend);
}
template <Vector V> auto operator~(const V &values) { return aie::bit_not(values); }
template <Vector V> auto operator<<(const V &values, unsigned shift) {
  return aie::upshift(values, shift);
}
template <Vector V> auto operator>>(const V &values, unsigned shift) {
  return aie::downshift(values, shift);
}

} // namespace aie::operators
