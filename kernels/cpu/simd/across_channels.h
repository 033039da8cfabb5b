// Gather, dot and scatter with vectors across channels. The values are rows: their channel step
// is 1.
#pragma once

#include "drivers/tuning.h"
#include "microkernels.h"
#include "simd/addresses.h"
#include "simd/dtypes.h"
#include "simd/vec.h"
#include "simd/weights.h"

namespace jaxinterp::JAXINTERP_ISA {

// How rows are cut into vectors of N lanes. kOne: a row is at most one vector.
template <typename T, int N, bool kOne, typename S = Plain<T>>
struct Row {
  using V = Vec<T, N>;
  using Bits = typename S::Bits;
  static constexpr bool kPlain = std::is_same_v<Bits, T>;
  int channels;

  // Calls `visit(first, lanes)` for each vector. `lanes` is a constant but for a ragged last one.
  template <typename F>
  JAXINTERP_INLINE void for_each_vector(F visit) const {
    constexpr std::integral_constant<int, N> kAll;
    if constexpr (kOne) return channels == N ? visit(0, kAll) : visit(0, channels);
    int first = 0;
    for (; first + N <= channels; first += N) visit(first, kAll);
    if (first < channels) visit(first, channels - first);
  }

  // Part of a node. Lanes past `lanes` may hold anything.
  static JAXINTERP_INLINE V read(uintptr_t node, int first, int lanes, const void* end) {
    const Bits* from = reinterpret_cast<const Bits*>(node) + first;
    using Raw = Vec<Bits, N>;
    return S::template widen<T>(lanes == N ? load<Raw>(from)
                                           : load_at_least<Raw>(from, lanes, end));
  }
};

// Calls `f` with the `Row` for this many channels of the working dtype.
template <typename T, typename F>
JAXINTERP_INLINE void with_row(int channels, F f) {
  if constexpr (kVectorBytes == 64) {
    if (channels <= kLanes<T> / 2) return f(Row<T, kLanes<T> / 2, true>{channels});
  }
  if constexpr (kLanes<T> > kMaxNarrow) {
    if (channels <= kLanes<T>) return f(Row<T, kLanes<T>, true>{channels});
  }
  f(Row<T, kLanes<T>, false>{channels});
}

template <typename T, typename F>
JAXINTERP_INLINE void with_row(int channels, Dtype dtype, F f) {
  if (dtype == kDtypeOf<T>) return with_row<T>(channels, f);
  with_other_dtype<T>(dtype, [&](auto stored) JAXINTERP_LAMBDA {
    f(Row<T, kLanes<T>, false, decltype(stored)>{channels});
  });
}

template <int kTaps, typename T, typename R>
__attribute__((noinline)) void gather_nodes(const Stencil<T>& stencil, const Locations<T>& at,
                                            const Footprints& footprints, const void* end,
                                            const T* weights, R row, const View values,
                                            Combine how) {
  using V = typename R::V;
  const int taps = kTaps ? kTaps : stencil.footprint, pitch = at.pitch, count = at.count;
  const uintptr_t* addresses = footprints.addresses;
  T* to = static_cast<T*>(values.data);
  const bool padded = values.padded && values.step % kLanesOf<V> == 0;
  for (int i = 0; i < count; ++i, to += values.step) {
    uintptr_t nodes[kTaps + 1];
    V scales[kTaps + 1];
    for (int tap = 0; tap < kTaps; ++tap) {
      nodes[tap] = addresses[tap * pitch + i], scales[tap] = broadcast<V>(weights[tap * pitch + i]);
    }
    row.for_each_vector([&](int first, auto lanes) JAXINTERP_LAMBDA {
      const V sum = weighted_sum<kTaps>(
          stencil, taps,
          [&](int tap) JAXINTERP_LAMBDA {
            return kTaps ? scales[tap] : broadcast<V>(weights[tap * pitch + i]);
          },
          [&](int tap) JAXINTERP_LAMBDA {
            return R::read(kTaps ? nodes[tap] : addresses[tap * pitch + i], first, lanes, end);
          });
      write(to + first, sum, padded ? kLanesOf<V> : lanes, how);
    });
  }
}

template <typename T>
void gather_rows(const Stencil<T>& stencil, const Locations<T>& at, const Footprints& footprints,
                 const Region& region, const T* weights, int channels, const View& values,
                 Combine how) {
  with_row<T>(channels, region.dtype, [&](auto row) {
    auto run = [&](auto taps) {
      gather_nodes<taps>(stencil, at, footprints, region.end, weights, row, values, how);
    };
    if constexpr (decltype(row)::kPlain) return specialise_taps(stencil.footprint, run);
    run(std::integral_constant<int, 0>());
  });
}

// Takes kTogether taps at a time, so that each part of a point's row is loaded once for them.
template <int kTogether, typename T, typename R>
__attribute__((noinline)) void dot_nodes(const Locations<T>& at, const Footprints& footprints,
                                         const void* end, R row, const View values,
                                         T* __restrict dots) {
  using V = typename R::V;
  constexpr int kN = kLanesOf<V>;
  const int count = at.count, pitch = at.pitch;
  for (int i = 0; i < count; i += kLanes<T>) {
    for (int tap = 0; tap < footprints.runs; tap += kTogether) {
      Vec<T> partial[kTogether][kN];
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        const int point = min(i + lane, count - 1);
        const T* own = static_cast<const T*>(values.data) + point * values.step;
        uintptr_t nodes[kTogether];
        V sums[kTogether] = {};
        for (int k = 0; k < kTogether; ++k)
          nodes[k] = footprints.addresses[(tap + k) * pitch + point];
        row.for_each_vector([&](int first, auto lanes) JAXINTERP_LAMBDA {
          prefetch(own + first, kRowsAhead);
          const V value = lanes == kN ? load<V>(own + first) : load_first<V>(own + first, lanes);
          for (int k = 0; k < kTogether; ++k) {
            const V node = R::read(nodes[k], first, lanes, end);
            sums[k] += value * (iota<Mask<V>>() < int{lanes} ? node : V{});
          }
        });
        for (int k = 0; k < kTogether; ++k)
          store(reinterpret_cast<T*>(partial[k]) + lane * kN, sums[k]);
      }
      for (int k = 0; k < kTogether; ++k)
        store(dots + (tap + k) * pitch + i, sum_each<kN>(partial[k]));
    }
  }
}

