// Gather and scatter with vectors across channels, from a table of taps.
#pragma once

#include "leaves.h"
#include "simd/rows.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// Calls `f` with the number of taps where it is small enough to keep them in registers, else 0.
template <typename F>
JAXINTERP_INLINE void specialise_taps(int taps, F f) {
  specialise<1, 2, 4, 8, 0>(taps, f);
}

// kCareful: some taps are outside, or cells end before the rows do.
template <typename T, int N, int kTaps, bool kCareful>
void gather_cells(const Table<T>& table, const T* cells, int readable, T lost, bool multiply,
                  int width, T* __restrict rows) {
  using V = Vec<T, N>;
  alignas(64) static constexpr T kZeros[kMaxWidth] = {};
  const int taps = kTaps ? kTaps : table.taps, pitch = table.pitch, count = table.count;
  if (N < kLanes<T>) width = N;
  for (int i = 0; i < count; ++i, rows += width) {
    const int32_t* offsets = table.offset + i;
    const T* weights = table.weight + i;
    for (int first = 0; first < width; first += N) {
      auto cell = [&](int tap) JAXINTERP_LAMBDA {
        const int32_t offset = offsets[tap * pitch];
        if constexpr (!kCareful) return load<V>(cells + offset + first);
        // Arithmetic, because a branch here would be mispredicted at every edge.
        const uintptr_t outside = intptr_t{offset} >> 31;
        const uintptr_t address = reinterpret_cast<uintptr_t>(cells) + offset * sizeof(T);
        const T* from = reinterpret_cast<const T*>((address & ~outside) |
                                                   (reinterpret_cast<uintptr_t>(kZeros) & outside));
        return load_first<V>(from + first, min(readable - first, N));
      };
      V sum = cell(0);
      if constexpr (kTaps == 1) {
        if (*weights != *weights) sum = splat<V>(lost);  // otherwise copies the bits
      } else if constexpr (kTaps) {
        sum *= *weights;
        JAXINTERP_UNROLL
        for (int tap = 1; tap < taps; ++tap) sum += weights[tap * pitch] * cell(tap);
      } else {
        // Two sums, so that each addition need not wait for the one before.
        V other = taps % 2 ? V{} : weights[pitch] * cell(1);
        sum *= *weights;
        for (int tap = 2 - taps % 2; tap < taps; tap += 2) {
          sum += weights[tap * pitch] * cell(tap);
          other += weights[(tap + 1) * pitch] * cell(tap + 1);
        }
        sum += other;
      }
      store(rows + first, multiply ? sum * load<V>(rows + first) : sum);
    }
  }
}

template <typename T>
void gather_rows(const Table<T>& table, const T* cells, int readable, T lost, bool multiply,
                 int width, T* rows) {
  specialise_width<T>(width, [&](auto n) JAXINTERP_LAMBDA {
    specialise_taps(table.taps, [&](auto taps) JAXINTERP_LAMBDA {
      const auto leaf = table.any_outside || readable < width
                            ? gather_cells<T, decltype(n)::value, taps, true>
                            : gather_cells<T, decltype(n)::value, taps, false>;
      leaf(table, cells, readable, lost, multiply, width, rows);
    });
  });
}

template <typename T, int N, int kTaps>
void scatter_cells(const Table<T>& table, const T* rows, int width, T* __restrict cells) {
  using V = Vec<T, N>;
  const int taps = kTaps ? kTaps : table.taps, pitch = table.pitch, count = table.count;
  if (N < kLanes<T>) width = N;
  for (int i = 0; i < count; ++i, rows += width) {
    for (int first = 0; first < width; first += N) {
      const V row = load<V>(rows + first);
      for (int tap = 0; tap < taps; ++tap) {
        T* cell = cells + table.offset[tap * pitch + i] + first;
        store(cell, load<V>(cell) + table.weight[tap * pitch + i] * row);
      }
    }
  }
}

// One channel: multiplies in vectors, then adds one tap at a time.
template <typename T, int kTaps>
void scatter_scalars(Table<T>& table, const T* values, T* __restrict cells) {
  using V = Vec<T>;
  const int taps = kTaps ? kTaps : table.taps, pitch = table.pitch, count = table.count;
  for (int i = 0; i < count; i += kLanes<T>) {
    const V value = load<V>(values + i);
    for (int tap = 0; tap < taps; ++tap) {
      store(table.weight + tap * pitch + i, load<V>(table.weight + tap * pitch + i) * value);
    }
  }
  for (int i = 0; i < count; ++i) {
    for (int tap = 0; tap < taps; ++tap) {
      cells[table.offset[tap * pitch + i]] += table.weight[tap * pitch + i];
    }
  }
}

template <typename T>
void scatter_rows(Table<T>& table, const T* rows, int width, T* cells) {
  specialise_taps(table.taps, [&](auto taps) JAXINTERP_LAMBDA {
    constexpr int kTaps = taps;
    if (width == 1) return scatter_scalars<T, kTaps>(table, rows, cells);
    specialise_width<T>(width, [&](auto n) JAXINTERP_LAMBDA {
      scatter_cells<T, n, kTaps>(table, rows, width, cells);
    });
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
