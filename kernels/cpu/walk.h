// Where the elements of a nest of loops lie in one array.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace jaxinterp {

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

class Walk {
 public:
  Walk() { loops_[0] = {1, 1}; }

  // Adds a loop inside the others, merged with the last where that visits the same elements.
  void append(int64_t size, int64_t stride) {
    count_ *= size;
    if (size == 1) return;
    Loop& inner = loops_[rank_ - 1];
    if (inner.size == 1 || inner.stride == size * stride) {
      inner = {inner.size * size, stride};
    } else if (rank_ < kMaxRank) {
      loops_[rank_++] = {size, stride};
    } else {
      throw std::invalid_argument("more than 16 mapped or point axes that cannot be merged");
    }
  }

  void append(const Walk& inner) {
    for (int k = 0; k < inner.rank_; ++k) append(inner.loops_[k].size, inner.loops_[k].stride);
  }

  int64_t count() const { return count_; }
  int64_t step() const { return loops_[rank_ - 1].stride; }
  int64_t run() const { return loops_[rank_ - 1].size; }
  int64_t last() const { return at(count_ - 1); }
  bool adjacent() const { return rank_ == 1 && step() == 1; }

  int64_t at(int64_t index) const {
    int64_t offset = 0;
    for (int k = rank_ - 1; k > 0 && index > 0; --k) {
      offset += index % loops_[k].size * loops_[k].stride;
      index /= loops_[k].size;
    }
    return offset + index * loops_[0].stride;
  }

  // Whether these elements lie `step()` from one to the next.
  bool even(int64_t first, int64_t count) const {
    return rank_ == 1 || first % run() + count <= run();
  }

  // Calls `visit(done, offset, length)` for each stretch of elements that are `step()` apart.
  template <typename F>
  void for_runs(int64_t first, int64_t count, F visit) const {
    if (rank_ == 1) return visit(int64_t{0}, first * step(), count);
    const Loop inner = loops_[rank_ - 1], outer = loops_[rank_ - 2];
    int64_t skipped = first % inner.size, row = first / inner.size % outer.size;
    int64_t offset = at(first - skipped);
    for (int64_t done = 0;;) {
      const int64_t length = std::min(inner.size - skipped, count - done);
      visit(done, offset + skipped * inner.stride, length);
      if ((done += length) == count) return;
      skipped = 0;
      offset += outer.stride;
      if (++row == outer.size) row = 0, offset = at(first + done);
    }
  }

  // Calls `visit(i, offset)` for each element.
  template <typename F>
  void for_each(int64_t first, int64_t count, F visit) const {
    for_runs(first, count, [&, stride = step()](int64_t done, int64_t offset, int64_t length) {
      for (int64_t i = 0; i < length; ++i) visit(done + i, offset + i * stride);
    });
  }

 private:
  static constexpr int kMaxRank = 16;
  struct Loop {
    int64_t size, stride;
  };
  Loop loops_[kMaxRank];
  int rank_ = 1;
  int64_t count_ = 1;
};

}  // namespace jaxinterp
