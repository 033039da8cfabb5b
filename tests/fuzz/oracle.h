// The form of jaxinterp/_form.py, one point and one tap at a time, in double precision.
#pragma once

#include <cmath>
#include <vector>

#include "draw.h"

namespace jaxinterp::fuzz {

// A sum, and the sum of its terms' magnitudes, which bounds its rounding error.
struct Sum {
  double value = 0, size = 0;

  void operator+=(Sum x) { value += x.value, size += x.size; }
  Sum operator*(Sum x) const { return {value * x.value, size * x.size}; }
};

inline Sum exactly(double x) { return {x, std::abs(x)}; }

inline int64_t period_of(const Extent& extent) {
  const int64_t n = extent.size, periods[] = {0, 0, n, std::max<int64_t>(2 * n - 2, 1), 2 * n};
  return periods[int(extent.boundary)];
}

// The node that an index reads, or -1.
inline int64_t node_at(int64_t index, const Extent& extent) {
  const int64_t n = extent.size, period = period_of(extent);
  if (extent.boundary == Boundary::kConstant) return index >= 0 && index < n ? index : -1;
  if (extent.boundary == Boundary::kNearest) return std::clamp<int64_t>(index, 0, n - 1);
  index = (index % period + period) % period;
  return index < n ? index : period - index - (extent.boundary == Boundary::kReflect);
}

struct Taps {
  bool lost = false;
  std::vector<int64_t> offsets;  // of those inside
  std::vector<Sum> weights;      // [tap][term]
  Sum outside = {};              // the weight of the other taps
};

template <typename F>
Taps find_taps(const Lookup& f, size_t loops, F at) {
  const size_t terms = f.terms.size();
  Taps taps = {false, {0}, std::vector<Sum>(terms, exactly(1))};
  for (size_t d = 0; d < f.extents.size(); ++d) {
    const Extent& extent = f.extents[d];
    double x = f.coords[d].values[at(f.coords[d])];
    if (!period_of(extent)) {
      x = std::clamp<double>(x, -kFar, kFar);
    } else if (!(std::abs(x) < kFar)) {
      x = std::fmod(x, period_of(extent));
    }
    if (x != x) return {true, {}, {}};
    double node = f.taps == 1 ? std::round(x) : std::floor(x);
    if (f.taps > 1 && f.taps % 2 && x - node >= 0.5) ++node;
    const int64_t first = int64_t(node) + extent.origin - (f.taps - 1) / 2;
    const bool flat = extent.boundary == Boundary::kNearest &&
                      node_at(first, extent) == node_at(first + f.taps - 1, extent);
    auto weight_of = [&](int j, size_t k) {
      const int n = f.terms[k][d];
      Sum weight;
      for (int p = f.taps - 1; p >= 0 && !(n && flat); --p) {
        const double coefficient = f.weights[(n * f.taps + j) * f.taps + p];
        weight = {weight.value * (x - node) + coefficient, weight.size + std::abs(coefficient)};
      }
      return weight;
    };
    Taps next;
    for (int j = 0; j < f.taps; ++j) {
      const int64_t index = node_at(first + j, extent);
      next.outside += taps.outside * weight_of(j, 0);
      for (size_t before = 0; before < taps.offsets.size(); ++before) {
        if (index < 0) {
          next.outside += taps.weights[before * terms] * weight_of(j, 0);
          continue;
        }
        next.offsets.push_back(taps.offsets[before] + index * f.grid.strides[loops + d]);
        for (size_t k = 0; k < terms; ++k) {
          next.weights.push_back(taps.weights[before * terms + k] * weight_of(j, k));
        }
      }
    }
    taps = std::move(next);
  }
  if (taps.offsets.empty()) taps.outside = exactly(1);
  return taps;
}

inline std::vector<Sum> solve_slowly(Case& c) {
  const size_t loops = c.sizes.size();
  std::vector<Sum> result(c.unknown().values.size());
  std::vector<int> index(loops);
  auto at = [&](const Array& x) {
    return std::inner_product(index.begin(), index.end(), x.strides.begin(), int64_t{0});
  };
  std::vector<Taps> taps(c.factors.size());
  for (int moved = -1;;) {  // the outermost loop that has moved on
    Sum product = c.kind == Kind::kGather ? exactly(1) : exactly(c.values.values[at(c.values)]);
    for (size_t i = c.factors.size(); i-- > 0;) {
      const Lookup& f = c.factors[i];
      if (moved < 0 || c.nests[moved] != 2) taps[i] = find_taps(f, loops, at);
      const bool subject = i == 0 && c.kind != Kind::kGather;
      const bool contract = subject && c.kind == Kind::kContract;
      const int64_t grid = at(f.grid), direction = f.has_direction ? at(f.direction) : 0;
      const size_t terms = f.terms.size();
      Sum lookup = {taps[i].lost ? NAN : 0};
      for (size_t k = 0; k < terms; ++k) {
        const int64_t term = f.has_direction ? direction + k * f.direction.strides[loops] : 0;
        const Sum scale = exactly(f.has_direction && !contract ? f.direction.values[term] : 1);
        if (contract) result[term] += lookup;
        for (size_t tap = 0; tap < taps[i].offsets.size(); ++tap) {
          const int64_t node = grid + taps[i].offsets[tap];
          const Sum weight = taps[i].weights[tap * terms + k] * scale;
          if (!subject) {
            lookup += weight * exactly(f.grid.values[node]);
          } else if (contract) {
            result[term] += weight * product * exactly(f.grid.values[node]);
          } else {
            result[node] += weight * product;
          }
        }
      }
      if (c.has_cval) lookup += taps[i].outside * exactly(c.cval.values[at(c.cval)]);
      product = product * lookup;
    }
    if (c.kind == Kind::kGather) result[at(c.values)] += product;
    for (moved = loops - 1; moved >= 0 && ++index[moved] == c.sizes[moved]; --moved)
      index[moved] = 0;
    if (moved < 0) return result;
  }
}

}  // namespace jaxinterp::fuzz
