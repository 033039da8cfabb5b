// Vectors, on GCC's and Clang's vector extensions. All intrinsics are in this file.
#pragma once

#include <stddef.h>

#include <cstdint>
#include <type_traits>
#include <utility>  // for index_sequence, which has no code

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#define JAXINTERP_INLINE inline __attribute__((always_inline))
#define JAXINTERP_LAMBDA __attribute__((always_inline))
#define JAXINTERP_UNROLL _Pragma("GCC unroll 16")

namespace jaxinterp::JAXINTERP_ISA {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <typename T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <typename T, int N>
struct VecOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <typename T, int N = kLanes<T>>
using Vec = typename VecOf<T, N>::Type;

// One index for each lane of Vec<T>.
template <typename T>
using Indices = Vec<int32_t, kLanes<T>>;

template <typename V>
using Lane = std::decay_t<decltype(V{}[0])>;
template <typename V>
constexpr int kLanesOf = sizeof(V) / sizeof(Lane<V>);

template <typename T>
JAXINTERP_INLINE T min(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
JAXINTERP_INLINE T max(T a, T b) {
  return a > b ? a : b;
}

template <typename V>
JAXINTERP_INLINE V splat(Lane<V> x) {
  return x - V{};  // unlike adding zero, exact for -0, so it compiles to a broadcast
}

template <typename V>
JAXINTERP_INLINE V load(const Lane<V>* from) {
  typedef V Unaligned __attribute__((aligned(sizeof(Lane<V>))));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <typename V>
JAXINTERP_INLINE void store(Lane<V>* to, V v) {
  typedef V Unaligned __attribute__((aligned(sizeof(Lane<V>))));
  *reinterpret_cast<Unaligned*>(to) = v;
}

template <typename To, typename V>
JAXINTERP_INLINE Vec<To, kLanesOf<V>> convert(V v) {
  return __builtin_convertvector(v, Vec<To, kLanesOf<V>>);
}

// The integer vector that comparing two V gives.
template <typename V>
using Mask = decltype(V{} < V{});

template <typename V, size_t... I>
JAXINTERP_INLINE V iota(std::index_sequence<I...>) {
  return V{Lane<V>(I)...};
}
template <typename V>
JAXINTERP_INLINE V iota() {
  return iota<V>(std::make_index_sequence<kLanesOf<V>>());
}

// `a` where `sign`, which may have narrower lanes, is negative, and `b` elsewhere.
template <typename S, typename V>
JAXINTERP_INLINE V if_negative(S sign, V a, V b) {
  static_assert(sizeof(S) <= sizeof(V), "narrowing would lose the sign");
  return __builtin_convertvector(sign, Mask<V>) < 0 ? a : b;
}

// One bit for each negative lane.
template <typename V>
JAXINTERP_INLINE uint32_t signs(V v) {
  [[maybe_unused]] constexpr bool kWords = sizeof(Lane<V>) == 4;
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64)
    return kWords ? _mm512_movepi32_mask(__m512i(v)) : _mm512_movepi64_mask(__m512i(v));
#endif
#if defined(__AVX2__)
  if constexpr (sizeof(V) == 32)
    return kWords ? _mm256_movemask_ps(__m256(v)) : _mm256_movemask_pd(__m256d(v));
#endif
#if defined(__SSE2__)
  if constexpr (sizeof(V) == 16)
    return kWords ? _mm_movemask_ps(__m128(v)) : _mm_movemask_pd(__m128d(v));
#endif
  uint32_t bits = 0;
  for (int i = 0; i < kLanesOf<V>; ++i) bits |= uint32_t{v[i] < 0} << i;
  return bits;
}

template <typename V>
JAXINTERP_INLINE bool any_negative(V v) {
  return signs(v) != 0;
}

// For lanes that fit an int32.
template <typename V>
JAXINTERP_INLINE V floor(V v) {
  [[maybe_unused]] constexpr bool kWords = sizeof(Lane<V>) == 4;
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64)
    return kWords ? V(_mm512_maskz_roundscale_ps(0xffff, __m512(v), _MM_FROUND_FLOOR))
                  : V(_mm512_maskz_roundscale_pd(0xff, __m512d(v), _MM_FROUND_FLOOR));
#elif defined(__AVX2__)
  if constexpr (sizeof(V) == 32)
    return kWords ? V(_mm256_floor_ps(__m256(v))) : V(_mm256_floor_pd(__m256d(v)));
#endif
  const V cut = convert<Lane<V>>(convert<int32_t>(v));
  return cut > v ? cut - 1 : cut;
}

// Into L2, which can have more misses in flight than L1.
JAXINTERP_INLINE void prefetch(const void* address, int64_t bytes_ahead = 0) {
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + bytes_ahead), 0,
                     2);
}

// Hardware prefetchers stop at each page and lose track of dozens of streams, so a read of `count`
// elements asks for the data this many bytes ahead. A short read is unlikely to be continued.
JAXINTERP_INLINE int ahead_of(int64_t count) { return count < 64 ? 0 : 1024; }

