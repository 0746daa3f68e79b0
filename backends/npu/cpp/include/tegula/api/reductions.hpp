// Reductions of a vector's lanes to one value.
#pragma once

#include "operands.hpp"

namespace aie {
namespace detail {

// Folds the upper half onto the lower until one lane is left, as the hardware does. Floats are
// rounded to bfloat16 once, at the end.
template <Vector V> auto reduce(const V &operand, auto function) {
  using T = typename V::value_type;
  auto values = read(operand);
  wide_t<T> partial[V::size()];
  for (unsigned i = 0; i < V::size(); ++i)
    partial[i] = values.lanes[i];
  for (unsigned count = V::size(); count > 1;) {
    unsigned kept = (count + 1) / 2;
    for (unsigned i = kept; i < count; ++i)
      partial[i - kept] = function(partial[i - kept], partial[i]);
    runtime::count_operation(lane_kind<T>(), kept); // The shift.
    runtime::count_operation(lane_kind<T>(), kept);
    count = kept;
  }
  return narrow<T>(partial[0]);
}

} // namespace detail

template <Vector V> auto reduce_add(const V &values) {
  return detail::reduce(values, [](auto x, auto y) { return x + y; });
}

template <Vector V> auto reduce_max(const V &values) {
  return detail::reduce(values, [](auto x, auto y) { return x < y ? y : x; });
}

template <Vector V> auto reduce_min(const V &values) {
  return detail::reduce(values, [](auto x, auto y) { return x >= y ? y : x; });
}

// Lane i is the sum of vector i.
template <Vector V, detail::Operands<V>... Rest>
auto reduce_add_v(const V &first, const Rest &...rest) {
  return typename V::vector_type(reduce_add(first), reduce_add(rest)...);
}

} // namespace aie
