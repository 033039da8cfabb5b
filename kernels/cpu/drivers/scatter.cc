// The grid gradient, as a sorted segment-sum.
//
// The grid is cut into tiles that fit the cache. A tile's segment is the points that touch it, in
// their original order. A long segment is cut into parts; each part is summed in a private buffer,
// and the parts are added to the result in order. A grid that fits the cache is a single tile and
// needs no sort. All of these cuts depend on shapes and data alone, never on the number of
// threads, so every sum has one order and the result is the same bit for bit.
#include <algorithm>
#include <atomic>
#include <vector>

#include "drivers/block.h"
#include "drivers/panels.h"
#include "drivers/slab.h"
#include "drivers/sort.h"
#include "problem.h"

namespace jaxinterp {
namespace {

constexpr int64_t kTileBytes = 512 << 10;    // stays in L2
constexpr int64_t kUnsortedBytes = 8 << 20;  // stays in L3, which is still cheaper than sorting
constexpr int64_t kEnoughTiles = 64;         // for as many cores
constexpr int64_t kMaxTiles = 256;           // more would leave a chunk too few points for each
// Sorting this many bytes of points at a time bounds the scratch, unless the grid is larger.
constexpr int64_t kSortBytes = 32 << 20;

// How many points one part of a segment takes. Clearing and merging a buffer must stay a small
// share of the work, and the spills that keep a sum accurate must stay few.
template <typename T>
int64_t points_per_part(const Factor<T>& factor, int64_t cells) {
  return std::clamp<int64_t>(24 * cells / factor.taps(), 1 << 15, 1 << 22);
}

template <typename T>
Store first_store(const Problem<T>& problem) {
  const int64_t elements = problem.batch() * problem.channels() * problem.subject().cells();
  return elements * int64_t{sizeof(T)} >= kStreamBytes ? Store::kStream : Store::kSet;
}

// Every item of the wave is one tile.
template <typename T>
void scatter_unsorted(const Problem<T>& problem, const Cells<T>& cells, const Wave& wave) {
  const Factor<T>& factor = problem.subject();
  const int64_t points = problem.points();
  int64_t parts = ceil_div(points, points_per_part(factor, factor.cells()));
  if (parts > 2) parts -= parts % 2;  // cores come in even numbers, and a part left over idles them
  const int64_t length = ceil_div(ceil_div(points, parts), kBlock) * kBlock;
  const int64_t work = (points * factor.taps() + factor.cells()) * (1 + wave.width / 4);
  const int64_t items_per_task = parts > 1 ? 1 : ceil_div(kMinWorkPerTask, work);
  const int64_t groups = ceil_div(wave.items, items_per_task);
  std::vector<std::atomic<int32_t>> turns(groups);
  parallel(*problem.pool, groups * parts, [&](Tasks& tasks) {
    TileSum<T> sum(problem, cells, wave, factor.cells());
    do {
      // Neighbouring tasks take different items, so that they seldom wait for each other.
      const int64_t group = tasks.current() % groups, part = tasks.current() / groups;
      const int64_t end = std::min((group + 1) * items_per_task, wave.items);
      for (int64_t index = group * items_per_task; index < end; ++index) {
        sum.begin(wave.first_item + index, factor.window);
        sum.add(part * length, std::min(length, points - part * length));
        sum.finish();
        tasks.await(turns[group], part);
        sum.write(part ? Store::kAdd : parts > 1 ? Store::kSet : first_store(problem));
      }
      turns[group].store(part + 1, std::memory_order_release);
    } while (tasks.advance());
  });
}

// Tiles are slabs across one axis: the outermost, unless it is too short to give enough of them.
template <typename T>
Tiling tiling_for(const Factor<T>& factor, int width) {
  const Stencil<T>& stencil = factor.stencil;
  const int32_t* sizes = factor.window.size;
  const int axis =
      sizes[0] >= kEnoughTiles ? 0 : std::max_element(sizes, sizes + stencil.dims) - sizes;
  const int64_t size = sizes[axis], row_bytes = factor.cells() / size * width * sizeof(T);
  int shift = 0;
  // Thin tiles would list too many points twice.
  while ((1 << shift) < 8 * (stencil.taps - 1) || (size >> shift) > kMaxTiles ||
         ((row_bytes << shift) * 2 <= kTileBytes && (size >> shift) >= 2 * kEnoughTiles)) {
    ++shift;
  }
  // No tile is thinner than the taps, so that no point touches three.
  return {axis, shift, int(std::max<int64_t>(((size - stencil.taps) >> shift) + 1, 1))};
}

Window tile_of(Window window, const Tiling& tiling, int tile) {
  const int32_t low = tile << tiling.shift;
  window.low[tiling.axis] = low;
  window.size[tiling.axis] =
      tile + 1 < tiling.count ? 1 << tiling.shift : window.size[tiling.axis] - low;
  return window;
}

template <typename T>
class SortedScatter {
 public:
  SortedScatter(const Problem<T>& problem, const Cells<T>& cells)
      : problem_(problem), factor_(problem.subject()), cells_(cells) {}

