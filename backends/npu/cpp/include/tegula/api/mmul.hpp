// aie::mmul: the product of two small row-major matrices, each in one vector.
#pragma once

#include "bfp16.hpp"
#include "mmul_shapes.hpp"
#include "permutations.hpp"
#include "products.hpp"

namespace aie {
namespace detail {

#if AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16
inline constexpr bool prefers_bfp16 = is_npu2;
#else
inline constexpr bool prefers_bfp16 = false;
#endif

// sums + a b, adding the products in the order of k. `b` is K x N, or N x K if it is transposed.
template <unsigned M, unsigned K, unsigned N, bool IsTransposed = false, class Sums, class A,
          class B>
TEGULA_UNWATCHED Sums add_matrix_product(Sums sums, A a, B b) {
  using Sum = typename Sums::lane_type;
  Sum right[K * N];
  for (unsigned k = 0; k < K; ++k)
    for (unsigned column = 0; column < N; ++column)
      right[k * N + column] = b.lanes[IsTransposed ? column * K + k : k * N + column];
  for (unsigned row = 0; row < M; ++row)
    for (unsigned k = 0; k < K; ++k) {
      Sum left = a.lanes[row * K + k];
      for (unsigned column = 0; column < N; ++column)
        sums.lanes[row * N + column] += left * right[k * N + column];
    }
  return sums;
}

// The blocks of both factors lie along k, so the right one is held transposed.
template <unsigned M, unsigned N>
accum<accfloat, M * N> add_block_product(const accum<accfloat, M * N> &sums,
                                         const block_vector<bfp16ebs8, M * 8> &a,
                                         const block_vector<bfp16ebs8, N * 8> &b) {
  runtime::count_matrix_product(runtime::Lane::bfp16, runtime::Lane::bfp16, M, 8, N);
  return add_matrix_product<M, 8, N, true>(sums, a.to_accum(), b.to_accum());
}

template <class V> auto to_blocks(const V &values) {
  if constexpr (Vector<V>)
    return from_vector<accfloat>(values).template to_vector<bfp16ebs8>();
  else
    return values;
}

template <class V> struct TransposedBlocks {
  V blocks;
};

} // namespace detail

template <unsigned N> auto op_transpose(const block_vector<bfp16ebs8, N> &blocks) {
  return detail::TransposedBlocks<block_vector<bfp16ebs8, N>>{blocks};
}

template <unsigned Rows, unsigned Depth, unsigned Columns, class TypeA, class TypeB = TypeA,
          class Tag = accauto>
class mmul {
  static constexpr bool takes_blocks = detail::OneOf<TypeB, bfp16ebs8>;
  using SumTag = std::conditional_t<takes_blocks, accfloat, detail::accum_tag_t<TypeA, TypeB, Tag>>;

  static constexpr bool exists() {
    constexpr detail::MatrixShape shape = {Rows, Depth, Columns};
    if constexpr (takes_blocks) {
      return detail::is_npu2 && detail::is_among(shape, {{8, 8, 8}, {8, 8, 16}});
    } else {
      detail::check_accumulator<SumTag, TypeA, TypeB>();
      return detail::Multipliable<TypeA, TypeB> &&
             detail::has_matrix_shape<TypeA, TypeB, SumTag>(shape);
    }
  }
  static_assert(exists(), "this NPU has no aie::mmul of this shape for these types");

public:
  static constexpr unsigned M = Rows, K = Depth, N = Columns;
  static constexpr unsigned size_A = M * K, size_B = K * N, size_C = M * N;
  static constexpr unsigned size() { return size_C; }
  using accum_type = accum<SumTag, size_C>;

  mmul() : sums(zeros<SumTag, size_C>()) {}
  mmul(const accum_type &sums) : sums(sums) {}
  template <Vector V> mmul(const V &values, int shift = 0) : sums(values, shift) {}

  accum_type to_accum() const {
    detail::runtime::count_matrix_result(detail::lane_kind<SumTag>(), size_C);
    return sums;
  }

  operator accum_type() const { return to_accum(); }

  template <class T> vector<T, size_C> to_vector(int shift = 0) const {
    detail::runtime::count_matrix_result(detail::lane_kind<T>(), size_C);
    return sums.template to_vector<T>(shift);
  }

  void mul(const auto &a, const auto &b) {
    *this = mmul();
    mac(a, b);
  }

  template <Vector A, Vector B> void mac(const A &left, const B &right) {
    vector<TypeA, size_A> a = left;
    vector<TypeB, size_B> b = right;
    if constexpr (detail::prefers_bfp16 && detail::OneOf<TypeA, bfloat16> && K == 8 && N == 8) {
      auto transposed = detail::generate<decltype(b)>(
          [&](unsigned i) { return b.lanes[detail::transposed(i, K, N)]; });
      sums = detail::add_block_product<M, N>(sums, detail::to_blocks(a),
                                             detail::to_blocks(transposed));
    } else {
      detail::runtime::count_matrix_product(detail::lane_kind<TypeA>(), detail::lane_kind<TypeB>(),
                                            M, K, N);
      sums = detail::add_matrix_product<M, K, N>(sums, a, b);
    }
  }

  template <class A, class B>
    requires takes_blocks && detail::OneOf<typename A::value_type, TypeA>
  void mac(const A &a, const detail::TransposedBlocks<B> &b) {
    sums = detail::add_block_product<M, N>(sums, detail::to_blocks(a), b.blocks);
  }

private:
  accum_type sums;
};

} // namespace aie
