// Intrinsics for what a core has besides its registers: modes, locks, streams and the cascade.
#pragma once

#include "native.hpp"

inline constexpr unsigned rnd_floor = unsigned(aie::rounding_mode::floor),
                          rnd_ceil = unsigned(aie::rounding_mode::ceil),
                          rnd_sym_floor = unsigned(aie::rounding_mode::symmetric_floor),
                          rnd_sym_ceil = unsigned(aie::rounding_mode::symmetric_ceil),
                          rnd_neg_inf = unsigned(aie::rounding_mode::negative_inf),
                          rnd_pos_inf = unsigned(aie::rounding_mode::positive_inf),
                          rnd_sym_zero = unsigned(aie::rounding_mode::symmetric_zero),
                          rnd_sym_inf = unsigned(aie::rounding_mode::symmetric_inf),
                          rnd_conv_even = unsigned(aie::rounding_mode::conv_even),
                          rnd_conv_odd = unsigned(aie::rounding_mode::conv_odd);

inline unsigned get_rnd() { return unsigned(aie::get_rounding()); }
inline void set_rnd(unsigned mode) { aie::set_rounding(aie::rounding_mode(mode)); }
inline unsigned get_satmode() { return unsigned(aie::get_saturation()); }
inline unsigned get_sat() { return get_satmode(); }
inline void set_satmode(unsigned mode) { aie::set_saturation(aie::saturation_mode(mode)); }
inline void set_sat() { aie::set_saturation(aie::saturation_mode::saturate); }
inline void set_symsat() { aie::set_saturation(aie::saturation_mode::symmetric); }
inline void clr_sat() { aie::set_saturation(aie::saturation_mode::none); }

// Marks for the hardware's trace unit.
inline void event0() {}
inline void event1() {}

using tegula::runtime::acquire_equal;
using tegula::runtime::acquire_greater_equal;
using tegula::runtime::release;

template <class T> T *byte_incr(T *pointer, int bytes) {
  return reinterpret_cast<T *>(reinterpret_cast<intptr_t>(pointer) + bytes);
}

template <class T>
  requires std::is_integral_v<T> && (sizeof(T) <= 4)
void put_ms(T word, int is_last = 0) {
  tegula::runtime::put_stream(word, is_last);
}

template <aie::detail::Register V> void put_ms(const V &values, int is_last = 0) {
  auto words = aie::vector_cast<uint32>(aie::detail::read(values));
  for (unsigned i = 0; i < words.size(); ++i)
    put_ms(words.lanes[i], is_last && i + 1 == words.size());
}

inline int get_ss() { return tegula::runtime::get_stream(); }
inline int get_ss_int() { return get_ss(); }
inline unsigned get_ss_uint() { return get_ss(); }

template <aie::detail::Register V> void put_mcd(const V &values, int is_enabled = 1) {
  auto packed = aie::detail::read(values).to_bytes();
  static_assert(sizeof packed % 64 == 0, "the cascade carries words of 512 bits");
  if (is_enabled)
    tegula::runtime::put_cascade(&packed, sizeof packed);
}

namespace aie::detail {

template <class R> R from_cascade(bool is_enabled) {
  auto packed = R().to_bytes();
  static_assert(sizeof packed % 64 == 0, "the cascade carries words of 512 bits");
  if (is_enabled)
    runtime::get_cascade(&packed, sizeof packed);
  return R::from_bytes(packed);
}

template <class R> R from_stream() {
  auto words =
      generate<vector<uint32, R::bits() / 32>>([](unsigned) { return runtime::get_stream(); });
  return R::from_bytes(words.to_bytes());
}

} // namespace aie::detail

#define TEGULA_RECEIVERS(T, N)                                                                     \
  template <class R = v##N##T> R get_scd_v##N##T(int is_enabled = 1) {                             \
    return aie::detail::from_cascade<typename R::api_type>(is_enabled);                            \
  }                                                                                                \
  template <class R = v##N##T> R get_ss_v##N##T() {                                                \
    return aie::detail::from_stream<typename R::api_type>();                                       \
  }
TEGULA_NATIVE_TYPES(TEGULA_RECEIVERS)
#undef TEGULA_RECEIVERS
