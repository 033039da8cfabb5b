// Summing points into one tile of a grid, in a buffer that belongs to one thread.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "drivers/block.h"
#include "drivers/panels.h"
#include "problem.h"

namespace jaxinterp {

// Reads the rows that a scatter adds: its values, times the other factors.
template <typename T>
class RowReader {
 public:
  RowReader(const Problem<T>& problem, const Cells<T>& cells, const Wave& wave)
      : problem_(problem),
        cells_(cells),
        width_(wave.width),
        channels_(problem.values.channels, wave.first_channel, wave.channels) {
    if (problem.factors.size() > 1) work_ = Scratch<Work>(1);
  }

  void prefetch(int64_t item, int64_t first, int count) const {
    const Operand& values = problem_.values;
    const T* from = values.item<T>(item) + channels_.base() + values.points.at(first);
    const int64_t step = values.points.step();
    if (step > 1) return prefetch_bytes(from, count * std::min<int64_t>(step, width_) * sizeof(T));
    for (int c = 0; c < channels_.count() && (c == 0 || channels_.offsets()[c]); ++c) {
      prefetch_bytes(from + channels_.offsets()[c], count * sizeof(T));
    }
  }

  // The values themselves, if they can serve as rows that are `step()` apart. What such a row has
  // beyond its channels belongs to later points, and is summed into channels that nobody reads.
  const T* in_place(int64_t item, int64_t first, int count) const {
    const Operand& values = problem_.values;
    const bool rows = problem_.factors.size() == 1 && width_ > 1 && channels_.view(0).adjacent;
    if (!rows || step() == 0) return nullptr;
    const int64_t after = values.points.run() - first % values.points.run() - count;
    if (after < 0 || after * step() < width_ - channels_.count()) return nullptr;
    return values.item<T>(item) + channels_.base() + values.points.at(first);
  }
  int64_t step() const { return problem_.values.points.step(); }

  // At most `points_per_block` points.
  void read(int64_t item, int64_t first, int count, T* rows) const {
    const Operand& values = problem_.values;
    channels_.load(*problem_.leaves, values.item<T>(item), values.points, first, count, width_,
                   rows);
    for (size_t f = 1; f < problem_.factors.size(); ++f) {
      locate_spots(*problem_.leaves, problem_.factors[f], item, first, count, work_->spots);
      cells_.gather(f, item, work_->spots, true, work_->table, rows);
    }
  }

 private:
  struct Work {
    Spots<T> spots;
    Table<T> table;
  };
  const Problem<T>& problem_;
  const Cells<T>& cells_;
  const int width_;
  const ChannelRange channels_;
  Scratch<Work> work_;
};

// Calls `visit(array)` for each array that describes located points.
template <typename T, typename F>
void for_each_field(const Stencil<T>& stencil, Spots<T>& spots, F visit) {
  for (int d = 0; d < stencil.dims; ++d) visit(spots.fraction[d]);
  for (int k = 0; stencil.directed && k < stencil.terms; ++k) visit(spots.direction[k]);
  for (int d = 0; d < stencil.dims; ++d) visit(spots.start[d]);
}

template <typename T>
class TileSum {
 public:
  TileSum(const Problem<T>& problem, const Cells<T>& cells, const Wave& wave, int64_t max_cells)
      : problem_(problem),
        factor_(problem.subject()),
        reader_(problem, cells, wave),
        channels_(factor_.grid.channels, wave.first_channel, wave.channels),
        width_(wave.width),
        block_(points_per_block(problem, width_)),
        work_(1),
        buffer_((kSpareCells + max_cells) * width_),
        cells_(buffer_.get() + kSpareCells * width_) {}

  void begin(int64_t item, const Window& tile) {
    item_ = item;
    window_ = packed(tile, factor_.stencil.dims, width_);
    std::fill(buffer_.get(), cells_ + factor_.cells_in(tile).count() * width_, T(0));
    work_->spots.count = 0;
    work_->spots.based = false;
    summed_ = since_spill_ = 0;
  }

  // Asks for the start of a run of points. The leaves look ahead in a long one themselves.
  void prefetch(int64_t first, int64_t run) const {
    const int count = std::min<int64_t>(run, kBlock);
    reader_.prefetch(item_, first, count);
    for (const Factor<T>& factor : problem_.factors) {
      for (int d = 0; d < factor.stencil.dims; ++d) {
        const Operand& coords = factor.coords[d];
        const int size = size_of(coords.dtype);
        prefetch_bytes(static_cast<const char*>(coords.data) +
                           (coords.batch.at(item_) + coords.points.at(first)) * size,
                       count * size);
      }
    }
  }

