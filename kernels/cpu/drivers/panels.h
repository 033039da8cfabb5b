// How a call's grids are read: across points or across channels, in place or from a packed copy.
#pragma once

#include <algorithm>
#include <vector>

#include "drivers/ranges.h"
#include "drivers/transfer.h"
#include "drivers/tuning.h"
#include "problem.h"
#include "runtime/routes.h"
#include "runtime/scratch.h"

namespace jaxinterp {

// The batch items and channels whose grids are packed at one time, or all if none are.
struct Panel {
  int64_t first_item, items;
  int64_t first_channel, channels;
};

// A part of a grid in a buffer of the working dtype, with its nodes `step` elements apart.
template <typename T>
Region in_buffer(Region region, int dims, T* buffer, int64_t step) {
  int64_t stride = step * sizeof(T);
  for (int d = dims - 1; d >= 0; --d) region.stride[d] = stride, stride *= region.size[d];
  region.data = reinterpret_cast<char*>(buffer), region.end = region.data + stride;
  region.dtype = kDtypeOf<T>;
  return region;
}

// Whether the points read a grid often enough to pay for a copy of it in rows.
template <typename T>
bool is_dense(const Problem<T>& problem, const Factor<T>& factor) {
  return factor.grid.points.last() == 0 && double(problem.points()) * factor.stencil.footprint >=
                                               kTapsPerPackedNode * factor.node_count();
}

template <typename T>
bool goes_across_channels(const Problem<T>& problem) {
  return problem.channels() > kMaxNarrow &&
         std::all_of(problem.factors.begin(), problem.factors.end(), [&](const Factor<T>& factor) {
           return factor.grid.channels.adjacent() || is_dense(problem, factor);
         });
}

template <typename T>
class Panels {
 public:
  explicit Panels(const Problem<T>& problem)
      : problem_(problem),
        rows_(goes_across_channels(problem)),
        panel_{0, problem.batch(), 0, problem.channels()} {
    note(rows_ ? Route::kAcrossChannels : Route::kAcrossPoints);
    bool transposes = false;
    for (const Factor<T>& factor : problem.factors) {
      const bool read = &factor != &problem.primary() || problem.kind != Kind::kScatter;
      const bool planar = rows_ && !factor.grid.channels.adjacent();
      starts_.push_back(packed_nodes_);
      if (read && planar) packed_nodes_ += factor.node_count();
      transposes |= planar;
    }
    starts_.push_back(packed_nodes_);

    // Strips come out about equally wide, in whole cache lines. A copy should stay in the cache.
    constexpr int kLine = 64 / sizeof(T);
    const int64_t widest = transposes ? kTransposedChannels : kMaxWidth;
    const int64_t fit = kL3Bytes / 2 / 64 / std::max<int64_t>(packed_nodes_, 1);
    const int64_t lines = ceil_div(problem.channels(), kLine);
    const int64_t strips = ceil_div(lines, std::clamp<int64_t>(fit, 1, widest / kLine));
    strip_ = std::min(problem.channels(), rows_ ? ceil_div(lines, strips) * kLine : kPlanesAtOnce);
  }

  bool packs() const { return packed_nodes_ > 0; }
  bool rows() const { return rows_; }
  int widest_strip() const { return strip_; }
  int64_t strips() const { return ceil_div(panel_.channels, strip_); }
  Strip strip(int64_t index) const {
    const int64_t done = index * strip_;
    return {panel_.first_channel + done, int(std::min<int64_t>(strip_, panel_.channels - done))};
  }

  // Roughly the cycles that one point of one strip takes.
  double work_per_point() const {
    double work = strip_ * kWorkPerValue;
    for (const Factor<T>& factor : problem_.factors) {
      const double each = rows_ ? 1 + strip_ / kRowChannelsPerCycle : (1 + strip_) * kWorkPerFetch;
      work += factor.stencil.dims + factor.stencil.footprint * each;
    }
    return work * sizeof(T) / 4;
  }

  // Packs each panel in turn and calls `run(panel)`. Lower channels come first.
  template <typename F>
  void for_each(F run) {
    const int64_t batch = problem_.batch(), channels = problem_.channels();
    if (!packs()) return run(panel_);
    note(Route::kPacked);
    width_ = padded_width(strip_, *problem_.kernels);
    const int64_t each = packed_nodes_ * width_;
    const int64_t items = std::clamp<int64_t>(kL3Bytes / sizeof(T) / each, 1, batch);
    packed_ = Scratch<T>(items * each);
    for (int64_t item = 0; item < batch; item += items) {
      for (int64_t first = 0; first < channels; first += strip_) {
        panel_ = {item, std::min(items, batch - item), first, std::min(strip_, channels - first)};
        for (size_t f = 0; f < problem_.factors.size(); ++f) {
          if (is_packed(f)) pack(f);
        }
        run(panel_);
      }
    }
  }

  Grid grid(size_t f, int64_t item, Strip strip) const {
    const Factor<T>& factor = problem_.factors[f];
    const Walk& channels = factor.grid.channels;
    Grid grid = {factor.whole(item, strip.first), 0, 1, {}};
    if (is_packed(f))
      grid.region = in_buffer(grid.region, factor.stencil.dims, copy(f, item), width_);
    grid.bytes = factor.node_count() * strip.count * size_of(grid.region.dtype);
    if (rows_) return grid;
    if (channels.step() == 1 && channels.run() <= kMaxNarrow) grid.together = channels.run();
    for (int c = grid.together; c < strip.count; c += grid.together) {
      const int64_t elements = channels.at(strip.first + c) - channels.at(strip.first);
      grid.shifts[c / grid.together] = elements * size_of(factor.grid.dtype);
    }
    return grid;
  }

 private:
  bool is_packed(size_t f) const { return starts_[f + 1] > starts_[f]; }

  T* copy(size_t f, int64_t item) const {
    return packed_.get() + ((item - panel_.first_item) * packed_nodes_ + starts_[f]) * width_;
  }

  void pack(size_t f) {
    const Factor<T>& factor = problem_.factors[f];
    const Walk nodes = factor.nodes_in(factor.whole(0, 0));
    for_ranges(*problem_.pool, panel_.items, nodes.count(), width_,
               [&](int64_t index, int64_t first, int64_t count) {
                 const int64_t item = panel_.first_item + index;
                 const Nested from = {factor.grid.at(item), factor.grid.dtype, nodes,
                                      factor.grid.channels};
                 const View to = {copy(f, item) + first * width_, kDtypeOf<T>, width_, 1, true};
                 from.load(*problem_.kernels, first, count, strip(0), to);
               });
  }

  const Problem<T>& problem_;
  const bool rows_;
  Panel panel_;
  std::vector<int64_t> starts_;  // of each factor's packed nodes within an item's
  int64_t packed_nodes_ = 0, strip_ = 0;
  int width_ = 0;
  Scratch<T> packed_;
};

}  // namespace jaxinterp
