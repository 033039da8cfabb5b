// Gather and scatter with vectors across channels, from a table of taps.
#pragma once

#include "microkernels.h"
#include "simd/footprint.h"
#include "simd/rows.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// Calls `f` with the number of taps where it is small enough to keep them in registers, else 0.
template <typename F>
JAXINTERP_INLINE void specialise_taps(int taps, F f) {
  specialise<1, 2, 4, 8, 0>(taps, f);
}

// Where a cell's channels are. kCareful: it may be outside, which reads as zeros.
template <bool kCareful, typename T>
JAXINTERP_INLINE const T* cell_at(const T* cells, int32_t offset) {
  if constexpr (!kCareful) return cells + offset;
  alignas(64) static constexpr T kZeros[kMaxWidth] = {};
  // Arithmetic, because a branch here would be mispredicted at every edge.
  const uintptr_t outside = intptr_t{offset} >> 31;
  const uintptr_t address = reinterpret_cast<uintptr_t>(cells) + offset * sizeof(T);
  return reinterpret_cast<const T*>((address & ~outside) |
                                    (reinterpret_cast<uintptr_t>(kZeros) & outside));
}

// Calls `visit(first, read)` for each vector of a row. `read(cell)` loads that part of a cell.
// kCareful: a cell may end before the row does.
template <typename T, int N, bool kCareful, typename F>
JAXINTERP_INLINE void for_each_vector(int width, int readable, F visit) {
  using V = Vec<T, N>;
  const int whole = kCareful ? width - N : width;
  for (int first = 0; first < whole; first += N) {
    visit(first, [&](const T* cell) JAXINTERP_LAMBDA { return load<V>(cell + first); });
  }
  if constexpr (kCareful) {
    visit(whole, [&](const T* cell)
                     JAXINTERP_LAMBDA { return load_first<V>(cell + whole, readable - whole); });
  }
}

// Calls `f(lanes, careful, width)`, with a width known at compile time where it is one vector.
template <typename T, typename F>
JAXINTERP_INLINE void specialise_cells(int width, bool careful, F f) {
  specialise_width<T>(width, [&](auto lanes) JAXINTERP_LAMBDA {
    specialise<true, false>(careful, [&](auto constant) JAXINTERP_LAMBDA {
      if (lanes < kLanes<T> || width == lanes) return f(lanes, constant, lanes);
      if constexpr (lanes == kLanes<T>) f(lanes, constant, width);
    });
  });
}

