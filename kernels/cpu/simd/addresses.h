// From located points to the addresses of their taps.
#pragma once

#include "microkernels.h"
#include "simd/boundary.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

constexpr int power(int base, int exponent) {
  int result = 1;
  while (exponent-- > 0) result *= base;
  return result;
}

// Grows `entries[0]` into one entry for each tap of `dims` axes, an axis at a time. With kDims 0,
// their number is known only at run time.
template <int kDims, int kTaps, int kAxis = 0, typename E, typename F>
JAXINTERP_INLINE void expand(E* entries, int dims, int taps, F next) {
  auto axis = [&](int d, int count) JAXINTERP_LAMBDA {
    repeat<kDims ? power(kTaps, kAxis) : 0>(count, [&](int done) JAXINTERP_LAMBDA {
      const int k = count - 1 - done;
      const E entry = entries[k];
      repeat<kTaps>(taps,
                    [&](int j) JAXINTERP_LAMBDA { entries[k * taps + j] = next(d, j, entry); });
    });
  };
  if constexpr (kDims == 0) {
    repeat<0>(dims, [&](int d) JAXINTERP_LAMBDA { axis(d, power(taps, d)); });
  } else {
    constexpr int kCount = power(kTaps, kAxis);
    axis(kAxis, kCount);
    if constexpr (kAxis + 1 < kDims) expand<kDims, kTaps, kAxis + 1>(entries, dims, taps, next);
  }
}

// Calls f(dims, taps) with constants for the common stencils. A 0 is known only at run time.
template <typename T, typename F>
JAXINTERP_INLINE void specialise(const Stencil<T>& stencil, F f) {
  using Any = std::integral_constant<int, 0>;
  if (stencil.taps == 4 && (stencil.dims == 2 || stencil.dims == 3)) {
    specialise<2, 3>(stencil.dims, [&](auto dims) { f(dims, std::integral_constant<int, 4>()); });
  } else if (stencil.taps <= 2) {
    specialise<1, 2, 3, kMaxWindowDims, 0>(stencil.dims, [&](auto dims) {
      specialise<1, 2>(stencil.taps, [&](auto taps) { f(dims, taps); });
    });
  } else {
    f(Any(), Any());
  }
}

