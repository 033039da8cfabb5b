// Vectors, on GCC's and Clang's vector extensions. All intrinsics are in this file.
#pragma once

#include <stddef.h>

#include <cstdint>
#include <type_traits>
#include <utility>  // for index_sequence, which has no code

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__OPTIMIZE__)
#define JAXINTERP_LAMBDA __attribute__((always_inline))
#else
#define JAXINTERP_LAMBDA
#endif
#define JAXINTERP_INLINE inline JAXINTERP_LAMBDA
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

JAXINTERP_INLINE int round_up(int count, int unit) { return (count + unit - 1) / unit * unit; }

template <typename V>
JAXINTERP_INLINE V broadcast(Lane<V> x) {
  return x - V{};  // unlike adding zero, exact for -0, so it compiles to a broadcast
}

template <typename V>
JAXINTERP_INLINE V load(const Lane<V>* from) {
  typedef V Unaligned __attribute__((aligned(1), may_alias));
  return *static_cast<const Unaligned*>(static_cast<const void*>(from));
}

template <typename V>
JAXINTERP_INLINE void store(Lane<V>* to, V v) {
  typedef V Unaligned __attribute__((aligned(sizeof(Lane<V>))));
  *reinterpret_cast<Unaligned*>(to) = v;
}

template <typename To, typename V>
JAXINTERP_INLINE Vec<To, kLanesOf<V>> convert(V v) {
  using Result = Vec<To, kLanesOf<V>>;
  // GCC widens and narrows integers half a vector at a time, or even lane by lane.
  [[maybe_unused]] constexpr bool kIntegers = std::is_integral_v<To> && std::is_integral_v<Lane<V>>;
  [[maybe_unused]] constexpr bool kSigned = std::is_signed_v<Lane<V>>;
  [[maybe_unused]] constexpr int kFrom = kIntegers ? sizeof(Lane<V>) : 0, kTo = sizeof(To);
#if defined(__AVX512F__)
  if constexpr (kLanesOf<V> == 16) {
    if constexpr (kFrom == 1 && kTo == 4)
      return kSigned ? Result(_mm512_maskz_cvtepi8_epi32(0xffff, __m128i(v)))
                     : Result(_mm512_maskz_cvtepu8_epi32(0xffff, __m128i(v)));
    if constexpr (kFrom == 2 && kTo == 4)
      return kSigned ? Result(_mm512_maskz_cvtepi16_epi32(0xffff, __m256i(v)))
                     : Result(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(v)));
    if constexpr (kFrom == 4 && kTo == 1)
      return Result(_mm512_maskz_cvtepi32_epi8(0xffff, __m512i(v)));
    if constexpr (kFrom == 4 && kTo == 2)
      return Result(_mm512_maskz_cvtepi32_epi16(0xffff, __m512i(v)));
  }
#elif defined(__AVX2__)
  if constexpr (kLanesOf<V> == 8 && kFrom == 1 && kTo == 4) {
    const __m128i bytes = _mm_cvtsi64_si128(int64_t(v));
    return kSigned ? Result(_mm256_cvtepi8_epi32(bytes)) : Result(_mm256_cvtepu8_epi32(bytes));
  } else if constexpr (kLanesOf<V> == 8 && kFrom == 2 && kTo == 4) {
    return kSigned ? Result(_mm256_cvtepi16_epi32(__m128i(v)))
                   : Result(_mm256_cvtepu16_epi32(__m128i(v)));
  } else if constexpr (kLanesOf<V> == 8 && kFrom == 4 && kTo < 4) {
    const __m256i low = __m256i(v & ((1 << 8 * kTo) - 1));
    const __m128i halves =
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    if constexpr (kTo == 2) return Result(halves);
    if constexpr (kTo == 1) return Result(_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
  }
#endif
  return __builtin_convertvector(v, Result);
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
#elif defined(__aarch64__)
  if constexpr (sizeof(V) == 16) {
    return kWords ? vaddvq_u32(vcltzq_s32(int32x4_t(v)) & uint32x4_t{1, 2, 4, 8})
                  : vaddvq_u64(vcltzq_s64(int64x2_t(v)) & uint64x2_t{1, 2});
  }
#endif
  uint32_t bits = 0;
  for (int i = 0; i < kLanesOf<V>; ++i) bits |= uint32_t{v[i] < 0} << i;
  return bits;
}

