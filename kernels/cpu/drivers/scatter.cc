// The grid gradient, as a segment-sum in a fixed order.
//
// The grid is cut into slabs, and a task owns one. Its segment is the points that touch the slab:
// whole groups of them where neighbours lie close together, and otherwise what a sort has listed. A
// node takes its terms in the same order wherever the slabs are cut, so the cuts can follow the
// number of threads and the result stays the same bit for bit. A slab with too many points for one
// task has them cut into parts, by shapes and coordinates alone. Each part is summed in a buffer of
// its own, and the buffers are added in order.
#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <vector>

#include "drivers/panels.h"
#include "drivers/ranges.h"
#include "drivers/sample.h"
#include "drivers/slab.h"
#include "drivers/sort.h"
#include "drivers/survey.h"
#include "problem.h"

namespace jaxinterp {
namespace {

// A contract of the same points and values, which a scatter evaluates while those are in the cache.
template <typename T>
struct Companion {
  const Problem<T>& problem;
  const Panels<T>& panels;
  Destination to;
};

template <typename T>
class Scatter {
 public:
  Scatter(const Problem<T>& problem, const Panels<T>& panels, const Panel& panel,
          const Companion<T>* companion)
      : problem_(problem),
        pool_(*problem.pool),
        result_(problem.primary().grid),
        panels_(panels),
        panel_(panel),
        companion_(companion),
        geometry_(problem, panels.widest_strip(), 2 * panels.work_per_point()),
        grids_(panel.items * panels.strips()),
        work_(grids_ * geometry_.item_work(problem.points())) {
    // Rows are summed in a buffer if they lie apart, or if many would end within a vector.
    const bool ragged =
        padded_width(panels.widest_strip(), *problem.kernels) != panels.widest_strip();
    const bool cached = geometry_.size * geometry_.layer_bytes <= kL3Bytes;
    buffered_ = result_.dtype != kDtypeOf<T> ||
                (panels.rows() && (!result_.channels.adjacent() ||
                                   (ragged && cached && is_dense(problem, problem.primary()))));
  }

  // Tells whether it has evaluated the companion too.
  bool run() {
    survey();
    for (const auto& survey : surveys_) {
      if (survey->scattered) companion_ = nullptr;
    }
    const int64_t points = problem_.points();
    // A round sorts some points and sums them. A narrow result could not be added to again.
    const int strip = panels_.widest_strip();
    const bool copies_rows =
        panels_.rows() && (problem_.factors.size() > 1 || !problem_.values.channels.adjacent() ||
                           problem_.values.dtype != kDtypeOf<T>);
    const int64_t each =
        bytes_per_entry(problem_, panels_.rows(), strip) + copies_rows * strip * sizeof(T);
    const int64_t budget = std::max(kSortBytes, geometry_.size * geometry_.layer_bytes);
    const int64_t rounds = result_.dtype == kDtypeOf<T> ? ceil_div(points * each, budget) : 1;
    const int64_t length = ceil_div(ceil_div(points, rounds), kChunk) * kChunk;

    std::vector<Job> jobs;
    jobs.reserve(grids_);
    int64_t bytes = 0;
    const int64_t strips = panels_.strips();
    for (int64_t grid = 0, index = 0, number = 0; grid < grids_; ++grid, ++number) {
      if (number == strips) ++index, number = 0;
      const Survey& survey = *surveys_[surveys_.size() > 1 ? index : 0];
      for (int64_t first = 0, end; first < points; first = end) {
        end = survey.scattered ? std::min(first + length, points) : points;
        const int64_t more = survey.scattered ? (end - first) * each : 0;
        if (first > 0) note(Route::kRounds);
        if (first > 0 || (bytes > 0 && bytes + more > 2 * budget)) run_round(jobs), bytes = 0;
        jobs.push_back({panel_.first_item + index, panels_.strip(number), &survey, first, end, {}});
        bytes += more;
      }
    }
    run_round(jobs);
    return companion_ != nullptr;
  }

