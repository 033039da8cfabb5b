#include "drivers/filter.h"

#include <algorithm>

#include "drivers/block.h"
#include "drivers/ranges.h"
#include "runtime/scratch.h"

namespace jaxinterp {
namespace {

// A long line is filtered in pieces of this many nodes, each with its own margins.
constexpr int64_t kPiece = 2048;

}  // namespace

template <typename T>
void filter(const Filter& filter, const T* samples, T* result, const Leaves<T>& leaves,
            const Pool& pool) {
  // Neighbouring lines are filtered together, as the channels of rows.
  const int64_t size = filter.extent.size, reach = filter.reach;
  const bool last_axis = filter.inner == 1;
  Walk lines, along;
  last_axis ? lines.append(filter.outer, size) : lines.append(filter.inner, 1);
  along.append(size, filter.inner);
  const int together = std::min<int64_t>(lines.count(), 2 * kMaxLanes);
  const int width = width_for(together, leaves);
  const int64_t bundles = ceil_div(lines.count(), together), pieces = ceil_div(size, kPiece);
  const int64_t piece = ceil_div(size, pieces), sheets = last_axis ? 1 : filter.outer;

  // The nodes that the margins beyond each end stand for.
  std::vector<int32_t> margins(2 * reach);
  leaves.fold(filter.extent, -reach, reach, margins.data());
  leaves.fold(filter.extent, size, reach, margins.data() + reach);

  const Split split(sheets * bundles * pieces, 1, (piece + 2 * reach) * width);
  parallel(pool, split.tasks(), [&](Tasks& tasks) {
    const Scratch<T> rows((piece + 2 * reach) * width);
    do {
      split.run(tasks.spread(), [&](int64_t unit, int64_t, int64_t) {
        const int64_t first_line = unit / pieces % bundles * together;
        const int64_t sheet = unit / pieces / bundles * size * filter.inner;
        const ChannelRange bundle(lines, first_line,
                                  std::min<int64_t>(together, lines.count() - first_line));
        const int64_t begin = unit % pieces * piece, end = std::min(begin + piece, size);
        const int64_t low = std::max<int64_t>(begin - reach, 0), high = std::min(end + reach, size);
        auto row = [&](int64_t index) { return rows.get() + (index - begin + reach) * width; };
        auto scale_ends = [&](T factor) {
          if (!filter.scale_ends) return;
          for (int64_t node = 0; node < size; node += std::max<int64_t>(size - 1, 1)) {
            for (int c = 0; node >= low && node < high && c < width; ++c) row(node)[c] *= factor;
          }
        };
        auto extend = [&](int64_t index, int64_t node) {
          if (node >= low && node < high) {
            std::copy_n(row(node), width, row(index));
          } else {  // the far end of a wrapped line
            bundle.load(leaves, samples + sheet, along, node, 1, width, row(index));
          }
        };

        bundle.load(leaves, samples + sheet, along, low, high - low, width, row(low));
        scale_ends(2);
        for (int64_t i = begin - reach; i < low; ++i) extend(i, margins[i + reach]);
        for (int64_t i = high; i < end + reach; ++i) extend(i, margins[i - size + reach]);
        for (double pole : filter.poles) {
          leaves.filter_rows(rows.get(), end - begin + 2 * reach, width, pole);
        }
        scale_ends(0.5);
        bundle.store(leaves, result + sheet, along, begin, end - begin, width, row(begin),
                     Store::kSet);
      });
    } while (tasks.advance());
  });
}

template void filter(const Filter&, const float*, float*, const Leaves<float>&, const Pool&);
template void filter(const Filter&, const double*, double*, const Leaves<double>&, const Pool&);

}  // namespace jaxinterp
