// Sliding products, as in a convolution.
#pragma once

#include "products.hpp"

namespace aie {

// Lane l sums, over the points p, coefficient `start + p * CoeffStep` times the data at
// `data_start + l * DataStepY + p * DataStepX`. Both indices wrap around their vectors.
template <unsigned Lanes, unsigned Points, int CoeffStep, int DataStepX, int DataStepY, class Coeff,
          class Data, class Tag = accauto>
struct sliding_mul_ops {
  static_assert(DataStepX == DataStepY && (DataStepX == 1 || DataStepX == 2) &&
                    (CoeffStep == 1 || CoeffStep == 2),
                "a sliding product's steps are 1 or 2, and its two data steps are equal");
  using coeff_type = Coeff;
  using data_type = Data;
  using accum_type = accum<detail::accum_tag_t<Coeff, Data, Tag>, Lanes>;
  static constexpr unsigned lanes = Lanes;
  static constexpr unsigned points = Points;

  template <Vector C, Vector D>
  static accum_type mac(accum_type sums, const C &coefficients, unsigned start, const D &data,
                        unsigned data_start) {
    vector<Coeff, C::size()> weights = coefficients;
    vector<Data, D::size()> values = data;
    for (unsigned p = 0; p < Points; ++p) {
      auto slid = detail::generate<vector<Data, Lanes>>([&](unsigned lane) {
        return values.lanes[(data_start + lane * DataStepY + p * DataStepX) % D::size()];
      });
      sums = aie::mac(sums, weights.lanes[(start + p * CoeffStep) % C::size()], slid);
    }
    return sums;
  }

  static accum_type mul(const auto &coefficients, unsigned start, const auto &data,
                        unsigned data_start) {
    auto sums = detail::empty_sums<typename accum_type::value_type, Lanes>();
    return mac(sums, coefficients, start, data, data_start);
  }

  static accum_type negmul(const auto &...operands) { return aie::neg(mul(operands...)); }
};

template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, class Coeff, class Data,
          class Tag = accauto>
using sliding_mul_x_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, 1, Coeff, Data, Tag>;

template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, class Coeff, class Data,
          class Tag = accauto>
using sliding_mul_y_ops = sliding_mul_ops<Lanes, Points, CoeffStep, 1, Step, Coeff, Data, Tag>;

template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, class Coeff, class Data,
          class Tag = accauto>
using sliding_mul_xy_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, Step, Coeff, Data, Tag>;

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, class Tag = accauto, Vector C, Vector D>
auto sliding_mul(const C &coefficients, unsigned start, const D &data, unsigned data_start) {
  using Ops = sliding_mul_ops<Lanes, Points, CoeffStep, DataStepX, DataStepY,
                              typename C::value_type, typename D::value_type, Tag>;
  return Ops::mul(coefficients, start, data, data_start);
}

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int DataStepX = 1,
          int DataStepY = DataStepX, Accum Sums, Vector C, Vector D>
Sums sliding_mac(const Sums &sums, const C &coefficients, unsigned start, const D &data,
                 unsigned data_start) {
  using Ops =
      sliding_mul_ops<Lanes, Points, CoeffStep, DataStepX, DataStepY, typename C::value_type,
                      typename D::value_type, typename Sums::value_type>;
  return Ops::mac(sums, coefficients, start, data, data_start);
}

} // namespace aie
