// Gather, dot and scatter with vectors across points. The values are planes: their step is 1.
#pragma once

#include "drivers/tuning.h"
#include "microkernels.h"
#include "simd/addresses.h"
#include "simd/vec.h"
#include "simd/weights.h"

namespace jaxinterp::JAXINTERP_ISA {

template <typename T>
void gather_points(const Stencil<T>& stencil, const Locations<T>& at, const T* weights,
                   const T* nodes, int channels, const View& values, Combine how) {
  using V = Vec<T>;
  const int count = at.count, pitch = at.pitch;
  specialise_taps(stencil.footprint, [&](auto known) {
    const int taps = known ? known : stencil.footprint;
    for (int c = 0; c < channels; ++c) {
      T* const plane = static_cast<T*>(values.data) + c * values.channel_step;
      for (int i = 0; i < count; i += kLanes<T>) {
        const V sum = weighted_sum<decltype(known)::value>(
            stencil, taps,
            [&](int tap) JAXINTERP_LAMBDA { return load<V>(weights + tap * pitch + i); },
            [&](int tap)
                JAXINTERP_LAMBDA { return load<V>(nodes + (tap * channels + c) * pitch + i); });
        if (how != Combine::kStream) prefetch(plane + i, kStreamAhead);
        write(plane + i, sum, count - i, how);
      }
    }
  });
}

template <typename T>
void dot_points(const Stencil<T>& stencil, const Locations<T>& at, const T* nodes, int channels,
                const View& values, bool add, T* dots) {
  using V = Vec<T>;
  const int count = at.count, pitch = at.pitch, taps = stencil.footprint;
  const T* const planes = static_cast<const T*>(values.data);
  const int64_t apart = values.channel_step;
  specialise<1, 2, 3, kMaxNarrow>(channels, [&](auto known) {
    for (int i = 0; i < count; i += kLanes<T>) {
      V own[known];
      for (int c = 0; c < known; ++c) own[c] = load_ahead(planes + c * apart + i, count - i);
      for (int tap = 0; tap < taps; ++tap) {
        V dot = add ? load<V>(dots + tap * pitch + i) : V{};
        for (int c = 0; c < known; ++c)
          dot = multiply_add(own[c], load<V>(nodes + (tap * known + c) * pitch + i), dot);
        store(dots + tap * pitch + i, dot);
      }
    }
  });
}

// Adds exactly kCount numbers, so that it never touches another thread's.
template <int kCount, typename T>
JAXINTERP_INLINE void add_exactly(T* to, const T* from) {
  if constexpr (kCount == 1) {
    *to += *from;
  } else if constexpr (kCount > 1) {
    constexpr int kWhole = kCount >= 8 ? 8 : kCount >= 4 ? 4 : 2;
    using V = Vec<T, (kWhole < kLanes<T> ? kWhole : kLanes<T>)>;
    store(to, load<V>(to) + load<V>(from));
    add_exactly<kCount - kLanesOf<V>>(to + kLanesOf<V>, from + kLanesOf<V>);
  }
}

// A run has kCount numbers: each channel of each of its taps.
template <typename T, int kCount>
__attribute__((noinline)) void scatter_runs(const Locations<T>& at, const Footprints& footprints,
                                            const T* weights, Plane plane, const View& values,
                                            bool shuffle, T* scratch) {
  using V = Vec<T>;
  constexpr int kSlot = kCount > 4 ? 8 : kCount > 2 ? 4 : kCount;
  const int count = at.count, pitch = at.pitch, span = footprints.span, channels = plane.channels;

  Prefetcher<0>(footprints, pitch, kCount * sizeof(T), count, plane.shift);

  // What each point adds to each run, side by side.
  T* const amounts = scratch;
  for (int r = 0; r < footprints.runs; ++r) {
    const T *weight[kCount], *value[kCount];
    for (int e = 0, j = 0, c = 0; e < kCount; ++e, ++c) {
      if (c == channels) ++j, c = 0;
      weight[e] = weights + (r * span + j) * pitch;
      value[e] = static_cast<const T*>(values.data) + c * values.channel_step;
    }
    auto products = [&](int i, auto read) JAXINTERP_LAMBDA {
      V v[kSlot] = {};
      JAXINTERP_UNROLL
      for (int e = 0; e < kCount; ++e) v[e] = load<V>(weight[e] + i) * read(value[e] + i);
      interleave<kSlot>(v);
      JAXINTERP_UNROLL
      for (int k = 0; k < kSlot; ++k)
        store(amounts + (r * pitch + i) * kSlot + k * kLanes<T>, v[k]);
    };
    int i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) {
      for (int c = 0; r == 0 && c < channels; ++c) prefetch(value[c] + i, kStreamAhead);
      products(i, [](const T* from) JAXINTERP_LAMBDA { return load<V>(from); });
    }
    if (i < count) {
      products(i, [&](const T* from) JAXINTERP_LAMBDA { return load_first<V>(from, count - i); });
    }
  }

  const uintptr_t* addresses = footprints.addresses;
  if (footprints.edges && plane.shift) {
    auto* shifted = reinterpret_cast<uintptr_t*>(amounts + footprints.runs * pitch * kSlot);
    shift_addresses(at, footprints, plane.shift, shifted);
    addresses = shifted, plane.shift = 0;
  }
  auto add_broken = [&footprints, addresses, amounts, pitch, span, channels](int i)
                        __attribute__((noinline)) {
                          for (int r = 0; r < footprints.runs; ++r) {
                            const uintptr_t address = addresses[r * pitch + i];
                            for (int j = 0; j < span && !is_spare(address, footprints); ++j) {
                              const int64_t along = footprints.along[j][i];
                              if (along == kUndefined) continue;
                              T* node = reinterpret_cast<T*>(address) + along * channels;
                              const T* amount = amounts + (r * pitch + i) * kSlot + j * channels;
                              for (int c = 0; c < kMaxNarrow && c < channels; ++c)
                                node[c] += amount[c];
                            }
                          }
                        };
  specialise<1, 2, 4, 0>(footprints.runs, [&](auto known) JAXINTERP_LAMBDA {
    const int runs = known ? known : footprints.runs;
    const int64_t shift = plane.shift;
    for_each_reached<kRunStride>(
        footprints.reached, count, shuffle, [&](uint64_t i) JAXINTERP_LAMBDA {
          if (__builtin_expect(footprints.broken[i / kGroup] >> i % kGroup & 1, 0))
            return add_broken(i);
          repeat<decltype(known)::value>(runs, [&](int64_t r) JAXINTERP_LAMBDA {
            add_exactly<kCount>(reinterpret_cast<T*>(addresses[r * pitch + i] + shift),
                                amounts + (r * pitch + i) * kSlot);
          });
        });
  });
}

template <typename T>
void scatter_points(const Locations<T>& at, const Footprints& footprints, const T* weights,
                    Plane plane, const View& values, bool shuffle, T* scratch) {
  specialise<1, 2, 3, 4, 5, 6, 8>(footprints.span * plane.channels, [&](auto count) {
    scatter_runs<T, count>(at, footprints, weights, plane, values, shuffle, scratch);
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
