// The taps of one vector of points: their offsets and their weights.
#pragma once

#include "microkernels.h"
#include "simd/boundary.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

constexpr int power(int base, int exponent) {
  return exponent ? base * power(base, exponent - 1) : 1;
}

// Calls f(dims, taps) with constants. Only the common rules are unrolled; for the rest taps is 0.
template <typename T, typename F>
JAXINTERP_INLINE void specialise(const Stencil<T>& stencil, F f) {
  specialise<1, 2, 3>(stencil.dims, [&](auto dims) JAXINTERP_LAMBDA {
    specialise<1, 2, 4, 0>(stencil.taps, [&](auto taps) JAXINTERP_LAMBDA { f(dims, taps); });
  });
}

// Taps are numbered with the last axis running fastest.
template <typename T, int kDims, int kTaps, typename Offset = int32_t>
class Footprint {
 public:
  using V = Vec<T>;
  using I = Indices<T>;
  using Offsets = Vec<Offset, kLanes<T>>;
  static constexpr int kAxisCapacity = kTaps ? kTaps : kMaxTaps;
  static constexpr int kCapacity = power(kAxisCapacity, kDims);

  JAXINTERP_INLINE Footprint(const Stencil<T>& stencil, const Spots<T>& spots, const Window& window)
      : stencil_(stencil), spots_(spots), window_(window), taps_(stencil.taps) {
    steps_[0] = 0;
    expand(steps_, [&](int d, int j, Offset step) { return step + j * stride(d); });
  }

  JAXINTERP_INLINE int taps() const { return kTaps ? kTaps : taps_; }
  JAXINTERP_INLINE int total() const { return power(taps(), kDims); }

  // How far a tap lies from the first, for an interior point.
  JAXINTERP_INLINE Offset step(int tap) const { return steps_[tap]; }

  // Whether no point of the vector at `i` needs a boundary rule. If so, gives the first taps.
  JAXINTERP_INLINE bool interior(int i, Offsets& first) const {
    using U = Vec<uint32_t, kLanes<T>>;
    I index[kDims], outside{};
    JAXINTERP_UNROLL
    for (int d = 0; d < kDims; ++d) {
      index[d] = I(U(start(d, i)) - uint32_t(window_.low[d]));
      outside |= beyond(index[d], window_.size[d] - taps() + 1);
    }
    if (any_negative(outside)) return false;
    first = base(i);
    JAXINTERP_UNROLL
    for (int d = 0; d < kDims; ++d) first += convert<Offset>(index[d]) * stride(d);
    return true;
  }

  // Every tap's offset, negative outside.
  JAXINTERP_INLINE void offsets(int i, Offsets* result) const {
    I gone{};
    JAXINTERP_UNROLL
    for (int d = 0; d < kDims; ++d) gone |= unreached(start(d, i), stencil_.extents[d], taps());
    if (!any_negative(~gone)) {
      result[0] = splat<Offsets>(-1);
      for (int tap = 1; tap < total(); ++tap) result[tap] = result[0];
      return;
    }
    Offsets along[kDims][kAxisCapacity];
    JAXINTERP_UNROLL
    for (int d = 0; d < kDims; ++d) {
      I nodes[kAxisCapacity];
      fold(start(d, i), stencil_.extents[d], taps(), nodes);
      for (int j = 0; j < taps(); ++j) {
        const I index = max(nodes[j], splat<I>(-1)) - window_.low[d];
        const I outside = beyond(index, window_.size[d]) >> 31;
        along[d][j] = convert<Offset>(index & ~outside) * stride(d) | convert<Offset>(outside);
      }
    }
    result[0] = base(i);
    expand(result, [&](int d, int j, Offsets sum) JAXINTERP_LAMBDA {
      return (sum | along[d][j]) < 0 ? splat<Offsets>(-1) : sum + along[d][j];
    });
  }