 private:
  // Some points of one item, and one strip of its channels.
  struct Job {
    int64_t item;
    Strip strip;
    const Survey* survey;
    int64_t first, end;
    std::vector<SortedChunk> chunks;
  };

  struct Task {
    const Job* job;
    int slab;
    int64_t part, parts;
    T* buffer;  // with several parts
  };

  struct Worker {
    SlabSum<T> sum;
    std::optional<Sampler<T>> sampler;
  };

  void survey() {
    const int64_t points = problem_.points(), bytes = geometry_.size * geometry_.layer_bytes;
    const int64_t parts = geometry_.parts(points, geometry_.size);
    const int64_t threads = std::min<int64_t>(pool_.threads, work_ / kWorkPerThread);
    // The fewest slabs in each grid that give every thread as many tasks, unless there are many
    // grids.
    const int64_t wanted =
        threads <= 1 || grids_ >= 4 * threads
            ? 1
            : std::min(threads / std::gcd(threads, grids_), ceil_div(2 * threads, grids_));
    const bool shared_out =
        problem_.batch() * ceil_div(problem_.channels(), panels_.widest_strip()) * parts >=
        kEnoughWholeGrids;
    if (bytes <= kL2Bytes / 8 || (bytes <= kL2Bytes && shared_out)) {
      return void(surveys_.emplace_back(std::in_place, geometry_, 1, parts));
    }
    if (points * geometry_.point_work < kMinSurveyWork) {
      // The work is in clearing the grid, and each slab adds that of looking at all points.
      const int64_t worth =
          1 + geometry_.size * geometry_.layer_work / (points * geometry_.point_work);
      const int64_t slabs = std::max(std::min(wanted, worth), buffered_ ? bytes / kL2Bytes : 1);
      return void(surveys_.emplace_back(std::in_place, geometry_, slabs, 1));
    }

    surveys_.resize(panel_.items);
    parallel(pool_, panel_.items, panel_.items * kMinWorkPerTask, [&](int64_t index) {
      surveys_[index].emplace(problem_, geometry_, panel_.first_item + index, wanted, buffered_);
    });
    const int64_t chunks = ceil_div(points, kChunk);
    if (std::all_of(surveys_.begin(), surveys_.end(), [](auto& x) { return x->groups.empty(); }))
      return;
    note(Route::kGroups);
    parallel(
        pool_, panel_.items * chunks, panel_.items * points, [&] { return Reach<T>(problem_); },
        [&](Reach<T>& reach, int64_t task) {
          Survey& survey = *surveys_[task / chunks];
          if (survey.groups.empty()) return;
          survey.list(problem_, geometry_, reach, panel_.first_item + task / chunks, task % chunks,
                      companion_);
        });
  }

  Target<T> target(const Job& job, int slab) const {
    return {problem_, panels_, geometry_.axis, job.item, job.strip, job.survey->slabs[slab]};
  }

  void run_round(std::vector<Job>& jobs) {
    Arena arena;
    sort(jobs, arena);
    std::vector<Task> tasks, crowds;
    tasks.reserve(jobs.size());
    for (const Job& job : jobs) {
      for (size_t s = 0; s < job.survey->slabs.size(); ++s) {
        if (job.survey->slabs[s].parts == 1) {
          tasks.push_back({&job, int(s), 0, 1, nullptr});
          continue;
        }
        const int64_t units =
            ceil_div(job.end - job.first, job.survey->scattered ? kChunk : kGroup);
        const int64_t share =
            ceil_div(job.survey->slabs[s].parts * (job.end - job.first), problem_.points());
        Task task = {&job, int(s), 0, std::min(share, units), nullptr};
        const int64_t elements =
            task.parts > 1 ? ceil_div(target(job, s).elements, kMaxLanes) * kMaxLanes : 0;
        if (elements) {
          task.buffer = reinterpret_cast<T*>(arena.allocate(task.parts * elements * sizeof(T)));
          crowds.push_back(task);
        }
        for (; task.part < task.parts; ++task.part, task.buffer += elements) tasks.push_back(task);
      }
    }
    note(!crowds.empty() ? Route::kParts : buffered_ ? Route::kBuffered : Route::kInPlace);

    const int64_t work = work_ / grids_ * jobs.size();
    parallel(
        pool_, tasks.size(), work,
        [&] { return Worker{SlabSum<T>(problem_, panels_, geometry_.axis), {}}; },
        [&](Worker& worker, int64_t task) { add(worker, tasks[task]); });
    join(crowds);
    jobs.clear();
  }

