#include "runtime/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "drivers/tuning.h"

namespace jaxinterp {
namespace {

using Clock = std::chrono::steady_clock;
using Thread = std::function<void(int64_t, const NextTask&)>;

// On the heap, because a worker may start after the loop has returned.
struct Loop {
  // Each thread starts on consecutive tasks of its own, so that it reads memory in order and faults
  // in other pages than the rest. Then it helps with theirs.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };
  std::vector<Share> shares;
  const Pool* pool;  // like `thread`, valid only while a task is unfinished
  const Thread* thread;
  std::atomic<int> active{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error;
  std::mutex mutex;
  std::condition_variable idle;
};

void work(const std::shared_ptr<Loop>& loop, size_t number) {
  const size_t threads = loop->shares.size();
  size_t exhausted = 0;
  const NextTask next = [&]() -> int64_t {
    for (; exhausted < threads; ++exhausted) {
      Loop::Share& share = loop->shares[(number + exhausted) % threads];
      if (const int64_t task = share.next++; task < share.end) return task;
    }
    return -1;
  };
  ++loop->active;
  try {
    if (const int64_t first = next(); first >= 0) {
      // Each thread wakes up to four more, so that none spends long on it.
      for (size_t other = 4 * number + 1; other < std::min(4 * number + 5, threads); ++other) {
        loop->pool->schedule([loop, other] { work(loop, other); });
      }
      (*loop->thread)(first, next);
    }
  } catch (...) {
    if (!loop->failed.exchange(true)) loop->error = std::current_exception();
    for (Loop::Share& share : loop->shares) share.next = share.end;
  }
  if (--loop->active == 0) {
    std::lock_guard lock(loop->mutex);
    loop->idle.notify_all();
  }
}

void run_alone(int64_t count, const Thread& thread, Meter* meter) {
  int64_t task = 0;
  double longest = 0;
  auto start = meter ? Clock::now() : Clock::time_point();
  thread(0, [&] {
    if (meter) {
      const auto now = Clock::now();
      const double seconds = std::chrono::duration<double>(now - start).count();
      meter->tasks += seconds, longest = std::max(longest, seconds), start = now;
    }
    return ++task < count ? task : -1;
  });
  if (meter) meter->longest += longest;
}

}  // namespace

void run_threads(const Pool& pool, int64_t count, int64_t cycles, const Thread& thread) {
  if (count == 0) return;
  const int64_t threads = std::min({int64_t{pool.threads}, count, cycles / kWorkPerThread});
  if (threads <= 1 || pool.meter) return run_alone(count, thread, pool.meter);

  const auto loop = std::make_shared<Loop>();
  loop->shares = std::vector<Loop::Share>(threads);
  for (int64_t i = 0; i < threads; ++i) {
    loop->shares[i].next = count * i / threads, loop->shares[i].end = count * (i + 1) / threads;
  }
  loop->pool = &pool, loop->thread = &thread;
  work(loop, 0);

  auto idle = [&] { return loop->active == 0; };
  const auto deadline = Clock::now() + std::chrono::microseconds(kSpinMicroseconds);
  while (!idle() && Clock::now() < deadline) {
  }
  if (!idle()) {
    std::unique_lock lock(loop->mutex);
    loop->idle.wait(lock, idle);
  }
  if (loop->error) std::rethrow_exception(loop->error);
}

}  // namespace jaxinterp
