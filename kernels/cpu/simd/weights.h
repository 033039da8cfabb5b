// The weights of a block's taps, and the sums over taps that both kinds of microkernel share.
#pragma once

#include "drivers/tuning.h"
#include "microkernels.h"
#include "simd/addresses.h"
#include "simd/boundary.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// One term's weights along each axis, for one vector of points. NaN at an undefined point.
template <typename T, int kDims, int kTaps>
struct AxisWeights {
  using V = Vec<T>;
  static constexpr int kMostTaps = kDims ? power(kTaps, kDims) : kMaxFootprint;
  const int dims, taps;
  V along[kDims ? kDims : kMaxDims][kTaps ? kTaps : kMaxTaps];

  JAXINTERP_INLINE AxisWeights(const Stencil<T>& stencil, const Locations<T>& at, int i, int term)
      : dims(kDims ? kDims : stencil.dims), taps(kTaps ? kTaps : stencil.taps) {
    repeat<kDims>(dims, [&](int d) JAXINTERP_LAMBDA {
      const V t = load<V>(at.fraction[d] + i);
      const int derivative = term < 0 ? 0 : stencil.derivatives[term][d];
      const int taps = kTaps ? kTaps : this->taps;
      repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
        const T* coefficients = stencil.weights[derivative][j];
        V weight = broadcast<V>(coefficients[taps - 1]);
        for (int p = taps - 2; p >= 0; --p) weight = weight * t + coefficients[p];
        along[d][j] = taps == 1 ? t * 0 + weight : weight;
      });
      if (derivative && clamps(stencil.extents[d])) {
        const auto level = flat(load<Indices<T>>(at.start[d] + i), stencil.extents[d], taps);
        repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
          along[d][j] = if_negative(level, t * 0, along[d][j]);
        });
      }
    });
  }

  // The weighted sum of `entry(tap)` over the axes from kAxis on, from the last inwards.
  template <int kAxis = 0, typename F>
  JAXINTERP_INLINE V sum(F entry, int first = 0) const {
    if constexpr (kDims == 0) {
      V sums[kMostTaps];
      sums[0] = V{};
      for (int d = dims - 1; d >= 0; --d) {
        repeat<0>(power(taps, d), [&](int k) JAXINTERP_LAMBDA {
          V total = -V{};
          repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
            total += along[d][j] * (d < dims - 1 ? sums[k * taps + j] : entry(k * taps + j));
          });
          sums[k] = total;
        });
      }
      return sums[0];
    } else if constexpr (kAxis == kDims) {
      return entry(first);
    } else {
      V total = -V{};
      repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
        total += along[kAxis][j] * sum<kAxis + 1>(entry, first * kTaps + j);
      });
      return total;
    }
  }
};
constexpr int kNoDerivative = -1;  // in place of a term

template <typename T, int kDims, int kTaps>
__attribute__((noinline)) void weigh_block(const Stencil<T>& stencil, const Locations<T>& at,
                                           T* __restrict table) {
  using V = Vec<T>;
  using Axes = AxisWeights<T, kDims, kTaps>;
  const int total = kDims ? Axes::kMostTaps : stencil.footprint, pitch = at.pitch;
  auto pass = [&](int term, bool adds) JAXINTERP_LAMBDA {
    for (int i = 0, count = at.count; i < count; i += kLanes<T>) {
      const Axes axes(stencil, at, i, term);
      V weights[Axes::kMostTaps];
      weights[0] = term < 0 ? broadcast<V>(1) : load<V>(at.direction[term] + i);
      if (stencil.weighted) weights[0] *= load<V>(at.weight + i);
      expand<kDims, kTaps>(weights, axes.dims, kTaps ? kTaps : axes.taps,
                           [&](int d, int j, V x)
                               JAXINTERP_LAMBDA { return x * axes.along[d][j]; });
      repeat<kDims ? Axes::kMostTaps : 0>(total, [&](int tap) JAXINTERP_LAMBDA {
        T* to = table + tap * pitch + i;
        store(to, adds ? load<V>(to) + weights[tap] : weights[tap]);
      });
    }
  };
  if (!stencil.directed) return pass(kNoDerivative, false);
  for (int term = 0; term < stencil.terms; ++term) pass(term, term > 0);
}

template <typename T>
void weigh(const Stencil<T>& stencil, const Locations<T>& at, T* table) {
  specialise(stencil,
             [&](auto dims, auto taps) { weigh_block<T, dims, taps>(stencil, at, table); });
}

