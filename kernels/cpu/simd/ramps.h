// Coordinates that lie along lines, the gradient in those lines, and sums over points.
#pragma once

#include "microkernels.h"
#include "simd/vec.h"
#include "simd/weights.h"

namespace jaxinterp::JAXINTERP_ISA {

template <typename T>
void follow_ramp(const Ramp& ramp, int first_axis, int end_axis, int count, T* planes) {
  using V = Vec<T>;
  auto read = [&](const View& x, int entry, int i) JAXINTERP_LAMBDA {
    const T* from = static_cast<const T*>(x.data) + entry * x.channel_step + i * x.step;
    if (x.step == 0) return broadcast<V>(*from);
    if (x.step == 1) return count - i >= kLanes<T> ? load<V>(from) : load_first<V>(from, count - i);
    V v{};
    for (int lane = 0; lane < min(count - i, kLanes<T>); ++lane) v[lane] = from[lane * x.step];
    return v;
  };
  T *const indices = planes + kIndexPlane * kRampPitch, *const divisors =
                                                            planes + kDivisorPlane * kRampPitch;
  const View origin = ramp.origin, step = ramp.step, index = ramp.index;
  for (int i = 0; i < count; i += kLanes<T>) store(indices + i, read(index, 0, i));
  auto line = [&](int entry, T* to, bool divides) JAXINTERP_LAMBDA {
    if (origin.step == 0 && step.step == 0 && !divides) {
      const V start = read(origin, entry, 0), slope = read(step, entry, 0);
      for (int i = 0; i < count; i += kLanes<T>)
        store(to + i, multiply_add(slope, load<V>(indices + i), start));
      return;
    }
    for (int i = 0; i < count; i += kLanes<T>) {
      const V x = multiply_add(read(step, entry, i), load<V>(indices + i), read(origin, entry, i));
      store(to + i, divides ? x / load<V>(divisors + i) : x);
    }
  };
  if (ramp.divisor >= 0) line(ramp.divisor, divisors, false);
  for (int d = first_axis; d < end_axis; ++d) line(d, planes + d * kRampPitch, ramp.divisor >= 0);
}

template <typename T>
void ramp_gradient(const T* planes, int dims, bool projective, int count, const View& slopes) {
  using V = Vec<T>;
  for (int i = 0; i < count; i += kLanes<T>) {
    auto given = [&](int plane)
                     JAXINTERP_LAMBDA { return load<V>(planes + plane * kRampPitch + i); };
    T* const entries = static_cast<T*>(slopes.data) + i;
    auto put = [&](int entry, V slope) JAXINTERP_LAMBDA {
      store(entries + entry * slopes.channel_step, slope);
      store(entries + (entry + dims + projective) * slopes.channel_step,
            slope * given(kIndexPlane));
    };
    V divisor_slope{};
    for (int d = 0; d < dims; ++d) {
      V slope = load<V>(entries + d * slopes.channel_step);
      if (projective) slope /= given(kDivisorPlane), divisor_slope -= slope * given(d);
      put(d, slope);
    }
    if (projective) put(dims, divisor_slope);
  }
}

template <typename T>
void sum_points(const View& values, int sums, int length, int channels, bool add, const View& to) {
  using V = Vec<T>;
  const T* const data = static_cast<const T*>(values.data);
  T* const result = static_cast<T*>(to.data);
  for (int c = 0; values.step == 1 && c < channels; ++c) {
    for (int first = 0; first < sums; first += kLanes<T>) {
      V partial[kLanes<T>] = {};
      for (int k = 0; k < min(sums - first, kLanes<T>); ++k) {
        const T* from = data + c * values.channel_step + (first + k) * length;
        V total{};
        int i = 0;
        for (; i + kLanes<T> <= length; i += kLanes<T>) total += load<V>(from + i);
        partial[k] = total + (iota<Mask<V>>() < length - i ? load<V>(from + i) : V{});
      }
      write(result + c * to.channel_step + first, sum_each<kLanes<T>>(partial), kLanes<T>,
            add ? Combine::kAdd : Combine::kSet);
    }
  }
  for (int k = 0; values.step > 1 && k < sums; ++k) {
    for (int c = 0; c < channels; c += kLanes<T>) {
      V total{};
      for (int i = k * length; i < (k + 1) * length; ++i)
        total += load<V>(data + i * values.step + c);
      write(result + k * to.step + c, total, channels - c, add ? Combine::kAdd : Combine::kSet);
    }
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
