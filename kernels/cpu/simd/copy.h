// Moving values between layouts and dtypes.
#pragma once

#include "drivers/tuning.h"
#include "microkernels.h"
#include "simd/dtypes.h"
#include "simd/vec.h"
#include "simd/weights.h"

namespace jaxinterp::JAXINTERP_ISA {

// Copies `lines` stretches of `length` elements each, which start `from_step` and `to_step` apart.
template <typename T, typename From, typename To>
__attribute__((noinline)) void copy_lines(const void* source, int64_t from_step, void* target,
                                          int64_t to_step, int64_t lines, int64_t length,
                                          bool streams) {
  using Raw = Vec<typename From::Bits, kLanes<T>>;
  if (from_step == length && to_step == length) length *= lines, lines = 1;
  for (int64_t line = 0; line < lines; ++line) {
    const auto* from = static_cast<const typename From::Bits*>(source) + line * from_step;
    auto* to = static_cast<typename To::Bits*>(target) + line * to_step;
    auto part = [&](int64_t i, int count) JAXINTERP_LAMBDA {
      store_first(to + i, To::narrow(From::template widen<T>(load_first<Raw>(from + i, count))),
                  count);
    };
    int64_t i = 0;
    const bool bypass = streams && std::is_same_v<To, Plain<T>> && length >= 4 * kLanes<T>;
    if (bypass) part(0, i = -reinterpret_cast<uintptr_t>(to) % kVectorBytes / sizeof(T));
    for (; i + kLanes<T> <= length; i += kLanes<T>) {
      prefetch(from + i, kStreamAhead);
      const auto v = To::narrow(From::template widen<T>(load<Raw>(from + i)));
      bypass ? stream(to + i, v) : store(to + i, v);
    }
    if (i < length) part(i, length - i);
  }
}

template <typename T>
void convert_lines(const View& from, int64_t from_step, const View& to, int64_t to_step,
                   int64_t lines, int64_t length, bool streams) {
  auto run = [&](auto source, auto target) JAXINTERP_LAMBDA {
    copy_lines<T, decltype(source), decltype(target)>(from.data, from_step, to.data, to_step, lines,
                                                      length, streams);
  };
  if (from.dtype != kDtypeOf<T>) {
    with_other_dtype<T>(from.dtype, [&](auto stored) JAXINTERP_LAMBDA { run(stored, Plain<T>()); });
  } else if (to.dtype != kDtypeOf<T>) {
    with_narrow_dtype(to.dtype, [&](auto stored) JAXINTERP_LAMBDA { run(Plain<T>(), stored); });
  } else {
    run(Plain<T>(), Plain<T>());
  }
}

// Transposes between planes and rows, N channels at a time. kDense: the rows are N apart, and all
// of that may be touched, so that a vector holds several. Otherwise N is a whole vector.
template <typename T, int N, bool kDense, bool kToRows>
__attribute__((noinline)) void transpose(const View planes, const View rows, int64_t count,
                                         int channels, bool streams) {
  using V = Vec<T>;
  for (int first = 0; first < channels; first += N) {
    const int present = min(channels - first, N);
    T* const plane = static_cast<T*>(planes.data) + first * planes.channel_step;
    auto vectors = [&](int64_t i, int points) JAXINTERP_LAMBDA {
      T* const row = static_cast<T*>(rows.data) + i * rows.step + first;
      auto in_rows = [&](int k)
                         JAXINTERP_LAMBDA { return row + k * (kDense ? kLanes<T> : rows.step); };
      auto filled = [&](int k) JAXINTERP_LAMBDA {  // lanes of vector k of the rows
        if (kDense) return min(max(points * N - k * kLanes<T>, 0), kLanes<T>);
        return k >= points ? 0 : rows.padded ? N : present;
      };
      auto read = [](const T* from, int lanes) JAXINTERP_LAMBDA {
        if (kToRows || kDense) prefetch(from, kToRows ? kPlanesAhead : kStreamAhead);
        return lanes == kLanes<T> ? load<V>(from) : load_first<V>(from, lanes);
      };
      V v[N];
      JAXINTERP_UNROLL
      for (int k = 0; k < N; ++k) {
        if constexpr (kToRows) {
          v[k] = k < present ? read(plane + k * planes.channel_step + i, points) : V{};
        } else {
          v[k] = filled(k) ? read(in_rows(k), filled(k)) : V{};
        }
      }
      kToRows ? interleave<N>(v) : deinterleave<N>(v);
      // Streaming to many places at once needs each cache line to be written in one go.
      const bool bypass = streams && (kVectorBytes == 64 || (kDense && kToRows));
      const Combine how = bypass ? Combine::kStream : Combine::kSet;
      JAXINTERP_UNROLL
      for (int k = 0; k < N; ++k) {
        if constexpr (kToRows) {
          if (kDense && !bypass) prefetch(in_rows(k), N * kStreamAhead);
          if (filled(k)) write(in_rows(k), v[k], filled(k), how);
        } else {
          if (k < present) write(plane + k * planes.channel_step + i, v[k], points, how);
        }
      }
    };
    int64_t i = 0;
    for (; i + kLanes<T> <= count; i += kLanes<T>) vectors(i, kLanes<T>);
    if (i < count) vectors(i, count - i);
  }
}

template <typename T, bool kToRows>
void transpose(const View& planes, View rows, int64_t count, int channels, bool streams) {
  const bool whole = rows.padded || rows.step == channels;
  if (whole && (rows.step <= 4 || rows.step == 8) && channels <= rows.step) {
    return specialise<2, 3, 4, 8>(rows.step, [&](auto n) JAXINTERP_LAMBDA {
      transpose<T, n, true, kToRows>(planes, rows, count, channels, streams);
    });
  }
  rows.padded &= rows.step % kLanes<T> == 0;
  transpose<T, kLanes<T>, false, kToRows>(planes, rows, count, channels, streams);
}

template <typename T>
void copy(const View& from, const View& to, int64_t count, int channels, bool streams) {
  auto is_rows = [&](const View& x) { return x.channel_step == 1 && x.step > 1 && channels > 1; };
  if (from.step == 1 && to.step == 1) {
    return convert_lines<T>(from, from.channel_step, to, to.channel_step, channels, count, streams);
  }
  if ((from.channel_step == 1 && to.channel_step == 1 && channels > 1)) {
    return convert_lines<T>(from, from.step, to, to.step, count, channels, streams);
  }

  const bool widens = from.dtype != kDtypeOf<T>;
  if (widens || to.dtype != kDtypeOf<T>) {
    // Changes the layout in the working dtype, through a buffer laid out as the stored side is.
    constexpr int kElements = 16 * kMaxWidth;
    alignas(64) T buffer[kElements];
    const View& stored = widens ? from : to;
    const int64_t most = kElements / channels / kMaxLanes * kMaxLanes;
    for (int64_t done = 0; done < count; done += most) {
      const int64_t n = min(most, count - done);
      auto rest = [&](View x) {
        x.data = static_cast<char*>(x.data) + done * x.step * kDtypeBytes[int(x.dtype)];
        return x;
      };
      const View middle = {buffer, kDtypeOf<T>, is_rows(stored) ? channels : 1,
                           is_rows(stored) ? 1 : n};
      auto change_dtype = [&](View a, View b) {
        if (stored.step == 1 || is_rows(stored)) return copy<T>(a, b, n, channels, false);
        for (int c = 0; c < channels; ++c) {
          convert_lines<T>(a, a.step, b, b.step, n, 1, false);
          for (int side = 0; side < 2; ++side) {
            View& x = side ? a : b;
            x.data = static_cast<char*>(x.data) + x.channel_step * kDtypeBytes[int(x.dtype)];
          }
        }
      };
      widens ? change_dtype(rest(from), middle) : copy<T>(rest(from), middle, n, channels, false);
      widens ? copy<T>(middle, rest(to), n, channels, streams) : change_dtype(middle, rest(to));
    }
    return;
  }

  if (from.step == 1 && is_rows(to)) return transpose<T, true>(from, to, count, channels, streams);
  if (is_rows(from) && to.step == 1) return transpose<T, false>(to, from, count, channels, streams);
  const T* const source = static_cast<const T*>(from.data);
  T* const target = static_cast<T*>(to.data);
  auto repeat = [](T* line, T x, int64_t length) JAXINTERP_LAMBDA {
    for (int64_t i = 0; i < length; i += kLanes<T>) {
      write(line + i, broadcast<Vec<T>>(x), length - i, Combine::kSet);
    }
  };
  if (from.channel_step == 0 && is_rows(to)) {
    for (int64_t i = 0; i < count; ++i)
      repeat(target + i * to.step, source[i * from.step], channels);
    return;
  }
  for (int c = 0; c < channels; ++c) {
    const T* line = source + c * from.channel_step;
    if (from.step == 0 && to.step == 1) {
      repeat(target + c * to.channel_step, *line, count);
    } else {
      for (int64_t i = 0; i < count; ++i)
        target[c * to.channel_step + i * to.step] = line[i * from.step];
    }
  }
}

template <typename T>
void accumulate(const T* terms, int64_t count, const T* before, T* sums) {
  for (int64_t i = 0; i < count; i += kLanes<T>) {
    const int lanes = min<int64_t>(count - i, kLanes<T>);
    write(sums + i, load_ahead(before + i, lanes) + load_ahead(terms + i, lanes), lanes,
          Combine::kSet);
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