// Each axis turns two neighbouring dots into their interpolation and their slope, which leaves
// every mixed derivative of a linear lookup.
template <typename T, int kDims>
class LinearSlopes {
 public:
  JAXINTERP_INLINE explicit LinearSlopes(const Stencil<T>& stencil)
      : terms_(stencil.terms), weighted_(stencil.weighted) {
    for (int term = 0; term < terms_; ++term) {
      places_[term] = 0;
      for (int d = 0; d < kDims; ++d)
        places_[term] = 2 * places_[term] + stencil.derivatives[term][d];
    }
  }

  JAXINTERP_INLINE void write(const Locations<T>& at, int i, Vec<T>* dots, bool add,
                              T* slopes) const {
    using V = Vec<T>;
    V undefined{}, mixed[1 << kDims];
    repeat<kDims>(0, [&](int d) JAXINTERP_LAMBDA {
      const V t = load<V>(at.fraction[d] + i);
      const int apart = 1 << (kDims - 1 - d);
      repeat<(1 << kDims) / 2>(0, [&](int k) JAXINTERP_LAMBDA {
        V &low = dots[k / apart * 2 * apart + k % apart], &high = (&low)[apart];
        const V slope = high - low;
        low = multiply_add(t, high, (1 - t) * low), high = slope;
      });
      undefined += t * 0;
    });
    repeat<1 << kDims>(0, [&](int k) JAXINTERP_LAMBDA { mixed[k] = dots[k] + undefined; });
    const V scale = weighted_ ? load<V>(at.weight + i) : broadcast<V>(1);
    for (int term = 0; term < terms_; ++term) {
      T* slope = slopes + term * at.pitch + i;
      store(slope, multiply_add(mixed[places_[term]], scale, add ? load<V>(slope) : V{}));
    }
  }

 private:
  const int terms_;
  const bool weighted_;
  int places_[kMaxTerms];
};

template <typename T, int kDims, int kTaps>
__attribute__((noinline)) void block_slopes(const Stencil<T>& stencil, const Locations<T>& at,
                                            const Footprints& footprints, const T* dots, bool add,
                                            T* __restrict slopes) {
  using V = Vec<T>;
  using Axes = AxisWeights<T, kDims, kTaps>;
  const int pitch = at.pitch, count = at.count;
  // A point with no tap inside ignores its values, even NaN.
  auto dot = [&](int i, int tap) JAXINTERP_LAMBDA {
    const auto reached = lanes_of<V>(footprints.reached[i / kGroup] >> i % kGroup);
    return reached ? load<V>(dots + tap * pitch + i) : V{};
  };
  if constexpr (kDims > 0 && kTaps == 2) {
    const LinearSlopes<T, kDims> linear(stencil);
    for (int i = 0; i < count; i += kLanes<T>) {
      V own[Axes::kMostTaps];
      repeat<Axes::kMostTaps>(0, [&](int tap) JAXINTERP_LAMBDA { own[tap] = dot(i, tap); });
      linear.write(at, i, own, add, slopes);
    }
    return;
  }
  for (int term = 0; term < stencil.terms; ++term) {
    for (int i = 0; i < count; i += kLanes<T>) {
      V sum = Axes(stencil, at, i, term).sum([&](int tap) JAXINTERP_LAMBDA { return dot(i, tap); });
      if (stencil.weighted) sum *= load<V>(at.weight + i);
      T* slope = slopes + term * pitch + i;
      store(slope, add ? load<V>(slope) + sum : sum);
    }
  }
}

template <typename T>
void slopes(const Stencil<T>& stencil, const Locations<T>& at, const Footprints& footprints,
            const T* dots, bool add, T* slopes) {
  if (stencil.taps == 2 && !stencil.linear)
    return block_slopes<T, 0, 2>(stencil, at, footprints, dots, add, slopes);
  specialise(stencil, [&](auto dims, auto taps) {
    constexpr bool kRare = taps == 1;
    block_slopes<T, kRare ? 0 : dims, kRare ? 0 : taps>(stencil, at, footprints, dots, add, slopes);
  });
}

