// The compilers' own vector types, such as v16int32 and v32acc32, which the intrinsics take.
#pragma once

#include "../api/operands.hpp"

namespace aie::detail {

// It is out of line so that the compiler, which takes the alignment for granted, keeps the check.
__attribute__((noinline)) inline void check_alignment(const void *address, unsigned alignment) {
  asm("" : "+r"(address));
  if (unsigned excess = reinterpret_cast<uintptr_t>(address) % alignment)
    runtime::fail("a vector's address is %u bytes past a multiple of %u, so the hardware would "
                  "access other data",
                  excess, alignment);
}

// Kernels load and store these through cast pointers, so each copy checks both addresses.
template <class T, unsigned N> struct alignas(alignment_of(N *type_bits_v<T> / 8)) NativeVector {
  using api_type = register_t<T, N>;
  using value_type = T;
  static constexpr unsigned size() { return N; }

  NativeVector() = default;
  NativeVector(const NativeVector &other) : packed(other.contents()) {}
  NativeVector(const api_type &values) : packed(values.to_bytes()) {}

  // A cast keeps the bits.
  template <Register V>
    requires(!OneOf<V, NativeVector, api_type> &&
             V::size() * type_bits_v<element_t<V>> == N * type_bits_v<T>)
  explicit(!OneOf<read_t<V>, api_type>) NativeVector(const V &other)
      : packed(read(other).to_bytes()) {}

  NativeVector &operator=(const NativeVector &other) {
    check_alignment(this, alignof(NativeVector));
    packed = other.contents();
    return *this;
  }

  operator api_type() const { return api_type::from_bytes(contents()); }

  lane_t<T> &operator[](unsigned i) {
    static_assert(type_bits_v<T> >= 8, "4-bit lanes have no address");
    check_index("lane", i, N);
    return reinterpret_cast<lane_t<T> *>(&packed)[i];
  }

  lane_t<T> operator[](unsigned i) const { return const_cast<NativeVector &>(*this)[i]; }

private:
  Bytes<N * type_bits_v<T> / 8> packed;

  auto contents() const {
    check_alignment(this, alignof(NativeVector));
    return packed;
  }
};

} // namespace aie::detail

// Calls X(type, lanes) for each native type: vectors of 128 to 1024 bits, accumulators of twice
// that.
// clang-format off
#define TEGULA_NATIVE_VECTORS(X)                                                                   \
  X(int4, 32) X(int4, 64) X(int4, 128) X(int4, 256)                                                \
  X(uint4, 32) X(uint4, 64) X(uint4, 128) X(uint4, 256)                                            \
  X(int8, 16) X(int8, 32) X(int8, 64) X(int8, 128)                                                 \
  X(uint8, 16) X(uint8, 32) X(uint8, 64) X(uint8, 128)                                             \
  X(int16, 8) X(int16, 16) X(int16, 32) X(int16, 64)                                               \
  X(uint16, 8) X(uint16, 16) X(uint16, 32) X(uint16, 64)                                           \
  X(int32, 4) X(int32, 8) X(int32, 16) X(int32, 32)                                                \
  X(uint32, 4) X(uint32, 8) X(uint32, 16) X(uint32, 32)                                            \
  X(bfloat16, 8) X(bfloat16, 16) X(bfloat16, 32) X(bfloat16, 64)                                   \
  X(float, 4) X(float, 8) X(float, 16) X(float, 32)

#define TEGULA_NATIVE_ACCUMULATORS(X)                                                              \
  X(acc32, 8) X(acc32, 16) X(acc32, 32) X(acc32, 64)                                               \
  X(acc64, 4) X(acc64, 8) X(acc64, 16) X(acc64, 32)                                                \
  X(accfloat, 8) X(accfloat, 16) X(accfloat, 32) X(accfloat, 64)
// clang-format on

#define TEGULA_NATIVE_TYPES(X) TEGULA_NATIVE_VECTORS(X) TEGULA_NATIVE_ACCUMULATORS(X)

#define TEGULA_NAME(T, N) using v##N##T = aie::detail::NativeVector<T, N>;
TEGULA_NATIVE_TYPES(TEGULA_NAME)
#undef TEGULA_NAME