template <typename T, int kDims, int kTaps, bool kSpans>
__attribute__((noinline)) void address_block(const Stencil<T>& stencil, const Locations<T>& at,
                                             const Region region, int64_t margin, Footprints& out) {
  using I = Vec<int32_t>;
  using Offsets = Vec<int64_t>;
  constexpr int kN = kLanes<int32_t>, kHalf = kLanes<int64_t>;
  constexpr int kMostDims = kDims ? kDims : kMaxDims, kMostTaps = kTaps ? kTaps : kMaxTaps;
  constexpr int kMostRuns = kDims ? power(kTaps, kDims - kSpans) : kMaxFootprint;
  constexpr int64_t kOutside = -(int64_t{1} << 60);  // stays negative in a sum over all axes
  constexpr int kOuter = kDims ? kDims - kSpans : 0, kRuns = kDims ? kMostRuns : 0;
  const int dims = kDims ? kDims : stencil.dims, taps = kTaps ? kTaps : stencil.taps;
  const int outer = dims - kSpans, runs = kRuns ? kRuns : power(taps, outer);
  const int count = at.count, pitch = at.pitch;
  const int64_t data = reinterpret_cast<intptr_t>(region.data);
  const int64_t limit = region.end - region.data - margin;  // of a safe offset
  const int32_t* const bases = at.base;
  int64_t* const table = reinterpret_cast<int64_t*>(out.addresses);
  // A scatter adds to the spare bytes, and would wait for its last sum if all lanes shared some.
  const Offsets spare = reinterpret_cast<intptr_t>(out.spare) + iota<Offsets>() * (kSpans ? 64 : 0);

  int64_t steps[kMostRuns];
  steps[0] = 0;
  expand<kOuter, kTaps>(steps, outer, taps, [&](int d, int j, int64_t x) JAXINTERP_LAMBDA {
    return x + j * region.stride[d];
  });
  auto base = [&](int i) JAXINTERP_LAMBDA {
    return bases ? convert<int64_t>(load<Indices<int64_t>>(bases + i)) : Offsets{};
  };

  bool edges = false;
  for (int group = 0; group * kGroup < count; ++group) {
    uint64_t unreached = 0, broken = 0;
    for (int i = group * kGroup; i < min((group + 1) * kGroup, count); i += kN) {
      I index[kMostDims], outside{}, crossing{};
      repeat<kDims>(dims, [&](int d) JAXINTERP_LAMBDA {
        index[d] = I(Vec<uint32_t>(load<I>(at.start[d] + i)) - uint32_t(region.low[d]));
        outside |= crossing = beyond(index[d], region.size[d] - taps + 1);
      });
      if (!any_negative(outside)) {
        Offsets overrun{};
        repeat<2>(2, [&](int h) JAXINTERP_LAMBDA {
          Offsets first = base(i + h * kHalf);
          repeat<kDims>(dims, [&](int d) JAXINTERP_LAMBDA {
            first += widen_multiply(half(index[d], h), region.stride[d]);
          });
          overrun |= (limit - steps[runs - 1]) - first;
          repeat<kRuns>(runs, [&](int r) JAXINTERP_LAMBDA {
            store(table + r * pitch + i + h * kHalf, first + (data + steps[r]));
          });
        });
        if (!any_negative(overrun)) continue;
      }

      edges = true;
      I nodes[kMostDims][kMostTaps], none{};
      repeat<kDims>(dims, [&](int d) JAXINTERP_LAMBDA {
        fold<kTaps>(load<I>(at.start[d] + i), stencil.extents[d], taps, nodes[d]);
        I all_outside = ~I{};
        repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
          nodes[d][j] = max(nodes[d][j], ~I{}) - region.low[d];
          all_outside &= nodes[d][j] |= beyond(nodes[d][j], region.size[d]) >> 31;
        });
        none |= all_outside >> 31;
      });
      I place{};  // of a run's address along the last axis
      if constexpr (kSpans) {
        place = crossing < 0 ? I{} : index[outer];
        repeat<kTaps>(taps, [&](int j) JAXINTERP_LAMBDA {
          const I node = nodes[outer][j];
          store(out.along[j] + i, node < 0 ? broadcast<I>(kUndefined) : node - place);
        });
        broken |= uint64_t{signs(crossing & ~none)} << i % kGroup;
      } else {
        store(out.along[0] + i, I{});
      }
      unreached |= uint64_t{signs(none)} << i % kGroup;
      repeat<2>(2, [&](int h) JAXINTERP_LAMBDA {
        auto step = [&](I node, int d) JAXINTERP_LAMBDA {
          return if_negative(half(node, h), broadcast<Offsets>(kOutside),
                             widen_multiply(half(max(node, I{}), h), region.stride[d]));
        };
        Offsets offsets[kMostRuns], overrun{};
        offsets[0] = base(i + h * kHalf);
        if constexpr (kSpans) offsets[0] += step(place | none, outer);
        expand<kOuter, kTaps>(offsets, outer, taps, [&](int d, int j, Offsets x) JAXINTERP_LAMBDA {
          return x + step(nodes[d][j], d);
        });
        repeat<kRuns>(runs, [&](int r) JAXINTERP_LAMBDA {
          overrun |= (limit - offsets[r]) & ~offsets[r];
          store(table + r * pitch + i + h * kHalf, offsets[r] < 0 ? spare : offsets[r] + data);
        });
        broken |= uint64_t{signs(overrun)} << (i + h * kHalf) % kGroup;
      });
    }
    const uint64_t points = ~uint64_t{0} >> max((group + 1) * kGroup - count, 0);
    out.reached[group] = ~unreached & points, out.broken[group] = broken;
  }
  out.span = kSpans ? taps : 1, out.runs = runs, out.edges = edges;
}

template <typename T>
void address(const Stencil<T>& stencil, const Locations<T>& at, const Region& region, int span,
             int64_t margin, Footprints& out) {
  specialise(stencil, [&](auto dims, auto taps) {
    if constexpr (taps != 1) {
      if (span > 1) return address_block<T, dims, taps, true>(stencil, at, region, margin, out);
    }
    constexpr bool kRolled = power(taps, dims) > 16;
    address_block<T, kRolled ? 0 : dims, kRolled ? 0 : taps, false>(stencil, at, region, margin,
                                                                    out);
  });
}