template <typename T, int kDims, int kTaps>
__attribute__((noinline)) void add_block_cval(const Stencil<T>& stencil, const Locations<T>& at,
                                              const T* cval, int channels, const View& view) {
  using V = Vec<T>;
  using I = Indices<T>;
  T* const values = static_cast<T*>(view.data);
  const int dims = kDims ? kDims : stencil.dims, taps = kTaps ? kTaps : stencil.taps;
  for (int i = 0; i < at.count; i += kLanes<T>) {
    I edge{};
    for (int d = 0; d < dims; ++d) {
      edge |= beyond(load<I>(at.start[d] + i), stencil.extents[d].size - taps + 1);
    }
    if (!any_negative(edge)) continue;

    const AxisWeights<T, kDims, kTaps> axes(stencil, at, i, kNoDerivative);
    V inside = broadcast<V>(1), outside{};  // the weights of the taps over the axes so far
    I none{};
    repeat<kDims>(dims, [&](int d) JAXINTERP_LAMBDA {
      I nodes[kMaxTaps], all_outside = ~I{};
      fold<kTaps>(load<I>(at.start[d] + i), stencil.extents[d], taps, nodes);
      V in{}, out{};
      for (int j = 0; j < taps; ++j) {
        in += if_negative(nodes[j], V{}, axes.along[d][j]);
        out += if_negative(nodes[j], axes.along[d][j], V{});
        all_outside &= nodes[j];
      }
      outside = outside * (in + out) + inside * out;
      inside *= in, none |= all_outside;
    });
    outside = if_negative(none, 0 * outside + 1, outside);  // exactly 1, or NaN if undefined
    // Where `cval` is the whole value, its bits are copied.
    Mask<V> whole = taps == 1 && !stencil.weighted ? outside == 1 : Mask<V>{};
    if (stencil.exact) whole |= outside != outside;
    const auto takes = (outside != 0) & ((outside == outside) | whole);
    if (stencil.weighted) outside *= load<V>(at.weight + i);
    auto update = [](V value, V weight, V own, Mask<V> whole)
                      JAXINTERP_LAMBDA { return whole ? own : multiply_add(weight, own, value); };
    const int lanes = min(at.count - i, kLanes<T>);
    for (int c = 0; view.step == 1 && c < channels; ++c) {
      T* plane = values + c * view.channel_step + i;
      const V old = load_first<V>(plane, lanes);
      store_first(plane, takes ? update(old, outside, broadcast<V>(cval[c]), whole) : old, lanes);
    }
    for (int lane = 0; view.step != 1 && lane < lanes; ++lane) {
      for (int c = 0; takes[lane] && c < channels; c += kLanes<T>) {
        T* row = values + (i + lane) * view.step + c;
        const int n = min(channels - c, kLanes<T>);
        const V weight = broadcast<V>(outside[lane]), own = load_first<V>(cval + c, n);
        store_first(row, update(load_first<V>(row, n), weight, own, whole[lane] + Mask<V>{}), n);
      }
    }
  }
}

template <typename T>
void add_cval(const Stencil<T>& stencil, const Locations<T>& at, const T* cval, int channels,
              const View& values) {
  specialise(stencil, [&](auto dims, auto taps) {
    constexpr bool kRare = taps != 2;
    add_block_cval<T, kRare ? 0 : dims, kRare ? 0 : taps>(stencil, at, cval, channels, values);
  });
}

// Calls `f` with the number of taps where it is small enough to keep them in registers, else 0.
template <typename F>
JAXINTERP_INLINE void specialise_taps(int taps, F f) {
  specialise<1, 2, 4, 8, 0>(taps, f);
}

// The sum of `weight(tap) * node(tap)`. A single tap that nothing scales copies the node's bits.
template <int kTaps, typename T, typename Weight, typename Node>
JAXINTERP_INLINE auto weighted_sum(const Stencil<T>& stencil, int taps, Weight weight, Node node) {
  using V = decltype(node(0));
  if (taps == 1 && !stencil.directed && !stencil.weighted) {
    return weight(0) == weight(0) ? node(0) : stencil.exact ? V{} : weight(0);
  }
  V sum = weight(0) * node(0);
  if (taps <= 8) {
    repeat<(kTaps > 1 ? kTaps - 1 : 0)>(taps - 1, [&](int k) JAXINTERP_LAMBDA {
      sum = multiply_add(weight(k + 1), node(k + 1), sum);
    });
    return sum;
  }
  // Two sums, so that each addition need not wait for the one before.
  V other = taps % 2 ? V{} : multiply_add(weight(1), node(1), V{});
  for (int tap = 2 - taps % 2; tap < taps; tap += 2) {
    sum = multiply_add(weight(tap), node(tap), sum);
    other = multiply_add(weight(tap + 1), node(tap + 1), other);
  }
  return sum + other;
}

// Up to a whole vector from a stream that the next block will continue.
template <typename T>
JAXINTERP_INLINE Vec<T> load_ahead(const T* from, int count) {
  prefetch(from, kStreamAhead);
  return count >= kLanes<T> ? load<Vec<T>>(from) : load_first<Vec<T>>(from, count);
}

// Writes the first `count` lanes, or all if there are fewer.
template <typename V>
JAXINTERP_INLINE void write(Lane<V>* to, V v, int64_t count, Combine how) {
  const bool whole = count >= kLanesOf<V>;
  if (how > Combine::kStream) {
    const V old = whole ? load<V>(to) : load_first<V>(to, count);
    v = how == Combine::kAdd ? old + v : old * v;
  }
  if (!whole) return store_first(to, v, count);
  how == Combine::kStream ? stream(to, v) : store(to, v);
}

}  // namespace jaxinterp::JAXINTERP_ISA
