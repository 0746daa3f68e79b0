// What vectors and accumulators have in common: lanes, and the ways to cut and join them.
#pragma once

#include <tuple>
#include <utility>

#include "elements.hpp"

namespace aie {

template <class T> inline constexpr unsigned native_vector_length_v = 512 / detail::type_bits_v<T>;

template <class T, unsigned N = native_vector_length_v<T>> struct vector;
template <class Tag, unsigned N> struct accum;

// A vector, or a reference to one in memory.
template <class V> concept Vector = requires { typename V::vector_type; };
template <class A> concept Accum = requires {
  typename A::accum_type;
  A::accum_bits();
};

namespace detail {

template <class T, unsigned N> struct NativeVector;
template <class V> concept Native = requires { typename V::api_type; };
template <class V> concept Register = Vector<V> || Accum<V> || Native<V>;

// The vector or accumulator that an operand stands for.
template <Register V> auto read(const V &operand) {
  if constexpr (Native<V>)
    return typename V::api_type(operand);
  else if constexpr (Vector<V>)
    return typename V::vector_type(operand);
  else
    return operand;
}
template <class V> using read_t = decltype(read(std::declval<V>()));

template <class T, unsigned N>
using register_t = std::conditional_t<AccumTag<T>, accum<T, N>, vector<T, N>>;

// A register as it lies in memory.
template <unsigned Size> struct Bytes {
  uint8_t bytes[Size];
};

// What a lane holds if the API leaves it undefined. It spoils any result that depends on it.
template <class T> constexpr T undefined_lane() {
  if constexpr (Floating<T>)
    return T(__builtin_nanf(""));
  else
    return T(0x5A5A'5A5A'5A5A'5A5A);
}

inline void check_index(const char *what, unsigned index, unsigned count) {
  if (index >= count)
    runtime::fail("%s %d is outside 0 to %u", what, int(index), count - 1);
}

// The register whose lane i is `lane(i)`.
template <class R> R generate(auto lane) {
  R result;
  for (unsigned i = 0; i < R::size(); ++i)
    result.lanes[i] = lane(i);
  return result;
}

// The register whose lanes are `function` of the operands' lanes.
template <class R> TEGULA_UNWATCHED R map(auto function, auto... operands) {
  R result;
  for (unsigned i = 0; i < R::size(); ++i)
    result.lanes[i] = function(operands.lanes[i]...);
  return result;
}

template <class V> void count_operation() {
  runtime::count_operation(lane_kind<typename V::value_type>(), V::size());
}

template <class T, unsigned N> struct Lanes {
  using value_type = T;
  using native_type = NativeVector<T, N>;
  template <unsigned Size> using resized = register_t<T, Size>;

  static constexpr unsigned size() { return N; }
  static constexpr unsigned type_bits() { return type_bits_v<T>; }
  static constexpr unsigned bits() { return N * type_bits(); }
  static constexpr unsigned bytes() { return bits() / 8; }
  static constexpr bool is_signed() { return Signed<lane_t<T>> || is_floating_point(); }
  static constexpr bool is_floating_point() { return Floating<lane_t<T>>; }
  static constexpr bool is_integral() { return !is_floating_point(); }
  static constexpr bool is_real() { return true; }
  static constexpr bool is_complex() { return false; }
  static_assert(N > 0 && N * type_bits_v<T> % 128 == 0, "a register has a multiple of 128 bits");

  lane_t<T> lanes[N];

  TEGULA_UNWATCHED Lanes() {
    constexpr auto undefined = undefined_lane<lane_t<T>>();
    for (auto &lane : lanes)
      lane = undefined;
  }

  template <unsigned Size> resized<Size> extract(unsigned part) const {
    static_assert(Size <= N, "extract takes a part that is no larger than the whole");
    check_index("part", part, N / Size);
    return generate<resized<Size>>([&](unsigned i) { return lanes[part * Size + i]; });
  }

  template <unsigned Size> auto split() const {
    return [&]<size_t... Parts>(std::index_sequence<Parts...>) {
      return std::tuple(extract<Size>(Parts)...);
    }(std::make_index_sequence<N / Size>());
  }

  template <unsigned Size = 0, Register V> resized<N> &insert(unsigned part, const V &operand) {
    auto inserted = read(operand);
    static_assert(OneOf<typename V::value_type, T>, "insert takes a part with the same elements");
    static_assert(V::size() <= N && (Size == 0 || Size == V::size()), "the part's size is wrong");
    check_index("part", part, N / V::size());
    for (unsigned i = 0; i < V::size(); ++i)
      lanes[part * V::size() + i] = inserted.lanes[i];
    return self();
  }

  template <unsigned Size> resized<Size> grow(unsigned part = 0) const {
    return resized<Size>().insert(part, self());
  }

  template <unsigned Size> resized<Size> grow_replicate() const {
    return generate<resized<Size>>([&](unsigned i) { return lanes[i % N]; });
  }

  template <unsigned Size> resized<Size> grow_extract(unsigned part) const {
    if constexpr (Size > N)
      return grow<Size>();
    else
      return extract<Size>(part);
  }

  template <Register... Parts> resized<N> &upd_all(const Parts &...parts) {
    static_assert(((Parts::size() * sizeof...(Parts) == N) && ...), "the parts must be equal");
    unsigned part = 0;
    (insert(part++, parts), ...);
    return self();
  }

  template <class U> auto cast_to() const {
    return register_t<U, bits() / type_bits_v<U>>::from_bytes(to_bytes());
  }

  native_type to_native() const { return self(); }

  auto to_bytes() const {
    if constexpr (type_bits() == 4) {
      Bytes<bytes()> packed;
      for (unsigned i = 0; i < bytes(); ++i)
        packed.bytes[i] = (lanes[2 * i] & 15) | lanes[2 * i + 1] << 4;
      return packed;
    } else {
      return __builtin_bit_cast(Bytes<bytes()>, self());
    }
  }

  static resized<N> from_bytes(const Bytes<N * type_bits_v<T> / 8> &packed) {
    if constexpr (type_bits() == 4)
      return generate<resized<N>>([&](unsigned i) { return T(packed.bytes[i / 2] >> i % 2 * 4); });
    else
      return __builtin_bit_cast(resized<N>, packed);
  }

private:
  resized<N> &self() { return static_cast<resized<N> &>(*this); }
  const resized<N> &self() const { return static_cast<const resized<N> &>(*this); }
};

// An aligned access is aligned to its size, up to the width of the path to memory.
inline constexpr unsigned widest_access = is_npu2 ? 64 : 32;
constexpr unsigned alignment_of(unsigned bytes) {
  return bytes == 16 ? 16 : bytes == 32 ? 32 : widest_access;
}

} // namespace detail
} // namespace aie
