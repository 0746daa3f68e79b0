// Intrinsics that multiply. The accumulator is their last argument.
#pragma once

#include "../api/mmul.hpp"
#include "native.hpp"

namespace aie::detail {

// Lane i sums `Terms` products: those of the factors' lanes i, i + N, and so on.
template <unsigned N, unsigned Terms, class Sums, class A, class B>
auto add_terms(const Sums &start, int sign, const A &left, const B &right) {
  static_assert(A::size() == N * Terms && B::size() == N * Terms, "the factors' sizes are wrong");
  static_assert(Terms == 1 || OneOf<element_t<A>, bfloat16>,
                "this intrinsic is implemented only for bfloat16");
  auto sums = read(start);
  auto a = read(left);
  auto b = read(right);
  for (unsigned term = 0; term < Terms; ++term)
    sums = multiply_add(sums, sign, a.template extract<N>(term), b.template extract<N>(term));
  return sums.to_native();
}

template <unsigned N, class A, class B> auto empty_terms() {
  return empty_sums<accum_tag_t<element_t<A>, element_t<B>>, N>();
}

template <unsigned M, unsigned K, unsigned N, class Sums, class A, class B>
auto add_matrices(const Sums &sums, const A &a, const B &b) {
  using Tag = element_t<Sums>;
  static_assert(has_matrix_shape<element_t<A>, element_t<B>, Tag>({M, K, N}),
                "this NPU has no such matrix product");
  static_assert(A::size() == M * K && B::size() == K * N && Sums::size() == M * N,
                "the operands' sizes are wrong");
  runtime::count_matrix_product(lane_kind<element_t<A>>(), lane_kind<element_t<B>>(), M, K, N);
  return add_matrix_product<M, K, N>(read(sums), read(a), read(b)).to_native();
}

} // namespace aie::detail

#define TEGULA_PRODUCTS(SUFFIX, N, TERMS)                                                          \
  auto mac_##SUFFIX(const auto &a, const auto &b, const auto &sums) {                              \
    return aie::detail::add_terms<N, TERMS>(sums, 1, a, b);                                        \
  }                                                                                                \
  auto msc_##SUFFIX(const auto &a, const auto &b, const auto &sums) {                              \
    return aie::detail::add_terms<N, TERMS>(sums, -1, a, b);                                       \
  }                                                                                                \
  template <class A, class B> auto mul_##SUFFIX(const A &a, const B &b) {                          \
    return mac_##SUFFIX(a, b, aie::detail::empty_terms<N, A, B>());                                \
  }                                                                                                \
  template <class A, class B> auto negmul_##SUFFIX(const A &a, const B &b) {                       \
    return msc_##SUFFIX(a, b, aie::detail::empty_terms<N, A, B>());                                \
  }

#define TEGULA_MATRIX_PRODUCTS(M, K, N)                                                            \
  auto mac_##M##x##K##_##K##x##N(const auto &a, const auto &b, const auto &sums) {                 \
    return aie::detail::add_matrices<M, K, N>(sums, a, b);                                         \
  }                                                                                                \
  template <class A, class B> auto mul_##M##x##K##_##K##x##N(const A &a, const B &b) {             \
    return aie::detail::add_matrices<M, K, N>(aie::detail::empty_terms<M * N, A, B>(), a, b);      \
  }

TEGULA_PRODUCTS(elem_16, 16, 1)
TEGULA_PRODUCTS(elem_32, 32, 1)

#if __AIE_ARCH__ == 20
TEGULA_PRODUCTS(elem_16_2, 16, 2)
TEGULA_MATRIX_PRODUCTS(4, 8, 4)
TEGULA_MATRIX_PRODUCTS(4, 8, 8)
#else
TEGULA_PRODUCTS(elem_64, 64, 1)
TEGULA_MATRIX_PRODUCTS(8, 8, 8)

template <class R = v64accfloat> R mac_8x8_8x8T(const auto &a, const auto &b, const auto &sums) {
  return aie::detail::add_block_product<8, 8>(sums, a, b);
}

auto mul_8x8_8x8T(const auto &a, const auto &b) {
  return mac_8x8_8x8T(a, b, aie::zeros<accfloat, 64>());
}
#endif

#undef TEGULA_MATRIX_PRODUCTS
#undef TEGULA_PRODUCTS
