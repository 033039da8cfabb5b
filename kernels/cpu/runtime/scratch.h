// Temporary memory. XLA's scratch allocator gives nothing on a CPU, so it comes from the heap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "drivers/tuning.h"

namespace jaxinterp {

// Asks for huge pages, if the buffer is large: most of the cost of writing a fresh one is faults.
void advise_huge_pages(void* data, size_t bytes);

inline void prefetch_bytes(const void* data, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64) {
    asm volatile("");  // or GCC drops each call of a function that does nothing else
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(data) + at), 0, 2);
  }
}

// The most scratch that was held at once since the last call.
int64_t take_peak_scratch();

void* allocate_scratch(size_t bytes);  // throws std::bad_alloc
void free_scratch(void* data, size_t bytes);

// An uninitialised array, aligned to a cache line.
template <typename T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(int64_t count)
      : data_(static_cast<T*>(allocate_scratch(count * sizeof(T))), Free{count * sizeof(T)}) {}

  T* get() const { return data_.get(); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  T& operator[](int64_t i) const { return get()[i]; }

 private:
  struct Free {
    size_t bytes;
    void operator()(T* data) const { free_scratch(data, bytes); }
  };
  std::unique_ptr<T, Free> data_;
};

// Memory that several threads take in pieces and that is given back all at once.
class Arena {
 public:
  char* allocate(int64_t bytes) {
    std::lock_guard lock(mutex_);
    if (bytes > room_) {
      room_ = std::max(bytes, pieces_.empty() ? 0 : kArenaBytes);
      next_ = pieces_.emplace_back(room_).get();
    }
    const int64_t taken = std::min((bytes + 63) / 64 * 64, room_);
    room_ -= taken;
    return std::exchange(next_, next_ + taken);
  }

 private:
  std::mutex mutex_;
  std::vector<Scratch<char>> pieces_;
  char* next_ = nullptr;
  int64_t room_ = 0;
};

}  // namespace jaxinterp
