// Where one item's points lie along one axis of its grid, and the slabs that follow from that.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "drivers/fields.h"
#include "drivers/tuning.h"
#include "problem.h"
#include "runtime/scratch.h"

namespace jaxinterp {

// The nodes from `low` up to `high` along the survey's axis. Its points are summed in this many
// parts.
struct Slab {
  int32_t low, high;
  int64_t parts;
};

inline bool touches(Range range, const Slab& slab) {
  return range.low < slab.high && range.high >= slab.low;
}

inline Range united(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
constexpr Range kEmptyRange = {INT32_MAX, -1};

// A number from 0 up to `count` that looks random, and depends on `seed` alone.
inline int64_t draw(uint64_t seed, int64_t count) {
  uint64_t hash = (seed + 1) * 0x9e3779b97f4a7c15u;
  hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15u;
  return (hash >> 32) % count;
}

// What is known of a scatter's slabs before looking at its points.
struct Geometry {
  int axis;      // that slabs cut: the outermost, unless it is too short to give enough
  int32_t size;  // of that axis
  int shift;     // a band is 2^shift layers of nodes across the axis, and the last has the rest
  int bands;     // each holds a window, and no point touches more than two
  int64_t layer_bytes;  // of one strip
  double point_work, layer_work;
  int64_t total_work;  // of the whole call

  template <typename T>
  Geometry(const Problem<T>& problem, int strip, double work_per_point)
      : point_work(work_per_point) {
    const Stencil<T>& stencil = problem.primary().stencil;
    axis = 0;
    for (int d = 1; d < stencil.dims && stencil.extents[0].size < kEnoughParts; ++d) {
      if (stencil.extents[d].size > stencil.extents[axis].size) axis = d;
    }
    size = stencil.extents[axis].size;
    for (shift = 0; (1 << shift) < std::max(stencil.taps - 1, 2) || size >> shift > kMaxBands;)
      ++shift;
    bands = std::max(size >> shift, 1);
    layer_bytes = problem.primary().node_count() / size * strip * sizeof(T);
    layer_work = layer_bytes * kWorkPerByte;
    total_work =
        problem.batch() * ceil_div(problem.channels(), strip) * item_work(problem.points());
  }

  double item_work(int64_t points) const { return points * point_work + size * layer_work; }
  int32_t low(int band) const { return band < bands ? band << shift : size; }
  int band(int32_t node) const { return std::min(node >> shift, bands - 1); }

  // Into how many parts to cut this many points on this many layers.
  int64_t parts(double points, int64_t layers) const {
    const double least = std::max({kPartOverhead * layers * layer_work, double(kWorkPerThread),
                                   double(total_work / kEnoughParts)});
    return std::max<int64_t>(points * point_work / least, 1 + points / kMaxPartPoints);
  }
};

// The lowest and highest node that each of a block's points, and groups, touches along an axis.
template <typename T>
struct alignas(64) Reach {
  int32_t low[kBlock], high[kBlock];
  Range groups[kBlock / kGroup];

  explicit Reach(const Problem<T>& problem) : problem_(problem), reader_(1) {
    new (reader_.get()) FieldReader<T>(problem);
  }

  void find(int axis, Points points) {
    find(axis, reader_->read(problem_.primary(), points, axis), points.count);
  }

  void find(int axis, const void* const* fields, int count) {
    const Stencil<T>& stencil = problem_.primary().stencil;
    alignas(64) T fraction[kBlock];
    alignas(64) int32_t start[kBlock];
    locate_axis(problem_, problem_.primary(), fields, axis, count, start, fraction);
    problem_.kernels->find_ranges(stencil.extents[axis], stencil.taps, start, count, low, high,
                                  groups);
  }

 private:
  const Problem<T>& problem_;
  const Scratch<FieldReader<T>> reader_;
};

class Survey {
 public:
  // Whether neighbouring points lie far apart. They must then be sorted.
  bool scattered = false;
  std::vector<Slab> slabs;
  // The nodes that each group of points touches, and each chunk. Empty if they are not needed.
  std::vector<Range> groups, chunks;

  // Equal slabs, each of which looks at all points.
  Survey(const Geometry& geometry, int64_t slabs, int64_t parts) {
    slabs = std::min<int64_t>(slabs, geometry.bands);
    for (int64_t i = 0; i < slabs; ++i) {
      this->slabs.push_back({geometry.low(geometry.bands * i / slabs),
                             geometry.low(geometry.bands * (i + 1) / slabs), parts});
    }
  }

  // Slabs that follow a sample of the points. At least `threads` of them keep the threads busy.
  template <typename T>
  Survey(const Problem<T>& problem, const Geometry& geometry, int64_t item, int64_t threads,
         bool buffered) {
    const Sample sample(problem, geometry, item);
    const double cached = std::max<double>(kSlabBytes / geometry.layer_bytes, 1);
    scattered =
        sample.group_layers > std::max(kScatteredShare * geometry.size,
                                       double(kGroupsAcrossSlab * problem.primary().stencil.taps));
    // Points that sweep along the axis find their nodes in the cache, however thick the slab is.
    const bool sweeps = sample.jump < kSweepShare * geometry.size;
    std::vector<Slab> crowds = sample.crowds(geometry);

    // Where others fill a grid that fits the cache, a few copies of it cost less than a sort, or
    // than the groups that straddle slabs.
    const int64_t bytes = geometry.size * geometry.layer_bytes;
    int64_t parts = geometry.parts(problem.points(), geometry.size);
    if (parts > 1 && bytes <= kL3Bytes && (scattered || (!sweeps && crowds.empty()))) {
      parts = std::max({std::min(parts, kL3Bytes / bytes) / 2 * 2, int64_t{2},
                        1 + problem.points() / kMaxPartPoints});
      threads = ceil_div(threads, parts), scattered = buffered = false;
      crowds.clear();
    } else {
      parts = 1;
    }

    const bool any_thickness = !scattered && !buffered && (sweeps || bytes <= kL3Bytes);
    const double thickest =
        any_thickness ? geometry.size
                      : std::max({cached, scattered ? 0 : kGroupsAcrossSlab * sample.group_layers,
                                  2.0 * geometry.size / kMaxSlabs});
    // More slabs than threads even out the work. That matters with many threads, and costs little
    // where few groups straddle a slab's face.
    const double thin =
        scattered ? kMaxSlabs : geometry.size / (kGroupsAcrossSpareSlab * sample.group_layers + 1);
    const int64_t wanted =
        threads == 1 ? 1
                     : std::clamp<int64_t>(thin / threads, threads > kSlabsPerThread ? 2 : 1,
                                           kSlabsPerThread) *
                           threads;
    double total = geometry.size * geometry.layer_work;
    for (double points : sample.points) total += points * geometry.point_work;
    const double share = total / std::min<int64_t>(wanted, kMaxSlabs);
    int band = 0;
    auto cut_until = [&](int end) {
      for (int first = band; first < end; first = band) {
        double work = 0;
        do {
          work += sample.points[band] * geometry.point_work +
                  (geometry.layer_work * (1 << geometry.shift));
        } while (++band < end && (wanted == 1 || work < share) &&
                 geometry.low(band) - geometry.low(first) < thickest);
        slabs.push_back({geometry.low(first), geometry.low(band), parts});
      }
    };
    for (const Slab& crowd : crowds) {
      cut_until(geometry.band(crowd.low));
      slabs.push_back(crowd);
      band = geometry.band(crowd.high - 1) + 1;
    }
    cut_until(geometry.bands);

    if (scattered || slabs.size() == 1) return;
    groups.resize(ceil_div(problem.points(), kGroup));
    chunks.resize(ceil_div(problem.points(), kChunk));
  }

  // Fills in `groups` and `chunks` for one chunk. `everywhere` gives a group that touches no node
  // to some slab all the same.
  template <typename T>
  void list(const Problem<T>& problem, const Geometry& geometry, Reach<T>& reach, int64_t item,
            int64_t chunk, bool everywhere) {
    Range all = kEmptyRange;
    const int64_t end = std::min((chunk + 1) * kChunk, problem.points());
    for (int64_t first = chunk * kChunk; first < end; first += kBlock) {
      const int count = std::min<int64_t>(kBlock, end - first);
      reach.find(geometry.axis, {item, first, count});
      for (int g = 0; g * kGroup < count; ++g) {
        Range& range = groups[first / kGroup + g] = reach.groups[g];
        if (everywhere && range.low > range.high)
          range.low = range.high = draw(chunk, geometry.size);
        all = united(all, range);
      }
    }
    chunks[chunk] = all;
  }

 private:
  // Estimates from some groups, drawn evenly.
  struct Sample {
    std::vector<double> points, visits;  // in each band: those that touch it, and whose group does
    double group_layers = 0;             // that a group spans
    double jump = 0;                     // in layers, from one drawn group to the next

    template <typename T>
    Sample(const Problem<T>& problem, const Geometry& geometry, int64_t item)
        : points(geometry.bands), visits(geometry.bands + 1) {
      const int64_t groups = ceil_div(problem.points(), kGroup);
      const int64_t drawn = std::clamp<int64_t>(
          groups / kGroupsPerSample, std::min(groups, kMinSampledGroups), kMaxSampledGroups);
      const double weight = double(problem.points()) / drawn;
      auto first_of = [&](int64_t i) { return (groups * i + draw(i, groups)) / drawn * kGroup; };
      Reach<T> reach(problem);
      int32_t before = -1;
      for (int64_t i = 0; i < drawn; ++i) {
        const int64_t first = first_of(i), soon = first_of(std::min(i + 4, drawn - 1));
        if (!problem.primary().coords.empty()) {
          const Operand& coords = problem.primary().coords[geometry.axis];
          prefetch_bytes(coords.at(item, coords.points.at(soon)), kGroup * size_of(coords.dtype));
        }
        const int count = std::min<int64_t>(kGroup, problem.points() - first);
        reach.find(geometry.axis, {item, first, count});
        const Range range = reach.groups[0];
        if (range.low > range.high) continue;
        group_layers += (range.high - range.low + 1.0) / drawn;
        if (before >= 0) jump += double(std::abs(range.low - before)) / drawn;
        before = range.low;
        visits[geometry.band(range.low)] += weight, visits[geometry.band(range.high) + 1] -= weight;
        // Four of its points stand for the group, each by its lowest and its highest tap.
        for (int k = 0; k < 4; ++k) {
          const int lane = count * k / 4;
          if (reach.high[lane] < 0) continue;
          points[geometry.band(reach.low[lane])] += weight / 8;
          points[geometry.band(reach.high[lane])] += weight / 8;
        }
      }
      std::partial_sum(visits.begin(), visits.end(), visits.begin());
    }

    // The slabs with so many points that they are summed in parts. They decide the order of sums,
    // so unlike the others they do not depend on the number of threads.
    std::vector<Slab> crowds(const Geometry& geometry) const {
      auto layers = [&](int first, int end) { return geometry.low(end) - geometry.low(first); };
      auto crowded = [&](const std::vector<double>& counts, int band) {
        return geometry.parts(counts[band], layers(band, band + 1)) > 1;
      };
      auto fits = [&](int first, int end) {
        return layers(first, end) * geometry.layer_bytes <= kSlabBytes;
      };
      std::vector<Slab> found;
      for (int first = 0, taken = 0; first < geometry.bands; first = std::max(first + 1, taken)) {
        if (!crowded(points, first)) continue;
        int end = first + 1;
        while (end < geometry.bands && crowded(points, end) && fits(first, end + 1)) ++end;
        // Its fringe has few points, but in so many groups that one task would be long at them.
        for (int k = 0; k < kFringeBands; ++k) {
          if (end < geometry.bands && crowded(visits, end) && fits(first, end + 1)) ++end;
          if (first > taken && crowded(visits, first - 1) && fits(first - 1, end)) --first;
        }
        const double count = std::accumulate(&points[first], points.data() + end, 0.0);
        found.push_back(
            {geometry.low(first), geometry.low(end), geometry.parts(count, layers(first, end))});
        taken = end;
      }
      return found;
    }
  };
};

}  // namespace jaxinterp
