// Intrinsics that make, cut and join registers.
//
// An intrinsic that is named for its type is a template on that type, so that a kernel pays only
// for compiling those that it calls.
#pragma once

#include "native.hpp"

#define TEGULA_MAKERS(T, N)                                                                        \
  template <class R = v##N##T> R undef_v##N##T() { return typename R::api_type(); }                \
  template <class R = v##N##T> R broadcast_zero_to_v##N##T() {                                     \
    return aie::zeros<typename R::value_type, N>();                                                \
  }                                                                                                \
  template <class R = v##N##T> R broadcast_to_v##N##T(aie::detail::lane_t<T> value) {              \
    tegula::runtime::count_move(R::api_type::bits());                                              \
    return aie::detail::map<typename R::api_type>([=] { return value; });                          \
  }                                                                                                \
  template <class R = v##N##T> R broadcast_one_to_v##N##T() { return broadcast_to_v##N##T<R>(1); } \
  template <class R = v##N##T> R extract_v##N##T(const auto &whole, int part) {                    \
    return aie::detail::read(whole).template extract<N>(part);                                     \
  }                                                                                                \
  template <class R = v##N##T> R set_v##N##T(int part, const auto &values) {                       \
    return aie::detail::read(values).template grow<N>(part);                                       \
  }
TEGULA_NATIVE_TYPES(TEGULA_MAKERS)
#undef TEGULA_MAKERS

// The earlier names, for vectors of 512 bits.
#define TEGULA_BROADCASTS(NAME, T, N)                                                              \
  template <class R = v##N##T> R broadcast_##NAME(T value) {                                       \
    return broadcast_to_v##N##T<R>(value);                                                         \
  }                                                                                                \
  template <class R = v##N##T> R broadcast_zero_##NAME() {                                         \
    return broadcast_zero_to_v##N##T<R>();                                                         \
  }                                                                                                \
  template <class R = v##N##T> R broadcast_one_##NAME() { return broadcast_one_to_v##N##T<R>(); }
TEGULA_BROADCASTS(s8, int8, 64)
TEGULA_BROADCASTS(u8, uint8, 64)
TEGULA_BROADCASTS(s16, int16, 32)
TEGULA_BROADCASTS(u16, uint16, 32)
TEGULA_BROADCASTS(s32, int32, 16)
TEGULA_BROADCASTS(u32, uint32, 16)
TEGULA_BROADCASTS(bfloat16, bfloat16, 32)
TEGULA_BROADCASTS(float, float, 16)
#undef TEGULA_BROADCASTS

template <aie::detail::Register V> auto extract_elem(const V &values, int lane) {
  return aie::detail::read(values).get(lane);
}

template <aie::detail::Register V> auto ext_elem(const V &values, int lane) {
  return extract_elem(values, lane);
}

template <aie::detail::Register V>
auto upd_elem(const V &operand, int lane, typename V::value_type value) {
  auto values = aie::detail::read(operand);
  values.set(value, lane);
  return values.to_native();
}

template <aie::detail::Register V>
auto insert(const V &values, int lane, typename V::value_type value) {
  return upd_elem(values, lane, value);
}

template <aie::detail::Register V, aie::detail::Register Part>
auto insert(const V &whole, int part, const Part &values) {
  return aie::detail::read(whole).insert(part, values).to_native();
}
