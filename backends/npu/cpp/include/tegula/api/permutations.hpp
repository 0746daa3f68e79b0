// Operations that only move lanes: shuffles, interleaving, filters and transposes.
#pragma once

#include "operands.hpp"

namespace aie {
namespace detail {

// The vector of N lanes whose lane i is lane `source(i)` of `values`.
template <unsigned N, class V> auto gather(const V &values, auto source) {
  using Result = vector<typename V::value_type, N>;
  runtime::count_move(Result::bits());
  return generate<Result>([&](unsigned i) { return values.lanes[source(i)]; });
}

// Where element i of the transpose of a row-major matrix comes from. An element is `chunk` lanes.
constexpr unsigned transposed(unsigned i, unsigned rows, unsigned columns, unsigned chunk = 1) {
  unsigned element = i / chunk;
  return (element % rows * columns + element / rows) * chunk + i % chunk;
}

// The lanes from `start` on, of `low` followed by `high`.
template <class V> V window(const V &low, const V &high, unsigned start) {
  return gather<V::size()>(concat(low, high), [=](unsigned i) { return start + i; });
}

template <class V> unsigned checked_distance(unsigned n) {
  check_index("a shuffle's distance of", n, V::size() + 1);
  return n;
}

template <class V> void check_chunk(unsigned chunk, unsigned greatest) {
  bool is_power_of_two = chunk != 0 && (chunk & (chunk - 1)) == 0;
  if (!is_power_of_two || chunk > greatest || chunk * type_bits_v<typename V::value_type> < 8)
    runtime::fail("a chunk of %u lanes is not a power of two from one byte to %u lanes", chunk,
                  greatest);
}

// Both halves of the transpose of two vectors, seen as one matrix of chunks.
template <class V>
std::pair<V, V> transpose_pair(const V &a, const V &b, unsigned rows, unsigned chunk) {
  constexpr unsigned n = 2 * V::size();
  auto source = [=](unsigned i) { return transposed(i, rows, n / chunk / rows, chunk); };
  auto both = gather<n>(concat(a, b), source);
  return {both.template extract<n / 2>(0), both.template extract<n / 2>(1)};
}

template <class V> auto filter(const V &values, unsigned chunk, unsigned parity) {
  check_chunk<V>(chunk, V::size() / 2);
  auto source = [=](unsigned i) { return (i / chunk * 2 + parity) * chunk + i % chunk; };
  return gather<V::size() / 2>(values, source);
}

} // namespace detail

template <Vector V> auto shuffle_down_fill(const V &values, const V &fill, unsigned n) {
  return detail::window(detail::read(values), detail::read(fill), detail::checked_distance<V>(n));
}

template <Vector V> auto shuffle_up_fill(const V &values, const V &fill, unsigned n) {
  return shuffle_down_fill(fill, values, V::size() - detail::checked_distance<V>(n));
}

template <Vector V> auto shuffle_down(const V &values, unsigned n) {
  return shuffle_down_fill(detail::read(values), typename V::vector_type(), n);
}

template <Vector V> auto shuffle_up(const V &values, unsigned n) {
  return shuffle_up_fill(detail::read(values), typename V::vector_type(), n);
}

template <Vector V> auto shuffle_down_rotate(const V &values, unsigned n) {
  return shuffle_down_fill(values, values, n);
}

template <Vector V> auto shuffle_up_rotate(const V &values, unsigned n) {
  return shuffle_up_fill(values, values, n);
}

template <Vector V> auto shuffle_down_replicate(const V &operand, unsigned n) {
  auto values = detail::read(operand);
  return shuffle_down_fill(values, detail::spread<V::size()>(values.lanes[V::size() - 1]), n);
}

template <Vector V> auto shuffle_up_replicate(const V &operand, unsigned n) {
  auto values = detail::read(operand);
  return shuffle_up_fill(values, detail::spread<V::size()>(values.lanes[0]), n);
}

template <Vector V> auto reverse(const V &values) {
  return detail::gather<V::size()>(detail::read(values),
                                   [](unsigned i) { return V::size() - 1 - i; });
}

template <Vector V> auto transpose(const V &values, unsigned rows, unsigned columns) {
  if (uint64_t(rows) * columns != V::size())
    detail::runtime::fail("a vector of %u lanes is not a %ux%u matrix", V::size(), rows, columns);
  auto source = [=](unsigned i) { return detail::transposed(i, rows, columns); };
  return detail::gather<V::size()>(detail::read(values), source);
}

template <Vector A, Vector B> auto interleave_zip(const A &a, const B &b, unsigned chunk) {
  detail::check_chunk<A>(chunk, A::size());
  return detail::transpose_pair(detail::read(a), detail::read(b), 2, chunk);
}

template <Vector A, Vector B> auto interleave_unzip(const A &a, const B &b, unsigned chunk) {
  detail::check_chunk<A>(chunk, A::size());
  return detail::transpose_pair(detail::read(a), detail::read(b), A::size() / chunk, chunk);
}

template <Vector V> auto filter_even(const V &values, unsigned chunk = 1) {
  return detail::filter(detail::read(values), chunk, 0);
}

template <Vector V> auto filter_odd(const V &values, unsigned chunk = 1) {
  return detail::filter(detail::read(values), chunk, 1);
}

namespace detail {

// Internal to the AIE API, but kernels call it.
template <class T, unsigned N> struct transpose {
  static vector<T, N> run(const vector<T, N> &values, unsigned rows, unsigned columns) {
    return aie::transpose(values, rows, columns);
  }
};

} // namespace detail
} // namespace aie
