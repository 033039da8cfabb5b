#include "runtime/scratch.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <mutex>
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

// Recently freed blocks. A loop asks for the same sizes each time round, and having the system
// fault in and zero them again would take up to a third of a call.
class Spares {
 public:
  void* take(size_t bytes) {
    std::lock_guard lock(mutex_);
    for (int i = count_ - 1; i >= 0; --i) {
      if (blocks_[i].bytes == bytes) return remove(i).data;
    }
    return nullptr;
  }

  void give(void* data, size_t bytes) {
    if (bytes > kMaxBytes) return operator delete(data, alignment(bytes));
    std::lock_guard lock(mutex_);
    while (count_ == kMaxBlocks || bytes_ + bytes > kMaxBytes) {
      const Block oldest = remove(0);
      operator delete(oldest.data, alignment(oldest.bytes));
    }
    blocks_[count_++] = {data, bytes};
    bytes_ += bytes;
  }

 private:
  static constexpr size_t kMaxBytes = 64 << 20;
  static constexpr int kMaxBlocks = 256;
  struct Block {
    void* data;
    size_t bytes;
  };

  Block remove(int index) {
    const Block block = blocks_[index];
    std::copy(blocks_ + index + 1, blocks_ + count_--, blocks_ + index);
    bytes_ -= block.bytes;
    return block;
  }

  std::mutex mutex_;
  Block blocks_[kMaxBlocks];
  int count_ = 0;
  size_t bytes_ = 0;
};

Spares& spares() {
  static auto* spares = new Spares;  // never destroyed: a call may be running at exit
  return *spares;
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
  void* data = spares().take(bytes);
  if (!data) {
    data = operator new(bytes, alignment(bytes));
    advise_huge_pages(data, bytes);
  }
  const int64_t now = held += bytes;
  for (int64_t seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) {
  }
  return data;
}

void free_scratch(void* data, size_t bytes) {
  bytes = rounded(bytes);
  held -= bytes;
  spares().give(data, bytes);
}

}  // namespace jaxinterp
