#include "runtime/scratch.h"

#include <sys/mman.h>

#include <atomic>
#include <new>

namespace jaxinterp {
namespace {

constexpr size_t kHugePage = 2 << 20;

std::atomic<int64_t> held{0}, peak{0};

size_t rounded(size_t bytes) {
  return bytes < kHugePage ? bytes : (bytes + kHugePage - 1) / kHugePage * kHugePage;
}

std::align_val_t alignment(size_t bytes) {
  return std::align_val_t(bytes < kHugePage ? 64 : kHugePage);
}

}  // namespace

void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#if defined(MADV_HUGEPAGE)
  if (bytes < kHugePage) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(data) % kHugePage;
  madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / kHugePage * kHugePage,
          MADV_HUGEPAGE);
#endif
}

int64_t take_peak_scratch() { return peak.exchange(held); }

void* allocate_scratch(size_t bytes) {
  bytes = rounded(bytes);
  void* data = operator new(bytes, alignment(bytes));
  advise_huge_pages(data, bytes);
  const int64_t now = held += bytes;
  for (int64_t seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) {
  }
  return data;
}

void free_scratch(void* data, size_t bytes) {
  bytes = rounded(bytes);
  held -= bytes;
  operator delete(data, alignment(bytes));
}

}  // namespace jaxinterp
