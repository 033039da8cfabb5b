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
  std::unique_ptr<char[]> bytes;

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
  std::vector<Array> coords;
  bool has_direction;
};

struct Case {
  Kind kind;
  Dtype dtype;
  std::vector<int> nests, sizes;  // of each loop. Nest 0 is the batch, 1 the points, 2 the channels
  Array values, cval;
  bool has_cval = false;
  std::vector<Lookup> factors;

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
    return k >= c.sizes.size() ? 3 : c.nests[k] == 2 ? (layout < 2 ? 1 : 5) : 4 * c.nests[k];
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

// One case in a few hundred is large enough to be sorted and threaded.
inline Case draw_case(Random& random) {
  Case c;
  const bool large = random.one_in(300);
  c.kind = Kind(random.between(0, 2));
  c.dtype = random.one_in(3) ? Dtype::kF64 : Dtype::kF32;
  const int limits[] = {large ? 2 : 4, large ? 60000 : 300, large ? 24 : random.pick({4, 20, 80})};
  for (int nest = 0; nest < 3; ++nest) {
    int room = limits[nest];
    for (int depth = random.between(large && nest == 1, 2); depth > 0; --depth) {
      const int size =
          large && nest == 1 && depth == 1 ? random.between(1, room) : random.up_to(room);
      c.nests.push_back(nest), c.sizes.push_back(size);
      room /= size;
    }
  }
  const bool gather = c.kind == Kind::kGather, summed = random.one_in(4);
  c.values = draw_array(random, c, c.dtype, {}, [&](int nest) {
    return gather ? nest != 2 || !summed : !random.one_in(6);
  });
  c.factors.resize(random.one_in(4) ? random.between(2, 3) : 1);
  for (Lookup& f : c.factors) {
    const bool first = &f == &c.factors[0];
    const bool contract = first && c.kind == Kind::kContract;
    const bool scatter = first && c.kind == Kind::kScatter;
    const int dims = random.between(1, 3);
    f.taps = std::max(random.pick({1, 2, 2, 2, 2, 3, 4, 4, 5, 6}), 1 + contract);
    if ((large || dims == 3) && !random.one_in(large ? 30 : 4)) f.taps = std::min(f.taps, 2);
    f.has_direction = contract || (f.taps > 1 && random.one_in(4));
    f.terms.assign(f.has_direction ? random.between(1, 3) : 1, std::vector<int>(dims));
    int highest = 0;
    for (auto& term : f.terms) {
      for (int& n : term)
        highest = std::max(highest, n = f.has_direction ? random.between(0, f.taps - 1) : 0);
    }
    for (int i = 0; i < (highest + 1) * f.taps * f.taps; ++i) {
      f.weights.push_back(f.taps == 1 ? 1 : random.between(-8, 8) / 8.0);
    }
    std::vector<int> shape;
    const int side = std::pow(large ? 150000 : 400, 1.0 / dims);
    const int pattern = random.between(0, 2), hostility = random.pick({0, 3, 50});
    for (int d = 0; d < dims; ++d) {
      const int size =
          large && !random.one_in(8) ? random.between(side / 2, side) : random.up_to(side);
      const int origin = random.one_in(4) ? random.between(0, size) : 0;
      f.extents.push_back({size, origin, 0, Boundary(random.between(0, 4))});
      shape.push_back(size);
      const Dtype dtype = random.pick({Dtype::kF32, c.dtype, c.dtype, Dtype::kF64, Dtype::kI32});
      f.coords.push_back(draw_array(random, c, dtype, {},
                                    [&](int nest) { return nest != 2 && !random.one_in(8); }));
      draw_coordinates(random, size, pattern, hostility, f.coords.back());
    }
    const bool any_dtype = c.factors.size() == 1 && !scatter && random.one_in(4);
    const Dtype dtype = any_dtype ? Dtype(random.between(0, int(Dtype::kU64))) : c.dtype;
    f.grid = draw_array(random, c, dtype, shape,
                        [&](int nest) { return nest != 1 && (scatter || !random.one_in(10)); });
    if (f.has_direction) {
      f.direction = draw_array(random, c, c.dtype, {int(f.terms.size())}, [&](int nest) {
        return nest != 2 && (contract || !random.one_in(8));
      });
    }
  }
  if (gather && !summed && c.factors.size() == 1 && !c.factors[0].has_direction) {
    c.has_cval = random.one_in(2);
    c.cval =
        draw_array(random, c, c.dtype, {}, [&](int nest) { return nest == 2 && random.one_in(2); });
  }
  return c;
}

// The call, as jaxinterp/_native.py would write it.
struct Written {
  std::vector<Buffer> buffers;
  std::vector<int64_t> plan;
  std::vector<double> constants;
};

inline Written write(Case& c) {
  Written w;
  const size_t loops = c.sizes.size();
  auto buffer = [](Array& x) { return Buffer{x.bytes.get(), x.dtype, int64_t(x.values.size())}; };
  size_t result_number = 0;
  auto operand = [&](Array& x) {
    w.plan.push_back(w.buffers.size());
    if (&x == &c.unknown()) {
      result_number = w.plan.size() - 1;
    } else {
      w.buffers.push_back(buffer(x));
    }
    w.plan.push_back(0);
    w.plan.insert(w.plan.end(), x.strides.begin(), x.strides.begin() + loops);
  };
  w.plan.push_back(int(c.kind));
  for (int nest = 0; nest < 3; ++nest) {
    w.plan.push_back(std::count(c.nests.begin(), c.nests.end(), nest));
    for (size_t k = 0; k < loops; ++k) {
      if (c.nests[k] == nest) w.plan.push_back(c.sizes[k]);
    }
  }
  operand(c.values);
  w.plan.push_back(c.factors.size());
  for (Lookup& f : c.factors) {
    w.plan.insert(w.plan.end(),
                  {int(f.extents.size()), f.taps, f.has_direction, int(f.terms.size())});
    for (const auto& term : f.terms) w.plan.insert(w.plan.end(), term.begin(), term.end());
    w.constants.insert(w.constants.end(), f.weights.begin(), f.weights.end());
    w.constants.push_back(NAN);
    for (size_t d = 0; d < f.extents.size(); ++d) {
      const Extent& extent = f.extents[d];
      w.plan.insert(w.plan.end(),
                    {extent.size, extent.origin, int(extent.boundary), f.grid.strides[loops + d]});
      operand(f.coords[d]);
    }
    operand(f.grid);
    if (f.has_direction) w.plan.push_back(f.direction.strides[loops]), operand(f.direction);
  }
  w.plan.push_back(c.has_cval);
  if (c.has_cval) operand(c.cval);
  w.plan[result_number] = w.buffers.size();
  w.buffers.push_back(buffer(c.unknown()));
  return w;
}

}  // namespace jaxinterp::fuzz
