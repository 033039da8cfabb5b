// Linear interpolation of a few channels along one to three axes, or of one along four,
// with each pass in a single loop.
//
// Under every boundary but wrap, a point's two taps along an axis lie within two neighbouring
// nodes. So one offset finds the *window* of all its taps, at an edge too, where selects then move
// nodes to taps or amounts to nodes. That takes half the time of tables of addresses and weights.
#pragma once

#include "drivers/tuning.h"
#include "microkernels.h"
#include "simd/across_points.h"
#include "simd/fetch.h"

namespace jaxinterp::JAXINTERP_ISA {

template <typename T, int kDims>
bool find_block_windows(const Stencil<T>& stencil, const Locations<T>& at, const Region region,
                        int64_t margin, Windows& out) {
  using I = Indices<T>;
  using U = Vec<uint32_t, kLanes<T>>;
  const int count = at.count;
  int64_t limit = region.end - region.data - margin;  // of a safe offset
  for (int d = 0; d + 1 < kDims; ++d) limit -= region.stride[d];
  I highest{}, seams{};
  bool edges = false;
  for (int group = 0; group * kGroup < count; ++group) {
    uint64_t unreached = 0;
    for (int i = group * kGroup; i < min((group + 1) * kGroup, count); i += kLanes<T>) {
      I index[kDims], outside{}, offset = at.base ? load<I>(at.base + i) : I{};
      repeat<kDims>(0, [&](int d) JAXINTERP_LAMBDA {
        index[d] = I(U(load<I>(at.start[d] + i)) - uint32_t(region.low[d]));
        outside |= beyond(index[d], region.size[d] - 1);
      });
      uint8_t axes = 0;
      if (any_negative(outside)) {
        I none{};
        repeat<kDims>(0, [&](int d) JAXINTERP_LAMBDA {
          if (!any_negative(beyond(index[d], region.size[d] - 1))) return;
          I nodes[2];
          fold<2>(load<I>(at.start[d] + i), stencil.extents[d], 2, nodes);
          for (I& node : nodes) {
            node = max(node, ~I{}) - region.low[d];
            node |= beyond(node, region.size[d]) >> 31;
          }
          index[d] = I(min(min(U(nodes[0]), U(nodes[1])), broadcast<U>(region.size[d] - 2)));
          for (int j = 0; j < 2; ++j) {
            store(out.side[d][j] + i, nodes[j] - index[d]);
            seams |= index[d] + 1 - nodes[j];
          }
          none |= nodes[0] & nodes[1], axes |= 1 << d;
        });
        unreached |= uint64_t{signs(none)} << i % kGroup;
        edges = true;
      }
      repeat<kDims>(
          0, [&](int d) JAXINTERP_LAMBDA { offset += index[d] * int32_t(region.stride[d]); });
      store(out.offset + i, offset);
      out.edge_axes[i / kLanes<T>] = axes;
      highest = max(highest, offset);
    }
    out.reached[group] = ~unreached & ~uint64_t{0} >> max((group + 1) * kGroup - count, 0);
  }
  out.edges = edges;
  return !any_negative(seams | (int32_t(min<int64_t>(limit, INT32_MAX)) - highest));
}

template <typename T>
bool find_windows(const Stencil<T>& stencil, const Locations<T>& at, const Region& region,
                  int64_t margin, Windows& out) {
  bool found = false;
  specialise<1, 2, 3, kMaxWindowDims>(stencil.dims, [&](auto dims) {
    found = find_block_windows<T, dims>(stencil, at, region, margin, out);
  });
  return found;
}

// The windows of a block in one strip of a grid, whose planes have kChannels adjacent channels.
template <typename T, int kDims, int kChannels>
struct WindowLoop {
  using V = Vec<T>;
  static constexpr int kTaps = 1 << kDims, kRuns = kTaps / 2, kRun = 2 * kChannels;
  const Locations<T>& at;
  const Windows& windows;
  const Grid& grid;
  int64_t steps[kRuns];  // bytes to each run

