// Summing points into one slab of a grid, which one thread owns: in place, or in a buffer.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "drivers/block.h"
#include "drivers/sort.h"
#include "drivers/survey.h"

namespace jaxinterp {

// One slab of one strip of one item's grid, and the way that it lies in a buffer.
template <typename T>
struct Target {
  Grid grid;  // in the result
  Strip strip;
  int64_t nodes;
  View layout;  // in a buffer, without its data
  int64_t elements;

  Target(const Problem<T>& problem, const Panels<T>& panels, int axis, int64_t item, Strip strip,
         const Slab& slab)
      : grid(panels.grid(0, item, strip)), strip(strip) {
    Region& region = grid.region;
    nodes = problem.primary().node_count() / region.size[axis] * (slab.high - slab.low);
    region.low[axis] = slab.low, region.size[axis] = slab.high - slab.low;
    region.data += slab.low * region.stride[axis];
    grid.bytes = nodes * strip.count * sizeof(T);
    const int width = panels.rows() ? padded_width(strip.count, *problem.kernels) : strip.count;
    layout = {nullptr, kDtypeOf<T>, width, 1, true};
    if (!panels.rows() && strip.count > kMaxNarrow) layout = {nullptr, kDtypeOf<T>, 1, nodes};
    elements = nodes * width;
  }

  Grid in(T* buffer, int dims) const {
    Grid own = {in_buffer(grid.region, dims, buffer, layout.step), grid.bytes, 1, {}};
    if (layout.step > 1) {
      own.together = std::min(strip.count, kMaxNarrow);
    } else {
      for (int c = 0; c < strip.count; ++c) own.shifts[c] = c * nodes * sizeof(T);
    }
    return own;
  }

  // Some of the nodes, from a buffer to the result or back.
  void transfer(const Problem<T>& problem, T* buffer, int64_t first, int64_t count, bool stores,
                bool streams) const {
    const Operand& result = problem.primary().grid;
    const Walk walk = problem.primary().nodes_in(grid.region);
    char* const data = grid.region.data - result.channels.at(strip.first) * size_of(result.dtype);
    const Nested theirs = {data, result.dtype, walk, result.channels};
    View ours = layout;
    ours.data = buffer + first * layout.step;
    stores ? theirs.store(*problem.kernels, first, count, strip, ours, streams)
           : theirs.load(*problem.kernels, first, count, strip, ours);
  }
};

template <typename T>
class SlabSum {
 public:
  SlabSum(const Problem<T>& problem, const Panels<T>& panels, int axis)
      : problem_(problem),
        factor_(problem.primary()),
        rows_(panels.rows()),
        axis_(axis),
        block_(problem, panels) {}

  // A buffer that stays the thread's own.
  T* buffer(int64_t elements) {
    if (elements > capacity_) buffer_ = Scratch<T>(capacity_ = elements);
    return buffer_.get();
  }

  // With no buffer, sums in place. Starts from zeros if `fresh`.
  void begin(int64_t item, const Target<T>& target, T* buffer, bool fresh) {
    item_ = item, strip_ = target.strip;
    grid_ = buffer ? target.in(buffer, factor_.stencil.dims) : target.grid;
    width_ = buffer && rows_ ? target.layout.step : strip_.count;
    cleared_ = fresh ? 0 : grid_.region.size[axis_];
    layers_at_once_ = ceil_div(kClearBytes * grid_.region.size[axis_], target.elements * sizeof(T));
  }

