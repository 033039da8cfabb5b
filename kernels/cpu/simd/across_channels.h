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

  JAXINTERP_INLINE int bytes() const { return channels * sizeof(Bits); }

  // Calls `visit(first, lanes)` for each vector. `lanes` is a constant but for a ragged last one.
  template <typename F>
  JAXINTERP_INLINE void for_each_vector(F visit) const {
    constexpr std::integral_constant<int, N> kAll;
    if constexpr (kOne) return channels == N ? visit(0, kAll) : visit(0, channels);
    int64_t first = 0;
    for (; first + N <= channels; first += N) visit(first, kAll);
    if (first < channels) visit(first, int(channels - first));
  }

  template <typename F>
  JAXINTERP_INLINE void for_each_whole_vector(F visit) const {
    visit(0, N);
    for (int64_t first = N; !kOne && first < channels; first += N) visit(first, N);
  }

  // Part of a node. Lanes past `lanes` hold whatever follows it, unless the read must be `exact`.
  static JAXINTERP_INLINE V read(uintptr_t node, int64_t first, int lanes, bool exact) {
    const Bits* from = reinterpret_cast<const Bits*>(node) + first;
    using Raw = Vec<Bits, N>;
    return S::template widen<T>(lanes == N || !exact ? load<Raw>(from)
                                                     : load_first<Raw>(from, lanes));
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

// Whether a ragged vector may read past each of a block's nodes.
template <typename T>
JAXINTERP_INLINE bool may_overrun(const Locations<T>& at, const Footprints& footprints) {
  uint64_t near_end = 0;
  for (int group = 0; group * kGroup < at.count; ++group) near_end |= footprints.broken[group];
  return !near_end;
}

// With kTaps 0 this takes any block. The others have tables at a fixed pitch and `may_overrun`,
// which saves registers and branches. Unless kHow is kAdd, they write whole vectors in that way.
template <int kTaps, Combine kHow, typename T, typename R>
__attribute__((noinline)) void gather_nodes(const Stencil<T>& stencil, const Locations<T>& at,
                                            const Footprints& footprints, const T* weights, R row,
                                            const View values, Combine how, int64_t begin,
                                            int64_t end) {
  using V = typename R::V;
  const int64_t taps = kTaps ? kTaps : stencil.footprint, pitch = kTaps ? kPitch : at.pitch;
  const bool exact = !kTaps && !may_overrun(at, footprints);
  const uintptr_t* addresses = footprints.addresses;
  T* to = static_cast<T*>(values.data) + begin * values.step;
  Prefetcher<kTaps> lines(footprints, pitch, row.bytes(), begin ? 0 : kPointsAhead);
  for (int64_t i = begin; i < end; ++i, to += values.step) {
    lines.step();
    uintptr_t nodes[kTaps + 1];
    V scales[kTaps + 1];
    repeat<kTaps>(0, [&](int tap) JAXINTERP_LAMBDA {
      nodes[tap] = addresses[tap * pitch + i], scales[tap] = broadcast<V>(weights[tap * pitch + i]);
    });
    auto vector = [&](int64_t first, int lanes) JAXINTERP_LAMBDA {
      const V sum = weighted_sum<kTaps>(
          stencil, taps,
          [&](int tap) JAXINTERP_LAMBDA {
            return kTaps ? scales[tap] : broadcast<V>(weights[tap * pitch + i]);
          },
          [&](int tap) JAXINTERP_LAMBDA {
            return R::read(kTaps ? nodes[tap] : addresses[tap * pitch + i], first, lanes, exact);
          });
      write(to + first, sum, lanes, kHow == Combine::kAdd ? how : kHow);
    };
    kHow == Combine::kAdd ? row.for_each_vector(vector) : row.for_each_whole_vector(vector);
  }
}

template <typename T>
void gather_rows(const Stencil<T>& stencil, const Locations<T>& at, const Footprints& footprints,
                 const Region& region, const T* weights, int channels, const View& values,
                 Combine how) {
  with_row<T>(channels, region.dtype, [&](auto row) {
    constexpr int kN = kLanesOf<typename decltype(row)::V>;
    int done = 0;
    auto run = [&](auto taps, auto way, int end) {
      gather_nodes<taps, Combine(int{way})>(stencil, at, footprints, weights, row, values, how,
                                            done, end);
      done = end;
    };
    using Any = std::integral_constant<int, int(Combine::kAdd)>;
    if constexpr (decltype(row)::kPlain) {
      // A whole last vector runs into the next rows, which are written later.
      const bool dense = values.step == channels && how == Combine::kSet;
      const bool whole = channels % kN == 0 || values.padded || dense;
      const int end = channels % kN == 0 || values.padded
                          ? at.count
                          : max(at.count - (kN - 1) / channels - 1, 0);
      const bool quick = at.pitch == kPitch && may_overrun(at, footprints);
      specialise_taps(quick ? stencil.footprint : 0, [&](auto taps) {
        if constexpr (taps > 0) {
          if (!whole || how > Combine::kStream) return run(taps, Any(), at.count);
          specialise<int(Combine::kSet), int(Combine::kStream)>(
              int(how), [&](auto way) { run(taps, way, end); });
        }
      });
    }
    if (done < at.count) run(std::integral_constant<int, 0>(), Any(), at.count);
  });
}

// Takes kTogether taps at a time, so that each part of a point's row is loaded once for them. With
// 1 it takes any block, as `gather_nodes` does with 0.
template <int kTogether, typename T, typename R>
__attribute__((noinline)) void dot_nodes(const Locations<T>& at, const Footprints& footprints,
                                         R row, const View values, T* __restrict dots) {
  using V = typename R::V;
  constexpr int kN = kLanesOf<V>;
  const int64_t count = at.count, pitch = kTogether > 1 ? kPitch : at.pitch, runs = footprints.runs;
  const bool exact = kTogether == 1 && !may_overrun(at, footprints);
  const auto in_last = iota<Mask<V>>() < row.channels % kN;
  Prefetcher<0> lines(footprints, pitch, row.bytes(), 2 * kPointsAhead);
  Vec<T> partial[kTogether][kN] = {};
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    for (int64_t tap = 0; tap < runs; tap += kTogether) {
      const uintptr_t* addresses = footprints.addresses + tap * pitch + i;
      const T* own = static_cast<const T*>(values.data) + i * values.step;
      for (int64_t lane = 0, lanes = min<int64_t>(count - i, kLanes<T>); lane < lanes;
           ++lane, own += values.step) {
        lines.step();
        uintptr_t nodes[kTogether];
        V sums[kTogether];
        repeat<kTogether>(0, [&](int k) JAXINTERP_LAMBDA {
          nodes[k] = addresses[k * pitch + lane], sums[k] = V{};
        });
        row.for_each_vector([&](int64_t first, auto present) JAXINTERP_LAMBDA {
          constexpr bool kRagged = std::is_same_v<decltype(present), int>;
          prefetch(own + first, kRowsAhead);
          const V value = kRagged ? load_first<V>(own + first, present) : load<V>(own + first);
          repeat<kTogether>(0, [&](int k) JAXINTERP_LAMBDA {
            const V sum = multiply_add(value, R::read(nodes[k], first, present, exact), sums[k]);
            sums[k] = !kRagged ? sum : in_last ? sum : sums[k];
          });
        });
        repeat<kTogether>(0, [&](int k) JAXINTERP_LAMBDA {
          store(reinterpret_cast<T*>(partial[k]) + lane * kN, sums[k]);
        });
      }
      repeat<0>(kTogether, [&](int k) JAXINTERP_LAMBDA {
        Vec<T> own[kN];
        repeat<kN>(0, [&](int j) JAXINTERP_LAMBDA { own[j] = partial[k][j]; });
        store(dots + (tap + k) * pitch + i, sum_each<kN>(own));
      });
    }
  }
}