  JAXINTERP_INLINE WindowLoop(const Locations<T>& at, const Windows& windows, const Grid& grid)
      : at(at), windows(windows), grid(grid), steps{} {
    if constexpr (kDims > 1) {
      expand<kDims - 1, 2>(steps, 0, 2, [&](int d, int j, int64_t x) JAXINTERP_LAMBDA {
        return x + j * grid.region.stride[d];
      });
    }
  }

  // Those of `table` if there is one, which has the same bits.
  JAXINTERP_INLINE void weigh(const T* table, int i, V* weights) const {
    if (table) {
      return repeat<kTaps>(
          0, [&](int tap) JAXINTERP_LAMBDA { weights[tap] = load<V>(table + tap * at.pitch + i); });
    }
    weights[0] = broadcast<V>(1);
    expand<kDims, 2>(weights, 0, 2, [&](int d, int j, V x) JAXINTERP_LAMBDA {
      const V t = load<V>(at.fraction[d] + i);
      return x * (j ? t : 1 - t);
    });
  }

  // Calls `change(low, high, sides)` on each two of `entries` that are neighbours along an axis on
  // which the vector at `i` meets an edge. There are kEach entries for each tap.
  template <int kEach, typename F>
  JAXINTERP_INLINE void at_edges(int i, V* entries, F change) const {
    const int axes = windows.edge_axes[i / kLanes<T>];
    if (__builtin_expect(!axes, 1)) return;
    repeat<kDims>(0, [&](int d) JAXINTERP_LAMBDA {
      if (!(axes >> d & 1)) return;
      auto side = [&](int j) JAXINTERP_LAMBDA {
        return convert<Lane<Mask<V>>>(load<Indices<T>>(windows.side[d][j] + i));
      };
      const Mask<V> sides[2] = {side(0), side(1)};
      const int apart = kEach << (kDims - 1 - d);
      repeat<kRuns * kEach>(0, [&](int k) JAXINTERP_LAMBDA {
        const int low = k / apart * 2 * apart + k % apart;
        change(entries[low], entries[low + apart], sides);
      });
    });
  }

  // Points in raster order will soon want the next line of nodes, where no hardware prefetcher
  // looks.
  JAXINTERP_INLINE void prefetch_next_line(const char* plane, int i, int bytes) const {
    if constexpr (kDims > 1) {
      const int lines = (kLanes<T> * kChannels * bytes + 63) / 64 + 1;
      for (int line = 0; grid.bytes > kL2Bytes && line <= lines; ++line) {
        const char* first = plane + windows.offset[i + line * (kLanes<T> - 1) / lines];
        repeat<kRuns / 2>(
            0, [&](int r) JAXINTERP_LAMBDA { prefetch(first, steps[2 * r + 1] + steps[1]); });
      }
    }
  }

