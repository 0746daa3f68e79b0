// Streams over the vectors of a buffer: one after another, or by a pattern of several dimensions.
#pragma once

#include <array>

#include "memory.hpp"

namespace aie {

// `step` counts vectors, or bytes for make_tensor_descriptor_bytes.
struct tensor_dim {
  unsigned num = 0;
  int step = 0;

  constexpr tensor_dim() = default;
  constexpr explicit tensor_dim(unsigned num, int step) : num(num), step(step) {}
};

// The outermost dimension comes first, and steps are in bytes.
template <unsigned Rank, class T, unsigned N> struct tensor_descriptor {
  static_assert(Rank >= 1 && Rank <= 4, "tensor descriptors are implemented for 1 to 4 dimensions");
  std::array<tensor_dim, Rank> dims;
};

template <class T, unsigned N, class... Dims>
constexpr auto make_tensor_descriptor_bytes(Dims... dims) {
  return tensor_descriptor<sizeof...(Dims), T, N>{{dims...}};
}

template <class T, unsigned N> constexpr auto make_tensor_descriptor(auto... dims) {
  constexpr int bytes = vector<T, N>::bytes();
  return make_tensor_descriptor_bytes<T, N>(tensor_dim(dims.num, dims.step * bytes)...);
}

namespace detail {

// The hardware steps through three dimensions, so a stream of four gives streams of the last one.
// The outermost dimension never ends.
template <class T, unsigned N, unsigned Rank = 1> class BufferStream {
  using Element = std::remove_const_t<T>;

  T *base;
  std::array<tensor_dim, Rank> dims;
  unsigned aligned_lanes, taken = 0;

  T *advance() {
    ptrdiff_t rest = taken++, offset = 0;
    for (unsigned d = (Rank < 3 ? Rank : 3) - 1; d > 0; rest /= dims[d--].num)
      offset += rest % dims[d].num * dims[d].step;
    return reinterpret_cast<T *>(reinterpret_cast<intptr_t>(base) + offset + rest * dims[0].step);
  }

public:
  BufferStream(T *base, std::array<tensor_dim, Rank> dims, unsigned aligned_lanes = N)
      : base(base), dims(dims), aligned_lanes(aligned_lanes) {}

  auto pop() {
    if constexpr (Rank > 3)
      return BufferStream<T, N>(advance(), {dims[3]});
    else
      return load_unaligned_v<N>(advance(), aligned_lanes);
  }

  void push(const vector<Element, N> &values) {
    static_assert(Rank <= 3, "pop the stream of the last dimension, and push to that");
    values.store_unaligned(advance(), aligned_lanes);
  }

  BufferStream &operator>>(vector<Element, N> &values) {
    values = pop();
    return *this;
  }

  BufferStream &operator<<(const vector<Element, N> &values) {
    push(values);
    return *this;
  }
};

} // namespace detail

template <aie_dm_resource = aie_dm_resource::none, class T, unsigned Rank, unsigned N>
auto make_tensor_buffer_stream(T *base,
                               const tensor_descriptor<Rank, std::remove_const_t<T>, N> &pattern) {
  return detail::BufferStream<T, N, Rank>(base, pattern.dims);
}

template <aie_dm_resource = aie_dm_resource::none, class T>
auto make_restrict_tensor_buffer_stream(T *base, const auto &pattern) {
  return make_tensor_buffer_stream(base, pattern);
}

#define TEGULA_STREAM(NAME, CONST, ALIGNED_LANES)                                                  \
  template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none>                          \
  struct NAME : detail::BufferStream<CONST T, N> {                                                 \
    NAME(CONST T *base)                                                                            \
        : detail::BufferStream<CONST T, N>(base, {tensor_dim(1, vector<T, N>::bytes())},           \
                                           ALIGNED_LANES) {}                                       \
  };                                                                                               \
  template <unsigned N, aie_dm_resource = aie_dm_resource::none, class T>                          \
  NAME<T, N> make_##NAME(CONST T *base) {                                                          \
    return base;                                                                                   \
  }
TEGULA_STREAM(vector_input_buffer_stream, const, N)
TEGULA_STREAM(vector_output_buffer_stream, , N)
TEGULA_STREAM(unaligned_vector_input_buffer_stream, const, 1)
TEGULA_STREAM(unaligned_vector_output_buffer_stream, , 1)
#undef TEGULA_STREAM

} // namespace aie
