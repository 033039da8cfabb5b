// A parallel loop on someone else's thread pool.
//
// The caller is itself a thread of that pool, and the pool may be busy, so it never waits for a
// worker to start: it claims tasks too, and waits only for workers that have claimed one.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace jaxinterp {

struct Pool {
  int threads = 1;
  std::function<void(std::function<void()>)> schedule;
};

// One thread's share of a loop: `do run(tasks.current()); while (tasks.advance());`.
// Tasks are claimed in order, so a task may wait for an earlier one.
class Tasks {
 public:
  struct Shared;
  explicit Tasks(Shared& shared) : shared_(shared) {}

  int64_t current() const { return current_; }
  // The current task under a renumbering that keeps threads far apart, so that they do not
  // fault in the same fresh page.
  int64_t spread() const;
  bool advance();
  // Waits until `turn` equals `mine`. Throws if another thread has failed.
  void await(const std::atomic<int32_t>& turn, int32_t mine) const;

 private:
  Shared& shared_;
  int64_t current_ = 0;
};

// Runs `share` on each thread that claims one of `count` tasks. Rethrows the first exception.
void parallel(const Pool& pool, int64_t count, const std::function<void(Tasks&)>& share);

}  // namespace jaxinterp