  // Adds those of the points from `first` up to `end` whose group touches the slab, and calls
  // `added(first, end)` after each block.
  template <typename F>
  void add_groups(const Survey& survey, const Slab& slab, int64_t first, int64_t end, F added) {
    auto visited = [&](int64_t point) {
      return survey.groups.empty() || touches(survey.groups[point / kGroup], slab);
    };
    // Blocks lie at fixed places, whichever of their groups this slab takes.
    const int size = block_.size();
    struct Visit {
      int64_t from, stop;
      int32_t high;
    };
    int64_t start = first;
    auto next_visit = [&]() -> Visit {
      for (; start < end; start += size) {
        if (!survey.chunks.empty() && !touches(survey.chunks[start / kChunk], slab)) {
          const int64_t skipped = (kChunk - start % kChunk) / size;
          start += std::max<int64_t>(skipped - 1, 0) * size;
          if (skipped > 0) continue;
        }
        Visit visit = {end, 0, survey.groups.empty() ? slab.high : 0};
        for (int64_t point = start; point < std::min(start + size, end); point += kGroup) {
          if (!visited(point)) continue;
          // A window can reach one layer past its taps.
          if (!survey.groups.empty())
            visit.high = std::max(visit.high, survey.groups[point / kGroup].high + 2);
          visit.from = std::min(visit.from, point), visit.stop = std::min(point + kGroup, end);
        }
        if (visit.stop > 0) return start += size, visit;
      }
      return {end, 0, 0};
    };
    for (Visit now = next_visit(), next; now.stop > 0; now = next) {
      next = next_visit();
      if (next.from > now.stop && next.stop > 0) prefetch_points(next.from, next.stop - next.from);
      const int64_t covered =
          next.from + now.stop - now.from;  // by the microkernel's own prefetches
      if (rows_ && next.stop > covered && problem_.values.channels.adjacent()) {
        const Operand& values = problem_.values;
        prefetch_bytes(values.at(item_, values.points.at(covered)),
                       (next.stop - covered) * std::min<int64_t>(values.points.step(), kMaxWidth) *
                           size_of(values.dtype));
      }
      clear_until(now.high - slab.low);
      add({item_, now.from, int(now.stop - now.from)}, true, next.from - now.from);
      for (int64_t stretch = now.from / kPointsPerSpill; stretch * kPointsPerSpill < now.stop;
           ++stretch) {
        const int64_t spill = spill_point(stretch * kPointsPerSpill);
        if (spill >= now.from && spill < now.stop) set_aside(spill - now.from);
      }
      added(now.from, now.stop);
    }
  }

  // Adds points, each to a grid of its own, in their order. The grids must have been cleared.
  void add_flattened(int64_t first, int64_t end) {
    for (; first < end; first += block_.size()) {
      add({item_, first, int(std::min<int64_t>(block_.size(), end - first))}, false, block_.size());
    }
  }

  // Adds the entries of slab number `slab`, in the order of their points.
  void add_sorted(const SortedChunk* chunk, const SortedChunk* end, int slab) {
    clear_until(INT32_MAX);
    for (; chunk != end; ++chunk) {
      if (chunk + 1 != end) prefetch_entries(chunk[1], slab);
      int first = chunk->starts[slab];
      auto spill = std::lower_bound(chunk->spills.begin(), chunk->spills.end(), first);
      while (first < chunk->starts[slab + 1]) {
        int stop = std::min(first + block_.size(), chunk->starts[slab + 1]);
        const bool spills = spill != chunk->spills.end() && *spill < stop;
        if (spills) stop = *spill++ + 1;
        add_entries(*chunk, first, stop - first);
        if (spills) set_aside(stop - first - 1);
        first = stop;
      }
    }
  }

  void finish() {
    clear_until(INT32_MAX);
    const T* sums = aside_.data();
    for (const auto& [node, count] : nodes_aside_) {
      for (int c = 0; c < count; ++c) node[c] += *sums++;
    }
    nodes_aside_.clear(), aside_.clear();
  }

 private:
  // No hardware prefetcher can tell where the slab's points go on. Rows are asked for elsewhere.
  void prefetch_points(int64_t first, int count) const {
    auto ask = [&](const Operand& operand, int64_t offset) {
      if (operand.points.step() > kMaxNarrow) return;
      prefetch_bytes(operand.at(item_, offset + operand.points.at(first)),
                     count * operand.points.step() * size_of(operand.dtype));
    };
    for_each_field(factor_, [&](int, const Operand* operand, int64_t offset) {
      if (operand) ask(*operand, offset);
    });
    const Operand& values = problem_.values;
    for (int c = 0; !rows_ && c < (values.points.step() > 1 ? 1 : strip_.count); ++c)
      ask(values, values.channels.at(strip_.first + c));
  }

