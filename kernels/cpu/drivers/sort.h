// A stable sort of scattered points by slab, one chunk of consecutive points at a time.
//
// It copies the points, so that a slab's task does not fetch a cache line of every operand for each
// one. Rows of many channels are whole cache lines already, and are only numbered. A point whose
// taps straddle two slabs is listed in both.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "drivers/block.h"
#include "drivers/survey.h"

namespace jaxinterp {

// The point whose nodes are set aside, among the kPointsPerSpill that `point` is one of.
inline int64_t spill_point(int64_t point) {
  const int64_t stretch = point / kPointsPerSpill;
  return stretch * kPointsPerSpill + draw(stretch, kPointsPerSpill);
}

struct SortedChunk {
  std::vector<int32_t> starts;  // of each slab's entries, and their end
  std::vector<int32_t> spills;  // the entries that are spill points, in order
  // One array after another, each `length` long: each field, and then
  // planes of values or the numbers of rows.
  char* fields;
  int64_t length;
  View rows;
};

template <typename T>
int64_t bytes_per_entry(const Problem<T>& problem, bool rows, int channels) {
  int64_t bytes = rows ? sizeof(uint16_t) : channels * sizeof(T);
  for_each_field(problem.primary(), [&](int, const Operand* x, int64_t) {
    bytes += field_bytes(problem.primary(), x);
  });
  return bytes;
}

template <typename T>
class ChunkSorter {
 public:
  ChunkSorter(const Problem<T>& problem, const Panels<T>& panels, const Geometry& geometry,
              Arena& arena)
      : problem_(problem),
        geometry_(geometry),
        rows_(panels.rows()),
        block_(problem, panels),
        arena_(arena),
        reach_(problem),
        unsorted_(kChunk * bytes_per_entry(problem, rows_, panels.widest_strip())) {}

  SortedChunk sort(Points points, Strip strip, const std::vector<Slab>& slabs) {
    SortedChunk chunk;
    list(points, slabs, chunk);
    chunk.length = ceil_div(chunk.starts.back(), kMaxLanes) * kMaxLanes;
    char* to = chunk.fields =
        arena_.allocate(chunk.length * bytes_per_entry(problem_, rows_, strip.count));
    auto permute = [&](const void* unsorted, int bytes) {
      with_word(bytes, [&](auto word) {
        typedef decltype(word) Word __attribute__((may_alias));
        const Word* from = static_cast<const Word*>(unsorted);
        for (size_t slab = 0; slab < slabs.size(); ++slab) {
          const uint16_t* order = bucket(slab);
          Word* __restrict sorted = reinterpret_cast<Word*>(to) + chunk.starts[slab];
          const int count = chunk.starts[slab + 1] - chunk.starts[slab];
          _Pragma("GCC unroll 4") for (int i = 0; i < count; ++i) sorted[i] = from[order[i]];
        }
      });
      to += chunk.length * bytes;
    };
    const char* field = unsorted_.get();
    for_each_field(problem_.primary(), [&](int, const Operand* operand, int64_t) {
      const int bytes = field_bytes(problem_.primary(), operand);
      permute(std::exchange(field, field + kChunk * bytes), bytes);
    });

    const View values = chunk.rows = incoming(points, strip);
    for (int c = 0; !rows_ && c < strip.count; ++c) {
      prefetch_bytes(shifted(values, 0, c).data, points.count * sizeof(T));
      permute(shifted(values, 0, c).data, sizeof(T));
    }
    for (size_t slab = 0; rows_ && slab < slabs.size(); ++slab) {
      std::copy_n(bucket(slab), chunk.starts[slab + 1] - chunk.starts[slab],
                  reinterpret_cast<uint16_t*>(to) + chunk.starts[slab]);
    }
    return chunk;
  }

 private:
  // A little more than a chunk, so that the buckets' ends fall in different cache sets.
  static constexpr int64_t kBucket = kChunk + 96;

  uint16_t* bucket(size_t slab) const { return buckets_.get() + slab * kBucket; }

