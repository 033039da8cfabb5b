// Gather and contract for one range of points at a time.
#pragma once

#include <algorithm>

#include "drivers/block.h"
#include "drivers/panels.h"
#include "problem.h"

namespace jaxinterp {

// Where results go. Its channels are the problem's, or else a contract's entries, or a single one.
struct Destination {
  const Operand& operand;
  Walk channels;
  // Each sum over points is cut into this many pieces, which the operand keeps apart.
  int64_t pieces;

  template <typename T>
  static Destination of(const Problem<T>& problem) {
    const Factor<T>& primary = problem.primary();
    if (problem.kind != Kind::kContract) {
      return {problem.values, problem.sums_channels() ? Walk() : problem.values.channels, 1};
    }
    Walk entries;
    entries.append(primary.direction_size(), primary.term_stride);
    return {primary.direction, entries, 1};
  }

  Nested item(int64_t index) const {
    return {operand.at(index), operand.dtype, operand.points, channels};
  }
};

template <typename T>
class Sampler {
 public:
  Sampler(const Problem<T>& problem, const Panels<T>& panels, const Destination& to)
      : problem_(problem),
        kernels_(*problem.kernels),
        panels_(panels),
        to_(to),
        streams_(to.operand.end - to.operand.data >= kStreamBytes),
        block_(problem, panels) {}

  // Results `first` up to `end` of one item. A sum over the channels takes every strip.
  void run(int64_t item, int64_t strip_number, int64_t first, int64_t end) {
    const Nested result = to_.item(item);
    const Strip strip = panels_.strip(strip_number);
    if (problem_.summed > 1) return sum_points(item, strip, first, end, result);
    for (; first < end; first += block_.size()) {
      const Points points = {item, first, int(std::min<int64_t>(block_.size(), end - first))};
      if (!problem_.sums_channels()) {
        gather(points, strip, result);
        continue;
      }
      const View sums = sum_channels(points);
      if (strip.first > 0) {
        result.load(kernels_, first, points.count, entries(), block_.totals(sums));
        kernels_.accumulate(data(block_.totals(sums)), entries().count * sums.channel_step,
                            data(sums), data(sums));
      }
      result.store(kernels_, first, points.count, entries(), sums, streams_);
    }
  }

 private:
  static T* data(const View& view) { return static_cast<T*>(view.data); }
  Strip entries() const { return {0, int(to_.channels.count())}; }

  // The product or the sum of all factors, with `cval` outside.
  void look_up(Points points, Strip strip, const View& values, Combine how) {
    const bool edges = block_.gather(0, points, strip, values, how);
    for (size_t f = 1; f < problem_.factors.size(); ++f) {
      block_.gather(f, points, strip, values, problem_.adds ? Combine::kAdd : Combine::kMultiply);
    }
    if (!edges || !problem_.cval.data) return;
    T cval[kMaxWidth];
    points_of(problem_.cval, 0).load(kernels_, 0, 1, strip, {cval, kDtypeOf<T>, strip.count, 1});
    kernels_.add_cval(problem_.primary().stencil, block_.locations(), cval, strip.count, values);
  }

  void gather(Points points, Strip strip, const Nested& result) {
    // A streamed result must be written once, and in whole cache lines.
    const auto view = block_.in_place(points.item, points.first, points.count, strip);
    const bool once = problem_.factors.size() == 1 && !problem_.cval.data;
    const bool lines = view && (view->step == 1 || view->step * sizeof(T) % 64 == 0);
    if (view && (!streams_ || (once && lines))) {
      return look_up(points, strip, *view, streams_ ? Combine::kStream : Combine::kSet);
    }
    const View buffer = block_.buffer(strip);
    look_up(points, strip, buffer, Combine::kSet);
    result.store(kernels_, points.first, points.count, strip, buffer, streams_);
  }

  // A plane for each entry, summed over the panel's channels.
  View sum_channels(Points points) {
    const View sums = block_.sums();
    for (int64_t index = 0; index < panels_.strips(); ++index) {
      const Strip strip = panels_.strip(index);
      const View buffer = block_.buffer(strip);
      if (problem_.kind == Kind::kContract) {
        block_.contract(points, strip, block_.incoming(points, strip, buffer), index > 0);
      } else {
        look_up(points, strip, buffer, Combine::kSet);
        kernels_.sum_channels(buffer, points.count, strip.count, index > 0, data(sums));
      }
    }
    const Factor<T>& primary = problem_.primary();
    if (primary.moves_ramp) {
      kernels_.ramp_gradient(block_.reader().ramp_planes(primary), primary.stencil.dims,
                             primary.projective, points.count, sums);
    }
    return sums;
  }

  // Blocks start where a sum or its piece does, so its order does not depend on the tasks.
  void sum_points(int64_t item, Strip strip, int64_t first, int64_t end, const Nested& result) {
    const int64_t length = problem_.summed;
    const bool across = problem_.sums_channels();
    const Strip channels = across ? entries() : strip;
    const View totals = block_.totals(across ? block_.sums() : block_.buffer(strip));
    const int together = std::max<int64_t>(block_.size() / length, 1),
              held = block_.size() / together * together;
    for (; first < end; first += held) {
      const int count = std::min<int64_t>(held, end - first);
      const bool resumes = across && strip.first > 0;
      if (resumes) result.load(kernels_, first, count, channels, totals);
      for (int k = 0; k < count; k += together) {
        const int sums = std::min(together, count - k);
        const int64_t whole = (first + k) / to_.pieces * length,
                      begin = whole + (first + k) % to_.pieces * kChunk;
        const int64_t stop =
            to_.pieces > 1 ? std::min(begin + kChunk, whole + length) : begin + sums * length;
        for (int64_t point = begin; point < stop; point += block_.size()) {
          const Points points = {item, point, int(std::min<int64_t>(block_.size(), stop - point))};
          const View values = across ? sum_channels(points) : block_.buffer(strip);
          if (!across) look_up(points, strip, values, Combine::kSet);
          kernels_.sum_points(values, sums, points.count / sums, channels.count,
                              resumes || point > begin, shifted(totals, k));
        }
      }
      result.store(kernels_, first, count, channels, totals, false);
    }
  }

  const Problem<T>& problem_;
  const Microkernels<T>& kernels_;
  const Panels<T>& panels_;
  const Destination& to_;
  const bool streams_;
  Block<T> block_;
};

}  // namespace jaxinterp