template <typename T>
void dot_rows(const Locations<T>& at, const Footprints& footprints, const Region& region,
              int channels, const View& values, T* dots) {
  with_row<T>(channels, region.dtype, [&](auto row) {
    auto run = [&](auto together) {
      dot_nodes<together>(at, footprints, region.end, row, values, dots);
    };
    const int together = footprints.runs % 4 == 0 ? 4 : 2 - footprints.runs % 2;
    if constexpr (decltype(row)::kPlain) return specialise<4, 2, 1>(together, run);
    run(std::integral_constant<int, 1>());
  });
}

// Cuts fewer than 2 * kPiece lanes into powers of two, and calls `visit(first, piece)` for each.
template <int kPiece, typename F>
JAXINTERP_INLINE void for_each_piece(int first, int lanes, F visit) {
  if (lanes & kPiece) visit(first, std::integral_constant<int, kPiece>());
  if constexpr (kPiece > 1) for_each_piece<kPiece / 2>(first + (lanes & kPiece), lanes, visit);
}

template <int kTaps, typename T, typename R>
__attribute__((noinline)) void scatter_nodes(const Locations<T>& at, const Footprints& footprints,
                                             const T* weights, R row, int width, const View values,
                                             const uint16_t* rows, bool shuffle) {
  using V = typename R::V;
  constexpr int kN = kLanesOf<V>;
  const int taps = kTaps ? kTaps : footprints.runs, pitch = at.pitch, count = at.count;
  const uintptr_t* addresses = footprints.addresses;
  const bool padded = width >= round_up(row.channels, kN);
  auto row_of = [&](int i) JAXINTERP_LAMBDA {
    return static_cast<const T*>(values.data) + (rows ? rows[i] : i) * values.step;
  };
  const int64_t next_block = count * values.step * sizeof(T);
  for_each_reached(footprints.reached, count, shuffle, [&](int64_t i) JAXINTERP_LAMBDA {
    const T* own = row_of(i);
    const int64_t ahead =
        rows ? (row_of(min<int64_t>(i + kPointsAhead, count - 1)) - own) * sizeof(T) : next_block;
    uintptr_t nodes[kTaps + 1];
    T scales[kTaps + 1];
    repeat<kTaps>(0, [&](int tap) JAXINTERP_LAMBDA {
      nodes[tap] = addresses[tap * pitch + i], scales[tap] = weights[tap * pitch + i];
    });
    auto add = [&](int first, auto value) JAXINTERP_LAMBDA {
      using Part = decltype(value);
      repeat<kTaps>(taps, [&](int tap) JAXINTERP_LAMBDA {
        T* node = reinterpret_cast<T*>(kTaps ? nodes[tap] : addresses[tap * pitch + i]) + first;
        store(node, load<Part>(node) + (kTaps ? scales[tap] : weights[tap * pitch + i]) * value);
      });
    };
    row.for_each_vector([&](int first, auto lanes) JAXINTERP_LAMBDA {
      prefetch(own + first, ahead);
      if (lanes == kN) return add(first, load<V>(own + first));
      if (padded) return add(first, load_first<V>(own + first, lanes));
      // A load cannot take its data from a masked store, and would wait for it to reach the cache.
      for_each_piece<kN / 2>(first, lanes, [&](int start, auto piece) JAXINTERP_LAMBDA {
        add(start, load<Vec<T, piece>>(own + start));
      });
    });
  });
}

template <typename T>
void scatter_rows(const Locations<T>& at, const Footprints& footprints, const T* weights,
                  int channels, int width, const View& values, const uint16_t* rows, bool shuffle) {
  with_row<T>(channels, [&](auto row) {
    specialise_taps(footprints.runs, [&](auto taps) {
      scatter_nodes<taps>(at, footprints, weights, row, width, values, rows, shuffle);
    });
  });
}

// Writes `sums` up to the end of the last vector of points.
template <typename T>
void sum_channels(const View& values, int count, int channels, bool add, T* sums) {
  using V = Vec<T>;
  const T* const data = static_cast<const T*>(values.data);
  for (int i = 0; i < count; i += kLanes<T>) {
    V total = add ? load<V>(sums + i) : V{};
    if (values.step == 1) {
      for (int c = 0; c < channels; ++c) total += load<V>(data + c * values.channel_step + i);
    } else {
      V partial[kLanes<T>] = {};
      for (int lane = 0; lane < min(count - i, kLanes<T>); ++lane) {
        const T* row = data + (i + lane) * values.step;
        Row<T, kLanes<T>, false>{channels}.for_each_vector(
            [&](int first, auto lanes) JAXINTERP_LAMBDA {
              partial[lane] +=
                  lanes == kLanes<T> ? load<V>(row + first) : load_first<V>(row + first, lanes);
            });
      }
      total += sum_each<kLanes<T>>(partial);
    }
    store(sums + i, total);
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
