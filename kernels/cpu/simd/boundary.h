// From coordinates to indices: the only code that knows what the boundaries mean.
#pragma once

#include "drivers/tuning.h"
#include "microkernels.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// Negative in the lanes whose index is not in [0, size).
template <typename I>
JAXINTERP_INLINE I beyond(I index, int32_t size) {
  using U = Vec<uint32_t, kLanesOf<I>>;
  return index | I(uint32_t(size - 1) - U(index));
}

// The nodes of consecutive taps. They are negative for an undefined point, and outside `constant`.
template <int kTaps = 0, typename I>
JAXINTERP_INLINE void fold(I start, const Extent& extent, int taps, I* nodes) {
  const I undefined = start == kUndefined;
  start &= ~undefined;
  const I last = broadcast<I>(extent.size - 1);
  switch (extent.boundary) {
    case Boundary::kConstant:
      return repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
        nodes[j] = (start + j > last) | (start + j) | undefined;
      });
    case Boundary::kNearest:
    case Boundary::kExtrapolate:
      return repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
        nodes[j] = min(max(start + j, I{}), last) | undefined;
      });
    default:
      // Past the end, a period runs back down again, except for wrap, whose period ends there.
      const int32_t turn = extent.period - (extent.boundary == Boundary::kReflect);
      repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
        nodes[j] = (start > last ? turn - start : start) | undefined;
        start = start + 1 == extent.period ? I{} : start + 1;
      });
  }
}

JAXINTERP_INLINE bool clamps(const Extent& extent) {
  return extent.boundary == Boundary::kNearest || extent.boundary == Boundary::kExtrapolate;
}

