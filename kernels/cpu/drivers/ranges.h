// A parallel loop over equal pieces of work that do not depend on each other.
#pragma once

#include <algorithm>
#include <cstdint>

#include "drivers/tuning.h"
#include "microkernels.h"
#include "runtime/parallel.h"
#include "walk.h"

namespace jaxinterp {

// How many tasks to cut this much work into.
inline int64_t tasks_for(const Pool& pool, int64_t work) {
  if (pool.threads <= 1 || work < 2 * kWorkPerThread) return 1;
  return std::min(work / kMinWorkPerTask, kTasksPerThread * pool.threads);
}

// Calls `run(state, unit, first, count)` on ranges that cover `units` of `length` elements, each of
// which costs `work`. A task is several short units, or whole blocks of a long one, or multiples of
// `least`.
template <typename Make, typename Run>
void for_ranges(const Pool& pool, int64_t units, int64_t length, double work, Make make_state,
                Run run, int64_t least = kGroup) {
  const int64_t total = units * length * work;
  const int64_t elements = ceil_div(units * length, tasks_for(pool, total));
  const int64_t pieces = ceil_div(length, elements), even = ceil_div(length, pieces);
  const int64_t unit = even > kBlock ? kBlock : least, piece = ceil_div(even, unit) * unit;
  const int64_t ranges = ceil_div(length, piece),
                together = std::max<int64_t>(elements / length, 1);
  parallel(pool, ceil_div(units, together) * ranges, total, make_state,
           [&](auto& state, int64_t task) {
             const int64_t lowest = task / ranges * together, first = task % ranges * piece;
             for (int64_t u = lowest; u < std::min(lowest + together, units); ++u) {
               run(state, u, first, std::min(piece, length - first));
             }
           });
}

template <typename Run>
void for_ranges(const Pool& pool, int64_t units, int64_t length, double work, Run run) {
  for_ranges(
      pool, units, length, work, [] { return 0; },
      [&](int, int64_t unit, int64_t first, int64_t count) { run(unit, first, count); });
}

}  // namespace jaxinterp
