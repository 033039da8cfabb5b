// Rows: the channels of each point side by side. Moving them to and from other layouts.
#pragma once

#include "microkernels.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// Calls `f` with the lanes of the vectors that make up a row of this width.
template <typename T, typename F>
JAXINTERP_INLINE void specialise_width(int width, F f) {
  constexpr int kNarrowest = 16 / sizeof(T);
  constexpr int kMiddle = kLanes<T> > kNarrowest ? 2 * kNarrowest : kNarrowest;
  specialise<kNarrowest, kMiddle, kLanes<T>>(width, f);
}

// Writes the first `count` lanes, or all if there are fewer.
template <typename V>
JAXINTERP_INLINE void write(Lane<V>* to, V v, int64_t count, Store how) {
  if (count < kLanesOf<V>) {
    store_first(to, how == Store::kAdd ? v + load_first<V>(to, count) : v, count);
  } else if (how == Store::kStream) {
    stream(to, v);
  } else {
    store(to, how == Store::kAdd ? v + load<V>(to) : v);
  }
}

template <typename T, int N>
void load_planes(const T* array, const Channels from, int64_t count, int width, T* rows) {
  using V = Vec<T>;
  const int gap = N == kLanes<T> ? width : kLanes<T>;  // between interleaved vectors
  for (int first = 0; first < width; first += N) {
    const int channels = from.count - first;
    const int64_t* offsets = from.offsets + first;
    int64_t i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) {
      V v[N];
      JAXINTERP_UNROLL
      for (int c = 0; c < N; ++c) {
        v[c] = V{};
        if (c >= channels) continue;
        v[c] = load<V>(array + offsets[c] + i);
        prefetch(array + offsets[c] + i, ahead_of(count));
      }
      interleave<N>(v);
      JAXINTERP_UNROLL
      for (int k = 0; k < N; ++k) store(rows + i * width + first + k * gap, v[k]);
    }
    if (i == count) continue;
    const int rest = count - i;
    V v[N];
    JAXINTERP_UNROLL
    for (int c = 0; c < N; ++c) {
      v[c] = c < channels ? load_first<V>(array + offsets[c] + i, rest) : V{};
    }
    interleave<N>(v);
    JAXINTERP_UNROLL
    for (int k = 0; k < N; ++k) {
      const int filled = rest * N - k * kLanes<T>;
      if (filled > 0) write(rows + i * width + first + k * gap, v[k], filled, Store::kSet);
    }
  }
}

template <typename T, int N, Store kHow>
void store_planes(const T* rows, int64_t count, int width, T* array, const Channels to) {
  using V = Vec<T>;
  const int gap = N == kLanes<T> ? width : kLanes<T>;
  for (int first = 0; first < to.count; first += N) {
    const int channels = to.count - first;
    const int64_t* offsets = to.offsets + first;
    auto transposed = [&](int64_t i, int64_t points, V* v) JAXINTERP_LAMBDA {
      JAXINTERP_UNROLL
      for (int k = 0; k < N; ++k) {
        const int64_t filled = min<int64_t>(points * N - k * kLanes<T>, kLanes<T>);
        const T* from = rows + i * width + first + k * gap;
        v[k] = filled == kLanes<T> ? load<V>(from) : filled > 0 ? load_first<V>(from, filled) : V{};
      }
      deinterleave<N>(v);
    };
    // Streaming many planes at once needs each cache line to be written in one go.
    constexpr int kVectors = kHow == Store::kStream && kVectorBytes == 32 ? 2 : 1;
    int64_t i = 0;
    for (; i + kVectors * kLanes<T> <= count; i += kVectors * kLanes<T>) {
      V v[kVectors][N];
      JAXINTERP_UNROLL
      for (int k = 0; k < kVectors; ++k) transposed(i + k * kLanes<T>, kLanes<T>, v[k]);
      JAXINTERP_UNROLL
      for (int c = 0; c < N; ++c) {
        if (c >= channels) continue;
        T* line = array + offsets[c] + i;
        const bool straddles = kVectors > 1 && reinterpret_cast<uintptr_t>(line) % 64;
        for (int k = 0; k < kVectors; ++k) {
          write(line + k * kLanes<T>, v[k][c], kLanes<T>, straddles ? Store::kSet : kHow);
        }
      }
    }
    for (; i < count; i += kLanes<T>) {
      V v[N];
      transposed(i, count - i, v);
      JAXINTERP_UNROLL
      for (int c = 0; c < N; ++c) {
        if (c < channels) write(array + offsets[c] + i, v[c], count - i, kHow);
      }
    }
  }
}

// Calls `move(point, first, channels)` for each vector of each row that holds `channels` in all.
template <int N, typename F>
JAXINTERP_INLINE void for_each_part(int64_t count, int channels, F move) {
  const int whole = channels / N * N, rest = channels - whole;
  if (channels == N) {
    for (int64_t i = 0; i < count; ++i) move(i, 0, N);
  } else if (channels < N) {
    for (int64_t i = 0; i < count; ++i) move(i, 0, rest);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      for (int first = 0; first < whole; first += N) move(i, first, N);
      if (rest) move(i, whole, rest);
    }
  }
}