  void add(Points points, bool shuffle, int64_t ahead) {
    const View values = block_.incoming(points, strip_, block_.buffer(strip_));
    block_.locate(factor_, points);
    block_.scatter(grid_, strip_, width_, values, nullptr, shuffle, ahead);
  }

  void add_entries(const SortedChunk& chunk, int first, int count) {
    char* field = chunk.fields;
    Walk entries;
    entries.append(chunk.length, 1);
    const void* fields[kMaxFields];
    for_each_field(factor_, [&](int k, const Operand* operand, int64_t) {
      const int bytes = field_bytes(factor_, operand);
      fields[k] = side_by_side(field, bytes, entries, first, count, block_.reader().buffer(k));
      field += chunk.length * bytes;
    });
    block_.locate(factor_, fields, count);
    const View planes = {field + first * sizeof(T), kDtypeOf<T>, 1, chunk.length};
    const auto* rows = rows_ ? reinterpret_cast<const uint16_t*>(field) + first : nullptr;
    block_.scatter(grid_, strip_, width_, rows_ ? chunk.rows : planes, rows, false, 0);
  }

  // A slab's entries lie in short, scattered stretches, which no hardware prefetcher can follow.
  void prefetch_entries(const SortedChunk& chunk, int slab) const {
    const int first = chunk.starts[slab], count = std::min(chunk.starts[slab + 1] - first, kBlock);
    const char* field = chunk.fields;
    auto ask = [&](int bytes) {
      prefetch_bytes(field + first * bytes, count * bytes);
      field += chunk.length * bytes;
    };
    for_each_field(
        factor_, [&](int, const Operand* operand, int64_t) { ask(field_bytes(factor_, operand)); });
    for (int c = 0; c < (rows_ ? 1 : strip_.count); ++c) ask(rows_ ? sizeof(uint16_t) : sizeof(T));
  }

  // Calls `visit(shift, channels)` for each stretch of a node's channels that are adjacent.
  template <typename F>
  void for_each_plane(int width, F visit) const {
    if (rows_) return visit(0, width);
    for (int k = 0; k * grid_.together < strip_.count; ++k) visit(grid_.shifts[k], grid_.together);
  }

  // Makes sure that this many of the slab's layers have been cleared.
  void clear_until(int64_t layers) {
    const Region& region = grid_.region;
    if (std::min<int64_t>(layers, region.size[axis_]) <= cleared_) return;
    layers = std::min<int64_t>(std::max(layers, cleared_ + layers_at_once_), region.size[axis_]);
    for_each_plane(width_, [&](int64_t shift, int channels) {
      Walk walk;
      for (int d = 0; d < factor_.stencil.dims; ++d) {
        walk.append(d == axis_ ? layers - cleared_ : region.size[d], region.stride[d] / sizeof(T));
      }
      walk.append(channels, 1);
      T* const data = reinterpret_cast<T*>(region.data + shift + cleared_ * region.stride[axis_]);
      walk.for_runs(0, walk.count(), [&](int64_t, int64_t offset, int64_t length) {
        if (walk.step() == 1) return void(std::memset(data + offset, 0, length * sizeof(T)));
        for (int64_t i = 0; i < length; ++i) data[offset + i * walk.step()] = 0;
      });
    });
    cleared_ = layers;
  }

  // Restarts the nodes of the last block's point `i` from zero, and keeps their sums for the end.
  void set_aside(int i) {
    block_.for_each_node(grid_, i, [&](char* first) {
      for_each_plane(strip_.count, [&](int64_t shift, int channels) {
        T* const node = reinterpret_cast<T*>(first + shift);
        nodes_aside_.emplace_back(node, channels);
        aside_.insert(aside_.end(), node, node + channels);
        std::fill_n(node, channels, T(0));
      });
    });
  }

  const Problem<T>& problem_;
  const Factor<T>& factor_;
  const bool rows_;
  const int axis_;
  Block<T> block_;
  Scratch<T> buffer_;
  int64_t capacity_ = 0;

  int64_t item_ = 0, cleared_ = 0, layers_at_once_ = 0;
  Strip strip_;
  Grid grid_;
  int width_ = 0;
  std::vector<std::pair<T*, int>> nodes_aside_;
  std::vector<T> aside_;
};

}  // namespace jaxinterp
