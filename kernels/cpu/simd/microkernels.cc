// Compiled once for each instruction set and working dtype. JAXINTERP_ISA and JAXINTERP_REAL name
// them, and JAXINTERP_TABLE names the result.
#include "microkernels.h"

#include "simd/across_channels.h"
#include "simd/across_points.h"
#include "simd/addresses.h"
#include "simd/boundary.h"
#include "simd/copy.h"
#include "simd/fetch.h"
#include "simd/filter.h"
#include "simd/ramps.h"
#include "simd/weights.h"
#include "simd/windows.h"

namespace jaxinterp::JAXINTERP_ISA {

using T = JAXINTERP_REAL;

extern const Microkernels<T> JAXINTERP_TABLE;
const Microkernels<T> JAXINTERP_TABLE = {kLanes<T>,
                                         locate<T>,
                                         fold_range,
                                         find_ranges,
                                         address<T>,
                                         list_fresh<T>,
                                         weigh<T>,
                                         slopes<T>,
                                         add_cval<T>,
                                         fetch<T>,
                                         gather_points<T>,
                                         dot_points<T>,
                                         scatter_points<T>,
                                         find_windows<T>,
                                         gather_windows<T>,
                                         contract_windows<T>,
                                         scatter_windows<T>,
                                         gather_rows<T>,
                                         dot_rows<T>,
                                         scatter_rows<T>,
                                         sum_channels<T>,
                                         sum_points<T>,
                                         accumulate<T>,
                                         follow_ramp<T>,
                                         ramp_gradient<T>,
                                         copy<T>,
                                         filter_rows<T>,
                                         convolve_rows<T>,
                                         fence};

}  // namespace jaxinterp::JAXINTERP_ISA
