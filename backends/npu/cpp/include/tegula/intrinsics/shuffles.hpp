// Intrinsics that move the lanes of vectors of 512 bits.
#pragma once

#include "../api/permutations.hpp"
#include "native.hpp"

// A mode T<bits>_<rows>x<columns> transposes a matrix of elements of those bits. The matrix fills
// one vector, or two, and then _lo and _hi give the halves. The order is the hardware's numbering.
// clang-format off
#define TEGULA_SHUFFLE_MODES(ONE, TWO)                                                             \
  TWO(8, 64, 2) TWO(16, 32, 2) TWO(32, 16, 2) TWO(64, 8, 2) TWO(128, 4, 2)                         \
  TWO(256, 2, 2) TWO(128, 2, 4) TWO(64, 2, 8) TWO(32, 2, 16) TWO(16, 2, 32)                        \
  TWO(8, 2, 64) TWO(512, 1, 2) TWO(16, 16, 4) TWO(16, 4, 16) ONE(16, 8, 4)                         \
  ONE(16, 4, 8) TWO(32, 8, 4) TWO(32, 4, 8) ONE(32, 4, 4) ONE(8, 8, 8)                             \
  ONE(8, 16, 4) ONE(8, 4, 16)
// clang-format on

#define TEGULA_ONE(BITS, R, C) T##BITS##_##R##x##C,
#define TEGULA_TWO(BITS, R, C) T##BITS##_##R##x##C##_lo, T##BITS##_##R##x##C##_hi,
enum : unsigned { TEGULA_SHUFFLE_MODES(TEGULA_ONE, TEGULA_TWO) };
#undef TEGULA_ONE
#undef TEGULA_TWO

#define TEGULA_INTERLEAVINGS(BITS, PAIR_BITS, COUNT)                                               \
  inline constexpr unsigned INTLV_lo_##BITS##o##PAIR_BITS = T##BITS##_2x##COUNT##_lo,              \
                            INTLV_hi_##BITS##o##PAIR_BITS = T##BITS##_2x##COUNT##_hi,              \
                            DINTLV_lo_##BITS##o##PAIR_BITS = T##BITS##_##COUNT##x2_lo,             \
                            DINTLV_hi_##BITS##o##PAIR_BITS = T##BITS##_##COUNT##x2_hi;
TEGULA_INTERLEAVINGS(8, 16, 64)
TEGULA_INTERLEAVINGS(16, 32, 32)
TEGULA_INTERLEAVINGS(32, 64, 16)
TEGULA_INTERLEAVINGS(64, 128, 8)
TEGULA_INTERLEAVINGS(128, 256, 4)
TEGULA_INTERLEAVINGS(256, 512, 2)
#undef TEGULA_INTERLEAVINGS

namespace aie::detail {

struct ShuffleMode {
  unsigned bits, rows, columns, half;
};

#define TEGULA_ONE(BITS, R, C) {BITS, R, C, 0},
#define TEGULA_TWO(BITS, R, C) {BITS, R, C, 0}, {BITS, R, C, 1},
inline constexpr ShuffleMode shuffle_modes[] = {TEGULA_SHUFFLE_MODES(TEGULA_ONE, TEGULA_TWO)};
#undef TEGULA_ONE
#undef TEGULA_TWO

// The register whose byte i is byte `source(i)` of `a` followed by `b`.
template <class A, class B> auto gather_bytes(const A &a, const B &b, auto source) {
  static_assert(read_t<A>::bits() == 512, "this intrinsic takes vectors of 512 bits");
  auto bytes = gather<64>(vector_cast<uint8>(aie::concat(read(a), read(b))), source);
  return vector_cast<element_t<A>>(bytes).to_native();
}

} // namespace aie::detail

#undef TEGULA_SHUFFLE_MODES

template <aie::detail::Register A, aie::detail::Register B>
auto shuffle(const A &a, const B &b, unsigned number) {
  using namespace aie::detail;
  if (number >= std::extent_v<decltype(shuffle_modes)>)
    runtime::fail("shuffle mode %u is not implemented", number);
  ShuffleMode mode = shuffle_modes[number];
  auto source = [=](unsigned i) {
    return transposed(64 * mode.half + i, mode.rows, mode.columns, mode.bits / 8);
  };
  return gather_bytes(a, b, source);
}

template <aie::detail::Register V> auto shuffle(const V &values, unsigned number) {
  return shuffle(values, aie::detail::read_t<V>(), number);
}

template <aie::detail::Register A, aie::detail::Register B>
auto shift_bytes(const A &a, const B &b, unsigned count) {
  aie::detail::check_index("a shift in bytes of", count, 64 + 1);
  return aie::detail::gather_bytes(a, b, [=](unsigned i) { return i + count; });
}

template <aie::detail::Register A, aie::detail::Register B>
auto shift(const A &a, const B &b, unsigned lanes) {
  return shift_bytes(a, b, lanes * aie::detail::type_bits_v<typename A::value_type> / 8);
}
