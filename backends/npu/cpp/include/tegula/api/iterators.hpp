// Iterators over the vectors of a buffer, straight or in a circle.
#pragma once

#include "memory.hpp"

namespace aie {
namespace detail {

// A vector in memory. It is loaded where it is used, and stored when it is assigned.
template <class T, unsigned N> struct VectorReference {
  using vector_type = vector<T, N>;
  using value_type = T;
  static constexpr unsigned size() { return N; }

  T *memory;
  unsigned aligned_lanes;

  operator vector_type() const { return load_unaligned_v<N>(memory, aligned_lanes); }

  const VectorReference &operator=(const vector_type &values) const {
    values.store_unaligned(memory, aligned_lanes);
    return *this;
  }

  const VectorReference &operator=(const VectorReference &other) const {
    return *this = read(other);
  }
};

// Steps over N elements at a time. With N = 1 it gives elements, and otherwise vectors.
template <class T, unsigned N> class BufferIterator {
  using Element = std::remove_const_t<T>;
  static constexpr ptrdiff_t endless = 0;

  T *base;
  unsigned aligned_lanes;
  ptrdiff_t period; // In elements, as is the offset.
  ptrdiff_t offset = 0;

  T *address() const { return base + offset * type_bits_v<Element> / (8 * ptrdiff_t(sizeof(T))); }

public:
  explicit BufferIterator(T *base, unsigned aligned_lanes = N, size_t period = endless)
      : base(base), aligned_lanes(aligned_lanes), period(period) {
    if (period % N != 0)
      runtime::fail("a circular buffer of %zu elements does not hold whole vectors of %u", period,
                    N);
  }

  decltype(auto) operator*() const {
    if constexpr (N == 1)
      return *address();
    else if constexpr (std::is_const_v<T>)
      return load_unaligned_v<N>(address(), aligned_lanes);
    else
      return VectorReference<T, N>{address(), aligned_lanes};
  }

  BufferIterator &operator+=(ptrdiff_t steps) {
    offset += steps * N;
    if (period != endless)
      offset = (offset % period + period) % period;
    return *this;
  }

  BufferIterator &operator-=(ptrdiff_t steps) { return *this += -steps; }
  BufferIterator &operator++() { return *this += 1; }
  BufferIterator &operator--() { return *this -= 1; }
  BufferIterator operator++(int) { return std::exchange(*this, *this + 1); }
  BufferIterator operator--(int) { return std::exchange(*this, *this - 1); }
  BufferIterator operator+(ptrdiff_t steps) const { return BufferIterator(*this) += steps; }
  BufferIterator operator-(ptrdiff_t steps) const { return *this + -steps; }
  decltype(auto) operator[](ptrdiff_t steps) const { return *(*this + steps); }
  bool operator==(const BufferIterator &other) const { return address() == other.address(); }
};

} // namespace detail

#define TEGULA_STRAIGHT_ITERATOR(NAME, CONST, ALIGNED_LANES)                                       \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T> auto NAME(T *base) {     \
    return detail::BufferIterator<CONST T, N>(base, ALIGNED_LANES);                                \
  }

// The size of the circle is a template argument, an argument, or that of the array.
#define TEGULA_CIRCULAR_ITERATORS(VECTORS, ELEMENTS, CONST)                                        \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T>                          \
  auto VECTORS(T *base, size_t size) {                                                             \
    return detail::BufferIterator<CONST T, N>(base, N, size);                                      \
  }                                                                                                \
  template <unsigned N, size_t Size, aie_dm_resource = aie_dm_resource::none, class T>             \
  auto VECTORS(T *base) {                                                                          \
    return VECTORS<N>(base, Size);                                                                 \
  }                                                                                                \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T, size_t Size>             \
  auto VECTORS(T(&base)[Size]) {                                                                   \
    return VECTORS<N>(base, Size);                                                                 \
  }                                                                                                \
  template <size_t Size, class T> auto ELEMENTS(T *base) { return VECTORS<1>(base, Size); }        \
  template <class T> auto ELEMENTS(T *base, size_t size) { return VECTORS<1>(base, size); }        \
  template <class T, size_t Size> auto ELEMENTS(T(&base)[Size]) { return VECTORS<1>(base, Size); }

#define TEGULA_ITERATORS(BEGIN, CONST)                                                             \
  TEGULA_STRAIGHT_ITERATOR(BEGIN##_vector, CONST, N)                                               \
  TEGULA_STRAIGHT_ITERATOR(BEGIN##_restrict_vector, CONST, N)                                      \
  TEGULA_STRAIGHT_ITERATOR(BEGIN##_unaligned_vector, CONST, 1)                                     \
  TEGULA_CIRCULAR_ITERATORS(BEGIN##_vector_circular, BEGIN##_circular, CONST)                      \
  TEGULA_CIRCULAR_ITERATORS(BEGIN##_vector_random_circular, BEGIN##_random_circular, CONST)

TEGULA_ITERATORS(begin, )
TEGULA_ITERATORS(cbegin, const)
#undef TEGULA_ITERATORS
#undef TEGULA_CIRCULAR_ITERATORS
#undef TEGULA_STRAIGHT_ITERATOR

} // namespace aie
