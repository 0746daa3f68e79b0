// The dense shapes of aie::mmul that each generation has, natively or by the API's emulation.
#pragma once

#include "elements.hpp"

namespace aie::detail {

struct MatrixShape {
  unsigned m, k, n;
  constexpr bool operator==(const MatrixShape &) const = default;
};

template <unsigned Count>
constexpr bool is_among(MatrixShape shape, const MatrixShape (&shapes)[Count]) {
  for (MatrixShape candidate : shapes)
    if (candidate == shape)
      return true;
  return false;
}

// From the API's table of modes and its specialisations, as of its release of January 2025.
template <class A, class B, class Tag> constexpr bool npu1_has(MatrixShape s) {
  constexpr unsigned a = type_bits_v<A>, b = type_bits_v<B>;
  constexpr bool is_wide = OneOf<Tag, acc64>;
  if (OneOf<A, bfloat16>)
    return is_among(s, {{4, 8, 4}, {4, 8, 8}, {8, 8, 4}, {8, 8, 8}, {4, 16, 8}, {8, 1, 8}});
  if (OneOf<A, float>)
    return is_among(s, {{4, 8, 4}, {4, 1, 4}, {4, 1, 8}});
  if (a == 8 && b == 4 && !is_wide)
    return is_among(s, {{4, 16, 8}, {8, 16, 8}, {4, 32, 8}});
  if (a == 8 && b == 8 && !is_wide)
    return is_among(s, {{4, 8, 4}, {8, 8, 4}, {2, 8, 8}, {4, 8, 8}, {8, 8, 8}}) ||
           is_among(s, {{4, 16, 4}, {1, 16, 8}, {2, 16, 8}, {4, 16, 8}});
  if (a == 16 && b == 8 && !is_wide)
    return is_among(s, {{4, 4, 4}, {8, 4, 4}, {4, 8, 4}, {4, 4, 8}, {8, 4, 8}, {2, 8, 8}});
  if (a == 8 && b == 16 && !is_wide)
    return is_among(s, {{4, 4, 4}, {4, 4, 8}});
  if (a == 16 && b == 16)
    return is_among(s, {{4, 4, 4}, {2, 4, 8}, {4, 4, 8}}) ||
           (!is_wide && is_among(s, {{4, 2, 8}, {8, 2, 8}, {8, 1, 8}}));
  if (a == 32 && b == 16)
    return is_among(s, {{2, 4, 8}, {4, 4, 8}, {4, 4, 4}, {4, 2, 4}, {4, 1, 8}});
  if (a == 16 && b == 32)
    return is_among(s, {{2, 4, 8}, {4, 4, 4}});
  return a == 32 && b == 32 && is_among(s, {{4, 2, 4}, {4, 4, 4}, {8, 2, 4}, {4, 1, 8}});
}

template <class A, class B, class Tag> constexpr bool npu2_has(MatrixShape s) {
  constexpr unsigned a = type_bits_v<A>, b = type_bits_v<B>;
  constexpr bool is_wide = OneOf<Tag, acc64>;
  if (OneOf<A, bfloat16>)
    return is_among(s, {{4, 8, 4}, {4, 8, 8}, {8, 8, 4}, {8, 8, 8}, {8, 1, 8}});
  if (OneOf<A, float>)
    return is_among(s, {{4, 8, 4}, {4, 1, 4}, {4, 1, 8}});
  if (a == 8 && b == 4 && !is_wide)
    return is_among(s, {{4, 16, 16}});
  if (a == 8 && b == 8 && !is_wide)
    return is_among(s, {{2, 8, 8}, {4, 8, 8}, {8, 8, 8}});
  if (a == 16 && b == 8)
    return is_among(s, {{4, 8, 8}}) || (!is_wide && is_among(s, {{4, 4, 8}, {8, 4, 8}, {2, 8, 8}}));
  if (a == 8 && b == 16 && !is_wide)
    return is_among(s, {{8, 2, 8}, {4, 4, 8}});
  if (a == 16 && b == 16)
    return is_among(s, {{2, 4, 8}, {4, 4, 8}}) ||
           (!is_wide && is_among(s, {{4, 2, 8}, {8, 2, 8}, {8, 1, 8}}));
  if (a == 32 && b == 16)
    return is_among(s, {{4, 2, 8}, {2, 4, 8}, {4, 4, 8}, {4, 1, 8}});
  if (a == 16 && b == 32)
    return is_among(s, {{4, 4, 8}});
  return a == 32 && b == 32 && is_among(s, {{4, 2, 8}, {4, 4, 4}, {4, 4, 8}, {8, 2, 8}, {4, 1, 8}});
}

template <class A, class B, class Tag> constexpr bool has_matrix_shape(MatrixShape shape) {
  return is_npu2 ? npu2_has<A, B, Tag>(shape) : npu1_has<A, B, Tag>(shape);
}

} // namespace aie::detail