// Lane i of the result is lane `Pattern::at(i, lanes)` of a and b laid end to end.
template <typename Pattern, typename V, size_t... I>
JAXINTERP_INLINE V shuffle(V a, V b, std::index_sequence<I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::at(I, sizeof...(I))...);
#else
  return __builtin_shuffle(a, b, Mask<V>{Pattern::at(I, sizeof...(I))...});
#endif
}
template <typename Pattern, typename V>
JAXINTERP_INLINE V shuffle(V a, V b) {
  return shuffle<Pattern>(a, b, std::make_index_sequence<kLanesOf<V>>());
}

template <int kHalf>
struct Zip {
  static constexpr int at(int i, int n) { return i / 2 + i % 2 * n + kHalf * n / 2; }
};
template <int kOdd>
struct Unzip {
  static constexpr int at(int i, int) { return 2 * i + kOdd; }
};
struct Previous {
  static constexpr int at(int i, int n) { return n - 1 + i; }
};
template <int kDistance>
struct Swap {
  static constexpr int at(int i, int) { return i ^ kDistance; }
};

// Combines all lanes.
template <int kDistance = 1, typename V, typename F>
JAXINTERP_INLINE Lane<V> reduce(V v, F combine) {
  if constexpr (kDistance == kLanesOf<V>) {
    return v[0];
  } else {
    return reduce<2 * kDistance>(combine(v, shuffle<Swap<kDistance>>(v, v)), combine);
  }
}

// Interleaves N vectors lane by lane. With as many vectors as lanes, that is a transpose.
template <int N, typename V>
JAXINTERP_INLINE void interleave(V* v) {
  JAXINTERP_UNROLL
  for (int round = 1; round < N; round *= 2) {
    V next[N];
    JAXINTERP_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      next[2 * i] = shuffle<Zip<0>>(v[i], v[i + N / 2]);
      next[2 * i + 1] = shuffle<Zip<1>>(v[i], v[i + N / 2]);
    }
    JAXINTERP_UNROLL
    for (int i = 0; i < N; ++i) v[i] = next[i];
  }
}

template <int N, typename V>
JAXINTERP_INLINE void deinterleave(V* v) {
  JAXINTERP_UNROLL
  for (int round = 1; round < N; round *= 2) {
    V next[N];
    JAXINTERP_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      next[i] = shuffle<Unzip<0>>(v[2 * i], v[2 * i + 1]);
      next[i + N / 2] = shuffle<Unzip<1>>(v[2 * i], v[2 * i + 1]);
    }
    JAXINTERP_UNROLL
    for (int i = 0; i < N; ++i) v[i] = next[i];
  }
}

// The first `count` lanes, from 0 to all, and zeros. Touches no memory beyond them.
template <typename V>
JAXINTERP_INLINE V load_first(const Lane<V>* from, int count) {
  [[maybe_unused]] const int words = count * int{sizeof(Lane<V>) / 4};
#if defined(__AVX512F__)
  const __mmask16 mask = (1u << words) - 1;
  if constexpr (sizeof(V) == 64) return V(_mm512_maskz_loadu_epi32(mask, from));
  if constexpr (sizeof(V) == 32) return V(_mm256_maskz_loadu_epi32(mask, from));
  if constexpr (sizeof(V) == 16) return V(_mm_maskz_loadu_epi32(mask, from));
#elif defined(__AVX2__)
  const auto* floats = reinterpret_cast<const float*>(from);
  if constexpr (sizeof(V) == 32) {
    return V(_mm256_maskload_ps(floats, __m256i(iota<Vec<int32_t, 8>>() < words)));
  }
  if constexpr (sizeof(V) == 16) {
    return V(_mm_maskload_ps(floats, __m128i(iota<Vec<int32_t, 4>>() < words)));
  }
#endif
  V v{};
  JAXINTERP_UNROLL
  for (int i = 0; i < kLanesOf<V>; ++i) {
    if (i < count) v[i] = from[i];
  }
  return v;
}

template <typename V>
JAXINTERP_INLINE void store_first(Lane<V>* to, V v, int count) {
#if defined(__AVX512F__)
  const __mmask16 mask = (1u << count * int{sizeof(Lane<V>) / 4}) - 1;
  if constexpr (sizeof(V) == 64) return _mm512_mask_storeu_epi32(to, mask, __m512i(v));
  if constexpr (sizeof(V) == 32) return _mm256_mask_storeu_epi32(to, mask, __m256i(v));
  if constexpr (sizeof(V) == 16) return _mm_mask_storeu_epi32(to, mask, __m128i(v));
#endif
  JAXINTERP_UNROLL
  for (int i = 0; i < kLanesOf<V>; ++i) {
    if (i < count) to[i] = v[i];
  }
}

// Stores the lanes whose bits are set, side by side, and counts them. May write a whole vector.
JAXINTERP_INLINE int store_selected(int32_t* to, Vec<int32_t> v, uint32_t bits) {
#if defined(__AVX512F__)
  store(to, Vec<int32_t>(_mm512_maskz_compress_epi32(bits, __m512i(v))));
  return __builtin_popcount(bits);
#else
  int count = 0;
  JAXINTERP_UNROLL
  for (int i = 0; i < kLanes<int32_t>; ++i) to[count] = v[i], count += bits >> i & 1;
  return count;
#endif
}