  // Sorts points until their entries fill the budget, sums them, and repeats.
  void run(const Wave& wave, int64_t item) {
    const Tiling tiling = tiling_for(factor_, wave.width);
    const int64_t copy_bytes = bytes_per_copy(factor_.stencil, wave.width);
    const int64_t budget = std::max<int64_t>(kSortBytes, factor_.cells() * wave.width * sizeof(T));
    for (int64_t sorted = 0; sorted < problem_.points();) {
      const bool adding = sorted > 0;
      Arena entries;
      chunks_.clear();
      while (sorted < problem_.points() && entries.used() < budget / 2 &&
             chunks_.size() < kMaxChunks) {
        const int64_t chunks = ceil_div(budget - entries.used(), kChunk * copy_bytes);
        const int64_t end = std::min(sorted + chunks * kChunk, problem_.points());
        sort(wave, tiling, item, std::exchange(sorted, end), end, entries);
      }
      sum(wave, tiling, item, adding);
    }
  }

 private:
  struct Part {
    int tile, turn;
    size_t first_chunk, end_chunk;
  };

  static constexpr size_t kMaxChunks = 1 << 14;  // each has a count for every tile

  void sort(const Wave& wave, const Tiling& tiling, int64_t item, int64_t first, int64_t end,
            Arena& entries) {
    const int64_t before = chunks_.size(), count = ceil_div(end - first, kChunk);
    chunks_.resize(before + count);
    parallel(*problem_.pool, count, [&](Tasks& tasks) {
      ChunkSorter<T> sorter(problem_, cells_, wave, tiling);
      do {
        SortedChunk& chunk = chunks_[before + tasks.spread()];
        chunk.first = first + tasks.spread() * kChunk;
        chunk.count = std::min<int64_t>(kChunk, end - chunk.first);
        sorter.sort(item, chunk, entries);
      } while (tasks.advance());
    });
  }

  // All first parts, then all second parts, and so on.
  std::vector<Part> cut_segments(const Tiling& tiling, int64_t cells, bool adding) const {
    const int64_t length = points_per_part(factor_, cells);
    std::vector<Part> parts;
    for (int tile = 0; tile < tiling.count; ++tile) {
      Part part = {tile, 0, 0, 0};
      int64_t points = 0;
      for (const SortedChunk& chunk : chunks_) {
        if (points >= length && chunk.points_in(tile)) {
          parts.push_back(part);
          part = {tile, part.turn + 1, part.end_chunk, part.end_chunk};
          points = 0;
        }
        points += chunk.points_in(tile);
        ++part.end_chunk;
      }
      if (points || !adding) parts.push_back(part);
    }
    std::stable_sort(parts.begin(), parts.end(), [](Part a, Part b) { return a.turn < b.turn; });
    return parts;
  }

  void sum(const Wave& wave, const Tiling& tiling, int64_t item, bool adding) const {
    auto cells_in = [&](int tile) {
      return factor_.cells_in(tile_of(factor_.window, tiling, tile)).count();
    };
    const int64_t cells = std::max(cells_in(0), cells_in(tiling.count - 1));
    if ((cells + kSpareCells) * wave.width >= INT32_MAX) {
      throw std::invalid_argument("the grid is too large for its gradient to be tiled");
    }
    const int64_t copy_bytes = bytes_per_copy(factor_.stencil, wave.width);
    const std::vector<Part> parts = cut_segments(tiling, cells, adding);
    std::vector<std::atomic<int32_t>> turns(tiling.count);
    parallel(*problem_.pool, parts.size(), [&](Tasks& tasks) {
      TileSum<T> sum(problem_, cells_, wave, cells);
      do {
        const Part& part = parts[tasks.current()];
        sum.begin(item, tile_of(factor_.window, tiling, part.tile));
        add_segment(sum, chunks_.data() + part.first_chunk, chunks_.data() + part.end_chunk,
                    part.tile, copy_bytes);
        sum.finish();
        tasks.await(turns[part.tile], part.turn);
        sum.write(adding || part.turn ? Store::kAdd : first_store(problem_));
        turns[part.tile].store(part.turn + 1, std::memory_order_release);
      } while (tasks.advance());
    });
  }

  const Problem<T>& problem_;
  const Factor<T>& factor_;
  const Cells<T>& cells_;

