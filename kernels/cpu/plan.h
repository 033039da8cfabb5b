// A call as it arrives from Python: buffers, and a plan of named fields. Checks it and runs it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "microkernels.h"
#include "runtime/parallel.h"

namespace jaxinterp {

struct Buffer {
  void* data;
  Dtype dtype;
  int64_t elements;
};

// One number for each loop, operand, factor or axis, as its name says.
// jaxinterp/_backends/native/plan.py writes the fields, and describes them.
struct Field {
  std::string_view name;
  const int64_t* numbers;
  size_t count;
};

struct Call {
  std::vector<Buffer> buffers;  // the inputs, then the results
  size_t results;
  std::vector<Field> fields;
  const double* coefficients;  // of the weights' polynomials, or the filter's poles and response
  size_t coefficient_count;
  const InstructionSet* instruction_set;
  const Pool* pool;
};

// Both throw std::invalid_argument if the plan reaches outside a buffer or makes no sense.
void evaluate_form(Call call);
void evaluate_filter(Call call);

}  // namespace jaxinterp
