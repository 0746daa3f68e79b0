// Look-ups of a vector of indices in a table, directly or with linear interpolation.
#pragma once

#include "elementary.hpp"

namespace aie {

enum class lut_oor_policy { saturate, truncate };

// Four lanes read at once, so a table is held four times: at two addresses, and at each with every
// row of a memory bank twice.
template <unsigned ParallelAccesses, class Offset, class Slope = Offset> class lut {
  static_assert(ParallelAccesses == 4, "a table has 4 parallel accesses");
  static constexpr unsigned row_bytes = detail::is_npu2 ? 32 : 16;

  const uint8_t *tables[2];

public:
  using offset_type = Offset;
  using slope_type = Slope;

  unsigned entries;

  lut(unsigned entries, const void *ab, const void *cd)
      : tables{static_cast<const uint8_t *>(ab), static_cast<const uint8_t *>(cd)},
        entries(entries) {}

  unsigned clamped(int64_t index) const {
    return index < 0 ? 0 : index < entries ? index : entries - 1;
  }

  // Which copy a lane reads is not documented, so all must agree.
  template <class Word> Word entry(unsigned index) const {
    unsigned byte = index * sizeof(Word);
    unsigned first = byte / row_bytes * 2 * row_bytes + byte % row_bytes;
    auto copy = [&](unsigned i) {
      return *reinterpret_cast<const Word *>(tables[i / 2] + first + i % 2 * row_bytes);
    };
    Word value = copy(0);
    if (copy(1) != value || copy(2) != value || copy(3) != value)
      detail::runtime::fail("the four copies of a table's entry %u differ; on this NPU each of its "
                            "two arrays repeats every %u bytes",
                            index, row_bytes);
    return value;
  }
};

template <detail::Integer T, class Table, lut_oor_policy Policy = lut_oor_policy::saturate>
class parallel_lookup {
  using Value = typename Table::offset_type;
  // A table holds bytes as 16 bits.
  using Word = std::conditional_t<sizeof(Value) == 4, uint32_t, uint16_t>;

  Table table;
  int step_bits;
  int bias;

  Value look_up(T key) const {
    // The key is shifted to a byte offset under the core's rounding mode, and that is cut to an
    // entry.
    constexpr int offset_bits = sizeof(Word) == 4 ? 3 : 2;
    int64_t offset = detail::shift_round_saturate<int32>(key, step_bits - offset_bits,
                                                         get_rounding(), get_saturation());
    int64_t index = (offset >> offset_bits) + bias;
    unsigned entry =
        Policy == lut_oor_policy::truncate ? index & (table.entries - 1) : table.clamped(index);
    Word word = table.template entry<Word>(entry);
    if constexpr (detail::Floating<Value>)
      return __builtin_bit_cast(Value, word);
    else
      return Value(word);
  }

public:
  parallel_lookup(const Table &table, unsigned step_bits = 0, unsigned bias = 0)
      : table(table), step_bits(step_bits), bias(bias) {
    detail::check_shift(step_bits, 0);
    if (bias != 0 && !detail::Signed<T> && Policy == lut_oor_policy::truncate)
      detail::runtime::fail("a look-up that truncates unsigned indices takes no bias");
  }

  template <Vector V> vector<Value, V::size()> fetch(const V &operand) const {
    vector<T, V::size()> keys = operand;
    detail::runtime::count_function(detail::lane_kind<Value>(), V::size());
    return detail::generate<vector<Value, V::size()>>(
        [&](unsigned i) { return look_up(keys.lanes[i]); });
  }
};

template <class T, class Table> class linear_approx {
  static_assert(detail::OneOf<T, bfloat16> && detail::OneOf<Table, lut<4, float, bfloat16>>,
                "aie::linear_approx is implemented only for bfloat16");

  // The slope is the upper half of a float.
  struct Line {
    uint16_t unused;
    bfloat16 slope;
    float offset;
  };

  Table table;
  int step_bits;
  int bias;

public:
  linear_approx(const Table &table, unsigned step_bits, int bias = 0, int shift_offset = 0)
      : table(table), step_bits(step_bits), bias(bias) {
    if (shift_offset != 0)
      detail::runtime::fail("a linear approximation of bfloat16 takes no shift of its offsets");
  }

  template <Vector V> accum<accfloat, V::size()> compute(const V &operand) const {
    vector<T, V::size()> values = operand;
    detail::runtime::count_function(detail::lane_kind<T>(), V::size());
    return detail::generate<accum<accfloat, V::size()>>([&](unsigned i) {
      float x = values.lanes[i];
      int64_t segment = detail::to_integer<int32>(x, -step_bits, rounding_mode::floor);
      auto line =
          __builtin_bit_cast(Line, table.template entry<uint64_t>(table.clamped(segment + bias)));
      return line.offset + line.slope * x;
    });
  }
};

} // namespace aie