  // One term's weights, times `scale`. NaN at a lost point.
  JAXINTERP_INLINE void weights(int i, int term, V scale, V* result) const {
    if constexpr (kTaps == 1) {
      V sum = load<V>(spots_.fraction[0] + i);
      for (int d = 1; d < kDims; ++d) sum += load<V>(spots_.fraction[d] + i);
      result[0] = sum * 0 + scale;
      return;
    }
    V along[kDims][kAxisCapacity];
    weights_along(i, term, along);
    result[0] = scale;
    expand(result, [&](int d, int j, V weight) JAXINTERP_LAMBDA { return weight * along[d][j]; });
  }

  // The weights of all terms, summed along the direction if there is one.
  JAXINTERP_INLINE void weights(int i, V* result) const {
    weights(i, 0, stencil_.directed ? load<V>(spots_.direction[0] + i) : splat<V>(1), result);
    for (int term = 1; stencil_.directed && term < stencil_.terms; ++term) {
      V more[kCapacity];
      weights(i, term, load<V>(spots_.direction[term] + i), more);
      for (int tap = 0; tap < total(); ++tap) result[tap] += more[tap];
    }
  }

  // Adds each term's weighted sum of `dots(tap)` to its row of `slopes`.
  template <typename F>
  JAXINTERP_INLINE void add_slopes(int i, F dots, T* slopes) const {
    for (int term = 0; term < stencil_.terms; ++term) {
      V along[kDims][kAxisCapacity], sums[kCapacity / kAxisCapacity];
      weights_along(i, term, along);
      sums[0] = V{};
      // Sums out one axis at a time, from the last.
      JAXINTERP_UNROLL
      for (int d = kDims - 1; d >= 0; --d) {
        auto entry = [&](int k) JAXINTERP_LAMBDA { return d == kDims - 1 ? dots(k) : sums[k]; };
        for (int k = 0; k < power(taps(), d); ++k) {
          V sum = -V{};
          for (int j = 0; j < taps(); ++j) sum += along[d][j] * entry(k * taps() + j);
          sums[k] = sum;
        }
      }
      T* slope = slopes + term * kPitch + i;
      store(slope, load<V>(slope) + sums[0]);
    }
  }

 private:
  JAXINTERP_INLINE I start(int d, int i) const { return load<I>(spots_.start[d] + i); }
  JAXINTERP_INLINE Offset stride(int d) const { return Offset(window_.stride[d]); }
  JAXINTERP_INLINE Offsets base(int i) const {
    return spots_.based ? convert<Offset>(load<I>(spots_.base + i)) : Offsets{};
  }

  JAXINTERP_INLINE void weights_along(int i, int term, V along[][kAxisCapacity]) const {
    JAXINTERP_UNROLL
    for (int d = 0; d < kDims; ++d) {
      const V t = load<V>(spots_.fraction[d] + i);
      const int derivative = stencil_.derivatives[term][d];
      for (int j = 0; j < taps(); ++j) {
        const T* coefficients = stencil_.weights[derivative][j];
        V weight = splat<V>(coefficients[taps() - 1]);
        for (int p = taps() - 2; p >= 0; --p) weight = weight * t + coefficients[p];
        along[d][j] = taps() == 1 ? t * 0 + weight : weight;
      }
      if (derivative) {
        const I level = flat(start(d, i), stencil_.extents[d], taps());
        for (int j = 0; j < taps(); ++j) along[d][j] = if_negative(level, t * 0, along[d][j]);
      }
    }
  }

  // Grows one entry into one for each tap, an axis at a time.
  template <typename E, typename F>
  JAXINTERP_INLINE void expand(E* entries, F next) const {
    JAXINTERP_UNROLL
    for (int d = 0; d < kDims; ++d) {
      for (int k = power(taps(), d) - 1; k >= 0; --k) {
        const E entry = entries[k];
        for (int j = 0; j < taps(); ++j) entries[k * taps() + j] = next(d, j, entry);
      }
    }
  }

