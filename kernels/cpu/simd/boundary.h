// From coordinates to indices: the only code that knows what the boundaries mean.
#pragma once

#include "microkernels.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// Negative in the lanes whose index is not in [0, size).
template <typename I>
JAXINTERP_INLINE I beyond(I index, int32_t size) {
  using U = Vec<uint32_t, kLanesOf<I>>;
  return index | I(uint32_t(size - 1) - U(index));
}

// The nodes of consecutive taps. They are negative for a lost point, and outside `constant`.
template <typename I>
JAXINTERP_INLINE void fold(I start, const Extent& extent, int taps, I* nodes) {
  const I lost = start == kLost;
  start &= ~lost;
  const I last = splat<I>(extent.size - 1);
  switch (extent.boundary) {
    case Boundary::kConstant:
      for (int j = 0; j < taps; ++j) nodes[j] = (start + j > last) | (start + j) | lost;
      return;
    case Boundary::kNearest:
      for (int j = 0; j < taps; ++j) nodes[j] = min(max(start + j, I{}), last) | lost;
      return;
    default:
      // Past the end, a period runs back down again, except for wrap, whose period ends there.
      const int32_t turn = extent.period - (extent.boundary == Boundary::kReflect);
      for (int j = 0; j < taps; ++j) {
        nodes[j] = (start > last ? turn - start : start) | lost;
        start = start + 1 == extent.period ? I{} : start + 1;
      }
  }
}

// Negative where all taps are outside.
template <typename I>
JAXINTERP_INLINE I unreached(I start, const Extent& extent, int taps) {
  if (extent.boundary != Boundary::kConstant) return I{};
  return beyond(start + (taps - 1), extent.size + taps - 1);
}

// Negative where all taps are clamped to one node, so that every slope is exactly zero.
template <typename I>
JAXINTERP_INLINE I flat(I start, const Extent& extent, int taps) {
  if (extent.boundary != Boundary::kNearest) return I{};
  return (start + taps <= 1) | (start >= extent.size - 1) | -(extent.size == 1);
}

template <typename I>
JAXINTERP_INLINE I modulo(I index, int32_t period) {
  if (!any_negative(beyond(index, period))) return index;
  index -= convert<int32_t>(convert<double>(index) * (1.0 / period)) * period;
  index = index < 0 ? index + period : index;
  return index >= period ? index - period : index;
}

inline void fold_range(const Extent& extent, int32_t first, int count, int32_t* nodes) {
  using I = Vec<int32_t>;
  for (int i = 0; i < count; i += kLanes<int32_t>) {
    I folded;
    fold(modulo(iota<I>() + (first + i), extent.period), extent, 1, &folded);
    store_first(nodes + i, folded, min(count - i, kLanes<int32_t>));
  }
}

// Replaces coordinates beyond ±kFar with a small float plus an integer that read the same taps.
// Leaves NaN in a lost lane.
template <typename W>
__attribute__((noinline)) void bring_near(W* c, int32_t* whole, int lanes, int32_t period) {
  for (int i = 0; i < lanes; ++i) {
    whole[i] = 0;
    if (!(c[i] >= kFar || c[i] <= -kFar)) continue;
    const double near = period ? __builtin_fmod(c[i], period) : c[i] > 0 ? kFar : -kFar;
    if (near == near) whole[i] = int32_t(near);
    c[i] = W(near - whole[i]);
  }
}

// The node that the taps surround. jaxinterp/_weights.py gives the three rules.
template <typename V>
JAXINTERP_INLINE V node_of(V c, int taps) {
  if (taps % 2 == 0) return floor(c);
  const V positive = taps == 1 ? max(c, -c) : c, below = floor(positive);
  const V nearest = positive - below >= Lane<V>(0.5) ? below + 1 : below;
  return positive == c ? nearest : -nearest;
}

