// The spline filter along one axis. jaxinterp/_core/spline_filter.py defines it.
#pragma once

#include <cstdint>
#include <vector>

#include "microkernels.h"
#include "runtime/parallel.h"

namespace jaxinterp {

struct Filter {
  int64_t outer, inner;  // the array is [outer, extent.size, inner]
  Extent extent;         // periodic
  int64_t reach;
  bool scale_ends;  // doubles the end nodes before, and halves them after
  std::vector<double> poles;
  std::vector<double> response;  // to an impulse, from -reach to reach
};

template <typename T>
void filter(const Filter& filter, T* samples, T* result, const Microkernels<T>& kernels,
            const Pool& pool);

}  // namespace jaxinterp
