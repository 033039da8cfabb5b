// The boundary between the drivers and the vector code.
//
// Drivers (sample.cc, scatter.cc, filter.cc) plan, sort and thread, and are compiled once. They
// hand blocks of points to leaves (simd/), which are compiled once per instruction set. Leaves use
// only the plain structs below and nothing inline from std::, because the linker is free to keep
// an AVX copy of a shared inline function and give it to baseline code.
//
// A leaf works in one of two ways:
//   across points    one vector holds a channel of several points. For few channels.
//   across channels  one vector holds several channels of a point: a "row". For many.
#pragma once

#include <cstdint>

namespace jaxinterp {

constexpr int kMaxDims = 3;
constexpr int kMaxTaps = 6;    // along one axis: a quintic spline
constexpr int kMaxTerms = 32;  // a 3-D quintic has at most 27 derivatives of one total order
constexpr int kMaxLanes = 16;
constexpr int kMaxWidth = 64;  // channels in a row

// A block's arrays should stay in the L1 cache between one leaf and the next.
constexpr int kBlock = 256;
constexpr int kPitch = kBlock + kMaxLanes;  // leaves read and write whole vectors
constexpr int kTableEntries = 4096;         // 6 × 6 × 6 taps of kMaxLanes points fit

// Coordinates are clamped to ±kFar, and twice an axis fits below it, so int32 holds any index.
constexpr int32_t kFar = 1 << 30;
// The first tap of a point that has no position: NaN, or infinite on a periodic axis.
constexpr int32_t kLost = INT32_MIN;

// A scatter adds taps that fall outside into this many spare cells in front of its tile. With a
// single one, each addition would wait for the last.
constexpr int kSpareCells = 64;

// The sort and a table's edges treat this many consecutive points as one.
constexpr int kGroup = 16;

enum class Boundary { kConstant, kNearest, kWrap, kMirror, kReflect };

enum class Dtype { kF32, kF64, kF16, kBF16, kI8, kI16, kI32, kI64, kU8, kU16, kU32, kU64 };

// One spatial axis. Coordinate 0 lies at index `origin`.
struct Extent {
  int32_t size;
  int32_t origin;
  int32_t period;  // 0 if the boundary is not periodic
  Boundary boundary;
};

template <typename T>
struct Stencil {
  int dims;
  int taps;  // along one axis
  int terms;
  bool directed;  // whether the terms are weighted by a direction
  T lost;         // what a single tap gathers at a lost point
  Extent extents[kMaxDims];
  int8_t derivatives[kMaxTerms][kMaxDims];
  T weights[kMaxTaps][kMaxTaps][kMaxTaps];  // [derivative][tap][power of the fraction]
};

// A block of located points. Lanes from `count` to the end of the last vector are lost.
template <typename T>
struct alignas(64) Spots {
  int32_t start[kMaxDims][kPitch];  // the first tap; in [0, period) on a periodic axis
  T fraction[kMaxDims][kPitch];
  int32_t base[kPitch];  // each point's own grid, if `based`
  T direction[kMaxTerms][kPitch];
  int count;
  bool based;
};

// The part of a grid that is in memory. Taps beyond it count as outside.
struct Window {
  int32_t low[kMaxDims];
  int32_t size[kMaxDims];
  int64_t stride[kMaxDims];
};

// Every tap of a block: entry `tap * pitch + point`. The offset of a tap outside is negative.
template <typename T>
struct alignas(64) Table {
  int32_t offset[2 * kTableEntries];  // with room for the padding in `pitch`
  T weight[2 * kTableEntries];
  int taps;
  int pitch;
  int count;
  uint32_t edges;  // a bit for each kGroup points with a tap outside, or past the limit
};

constexpr int32_t kNoLimit = INT32_MAX - 1;

// Several channels of an array: element (c, i) is at `offsets[c] + i * step`.
struct Channels {
  const int64_t* offsets;
  int count;
  bool adjacent;  // offsets[c] == c
  int64_t step;
};

// A grid, read in place across points.
struct Source {
  const void* data;
  Dtype dtype;
  bool plain;  // has the working dtype, and 32 bits hold its offsets
  Window window;
  Channels channels;
};

enum class Store { kSet, kAdd, kStream };

// Which tiles the points of a block touch: rows >> shift along one axis, the last taking the rest.
struct Tiling {
  int axis;
  int shift;
  int count;
};

template <typename T>
struct Leaves {
  int lanes;

  // Coordinates (kF32, kF64 or kI32) to first taps and fractions.
  void (*locate)(const void* coordinates, Dtype dtype, int count, const Extent& extent, int taps,
                 int32_t* start, T* fraction);

  // The nodes that `count` indices from `first` on stand for, on a periodic axis.
  void (*fold)(const Extent& extent, int32_t first, int count, int32_t* nodes);

  // Asks the cache for a block's taps. Each tap is `bytes` long, in each of these planes.
  void (*prefetch)(const Stencil<T>&, const Spots<T>&, const Window&, const T* cells,
                   const Channels& planes, int bytes);

  // Across points. Channel c of the values starts at `values + offsets[c]`.
  void (*gather_points)(const Stencil<T>&, const Spots<T>&, const Source&, T* values,
                        const int64_t* offsets, Store);
  // Adds to `slopes[term * kPitch + point]`.
  void (*contract_points)(const Stencil<T>&, const Spots<T>&, const Source&, const T* values,
                          const int64_t* offsets, T* slopes);

  // Lists and counts the points that take `cval`, and sets `weights[point]` for each.
  int (*find_outside)(const Stencil<T>&, const Spots<T>&, int32_t* points, T* weights);

  // Taps outside point at a power of two of spare cells in front, each `width` wide.
  void (*tabulate)(const Stencil<T>&, const Spots<T>&, const Window&, int width, int spares,
                   int32_t limit, Table<T>&);

  // Across channels. Rows are `width` apart: 1, a power of two from 16 bytes to `lanes`, or a
  // multiple of `lanes`. At the table's edges only `readable` channels of a cell are read.
  // Elsewhere a row's further channels get whatever follows the cell.
  void (*gather_rows)(const Table<T>&, const T* cells, int readable, T lost, bool multiply,
                      int width, T* rows);
  // Reads only `readable` channels. Overwrites the table's weights, and adds to `slopes` as
  // `contract_points` does.
  void (*contract_rows)(const Stencil<T>&, const Spots<T>&, Table<T>&, const T* cells, int readable,
                        int width, const T* rows, T* slopes);
  // These rows are `step` apart, and may overlap.
  void (*scatter_rows)(const Table<T>&, const T* rows, int64_t step, int width, T* cells);
  void (*sum_rows)(const T* rows, int count, int channels, int width, T* sums);

  // Between rows and any layout. `load_rows` zeroes the channels beyond `count`.
  void (*load_rows)(const T* array, const Channels&, int64_t count, int width, T* rows);
  void (*store_rows)(const T* rows, int64_t count, int width, T* array, const Channels&, Store);

  // The first and last tile of each point, and of each group. With no taps inside, first > last.
  void (*find_tiles)(const Stencil<T>&, const int32_t* start, int count, const Tiling&,
                     int32_t* first, int32_t* last, int32_t* group_first, int32_t* group_last);

  // One pole of the spline filter, forward and back along the rows, in place.
  void (*filter_rows)(T* rows, int64_t count, int width, T pole);

  // Orders this thread's kStream stores before its later ones.
  void (*fence)();
};

struct InstructionSet {
  const char* name;
  Leaves<float> f32;
  Leaves<double> f64;
};

}  // namespace jaxinterp
