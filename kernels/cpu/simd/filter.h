// The spline filter, on rows that hold one node of several lines. Their width is a multiple of 16
// bytes.
#pragma once

#include "microkernels.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

template <typename T>
bool filter_rows(T* rows, int64_t count, int width, T pole) {
  bool finite = true;
  specialise<kLanes<T>, 16 / sizeof(T)>(width % kLanes<T> ? 0 : kLanes<T>, [&](auto n) {
    using V = Vec<T, n>;
    const T gain = (1 - pole) * (1 - pole);
    for (T* row = rows + width; row < rows + count * width; row += n) {
      store(row, load<V>(row) + pole * load<V>(row - width));
    }
    for (T* row = rows + (count - 1) * width; row > rows;) {
      row -= n;
      store(row, gain * load<V>(row) + pole * load<V>(row + width));
    }
  });
  // The recursion carries a NaN or an infinity to the last row, and from there back to the first.
  for (int c = 0; c < width; ++c) finite &= rows[c] * 0 == 0;
  return finite;
}

template <typename T>
void convolve_rows(T* rows, int64_t count, int width, const T* response, int length) {
  specialise<kLanes<T>, 16 / sizeof(T)>(width % kLanes<T> ? 0 : kLanes<T>, [&](auto n) {
    using V = Vec<T, n>;
    for (T* row = rows; row < rows + count * width; row += n) {
      V before{}, after{};  // each from its small end, for accuracy
      for (int k = 0; k < length / 2; ++k) {
        before += response[k] * load<V>(row + k * width);
        after += response[length - 1 - k] * load<V>(row + (length - 1 - k) * width);
      }
      store(row, before + after + response[length / 2] * load<V>(row + length / 2 * width));
    }
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