  std::vector<SortedChunk> chunks_;
};

template <typename T>
bool needs_sort(const Problem<T>& problem, int width) {
  const Factor<T>& factor = problem.subject();
  const int64_t bytes = factor.cells() * width * sizeof(T);
  const int64_t tasks =
      problem.batch() * ceil_div(problem.points(), points_per_part(factor, factor.cells()));
  // The sort also spreads one mid-sized grid over the cores.
  return bytes > kUnsortedBytes || (bytes > kTileBytes / 2 && tasks < 2);
}

// With few points, a buffer for the tile would cost more than they do: add them in place.
template <typename T>
void scatter_sparse(const Problem<T>& problem, int64_t points_per_item, int64_t elements) {
  const Leaves<T>& leaves = *problem.leaves;
  const Factor<T>& factor = problem.subject();
  const Operand& values = problem.values;
  const Split clearing(1, elements, 1);
  parallel(*problem.pool, clearing.tasks(), [&](Tasks& tasks) {
    do {
      clearing.run(tasks.spread(), [&](int64_t, int64_t first, int64_t count) {
        std::fill_n(static_cast<T*>(factor.grid.data) + first, count, T(0));
      });
    } while (tasks.advance());
  });

  // A task owns some channels of some items. A flattened problem has many items in its points.
  const int64_t items = problem.batch() * problem.points() / points_per_item;
  const int64_t channels = std::min<int64_t>(problem.channels(), kMaxLanes);
  const int64_t groups = ceil_div(problem.channels(), channels);
  const int64_t items_per_task =
      ceil_div(kMinWorkPerTask / 4, points_per_item * factor.taps() * channels);
  const int block = points_per_block(problem, 1);
  const int64_t count = ceil_div(items, items_per_task) * groups;
  const bool small =
      items * points_per_item * factor.taps() * problem.channels() < kMinWorkPerTask / 4;
  parallel(small ? Pool() : *problem.pool, count, [&](Tasks& tasks) {
    const Scratch<Spots<T>> spots(1);
    const Scratch<Table<T>> table(1);
    do {
      const int64_t low = tasks.current() % groups * channels;
      const int64_t first_item = tasks.current() / groups * items_per_task;
      const int64_t end = std::min(first_item + items_per_task, items) * points_per_item;
      for (int64_t index = first_item * points_per_item; index < end; index += spots->count) {
        const int64_t item = index / problem.points(), first = index % problem.points();
        const int count = std::min<int64_t>({block, end - index, problem.points() - first});
        locate_spots(leaves, factor, item, first, count, *spots);
        leaves.tabulate(factor.stencil, *spots, factor.window, 1, 1, kNoLimit, *table);
        for (int64_t c = low; c < std::min(low + channels, problem.channels()); ++c) {
          T row[kBlock];
          copy_points(values, item, values.channels.at(c), first, count, row);
          T* grid = factor.grid.template item<T>(item) + factor.grid.channels.at(c);
          for (int tap = 0; tap < table->taps; ++tap) {
            const int32_t* offsets = table->offset + tap * table->pitch;
            const T* weights = table->weight + tap * table->pitch;
            for (int i = 0; i < count; ++i) {
              if (offsets[i] >= 0) grid[offsets[i]] += weights[i] * row[i];
            }
          }
        }
      }
    } while (tasks.advance());
  });
}

}  // namespace

template <typename T>
void scatter(const Problem<T>& problem) {
  const Factor<T>& factor = problem.subject();
  const int64_t points = problem.points();
  constexpr int64_t kMaxSparsePoints = 1 << 14;  // keeps a plain float32 sum within 1e-3
  const bool few = points < kFewPoints && problem.channels() < 8;
  const bool sparse = points <= kMaxSparsePoints && points * factor.taps() * 2 < factor.cells();
  if (problem.factors.size() == 1 && (few || sparse) && factor.offsets_fit_int32()) {
    const int64_t elements = problem.batch() * problem.channels() * factor.cells();
    if (points < kFewPoints && elements < INT32_MAX) {
      return scatter_sparse(problem.flattened(), points, elements);
    }
    return scatter_sparse(problem, points, elements);
  }

  int64_t copied = factor.cells();
  for (const Factor<T>& other : problem.factors) copied = std::max(copied, other.cells());
  const int channels = channels_per_wave(problem, copied);
  const bool scalar = problem.channels() == 1 && problem.factors.size() == 1;
  const int width = scalar ? 1 : width_for(channels, *problem.leaves);
  Cells<T> cells(problem, channels);
  auto for_each_wave = [&](auto run) {
    cells.for_each_wave([&](Wave wave) {
      if (scalar) wave.width = 1;
      run(wave);
    });
  };
  if (!needs_sort(problem, width)) {
    return for_each_wave([&](const Wave& wave) { scatter_unsorted(problem, cells, wave); });
  }
  SortedScatter<T> sorted(problem, cells);
  for_each_wave([&](const Wave& wave) {
    for (int64_t i = 0; i < wave.items; ++i) sorted.run(wave, wave.first_item + i);
  });
}

template void scatter(const Problem<float>&);
template void scatter(const Problem<double>&);

}  // namespace jaxinterp
