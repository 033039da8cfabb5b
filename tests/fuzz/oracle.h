// The form of jaxinterp/_core/form.py, one point and one tap at a time, in double precision.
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
  const int64_t n = extent.size, periods[] = {0, 0, n, std::max<int64_t>(2 * n - 2, 1), 2 * n, 0};
  return periods[int(extent.boundary)];
}

// The node that an index reads, or -1.
inline int64_t node_at(int64_t index, const Extent& extent) {
  const int64_t n = extent.size, period = period_of(extent);
  if (extent.boundary == Boundary::kConstant) return index >= 0 && index < n ? index : -1;
  if (!period) return std::clamp<int64_t>(index, 0, n - 1);
  index = (index % period + period) % period;
  return index < n ? index : period - index - (extent.boundary == Boundary::kReflect);
}

struct Taps {
  bool undefined = false;
  std::vector<int64_t> offsets;  // of those inside
  std::vector<Sum> weights;      // [tap][term]
  Sum outside = {};              // the weight of the other taps
};

// Entry d of a ramp's line, before any division.
template <typename F>
double along_ramp(const Lookup& f, size_t d, F at) {
  auto entry = [&](const Array& x) { return x.values[at(x) + d * x.strides.back()]; };
  return entry(f.ramp[0]) + entry(f.ramp[1]) * f.ramp[2].values[at(f.ramp[2])];
}

// The first tap and the fraction, which is NaN at an undefined point.
template <typename F>
std::pair<int64_t, double> locate(const Lookup& f, size_t d, F at) {
  const Extent& extent = f.extents[d];
  double x = f.coords.empty() ? 0 : f.coords[d].values[at(f.coords[d])];
  if (!f.nodes.empty()) return {f.nodes[d].values[at(f.nodes[d])], x};
  if (!f.ramp.empty())
    x += along_ramp(f, d, at) / (f.projective ? along_ramp(f, f.extents.size(), at) : 1);
  if (extent.boundary == Boundary::kExtrapolate && f.taps == 2) {
    if (!std::isfinite(x)) return {0, NAN};
    const double node = std::clamp<double>(std::floor(x), 0, std::max(extent.size - 2, 0));
    return {node, extent.size > 1 ? x - node : 0};
  }
  double shift = 0;  // kept apart, so that no bit of the fraction is lost
  if (extent.wraps) {
    const double cycle = std::max(extent.size - 1, 1), given = x;
    x = std::fmod(x, cycle);
    if (x < 0 || (x == 0 && given != 0 && given <= cycle)) shift = cycle;
  } else if (!period_of(extent)) {
    x = std::clamp<double>(x, -kFar, kFar);
  } else if (!(std::abs(x) < kFar)) {
    x = std::fmod(x, period_of(extent));
  }
  if (x != x) return {0, NAN};
  const bool rounds = f.taps == 1 && !extent.wraps;
  double node = rounds ? std::round(x) : std::floor(x);
  if (!rounds && f.taps % 2 && x - node >= 0.5) ++node;
  return {int64_t(node + shift) + extent.origin - (f.taps - 1) / 2, x - node};
}

template <typename F>
Taps find_taps(const Lookup& f, size_t loops, F at) {
  const size_t terms = f.terms.size();
  Taps taps = {false, {0}, std::vector<Sum>(terms, exactly(1))};
  for (size_t d = 0; d < f.extents.size(); ++d) {
    const Extent& extent = f.extents[d];
    const auto located = locate(f, d, at);
    const int64_t first = located.first;
    const double t = located.second;
    if (t != t) return {true, {}, {}};
    const bool clamps = extent.boundary != Boundary::kConstant && !period_of(extent);
    const bool flat = clamps && node_at(first, extent) == node_at(first + f.taps - 1, extent);
    auto weight_of = [&](int j, size_t k) {
      const int n = f.terms[k][d];
      Sum weight;
      for (int p = f.taps - 1; p >= 0 && !(n && flat); --p) {
        const double coefficient = f.weights[(n * f.taps + j) * f.taps + p];
        weight = {weight.value * t + coefficient,
                  weight.size * std::max(std::abs(t), 1.0) + std::abs(coefficient)};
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

// Adds term k's slope to its entry of a direction, or to those of a ramp's origin and step.
template <typename F>
void add_slope(const Lookup& f, size_t k, Sum slope, Sum* entries, F at) {
  const size_t dims = f.extents.size(), stride = f.direction.strides.back();
  if (!f.moves_ramp) return entries[k * stride] += slope;
  auto add = [&](size_t entry, Sum x) {
    entries[entry * stride] += x;
    entries[(entry + dims + f.projective) * stride] += x * exactly(f.ramp[2].values[at(f.ramp[2])]);
  };
  const double divisor = f.projective ? along_ramp(f, dims, at) : 1;
  add(k, slope * exactly(1 / divisor));
  if (f.projective) add(dims, slope * exactly(-along_ramp(f, k, at) / divisor / divisor));
}

inline std::vector<Sum> evaluate_slowly(Case& c) {
  const size_t loops = c.sizes.size();
  std::vector<Sum> result(c.unknown().values.size());
  std::vector<int> index(loops);
  auto at = [&](const Array& x) {
    return std::inner_product(index.begin(), index.end(), x.strides.begin(), int64_t{0});
  };
  std::vector<Taps> taps(c.factors.size());
  for (int moved = -1;;) {  // the outermost loop that has moved on
    const Sum own_weight = exactly(c.has_weights ? c.weights.values[at(c.weights)] : 1);
    Sum product =
        c.kind == Kind::kGather ? exactly(!c.adds) : exactly(c.values.values[at(c.values)]);
    for (size_t i = c.factors.size(); i-- > 0;) {
      const Lookup& f = c.factors[i];
      if (moved < 0 || c.nests[moved] != kChannels) taps[i] = find_taps(f, loops, at);
      const bool primary = i == 0 && c.kind != Kind::kGather;
      const bool contract = primary && c.kind == Kind::kContract;
      const int64_t grid = at(f.grid), direction = f.has_direction ? at(f.direction) : 0;
      const size_t terms = f.terms.size();
      Sum lookup = {taps[i].undefined ? NAN : 0};
      for (size_t k = 0; k < terms; ++k) {
        const int64_t term = f.has_direction ? direction + k * f.direction.strides[loops] : 0;
        const Sum scale = exactly(f.has_direction && !contract ? f.direction.values[term] : 1);
        Sum slope = lookup;
        for (size_t tap = 0; tap < taps[i].offsets.size(); ++tap) {
          const int64_t node = grid + taps[i].offsets[tap];
          const Sum weight = taps[i].weights[tap * terms + k] * scale;
          if (!primary) {
            lookup += weight * exactly(f.grid.values[node]);
          } else if (contract) {
            slope += weight * product * exactly(f.grid.values[node]);
          } else {
            result[node] += weight * product * own_weight;
          }
        }
        if (contract) add_slope(f, k, slope * own_weight, &result[direction], at);
      }
      if (c.exact() && taps[i].undefined && c.has_cval) lookup = exactly(c.cval.values[at(c.cval)]);
      if (c.has_cval) lookup += taps[i].outside * exactly(c.cval.values[at(c.cval)]);
      c.adds ? product += lookup : void(product = product * lookup);
    }
    if (c.kind == Kind::kGather) result[at(c.values)] += product * own_weight;
    for (moved = loops - 1; moved >= 0 && ++index[moved] == c.sizes[moved]; --moved)
      index[moved] = 0;
    if (moved < 0) return result;
  }
}

}  // namespace jaxinterp::fuzz
