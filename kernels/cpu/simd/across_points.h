// Gather and contract with vectors across points, reading the grid where it lies.
#pragma once

#include "leaves.h"
#include "simd/footprint.h"
#include "simd/rows.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

inline float from_bits(uint32_t bits) {
  float x;
  __builtin_memcpy(&x, &bits, sizeof(x));
  return x;
}

inline float from_float16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7fff;
  const float x = magnitude < 0x400     ? magnitude * 0x1p-24f
                  : magnitude >= 0x7c00 ? from_bits(0x7f800000 | magnitude << 13)
                                        : from_bits((magnitude << 13) + ((127 - 15) << 23));
  return bits >> 15 ? -x : x;
}

// Reads a grid of any dtype and size, one lane at a time. Zero where the offset is negative.
template <typename T>
__attribute__((noinline)) void gather_any(const Source& source, int64_t channel,
                                          const int64_t* offsets, int count, T* result) {
  auto read = [&](auto stored, auto widen) {
    const auto* data = static_cast<const decltype(stored)*>(source.data) + channel;
    for (int i = 0; i < count; ++i) result[i] = offsets[i] < 0 ? 0 : T(widen(data[offsets[i]]));
  };
  auto same = [](auto x) { return x; };
  switch (source.dtype) {
    case Dtype::kF32:
      return read(float(), same);
    case Dtype::kF64:
      return read(double(), same);
    case Dtype::kF16:
      return read(uint16_t(), from_float16);
    case Dtype::kBF16:
      return read(uint16_t(), [](uint32_t bits) { return from_bits(bits << 16); });
    case Dtype::kI8:
      return read(int8_t(), same);
    case Dtype::kI16:
      return read(int16_t(), same);
    case Dtype::kI32:
      return read(int32_t(), same);
    case Dtype::kI64:
      return read(int64_t(), same);
    case Dtype::kU8:
      return read(uint8_t(), same);
    case Dtype::kU16:
      return read(uint16_t(), same);
    case Dtype::kU32:
      return read(uint32_t(), same);
    case Dtype::kU64:
      return read(uint64_t(), same);
  }
}

// Fetches the taps of a block, one vector of points and one channel at a time.
template <typename T, int kDims, int kTaps, bool kPlain>
class Reader {
 public:
  using Taps = Footprint<T, kDims, kTaps, std::conditional_t<kPlain, int32_t, int64_t>>;
  using V = Vec<T>;

  JAXINTERP_INLINE Reader(const Taps& footprint, const Source& source)
      : footprint_(footprint),
        source_(source),
        paired_(kPlain && footprint.taps() > 1 && source.window.stride[kDims - 1] == 1) {}

  // Calls `visit(fetch, reached)` for the vector at `i`. `fetch(c, use)` calls `use(tap, nodes)`
  // for each tap of channel c. `reached` is negative for the points with no tap inside.
  template <typename F>
  JAXINTERP_INLINE void operator()(int i, F visit) const {
    const int taps = footprint_.taps(), total = footprint_.total();
    typename Taps::Offsets offsets[Taps::kCapacity];
    const bool interior = footprint_.interior(i, offsets[0]);
    if constexpr (kPlain && kTaps != 1) {
      if (interior && paired_) {
        int32_t first[kLanes<T>];
        store(first, offsets[0]);
        asm("" : "+m"(first));  // loading each lane from memory beats extracting it
        return visit(
            [&](int c, auto use) JAXINTERP_LAMBDA {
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
            Indices<T>{});
      }
    }
    if (interior) {
      for (int tap = 1; tap < total; ++tap) offsets[tap] = offsets[0] + footprint_.step(tap);
    } else {
      footprint_.offsets(i, offsets);
    }
    auto reached = offsets[0];
    for (int tap = 1; tap < total; ++tap) reached &= offsets[tap];
    visit(
        [&](int c, auto use) JAXINTERP_LAMBDA {
          if constexpr (kPlain) {
            for (int tap = 0; tap < total; ++tap) use(tap, gather(channel(c), offsets[tap]));
          } else {
            V nodes[Taps::kCapacity];
            gather_any(source_, source_.channels.offsets[c], reinterpret_cast<int64_t*>(offsets),
                       total * kLanes<T>, reinterpret_cast<T*>(nodes));
            for (int tap = 0; tap < total; ++tap) use(tap, nodes[tap]);
          }
        },
        convert<int32_t>(reached < 0));
  }

 private:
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