template <typename T>
void dot_rows(const Locations<T>& at, const Footprints& footprints, const Region& region,
              int channels, const View& values, T* dots) {
  with_row<T>(channels, region.dtype, [&](auto row) {
    auto run = [&](auto together) { dot_nodes<together>(at, footprints, row, values, dots); };
    const bool quick =
        at.pitch == kPitch && may_overrun(at, footprints) && footprints.runs % 2 == 0;
    if constexpr (decltype(row)::kPlain)
      return specialise<4, 2, 1>(quick ? 4 - footprints.runs % 4 : 1, run);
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
                                             const uint16_t* rows, bool shuffle, int64_t ahead) {
  using V = typename R::V;
  constexpr int kN = kLanesOf<V>;
  const int64_t taps = kTaps ? kTaps : footprints.runs, pitch = kTaps ? kPitch : at.pitch,
                count = at.count;
  const uintptr_t* addresses = footprints.addresses;
  const bool padded = width >= round_up(row.channels, kN);
  auto row_of = [&](int64_t i) JAXINTERP_LAMBDA {
    return static_cast<const T*>(values.data) + (rows ? rows[i] : i) * values.step;
  };
  const int64_t next_block = ahead * values.step * sizeof(T);
  Prefetcher<kTaps> lines(footprints, pitch, row.bytes(), shuffle ? count : kPointsAhead);
  for (int64_t first = 0; !rows && first < count; first += kGroup) {
    uint64_t skipped = ~footprints.reached[first / kGroup];
    for (; skipped; skipped &= skipped - 1) {
      const T* own = row_of(first + __builtin_ctzll(skipped));
      for (int line = 0; line < row.bytes(); line += 64) prefetch(own, next_block + line);
    }
  }
  for_each_reached<kRowStride>(footprints.reached, count, shuffle, [&](int64_t i) JAXINTERP_LAMBDA {
    lines.step();
    const T* own = row_of(i);
    const int64_t further =
        rows ? (row_of(min<int64_t>(i + kPointsAhead, count - 1)) - own) * sizeof(T) : next_block;
    uintptr_t nodes[kTaps + 1];
    T scales[kTaps + 1];
    repeat<kTaps>(0, [&](int tap) JAXINTERP_LAMBDA {
      nodes[tap] = addresses[tap * pitch + i], scales[tap] = weights[tap * pitch + i];
    });
    auto add = [&](int64_t first, auto value) JAXINTERP_LAMBDA {
      using Part = decltype(value);
      repeat<kTaps>(taps, [&](int tap) JAXINTERP_LAMBDA {
        T* node = reinterpret_cast<T*>(kTaps ? nodes[tap] : addresses[tap * pitch + i]) + first;
        store(node, load<Part>(node) + (kTaps ? scales[tap] : weights[tap * pitch + i]) * value);
      });
    };
    row.for_each_vector([&](int64_t first, auto lanes) JAXINTERP_LAMBDA {
      prefetch(own + first, further);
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
                  int channels, int width, const View& values, const uint16_t* rows, bool shuffle,
                  int64_t ahead) {
  with_row<T>(channels, [&](auto row) {
    specialise_taps(at.pitch == kPitch ? footprints.runs : 0, [&](auto taps) {
      scatter_nodes<taps>(at, footprints, weights, row, width, values, rows, shuffle, ahead);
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