  void sort(std::vector<Job>& jobs, Arena& arena) const {
    std::vector<std::pair<Job*, int64_t>> chunks;
    for (Job& job : jobs) {
      if (job.survey->scattered) job.chunks.resize(ceil_div(job.end - job.first, kChunk));
      for (size_t i = 0; i < job.chunks.size(); ++i) chunks.emplace_back(&job, i);
    }
    if (!chunks.empty()) note(Route::kSorted);
    parallel(
        pool_, chunks.size(), chunks.size() * kChunk * 8,
        [&] { return ChunkSorter<T>(problem_, panels_, geometry_, arena); },
        [&](ChunkSorter<T>& sorter, int64_t task) {
          const auto [job, index] = chunks[task];
          const int64_t first = job->first + index * kChunk;
          const Points points = {job->item, first,
                                 int(std::min<int64_t>(kChunk, job->end - first))};
          job->chunks[index] = sorter.sort(points, job->strip, job->survey->slabs);
        });
  }

  // Evaluates the companion for those groups of a block that start in this task's slab.
  void contract(Worker& worker, const Task& task, int64_t first, int64_t end) const {
    const Job& job = *task.job;
    const Survey& survey = *job.survey;
    if (!companion_ || job.strip.first > 0) return;
    if (!worker.sampler)
      worker.sampler.emplace(companion_->problem, companion_->panels, companion_->to);
    auto owns = [&](int64_t point) {
      if (survey.groups.empty()) return point / kBlock % int64_t(survey.slabs.size()) == task.slab;
      return survey.groups[point / kGroup].low >= survey.slabs[task.slab].low &&
             touches(survey.groups[point / kGroup], survey.slabs[task.slab]);
    };
    for (int64_t stop; first < end; first = stop + kGroup) {
      for (stop = first; stop < end && owns(stop);) stop += kGroup;
      if (stop > first) worker.sampler->run(job.item, 0, first, std::min(stop, end));
    }
  }

  void add(Worker& worker, const Task& task) const {
    SlabSum<T>& sum = worker.sum;
    const Job& job = *task.job;
    const Target<T> own = target(job, task.slab);
    T* const buffer = task.buffer ? task.buffer : buffered_ ? sum.buffer(own.elements) : nullptr;
    const bool resumes = job.first > 0 && task.part == 0;
    if (resumes && buffer) own.transfer(problem_, buffer, 0, own.nodes, false, false);
    sum.begin(job.item, own, buffer, !resumes);
    auto cut = [&](int64_t count, int side) { return count * (task.part + side) / task.parts; };
    if (job.survey->scattered) {
      const SortedChunk* chunks = job.chunks.data();
      sum.add_sorted(chunks + cut(job.chunks.size(), 0), chunks + cut(job.chunks.size(), 1),
                     task.slab);
    } else {
      const int64_t groups = ceil_div(job.end, kGroup);
      sum.add_groups(*job.survey, job.survey->slabs[task.slab], cut(groups, 0) * kGroup,
                     std::min(cut(groups, 1) * kGroup, job.end),
                     [&](int64_t first, int64_t end) { contract(worker, task, first, end); });
    }
    sum.finish();
    if (buffer && task.parts == 1)
      own.transfer(problem_, buffer, 0, own.nodes, true,
                   result_.end - result_.data >= kStreamBytes);
  }

