// The boundary between the drivers and the vector code. docs/architecture.md has the design.
//
// Drivers (drivers/) plan, sort and thread, and are compiled once. They hand blocks of points to
// microkernels (simd/), which are compiled once per instruction set. Microkernels use only the
// plain structs below and nothing inline from std::, because the linker is free to keep an AVX copy
// of a shared inline function and give it to baseline code.
//
// A block passes through short loops that leave their results in the L1 cache: locate, then address
// and weigh, then gather, dot or scatter. The last three come in two kinds:
//   across points    one vector holds a channel of several points. For few channels.
//   across channels  one vector holds part of a row: the channels of one point or node. For many.
// Both kinds add the same terms in the same order, so a value does not depend on which one ran.
#pragma once

#include <cstdint>

#include "drivers/tuning.h"

namespace jaxinterp {

constexpr int kMaxDims = 6;
constexpr int kMaxTaps = 6;         // along one axis: a quintic spline
constexpr int kMaxFootprint = 256;  // taps over all axes
constexpr int kMaxTerms = 32;       // a 3-D quintic has at most 27 derivatives of one total order
constexpr int kMaxWindowDims = 4;
constexpr int kMaxLanes = 16;
constexpr int kMaxWidth = 256;  // channels in a row
constexpr int kMaxNarrow = 4;   // adjacent channels that one access takes across points

// Points that share a 64-bit mask. A slab's task looks at all of them or none.
constexpr int kGroup = 64;
// The most points in a block. Its arrays are read and written up to a multiple of kMaxLanes.
constexpr int kBlock = 8 * kGroup;

// Between the planes of a block's tables, if no factor has more than 8 taps. Those of others are
// shorter. It is an odd number of cache lines, so that the planes fall in different cache sets.
constexpr int kPitch = kBlock + kMaxLanes;

// Coordinates are clamped to ±kFar, and twice an axis fits below it, so int32 holds any index.
constexpr int32_t kFar = 1 << 30;
// The first tap of an undefined point: one that is NaN, or infinite on a periodic axis.
constexpr int32_t kUndefined = INT32_MIN;

enum class Boundary { kConstant, kNearest, kWrap, kMirror, kReflect, kExtrapolate };

enum class Dtype { kF32, kF64, kF16, kBF16, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64 };
constexpr int kDtypeBytes[] = {4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8};
template <typename T>
constexpr Dtype kDtypeOf = sizeof(T) == 4 ? Dtype::kF32 : Dtype::kF64;

// One spatial axis. Coordinate 0 lies at index `origin`.
struct Extent {
  int32_t size;
  int32_t origin;
  int32_t period;  // 0 if the boundary is not periodic
  Boundary boundary;
  bool wraps = false;  // whether a coordinate is first wrapped into [0, size - 1], as SciPy does
};

template <typename T>
struct Stencil {
  int dims;
  int taps;       // along one axis
  int footprint;  // taps over all axes, numbered with the last axis running fastest
  int terms;
  bool linear;    // the weights are 1 - t and t
  bool directed;  // whether the terms are weighted by a direction
  bool weighted;  // whether each point has a weight
  bool exact;     // the result is an integer, so an undefined point gives `cval` and not NaN
  Extent extents[kMaxDims];
  int8_t derivatives[kMaxTerms][kMaxDims];
  T weights[kMaxTaps][kMaxTaps][kMaxTaps];  // [derivative][tap][power of the fraction]
};

// A block of located points. The lanes past `count` repeat one of them.
template <typename T>
struct alignas(64) Locations {
  int32_t start[kMaxDims][kBlock];  // the first tap; in [0, period) on a periodic axis
  T fraction[kMaxDims][kBlock];
  const T* direction[kMaxTerms];
  const T* weight;
  const int32_t* base;  // bytes to each point's own grid, or null if they share one
  int count;
  int pitch;  // between the planes of the block's tables, each of which has an entry per point
};

// The part of a grid that a task reads or writes. Taps beyond it count as outside.
struct Region {
  char* data;       // at index `low`
  const char* end;  // of the buffer
  Dtype dtype;
  int32_t low[kMaxDims];
  int32_t size[kMaxDims];
  int64_t stride[kMaxDims];  // in bytes
};

// One strip of a grid, as a block reads it or adds to it.
struct Grid {
  Region region;
  int64_t bytes;  // of the strip, which decide the cache that can hold it
  // Across points: how many adjacent channels make a plane, and the bytes to each plane.
  int together;
  int64_t shifts[kPlanesAtOnce];
};

// Where a block's taps lie. A *run* is the taps of a point that one access takes: all of those
// along the last axis if they are neighbours in memory, or else a single one.
struct alignas(64) Footprints {
  // For broken points: how many nodes each tap of a run lies from its address, or kUndefined.
  int32_t along[kMaxTaps][kBlock];
  uint64_t reached[kBlock / kGroup];  // a bit for each point with a tap inside
  uint64_t broken[kBlock / kGroup];   // and for each whose runs must be taken tap by tap
  uintptr_t* addresses;               // a plane for each run
  char* spare;                        // kSpareBytes that runs outside point to. Zeros, if read
  int span;                           // taps in a run
  int runs;
  bool edges;              // whether any run is outside or broken
  uint16_t fresh[kBlock];  // the points whose taps the microkernels ask the cache for
  int fresh_count;
};
constexpr int kSpareBytes = kMaxWidth * sizeof(double);

// The same for linear interpolation, by one offset for each point: see simd/windows.h.
struct alignas(64) Windows {
  int32_t offset[kBlock];  // in bytes
  // Along an axis with an edge: which node of the window each tap is, or negative for neither.
  int32_t side[kMaxWindowDims][2][kBlock];
  uint8_t edge_axes[kBlock / 2];  // a bit for each such axis, for each vector of points
  uint64_t reached[kBlock / kGroup];
  bool edges;
};

// Channel c of point i is element `i * step + c * channel_step`.
struct View {
  void* data;
  Dtype dtype;
  int64_t step;
  int64_t channel_step;
  bool padded = false;  // a whole `step` of each row may be read and written
};

// Adjacent channels that are read across points, and how far they lie from the addresses.
struct Plane {
  int channels;
  int64_t shift;  // in bytes
};

// Component d of a point is `origin + step * index`, with d as the channel of the first two. If
// `divisor` is not negative, it is divided by the same of that channel.
struct Ramp {
  View origin, step, index;
  int divisor;
};
// Following a ramp fills a plane for each component, and then these two.
constexpr int kIndexPlane = kMaxDims, kDivisorPlane = kMaxDims + 1;
constexpr int kRampPitch = kBlock + 2 * kMaxLanes;

// What to do with a result and what is already in its place.
enum class Combine { kSet, kStream, kMultiply, kAdd };

// The lowest and highest of some indices. With none, low > high.
struct Range {
  int32_t low, high;
};

template <typename T>
struct Microkernels {
  int lanes;