template <typename T, int N>
void load_any(const T* array, const Channels from, int64_t count, int width, T* __restrict rows) {
  using V = Vec<T, N>;
  bool shared = true;  // one value for all channels, as when they are summed
  for (int c = 0; c < from.count; ++c) shared &= from.offsets[c] == 0;
  auto fill = [&](auto part) JAXINTERP_LAMBDA {
    for_each_part<N>(count, from.count, [&](int64_t i, int first, int channels) JAXINTERP_LAMBDA {
      store(rows + i * width + first, part(array + i * from.step, first, channels));
    });
  };
  if (shared) {
    fill([](const T* point, int, int channels) JAXINTERP_LAMBDA {
      return iota<Mask<V>>() < Lane<Mask<V>>(channels) ? splat<V>(*point) : V{};
    });
  } else if (from.adjacent) {
    fill([&](const T* point, int first, int channels) JAXINTERP_LAMBDA {
      prefetch(point + first, 4 * ahead_of(count * from.count));
      return channels == N ? load<V>(point + first) : load_first<V>(point + first, channels);
    });
  } else if (from.step == 1) {
    load_planes<T, N>(array, from, count, width, rows);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      for (int c = 0; c < width; ++c)
        rows[i * width + c] = c < from.count ? array[i * from.step + from.offsets[c]] : 0;
    }
  }
}

template <typename T, int N, Store kHow>
void store_any(const T* rows, int64_t count, int width, T* __restrict array, const Channels to) {
  if (to.step == 1) return store_planes<T, N, kHow>(rows, count, width, array, to);
  if (!to.adjacent) {
    for (int64_t i = 0; i < count; ++i) {
      for (int c = 0; c < to.count; ++c) {
        T& element = array[i * to.step + to.offsets[c]];
        element = kHow == Store::kAdd ? element + rows[i * width + c] : rows[i * width + c];
      }
    }
    return;
  }
  auto move = [&](int64_t i, int first, int channels, Store how) JAXINTERP_LAMBDA {
    write(array + i * to.step + first, load<Vec<T, N>>(rows + i * width + first), channels, how);
  };
  // In a dense array a row may spill into the places of later points.
  int64_t done = 0;
  if (to.step == to.count && to.count < width && kHow != Store::kAdd) {
    done = max<int64_t>(count - (width - 1) / to.count, 0);
    for_each_part<N>(done, width, [&](int64_t i, int first, int) JAXINTERP_LAMBDA {
      move(i, first, N, Store::kSet);
    });
  }
  const Store how = kHow == Store::kStream && to.count < width ? Store::kSet : kHow;
  for_each_part<N>(count - done, to.count,
                   [&](int64_t i, int first, int channels)
                       JAXINTERP_LAMBDA { move(done + i, first, channels, how); });
}

template <typename T>
void load_rows(const T* array, const Channels& from, int64_t count, int width, T* rows) {
  if (width == 1) {
    const int64_t step = from.step;
    int64_t i = 0;
    for (; step == 1 && i + kLanes<T> <= count; i += kLanes<T>) {
      prefetch(array + i, ahead_of(count));
      store(rows + i, load<Vec<T>>(array + i));
    }
    for (; i < count; ++i) rows[i] = array[i * step];
    return;
  }
  specialise_width<T>(width, [&](auto n) { load_any<T, n>(array, from, count, width, rows); });
}

template <typename T>
void store_rows(const T* rows, int64_t count, int width, T* array, const Channels& to, Store how) {
  if (width == 1) {
    const int64_t step = to.step;
    int64_t i = 0;
    for (; step == 1 && i + kLanes<T> <= count; i += kLanes<T>) {
      write(array + i, load<Vec<T>>(rows + i), kLanes<T>, how);
    }
    for (; i < count; ++i) {
      array[i * step] = how == Store::kAdd ? array[i * step] + rows[i] : rows[i];
    }
    return;
  }
  specialise_width<T>(width, [&](auto n) {
    specialise<0, 1, 2>(int(how), [&](auto constant) JAXINTERP_LAMBDA {
      store_any<T, decltype(n)::value, Store(int{constant})>(rows, count, width, array, to);
    });
  });
}

// Reads and writes up to the end of the last vector of points.
template <typename T>
void sum_rows(const T* rows, int count, int channels, int width, T* sums) {
  using V = Vec<T>;
  specialise_width<T>(width, [&](auto n) {
    constexpr int N = n;
    // Spare channels hold zero times a weight, which is NaN where the weight is infinite.
    const auto used = iota<Mask<V>>() % N < channels - (width - N);
    const int gap = N == kLanes<T> ? width : kLanes<T>;
    for (int i = 0; i < count; i += kLanes<T>) {
      V v[N];
      JAXINTERP_UNROLL
      for (int k = 0; k < N; ++k) {
        const T* row = rows + i * width + k * gap;
        v[k] = used ? load<V>(row + width - N) : V{};
        for (int first = 0; first < width - N; first += N) v[k] += load<V>(row + first);
      }
      store(sums + i, load<V>(sums + i) + sum_each<N>(v));
    }
  });
}

template <typename T>
void filter_rows(T* rows, int64_t count, int width, T pole) {
  specialise_width<T>(width, [&](auto n) {
    using V = Vec<T, n>;
    const T gain = (1 - pole) * (1 - pole);
    for (T* row = rows + width; row < rows + count * width; row += n) {
      store(row, load<V>(row) + pole * load<V>(row - width));
    }
    for (T* row = rows + (count - 1) * width; row > rows;) {
      row -= n;
      store(row, gain * load<V>(row) + pole * load<V>(row + width));
    }
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