template <typename V>
JAXINTERP_INLINE bool any_negative(V v) {
#if defined(__aarch64__)
  if constexpr (sizeof(V) == 16 && sizeof(Lane<V>) == 4) return vminvq_s32(int32x4_t(v)) < 0;
#endif
  return signs(v) != 0;
}

// All ones in the lanes whose bit is set.
template <typename V>
JAXINTERP_INLINE Mask<V> lanes_of(uint32_t bits) {
  using M = Mask<V>;
  return (broadcast<M>(bits & 0xffff) & (broadcast<M>(1) << iota<M>())) != 0;
}

// a * b + c. Spelled out where two routes must round alike, since a compiler may fuse either
// product of a sum.
template <typename V>
JAXINTERP_INLINE V multiply_add(V a, V b, V c) {
  [[maybe_unused]] constexpr bool kWords = sizeof(Lane<V>) == 4;
#if defined(__AVX512F__)
  if constexpr (sizeof(V) == 64)
    return kWords ? V(_mm512_fmadd_ps(__m512(a), __m512(b), __m512(c)))
                  : V(_mm512_fmadd_pd(__m512d(a), __m512d(b), __m512d(c)));
#endif
#if defined(__AVX2__)
  if constexpr (sizeof(V) == 32)
    return kWords ? V(_mm256_fmadd_ps(__m256(a), __m256(b), __m256(c)))
                  : V(_mm256_fmadd_pd(__m256d(a), __m256d(b), __m256d(c)));
#elif defined(__aarch64__)
  if constexpr (sizeof(V) == 16)
    return kWords ? V(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)))
                  : V(vfmaq_f64(float64x2_t(c), float64x2_t(a), float64x2_t(b)));
#endif
  return a * b + c;
}

// The lower (h = 0) or upper half of a vector.
template <typename V>
JAXINTERP_INLINE auto half(V v, int h) {
  using Half = Vec<Lane<V>, kLanesOf<V> / 2>;
#if defined(__AVX512F__)
  return Half(h ? _mm512_maskz_extracti32x8_epi32(0xff, __m512i(v), 1)
                : _mm512_maskz_extracti32x8_epi32(0xff, __m512i(v), 0));
#elif defined(__AVX2__)
  return Half(h ? _mm256_extracti128_si256(__m256i(v), 1) : _mm256_castsi256_si128(__m256i(v)));
#else
  return Half{v[2 * h], v[2 * h + 1]};
#endif
}

// Non-negative indices times a non-negative stride, in 64 bits.
JAXINTERP_INLINE Vec<int64_t> widen_multiply(Indices<int64_t> index, int64_t stride) {
  using W = Vec<int64_t>;
#if defined(__AVX512F__)
  return W(_mm512_maskz_cvtepu32_epi64(0xff, __m256i(index))) * stride;
#elif defined(__AVX2__)
  const __m256i wide = _mm256_cvtepu32_epi64(__m128i(index));
  const W low = W(_mm256_mul_epu32(wide, _mm256_set1_epi64x(stride)));
  if (__builtin_expect(stride >> 32 == 0, 1)) return low;
  return low + (W(_mm256_mul_epu32(wide, _mm256_set1_epi64x(stride >> 32))) << 32);
#else
  return W{index[0] * stride, index[1] * stride};
#endif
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
#elif defined(__aarch64__)
  if constexpr (sizeof(V) == 16)
    return kWords ? V(vrndmq_f32(float32x4_t(v))) : V(vrndmq_f64(float64x2_t(v)));
#endif
  const V cut = convert<Lane<V>>(convert<int32_t>(v));
  return cut > v ? cut - 1 : cut;
}

