// Reading a grid in its stored dtype, with 64-bit offsets.
#pragma once

#include "microkernels.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

template <typename U>
JAXINTERP_INLINE auto from_float16(U bits) {
  using F = Vec<float, kLanesOf<U>>;
  const U magnitude = bits & 0x7fff;
  const U subnormal = U(convert<float>(convert<int32_t>(magnitude)) * 0x1p-24f);
  const U normal = (magnitude << 13) + ((127 - 15) << 23), special = magnitude << 13 | 0x7f800000;
  return F((magnitude < 0x400    ? subnormal
            : magnitude < 0x7c00 ? normal
                                 : special) |
           bits >> 15 << 31);
}

// Narrow elements become words one by one, and then floats a vector at a time.
template <typename Stored, typename Word, typename T, typename F>
JAXINTERP_INLINE void gather_words(const Stored* data, const Vec<int64_t, kLanes<T>>* offsets,
                                   int count, F widen, Vec<T>* nodes) {
  constexpr int kN = kLanes<T>;
  Word words[kMaxTaps * kMaxTaps * kMaxTaps * kN];
  for (int k = 0; k < count; ++k) {
    int64_t places[kN];
    store(places, max(offsets[k], Vec<int64_t, kN>{}));
    asm("" : "+m"(places));
    JAXINTERP_UNROLL
    for (int i = 0; i < kN; ++i) words[k * kN + i] = data[places[i]];
  }
  for (int k = 0; k < count; ++k) {
    const auto outside = convert<int32_t>(offsets[k] < 0);
    nodes[k] =
        if_negative(outside, Vec<T>{}, convert<T>(widen(load<Vec<Word, kN>>(words + k * kN))));
  }
}

// Fills `count` vectors of nodes from one channel. Zero where the offset is negative.
template <typename T>
__attribute__((noinline)) void gather_any(const Source& source, int64_t channel,
                                          const Vec<int64_t, kLanes<T>>* offsets, int count,
                                          Vec<T>* nodes) {
  using Words = Vec<uint32_t, kLanes<T>>;
  auto read = [&](auto stored, auto word, auto widen) JAXINTERP_LAMBDA {
    using Stored = decltype(stored);
    gather_words<Stored, decltype(word), T>(static_cast<const Stored*>(source.data) + channel,
                                            offsets, count, widen, nodes);
  };
  auto same = [](auto x) JAXINTERP_LAMBDA { return x; };
  switch (source.dtype) {
    case Dtype::kF32:
      return read(float(), T(), same);
    case Dtype::kF64:
      return read(double(), T(), same);
    case Dtype::kF16:
      return read(uint16_t(), uint32_t(),
                  [](Words bits) JAXINTERP_LAMBDA { return from_float16(bits); });
    case Dtype::kBF16:
      return read(uint16_t(), uint32_t(),
                  [](Words bits) JAXINTERP_LAMBDA { return Vec<float, kLanes<T>>(bits << 16); });
    case Dtype::kI8:
      return read(int8_t(), int32_t(), same);
    case Dtype::kI16:
      return read(int16_t(), int32_t(), same);
    case Dtype::kI32:
      return read(int32_t(), int32_t(), same);
    case Dtype::kI64:
      return read(int64_t(), T(), same);
    case Dtype::kU8:
      return read(uint8_t(), int32_t(), same);
    case Dtype::kU16:
      return read(uint16_t(), int32_t(), same);
    case Dtype::kU32:
      return read(uint32_t(), T(), same);
    case Dtype::kU64:
      return read(uint64_t(), T(), same);
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
