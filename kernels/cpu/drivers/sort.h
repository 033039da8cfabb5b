// A stable counting sort of points by tile, one chunk of consecutive points at a time.
//
// A point whose taps straddle two tiles is listed in both. Where neighbouring points mostly share
// their tiles (a warp, a ray), a chunk sorts the numbers of groups of points, which the tile's
// owner then reads from the operands. Otherwise it sorts copies of the points, so that the owner
// does not fetch a cache line of every operand for each one.
#pragma once

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "drivers/block.h"
#include "drivers/slab.h"

namespace jaxinterp {

// Small enough to be sorted within the L2 cache.
constexpr int kChunk = 8192;

template <typename T>
int64_t bytes_per_copy(const Stencil<T>& stencil, int width) {
  const int floats = width + stencil.dims + (stencil.directed ? stencil.terms : 0);
  return floats * sizeof(T) + stencil.dims * sizeof(int32_t);
}

struct SortedChunk {
  int64_t first;
  int count;
  bool copied;
  std::vector<int32_t> starts;  // of each tile's entries, and their end
  const char* entries;          // copies, or uint16 group numbers

  int64_t points_in(int tile) const {
    return (starts[tile + 1] - starts[tile]) * (copied ? 1 : kGroup);
  }
};

// Adds one tile's points from these chunks. They lie in short, scattered runs, which no hardware
// prefetcher can follow, so each run is asked for a few runs before its turn.
template <typename T>
void add_segment(TileSum<T>& sum, const SortedChunk* chunk, const SortedChunk* end, int tile,
                 int64_t copy_bytes) {
  constexpr int kAhead = 3;
  struct Run {
    const char* copies;
    int64_t first, count;
  } runs[kAhead] = {};
  int64_t queued = 0;
  auto queue = [&](Run next) {
    if (next.copies) {
      prefetch_bytes(next.copies, std::min<int64_t>(next.count * copy_bytes, 16 << 10));
    } else if (next.count) {
      sum.prefetch(next.first, next.count);
    }
    const Run due = std::exchange(runs[queued++ % kAhead], next);
    due.copies ? sum.add_copies(due.copies, due.count) : sum.add(due.first, due.count);
  };
  for (; chunk != end; ++chunk) {
    const int begin = chunk->starts[tile], stop = chunk->starts[tile + 1];
    if (chunk->copied) {
      if (begin < stop) queue({chunk->entries + begin * copy_bytes, 0, stop - begin});
      continue;
    }
    const auto* groups = reinterpret_cast<const uint16_t*>(chunk->entries);
    for (int i = begin; i < stop;) {
      const int low = groups[i] * kGroup;
      for (++i; i < stop && groups[i] == groups[i - 1] + 1;) ++i;
      queue({nullptr, chunk->first + low,
             std::min((groups[i - 1] + 1) * kGroup, chunk->count) - low});
    }
  }
  for (int i = 0; i < kAhead; ++i) queue({});
}

template <typename T>
class ChunkSorter {
 public:
  ChunkSorter(const Problem<T>& problem, const Cells<T>& cells, const Wave& wave, Tiling tiling)
      : problem_(problem),
        factor_(problem.subject()),
        reader_(problem, cells, wave),
        width_(wave.width),
        tiling_(tiling),
        work_(1) {}

  void sort(int64_t item, SortedChunk& chunk, Arena& arena) {
    Work& work = *work_;
    const int count = chunk.count, groups = ceil_div(count, kGroup);
    for (int done = 0; done < count; done += kBlock) {
      const int length = std::min(kBlock, count - done);
      int32_t* start = work.spots.start[0];
      locate_axis(*problem_.leaves, factor_, tiling_.axis, item, chunk.first + done, length, start,
                  work.spots.fraction[0]);
      std::fill_n(start + length, kGroup, kLost);
      problem_.leaves->find_tiles(factor_.stencil, start, length, tiling_, work.first + done,
                                  work.last + done, work.group_first + done / kGroup,
                                  work.group_last + done / kGroup);
    }
    int64_t listed = 0;
    for (int g = 0; g < groups; ++g)
      listed += std::max(work.group_last[g] - work.group_first[g] + 1, 0);
    chunk.copied = listed > kMaxTilesPerGroup * groups;

    if (chunk.copied) {
      count_and_place(chunk, work.order, [&](auto list) {
        for (int i = 0; i < count; ++i) {
          if (work.first[i] > work.last[i]) continue;
          list(work.first[i], i);
          if (work.last[i] != work.first[i]) list(work.last[i], i);
        }
      });
      char* copies = arena.allocate(chunk.starts.back() * bytes_per_copy(factor_.stencil, width_));
      copy_points(item, chunk, copies);
      chunk.entries = copies;
    } else {
      char* numbers = arena.allocate(listed * sizeof(uint16_t));
      count_and_place(chunk, reinterpret_cast<uint16_t*>(numbers), [&](auto list) {
        for (int g = 0; g < groups; ++g) {
          for (int tile = work.group_first[g]; tile <= work.group_last[g]; ++tile) list(tile, g);
        }
      });
      chunk.entries = numbers;
    }
  }