// Into L2, which can have more misses in flight than L1.
JAXINTERP_INLINE void prefetch(const void* address, int64_t bytes_ahead = 0) {
  asm volatile("");  // or GCC drops each call of a function that does nothing else
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) + bytes_ahead), 0,
                     2);
}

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
// A pattern applied to each 16 bytes on their own, which every instruction set does cheaply.
template <typename Pattern, int kPiece>
struct Within {
  static constexpr int at(int i, int n) {
    const int from = Pattern::at(i % kPiece, kPiece);
    return i / kPiece * kPiece + from % kPiece + from / kPiece * n;
  }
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

// Vector k of three that are interleaved or, with kUndo, pulled apart. Step 0 takes its lanes from
// the first two inputs, and step 1 adds those of the third.
template <bool kUndo, int k, int kStep>
struct Thirds {
  static constexpr int at(int i, int n) {
    const int from = kUndo ? 3 * i + k : (k * n + i) % 3 * n + (k * n + i) / 3;
    return from < 2 * n ? (kStep ? i : from) : (kStep ? from - n : i);
  }
};
template <bool kUndo, typename V>
JAXINTERP_INLINE void shuffle_three(V* v) {
  const V a = v[0], b = v[1], c = v[2];
  v[0] = shuffle<Thirds<kUndo, 0, 1>>(shuffle<Thirds<kUndo, 0, 0>>(a, b), c);
  v[1] = shuffle<Thirds<kUndo, 1, 1>>(shuffle<Thirds<kUndo, 1, 0>>(a, b), c);
  v[2] = shuffle<Thirds<kUndo, 2, 1>>(shuffle<Thirds<kUndo, 2, 0>>(a, b), c);
}

// Interleaves 3 vectors, or a power of two, lane by lane. With as many vectors as lanes, that is a
// transpose.
template <int N, typename V>
JAXINTERP_INLINE void interleave(V* v) {
  if constexpr (N == 3) return shuffle_three<false>(v);
  JAXINTERP_UNROLL
  for (int round = 1; round < N && N != 3; round *= 2) {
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
  if constexpr (N == 3) return shuffle_three<true>(v);
  JAXINTERP_UNROLL
  for (int round = 1; round < N && N != 3; round *= 2) {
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

// Copies fewer than 2 * kPiece bytes, in pieces whose sizes are known at compile time.
template <int kPiece>
JAXINTERP_INLINE void copy_few(void* to, const void* from, int bytes) {
  if (bytes >= kPiece) {
    __builtin_memcpy(to, from, kPiece);
    __builtin_memcpy(static_cast<char*>(to) + bytes - kPiece,
                     static_cast<const char*>(from) + bytes - kPiece, kPiece);
  } else if constexpr (kPiece > 1) {
    copy_few<kPiece / 2>(to, from, bytes);
  }
}

// Up to a vector. Out of line, because nearly every loop ends in one.
__attribute__((noinline)) inline void copy_part(void* to, const void* from, int bytes) {
  copy_few<kVectorBytes>(to, from, bytes);
}

// The first `count` lanes, from 0 to all, and zeros. Touches no memory beyond them.
template <typename V>
JAXINTERP_INLINE V load_first(const Lane<V>* from, int count) {
  const int bytes = count * int{sizeof(Lane<V>)};
#if defined(__AVX512F__)
  const uint64_t mask = _bzhi_u64(~uint64_t{0}, bytes);
  [[maybe_unused]] const uint32_t words = _bzhi_u32(~0u, bytes / 4);
  if constexpr (sizeof(V) == 64 && sizeof(Lane<V>) >= 4)
    return V(_mm512_maskz_loadu_epi32(words, from));
  if constexpr (sizeof(V) == 64) return V(_mm512_maskz_loadu_epi8(mask, from));
  if constexpr (sizeof(V) == 32) return V(_mm256_maskz_loadu_epi8(mask, from));
  if constexpr (sizeof(V) == 16) return V(_mm_maskz_loadu_epi8(mask, from));
#elif defined(__AVX2__)
  [[maybe_unused]] const auto* floats = reinterpret_cast<const float*>(from);
  if constexpr (sizeof(Lane<V>) >= 4 && sizeof(V) == 32) {
    return V(_mm256_maskload_ps(floats, __m256i(iota<Vec<int32_t, 8>>() < bytes / 4)));
  }
  if constexpr (sizeof(Lane<V>) >= 4 && sizeof(V) == 16) {
    return V(_mm_maskload_ps(floats, __m128i(iota<Vec<int32_t, 4>>() < bytes / 4)));
  }
#endif
  V v{};
  copy_part(&v, from, bytes);
  return v;
}

template <typename V>
JAXINTERP_INLINE void store_first(Lane<V>* to, V v, int count) {
  const int bytes = count * int{sizeof(Lane<V>)};
#if defined(__AVX512F__)
  const uint64_t mask = _bzhi_u64(~uint64_t{0}, bytes);
  [[maybe_unused]] const uint32_t words = _bzhi_u32(~0u, bytes / 4);
  if constexpr (sizeof(V) == 64 && sizeof(Lane<V>) >= 4)
    return _mm512_mask_storeu_epi32(to, words, __m512i(v));
  if constexpr (sizeof(V) == 64) return _mm512_mask_storeu_epi8(to, mask, __m512i(v));
  if constexpr (sizeof(V) == 32) return _mm256_mask_storeu_epi8(to, mask, __m256i(v));
  if constexpr (sizeof(V) == 16) return _mm_mask_storeu_epi8(to, mask, __m128i(v));
#endif
  copy_part(to, &v, bytes);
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

// Two floats from each of two places.
JAXINTERP_INLINE Vec<float, 4> load_pairs(const float* low, const float* high) {
#if defined(__SSE2__)
  const __m128 first = __m128(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(low)));
  return Vec<float, 4>(_mm_loadh_pi(first, reinterpret_cast<const __m64*>(high)));
#else
  double pairs[2];
  __builtin_memcpy(pairs, low, 8), __builtin_memcpy(pairs + 1, high, 8);
  return Vec<float, 4>(Vec<double, 2>{pairs[0], pairs[1]});
#endif
}

// Between floats and the bits of float16s, rounding to the nearest even.
template <int N>
JAXINTERP_INLINE Vec<float, N> from_float16(Vec<uint16_t, N> half) {
  using F = Vec<float, N>;
  using U = Vec<uint32_t, N>;
#if defined(__AVX512F__)
  if constexpr (N == 16) return F(_mm512_maskz_cvtph_ps(0xffff, __m256i(half)));
#endif
#if defined(__AVX2__)
  if constexpr (N == 8) return F(_mm256_cvtph_ps(__m128i(half)));
#elif defined(__aarch64__)
  if constexpr (N == 4) return F(vcvt_f32_f16(float16x4_t(half)));
#endif
  const U bits = convert<uint32_t>(half), magnitude = bits & 0x7fff;
  const U subnormal = U(convert<float>(convert<int32_t>(magnitude)) * 0x1p-24f);
  const U normal = (magnitude << 13) + ((127 - 15) << 23), special = magnitude << 13 | 0x7f800000;
  const U finite = magnitude < 0x400 ? subnormal : normal;
  return F((magnitude < 0x7c00 ? finite : special) | bits >> 15 << 31);
}

template <int N>
JAXINTERP_INLINE Vec<uint16_t, N> to_float16(Vec<float, N> x) {
  using H [[maybe_unused]] = Vec<uint16_t, N>;
  using U = Vec<uint32_t, N>;
#if defined(__AVX512F__)
  if constexpr (N == 16) return H(_mm512_maskz_cvtps_ph(0xffff, __m512(x), 0));
#endif
#if defined(__AVX2__)
  if constexpr (N == 8) return H(_mm256_cvtps_ph(__m256(x), 0));
#elif defined(__aarch64__)
  if constexpr (N == 4) return H(vcvt_f16_f32(float32x4_t(x)));
#endif
  const U magnitude = U(x) & 0x7fffffff;
  // Adding one half shifts a small number's bits to where a subnormal float16 has them.
  const U subnormal = U(Vec<float, N>(magnitude) + 0.5f) - 0x3f000000;
  const U normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const U finite = magnitude < (127 - 14) << 23 ? subnormal : normal;
  const U special = magnitude > 0x7f800000 ? U{} + 0x7e00 : U{} + 0x7c00;
  return convert<uint16_t>((magnitude < (127 + 16) << 23 ? finite : special) | U(x) >> 31 << 15);
}

template <typename F, size_t... I>
JAXINTERP_INLINE void repeat(F f, std::index_sequence<I...>) {
  (f(int{I}), ...);
}

// Calls `f(0)` to `f(count - 1)`: unrolled if kCount, which is then the count, is not 0. Compilers
// leave a nest of short loops rolled, and its vectors in memory, or unroll one of unknown length.
template <int kCount, typename F>
JAXINTERP_INLINE void repeat(int count, F f) {
  if constexpr (kCount > 0) {
    repeat(f, std::make_index_sequence<kCount>());
  } else {
    _Pragma("GCC unroll 1") for (int i = 0; i < count; ++i) f(i);
  }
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
