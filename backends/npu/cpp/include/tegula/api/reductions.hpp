// Reductions of a vector's lanes to one value.
#pragma once

#include "operands.hpp"

namespace aie {
namespace detail {

// Folds the upper half onto the lower until one lane is left, as the hardware does. `function` gets
// two lanes, widened, and how many there are still. So floats are not rounded on the way.
template <Vector V> auto folded(const V &operand, auto function) {
  using T = typename V::value_type;
  auto values = read(operand);
  wide_t<T> partial[V::size()];
  for (unsigned i = 0; i < V::size(); ++i)
    partial[i] = values.lanes[i];
  for (unsigned count = V::size(); count > 1;) {
    unsigned kept = (count + 1) / 2;
    for (unsigned i = kept; i < count; ++i)
      partial[i - kept] = function(partial[i - kept], partial[i], count);
    runtime::count_move(kept * type_bits_v<T>);
    runtime::count_operation(lane_kind<T>(), kept);
    count = kept;
  }
  return partial[0];
}

} // namespace detail

// The last 128 bits of 8- or 16-bit integers are added in an accumulator, so that sum saturates.
template <Vector V> auto reduce_add(const V &values) {
  using T = typename V::value_type;
  constexpr unsigned bits = detail::type_bits_v<T>;
  if constexpr (bits == 4) {
    return T(reduce_add(unpack(values)));
  } else if constexpr (detail::Integer<T> && bits <= 16) {
    auto add = [](int64_t x, int64_t y, unsigned count) -> int64_t {
      return count * bits > 128 ? T(x + y) : x + y;
    };
    return detail::saturate<T>(detail::folded(values, add), get_saturation());
  } else {
    return detail::narrow<T>(detail::folded(values, [](auto x, auto y, auto) { return x + y; }));
  }
}

template <Vector V> auto reduce_max(const V &values) {
  auto greater = [](auto x, auto y, auto) { return x < y ? y : x; };
  return typename V::value_type(detail::folded(values, greater));
}

template <Vector V> auto reduce_min(const V &values) {
  auto lesser = [](auto x, auto y, auto) { return x >= y ? y : x; };
  return typename V::value_type(detail::folded(values, lesser));
}

// Lane i is the sum of vector i.
template <Vector V, detail::Operands<V>... Rest>
auto reduce_add_v(const V &first, const Rest &...rest) {
  return typename V::vector_type(reduce_add(first), reduce_add(rest)...);
}

} // namespace aie
