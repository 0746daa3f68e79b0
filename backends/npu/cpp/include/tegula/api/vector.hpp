// aie::vector and aie::accum, and the conversions between them.
#pragma once

#include "../annotations.hpp"
#include "lanes.hpp"
#include "rounding.hpp"

namespace aie {
namespace detail {

// `use` gets an integer as wide as T, whose sign the kernel chooses as it runs.
template <class T> auto with_sign(bool is_signed, auto use) {
  constexpr unsigned bits = type_bits_v<T>;
  return is_signed ? use(integer_t<bits, true>()) : use(integer_t<bits, false>());
}

} // namespace detail

template <class T, unsigned N> struct vector : detail::Lanes<T, N> {
  static_assert(detail::Element<T>, "a vector's elements are integers, bfloat16 or float");
  using vector_type = vector;

  vector() = default;

  template <class... Rest> explicit vector(T first, Rest... rest) {
    static_assert(sizeof...(Rest) < N, "there are more values than lanes");
    unsigned i = 0;
    this->lanes[i++] = first;
    ((this->lanes[i++] = T(rest)), ...);
  }

  T &operator[](unsigned i) { return this->lanes[checked(i)]; }
  T operator[](unsigned i) const { return this->lanes[checked(i)]; }
  T &elem_ref(unsigned i) { return (*this)[i]; }
  T get(unsigned i) const { return (*this)[i]; }
  void set(T value, unsigned i) { (*this)[i] = value; }

  vector &push(T value) {
    detail::runtime::count_move(vector::bits());
    auto lane = [&](unsigned i) { return i == 0 ? value : this->lanes[i - 1]; };
    return *this = detail::generate<vector>(lane);
  }

  template <class U = void> auto unpack() const {
    return converted<U, 2 * detail::type_bits_v<T>>();
  }
  template <class U = void> auto pack() const { return converted<U, detail::type_bits_v<T> / 2>(); }

  template <class U> vector<U, N> unpack_sign(bool is_signed) const {
    return detail::with_sign<T>(is_signed, [&]<class S>(S) {
      return this->template cast_to<S>().unpack().template cast_to<U>();
    });
  }

  template <class U> vector<U, N> pack_sign(bool is_signed) const {
    return detail::with_sign<T>(is_signed, [&]<class S>(S) {
      return this->template cast_to<S>().pack().template cast_to<U>();
    });
  }

  template <aie_dm_resource = aie_dm_resource::none> void load(const T *memory) {
    load_unaligned(memory, N);
  }

  template <aie_dm_resource = aie_dm_resource::none> void store(T *memory) const {
    store_unaligned(memory, N);
  }

  template <aie_dm_resource = aie_dm_resource::none>
  void load_unaligned(const T *memory, unsigned aligned_lanes = 1) {
    decltype(this->to_bytes()) packed;
    detail::runtime::load(&packed, memory, sizeof packed, alignment(aligned_lanes));
    *this = vector::from_bytes(packed);
  }

  template <aie_dm_resource = aie_dm_resource::none>
  void store_unaligned(T *memory, unsigned aligned_lanes = 1) const {
    auto packed = this->to_bytes();
    detail::runtime::store(memory, &packed, sizeof packed, alignment(aligned_lanes));
  }

private:
  static unsigned checked(unsigned i) {
    detail::check_index("lane", i, N);
    detail::runtime::count_move(vector::type_bits());
    return i;
  }

  // In bytes, of an address that the kernel says is a multiple of so many lanes.
  static unsigned alignment(unsigned aligned_lanes) {
    unsigned promised = aligned_lanes * vector::type_bits() / 8;
    unsigned needed = detail::alignment_of(vector::bytes());
    return promised == 0 ? 1 : promised < needed ? promised : needed;
  }

  // To integers of type U, or without one to those of `Bits` with this sign.
  template <class U, unsigned Bits> auto converted() const {
    static_assert(detail::Integer<T>, "pack and unpack take integers");
    if constexpr (std::is_void_v<U>) {
      return converted<detail::integer_t<Bits, detail::Signed<T>>, Bits>();
    } else {
      static_assert(detail::Integer<U>, "pack and unpack give integers");
      constexpr bool narrows = detail::type_bits_v<U> < detail::type_bits_v<T>;
      static_assert(narrows || detail::Signed<U> || !detail::Signed<T>,
                    "unpack from a signed type to an unsigned one is not implemented");
      auto mode = narrows ? get_saturation() : saturation_mode::none;
      detail::count_operation<vector>();
      return detail::map<vector<U, N>>([=](T x) { return detail::saturate<U>(int64_t(x), mode); },
                                       *this);
    }
  }
};

template <class Tag, unsigned N> struct accum : detail::Lanes<Tag, N> {
  static_assert(detail::AccumTag<Tag>, "an accumulator's tag is acc32 to acc64, or accfloat");
  using accum_type = accum;
  using lane_type = detail::lane_t<Tag>;
  static constexpr unsigned accum_bits() { return detail::type_bits_v<Tag>; }

  accum() = default;
  template <Vector V> explicit accum(const V &values, int shift = 0) { from_vector(values, shift); }
  template <class V>
    requires requires { typename V::block_type; }
  explicit accum(const V &blocks) : accum(blocks.to_accum()) {}

  template <Vector V> accum &operator=(const V &values) {
    from_vector(values);
    return *this;
  }

  template <detail::Floating T>
    requires detail::Floating<lane_type>
  operator vector<T, N>() const {
    return to_vector<T>();
  }

  template <Vector V> void from_vector(const V &operand, int shift = 0) {
    using T = typename V::value_type;
    static_assert(V::size() == N, "the vector and the accumulator differ in their number of lanes");
    auto values = detail::read(operand);
    if constexpr (is_copied<T>()) {
      check_copy<T>(shift);
      *this = values.template cast_to<Tag>();
    } else if constexpr (detail::Floating<T>) {
      *this = detail::map<accum>([](T x) { return float(x); }, values);
    } else {
      detail::check_shift(shift, 0);
      auto mode = shift == 0 ? saturation_mode::none : get_saturation();
      auto up = [=](T x) {
        return detail::saturate<lane_type>(__int128(int64_t(x)) << shift, mode);
      };
      *this = detail::map<accum>(up, values);
    }
  }

  // A shift does not apply to floats.
  template <class T = float> auto to_vector(int shift = 0) const {
    auto rounding = get_rounding();
    if constexpr (!detail::Element<T>) {
      return T::from_accum(*this);
    } else if constexpr (is_copied<T>()) {
      check_copy<T>(shift);
      return this->template cast_to<T>();
    } else if constexpr (detail::Floating<T>) {
      auto down = [=](float x) { return detail::round_to_bfloat16(x, rounding); };
      return detail::map<vector<T, N>>(down, *this);
    } else {
      detail::check_shift(shift);
      auto down = [=, saturation = get_saturation()](int64_t x) {
        return detail::shift_round_saturate<T>(x, shift, rounding, saturation);
      };
      return detail::map<vector<T, N>>(down, *this);
    }
  }

  template <Vector V> void from_vector_sign(const V &operand, bool is_signed, int shift = 0) {
    detail::with_sign<typename V::value_type>(is_signed, [&]<class S>(S) {
      from_vector(detail::read(operand).template cast_to<S>(), shift);
    });
  }

  template <class T> vector<T, N> to_vector_sign(bool is_signed, int shift = 0) const {
    return detail::with_sign<T>(
        is_signed, [&]<class S>(S) { return to_vector<S>(shift).template cast_to<T>(); });
  }

private:
  // The hardware converts only between lanes of different widths. Between others it moves the bits.
  template <class T> static constexpr bool is_copied() {
    constexpr bool has_equal_width = detail::type_bits_v<T> == accum_bits();
    static_assert(
        has_equal_width || detail::Floating<T> == detail::Floating<lane_type>,
        "an accumulator does not convert between integers and floats; use to_float or to_fixed");
    return has_equal_width;
  }

  template <class T> static void check_copy(int shift) {
    if (shift != 0 && !detail::Floating<T>)
      detail::runtime::fail(
          "a shift of %d bits between acc32 and 32-bit integers is not applied by "
          "the hardware; accumulate in acc64",
          shift);
  }
};

template <detail::Native V> vector(V) -> vector<typename V::value_type, V::size()>;
template <detail::Native V> accum(V) -> accum<typename V::value_type, V::size()>;

template <class T, unsigned N = native_vector_length_v<T>> detail::register_t<T, N> zeros() {
  return detail::register_t<T, N>::from_bytes({});
}

template <detail::Element T> T zero() { return T(0); }

template <detail::Element T, unsigned N = native_vector_length_v<T>>
vector<T, N> broadcast(T value) {
  detail::runtime::count_move(vector<T, N>::bits());
  return detail::generate<vector<T, N>>([=](unsigned) { return value; });
}

template <class V, class... Rest>
  requires(Vector<V> || Accum<V>) &&
          (std::is_same_v<detail::read_t<V>, detail::read_t<Rest>> && ...)
auto concat(const V &first, const Rest &...rest) {
  detail::register_t<typename V::value_type, V::size() * (1 + sizeof...(Rest))> whole;
  return whole.upd_all(first, rest...);
}

template <class Parts>
  requires(std::tuple_size<Parts>::value > 1)
auto concat(const Parts &parts) {
  return std::apply([](const auto &...each) { return aie::concat(each...); }, parts);
}

template <class T, class V>
  requires Vector<V> || Accum<V>
auto vector_cast(const V &values) {
  return detail::read(values).template cast_to<T>();
}

template <Vector V> auto pack(const V &values) { return detail::read(values).pack(); }
template <Vector V> auto unpack(const V &values) { return detail::read(values).unpack(); }

template <class T> auto to_vector(const auto &sums, int shift = 0) {
  return sums.template to_vector<T>(shift);
}

template <class Tag, Vector V> auto from_vector(const V &values, int shift = 0) {
  return accum<Tag, V::size()>(values, shift);
}

} // namespace aie
