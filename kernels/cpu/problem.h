// One call of gather, scatter or contract, over plain pointers. jaxinterp/_form.py defines them.
//
// Every operand is walked by three nests of loops. Along `channels` the taps stay the same, along
// `points` the grids do, and along `batch` nothing need. A stride of 0 shares an input and sums a
// result.
#pragma once

#include <cstdint>
#include <vector>

#include "drivers/ranges.h"
#include "microkernels.h"
#include "runtime/parallel.h"
#include "walk.h"

namespace jaxinterp {

inline int size_of(Dtype dtype) {
  constexpr int kBytes[] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8};
  return kBytes[int(dtype)];
}

template <typename T>
constexpr Dtype kDtypeOf = sizeof(T) == 4 ? Dtype::kF32 : Dtype::kF64;

struct Operand {
  void* data = nullptr;
  Dtype dtype = Dtype::kF32;
  Walk batch, points, channels;

  template <typename T>
  T* item(int64_t index) const {
    return static_cast<T*>(data) + batch.at(index);
  }
};

template <typename T>
struct Factor {
  Stencil<T> stencil;
  Operand grid;
  Window window;  // the whole grid
  Operand coords[kMaxDims];
  Operand direction;
  int64_t term_stride = 0;

  int taps() const {
    int total = 1;
    for (int d = 0; d < stencil.dims; ++d) total *= stencil.taps;
    return total;
  }
  int64_t cells() const { return cells_in(window).count(); }

  // The cells of a part of the grid, from its first.
  Walk cells_in(const Window& part) const {
    Walk walk;
    for (int d = 0; d < stencil.dims; ++d) walk.append(part.size[d], window.stride[d]);
    return walk;
  }
  int64_t last_cell() const { return grid.points.last() + cells_in(window).last(); }
  bool offsets_fit_int32() const { return last_cell() < INT32_MAX; }
};

enum class Kind { kGather, kScatter, kContract };

template <typename T>
struct Problem {
  Kind kind;
  Operand values;
  Operand cval;  // what a gather reads outside, along the channels alone; zero if it has no data
  std::vector<Factor<T>> factors;  // the unknown grid or direction is the first one's
  const Leaves<T>* leaves;
  const Pool* pool;

  const Factor<T>& subject() const { return factors.front(); }
  int64_t batch() const { return values.batch.count(); }
  int64_t points() const { return values.points.count(); }
  int64_t channels() const { return values.channels.count(); }

  // The same problem with the batch as further points, each of which has a grid of its own.
  Problem flattened() const {
    Problem flat = *this;
    auto flatten = [](Operand& operand) {
      operand.batch.append(operand.points);
      operand.points = operand.batch;
      operand.batch = Walk();
    };
    flatten(flat.values);
    for (Factor<T>& factor : flat.factors) {
      flatten(factor.grid), flatten(factor.direction);
      for (Operand& coords : factor.coords) flatten(coords);
    }
    return flat;
  }
};

// With fewer points than this for each grid, setting up a block costs more than running it.
constexpr int64_t kFewPoints = 64;
// A result this large will have left the cache before anything reads it.
constexpr int64_t kStreamBytes = 32 << 20;

template <typename T>
void sample(const Problem<T>& problem);  // gather and contract
template <typename T>
void scatter(const Problem<T>& problem);

}  // namespace jaxinterp