  // Puts each point's number in the buckets of its slabs, and its fields in `unsorted_`.
  void list(Points points, const std::vector<Slab>& slabs, SortedChunk& chunk) {
    const size_t nowhere = slabs.size();  // one more bucket, for points that touch no node
    if (&slabs != slabs_) {
      slabs_ = &slabs;
      if (ends_.size() <= nowhere) buckets_ = Scratch<uint16_t>((nowhere + 1) * kBucket);
      ends_.resize(std::max(ends_.size(), nowhere + 1));
      slab_of_.assign((geometry_.size >> geometry_.shift) + 3, 2 * nowhere);
      for (size_t s = 0; s < nowhere; ++s) {
        std::fill(&slab_of_[1 + (slabs[s].low >> geometry_.shift)],
                  &slab_of_[2 + ((slabs[s].high - 1) >> geometry_.shift)], 2 * s);
        slab_of_[1 + geometry_.band(slabs[s].high - 1)] |= 1;
      }
      slab_of_[1] |= 1;  // where taps that wrap around are lowest
    }
    for (size_t s = 0; s <= nowhere; ++s) ends_[s] = bucket(s);
    uint16_t** const ends = ends_.data();
    const uint16_t* const slab_of = slab_of_.data() + 1;
    const int shift = geometry_.shift;
    Reach<T>& reach = reach_;
    std::vector<std::pair<int, int>> spills;  // a slab, and a point in it
    for (int done = 0; done < points.count; done += kBlock) {
      const int count = std::min(kBlock, points.count - done);
      const Factor<T>& factor = problem_.primary();
      const void* const* fields =
          block_.reader().read(factor, {points.item, points.first + done, count});
      reach.find(geometry_.axis, fields, count);
      char* field = unsorted_.get();
      for_each_field(factor, [&](int k, const Operand* operand, int64_t) {
        const int bytes = field_bytes(factor, operand);
        prefetch_bytes(static_cast<const char*>(fields[k]) + count * bytes, count * bytes);
        std::memcpy(field + done * bytes, fields[k], count * bytes);
        field += kChunk * bytes;
      });
      auto slabs_of = [&](int i) {
        return std::pair(slab_of[reach.low[i] >> shift] / 2, slab_of[reach.high[i] >> shift] / 2);
      };
      for (int i = 0; i < count; ++i) {
        const size_t low = slab_of[reach.low[i] >> shift];
        *ends[low / 2]++ = done + i;
        if (__builtin_expect(low % 2 == 0, 1)) continue;
        const size_t high = slabs_of(i).second;
        if (high != low / 2) *ends[high]++ = done + i;
      }
      const int64_t spill = spill_point(points.first + done) - points.first - done;
      if (spill < 0 || spill >= count || reach.high[spill] < 0) continue;
      const auto [low, high] = slabs_of(spill);
      spills.emplace_back(low, done + spill);
      if (high != low) spills.emplace_back(high, done + spill);
    }
    chunk.starts.assign(1, 0);
    chunk.starts.reserve(nowhere + 1);
    for (size_t s = 0; s < nowhere; ++s)
      chunk.starts.push_back(chunk.starts[s] + (ends[s] - bucket(s)));
    std::sort(spills.begin(), spills.end());
    for (const auto& [s, point] : spills) {
      chunk.spills.push_back(chunk.starts[s] +
                             (std::lower_bound(bucket(s), ends[s], point) - bucket(s)));
    }
  }

  // The whole chunk's values, times the cofactors. Rows outlast the sort.
  View incoming(Points points, Strip strip) {
    const auto view = block_.in_place(points.item, points.first, points.count, strip);
    if (view && problem_.factors.size() == 1) return *view;
    View all = {unsorted_.get(), kDtypeOf<T>, 1, kChunk};
    if (rows_) {
      const int width = padded_width(strip.count, *problem_.kernels);
      all = {arena_.allocate(points.count * width * sizeof(T)), kDtypeOf<T>, width, 1, true};
    }
    for (int done = 0; done < points.count; done += block_.size()) {
      const Points some = {points.item, points.first + done,
                           std::min(block_.size(), points.count - done)};
      const View to = shifted(all, done), found = block_.incoming(some, strip, to);
      if (found.data != to.data) problem_.kernels->copy(found, to, some.count, strip.count, false);
    }
    return all;
  }

  const Problem<T>& problem_;
  const Geometry& geometry_;
  const bool rows_;
  Block<T> block_;
  Arena& arena_;
  Reach<T> reach_;
  const Scratch<char> unsorted_;
  Scratch<uint16_t> buckets_;
  std::vector<uint16_t*> ends_;
  const std::vector<Slab>* slabs_ = nullptr;
  std::vector<uint16_t>
      slab_of_;  // for each band from -1: twice its slab, plus 1 if a point may go on into another
};

}  // namespace jaxinterp
