#include "drivers/filter.h"

#include <algorithm>

#include "drivers/ranges.h"
#include "drivers/transfer.h"
#include "runtime/routes.h"
#include "runtime/scratch.h"

namespace jaxinterp {

template <typename T>
void filter(const Filter& filter, T* samples, T* result, const Microkernels<T>& kernels,
            const Pool& pool) {
  // Neighbouring lines are filtered together, as the channels of rows.
  const int64_t size = filter.extent.size, reach = filter.reach;
  const bool last_axis = filter.inner == 1;
  Walk lines, along;
  last_axis ? lines.append(filter.outer, size) : lines.append(filter.inner, 1);
  along.append(size, filter.inner);
  const int together = std::min<int64_t>(lines.count(), kFilterLines);
  const int width = padded_width(together, kernels);
  const int64_t strips = ceil_div(lines.count(), together), pieces = ceil_div(size, kFilterPiece);
  const int64_t piece = ceil_div(size, pieces), sheets = last_axis ? 1 : filter.outer;
  const std::vector<T> response(filter.response.begin(), filter.response.end());

  // The nodes that the margins beyond each end stand for.
  std::vector<int32_t> margins(2 * reach);
  kernels.fold(filter.extent, -reach, reach, margins.data());
  kernels.fold(filter.extent, size, reach, margins.data() + reach);

  auto run = [&](Scratch<T>& rows, int64_t unit, int64_t, int64_t) {
    const int64_t first_line = unit / pieces % strips * together;
    const Strip strip = {first_line, int(std::min<int64_t>(together, lines.count() - first_line))};
    auto sheet = [&](T* array) {
      array += unit / pieces / strips * size * filter.inner;
      return Nested{reinterpret_cast<char*>(array), kDtypeOf<T>, along, lines};
    };
    const int64_t begin = unit % pieces * piece, end = std::min(begin + piece, size);
    const int64_t low = std::max<int64_t>(begin - reach, 0), high = std::min(end + reach, size);
    const int64_t count = end - begin + 2 * reach;
    auto row = [&](int64_t index) { return rows.get() + (index - begin + reach) * width; };
    auto view = [&](int64_t index) { return View{row(index), kDtypeOf<T>, width, 1, true}; };
    auto scale = [&](int64_t index, int64_t node, T factor) {
      if (!filter.scale_ends || (node != 0 && node != size - 1)) return;
      for (int c = 0; c < width; ++c) row(index)[c] *= factor;
    };
    auto scale_ends = [&](int64_t first, int64_t stop, T factor) {
      scale(first, first, factor);
      if (stop - 1 > first) scale(stop - 1, stop - 1, factor);
    };
    auto load = [&] {
      if (strip.count < width) std::fill_n(rows.get(), count * width, T(0));
      auto extend = [&](int64_t index, int64_t node) {
        if (node >= low && node < high) return void(std::copy_n(row(node), width, row(index)));
        sheet(samples).load(kernels, node, 1, strip, view(index));  // the far end of a wrapped line
      };
      sheet(samples).load(kernels, low, high - low, strip, view(low));
      scale_ends(low, high, 2);
      for (int64_t i = begin - reach; i < low; ++i) extend(i, margins[i + reach]);
      for (int64_t i = high; i < end + reach; ++i) extend(i, margins[i - size + reach]);
    };

    load();
    bool finite = true;
    for (double pole : filter.poles) finite &= kernels.filter_rows(rows.get(), count, width, pole);
    if (!finite) {
      // The recursion has carried a NaN, an infinity or an overflow along its whole line. The
      // convolution that it stands for is slower, and carries one only as far as its reach.
      note(Route::kConvolved);
      load();
      kernels.convolve_rows(rows.get(), end - begin, width, response.data(), response.size());
      std::copy_backward(rows.get(), row(end - reach), row(end));
    }
    scale_ends(begin, end, 0.5);
    sheet(result).store(kernels, begin, end - begin, strip, view(begin), false);
  };
  const int64_t elements = (piece + 2 * reach) * width;
  for_ranges(
      pool, sheets * strips * pieces, 1, elements, [&] { return Scratch<T>(elements); }, run);
}

template void filter(const Filter&, float*, float*, const Microkernels<float>&, const Pool&);
template void filter(const Filter&, double*, double*, const Microkernels<double>&, const Pool&);

}  // namespace jaxinterp
