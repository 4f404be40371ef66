// A piecewise-linear function of one column, constant beyond its ends, as numpy.interp has it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/views.hpp"

namespace specfast::oom {

class Warp {
 public:
  static constexpr int kKnots = 64;

  // The knots do not decrease. Of equal ones, the last gives the value there.
  Warp(Index column, const double* knots, const double* values) : column(column) {
    std::copy_n(knots, kKnots, knots_.begin());
    std::copy_n(values, kKnots, values_.begin());
    for (int i = 0; i + 1 < kKnots; ++i) {
      const double slope = (values[i + 1] - values[i]) / (knots[i + 1] - knots[i]);
      slopes_[i] = std::isfinite(slope) ? slope : 0;
    }
  }

  // Several at once and without branches, so that the searches overlap.
  template <int kCount>
  __attribute__((always_inline)) void apply(double (&x)[kCount]) const {
    Index at[kCount] = {};
#pragma GCC unroll 6
    for (Index step = kKnots / 2; step > 0; step /= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < kCount; ++i) at[i] += step * (x[i] >= knots_[at[i] + step]);
    }
    for (int i = 0; i < kCount; ++i) {
      const double inside = std::min(std::max(x[i], knots_.front()), knots_.back());
      x[i] = values_[at[i]] + slopes_[at[i]] * (inside - knots_[at[i]]);
    }
  }

  Index column;

 private:
  std::array<double, kKnots> knots_, values_, slopes_{};
};

}  // namespace specfast::oom
