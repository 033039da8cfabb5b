// Asking for a block's taps before they are needed. Left to itself, the processor looks only a
// vector or two ahead, and so waits for a few cache misses at a time.
#pragma once

#include "microkernels.h"
#include "simd/footprint.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// Ignores the boundary rules: a wrong address is harmless.
template <typename T>
void prefetch_taps(const Stencil<T>& stencil, const Spots<T>& spots, const Window& window,
                   const T* cells, const Channels& planes, int bytes) {
  using I = Vec<int32_t>;
  constexpr int kLine = 64, kN = kLanes<int32_t>;
  const int dims = stencil.dims, taps = stencil.taps;

  // The first taps, less those in the same cache line as the point before.
  int32_t firsts[kPitch];
  int count = 0;
  I before = splat<I>(-1);
  for (int i = 0; i < spots.count; i += kN) {
    I first = spots.based ? load<I>(spots.base + i) : I{};
    for (int d = 0; d < dims; ++d) {
      const I index = max(load<I>(spots.start[d] + i), splat<I>(window.low[d])) - window.low[d];
      first += min(index, splat<I>(window.size[d] - 1)) * int32_t(window.stride[d]);
    }
    const I line = first >> __builtin_ctz(kLine / sizeof(T));
    count += store_selected(firsts + count, first, signs(line != shuffle<Previous>(before, line)));
    before = line;
  }

  // Taps along the last axis are one stretch of memory if cells lie side by side.
  const bool stretch = window.stride[dims - 1] * int64_t{sizeof(T)} <= max(bytes, kLine);
  if (stretch) bytes += (taps - 1) * window.stride[dims - 1] * sizeof(T);
  const int axes = dims - stretch;
  for (int row = 0, rows = power(taps, axes); row < rows; ++row) {
    int64_t step = 0;
    for (int d = 0, rest = row; d < axes; ++d, rest /= taps) step += rest % taps * window.stride[d];
    for (int c = 0; c < planes.count; ++c) {
      for (int line = 0; line < bytes; line += kLine) {
        const int64_t ahead = (step + planes.offsets[c]) * sizeof(T) + line;
        for (int i = 0; i < count; ++i) prefetch(cells + firsts[i], ahead);
      }
    }
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
