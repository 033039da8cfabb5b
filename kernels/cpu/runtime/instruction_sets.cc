#include "runtime/instruction_sets.h"

namespace jaxinterp {

namespace baseline {
extern const InstructionSet kInstructionSet;
}
namespace avx2 {
extern const InstructionSet kInstructionSet;
}
namespace avx512 {
extern const InstructionSet kInstructionSet;
}

const std::vector<const InstructionSet*>& supported_instruction_sets() {
  static const auto sets = [] {
    std::vector<const InstructionSet*> sets = {&baseline::kInstructionSet};
#if defined(JAXINTERP_X86)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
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