  const Stencil<T>& stencil_;
  const Spots<T>& spots_;
  const Window window_;
  const int taps_;
  Offset steps_[kCapacity];
};

template <typename T>
int find_outside(const Stencil<T>& stencil, const Spots<T>& spots, int32_t* points, T* weights) {
  using V = Vec<T>;
  using I = Indices<T>;
  Window window = {};
  for (int d = 0; d < stencil.dims; ++d) window.size[d] = stencil.extents[d].size;
  const bool fills_lost = stencil.lost == stencil.lost;  // integers have no NaN
  int count = 0;
  specialise(stencil, [&](auto dims, auto taps) JAXINTERP_LAMBDA {
    using Taps = Footprint<T, dims, taps <= 2 ? taps : 0>;
    const Taps footprint(stencil, spots, window);
    for (int i = 0; i < spots.count; i += kLanes<T>) {
      I offsets[Taps::kCapacity];
      if (footprint.interior(i, offsets[0])) continue;
      V own[Taps::kCapacity], sum{};
      footprint.offsets(i, offsets);
      footprint.weights(i, 0, splat<V>(1), own);
      I none_inside = offsets[0];
      for (int tap = 0; tap < footprint.total(); ++tap) {
        sum += if_negative(offsets[tap], own[tap], V{});
        none_inside &= offsets[tap];
      }
      sum = if_negative(none_inside, 0 * sum + 1, sum);  // exactly 1, or NaN at a lost point
      store(weights + i, sum);
      uint32_t chosen = signs(sum != 0) & (fills_lost ? ~0u : signs(sum == sum));
      chosen &= (1u << min(spots.count - i, kLanes<T>)) - 1;
      for (; chosen; chosen &= chosen - 1) points[count++] = i + __builtin_ctz(chosen);
    }
  });
  return count;
}

template <typename T, int kDims, int kTaps>
void tabulate_block(const Stencil<T>& stencil, const Spots<T>& spots, const Window& window,
                    int width, int spares, int32_t limit, Table<T>& table) {
  using Taps = Footprint<T, kDims, kTaps>;
  using I = Indices<T>;
  const Taps footprint(stencil, spots, window);
  const int count = spots.count, total = footprint.total();
  // An odd number of cache lines, so that the taps of a point fall in different cache sets.
  const int pitch = ((count + kMaxLanes - 1) / kMaxLanes | 1) * kMaxLanes;

  uint32_t edges = 0;
  for (int i = 0; i < count; i += kLanes<T>) {
    Vec<T> weights[Taps::kCapacity];
    footprint.weights(i, weights);
    for (int tap = 0; tap < total; ++tap) store(table.weight + tap * pitch + i, weights[tap]);

    if (I first; footprint.interior(i, first)) {
      for (int tap = 0; tap < total; ++tap) {
        store(table.offset + tap * pitch + i, first + footprint.step(tap));
      }
      edges |= uint32_t{any_negative(limit - (first + footprint.step(total - 1)))} << i / kGroup;
      continue;
    }
    I offsets[Taps::kCapacity], outside{};
    footprint.offsets(i, offsets);
    for (int tap = 0; tap < total; ++tap) {
      const I spare = ~((iota<I>() + tap * kMaxLanes) & (spares - 1)) * width;
      store(table.offset + tap * pitch + i, offsets[tap] < 0 ? spare : offsets[tap]);
      outside |= beyond(offsets[tap], limit + 1);
    }
    edges |= uint32_t{any_negative(outside)} << i / kGroup;
  }
  table.taps = total, table.pitch = pitch, table.count = count, table.edges = edges;
}

template <typename T>
void tabulate(const Stencil<T>& stencil, const Spots<T>& spots, const Window& window, int width,
              int spares, int32_t limit, Table<T>& table) {
  specialise(stencil, [&](auto dims, auto taps) JAXINTERP_LAMBDA {
    tabulate_block<T, dims, taps>(stencil, spots, window, width, spares, limit, table);
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
