// The core's rounding and saturation modes, and the narrowing of one lane under them.
#pragma once

#include "elements.hpp"

namespace aie {

// The numbers are those of the core's control register.
enum class rounding_mode : unsigned {
  floor = 0,
  ceil = 1,
  symmetric_floor = 2, // Towards zero.
  symmetric_ceil = 3,  // Away from zero.
  // The others round to nearest, and are named for where a tie goes.
  negative_inf = 8,
  positive_inf = 9,
  symmetric_zero = 10,
  symmetric_inf = 11,
  conv_even = 12,
  conv_odd = 13,
};

enum class saturation_mode : unsigned {
  none = 0, // Wraps.
  saturate = 1,
  truncate = saturate,
  symmetric = 3, // A signed type's least value is minus its greatest.
};

inline constexpr int min_shift = -4;
inline constexpr int max_shift = 59;

inline rounding_mode get_rounding() { return rounding_mode(tegula::runtime::modes.rounding); }

inline saturation_mode get_saturation() {
  return saturation_mode(tegula::runtime::modes.saturation);
}

inline void set_rounding(rounding_mode mode) {
  using enum rounding_mode;
  if (mode > conv_odd || (mode > symmetric_ceil && mode < negative_inf))
    tegula::runtime::fail("%u is not a rounding mode", unsigned(mode));
  tegula::runtime::modes.rounding = int(mode);
}

inline void set_saturation(saturation_mode mode) {
  using enum saturation_mode;
  if (mode != none && mode != saturate && mode != symmetric)
    tegula::runtime::fail("%u is not a saturation mode", unsigned(mode));
  tegula::runtime::modes.saturation = int(mode);
}

inline rounding_mode swap_rounding(rounding_mode mode) {
  rounding_mode before = get_rounding();
  set_rounding(mode);
  return before;
}

inline saturation_mode swap_saturation(saturation_mode mode) {
  saturation_mode before = get_saturation();
  set_saturation(mode);
  return before;
}

struct tile {
  static tile current() { return {}; }
  rounding_mode get_rounding() const { return aie::get_rounding(); }
  saturation_mode get_saturation() const { return aie::get_saturation(); }
  void set_rounding(rounding_mode mode) const { aie::set_rounding(mode); }
  void set_saturation(saturation_mode mode) const { aie::set_saturation(mode); }
};

namespace detail {

// Where a number lies between two neighbouring integers.
enum class Fraction { zero, below_half, half, above_half };

constexpr bool rounds_up(rounding_mode mode, Fraction fraction, bool is_negative, bool is_odd) {
  using enum rounding_mode;
  if (fraction == Fraction::zero)
    return false;
  if (mode >= negative_inf && fraction != Fraction::half)
    return fraction == Fraction::above_half;
  switch (mode) {
  case floor:
  case negative_inf:
    return false;
  case ceil:
  case positive_inf:
    return true;
  case symmetric_floor:
  case symmetric_zero:
    return is_negative;
  case symmetric_ceil:
  case symmetric_inf:
    return !is_negative;
  case conv_even:
    return is_odd;
  case conv_odd:
    return !is_odd;
  }
  __builtin_unreachable();
}

template <class T> constexpr Fraction fraction_of(T rest, T middle) {
  using enum Fraction;
  return rest == 0 ? zero : rest < middle ? below_half : rest == middle ? half : above_half;
}

// value / 2^shift, for a positive shift.
constexpr int64_t shift_and_round(int64_t value, int shift, rounding_mode mode) {
  int64_t below = value >> shift;
  Fraction fraction = fraction_of(value - (below << shift), int64_t(1) << (shift - 1));
  return below + rounds_up(mode, fraction, value < 0, below & 1);
}

// Beyond 2^40 the result is 2^40, which saturates every type of lane alike. A NaN counts as large.
inline int64_t round_to_integer(double value, rounding_mode mode) {
  constexpr double limit = 0x1p40;
  value = value < -limit ? -limit : value < limit ? value : limit;
  double below = __builtin_floor(value);
  Fraction fraction = fraction_of(value - below, 0.5);
  return int64_t(below) + rounds_up(mode, fraction, value < 0, int64_t(below) & 1);
}

template <Integer T> constexpr T saturate(__int128 value, saturation_mode mode) {
  constexpr __int128 greatest = (__int128(1) << (type_bits_v<T> - Signed<T>)) - 1;
  __int128 least = !Signed<T> ? 0 : mode == saturation_mode::symmetric ? -greatest : -greatest - 1;
  if (mode != saturation_mode::none)
    value = value < least ? least : value > greatest ? greatest : value;
  return T(int64_t(value));
}

inline void check_shift(int shift, int least = min_shift) {
  if (shift < least || shift > max_shift)
    runtime::fail("a shift of %d bits is outside %d to %d", shift, least, max_shift);
}

// One lane of the hardware's SRS. A negative shift goes up.
template <Integer T>
constexpr T shift_round_saturate(int64_t value, int shift, rounding_mode rounding,
                                 saturation_mode saturation) {
  if (shift <= 0)
    return saturate<T>(__int128(value) << -shift, saturation);
  return saturate<T>(shift_and_round(value, shift, rounding), saturation);
}

constexpr bfloat16 round_to_bfloat16(float value, rounding_mode mode) {
  if (value != value)
    return value;
  uint32_t bits = __builtin_bit_cast(uint32_t, value);
  uint16_t sign = (bits >> 16) & 0x8000;
  // Floats of one sign are ordered as their bits are, so those round as an integer does.
  int64_t magnitude = bits & 0x7FFF'FFFF;
  int64_t rounded = shift_and_round(sign ? -magnitude : magnitude, 16, mode);
  return bfloat16::from_bits(sign | (sign ? -rounded : rounded));
}

// The lane of type T that an operation on the vector unit gives for a result: integers wrap.
template <class T> T narrow(wide_t<T> value) {
  if constexpr (OneOf<T, bfloat16>)
    return round_to_bfloat16(value, get_rounding());
  else
    return T(value);
}

} // namespace detail
} // namespace aie
