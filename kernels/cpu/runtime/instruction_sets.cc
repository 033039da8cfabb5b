#include "runtime/instruction_sets.h"

namespace jaxinterp {

#define JAXINTERP_INSTRUCTION_SET(name)                              \
  namespace name {                                                   \
  extern const Microkernels<float> k_float;                          \
  extern const Microkernels<double> k_double;                        \
  const InstructionSet kInstructionSet = {#name, k_float, k_double}; \
  }

JAXINTERP_INSTRUCTION_SET(baseline)
#if defined(JAXINTERP_X86)
JAXINTERP_INSTRUCTION_SET(avx2)
JAXINTERP_INSTRUCTION_SET(avx512)
#endif

const std::vector<const InstructionSet*>& supported_instruction_sets() {
  static const auto sets = [] {
    std::vector<const InstructionSet*> sets = {&baseline::kInstructionSet};
#if defined(JAXINTERP_X86)
    // Every processor with these three has F16C too.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
      return sets;
    sets.push_back(&avx2::kInstructionSet);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
      sets.push_back(&avx512::kInstructionSet);
    }
#endif
    return sets;
  }();
  return sets;
}

}  // namespace jaxinterp