  // Adds up the parts of each crowded slab, and writes the result.
  void join(const std::vector<Task>& crowds) const {
    int64_t most = 0, total = 0;
    for (const Task& crowd : crowds) {
      const Target<T> own = target(*crowd.job, crowd.slab);
      most = std::max(most, own.nodes), total += own.elements * crowd.parts;
    }
    if (crowds.empty()) return;
    const double work = total * sizeof(T) * kWorkPerByte / (crowds.size() * most);
    for_ranges(pool_, crowds.size(), most, work, [&](int64_t index, int64_t first, int64_t count) {
      const Task& crowd = crowds[index];
      const Target<T> own = target(*crowd.job, crowd.slab);
      if ((count = std::min(count, own.nodes - first)) <= 0) return;
      const int64_t step = own.layout.step, apart = ceil_div(own.elements, kMaxLanes) * kMaxLanes;
      for (int64_t plane = 0; plane < own.elements; plane += own.nodes * step) {
        T* const sums = crowd.buffer + plane + first * step;
        for (int64_t part = 1; part < crowd.parts; ++part) {
          problem_.kernels->accumulate(sums + part * apart, count * step, sums, sums);
        }
      }
      own.transfer(problem_, crowd.buffer, first, count, true, false);
    });
  }

  const Problem<T>& problem_;
  const Pool& pool_;
  const Operand& result_;
  const Panels<T>& panels_;
  const Panel panel_;
  const Companion<T>* companion_;
  const Geometry geometry_;
  const int64_t grids_, work_;
  bool buffered_;
  std::vector<std::optional<Survey>> surveys_;  // one for each item, or one for all
};

// Many grids with a few points each. A task owns some whole grids.
template <typename T>
void scatter_flattened(const Problem<T>& flat, int64_t points_per_item) {
  note(Route::kFlattened);
  const Operand& result = flat.primary().grid;
  for_ranges(
      *flat.pool, 1, result.end - result.data, kWorkPerByte,
      [&](int64_t, int64_t first, int64_t count) { std::memset(result.data + first, 0, count); });
  Panels<T> panels(flat);
  const Slab whole = {0, flat.primary().stencil.extents[0].size, 1};
  panels.for_each([&](const Panel&) {
    for_ranges(
        *flat.pool, panels.strips(), flat.points() / points_per_item,
        2 * panels.work_per_point() * points_per_item, [&] { return SlabSum<T>(flat, panels, 0); },
        [&](SlabSum<T>& sum, int64_t strip, int64_t first, int64_t count) {
          sum.begin(0, Target<T>(flat, panels, 0, 0, panels.strip(strip), whole), nullptr, false);
          sum.add_flattened(first * points_per_item, (first + count) * points_per_item);
        });
  });
}

}  // namespace

template <typename T>
void scatter(const Problem<T>& problem, const Problem<T>* contract) {
  bool contracted = false;
  std::optional<Problem<T>> flat;
  if (problem.has_few_points() && problem.primary().grid.dtype == kDtypeOf<T>)
    flat = problem.flattened();
  if (flat && goes_across_channels(*flat) == goes_across_channels(problem)) {
    scatter_flattened(*flat, problem.points());
  } else {
    Panels<T> panels(problem);
    std::optional<Panels<T>> others;
    std::optional<Companion<T>> companion;
    // A second pass reads the values again. That costs less than keeping two grids in the cache,
    // unless the values are long rows and the grids are small.
    const bool small = problem.primary().node_count() * problem.channels() * sizeof(T) <= kL3Bytes;
    if (contract && contract->summed == 1 && panels.rows() && small &&
        !others.emplace(*contract).packs() && !panels.packs()) {
      companion.emplace(Companion<T>{*contract, *others, Destination::of(*contract)});
    }
    panels.for_each([&](const Panel& panel) {
      contracted = Scatter<T>(problem, panels, panel, companion ? &*companion : nullptr).run();
    });
  }
  if (contracted) note(Route::kPaired);
  if (contract && !contracted) sample(*contract);
}

template void scatter(const Problem<float>&, const Problem<float>*);
template void scatter(const Problem<double>&, const Problem<double>*);

}  // namespace jaxinterp