// Lists the points whose taps are worth asking the cache for: those that do not share their lines
// with the point before. If that is most of them, the processor asks for as many at once as it can
// by itself, which is enough unless they come from main memory.
template <typename T>
void list_fresh(const Locations<T>& at, bool in_memory, Footprints& footprints) {
  using A = Vec<int64_t>;
  const int count = at.count;
  const int64_t* const last =
      reinterpret_cast<const int64_t*>(footprints.addresses) + (footprints.runs - 1) * at.pitch;
  uint64_t fresh[kBlock / kGroup];
  int points = 0;
  A spread{};
  for (int group = 0; group * kGroup < count; ++group) {
    uint64_t bits = !group;
    for (int i = group * kGroup; i < min((group + 1) * kGroup, count); i += kLanesOf<A>) {
      const A own = load<A>(last + i), away = own - last[0];
      bits |= uint64_t{signs(-((own ^ load<A>(last + i - 1)) >> 6))} << i % kGroup;
      spread |= (kL2Bytes / 2 - away) | (kL2Bytes / 2 + away);
    }
    points += __builtin_popcountll(fresh[group] = bits & footprints.reached[group]);
  }
  if (2 * points > count && !(in_memory && any_negative(spread))) return;
  uint16_t* next = footprints.fresh;
  for (int group = 0; group * kGroup < count; ++group) {
    for (uint64_t bits = fresh[group]; bits; bits &= bits - 1)
      *next++ = group * kGroup + __builtin_ctzll(bits);
  }
  footprints.fresh_count = points;
}

// Asks for the runs of a block's fresh points one at a time, so that they arrive while earlier
// points are computed. Each run is `bytes` long, from its address plus `shift`.
template <int kRuns>
class Prefetcher {
 public:
  JAXINTERP_INLINE Prefetcher(const Footprints& footprints, int pitch, int bytes, int ahead,
                              int64_t shift = 0)
      : footprints_(footprints),
        next_(footprints.fresh),
        end_(next_ + footprints.fresh_count),
        pitch_(pitch),
        bytes_(bytes),
        shift_(shift) {
    for (int k = min(ahead, footprints.fresh_count); k > 0; --k) step();
  }

  JAXINTERP_INLINE void step() {
    if (next_ < end_) ask(footprints_, *next_++, pitch_, bytes_, shift_);
  }

 private:
  static JAXINTERP_INLINE void ask(const Footprints& footprints, int64_t point, int64_t pitch,
                                   int64_t bytes, int64_t shift) {
    const uintptr_t* addresses = footprints.addresses + point;
    const int runs = footprints.runs;
    auto each_run = [&](int64_t line) JAXINTERP_LAMBDA {
      repeat<kRuns>(runs, [&](int r) JAXINTERP_LAMBDA {
        prefetch(reinterpret_cast<void*>(addresses[r * pitch]), shift + line);
      });
    };
    _Pragma("GCC unroll 1") for (int line = 0; line < bytes; line += 64) each_run(line);
    // The last vector of a ragged run may reach into one more line.
    if (bytes % 64 && bytes > 16) each_run(bytes | 63);
  }

  const Footprints& footprints_;
  const uint16_t *next_, *end_;
  const int64_t pitch_, bytes_, shift_;
};

// Whether a run's address stands for taps outside.
template <typename A>
JAXINTERP_INLINE auto is_spare(A address, const Footprints& footprints) {
  return address - reinterpret_cast<uintptr_t>(footprints.spare) < uintptr_t{kSpareBytes};
}

// The addresses of another plane of the grid. Those outside stay where they are.
template <typename T>
JAXINTERP_INLINE void shift_addresses(const Locations<T>& at, const Footprints& footprints,
                                      uintptr_t shift, uintptr_t* shifted) {
  using A = Vec<uintptr_t>;
  for (int r = 0, count = round_up(at.count, kMaxLanes); r < footprints.runs; ++r) {
    for (int i = r * at.pitch, end = i + count; i < end; i += kLanesOf<A>) {
      const A address = load<A>(footprints.addresses + i);
      store(shifted + i, is_spare(address, footprints) ? address : address + shift);
    }
  }
}

// Calls `visit(point)` for the points that have a tap inside. Neighbouring points share nodes, and
// a sum must wait for the one before it, so `shuffle` takes every kStride-th point first.
template <int kStride, bool kUnrolled = false, typename F>
JAXINTERP_INLINE void for_each_reached(const uint64_t* reached, int count, bool shuffle, F visit) {
  constexpr uint64_t kAll = ~uint64_t{0}, kSome = kAll / ((uint64_t{1} << kStride) - 1);
  const int64_t stride = shuffle ? kStride : 1;
  for (int pass = 0; pass < stride; ++pass) {
    const uint64_t chosen = shuffle ? kSome << pass : kAll;
    for (int64_t first = 0; first < count; first += kGroup) {
      uint64_t points = reached[first / kGroup] & chosen;
      if (kUnrolled && points == chosen) {
        for (int64_t i = first + pass; i < first + kGroup; i += 2 * stride)
          visit(i), visit(i + stride);
        continue;
      }
      for (; points; points &= points - 1) visit(first + __builtin_ctzll(points));
    }
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