  // Channel c of each tap goes to `nodes[tap * kChannels + c]`.
  template <typename S>
  JAXINTERP_INLINE void read(int plane, int i, V* nodes) const {
    constexpr int kBytes = sizeof(typename S::Bits), kWords = (kRun * kBytes - 1) / sizeof(T) + 1;
    const char* const data = grid.region.data + grid.shifts[plane];
    prefetch_next_line(data, i, kBytes);
    repeat<kRuns>(0, [&](int r) JAXINTERP_LAMBDA {
      const char* run = data + steps[r];
      const int32_t* offsets = windows.offset + i;
      asm("" : "+r"(run), "+r"(offsets));  // reloading each offset beats keeping it in a register
      V words[kWords + 3];
      load_words<T, kWords>(
          [&](int lane) JAXINTERP_LAMBDA { return run + uint32_t(offsets[lane]); }, words);
      repeat<kRun>(0, [&](int e) JAXINTERP_LAMBDA {
        nodes[r * kRun + e] = element<T, S>(words[e * kBytes / sizeof(T)], e);
      });
    });
    at_edges<kChannels>(i, nodes, [](V& low, V& high, const Mask<V>* sides) JAXINTERP_LAMBDA {
      const V first = sides[0] > 0 ? high : low, second = sides[1] > 0 ? high : low;
      low = sides[0] < 0 ? V{} : first, high = sides[1] < 0 ? V{} : second;
    });
  }
};

// Calls `f(dims, channels)` with constants.
template <typename T, typename F>
JAXINTERP_INLINE void specialise_windows(const Stencil<T>& stencil, const Grid& grid, F f) {
  using One = std::integral_constant<int, 1>;
  if (stencil.dims > 3) return f(std::integral_constant<int, kMaxWindowDims>(), One());
  specialise<1, 2, 3>(stencil.dims, [&](auto dims) {
    specialise<1, 2, 3, kMaxNarrow>(grid.together, [&](auto channels) { f(dims, channels); });
  });
}

template <typename T, typename S, int kDims, int kChannels>
__attribute__((noinline)) void gather_block_windows(const Stencil<T>& stencil,
                                                    const Locations<T>& at, const Windows& windows,
                                                    const Grid& grid, const T* table, int channels,
                                                    const View values, Combine how) {
  using V = Vec<T>;
  using Loop = WindowLoop<T, kDims, kChannels>;
  const Loop loop(at, windows, grid);
  for (int i = 0, count = at.count; i < count; i += kLanes<T>) {
    for (int plane = 0; plane * kChannels < channels; ++plane) {
      V nodes[Loop::kTaps * kChannels], weights[Loop::kTaps];
      loop.template read<S>(plane, i, nodes);
      loop.weigh(table, i, weights);
      repeat<kChannels>(0, [&](int c) JAXINTERP_LAMBDA {
        const V sum = weighted_sum<Loop::kTaps>(
            stencil, Loop::kTaps, [&](int tap) JAXINTERP_LAMBDA { return weights[tap]; },
            [&](int tap) JAXINTERP_LAMBDA { return nodes[tap * kChannels + c]; });
        T* to = static_cast<T*>(values.data) + (plane * kChannels + c) * values.channel_step + i;
        if (kChannels == 1 && how != Combine::kStream) prefetch(to, kStreamAhead);
        write(to, sum, count - i, how);
      });
    }
  }
}

template <typename T>
void gather_windows(const Stencil<T>& stencil, const Locations<T>& at, const Windows& windows,
                    const Grid& grid, const T* weights, int channels, const View& values,
                    Combine how) {
  auto run = [&](auto stored) {
    specialise_windows(stencil, grid, [&](auto dims, auto together) {
      gather_block_windows<T, decltype(stored), dims, together>(stencil, at, windows, grid, weights,
                                                                channels, values, how);
    });
  };
  if constexpr (sizeof(T) == 4) {
    if (grid.region.dtype == Dtype::kU8) return run(Stored<Dtype::kU8, uint8_t>());
  }
  run(Plain<T>());
}

template <typename T, int kDims, int kChannels>
__attribute__((noinline)) void contract_block_windows(const Stencil<T>& stencil,
                                                      const Locations<T>& at,
                                                      const Windows& windows, const Grid& grid,
                                                      int channels, const View values, bool add,
                                                      T* __restrict slopes) {
  using V = Vec<T>;
  using Loop = WindowLoop<T, kDims, kChannels>;
  const Loop loop(at, windows, grid);
  const LinearSlopes<T, kDims> linear(stencil);
  for (int i = 0, count = at.count; i < count; i += kLanes<T>) {
    V dots[Loop::kTaps];
    repeat<Loop::kTaps>(0, [&](int tap) JAXINTERP_LAMBDA { dots[tap] = V{}; });
    for (int plane = 0; plane * kChannels < channels; ++plane) {
      V nodes[Loop::kTaps * kChannels];
      loop.template read<Plain<T>>(plane, i, nodes);
      repeat<kChannels>(0, [&](int c) JAXINTERP_LAMBDA {
        const T* from =
            static_cast<const T*>(values.data) + (plane * kChannels + c) * values.channel_step;
        V value = load_ahead(from + i, count - i);
        // A point with no tap inside ignores its values, even NaN.
        if (windows.edge_axes[i / kLanes<T>])
          value = lanes_of<V>(windows.reached[i / kGroup] >> i % kGroup) ? value : V{};
        repeat<Loop::kTaps>(0, [&](int tap) JAXINTERP_LAMBDA {
          dots[tap] = multiply_add(value, nodes[tap * kChannels + c], dots[tap]);
        });
      });
    }
    linear.write(at, i, dots, add, slopes);
  }
}

template <typename T>
void contract_windows(const Stencil<T>& stencil, const Locations<T>& at, const Windows& windows,
                      const Grid& grid, int channels, const View& values, bool add, T* slopes) {
  specialise_windows(stencil, grid, [&](auto dims, auto together) {
    contract_block_windows<T, dims, together>(stencil, at, windows, grid, channels, values, add,
                                              slopes);
  });
}

template <typename T, int kDims, int kChannels>
__attribute__((noinline)) void scatter_block_windows(const Locations<T>& at, const Windows& windows,
                                                     const Grid& grid, const T* table, int plane,
                                                     const View values, bool shuffle,
                                                     T* __restrict amounts) {
  using V = Vec<T>;
  using Loop = WindowLoop<T, kDims, kChannels>;
  const Loop loop(at, windows, grid);
  // A run's amounts lie side by side: whole if they fill a power of two, else its first four and
  // then its last two.
  constexpr int kHead = Loop::kRun == 6 ? 4 : Loop::kRun, kTail = Loop::kRun - kHead;
  const int64_t tails = at.pitch * kHead, apart = at.pitch * Loop::kRun;  // between runs
  char* const data = grid.region.data + grid.shifts[plane];
  for (int i = 0, count = at.count; i < count; i += kLanes<T>) {
    V weights[Loop::kTaps], shares[Loop::kTaps * kChannels];
    loop.weigh(table, i, weights);
    if (shuffle) loop.prefetch_next_line(data, i, sizeof(T));
    repeat<kChannels>(0, [&](int c) JAXINTERP_LAMBDA {
      const T* from =
          static_cast<const T*>(values.data) + (plane * kChannels + c) * values.channel_step;
      const V value = load_ahead(from + i, count - i);
      repeat<Loop::kTaps>(
          0, [&](int tap) JAXINTERP_LAMBDA { shares[tap * kChannels + c] = weights[tap] * value; });
    });
    loop.template at_edges<kChannels>(
        i, shares, [](V& low, V& high, const Mask<V>* sides) JAXINTERP_LAMBDA {
          const V first = low, second = high;
          low = (sides[0] == 0 ? first : V{}) + (sides[1] == 0 ? second : V{});
          high = (sides[0] > 0 ? first : V{}) + (sides[1] > 0 ? second : V{});
        });
    repeat<Loop::kRuns>(0, [&](int r) JAXINTERP_LAMBDA {
      V* const run = shares + r * Loop::kRun;
      interleave<kHead>(run);
      if constexpr (kTail > 0) interleave<kTail>(run + kHead);
      repeat<Loop::kRun>(0, [&](int k) JAXINTERP_LAMBDA {
        const int place =
            k < kHead ? i * kHead + k * kLanes<T> : tails + i * kTail + (k - kHead) * kLanes<T>;
        store(amounts + r * apart + place, run[k]);
      });
    });
  }

  char* runs[Loop::kRuns];
  repeat<Loop::kRuns>(0, [&](int r) JAXINTERP_LAMBDA { runs[r] = data + loop.steps[r]; });
  for_each_reached<kRunStride, true>(
      windows.reached, at.count, shuffle, [&](int64_t i) JAXINTERP_LAMBDA {
        const uint32_t offset = windows.offset[i];
        repeat<Loop::kRuns>(0, [&](int r) JAXINTERP_LAMBDA {
          T* const run = reinterpret_cast<T*>(runs[r] + offset);
          add_exactly<kHead>(run, amounts + r * apart + i * kHead);
          add_exactly<kTail>(run + kHead, amounts + r * apart + tails + i * kTail);
        });
      });
}

template <typename T>
void scatter_windows(const Stencil<T>& stencil, const Locations<T>& at, const Windows& windows,
                     const Grid& grid, const T* weights, int channels, const View& values,
                     bool shuffle, T* scratch) {
  specialise_windows(stencil, grid, [&](auto dims, auto together) {
    for (int plane = 0; plane * together < channels; ++plane) {
      scatter_block_windows<T, dims, together>(at, windows, grid, weights, plane, values, shuffle,
                                               scratch);
    }
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
