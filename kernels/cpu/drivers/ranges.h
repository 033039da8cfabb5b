// Dividing equal units of work into tasks, by shape alone.
#pragma once

#include <algorithm>
#include <cstdint>

#include "microkernels.h"
#include "walk.h"

namespace jaxinterp {

// Below this many taps times channels, waking a worker costs more than the work.
constexpr int64_t kMinWorkPerTask = 1 << 17;

// `units` rows of `length` elements that cost `work` each. A task is several short rows or a part
// of a long one.
class Split {
 public:
  Split(int64_t units, int64_t length, int64_t work) : units_(units), length_(length) {
    const int64_t elements =
        std::max(ceil_div(kMinWorkPerTask, work), ceil_div(units * length, kEnoughTasks));
    parts_ = std::max<int64_t>(length / elements, 1);
    part_ = ceil_div(ceil_div(length, parts_), kBlock) * kBlock;
    parts_ = ceil_div(length, part_);
    units_per_task_ = ceil_div(elements, length);
  }

  int64_t tasks() const { return ceil_div(units_, units_per_task_) * parts_; }

  // Calls `visit(unit, first, count)` for each row of the task.
  template <typename F>
  void run(int64_t task, F visit) const {
    const int64_t unit = task / parts_ * units_per_task_, first = task % parts_ * part_;
    for (int64_t u = unit; u < std::min(unit + units_per_task_, units_); ++u) {
      visit(u, first, std::min(part_, length_ - first));
    }
  }

 private:
  static constexpr int64_t kEnoughTasks = 256;  // to balance 64 cores
  int64_t units_, length_, parts_, part_, units_per_task_;
};

}  // namespace jaxinterp
