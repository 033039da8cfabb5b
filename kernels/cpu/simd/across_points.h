// Gather and contract with vectors across points, reading the grid where it lies.
#pragma once

#include "microkernels.h"
#include "simd/footprint.h"
#include "simd/rows.h"
#include "simd/vec.h"
#include "simd/widen.h"

namespace jaxinterp::JAXINTERP_ISA {

// Fetches the taps of a block, one vector of points and one channel at a time.
template <typename T, int kDims, int kTaps, bool kPlain>
class Reader {
 public:
  using Taps = Footprint<T, kDims, kTaps, std::conditional_t<kPlain, int32_t, int64_t>>;
  using V = Vec<T>;

  JAXINTERP_INLINE Reader(const Taps& footprint, const Source& source)
      : footprint_(footprint),
        source_(source),
        paired_(kPlain && footprint.taps() > 1 && source.window.stride[kDims - 1] == 1 &&
                source.window.size[kDims - 1] > 1) {}

  // Calls `visit(fetch, reached)` for the vector at `i`. `fetch(c, use)` calls `use(tap, nodes)`
  // for each tap of channel c. `reached` is negative for the points with no tap inside.
  template <typename F>
  JAXINTERP_INLINE void operator()(int i, F visit) const {
    const int total = footprint_.total();
    typename Taps::Offsets offsets[Taps::kCapacity];
    const bool interior = footprint_.interior(i, offsets[0]);
    if constexpr (kPlain) {
      if (interior && (paired_ || kTaps == 1)) return read_interior(offsets[0], visit);
    }
    if (interior) {
      for (int tap = 1; tap < total; ++tap) offsets[tap] = offsets[0] + footprint_.step(tap);
    } else {
      footprint_.offsets(i, offsets);
    }
    auto reached = offsets[0];
    for (int tap = 1; tap < total; ++tap) reached &= offsets[tap];
    if constexpr (kPlain) {
      read_edge(offsets, reached, visit);
    } else {
      visit(
          [&](int c, auto use) JAXINTERP_LAMBDA {
            V nodes[Taps::kCapacity];
            gather_any<T>(source_, source_.channels.offsets[c], offsets, total, nodes);
            for (int tap = 0; tap < total; ++tap) use(tap, nodes[tap]);
          },
          convert<int32_t>(reached < 0));
    }
  }

 private:
  using I = Indices<T>;

  template <typename F>
  JAXINTERP_INLINE void read_interior(I offsets, F visit) const {
    const int taps = footprint_.taps(), total = footprint_.total();
    int32_t first[kLanes<T>];
    store(first, offsets);
    asm("" : "+m"(first));  // loading each lane from memory beats extracting it
    visit(
        [&](int c, auto use) JAXINTERP_LAMBDA {
          if constexpr (kTaps == 1) return use(0, gather(channel(c), first));
          for (int row = 0; row < total; row += taps) {
            const T* from = channel(c) + footprint_.step(row);
            for (int j = 0; j < taps; j += 2) {
              const int odd = j + 1 == taps;  // then the last pair overlaps the one before
              V both[2];
              gather_pairs(from + j - odd, first, both);
              if (!odd) use(row + j, both[0]);
              use(row + j + 1 - odd, both[1]);
            }
          }
        },
        I{});
  }

  // Two taps still lie within one pair of neighbours, unless they wrap around.
  template <typename F>
  JAXINTERP_INLINE void read_edge(const I* offsets, I reached, F visit) const {
    const int total = footprint_.total();
    int32_t places[Taps::kCapacity][kLanes<T>];
    const bool empty = !any_negative(~reached);
    bool paired = kTaps && kTaps % 2 == 0 && paired_ && !empty;
    if (paired) {
      I apart{};
      for (int tap = 0; tap < total; tap += 2) {
        const I place = max(max(offsets[tap], offsets[tap + 1]) - 1, I{});
        const I lower = min(offsets[tap], offsets[tap + 1]);
        apart |= (lower - place) & ~lower;
        store(places[tap], place);
      }
      paired = !any_negative(apart);
    }
    for (int tap = 0; !paired && !empty && tap < total; ++tap)
      store(places[tap], max(offsets[tap], I{}));
    asm("" : "+m"(places));
    visit(
        [&](int c, auto use) JAXINTERP_LAMBDA {
          if (empty) {
            for (int tap = 0; tap < total; ++tap) use(tap, V{});
          } else if (paired) {
            for (int tap = 0; tap < total; tap += 2) {
              V both[2];
              gather_pairs(channel(c), places[tap], both);
              for (int j = 0; j < 2; ++j) {
                const V node =
                    if_negative(load<I>(places[tap]) - offsets[tap + j], both[1], both[0]);
                use(tap + j, if_negative(offsets[tap + j], V{}, node));
              }
            }
          } else {
            for (int tap = 0; tap < total; ++tap) {
              use(tap, if_negative(offsets[tap], V{}, gather(channel(c), places[tap])));
            }
          }
        },
        reached);
  }