template <typename T, typename C>
void locate_floats(const C* coordinates, int count, const Extent extent, int taps, int32_t* start,
                   T* fraction) {
  using W = decltype(T() + C());
  using V = Vec<W>;
  using I = Indices<W>;
  constexpr int kN = kLanes<W>;
  const int32_t shift = extent.origin - (taps - 1) / 2;

  auto split = [&](V c, I extra, int i) JAXINTERP_LAMBDA {
    const V node = node_of(c, taps);
    store(fraction + i, convert<T>(c - node));
    const I first = convert<int32_t>(node) + extra + shift;
    store(start + i, extent.period ? modulo(first, extent.period) : first);
  };
  for (int i = 0; i < count; i += kN) {
    prefetch(coordinates + i, ahead_of(count));
    V c = convert<W>(__builtin_expect(i + kN <= count, 1)
                         ? load<Vec<C, kN>>(coordinates + i)
                         : load_first<Vec<C, kN>>(coordinates + i, count - i));
    // Magnitudes order as their bits do, with NaN last.
    const Mask<V> magnitude = Mask<V>(c) & ~Mask<V>(-V{});
    if (__builtin_expect(!any_negative(Mask<V>(splat<V>(kFar)) - magnitude), 1)) {
      split(c, I{}, i);
      continue;
    }
    W near[kN];
    int32_t whole[kN];
    store(near, c);
    bring_near(near, whole, kN, extent.period);
    c = load<V>(near);
    split(c == c ? c : V{}, load<I>(whole), i);
    for (int lane = 0; lane < kN; ++lane) {
      if (near[lane] != near[lane]) start[i + lane] = kLost, fraction[i + lane] = near[lane];
    }
  }
}

template <typename T>
void locate_integers(const int32_t* coordinates, int count, const Extent extent, int taps,
                     int32_t* start, T* fraction) {
  using I = Indices<T>;
  const int32_t shift = extent.origin - (taps - 1) / 2;
  for (int i = 0; i < count; i += kLanes<T>) {
    prefetch(coordinates + i, ahead_of(count));
    const I c = load_first<I>(coordinates + i, min(count - i, kLanes<T>));
    store(start + i, extent.period ? modulo(modulo(c, extent.period) + shift, extent.period)
                                   : min(max(c, splat<I>(-kFar)), splat<I>(kFar)) + shift);
    store(fraction + i, Vec<T>{});
  }
}

template <typename T>
void locate(const void* coordinates, Dtype dtype, int count, const Extent& extent, int taps,
            int32_t* start, T* fraction) {
  if (dtype == Dtype::kF32) {
    locate_floats(static_cast<const float*>(coordinates), count, extent, taps, start, fraction);
  } else if (dtype == Dtype::kF64) {
    locate_floats(static_cast<const double*>(coordinates), count, extent, taps, start, fraction);
  } else {
    locate_integers(static_cast<const int32_t*>(coordinates), count, extent, taps, start, fraction);
  }
}

template <typename T>
void find_tiles(const Stencil<T>& stencil, const int32_t* start, int count, const Tiling& tiling,
                int32_t* first, int32_t* last, int32_t* group_first, int32_t* group_last) {
  using I = Vec<int32_t>;
  const Extent extent = stencil.extents[tiling.axis];
  const int taps = stencil.taps, shift = tiling.shift;
  const I none = splat<I>(INT32_MAX), final_tile = splat<I>(tiling.count - 1);
  for (int group = 0; group * kGroup < count; ++group) {
    I lowest = none, highest = splat<I>(-1);
    for (int i = group * kGroup; i < (group + 1) * kGroup; i += kLanes<int32_t>) {
      I low = load<I>(start + i), high = low + (taps - 1);
      if (any_negative(low | beyond(high, extent.size))) {
        I nodes[kMaxTaps];
        fold(low, extent, taps, nodes);
        low = none, high = splat<I>(-1);
        for (int j = 0; j < taps; ++j) {
          low = nodes[j] < 0 ? low : min(low, nodes[j]);
          high = max(high, nodes[j]);
        }
      }
      low = min(low >> shift, final_tile), high = min(high >> shift, final_tile);
      store(first + i, low), store(last + i, high);
      lowest = min(lowest, low), highest = max(highest, high);
    }
    group_first[group] = reduce(lowest, [](I a, I b) { return min(a, b); });
    group_last[group] = reduce(highest, [](I a, I b) { return max(a, b); });
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
