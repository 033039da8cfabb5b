// Seeded random calls: any layout, any dtype, and hostile coordinates.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <numeric>
#include <random>
#include <vector>

#include "plan.h"
#include "problem.h"

namespace jaxinterp::fuzz {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}
  int between(int low, int high) { return low + engine_() % (high - low + 1); }
  double unit() { return (engine_() >> 11) * 0x1p-53; }
  bool one_in(int n) { return engine_() % n == 0; }
  int up_to(int high) { return std::pow(high + 1.0, unit()); }  // from 1, log-uniformly
  template <typename E>
  E pick(std::initializer_list<E> choices) {
    return choices.begin()[engine_() % choices.size()];
  }

 private:
  std::mt19937_64 engine_;
};

// An exactly sized buffer, so that a sanitizer sees one byte too many, and its values.
struct Array {
  Dtype dtype = Dtype::kF32;
  std::vector<int64_t> strides;  // one for each loop, then the core axes'
  std::vector<double> values;
  std::shared_ptr<char[]> bytes;

  void set(size_t i, double x) {
    auto put = [&](auto stored) {
      std::memcpy(bytes.get() + i * sizeof(stored), &stored, sizeof(stored));
      values[i] = stored;
    };
    const float single = x;
    uint32_t bits;
    std::memcpy(&bits, &single, sizeof(bits));
    switch (dtype) {
      case Dtype::kF32:
        return put(single);
      case Dtype::kF64:
        return put(x);
      case Dtype::kI8:
        return put(int8_t(x));
      case Dtype::kI16:
        return put(int16_t(x));
      case Dtype::kI32:
        return put(int32_t(x));
      case Dtype::kI64:
        return put(int64_t(x));
      case Dtype::kU8:
        return put(uint8_t(std::abs(x)));
      case Dtype::kU16:
        return put(uint16_t(std::abs(x)));
      case Dtype::kU32:
        return put(uint32_t(std::abs(x)));
      case Dtype::kU64:
        return put(uint64_t(std::abs(x)));
      case Dtype::kBF16:
        put(uint16_t(bits >> 16));
        break;
      case Dtype::kF16:
        put(uint16_t(x ? bits >> 31 << 15 | (((bits << 1 >> 14) - (112 << 10))) : 0));
    }
    values[i] = x;  // the caller gives values that half types hold exactly
  }
};

struct Lookup {
  int taps;
  std::vector<Extent> extents;
  std::vector<std::vector<int>> terms;
  std::vector<double> weights;  // [derivative][tap][power]: any polynomials will do
  Array grid, direction;
  std::vector<Array> coords, nodes;
  std::vector<Array> ramp;  // origin, step and index
  bool has_direction, projective = false, moves_ramp = false;
};

enum Nest { kBatch, kPoints, kSummed, kChannels };

struct Case {
  Kind kind;
  Dtype dtype;
  std::vector<int> nests, sizes;  // of each loop
  Array values, cval, weights;
  bool has_cval = false, has_weights = false, adds = false;
  std::vector<Lookup> factors;

  int channels() const {
    int count = 1;
    for (size_t k = 0; k < sizes.size(); ++k) count *= nests[k] == kChannels ? sizes[k] : 1;
    return count;
  }

  // Whether the result is an integer, which takes `cval` at an undefined point.
  bool exact() { return unknown().dtype >= Dtype::kI8; }

  Array& unknown() {
    if (kind == Kind::kGather) return values;
    return kind == Kind::kScatter ? factors[0].grid : factors[0].direction;
  }
};

// An array along the loops that `has(nest)` accepts, with its axes in a random order.
template <typename F>
Array draw_array(Random& random, const Case& c, Dtype dtype, std::vector<int> core, F has) {
  std::vector<int> sizes = c.sizes, order;
  sizes.insert(sizes.end(), core.begin(), core.end());
  for (size_t k = 0; k < sizes.size(); ++k) {
    if (k >= c.sizes.size() || has(c.nests[k])) order.push_back(k);
  }
  const int layout = random.between(0, 4);
  auto rank = [&](size_t k) {  // planar, or channels last
    return k >= c.sizes.size()       ? 3
           : c.nests[k] == kChannels ? (layout < 2 ? 1 : 9)
                                     : 4 * c.nests[k];
  };
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return rank(a) < rank(b); });
  for (size_t i = 1; layout == 4 && i < order.size(); ++i) {
    std::swap(order[i], order[random.between(0, i)]);
  }
  Array array;
  array.dtype = dtype;
  array.strides.assign(sizes.size(), 0);
  int64_t count = 1;
  for (size_t i = order.size(); i-- > 0;) array.strides[order[i]] = count, count *= sizes[order[i]];
  array.values.resize(count);
  array.bytes.reset(new char[count * size_of(dtype)]);
  for (int64_t i = 0; i < count; ++i) array.set(i, random.between(-32, 32) / 8.0);
  return array;
}

