// The spline filter along one axis. jaxinterp/_spline_filter.py defines it.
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
};

template <typename T>
void filter(const Filter& filter, const T* samples, T* result, const Leaves<T>& leaves,
            const Pool& pool);

}  // namespace jaxinterp
