// Every constant of the CPU kernels that was chosen for speed, each with its reason.
//
// Work is counted in rough processor cycles. Constants marked "order" decide the order in which a
// gradient is summed, so nothing that depends on the machine or its threads may enter them.
#pragma once

#include <cstdint>

namespace jaxinterp {

// The caches that are assumed, for one core. Order.
constexpr int64_t kL2Bytes = 1 << 20;
constexpr int64_t kL3Bytes = 8 << 20;

// A block's tables take about this much of the L1 cache. Order.
constexpr int64_t kBlockBytes = 30 << 10;
// Clearing a byte, or adding it to another, in a cache beyond L1. Order.
constexpr double kWorkPerByte = 0.1;
// Sorted points take memory in pieces of this size, so that they get huge pages.
constexpr int64_t kArenaBytes = 4 << 20;

// A result this large will have left the cache before anything reads it, so it bypasses the cache.
constexpr int64_t kStreamBytes = 4 * kL3Bytes;

// Hardware prefetchers stop at each page and lose track of dozens of streams, so a stream of
// coordinates or values is asked for this many bytes ahead, and a stream of rows further.
constexpr int kStreamAhead = 2048;
constexpr int kRowsAhead = 4096;
// Each of many planes that are read together needs less.
constexpr int kPlanesAhead = 1024;
// Rows that lie anywhere in memory are asked for this many points ahead, which covers a miss.
constexpr int kPointsAhead = 16;

// Measured on float32: moving a value in or out, fetching a tap's channel across points, and how
// many channels of a tap's row take a cycle. Order.
constexpr double kWorkPerValue = 0.5, kWorkPerFetch = 0.3, kRowChannelsPerCycle = 12;

// Below this much work, waking another thread costs more than it saves. Order.
constexpr int64_t kWorkPerThread = 60'000;
// Claiming and setting up a task is a few hundred cycles, which this makes a small share.
constexpr int64_t kMinWorkPerTask = 10'000;
// With this many tasks for each thread, they finish at nearly the same time.
constexpr int64_t kTasksPerThread = 16;

// With fewer points than this for each grid, setting up a block costs more than running it, so a
// block takes the points of several grids. Order.
constexpr int64_t kFewPoints = 64;
// A broken run costs about as much as this many whole ones. Past the share of them that this
// implies, a block takes all taps singly.
constexpr int kBrokenRunCost = 6;
// Across points, this many planes of a grid are read together. More would evict each other.
constexpr int kPlanesAtOnce = 12;
// A planar grid is turned into rows this many channels at a time, for the same reason. Order.
constexpr int kTransposedChannels = 64;
// A copy of a grid in rows pays once each node is read about this often. Order.
constexpr double kTapsPerPackedNode = 0.5;

// A sum is cut into enough parts for this many cores, where slabs alone cannot share it out. Order.
constexpr int64_t kEnoughParts = 64;
// Grids that fit the cache need no slabs if they, or their parts, make this many tasks. Order.
constexpr int64_t kEnoughWholeGrids = 4;
// Slabs differ in their work, so a thread gets a few. Each costs the points on its faces twice.
constexpr int64_t kSlabsPerThread = 4;
// Points are sorted only if a group of them spans this share of the grid, so that most slabs would
// look at it. Order.
constexpr double kScatteredShare = 0.25;
// A block's points are added in this many passes. Across points, a sum then has time to reach the
// cache before the next point's load overlaps it. Across channels, the many points that a ray has
// in one cell need not wait for each other. Order.
constexpr int kRunStride = 4, kRowStride = 16;
// A part does this many times the work of clearing its buffer and adding that up. Order.
constexpr int64_t kPartOverhead = 16;
// A float32 sum of n like terms is off by up to n × 2⁻²⁵. So one point in this many, drawn at
// random, has its nodes set aside and restarted from zero. However crowded a node is, it then takes
// about this many terms between restarts. Order.
constexpr int64_t kPointsPerSpill = 1024;
// The sums that are set aside are added plainly, so a part makes only some thousands. Order.
constexpr int64_t kMaxPartPoints = 8192 * kPointsPerSpill;
// With less work than this on one grid, finding out where its points lie does not pay. Order.
constexpr int64_t kMinSurveyWork = 200'000;
// The survey counts points in at most this many bands across the grid. It samples one group in this
// many, within these limits, which finds a crowded band in microseconds. Order.
constexpr int kMaxBands = 1024;
constexpr int64_t kGroupsPerSample = 256, kMinSampledGroups = 32, kMaxSampledGroups = 256;
// A crowded slab takes in up to this many bands on each side, where the crowd thins out. Order.
constexpr int kFringeBands = 2;
// Points sweep the grid if the sample moves by less than this share of it at a step. Order.
constexpr double kSweepShare = 0.125;
// A slab of this size stays in the L2 cache beside the points that stream through it. Order.
constexpr int64_t kSlabBytes = kL2Bytes / 2;
// A group that straddles two slabs is located twice. So a slab is this many groups thick where the
// cache asks for thin ones, and this many where they only even out the work. Order.
constexpr int kGroupsAcrossSlab = 4, kGroupsAcrossSpareSlab = 16;
// Points are sorted this many at a time, which fits the L2 cache. Order.
constexpr int kChunk = 8192;
// More slabs would leave a chunk too few points for each.
constexpr int kMaxSlabs = 256;
// Sorting this many bytes of points in a round bounds the scratch, unless the grid is larger.
// Order.
constexpr int64_t kSortBytes = 32 << 20;
// A slab is cleared at least this many bytes at a time, just ahead of the points that reach them.
constexpr int64_t kClearBytes = 32 << 10;

// A long line is filtered in pieces of this many nodes, each with its own margins, and this many
// lines at a time: that fits the L2 cache, and fills two cache lines of each row.
constexpr int64_t kFilterPiece = 2048;
constexpr int kFilterLines = 32;

// Falling asleep and waking takes about this long, so a shorter wait is better spent spinning.
constexpr int kSpinMicroseconds = 100;

}  // namespace jaxinterp
