// aie::mask: one bit for each lane, with lane 0 in the lowest bit.
#pragma once

#include "lanes.hpp"

namespace aie {

template <unsigned N> struct mask {
  static constexpr unsigned size() { return N; }

  bool lanes[N] = {};

  constexpr mask() = default;
  constexpr explicit mask(bool is_set) {
    for (bool &lane : lanes)
      lane = is_set;
  }

  static constexpr mask from_uint32(auto... words) { return from_words<32>(words...); }
  static constexpr mask from_uint64(auto... words) { return from_words<64>(words...); }
  uint32_t to_uint32(unsigned word = 0) const { return to_word<32>(word); }
  uint64_t to_uint64(unsigned word = 0) const { return to_word<64>(word); }

  bool test(unsigned i) const { return lanes[checked(i)]; }
  void set(unsigned i) { lanes[checked(i)] = true; }
  void clear(unsigned i) { lanes[checked(i)] = false; }

  unsigned count() const {
    unsigned total = 0;
    for (bool lane : lanes)
      total += lane;
    return total;
  }

  // How many lanes are clear, from the last one down.
  unsigned clz() const {
    unsigned clear = 0;
    while (clear < N && !lanes[N - 1 - clear])
      ++clear;
    return clear;
  }

  bool empty() const { return count() == 0; }
  bool full() const { return count() == N; }

  template <unsigned Size> mask<Size> extract(unsigned part) const {
    detail::check_index("part", part, N / Size);
    return detail::generate<mask<Size>>([&](unsigned i) { return lanes[part * Size + i]; });
  }

  template <unsigned Size> mask &insert(unsigned part, const mask<Size> &bits) {
    detail::check_index("part", part, N / Size);
    for (unsigned i = 0; i < Size; ++i)
      lanes[part * Size + i] = bits.lanes[i];
    return *this;
  }

  template <unsigned... Sizes> static mask from_masks(const mask<Sizes> &...parts) {
    static_assert(((Sizes * sizeof...(Sizes) == N) && ...), "the parts must be equal");
    mask whole;
    unsigned part = 0;
    (whole.insert(part++, parts), ...);
    return whole;
  }

  bool operator==(const mask &) const = default;
  mask operator~() const {
    return where([&](unsigned i) { return !lanes[i]; });
  }
  mask operator&(mask m) const {
    return where([&](unsigned i) { return lanes[i] && m.lanes[i]; });
  }
  mask operator|(mask m) const {
    return where([&](unsigned i) { return lanes[i] || m.lanes[i]; });
  }

  mask operator<<(unsigned n) const {
    return where([&](unsigned i) { return i >= n && lanes[i - n]; });
  }

  mask operator>>(unsigned n) const {
    return where([&](unsigned i) { return n < N - i && lanes[i + n]; });
  }

private:
  static mask where(auto is_set) { return detail::generate<mask>(is_set); }

  static unsigned checked(unsigned i) {
    detail::check_index("lane", i, N);
    return i;
  }

  template <unsigned Bits> static constexpr mask from_words(auto... words) {
    static_assert(sizeof...(words) == (N + Bits - 1) / Bits,
                  "the words do not match the mask's size");
    uint64_t all[] = {uint64_t(words)...};
    mask result;
    for (unsigned i = 0; i < N; ++i)
      result.lanes[i] = (all[i / Bits] >> i % Bits) & 1;
    return result;
  }

  template <unsigned Bits> uint64_t to_word(unsigned word) const {
    detail::check_index("word", word, (N + Bits - 1) / Bits);
    uint64_t result = 0;
    for (unsigned bit = 0; bit < Bits && word * Bits + bit < N; ++bit)
      result |= uint64_t(lanes[word * Bits + bit]) << bit;
    return result;
  }
};

} // namespace aie
