// Which builds of the microkernels this processor can run.
#pragma once

#include <vector>

#include "microkernels.h"

namespace jaxinterp {

// From the baseline to the fastest.
const std::vector<const InstructionSet*>& supported_instruction_sets();

}  // namespace jaxinterp