  JAXINTERP_INLINE const T* channel(int c) const {
    return static_cast<const T*>(source_.data) + source_.channels.offsets[c];
  }

  const Taps& footprint_;
  const Source source_;
  const bool paired_;
};

template <typename T, int kDims, int kTaps, bool kPlain>
void gather_block(const Stencil<T>& stencil, const Spots<T>& spots, const Source& source, T* values,
                  const int64_t* offsets, Store how) {
  using Read = Reader<T, kDims, kTaps, kPlain>;
  using V = Vec<T>;
  const typename Read::Taps footprint(stencil, spots, source.window);
  const Read read(footprint, source);
  const int count = spots.count, channels = source.channels.count;
  for (int i = 0; i < count; i += kLanes<T>) {
    V weights[Read::Taps::kCapacity];
    footprint.weights(i, weights);
    read(i, [&](auto fetch, auto) JAXINTERP_LAMBDA {
      for (int c = 0; c < channels; ++c) {
        V sum = splat<V>(-T(0));
        fetch(c, [&](int tap, V nodes) JAXINTERP_LAMBDA {
          if (footprint.taps() == 1) {
            sum = weights[0] == weights[0] ? nodes : splat<V>(stencil.lost);  // copies the bits
          } else {
            sum += weights[tap] * nodes;
          }
        });
        write(values + offsets[c] + i, sum, count - i, how);
      }
    });
  }
}

template <typename T, int kDims, int kTaps, bool kPlain>
void contract_block(const Stencil<T>& stencil, const Spots<T>& spots, const Source& source,
                    const T* values, const int64_t* offsets, T* slopes) {
  using Read = Reader<T, kDims, kTaps, kPlain>;
  using V = Vec<T>;
  const typename Read::Taps footprint(stencil, spots, source.window);
  const Read read(footprint, source);
  const int count = spots.count, channels = source.channels.count, total = footprint.total();
  for (int i = 0; i < count; i += kLanes<T>) {
    V dots[Read::Taps::kCapacity];  // of the values with each tap, over the channels
    for (int tap = 0; tap < total; ++tap) dots[tap] = V{};
    read(i, [&](auto fetch, Indices<T> reached) JAXINTERP_LAMBDA {
      for (int c = 0; c < channels; ++c) {
        prefetch(values + offsets[c] + i, ahead_of(count));
        const V own = load_first<V>(values + offsets[c] + i, min(count - i, kLanes<T>));
        const V value = if_negative(reached, V{}, own);
        fetch(c, [&](int tap, V nodes) JAXINTERP_LAMBDA { dots[tap] += value * nodes; });
      }
    });
    footprint.add_slopes(i, [&](int tap) JAXINTERP_LAMBDA { return dots[tap]; }, slopes);
  }
}

template <typename T>
void gather_points(const Stencil<T>& stencil, const Spots<T>& spots, const Source& source,
                   T* values, const int64_t* offsets, Store how) {
  specialise(stencil, [&](auto dims, auto taps) JAXINTERP_LAMBDA {
    const auto leaf =
        source.plain ? gather_block<T, dims, taps, true> : gather_block<T, dims, 0, false>;
    leaf(stencil, spots, source, values, offsets, how);
  });
}

template <typename T>
void contract_points(const Stencil<T>& stencil, const Spots<T>& spots, const Source& source,
                     const T* values, const int64_t* offsets, T* slopes) {
  specialise(stencil, [&](auto dims, auto taps) JAXINTERP_LAMBDA {
    constexpr int kTaps = taps == 1 ? 0 : taps;  // a single tap has no slope to speed up
    const auto leaf =
        source.plain ? contract_block<T, dims, kTaps, true> : contract_block<T, dims, 0, false>;
    leaf(stencil, spots, source, values, offsets, slopes);
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