template <typename T, int N, int kTaps, bool kCareful, typename Width>
__attribute__((noinline)) void gather_cells(const Table<T>& table, int begin, int end,
                                            const T* cells, int readable, T lost, bool multiply,
                                            Width width, T* __restrict rows) {
  using V = Vec<T, N>;
  const int taps = kTaps ? kTaps : table.taps, pitch = table.pitch;
  rows += begin * width;
  for (int i = begin; i < end; ++i, rows += width) {
    const int32_t* offsets = table.offset + i;
    const T* weights = table.weight + i;
    for_each_vector<T, N, kCareful>(width, readable, [&](int first, auto read) JAXINTERP_LAMBDA {
      auto cell = [&](int tap) JAXINTERP_LAMBDA {
        return read(cell_at<kCareful>(cells, offsets[tap * pitch]));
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
    });
  }
}

template <typename T>
void gather_rows(const Table<T>& table, const T* cells, int readable, T lost, bool multiply,
                 int width, T* rows) {
  for (int begin = 0; begin < table.count;) {
    const uint32_t edges = table.edges >> begin / kGroup;
    const bool careful = edges & 1;
    const int groups = __builtin_ctz((careful ? ~edges : edges) | 1u << kPitch / kGroup);
    const int end = min(begin + groups * kGroup, table.count);
    specialise_cells<T>(width, careful, [&](auto n, auto care, auto own) JAXINTERP_LAMBDA {
      specialise_taps(table.taps, [&](auto taps) JAXINTERP_LAMBDA {
        gather_cells<T, decltype(n)::value, taps, decltype(care)::value>(
            table, begin, end, cells, readable, lost, multiply, own, rows);
      });
    });
    begin = end;
  }
}

// Replaces each tap's weight with the dot product of its cell and its point's row.
template <typename T, int N, bool kCareful, typename Width>
__attribute__((noinline)) void dot_cells(Table<T>& table, const T* cells, int readable, Width width,
                                         const T* rows) {
  using V = Vec<T, N>;
  const int count = table.count;
  for (int tap = 0; tap < table.taps; ++tap) {
    const int32_t* offsets = table.offset + tap * table.pitch;
    for (int i = 0; i < count; i += kLanes<T>) {
      Vec<T> partial[N];
      JAXINTERP_UNROLL
      for (int k = 0; k < N; ++k) {
        partial[k] = join_all<Vec<T>, V>([&](int j) JAXINTERP_LAMBDA {
          // The offsets run to the end of the vector, and the rows' buffer does.
          const int point = i + k * (kLanes<T> / N) + j;
          const T* cell = cell_at<kCareful>(cells, offsets[point]);
          V sum = -V{};
          for_each_vector<T, N, kCareful>(
              width, readable, [&](int first, auto read) JAXINTERP_LAMBDA {
                sum += load<V>(rows + point * width + first) * read(cell);
              });
          return sum;
        });
      }
      // A tap outside ignores its row, even NaN.
      store(table.weight + tap * table.pitch + i,
            if_negative(load<Indices<T>>(offsets + i), Vec<T>{}, sum_each<N>(partial)));
    }
  }
}

template <typename T>
void contract_rows(const Stencil<T>& stencil, const Spots<T>& spots, Table<T>& table,
                   const T* cells, int readable, int width, const T* rows, T* slopes) {
  const bool careful = table.edges || readable < width;
  specialise_cells<T>(width, careful, [&](auto n, auto care, auto own) JAXINTERP_LAMBDA {
    dot_cells<T, n, care>(table, cells, readable, own, rows);
  });
  specialise(stencil, [&](auto dims, auto taps) JAXINTERP_LAMBDA {
    const Footprint<T, dims, taps == 2 ? 2 : 0> footprint(stencil, spots, Window{});
    for (int i = 0; i < spots.count; i += kLanes<T>) {
      auto dots = [&](int tap) JAXINTERP_LAMBDA {
        return load<Vec<T>>(table.weight + tap * table.pitch + i);
      };
      footprint.add_slopes(i, dots, slopes);
    }
  });
}

template <typename T, int N, int kTaps, typename Width>
__attribute__((noinline)) void scatter_cells(const Table<T>& table, const T* rows, int64_t step,
                                             Width width, T* __restrict cells) {
  using V = Vec<T, N>;
  const int taps = kTaps ? kTaps : table.taps, pitch = table.pitch, count = table.count;
  auto row_of = [&](int i, int first) JAXINTERP_LAMBDA {
    prefetch(rows + i * step + first, count * step * sizeof(T));  // the next block's
    return load<V>(rows + i * step + first);
  };
  auto add = [&](int i) JAXINTERP_LAMBDA {
    if constexpr (kTaps) {
      T* at[kTaps];
      V weights[kTaps];
      for (int tap = 0; tap < taps; ++tap) {
        at[tap] = cells + table.offset[tap * pitch + i];
        weights[tap] = splat<V>(table.weight[tap * pitch + i]);
      }
      for (int first = 0; first < width; first += N) {
        const V row = row_of(i, first);
        for (int tap = 0; tap < taps; ++tap)
          store(at[tap] + first, load<V>(at[tap] + first) + weights[tap] * row);
      }
    } else {
      for (int first = 0; first < width; first += N) {
        const V row = row_of(i, first);
        for (int tap = 0; tap < taps; ++tap) {
          T* cell = cells + table.offset[tap * pitch + i] + first;
          store(cell, load<V>(cell) + table.weight[tap * pitch + i] * row);
        }
      }
    }
  };
  // Neighbouring points share cells, and would each wait for the other's sum. Take distant ones.
  // With one tap, reading the rows in order matters more.
  const int quarter = kTaps == 1 ? 0 : count / 4;
  for (int i = 0; i < quarter; ++i) {
    for (int k = 0; k < 4; ++k) add(k * quarter + i);
  }
  for (int i = 4 * quarter; i < count; ++i) add(i);
}

// One channel. Two taps that are neighbours in memory, as most are, are added as one pair.
template <typename T>
void scatter_scalars(const Table<T>& table, const T* values, T* __restrict cells) {
  using V = Vec<T>;
  using I = Indices<T>;
  using Pair = Vec<T, 2>;
  const int pitch = table.pitch, count = table.count;
  for (int tap = 0; tap < table.taps; tap += 2) {
    const int32_t* offsets = table.offset + tap * pitch;
    const T* weights = table.weight + tap * pitch;
    auto add_one = [&](int entry, int i) { cells[offsets[entry]] += weights[entry] * values[i]; };
    if (tap + 1 == table.taps) {
      for (int i = 0; i < count; ++i) add_one(i, i);
      break;
    }
    alignas(64) int32_t places[kPitch];
    alignas(64) T pairs[2 * kPitch];
    int end = 0;
    for (int i = 0; i < count; i += kLanes<T>) {
      const I low = load<I>(offsets + i), high = load<I>(offsets + pitch + i);
      const I paired = (high == low + 1) & ~low;
      if (!any_negative(~(low & high))) continue;
      store(places + end, paired < 0 ? low : -2 * (iota<I>() + 1));
      const V value = load<V>(values + i);
      V both[2] = {load<V>(weights + i) * value, load<V>(weights + pitch + i) * value};
      interleave<2>(both);
      store(pairs + 2 * end, both[0]), store(pairs + 2 * end + kLanes<T>, both[1]);
      end += kLanes<T>;
      for (uint32_t odd = signs(~paired & ~(low & high)); odd; odd &= odd - 1) {
        const int point = i + __builtin_ctz(odd);
        add_one(point, point), add_one(pitch + point, point);
      }
    }
    // Neighbouring points' pairs overlap, and a load that straddles a pending store must wait.
    constexpr int kStride = 4;
    for (int first = 0; first < kStride; ++first) {
      _Pragma("GCC unroll 4") for (int i = first; i < end; i += kStride) {
        store(cells + places[i], load<Pair>(cells + places[i]) + load<Pair>(pairs + 2 * i));
      }
    }
  }
}

template <typename T>
void scatter_rows(const Table<T>& table, const T* rows, int64_t step, int width, T* cells) {
  if (width == 1) return scatter_scalars(table, rows, cells);
  specialise_taps(table.taps, [&](auto taps) JAXINTERP_LAMBDA {
    constexpr int kTaps = taps;
    specialise_cells<T>(width, false, [&](auto n, auto, auto own) JAXINTERP_LAMBDA {
      scatter_cells<T, n, kTaps>(table, rows, step, own, cells);
    });
  });
}

}  // namespace jaxinterp::JAXINTERP_ISA
