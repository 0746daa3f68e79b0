// The types of a lane: integers of 4 to 32 bits, bfloat16, float, and the accumulators' tags.
#pragma once

#include <limits>
#include <type_traits>

#include "../runtime.hpp"

using int8 = int8_t;
using int16 = int16_t;
using int32 = int32_t;
using uint8 = uint8_t;
using uint16 = uint16_t;
using uint32 = uint32_t;

// Scalar conversions and arithmetic round to nearest even, whatever the core's rounding mode.
struct bfloat16 {
  uint16_t bits;

  bfloat16() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr bfloat16(T value) {
    uint32_t wide = __builtin_bit_cast(uint32_t, float(value));
    bool is_nan = (wide & 0x7FFF'FFFF) > 0x7F80'0000;
    bits = is_nan ? (wide >> 16) | 0x40 : (wide + 0x7FFF + ((wide >> 16) & 1)) >> 16;
  }
  static constexpr bfloat16 from_bits(uint16_t bits) { return __builtin_bit_cast(bfloat16, bits); }

  constexpr operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
  constexpr bfloat16 operator-() const { return from_bits(bits ^ 0x8000); }
};

template <> struct std::numeric_limits<bfloat16> {
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;
  static constexpr int digits = 8;
  static constexpr bfloat16 min() { return bfloat16::from_bits(0x0080); }
  static constexpr bfloat16 max() { return bfloat16::from_bits(0x7F7F); }
  static constexpr bfloat16 lowest() { return -max(); }
  static constexpr bfloat16 epsilon() { return 0x1p-7f; }
  static constexpr bfloat16 infinity() { return bfloat16::from_bits(0x7F80); }
  static constexpr bfloat16 quiet_NaN() { return bfloat16::from_bits(0x7FC0); }
};

struct acc32 {};
struct acc64 {};
struct accfloat {};
struct accauto {};
// A tag asks for at least its bits, and gets the next width that the hardware has.
using acc40 = acc64;
using acc48 = acc64;
using acc56 = acc64;

namespace aie {

struct arch {
  enum ArchVersion : unsigned { AIE = 10, AIE_ML = 20, XDNA_2 = 21 };
  enum ArchGeneration : unsigned { Gen1 = 1, Gen2 = 2 };
  static constexpr ArchVersion version = ArchVersion(__AIE_ARCH__);
  static constexpr ArchGeneration generation = Gen2;

  // Whether any of these is the version or the generation.
  static constexpr bool is(auto... any) {
    return ((unsigned(any) == version || unsigned(any) == generation) || ...);
  }
};

} // namespace aie

namespace aie::detail {

namespace runtime = tegula::runtime;

inline constexpr bool is_npu2 = arch::is(arch::XDNA_2);

template <class T, class... Options> concept OneOf = (std::is_same_v<T, Options> || ...);

// Two of these share a byte in memory, the first in the low half. In a vector each has its own.
template <bool IsSigned> struct Nibble {
  int8_t value;

  Nibble() = default;
  constexpr Nibble(int64_t wide) : value(IsSigned ? int8_t(wide << 4) >> 4 : wide & 15) {}
  constexpr operator int() const { return value; }
};

// C's usual conversions: bfloat16 outranks the integers, and float outranks it.
template <class A, class B> concept GivesBfloat16 = OneOf<bfloat16, A, B> &&
                                                    (OneOf<A, bfloat16> || std::is_integral_v<A>) &&
                                                    (OneOf<B, bfloat16> || std::is_integral_v<B>);

} // namespace aie::detail

using int4 = aie::detail::Nibble<true>;
using uint4 = aie::detail::Nibble<false>;
using int4_t = int4;
using uint4_t = uint4;

#define TEGULA_BFLOAT16_OPERATOR(OP, COUNT)                                                        \
  template <class A, class B>                                                                      \
    requires aie::detail::GivesBfloat16<A, B>                                                      \
  constexpr bfloat16 operator OP(A a, B b) {                                                       \
    if (!std::is_constant_evaluated())                                                             \
      tegula::runtime::COUNT(tegula::runtime::Lane::bf16, 1);                                      \
    return float(bfloat16(a)) OP float(bfloat16(b));                                               \
  }                                                                                                \
  template <class B> constexpr bfloat16 &operator OP##=(bfloat16 & a, B b) { return a = a OP b; }
TEGULA_BFLOAT16_OPERATOR(+, count_operation)
TEGULA_BFLOAT16_OPERATOR(-, count_operation)
TEGULA_BFLOAT16_OPERATOR(*, count_operation)
TEGULA_BFLOAT16_OPERATOR(/, count_function)
#undef TEGULA_BFLOAT16_OPERATOR

namespace aie::detail {

template <class T> concept Floating = OneOf<T, bfloat16, float>;
template <class T> concept Signed = OneOf<T, int4, int8, int16, int32, int64_t>;
template <class T> concept Integer = Signed<T> || OneOf<T, uint4, uint8, uint16, uint32>;
template <class T> concept Element = Floating<T> || (Integer<T> && !OneOf<T, int64_t>);
template <class T> concept AccumTag = OneOf<T, acc32, acc64, accfloat>;

// What a lane holds: an element itself, or the number that an accumulator's tag stands for.
template <class T> struct LaneOf {
  using type = T;
};
template <> struct LaneOf<acc32> {
  using type = int32_t;
};
template <> struct LaneOf<acc64> {
  using type = int64_t;
};
template <> struct LaneOf<accfloat> {
  using type = float;
};
template <class T> using lane_t = typename LaneOf<T>::type;

template <class T>
inline constexpr unsigned type_bits_v = OneOf<T, int4, uint4> ? 4 : 8 * sizeof(lane_t<T>);

// Holds any sum or product of two lanes. Only a product of floats is rounded.
template <class T> using wide_t = std::conditional_t<Floating<lane_t<T>>, float, int64_t>;

template <unsigned Bits, bool IsSigned> constexpr auto integer_of() {
  static_assert(Bits >= 4 && Bits <= 32, "a vector's integers have 4 to 32 bits");
  if constexpr (Bits == 4)
    return Nibble<IsSigned>();
  else if constexpr (Bits == 8)
    return std::conditional_t<IsSigned, int8, uint8>();
  else if constexpr (Bits == 16)
    return std::conditional_t<IsSigned, int16, uint16>();
  else
    return std::conditional_t<IsSigned, int32, uint32>();
}
template <unsigned Bits, bool IsSigned> using integer_t = decltype(integer_of<Bits, IsSigned>());

// The accumulator of a product of A and B, if `Tag` leaves the choice open.
template <class A, class B, class Tag = accauto>
using accum_tag_t = std::conditional_t<
    !OneOf<Tag, accauto>, Tag,
    std::conditional_t<
        Floating<A>, accfloat,
        std::conditional_t<type_bits_v<A> == 32 || type_bits_v<B> == 32, acc64, acc32>>>;

template <class T> constexpr runtime::Lane lane_kind() {
  using enum runtime::Lane;
  constexpr unsigned bits = type_bits_v<T>;
  if (Floating<lane_t<T>>)
    return bits == 16 ? bf16 : f32;
  return bits == 4 ? i4 : bits == 8 ? i8 : bits == 16 ? i16 : bits == 32 ? i32 : i64;
}

} // namespace aie::detail