  // Coordinates (kF32, kF64 or kI32) to first taps and fractions. If `nodes` are given, they are
  // the first taps, and the coordinates the fractions.
  void (*locate)(const void* coordinates, Dtype dtype, const int32_t* nodes, int count,
                 const Extent& extent, int taps, int32_t* start, T* fraction);
  // The nodes that `count` indices from `first` on stand for, on a periodic axis.
  void (*fold)(const Extent& extent, int32_t first, int count, int32_t* nodes);
  // The lowest and highest node that each point touches along one axis, or -1, and each group of
  // points.
  void (*find_ranges)(const Extent& extent, int taps, const int32_t* start, int count, int32_t* low,
                      int32_t* high, Range* groups);

  // Fills in the footprints, for runs of `span` taps. An access that starts within `margin` bytes
  // of the buffer's end might overrun it, so its point is broken.
  void (*address)(const Stencil<T>&, const Locations<T>&, const Region&, int span, int64_t margin,
                  Footprints&);
  void (*list_fresh)(const Locations<T>&, bool in_memory, Footprints&);
  // A plane of weights for each tap, summed along the direction if there is one.
  void (*weigh)(const Stencil<T>&, const Locations<T>&, T* weights);
  // Sets each term's plane of `slopes` to its weighted sum of the planes of `dots`, or adds that.
  void (*slopes)(const Stencil<T>&, const Locations<T>&, const Footprints&, const T* dots, bool add,
                 T* slopes);
  // Adds `cval`, times the weight of the taps outside, to values that read those as zeros.
  void (*add_cval)(const Stencil<T>&, const Locations<T>&, const T* cval, int channels,
                   const View& values);