// A store that bypasses the cache, if the vector is aligned. The rest of its cache line must be
// stored next, or soon.
template <typename V>
JAXINTERP_INLINE void stream(Lane<V>* to, V v) {
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64) {
    if (reinterpret_cast<uintptr_t>(to) % 64 == 0) {
      return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(v));
    }
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(V) == 32) {
    if (reinterpret_cast<uintptr_t>(to) % 32 == 0) {
      return _mm256_stream_si256(reinterpret_cast<__m256i*>(to), __m256i(v));
    }
  }
#endif
  store(to, v);
}

inline void fence() {
#if defined(__AVX2__)
  _mm_sfence();
#endif
}

template <typename V, typename Half>
JAXINTERP_INLINE V join(Half low, Half high) {
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64) {
    return V(_mm512_insertf32x8(_mm512_castps256_ps512(__m256(low)), __m256(high), 1));
  } else
#endif
#if defined(__AVX2__)
      if constexpr (sizeof(V) == 32) {
    return V(_mm256_insertf128_ps(_mm256_castps128_ps256(__m128(low)), __m128(high), 1));
  } else
#endif
  {
    return V(Vec<Half, 2>{low, high});
  }
}

// `part(0)`, `part(1)` and so on, laid end to end.
template <typename V, typename Part, int kFirst = 0, typename F>
JAXINTERP_INLINE V join_all(F part) {
  if constexpr (sizeof(V) == sizeof(Part)) {
    return part(kFirst);
  } else {
    using Half = Vec<Lane<V>, kLanesOf<V> / 2>;
    constexpr int kMiddle = kFirst + sizeof(Half) / sizeof(Part);
    return join<V>(join_all<Half, Part, kFirst>(part), join_all<Half, Part, kMiddle>(part));
  }
}

// The sum of each N consecutive lanes of N vectors.
template <int N, typename V>
JAXINTERP_INLINE V sum_each(V* v) {
  JAXINTERP_UNROLL
  for (int half = N / 2; half > 0; half /= 2) {
    JAXINTERP_UNROLL
    for (int k = 0; k < half; ++k) {
      deinterleave<2>(v + 2 * k);
      v[k] = v[2 * k] + v[2 * k + 1];
    }
  }
  return v[0];
}

// `from[offsets[i]]`. Gather instructions are several times slower than this on AMD's processors,
// and on Intel's that have the Downfall fix.
template <typename T>
JAXINTERP_INLINE Vec<T> gather(const T* from, const int32_t* offsets) {
  asm("" : "+r"(offsets) : "r"(from));  // reloading each offset beats keeping it in a register
  using Part = Vec<T, 16 / sizeof(T)>;
  return join_all<Vec<T>, Part>([&](int k) JAXINTERP_LAMBDA {
    const int32_t* own = offsets + k * kLanesOf<Part>;
    if constexpr (sizeof(T) == 4) {
      return Part{from[own[0]], from[own[1]], from[own[2]], from[own[3]]};
    } else {
      return Part{from[own[0]], from[own[1]]};
    }
  });
}

// N / 2 pairs of neighbours, laid end to end.
template <typename T, int N>
JAXINTERP_INLINE auto load_pairs(const T* from, const int32_t* offsets) {
#if defined(__SSE2__)
  if constexpr (sizeof(T) == 4 && N == 4) {
    const __m128 low = __m128(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from + offsets[0])));
    return Vec<T, N>(_mm_loadh_pi(low, reinterpret_cast<const __m64*>(from + offsets[1])));
  } else
#endif
      if constexpr (N > 2) {
    return join<Vec<T, N>>(load_pairs<T, N / 2>(from, offsets),
                           load_pairs<T, N / 2>(from, offsets + N / 4));
  } else if constexpr (sizeof(T) == 4) {
    double pair;
    __builtin_memcpy(&pair, from + *offsets, sizeof(pair));
    return pair;
  } else {
    return load<Vec<T, 2>>(from + *offsets);
  }
}

// `from[offsets[i]]` and the element after it, with one load for both.
template <typename T>
JAXINTERP_INLINE void gather_pairs(const T* from, const int32_t* offsets, Vec<T>* both) {
  asm("" : "+r"(offsets) : "r"(from));  // as in `gather`
  both[0] = load_pairs<T, kLanes<T>>(from, offsets);
  both[1] = load_pairs<T, kLanes<T>>(from, offsets + kLanes<T> / 2);
  deinterleave<2>(both);
}

// Calls `f` with the compile-time constant among `kCases` that equals `value`, or else the last.
template <int kCase, int... kCases, typename F>
JAXINTERP_INLINE void specialise(int value, F f) {
  if constexpr (sizeof...(kCases) > 0) {
    if (value != kCase) return specialise<kCases...>(value, f);
  }
  f(std::integral_constant<int, kCase>());
}

}  // namespace jaxinterp::JAXINTERP_ISA
