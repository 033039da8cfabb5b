// Compiled once for each instruction set, which JAXINTERP_ISA names.
#include "microkernels.h"

#include "simd/across_channels.h"
#include "simd/across_points.h"
#include "simd/boundary.h"
#include "simd/footprint.h"
#include "simd/prefetch.h"
#include "simd/rows.h"

#define JAXINTERP_QUOTE(name) #name
#define JAXINTERP_NAME(name) JAXINTERP_QUOTE(name)

namespace jaxinterp::JAXINTERP_ISA {

template <typename T>
constexpr Leaves<T> kLeaves = {kLanes<T>,
                               locate<T>,
                               fold_range,
                               prefetch_taps<T>,
                               gather_points<T>,
                               contract_points<T>,
                               find_outside<T>,
                               tabulate<T>,
                               gather_rows<T>,
                               contract_rows<T>,
                               scatter_rows<T>,
                               sum_rows<T>,
                               load_rows<T>,
                               store_rows<T>,
                               find_tiles<T>,
                               filter_rows<T>,
                               fence};

extern const InstructionSet kInstructionSet;
const InstructionSet kInstructionSet = {JAXINTERP_NAME(JAXINTERP_ISA), kLeaves<float>,
                                        kLeaves<double>};

}  // namespace jaxinterp::JAXINTERP_ISA