inline double hostile(Random& random, int size, Dtype dtype) {
  using Limits = std::numeric_limits<double>;
  const double sign = random.pick({-1.0, 1.0});
  const double edge =
      random.pick({0, size - 1, size, 2 * size - 2, 2 * size}) + random.between(-6, 6) / 2.0;
  const double x = sign * random.pick({edge, edge, edge, 0x1p24, 0x1p30, 0x1p31, 0x1p32, 1e30,
                                       1e-42, 1e-310, Limits::infinity(), Limits::quiet_NaN()});
  if (dtype == Dtype::kI32) return x == x ? std::clamp(x, -0x1p31, 0x1p31 - 1) : 0;
  const double towards = random.pick({x, Limits::infinity(), -Limits::infinity()});
  return dtype == Dtype::kF32 ? std::nextafter(float(x), float(towards))
                              : std::nextafter(x, towards);
}

inline void draw_coordinates(Random& random, int size, int pattern, int hostility, Array& array) {
  double x = 0, step = 0;
  for (size_t i = 0; i < array.values.size(); ++i) {
    if (pattern == 0 || x < -3 || x > size + 2 || i == 0) {  // anywhere, or a new ray
      x = random.unit() * (size + 2) - 1.5;
      step = pattern == 1 ? random.unit() - 0.5 : 0;
    }
    x += step;
    array.set(i, hostility && random.one_in(hostility) ? hostile(random, size, array.dtype) : x);
  }
}

// A ramp of small whole numbers of eighths, over a power of two, so that its positions are exact.
inline void draw_ramp(Random& random, const Case& c, Dtype dtype, Lookup& f) {
  const int dims = f.extents.size();
  f.projective = random.one_in(3);
  for (int k = 0; k < 3; ++k) {
    const std::vector<int> core(k < 2, dims + f.projective);
    Array& x = f.ramp.emplace_back(draw_array(
        random, c, dtype, core, [&](int nest) { return nest != kChannels && random.one_in(2); }));
    for (size_t i = 0; i < x.values.size(); ++i) {
      const int entry = k < 2 ? i / x.strides.back() % core[0] : -1;
      if (entry == dims) {
        x.set(i, k ? 0 : random.pick({0.5, 2.0, -1.0}));
      } else if (k == 0) {
        x.set(i, random.between(-8, 8 * std::min(f.extents[entry].size, 30000)) / 8.0);
      }
    }
  }
  for (Array& x : f.coords) {
    x = draw_array(random, c, dtype, {}, [&](int nest) { return nest != kChannels; });
  }
  if (random.one_in(2)) f.coords.clear();
}

inline void draw_points(Random& random, const Case& c, bool large, Lookup& f) {
  const int dims = random.between(1, random.one_in(5) ? kMaxDims : 3);
  f.taps = random.pick({1, 2, 2, 2, 2, 3, 4, 4, 5, 6});
  if (dims > 3 || ((large || dims == 3) && !random.one_in(large ? 30 : 4)))
    f.taps = std::min(f.taps, 2);
  const int side =
      std::pow(large ? random.pick({150000, 150000, 3000000}) / c.channels() : 400, 1.0 / dims) + 1;
  const int pattern = random.between(0, 2), hostility = random.pick({0, 0, 3, 50});
  const bool located = f.taps == 2 && random.one_in(10);
  auto along_points = [&](int nest) { return nest != kChannels && !random.one_in(8); };
  for (int d = 0; d < dims; ++d) {
    const int size =
        large && !random.one_in(8) ? random.between(side / 2 + 1, side) : random.up_to(side);
    const auto boundary =
        located ? Boundary::kExtrapolate : Boundary(random.between(0, 4 + (f.taps <= 2)));
    const bool extrapolates = boundary == Boundary::kExtrapolate;
    const int origin = !extrapolates && random.one_in(4) ? random.between(0, size) : 0;
    f.extents.push_back(
        {size, origin, 0, boundary, boundary == Boundary::kMirror && random.one_in(2)});
    const Dtype dtype =
        located ? c.dtype : random.pick({Dtype::kF32, c.dtype, c.dtype, Dtype::kF64, Dtype::kI32});
    f.coords.push_back(draw_array(random, c, dtype, {}, along_points));
    if (located) f.nodes.push_back(draw_array(random, c, Dtype::kI32, {}, along_points));
    Array& drawn = located ? f.nodes.back() : f.coords.back();
    draw_coordinates(random, size, pattern, hostility, drawn);
    // Far beyond its edge, an extrapolation overflows in float32 and not in the oracle.
    for (size_t i = 0; extrapolates && !located && i < drawn.values.size(); ++i) {
      if (std::isfinite(drawn.values[i]) && std::abs(drawn.values[i]) > 2 * size + 9)
        drawn.set(i, -3);
    }
  }
  if (!located && random.one_in(6))
    draw_ramp(random, c, random.pick({Dtype::kF32, Dtype::kF64}), f);
}