  // Adds points of the problem.
  void add(int64_t first, int64_t count) {
    add_blocks(count, [&](int64_t done, int length, T* rows) {
      in_place_ = length == block_ ? reader_.in_place(item_, first + done, length) : nullptr;
      if (!in_place_) reader_.read(item_, first + done, length, rows);
      append_spots(*problem_.leaves, factor_, item_, first + done, length, work_->spots);
    });
  }

  // Adds points that the sort has copied: their rows, then each field, `count` long.
  void add_copies(const char* copies, int64_t count) {
    add_blocks(count, [&](int64_t done, int length, T* rows) {
      const char* from = copies;
      auto copy = [&](void* to, int64_t bytes) {
        std::memcpy(to, from + done * bytes, length * bytes);
        from += count * bytes;
      };
      Spots<T>& spots = work_->spots;
      copy(rows, width_ * sizeof(T));
      for_each_field(factor_.stencil, spots, [&](auto* f) { copy(f + spots.count, sizeof(*f)); });
      spots.count += length;
    });
  }

  void finish() {
    flush();
    for (size_t i = 0; i < spilled_cells_.size(); ++i) {
      for (int c = 0; c < width_; ++c) cells_[spilled_cells_[i] + c] += spilled_[i * width_ + c];
    }
    spilled_cells_.clear(), spilled_.clear();
  }

  void write(Store how) const {
    T* grid = factor_.grid.template item<T>(item_);
    for (int d = 0; d < factor_.stencil.dims; ++d)
      grid += window_.low[d] * factor_.window.stride[d];
    const Walk cells = factor_.cells_in(window_);
    channels_.store(*problem_.leaves, grid, cells, 0, cells.count(), width_, cells_, how);
    problem_.leaves->fence();
  }

 private:
  // A float32 sum of n like terms is off by up to n × 2⁻²⁵. So once in this many points, the
  // cells of one point, drawn at random, are set aside and restarted from zero. However crowded a
  // cell is, it then takes about this many terms between restarts.
  static constexpr int kPointsPerSpill = 2048;

  struct Work {
    Spots<T> spots;
    Table<T> table;
    alignas(64) T rows[kMaxLanes * kPitch];
  };

  template <typename F>
  void add_blocks(int64_t count, F fill) {
    for (int64_t done = 0; done < count;) {
      const int held = work_->spots.count, length = std::min<int64_t>(block_ - held, count - done);
      fill(done, length, work_->rows + held * width_);
      done += length;
      if (held + length == block_) flush();
    }
  }

  void flush() {
    Spots<T>& spots = work_->spots;
    if (spots.count == 0) return;
    seal(factor_.stencil, spots);
    prefetch_rows(*problem_.leaves, factor_.stencil, spots, window_, cells_, width_);
    problem_.leaves->tabulate(factor_.stencil, spots, window_, width_, kSpareCells, kNoLimit,
                              work_->table);
    problem_.leaves->scatter_rows(work_->table, in_place_ ? in_place_ : work_->rows,
                                  in_place_ ? reader_.step() : width_, width_, cells_);
    in_place_ = nullptr;
    summed_ += spots.count;
    if ((since_spill_ += spots.count) >= kPointsPerSpill) spill();
    spots.count = 0;
  }

  void spill() {
    const Table<T>& table = work_->table;
    uint64_t hash = summed_ * 0x9e3779b97f4a7c15u;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
    const int point = (hash >> 32) % table.count;
    for (int tap = 0; tap < table.taps; ++tap) {
      const int32_t offset = table.offset[tap * table.pitch + point];
      if (offset < 0) continue;
      spilled_cells_.push_back(offset);
      spilled_.insert(spilled_.end(), cells_ + offset, cells_ + offset + width_);
      std::fill_n(cells_ + offset, width_, T(0));
    }
    since_spill_ = 0;
  }

  const Problem<T>& problem_;
  const Factor<T>& factor_;
  const RowReader<T> reader_;
  const ChannelRange channels_;
  const int width_, block_;
  const Scratch<Work> work_;
  const Scratch<T> buffer_;
  T* const cells_;
  const T* in_place_ = nullptr;  // the block's rows, if they are not in `work_`
  int64_t item_ = 0, summed_ = 0, since_spill_ = 0;
  Window window_;
  std::vector<int32_t> spilled_cells_;
  std::vector<T> spilled_;
};

}  // namespace jaxinterp
