// Gather and contract: each result is computed on its own, so tasks are just ranges of them.
#include "drivers/sample.h"

#include <vector>

#include "drivers/ranges.h"

namespace jaxinterp {
namespace {

template <typename T>
void sample_into(const Problem<T>& problem, const Destination& to) {
  const int64_t results = to.operand.points.count();
  Panels<T> panels(problem);
  panels.for_each([&](const Panel& panel) {
    // A sum keeps its channels in one task.
    const int64_t strips = problem.sums_channels() ? 1 : panels.strips();
    const double work =
        panels.work_per_point() * (panels.strips() / strips) * problem.points() / results;
    for_ranges(
        *problem.pool, panel.items * strips, results, work,
        [&] { return Sampler<T>(problem, panels, to); },
        [&](Sampler<T>& sampler, int64_t unit, int64_t first, int64_t count) {
          sampler.run(panel.first_item + unit / strips, unit % strips, first, first + count);
        },
        problem.summed > 1 ? 1 : kGroup);
  });
}

// Long sums over points are cut into pieces, which spreads them over the threads and keeps them
// accurate. The pieces are added up in float64.
template <typename T>
void sample_in_pieces(const Problem<T>& problem, const Destination& to) {
  note(Route::kParts);
  const int64_t pieces = ceil_div(problem.summed, kChunk), channels = to.channels.count();
  const int64_t sums = to.operand.points.count(), each = pieces * channels;
  const Scratch<T> partial(problem.batch() * sums * each);
  Operand operand;
  operand.end = operand.data = reinterpret_cast<char*>(partial.get());
  operand.dtype = kDtypeOf<T>;
  operand.batch.append(problem.batch(), sums * each);
  operand.points.append(sums * pieces, channels);
  operand.channels.append(channels, 1);
  sample_into(problem, {operand, operand.channels, pieces});

  for (int64_t k = 0; k < problem.batch() * sums; ++k) {
    T* const row = partial.get() + k * each;
    for (int64_t c = 0; c < channels; ++c) {
      double total = 0;
      for (int64_t piece = 0; piece < pieces; ++piece) total += row[piece * channels + c];
      row[c] = total;
    }
    for (int64_t c = 0; c < channels; c += kMaxWidth) {
      const Strip strip = {c, int(std::min<int64_t>(kMaxWidth, channels - c))};
      to.item(k / sums).store(*problem.kernels, k % sums, 1, strip, {row + c, kDtypeOf<T>, 1, 1},
                              false);
    }
  }
}

}  // namespace

template <typename T>
void sample(const Problem<T>& problem) {
  if (problem.has_few_points()) {
    const Problem<T> flat = problem.flattened();
    if (goes_across_channels(flat) == goes_across_channels(problem)) {
      note(Route::kFlattened);
      return sample(flat);
    }
  }
  const Destination to = Destination::of(problem);
  problem.summed > kChunk ? sample_in_pieces(problem, to) : sample_into(problem, to);
}

template void sample(const Problem<float>&);
template void sample(const Problem<double>&);

}  // namespace jaxinterp
