// Which ways the drivers have taken, so that a test can tell that the one it aims at ran.
#pragma once

#include <atomic>
#include <cstdint>

namespace jaxinterp {

enum class Route {
  kAcrossPoints,
  kAcrossChannels,
  kWindows,
  kPacked,
  kFlattened,
  kInPlace,
  kBuffered,
  kParts,
  kGroups,
  kSorted,
  kRounds,
  kPaired,
  kConvolved,
};
constexpr char kRouteNames[] =
    "across points,across channels,windows,packed,flattened,in "
    "place,buffered,parts,groups,sorted,rounds,"
    "paired,convolved";

inline std::atomic<uint32_t> routes_taken{0};

inline void note(Route route) {
  const uint32_t bit = 1u << int(route);
  if (!(routes_taken.load(std::memory_order_relaxed) & bit)) routes_taken |= bit;
}

}  // namespace jaxinterp