// On an axis that `clamps`: negative where all taps are clamped to one node, so that every slope is
// exactly zero.
template <typename I>
JAXINTERP_INLINE I flat(I start, const Extent& extent, int taps) {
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

inline int32_t cycle_of(const Extent& extent) { return max(extent.size - 1, 1); }

// A whole number, wrapped as SciPy does. It puts a multiple of the cycle at the last node if that
// is where it lies or it is negative, which is where `seam` must be set.
template <typename I>
JAXINTERP_INLINE I wrapped(I whole, I seam, const Extent& extent) {
  const I node = modulo(whole, cycle_of(extent));
  return node + ((node == 0) & seam & cycle_of(extent));
}

// Replaces coordinates beyond ±kFar with a small float plus an integer that read the same taps.
// Leaves NaN in an undefined lane.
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

template <int kTaps, typename T, typename C>
void locate_floats(const C* coordinates, int count, const Extent extent, int taps, int32_t* start,
                   T* fraction) {
  using W = decltype(T() + C());
  using V = Vec<W>;
  using I = Indices<W>;
  using U = Vec<uint32_t, kLanes<W>>;
  constexpr int kN = kLanes<W>;
  const uint32_t shift = extent.origin - (taps - 1) / 2;
  auto read = [&](int i) JAXINTERP_LAMBDA { return convert<W>(load<Vec<C, kN>>(coordinates + i)); };
  auto split = [&](V c, int i) JAXINTERP_LAMBDA {
    const V node = node_of(c, kTaps);
    store(fraction + i, convert<T>(c - node));
    return I(U(convert<int32_t>(node)) + shift);
  };
  // Magnitudes order as their bits do, with NaN last.
  auto far = [](V c) JAXINTERP_LAMBDA {
    return Mask<V>(broadcast<V>(kFar)) - (Mask<V>(c) & ~Mask<V>(-V{}));
  };

  Mask<V> any_far{};
  for (int i = 0; i < count; i += kN) {
    prefetch(coordinates + i, kStreamAhead);
    const V c = read(i);
    any_far |= far(c);
    store(start + i, split(c, i));
  }
  if (!extent.period && !any_negative(any_far)) return;
  for (int i = 0; i < count; i += kN) {
    V c = read(i);
    const V given = c;
    I first = load<I>(start + i), undefined{}, extra{};
    if (any_negative(far(c))) {
      W near[kN];
      int32_t whole[kN];
      store(near, c);
      bring_near(near, whole, kN, extent.wraps ? cycle_of(extent) : extent.period);
      c = load<V>(near);
      undefined = convert<int32_t>(c != c);
      c = c == c ? c : V{}, extra = load<I>(whole);
      first = split(c, i) + extra;
      for (int lane = 0; lane < kN; ++lane) {
        if (undefined[lane]) fraction[i + lane] = near[lane];
      }
    }
    if (extent.wraps) {
      const V below = floor(c);
      const Mask<V> seam = (below == c) & (given != 0) & (given <= W(cycle_of(extent)));
      const I whole = convert<int32_t>(below) + extra;
      first = first - whole + wrapped(whole, convert<int32_t>(seam), extent);
    }
    if (extent.period) first = modulo(first, extent.period);
    store(start + i, undefined < 0 ? broadcast<I>(kUndefined) : first);
  }
}

template <typename T>
void locate_integers(const int32_t* coordinates, int count, const Extent extent, int taps,
                     int32_t* start, T* fraction) {
  using I = Indices<T>;
  const int32_t shift = extent.origin - (taps - 1) / 2;
  for (int i = 0; i < count; i += kLanes<T>) {
    prefetch(coordinates + i, kStreamAhead);
    I c = load<I>(coordinates + i);
    if (extent.wraps) c = wrapped(c, (c != 0) & (c <= cycle_of(extent)), extent);
    store(start + i, extent.period ? modulo(modulo(c, extent.period) + shift, extent.period)
                                   : min(max(c, broadcast<I>(-kFar)), broadcast<I>(kFar)) + shift);
    store(fraction + i, Vec<T>{});
  }
}

// Two taps whose fraction may leave [0, 1]: in the nearest cell, or from the given nodes.
template <typename T, typename C>
void locate_in_cells(const C* coordinates, const int32_t* nodes, int count, const Extent extent,
                     int32_t* start, T* fraction) {
  using W = decltype(T() + C());
  using V = Vec<W>;
  using I = Indices<W>;
  auto clamp = [](I x, int32_t low, int32_t high)
                   JAXINTERP_LAMBDA { return min(max(x, broadcast<I>(low)), broadcast<I>(high)); };
  for (int i = 0; i < count; i += kLanes<W>) {
    prefetch(coordinates + i, kStreamAhead);
    const auto given = load<Vec<C, kLanes<W>>>(coordinates + i);
    V t = convert<W>(given);
    I node;
    if (nodes) {
      node = clamp(load<I>(nodes + i), -1, extent.size - 1);
    } else {
      // The whole part is subtracted in int32, as float32 cannot hold every node of a long axis.
      I whole =
          convert<int32_t>(min(max(t == t ? t : V{}, broadcast<V>(-kFar)), broadcast<V>(kFar)));
      t -= convert<W>(whole);
      if constexpr (std::is_integral_v<C>) whole = given, t = V{};
      node = clamp(whole, 0, max(extent.size - 2, 0));
      t = t * 0 + (extent.size > 1 ? t + convert<W>(whole - node) : V{});
    }
    store(fraction + i, convert<T>(t));
    store(start + i, convert<int32_t>(t != t) < 0 ? broadcast<I>(kUndefined) : node);
  }
}

template <typename T>
void locate(const void* coordinates, Dtype dtype, const int32_t* nodes, int count,
            const Extent& extent, int taps, int32_t* start, T* fraction) {
  count = round_up(count, kMaxLanes);
  auto run = [&](auto* from) {
    if (extent.boundary == Boundary::kExtrapolate && taps > 1) {
      locate_in_cells(from, nodes, count, extent, start, fraction);
    } else if constexpr (std::is_same_v<decltype(from), const int32_t*>) {
      locate_integers(from, count, extent, taps, start, fraction);
    } else {
      // One tap, any even number and any odd number. A wrapped coordinate is never negative.
      specialise<1, 2, 3>(
          taps == 1 && !extent.wraps ? 1 : 2 + taps % 2, [&](auto kind) JAXINTERP_LAMBDA {
            locate_floats<decltype(kind)::value>(from, count, extent, taps, start, fraction);
          });
    }
  };
  if (dtype == Dtype::kF32) return run(static_cast<const float*>(coordinates));
  if (dtype == Dtype::kF64) return run(static_cast<const double*>(coordinates));
  run(static_cast<const int32_t*>(coordinates));
}

inline void find_ranges(const Extent& extent, int taps, const int32_t* start, int count,
                        int32_t* lows, int32_t* highs, Range* groups) {
  using I = Vec<int32_t>;
  const I none = broadcast<I>(INT32_MAX);
  for (int first = 0; first < count; first += kGroup) {
    I lowest = none, highest = broadcast<I>(-1);
    for (int i = first; i < min(first + kGroup, count); i += kLanes<int32_t>) {
      I low = load<I>(start + i), high = low + (taps - 1);
      if (any_negative(low | beyond(high, extent.size))) {
        I nodes[kMaxTaps];
        fold(low, extent, taps, nodes);
        low = none, high = broadcast<I>(-1);
        for (int j = 0; j < taps; ++j) {
          low = nodes[j] < 0 ? low : min(low, nodes[j]);
          high = max(high, nodes[j]);
        }
      }
      store(lows + i, min(low, high)), store(highs + i, high);
      lowest = min(lowest, low), highest = max(highest, high);
    }
    groups[first / kGroup] = {reduce(lowest, [](I a, I b) { return min(a, b); }),
                              reduce(highest, [](I a, I b) { return max(a, b); })};
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
