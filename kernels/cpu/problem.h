// One call of gather, scatter or contract, over plain pointers. jaxinterp/_core/form.py defines
// them.
//
// Every operand is walked by three nests of loops. Along `channels` the taps stay the same, along
// `points` the grids do, and along `batch` nothing need. A stride of 0 shares an input and sums a
// result.
#pragma once

#include <cstdint>
#include <vector>

#include "microkernels.h"
#include "runtime/parallel.h"
#include "walk.h"

namespace jaxinterp {

inline int size_of(Dtype dtype) { return kDtypeBytes[int(dtype)]; }

struct Operand {
  char* data = nullptr;
  const char* end = nullptr;  // of its buffer
  Dtype dtype = Dtype::kF32;
  Walk batch, points, channels;

  char* at(int64_t item, int64_t offset = 0) const {
    return data + (batch.at(item) + offset) * size_of(dtype);
  }
};

template <typename T>
struct Factor {
  Factor() {}  // leaves the large arrays unset

  Stencil<T> stencil;
  Operand grid;
  int64_t strides[kMaxDims];  // of the grid's spatial axes
  std::vector<Operand>
      coords;                  // for each axis. With a ramp they are added to it, and may be absent
  std::vector<Operand> nodes;  // for each axis, if the points are located already
  Operand direction;
  int64_t term_stride = 0;
  Operand weights;
  std::vector<Operand> ramp;  // its origin, step and index, if there is one
  int64_t entry_strides[3] = {};
  bool projective = false;
  bool moves_ramp = false;  // whether the unknown direction is the gradient in origin and step

  int direction_size() const {
    return moves_ramp ? 2 * (stencil.dims + projective) : stencil.terms;
  }

  // One item's grid, from this channel on.
  Region whole(int64_t item, int64_t channel) const {
    Region region = {grid.at(item, grid.channels.at(channel)), grid.end, grid.dtype, {}, {}, {}};
    for (int d = 0; d < stencil.dims; ++d) {
      region.size[d] = stencil.extents[d].size;
      region.stride[d] = strides[d] * size_of(grid.dtype);
    }
    return region;
  }

  // The nodes of a part of the grid, from its first.
  Walk nodes_in(const Region& part) const {
    Walk walk;
    for (int d = 0; d < stencil.dims; ++d) walk.append(part.size[d], strides[d]);
    return walk;
  }

  int64_t node_count() const {
    int64_t count = 1;
    for (int d = 0; d < stencil.dims; ++d) count *= stencil.extents[d].size;
    return count;
  }
};

enum class Kind { kGather, kScatter, kContract };

template <typename T>
struct Problem {
  Kind kind;
  Operand values;
  Operand cval;  // what a gather reads outside, along the channels alone; zero if it has no data
  std::vector<Factor<T>> factors;  // the unknown grid or direction is the first one's
  bool adds = false;               // the factors' lookups, in place of multiplying them
  // How many consecutive points make one result. The result's own `points` leave those loops out.
  int64_t summed = 1;
  const InstructionSet* instruction_set;
  const Microkernels<T>* kernels;
  const Pool* pool;

  const Factor<T>& primary() const { return factors.front(); }
  int64_t batch() const { return values.batch.count(); }
  int64_t points() const { return primary().grid.points.count(); }
  int64_t channels() const { return values.channels.count(); }

  bool sums_channels() const {
    return kind == Kind::kContract || (channels() > 1 && values.channels.last() == 0);
  }

  // Whether a block should take the points of several grids, and 32 bits reach each of those.
  bool has_few_points() const {
    bool few = points() < kFewPoints && batch() > 1;
    for (const Factor<T>& factor : factors) few &= factor.grid.end - factor.grid.data <= INT32_MAX;
    return few;
  }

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
      flatten(factor.grid), flatten(factor.direction), flatten(factor.weights);
      for (auto* operands : {&factor.coords, &factor.nodes, &factor.ramp}) {
        for (Operand& operand : *operands) flatten(operand);
      }
    }
    return flat;
  }
};

template <typename T>
void sample(const Problem<T>& problem);  // gather and contract
// Also evaluates a contract of the same points and values, if one is given, while they are at hand.
template <typename T>
void scatter(const Problem<T>& problem, const Problem<T>* contract);

}  // namespace jaxinterp