 private:
  // Summing a group in more tiles than this, on average, costs more than copying its points.
  static constexpr double kMaxTilesPerGroup = 2;

  struct Work {
    Spots<T> spots;
    int32_t first[kChunk], last[kChunk];
    int32_t group_first[kChunk / kGroup], group_last[kChunk / kGroup];
    uint16_t order[2 * kChunk];
  };

  // `entries(list)` calls `list(tile, number)` for every entry.
  template <typename F>
  void count_and_place(SortedChunk& chunk, uint16_t* sorted, F entries) {
    chunk.starts.assign(tiling_.count + 2, 0);
    int32_t* starts = chunk.starts.data();
    entries([&](int tile, int) { ++starts[tile + 2]; });
    std::partial_sum(chunk.starts.begin(), chunk.starts.end(), starts);
    entries([&](int tile, int number) { sorted[starts[tile + 1]++] = number; });
    chunk.starts.pop_back();
  }

  // Writes each tile's points as `TileSum::add_copies` reads them.
  void copy_points(int64_t item, const SortedChunk& chunk, char* copies) {
    const Stencil<T>& stencil = factor_.stencil;
    const int64_t bytes = bytes_per_copy(stencil, width_), row_bytes = width_ * sizeof(T);
    if (!unsorted_.get()) unsorted_ = Scratch<char>(kChunk * bytes);
    Spots<T>& spots = work_->spots;
    const int block = points_per_block(problem_, width_);
    for (int done = 0; done < chunk.count; done += block) {
      const int length = std::min(block, chunk.count - done);
      reader_.read(item, chunk.first + done, length,
                   reinterpret_cast<T*>(unsorted_.get()) + done * width_);
      locate_spots(*problem_.leaves, factor_, item, chunk.first + done, length, spots);
      char* to = unsorted_.get() + kChunk * row_bytes;
      for_each_field(stencil, spots, [&](auto* field) {
        std::memcpy(to + done * sizeof(*field), field, length * sizeof(*field));
        to += kChunk * sizeof(*field);
      });
    }
    int64_t before = 0;  // bytes per point in the fields so far
    auto permute = [&](auto size) {
      const char* from = unsorted_.get() + kChunk * before;
      for (int tile = 0; tile < tiling_.count; ++tile) {
        const int begin = chunk.starts[tile], count = chunk.starts[tile + 1] - begin;
        const uint16_t* order = work_->order + begin;
        char* to = copies + begin * bytes + count * before;
        for (int i = 0; i < count; ++i) std::memcpy(to + i * size, from + order[i] * size, size);
      }
      before += size;
    };
    // A size known at compile time turns each copy into a few moves.
    switch (row_bytes) {
      case 4:
        permute(std::integral_constant<size_t, 4>());
        break;
      case 16:
        permute(std::integral_constant<size_t, 16>());
        break;
      case 64:
        permute(std::integral_constant<size_t, 64>());
        break;
      default:
        permute(size_t(row_bytes));
    }
    for_each_field(stencil, spots,
                   [&](auto* field) { permute(std::integral_constant<size_t, sizeof(*field)>()); });
  }

  const Problem<T>& problem_;
  const Factor<T>& factor_;
  const RowReader<T> reader_;
  const int width_;
  const Tiling tiling_;
  const Scratch<Work> work_;
  Scratch<char> unsorted_;
};

}  // namespace jaxinterp
