// Gather and contract: each point is computed on its own, so tasks are just ranges of points.
#include <algorithm>

#include "drivers/block.h"
#include "drivers/outside.h"
#include "drivers/panels.h"
#include "problem.h"

namespace jaxinterp {
namespace {

template <typename T>
struct Workspace {
  Spots<T> spots, next;
  Table<T> table;
  Outside<T> outside;
  alignas(64) T values[kMaxLanes * kPitch];
  alignas(64) T sums[kMaxTerms * kPitch];
};

// Whether the result is summed over the channels.
template <typename T>
bool sums_channels(const Problem<T>& problem) {
  return problem.kind == Kind::kContract ||
         (problem.channels() > 1 && problem.values.channels.last() == 0);
}

template <typename T>
int sums_per_point(const Problem<T>& problem) {
  return problem.kind == Kind::kContract ? problem.subject().stencil.terms : 1;
}

template <typename T>
Store store_for(const Problem<T>& problem) {
  const int64_t each = sums_channels(problem) ? sums_per_point(problem) : problem.channels();
  const int64_t bytes = problem.batch() * problem.points() * each * sizeof(T);
  return bytes >= kStreamBytes ? Store::kStream : Store::kSet;
}

template <typename T>
void clear_sums(const Problem<T>& problem, T* sums) {
  std::fill_n(sums, sums_per_point(problem) * kPitch, T(0));
}

template <typename T>
void store_sums(const Problem<T>& problem, int64_t item, int64_t first, int count, const T* sums,
                Store how) {
  const Factor<T>& subject = problem.subject();
  const Operand& result = problem.kind == Kind::kContract ? subject.direction : problem.values;
  const ChannelRange only(Walk(), 0, 1);
  for (int k = 0; k < sums_per_point(problem); ++k) {
    only.store(*problem.leaves, result.item<T>(item) + k * subject.term_stride, result.points,
               first, count, 1, sums + k * kPitch, how);
  }
}

// One block of points and up to kMaxLanes channels, across points.
template <typename T>
void sample_planes(const Problem<T>& problem, int64_t item, int64_t first, int64_t first_channel,
                   const Source& source, const Spots<T>& spots, Workspace<T>& work) {
  const Leaves<T>& leaves = *problem.leaves;
  const Factor<T>& factor = problem.subject();
  const Operand& values = problem.values;
  const int count = spots.count, channels = source.channels.count;
  if (problem.kind == Kind::kGather && sums_channels(problem)) {
    const int64_t same[kMaxLanes] = {};
    return leaves.gather_points(factor.stencil, spots, source, work.sums, same, Store::kAdd);
  }

  // Values that are not contiguous along the points pass through planes of our own.
  const ChannelRange in_values(values.channels, first_channel, channels);
  const bool in_place = values.points.contiguous(first, count);
  T* const array = values.item<T>(item) + in_values.base();
  T* const planes = in_place ? array + values.points.at(first) : work.values;
  int64_t own[kMaxLanes] = {};
  for (int c = 0; c < channels; ++c) own[c] = in_place ? in_values.offsets()[c] : c * kPitch;
  auto copy = [&](auto move) {
    for (int c = 0; !in_place && c < channels; ++c) {
      T *plane = planes + own[c], *channel = array + in_values.offsets()[c];
      values.points.for_each(first, count,
                             [&](int64_t i, int64_t at) { move(plane[i], channel[at]); });
    }
  };
  if (problem.kind == Kind::kContract) {
    copy([](T& ours, const T& theirs) { ours = theirs; });
    leaves.contract_points(factor.stencil, spots, source, planes, own, work.sums);
  } else {
    leaves.gather_points(factor.stencil, spots, source, planes, own,
                         in_place && !work.outside.any() ? store_for(problem) : Store::kSet);
    work.outside.fill(problem, first_channel, planes, {own, channels, false, 1});
    copy([](const T& ours, T& theirs) { theirs = ours; });
  }
}

// Points `begin` to `end` of one item, and channels `low` to `high`.
template <typename T>
void sample_stretch(const Problem<T>& problem, int64_t item, int64_t begin, int64_t end,
                    int64_t low, int64_t high, Workspace<T>& work) {
  const Leaves<T>& leaves = *problem.leaves;
  const Factor<T>& factor = problem.subject();
  const Operand& grid = factor.grid;
  const bool plain = grid.dtype == kDtypeOf<T> && factor.offsets_fit_int32();
  const bool summed = sums_channels(problem);
  const bool cached = is_cached<T>(factor.window, std::min<int64_t>(high - low, kMaxLanes));

  auto for_each_source = [&](auto visit) {
    for (int64_t c = low; c < high; c += kMaxLanes) {
      const ChannelRange channels(grid.channels, c, std::min<int64_t>(kMaxLanes, high - c));
      const char* data = static_cast<const char*>(grid.data) +
                         (grid.batch.at(item) + channels.base()) * size_of(grid.dtype);
      visit(c, Source{data, grid.dtype, plain, factor.window, channels.view(0)});
    }
  };
  auto prepare = [&](int64_t first, Spots<T>& spots) {
    locate_spots(leaves, factor, item, first, std::min<int64_t>(kBlock, end - first), spots);
    if (!plain || cached) return;
    for_each_source([&](int64_t, const Source& source) {
      leaves.prefetch(factor.stencil, spots, source.window, static_cast<const T*>(source.data),
                      source.channels, sizeof(T));
    });
  };

  // A block's taps arrive while the one before it is computed.
  Spots<T>*now = &work.spots, *next = &work.next;
  prepare(begin, *now);
  for (int64_t first = begin; first < end; first += kBlock, std::swap(now, next)) {
    if (first + kBlock < end) prepare(first + kBlock, *next);
    work.outside.find(problem, *now);
    if (summed) clear_sums(problem, work.sums);
    for_each_source([&](int64_t c, const Source& source) {
      sample_planes(problem, item, first, c, source, *now, work);
    });
    if (summed) store_sums(problem, item, first, now->count, work.sums, store_for(problem));
  }
}

template <typename T>
void sample_across_points(const Problem<T>& problem) {
  const Factor<T>& factor = problem.subject();
  // A sum keeps its channels in one task. Otherwise a few planes at a time stay in cache longer.
  const int64_t channels = sums_channels(problem)
                               ? problem.channels()
                               : std::min<int64_t>(problem.channels(), kMaxLanes);
  const int64_t groups = ceil_div(problem.channels(), channels);
  const Split split(problem.batch() * groups, problem.points(),
                    (channels + 1) * factor.taps() + 2 * factor.stencil.dims);

  parallel(*problem.pool, split.tasks(), [&](Tasks& tasks) {
    const Scratch<Workspace<T>> work(1);
    do {
      split.run(tasks.spread(), [&](int64_t unit, int64_t begin, int64_t length) {
        const int64_t low = unit % groups * channels;
        sample_stretch(problem, unit / groups, begin, begin + length, low,
                       std::min(low + channels, problem.channels()), *work);
      });
    } while (tasks.advance());
    problem.leaves->fence();
  });
}

// One block of points and one wave of channels, across channels.
template <typename T>
void sample_rows(const Problem<T>& problem, const Cells<T>& cells, const Wave& wave,
                 const ChannelRange& channels, int64_t item, int64_t first, int count,
                 Workspace<T>& work) {
  const Leaves<T>& leaves = *problem.leaves;
  const Operand& values = problem.values;
  T* const array = values.item<T>(item);
  const bool contract = problem.kind == Kind::kContract;
  // Rows go straight to a result that is laid out as they are, unless it is to bypass the cache.
  const bool direct = !sums_channels(problem) && wave.channels == wave.width &&
                      channels.view(0).adjacent && values.points.spaced(first, count, wave.width) &&
                      store_for(problem) == Store::kSet;
  T* const rows = direct ? array + channels.base() + values.points.at(first) : work.values;
  if (contract) channels.load(leaves, array, values.points, first, count, wave.width, work.values);
  for (size_t f = contract; f < problem.factors.size(); ++f) {
    locate_spots(leaves, problem.factors[f], item, first, count, work.spots);
    cells.gather(f, item, work.spots, f > 0, work.table, rows);
  }
  if (!sums_channels(problem)) {
    work.outside.find(problem, work.spots);
    work.outside.fill(problem, wave.first_channel, rows,
                      {nullptr, wave.channels, true, wave.width});
    if (direct) return;
    return channels.store(leaves, array, values.points, first, count, wave.width, work.values,
                          store_for(problem));
  }

  clear_sums(problem, work.sums);
  if (contract) {
    locate_spots(leaves, problem.subject(), item, first, count, work.spots);
    cells.contract(item, work.spots, work.table, work.values, work.sums);
  } else {
    leaves.sum_rows(work.values, count, wave.channels, wave.width, work.sums);
  }
  store_sums(problem, item, first, count, work.sums,
             wave.first_channel ? Store::kAdd : Store::kSet);
}

template <typename T>
void sample_across_channels(const Problem<T>& problem) {
  int64_t copied = 0, taps = 0;
  for (const Factor<T>& factor : problem.factors) {
    if (needs_packing(problem, factor)) copied += factor.cells();
    taps += factor.taps();
  }
  Cells<T> cells(problem, channels_per_wave(problem, copied));
  cells.for_each_wave([&](const Wave& wave) {
    const ChannelRange channels(problem.values.channels, wave.first_channel, wave.channels);
    const int block = points_per_block(problem, wave.width);
    const Split split(wave.items, problem.points(), taps * (1 + wave.width / 4));
    parallel(*problem.pool, split.tasks(), [&](Tasks& tasks) {
      const Scratch<Workspace<T>> work(1);
      do {
        split.run(tasks.spread(), [&](int64_t index, int64_t begin, int64_t length) {
          for (int64_t first = begin; first < begin + length; first += block) {
            sample_rows(problem, cells, wave, channels, wave.first_item + index, first,
                        std::min<int64_t>(block, begin + length - first), *work);
          }
        });
      } while (tasks.advance());
      problem.leaves->fence();
    });
  });
}

// Whether rows pay for the copy of the grid that they need.
template <typename T>
bool worth_packing(const Problem<T>& problem) {
  const Factor<T>& factor = problem.subject();
  const int64_t channels = std::min<int64_t>(problem.channels(), kMaxLanes);
  const int width = width_for(channels, *problem.leaves);
  if (factor.cells() >= INT32_MAX / kMaxLanes) return false;
  // Rough costs in cycles, measured on points that lie near one another.
  const double taps = double(problem.points()) * factor.taps();
  const double in_place = 0.7 * taps * channels;
  const double packed = 0.9 * factor.cells() * width + 1.5 * taps + 0.3 * problem.points() * width;
  return packed < in_place;
}

}  // namespace

template <typename T>
void sample(const Problem<T>& problem) {
  if (problem.factors.size() > 1) return sample_across_channels(problem);
  const Factor<T>& factor = problem.subject();
  if (problem.points() < kFewPoints && problem.batch() > 1 &&
      !(factor.grid.dtype == kDtypeOf<T> && worth_packing(problem))) {
    const Problem<T> flat = problem.flattened();
    if (flat.subject().offsets_fit_int32()) return sample(flat);
  }
  const bool flattened = factor.grid.points.last() > 0;
  const bool rows = factor.grid.dtype == kDtypeOf<T> && problem.channels() > 1 &&
                    (readable_in_place(factor) || (!flattened && worth_packing(problem)));
  rows ? sample_across_channels(problem) : sample_across_points(problem);
}

template void sample(const Problem<float>&);
template void sample(const Problem<double>&);

}  // namespace jaxinterp