  // Across points. `fetch` leaves channel c of each tap in plane `tap * channels + c` of `nodes`.
  // It reads up to three words past a run, and `nodes` has room for that too.
  void (*fetch)(const Locations<T>&, const Footprints&, const Region&, int64_t stride, Plane,
                void* scratch, T* nodes);
  void (*gather_points)(const Stencil<T>&, const Locations<T>&, const T* weights, const T* nodes,
                        int channels, const View& values, Combine);
  void (*dot_points)(const Stencil<T>&, const Locations<T>&, const T* nodes, int channels,
                     const View& values, bool add, T* dots);
  // With `shuffle`, the points are added in a fixed order that keeps neighbours apart.
  void (*scatter_points)(const Locations<T>&, const Footprints&, const T* weights, Plane,
                         const View& values, bool shuffle, T* scratch);

  // Across points, in windows, if `find_windows` can place every point and overruns nothing. The
  // weights may be null if nothing scales them. Only a gather reads any dtype but T: uint8.
  bool (*find_windows)(const Stencil<T>&, const Locations<T>&, const Region&, int64_t margin,
                       Windows&);
  void (*gather_windows)(const Stencil<T>&, const Locations<T>&, const Windows&, const Grid&,
                         const T* weights, int channels, const View& values, Combine);
  void (*contract_windows)(const Stencil<T>&, const Locations<T>&, const Windows&, const Grid&,
                           int channels, const View& values, bool add, T* slopes);
  void (*scatter_windows)(const Stencil<T>&, const Locations<T>&, const Windows&, const Grid&,
                          const T* weights, int channels, const View& values, bool shuffle,
                          T* scratch);

  // Across channels, with runs of one tap.
  void (*gather_rows)(const Stencil<T>&, const Locations<T>&, const Footprints&, const Region&,
                      const T* weights, int channels, const View& values, Combine);
  void (*dot_rows)(const Locations<T>&, const Footprints&, const Region&, int channels,
                   const View& values, T* dots);
  // Point i's row is number `rows[i]`, if that is given. `width` channels of a node may be written.
  // The next block's rows are `ahead` points further on.
  void (*scatter_rows)(const Locations<T>&, const Footprints&, const T* weights, int channels,
                       int width, const View& values, const uint16_t* rows, bool shuffle,
                       int64_t ahead);

  void (*sum_channels)(const View& values, int count, int channels, bool add, T* sums);
  // Adds up each `length` points of a block's buffer.
  void (*sum_points)(const View& values, int sums, int length, int channels, bool add,
                     const View& to);
  void (*accumulate)(const T* terms, int64_t count, const T* before, T* sums);
  void (*follow_ramp)(const Ramp&, int first_axis, int end_axis, int count, T* planes);
  // Turns a plane of slopes for each axis into planes of the gradient in origin and then in step.
  void (*ramp_gradient)(const T* planes, int dims, bool projective, int count, const View& slopes);
  // Between any two layouts, of which one has the working dtype. Integers round half away from zero
  // and saturate. `stream` bypasses the cache.
  void (*copy)(const View& from, const View& to, int64_t count, int channels, bool stream);

  // One pole of the spline filter, forward and back along the rows, in place. Tells whether all
  // results are finite.
  bool (*filter_rows)(T* rows, int64_t count, int width, T pole);
  // Row i of the result is the sum of `response[k]` times row i + k.
  void (*convolve_rows)(T* rows, int64_t count, int width, const T* response, int length);

  // Orders this thread's streamed stores before its later ones.
  void (*fence)();
};

struct InstructionSet {
  const char* name;
  const Microkernels<float>& f32;
  const Microkernels<double>& f64;
};

}  // namespace jaxinterp
