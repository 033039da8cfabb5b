// Between an operand, which may lie in memory in any order, and the views that microkernels take.
#pragma once

#include <cstring>
#include <optional>

#include "microkernels.h"
#include "problem.h"

namespace jaxinterp {

// Some consecutive channels.
struct Strip {
  int64_t first;
  int count;
};

inline View shifted(View view, int64_t points, int64_t channels = 0) {
  const int64_t elements = points * view.step + channels * view.channel_step;
  view.data = static_cast<char*>(view.data) + elements * size_of(view.dtype);
  return view;
}

// How far apart rows of this many channels lie so that no vector of one crosses a cache line.
template <typename T>
int padded_width(int channels, const Microkernels<T>& kernels) {
  if (channels > kernels.lanes) return ceil_div(channels, kernels.lanes) * kernels.lanes;
  int width = 16 / sizeof(T);
  while (width < channels) width *= 2;
  return width;
}

// An array whose elements, be they points or nodes, and channels are each walked by a nest.
struct Nested {
  char* data;
  Dtype dtype;
  const Walk &elements, &channels;

  // These elements and channels as one view, if their steps are even.
  std::optional<View> view(int64_t first, int64_t count, Strip strip) const {
    if (!elements.even(first, count) || !channels.even(strip.first, strip.count)) return {};
    return part(elements.at(first) + channels.at(strip.first));
  }

  template <typename T>
  void load(const Microkernels<T>& kernels, int64_t first, int64_t count, Strip strip,
            View to) const {
    for_each_part(first, count, strip, to, [&](View theirs, View ours, int64_t length, int width) {
      kernels.copy(theirs, ours, length, width, false);
    });
  }

  template <typename T>
  void store(const Microkernels<T>& kernels, int64_t first, int64_t count, Strip strip, View from,
             bool stream) const {
    for_each_part(first, count, strip, from,
                  [&](View theirs, View ours, int64_t length, int width) {
                    kernels.copy(ours, theirs, length, width, stream);
                  });
  }

 private:
  View part(int64_t offset) const {
    return {data + offset * size_of(dtype), dtype, elements.step(), channels.step()};
  }

  template <typename F>
  void for_each_part(int64_t first, int64_t count, Strip strip, View ours, F visit) const {
    channels.for_runs(strip.first, strip.count, [&](int64_t c, int64_t across, int64_t width) {
      ours.padded &= width == strip.count;
      elements.for_runs(first, count, [&](int64_t i, int64_t along, int64_t length) {
        visit(part(along + across), shifted(ours, i, c), length, width);
      });
    });
  }
};

inline Nested points_of(const Operand& operand, int64_t item) {
  return {operand.at(item), operand.dtype, operand.points, operand.channels};
}

// Calls `f` with an integer of this many bytes, 4 or 8.
template <typename F>
void with_word(int bytes, F f) {
  bytes == 4 ? f(uint32_t()) : f(uint64_t());
}

// Up to kBlock elements of an operand that has no channels, side by side, with the last repeated up
// to a multiple of kMaxLanes. They are copied into `buffer` only if they do not lie so already.
inline const void* side_by_side(const char* data, int bytes, const Walk& walk, int64_t first,
                                int count, void* buffer) {
  if (count % kMaxLanes == 0 && walk.step() == 1 && walk.even(first, count)) {
    return data + walk.at(first) * bytes;
  }
  with_word(bytes, [&](auto word) {
    typedef decltype(word) Word __attribute__((may_alias));
    Word* const to = static_cast<Word*>(buffer);
    const int64_t step = walk.step();
    walk.for_runs(first, count, [&](int64_t done, int64_t offset, int64_t length) {
      const Word* from = reinterpret_cast<const Word*>(data) + offset;
      if (step == 1) {
        std::memcpy(to + done, from, length * sizeof(Word));
      } else if (step == 0) {
        word = *from;
        std::fill_n(to + done, length, word);
      } else {
        for (int64_t i = 0; i < length; ++i) to[done + i] = from[i * step];
      }
    });
    for (int i = count; i % kMaxLanes; ++i) to[i] = to[count - 1];
  });
  return buffer;
}

}  // namespace jaxinterp
