// What gather, scatter and contract all do to a block of points.
#pragma once

#include <algorithm>
#include <cstring>

#include "microkernels.h"
#include "problem.h"
#include "runtime/scratch.h"

namespace jaxinterp {

// The width of the rows that hold this many channels.
template <typename T>
int width_for(int64_t channels, const Leaves<T>& leaves) {
  if (channels > leaves.lanes) return ceil_div(channels, leaves.lanes) * leaves.lanes;
  int width = 16 / sizeof(T);
  while (width < channels) width *= 2;
  return width;
}

inline void prefetch_bytes(const void* data, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64)
    __builtin_prefetch(static_cast<const char*>(data) + at, 0, 2);
}

// Some consecutive channels of an operand.
class ChannelRange {
 public:
  ChannelRange() = default;
  ChannelRange(const Walk& channels, int64_t first, int count) : count_(count) {
    base_ = channels.at(first);
    channels.for_each(first, count, [&](int64_t c, int64_t offset) {
      offsets_[c] = offset - base_;
      adjacent_ &= offsets_[c] == c;
    });
  }

  int64_t base() const { return base_; }
  int count() const { return count_; }
  const int64_t* offsets() const { return offsets_; }
  Channels view(int64_t step) const { return {offsets_, count_, adjacent_, step}; }

  // Between rows and elements `first` onward of a walk over `array`.
  template <typename T>
  void load(const Leaves<T>& leaves, const T* array, const Walk& walk, int64_t first, int64_t count,
            int width, T* rows) const {
    walk.for_runs(first, count, [&](int64_t done, int64_t offset, int64_t length) {
      leaves.load_rows(array + base_ + offset, view(walk.step()), length, width,
                       rows + done * width);
    });
  }
  template <typename T>
  void store(const Leaves<T>& leaves, T* array, const Walk& walk, int64_t first, int64_t count,
             int width, const T* rows, Store how) const {
    walk.for_runs(first, count, [&](int64_t done, int64_t offset, int64_t length) {
      leaves.store_rows(rows + done * width, length, width, array + base_ + offset,
                        view(walk.step()), how);
    });
  }

 private:
  int64_t offsets_[kMaxWidth];
  int64_t base_ = 0;
  int count_ = 0;
  bool adjacent_ = true;
};

// Copies points `first` onward of one batch item into `buffer`.
template <typename E>
void copy_points(const Operand& operand, int64_t item, int64_t offset, int64_t first, int count,
                 E* buffer) {
  const E* data = operand.item<E>(item) + offset;
  if (operand.points.contiguous(first, count)) {
    std::memcpy(buffer, data + operand.points.at(first), count * sizeof(E));
  } else {
    operand.points.for_each(first, count, [&](int64_t i, int64_t at) { buffer[i] = data[at]; });
  }
}

// Locates up to kBlock points along one axis.
template <typename T>
void locate_axis(const Leaves<T>& leaves, const Factor<T>& factor, int axis, int64_t item,
                 int64_t first, int count, int32_t* start, T* fraction) {
  const Operand& coords = factor.coords[axis];
  auto locate = [&](auto element) {
    using E = decltype(element);
    E buffer[kBlock];
    const E* from = buffer;
    if (coords.points.contiguous(first, count)) {
      from = coords.item<E>(item) + coords.points.at(first);
    } else {
      copy_points(coords, item, 0, first, count, buffer);
    }
    leaves.locate(from, coords.dtype, count, factor.stencil.extents[axis], factor.stencil.taps,
                  start, fraction);
  };
  if (coords.dtype == Dtype::kF32) return locate(float());
  return coords.dtype == Dtype::kF64 ? locate(double()) : locate(int32_t());
}

// Locates points into `spots`, after the `spots.count` that are there.
template <typename T>
void append_spots(const Leaves<T>& leaves, const Factor<T>& factor, int64_t item, int64_t first,
                  int count, Spots<T>& spots) {
  const int at = spots.count;
  for (int d = 0; d < factor.stencil.dims; ++d) {
    locate_axis(leaves, factor, d, item, first, count, spots.start[d] + at, spots.fraction[d] + at);
  }
  for (int k = 0; factor.stencil.directed && k < factor.stencil.terms; ++k) {
    copy_points(factor.direction, item, k * factor.term_stride, first, count,
                spots.direction[k] + at);
  }
  const Walk& grids = factor.grid.points;
  spots.based = grids.step() != 0 || grids.run() < grids.count();
  if (spots.based) {
    grids.for_each(first, count, [&](int64_t i, int64_t base) { spots.base[at + i] = base; });
  }
  spots.count += count;
}

// Fills the rest of the last vector with lost points.
template <typename T>
void seal(const Stencil<T>& stencil, Spots<T>& spots) {
  for (int i = spots.count; i % kMaxLanes; ++i) {
    for (int d = 0; d < stencil.dims; ++d) spots.start[d][i] = kLost, spots.fraction[d][i] = 0;
    for (int k = 0; k < stencil.terms; ++k) spots.direction[k][i] = 0;
    spots.base[i] = 0;
  }
}

template <typename T>
void locate_spots(const Leaves<T>& leaves, const Factor<T>& factor, int64_t item, int64_t first,
                  int count, Spots<T>& spots) {
  spots.count = 0;
  append_spots(leaves, factor, item, first, count, spots);
  seal(factor.stencil, spots);
}

// How many points a block of rows holds, so that its table fits and its rows stay in L1.
template <typename T>
int points_per_block(const Problem<T>& problem, int width) {
  constexpr int kRowBytes = 16 << 10;
  int points = std::min<int>(kBlock, kRowBytes / sizeof(T) / width);
  for (const auto& factor : problem.factors) {
    points = std::min(points, kTableEntries / factor.taps());
  }
  return points / kMaxLanes * kMaxLanes;
}

// Whether this many planes stay in L2, so that prefetching from them only costs.
template <typename T>
bool is_cached(const Window& window, int planes = 1) {
  return window.size[0] * window.stride[0] * planes * sizeof(T) <= 1 << 20;
}

// Asks for the rows that a block will touch, unless they are in L2 anyway.
template <typename T>
void prefetch_rows(const Leaves<T>& leaves, const Stencil<T>& stencil, const Spots<T>& spots,
                   const Window& window, const T* cells, int width) {
  if (is_cached<T>(window)) return;
  const int64_t zero = 0;
  leaves.prefetch(stencil, spots, window, cells, {&zero, 1, true, 0}, width * sizeof(T));
}

// A part of a grid with the channels of each cell in a row of this width.
inline Window packed(Window window, int dims, int width) {
  int64_t stride = width;
  for (int d = dims - 1; d >= 0; --d) window.stride[d] = stride, stride *= window.size[d];
  return window;
}

}  // namespace jaxinterp
