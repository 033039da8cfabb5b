// Giving `cval` to the points of a block whose taps fell outside the grid, and were read as zeros.
#pragma once

#include "microkernels.h"
#include "problem.h"

namespace jaxinterp {

template <typename T>
class Outside {
 public:
  void find(const Problem<T>& problem, const Spots<T>& spots) {
    count_ = problem.cval.data
                 ? problem.leaves->find_outside(problem.subject().stencil, spots, points_, weights_)
                 : 0;
  }

  bool any() const { return count_ > 0; }

  // `values` holds the block's results for the channels from `first_channel` on.
  void fill(const Problem<T>& problem, int64_t first_channel, T* values, const Channels& at) const {
    if (!any()) return;
    T cval[kMaxWidth];
    problem.cval.channels.for_each(first_channel, at.count, [&](int64_t c, int64_t offset) {
      cval[c] = static_cast<const T*>(problem.cval.data)[offset];
    });
    const bool copies = problem.subject().stencil.taps == 1;
    auto update = [&](int k, int c, int64_t offset) {
      T& value = values[points_[k] * at.step + offset];
      value = copies ? cval[c] : value + weights_[points_[k]] * cval[c];
    };
    if (at.adjacent) {
      for (int k = 0; k < count_; ++k) {
        for (int c = 0; c < at.count; ++c) update(k, c, c);
      }
    } else {
      for (int c = 0; c < at.count; ++c) {
        for (int k = 0; k < count_; ++k) update(k, c, at.offsets[c]);
      }
    }
  }

 private:
  int32_t points_[kPitch];
  T weights_[kPitch];
  int count_;
};

}  // namespace jaxinterp
