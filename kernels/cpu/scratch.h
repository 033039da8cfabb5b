// Temporary memory. XLA's scratch allocator gives nothing on a CPU, so it comes from the heap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace jaxinterp {

// Asks for huge pages, if the buffer is large: most of the cost of writing a fresh one is faults.
void advise_huge_pages(void* data, size_t bytes);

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

}  // namespace jaxinterp
