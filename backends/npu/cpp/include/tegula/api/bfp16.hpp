// npu2's block floating point: eight signed bytes that share the exponent of the largest.
#pragma once

#include "vector.hpp"

namespace aie {
template <class T, unsigned N> struct block_vector;
}

// As on the device, a pointer to this counts bytes. Only the streams below read and write it.
struct bfp16ebs8 {
  template <unsigned N> static auto from_accum(const aie::accum<accfloat, N> &values) {
    return aie::block_vector<bfp16ebs8, N>::from_accum(values);
  }
};

namespace aie {

template <class T, unsigned N> struct block_vector {
  static_assert(detail::is_npu2 && detail::OneOf<T, bfp16ebs8>,
                "block vectors need npu2 and bfp16ebs8");
  using block_type = T;
  using value_type = T;
  static constexpr unsigned block_size = 8;
  static constexpr unsigned size() { return N; }
  static constexpr unsigned memory_bytes() { return sizeof blocks; }

  struct Block {
    uint8_t exponent; // As in a float.
    int8_t mantissas[block_size];
  } blocks[N / block_size];

  // Rounds by the core's mode. A value that would round up to 128 stays at 127.
  TEGULA_UNWATCHED static block_vector from_accum(accum<accfloat, N> values) {
    rounding_mode mode = get_rounding();
    block_vector result;
    const float *members = values.lanes;
    for (Block &block : result.blocks) {
      block.exponent = 0;
      for (unsigned i = 0; i < block_size; ++i) {
        uint8_t exponent = __builtin_bit_cast(uint32_t, members[i]) >> 23;
        block.exponent = exponent > block.exponent ? exponent : block.exponent;
      }
      if (block.exponent == 0xFF)
        detail::runtime::fail(
            "an infinity, a NaN or an undefined lane cannot be converted to bfp16");
      double step = step_of(block.exponent);
      for (unsigned i = 0; i < block_size; ++i) {
        int64_t steps = detail::round_to_integer(members[i] / step, mode);
        block.mantissas[i] = steps > 127 ? 127 : steps;
      }
      members += block_size;
    }
    return result;
  }

  accum<accfloat, N> to_accum() const { return widened(*this); }

private:
  // The exponent has a bias of 127, and a mantissa has 6 bits after its point.
  static double step_of(uint8_t exponent) { return __builtin_ldexp(1.0, exponent - 127 - 6); }

  TEGULA_UNWATCHED static accum<accfloat, N> widened(block_vector source) {
    accum<accfloat, N> result;
    float *lane = result.lanes;
    for (const Block &block : source.blocks) {
      double step = step_of(block.exponent);
      for (int8_t mantissa : block.mantissas)
        *lane++ = mantissa * step;
    }
    return result;
  }
};

namespace detail {

template <class Byte, class V> class BlockStream {
  Byte *memory;
  bool has_started = false;

protected:
  Byte *advance() {
    has_started = true;
    return std::exchange(memory, memory + V::memory_bytes());
  }

public:
  using vector_type = V;

  BlockStream(Byte *memory) : memory(memory) {}

  void seek(int count) {
    // The hardware's pointer runs ahead of the stream by what its FIFO holds.
    if (has_started)
      runtime::fail("seek on a stream of block vectors is modelled only before its first access");
    memory += count * int(V::memory_bytes());
  }
};

} // namespace detail

template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none>
struct block_vector_input_buffer_stream : detail::BlockStream<const T, block_vector<T, N>> {
  using detail::BlockStream<const T, block_vector<T, N>>::BlockStream;

  block_vector<T, N> pop() {
    block_vector<T, N> values;
    detail::runtime::load(&values, this->advance(), sizeof values, 1);
    return values;
  }

  auto &operator>>(block_vector<T, N> &values) {
    values = pop();
    return *this;
  }
};

template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none>
struct block_vector_output_buffer_stream : detail::BlockStream<T, block_vector<T, N>> {
  using detail::BlockStream<T, block_vector<T, N>>::BlockStream;

  void push(const block_vector<T, N> &values) {
    detail::runtime::store(this->advance(), &values, sizeof values, 1);
  }

  auto &operator<<(const block_vector<T, N> &values) {
    push(values);
    return *this;
  }
};

} // namespace aie