inline void draw_terms(Random& random, bool directed, Lookup& f) {
  const size_t dims = f.extents.size();
  f.has_direction = directed;
  f.terms.assign(f.moves_ramp ? dims : directed ? random.between(1, 3) : 1, std::vector<int>(dims));
  int highest = 0;
  for (auto& term : f.terms) {
    for (int& n : term)
      highest = std::max(highest, n = directed ? random.between(0, f.taps - 1) : 0);
  }
  const bool linear = f.taps == 2 && !random.one_in(4);
  for (int i = 0; i < (highest + 1) * f.taps * f.taps; ++i) {
    constexpr double kLinear[] = {1, -1, 0, 1, -1, 0, 1, 0};
    f.weights.push_back(f.taps == 1 ? 1 : linear ? kLinear[i] : random.between(-8, 8) / 8.0);
  }
}

// Any operand may be narrower than the working dtype, but a result has at most 16 bits.
inline Dtype draw_dtype(Random& random, const Case& c, bool result) {
  const Dtype dtype = Dtype(random.between(0, int(Dtype::kU64)));
  const bool fits = size_of(dtype) <= (result ? 2 : size_of(c.dtype));
  return fits && random.one_in(3) ? dtype : c.dtype;
}

// Its terms, grid and direction.
inline void draw_rest(Random& random, const Case& c, bool first, Lookup& f) {
  const bool contract = first && c.kind == Kind::kContract,
             scatter = first && c.kind == Kind::kScatter;
  f.weights.clear();
  f.moves_ramp = contract && !f.ramp.empty() && random.one_in(2);
  draw_terms(random, contract || random.one_in(4), f);
  std::vector<int> shape;
  for (const Extent& extent : f.extents) shape.push_back(extent.size);
  f.grid = draw_array(random, c, draw_dtype(random, c, scatter), shape, [&](int nest) {
    return (nest == kBatch || nest == kChannels) && (scatter || !random.one_in(10));
  });
  if (!f.has_direction) return;
  const int entries = f.moves_ramp ? 2 * (shape.size() + f.projective) : f.terms.size();
  f.direction = draw_array(random, c, c.dtype, {entries}, [&](int nest) {
    return nest != kChannels && (contract ? nest != kSummed : !random.one_in(8));
  });
}

// A large case has enough points to be surveyed, sorted and threaded.
inline Case draw_case(Random& random, bool large) {
  Case c;
  c.kind = large && random.one_in(2) ? Kind::kScatter : Kind(random.between(0, 2));
  c.dtype = random.one_in(3) ? Dtype::kF64 : Dtype::kF32;
  const int points = large ? 60000 : 300;
  const int summed = c.kind != Kind::kScatter && random.one_in(3) ? random.up_to(points) : 1;
  const int limits[] = {large ? 2 : 4, points / summed, summed,
                        large ? random.pick({4, 24}) : random.pick({4, 4, 20, 80, 300})};
  for (int nest : {kBatch, kPoints, kSummed, kChannels}) {
    const bool most = large && (nest == kPoints || nest == kSummed);
    for (int room = limits[nest], depth = random.between(most, 2); depth > 0; --depth) {
      const int size = most && depth == 1 ? random.between(1, room) : random.up_to(room);
      c.nests.push_back(nest), c.sizes.push_back(size);
      room /= size;
    }
  }
  const bool gather = c.kind == Kind::kGather, across = gather && random.one_in(4);
  c.values =
      draw_array(random, c, across ? c.dtype : draw_dtype(random, c, gather), {}, [&](int nest) {
        return gather ? nest != kSummed && !(nest == kChannels && across) : !random.one_in(6);
      });
  c.factors.resize(random.one_in(4) ? random.between(2, 3) : 1);
  c.adds = gather && c.factors.size() > 1 && random.one_in(2);
  for (Lookup& f : c.factors) {
    const bool first = &f == &c.factors[0];
    c.adds && !first ? void(f = c.factors[0]) : draw_points(random, c, large, f);
    draw_rest(random, c, first, f);
  }
  // An integer result has no NaN, so nothing but a plain lookup says what an undefined point gives.
  const bool plain = c.factors.size() == 1 && !c.factors[0].has_direction;
  c.has_weights = random.one_in(4);
  if (gather && c.exact() && (!plain || c.has_weights || summed > 1))
    return draw_case(random, large);
  c.weights = draw_array(random, c, c.dtype, {},
                         [&](int nest) { return nest != kChannels && !random.one_in(4); });
  c.has_cval = gather && plain && random.one_in(2);
  c.cval = draw_array(random, c, c.dtype, {},
                      [&](int nest) { return nest == kChannels && random.one_in(2); });
  return c;
}

// A contract with the points and values of a scatter.
inline Case draw_companion(Random& random, Case c) {
  c.kind = Kind::kContract;
  draw_rest(random, c, true, c.factors[0]);
  return c;
}

}  // namespace jaxinterp::fuzz
