// Grids as the across-channel leaves read them, with the channels of each cell side by side.
#pragma once

#include <algorithm>
#include <vector>

#include "drivers/block.h"
#include "problem.h"
#include "runtime/scratch.h"

namespace jaxinterp {

// Batch items and channels whose grids are packed at one time.
struct Wave {
  int64_t first_item, items;
  int64_t first_channel;
  int channels, width;
};

template <typename T>
bool readable_in_place(const Factor<T>& factor) {
  return factor.grid.channels.adjacent() && factor.offsets_fit_int32();
}

// Whether to copy a grid. Rows that end within a vector are slow to read in place.
template <typename T>
bool needs_packing(const Problem<T>& problem, const Factor<T>& factor) {
  if (!readable_in_place(factor)) return true;
  const bool ragged = width_for(problem.channels(), *problem.leaves) != problem.channels();
  return ragged && factor.grid.points.last() == 0 && factor.cells() < INT32_MAX / kMaxWidth &&
         problem.points() * factor.taps() > 8 * factor.cells();
}

// The factors that are read (all but a scatter's first), in place or from a packed copy. Each
// copy follows a cell of zeros, for the taps outside.
template <typename T>
class Cells {
 public:
  Cells(const Problem<T>& problem, int channels_per_wave)
      : problem_(problem), channels_per_wave_(channels_per_wave) {
    const int width = width_for(channels_per_wave, *problem.leaves);
    for (size_t f = 0; f < problem.factors.size(); ++f) {
      const Factor<T>& factor = problem.factors[f];
      const bool read = f > 0 || problem.kind != Kind::kScatter;
      last_cells_.push_back(factor.last_cell());
      starts_.push_back(cells_per_item_);
      if (read && needs_packing(problem, factor)) cells_per_item_ += 1 + factor.cells();
    }
    starts_.push_back(cells_per_item_);
    const int64_t bytes = cells_per_item_ * width * sizeof(T);
    items_per_wave_ =
        bytes ? std::clamp<int64_t>(kWaveBytes / bytes, 1, problem.batch()) : problem.batch();
    packed_ = Scratch<T>(items_per_wave_ * cells_per_item_ * width);
  }

  // Packs each wave in turn and calls `run(wave)`. Lower channels come first.
  template <typename F>
  void for_each_wave(F run) {
    for (int64_t item = 0; item < problem_.batch(); item += items_per_wave_) {
      for (int64_t first = 0; first < problem_.channels(); first += channels_per_wave_) {
        const int channels = std::min<int64_t>(channels_per_wave_, problem_.channels() - first);
        wave_ = {item, std::min(items_per_wave_, problem_.batch() - item), first, channels,
                 width_for(channels, *problem_.leaves)};
        for (size_t f = 0; f < problem_.factors.size(); ++f) {
          if (is_packed(f)) pack(f);
        }
        run(wave_);
      }
    }
  }

  // Sets or multiplies rows by factor `f` at these spots.
  void gather(size_t f, int64_t item, const Spots<T>& spots, bool multiply, Table<T>& table,
              T* rows) const {
    problem_.leaves->gather_rows(table, tabulate(f, item, spots, table), readable(f),
                                 problem_.factors[f].stencil.lost, multiply, wave_.width, rows);
  }

  // Adds the rows' products with each term of the first factor to `slopes`.
  void contract(int64_t item, const Spots<T>& spots, Table<T>& table, const T* rows,
                T* slopes) const {
    problem_.leaves->contract_rows(problem_.subject().stencil, spots, table,
                                   tabulate(0, item, spots, table), readable(0), wave_.width, rows,
                                   slopes);
  }

 private:
  // Small grids are packed this many bytes at a time, to be read again while still in cache.
  static constexpr int64_t kWaveBytes = 8 << 20;

  bool is_packed(size_t f) const { return starts_[f + 1] > starts_[f]; }

  int readable(size_t f) const { return is_packed(f) ? wave_.width : wave_.channels; }

  // Fills the table, and returns the cells that it refers to.
  const T* tabulate(size_t f, int64_t item, const Spots<T>& spots, Table<T>& table) const {
    const Factor<T>& factor = problem_.factors[f];
    const bool copy = is_packed(f);
    const Window window =
        copy ? packed(factor.window, factor.stencil.dims, wave_.width) : factor.window;
    const T* cells =
        copy ? copy_of(f, item) : factor.grid.template item<T>(item) + wave_.first_channel;
    prefetch_rows(*problem_.leaves, factor.stencil, spots, window, cells, wave_.width);
    // A whole row can be read from any cell up to this one. A contract sums over whole rows.
    const int64_t spare = wave_.width - readable(f);
    const int64_t limit = !spare ? kNoLimit
                          : problem_.kind == Kind::kContract
                              ? -1
                              : std::max<int64_t>(last_cells_[f] - spare, -1);
    problem_.leaves->tabulate(factor.stencil, spots, window, wave_.width, 1, limit, table);
    if (copy) table.edges = 0;
    return cells;
  }

  T* copy_of(size_t f, int64_t item) const {
    return packed_.get() +
           ((item - wave_.first_item) * cells_per_item_ + starts_[f] + 1) * wave_.width;
  }

  void pack(size_t f) {
    const Factor<T>& factor = problem_.factors[f];
    const ChannelRange channels(factor.grid.channels, wave_.first_channel, wave_.channels);
    const Walk cells = factor.cells_in(factor.window);
    const Split split(wave_.items, cells.count(), wave_.width);
    parallel(*problem_.pool, split.tasks(), [&](Tasks& tasks) {
      do {
        split.run(tasks.spread(), [&](int64_t index, int64_t first, int64_t count) {
          const int64_t item = wave_.first_item + index;
          if (first == 0) std::fill_n(copy_of(f, item) - wave_.width, wave_.width, T(0));
          channels.load(*problem_.leaves, factor.grid.template item<T>(item), cells, first, count,
                        wave_.width, copy_of(f, item) + first * wave_.width);
        });
      } while (tasks.advance());
    });
  }

  const Problem<T>& problem_;
  const int channels_per_wave_;
  std::vector<int64_t> starts_;  // of each factor's cells within an item's
  std::vector<int64_t> last_cells_;
  int64_t cells_per_item_ = 0;
  int64_t items_per_wave_;
  Scratch<T> packed_;
  Wave wave_;
};

// How many channels to take at a time: all that fit a row, unless a copy of the cells would then
// outgrow the cache. Waves come out about equally wide.
template <typename T>
int channels_per_wave(const Problem<T>& problem, int64_t copied_cells) {
  constexpr int64_t kCacheBytes = 4 << 20;
  constexpr int kLine = 64 / sizeof(T);
  const int64_t lines = std::clamp<int64_t>(kCacheBytes / 64 / std::max<int64_t>(copied_cells, 1),
                                            1, kMaxWidth / kLine);
  const int64_t total = ceil_div(problem.channels(), kLine);
  return std::min(problem.channels(), ceil_div(total, ceil_div(total, lines)) * kLine);
}

}  // namespace jaxinterp
