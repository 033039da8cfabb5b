// A parallel loop on someone else's thread pool.
//
// The caller is itself a thread of that pool, and the pool may be busy, so it never waits for a
// worker to start: it claims tasks too, and waits only for workers that have claimed one.
#pragma once

#include <cstdint>
#include <functional>

namespace jaxinterp {

// Seconds spent in tasks, and in the longest task of each loop.
struct Meter {
  double tasks = 0, longest = 0;
};

struct Pool {
  int threads = 1;
  std::function<void(std::function<void()>)> schedule;
  Meter* meter = nullptr;  // if set, the caller runs every task itself and times it
};

// Claims a task that no thread has had, or returns -1.
using NextTask = std::function<int64_t()>;

void run_threads(const Pool& pool, int64_t count, int64_t work,
                 const std::function<void(int64_t first, const NextTask&)>& thread);

// Runs `count` tasks that take about `work` cycles in all. Each thread that gets one calls
// `make_state()` once, and then `run(state, task)` for each. Rethrows the first exception.
template <typename Make, typename Run>
void parallel(const Pool& pool, int64_t count, int64_t work, Make make_state, Run run) {
  run_threads(pool, count, work, [&](int64_t task, const NextTask& next) {
    auto state = make_state();
    for (; task >= 0; task = next()) run(state, task);
  });
}

template <typename Run>
void parallel(const Pool& pool, int64_t count, int64_t work, Run run) {
  parallel(pool, count, work, [] { return 0; }, [&](int, int64_t task) { run(task); });
}

}  // namespace jaxinterp
