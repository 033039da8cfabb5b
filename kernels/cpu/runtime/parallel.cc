#include "runtime/parallel.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace jaxinterp {

// On the heap, because a worker may start after the loop has returned.
struct Tasks::Shared {
  int64_t count;
  int64_t threads;
  const std::function<void(Tasks&)>* share;
  std::atomic<int64_t> next{0};
  std::atomic<int> active{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error;
  std::mutex mutex;
  std::condition_variable idle;
};

namespace {

// Falling asleep and waking takes about this long, so a shorter wait is better spent spinning.
constexpr std::chrono::microseconds kSpin{100};

template <typename F>
bool spin_until(F done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  while (std::chrono::steady_clock::now() < deadline) {
    if (done()) return true;
  }
  return false;
}

void fail(Tasks::Shared& shared) {
  if (!shared.failed.exchange(true)) shared.error = std::current_exception();
  shared.next = shared.count;
}

void work(Tasks::Shared& shared) {
  ++shared.active;
  try {
    if (Tasks tasks(shared); tasks.advance()) (*shared.share)(tasks);
  } catch (...) {
    fail(shared);
  }
  if (--shared.active == 0) {
    std::lock_guard lock(shared.mutex);
    shared.idle.notify_all();
  }
}

}  // namespace

int64_t Tasks::spread() const {
  const int64_t each = shared_.count / shared_.threads;
  if (current_ >= each * shared_.threads) return current_;
  return current_ % shared_.threads * each + current_ / shared_.threads;
}

bool Tasks::advance() { return (current_ = shared_.next++) < shared_.count; }

void Tasks::await(const std::atomic<int32_t>& turn, int32_t mine) const {
  while (!spin_until([&] { return turn.load(std::memory_order_acquire) == mine; })) {
    if (shared_.failed) throw std::runtime_error("another thread failed");
    std::this_thread::yield();
  }
}

void parallel(const Pool& pool, int64_t count, const std::function<void(Tasks&)>& share) {
  const auto shared = std::make_shared<Tasks::Shared>();
  shared->count = count;
  shared->threads = std::max<int64_t>(std::min<int64_t>(pool.threads, count), 1);
  shared->share = &share;
  try {
    for (int i = 1; i < shared->threads; ++i) pool.schedule([shared] { work(*shared); });
  } catch (...) {
    fail(*shared);
  }
  work(*shared);
  auto idle = [&] { return shared->active == 0; };
  if (!spin_until(idle)) {
    std::unique_lock lock(shared->mutex);
    shared->idle.wait(lock, idle);
  }
  if (shared->error) std::rethrow_exception(shared->error);
}

}  // namespace jaxinterp
