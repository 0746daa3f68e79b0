// Loads and stores of vectors.
#pragma once

#include "vector.hpp"

namespace aie {

inline constexpr unsigned vector_decl_align = detail::widest_access;

template <class T, unsigned N>
inline constexpr unsigned vector_ldst_align_v = detail::alignment_of(vector<T, N>::bytes());

template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T>
vector<T, N> load_unaligned_v(const T *memory, unsigned aligned_lanes = 1) {
  vector<T, N> values;
  values.load_unaligned(memory, aligned_lanes);
  return values;
}

template <aie_dm_resource = aie_dm_resource::none, class T>
vector<T> load_unaligned_v(const T *memory, unsigned aligned_lanes = 1) {
  return load_unaligned_v<vector<T>::size()>(memory, aligned_lanes);
}

template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T>
vector<T, N> load_v(const T *memory) {
  return load_unaligned_v<N>(memory, N);
}

template <aie_dm_resource = aie_dm_resource::none, class T> vector<T> load_v(const T *memory) {
  return load_v<vector<T>::size()>(memory);
}

namespace detail {

template <class T> T *floored(T *memory, uintptr_t bytes) {
  if (bytes == 0 || (bytes & (bytes - 1)) != 0)
    runtime::fail("an address is rounded to a power of two, and not to %zu bytes", size_t(bytes));
  return reinterpret_cast<T *>(reinterpret_cast<uintptr_t>(memory) & -bytes);
}

} // namespace detail

// These round the address down to a multiple of so many bytes or lanes.
template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T>
vector<T, N> load_floor_bytes_v(const T *memory, size_t bytes) {
  return load_v<N>(detail::floored(memory, bytes));
}

template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T>
vector<T, N> load_floor_v(const T *memory, unsigned lanes = N) {
  return load_floor_bytes_v<N>(memory, lanes * detail::type_bits_v<T> / 8);
}

template <aie_dm_resource = aie_dm_resource::none, class T, unsigned N>
T *store_v(T *memory, const vector<T, N> &values) {
  values.store(memory);
  return memory;
}

template <aie_dm_resource = aie_dm_resource::none, class T, unsigned N>
T *store_floor_bytes_v(T *memory, const vector<T, N> &values, size_t bytes) {
  return store_v(detail::floored(memory, bytes), values);
}

template <aie_dm_resource = aie_dm_resource::none, class T, unsigned N>
T *store_floor_v(T *memory, const vector<T, N> &values, unsigned lanes = N) {
  return store_floor_bytes_v(memory, values, lanes * detail::type_bits_v<T> / 8);
}

template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T>
T *store_unaligned_v(T *memory, const vector<T, N> &values, unsigned aligned_lanes = 1) {
  values.store_unaligned(memory, aligned_lanes);
  return memory;
}

} // namespace aie
