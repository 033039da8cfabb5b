// A call as it arrives from Python: buffers and a list of numbers. Checks it and runs it.
#pragma once

#include <cstdint>
#include <vector>

#include "microkernels.h"
#include "runtime/parallel.h"

namespace jaxinterp {

struct Buffer {
  void* data;
  Dtype dtype;
  int64_t elements;
};

struct Call {
  std::vector<Buffer> buffers;  // the inputs, then the result
  const int64_t* plan;          // jaxinterp/_native.py writes it, in the order call.cc reads it
  size_t plan_size;
  const double* constants;
  size_t constants_size;
  const InstructionSet* instruction_set;
  const Pool* pool;
};

// Both throw std::invalid_argument if the plan reaches outside a buffer or makes no sense.
void solve_form(const Call& call);
void solve_filter(const Call& call);

}  // namespace jaxinterp
