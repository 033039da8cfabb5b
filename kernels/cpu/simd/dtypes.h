// Between the dtypes in which data is stored and the one in which it is interpolated.
#pragma once

#include "microkernels.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

template <Dtype kDtype, typename B>
struct Stored {
  using Bits = B;
  static constexpr bool kHalf = kDtype == Dtype::kF16 || kDtype == Dtype::kBF16;

  // Takes the bits in lanes of their own size, or already extended to 32 bits.
  template <typename T, typename V>
  static JAXINTERP_INLINE auto widen(V bits) {
    constexpr int kN = kLanesOf<V>;
    if constexpr (kDtype == Dtype::kF16) {
      return convert<T>(from_float16<kN>(convert<uint16_t>(bits)));
    } else if constexpr (kDtype == Dtype::kBF16) {
      return convert<T>(Vec<float, kN>(convert<uint32_t>(bits) << 16));
    } else if constexpr (sizeof(Bits) < 4) {
      return convert<T>(convert<int32_t>(bits));
    } else {
      return convert<T>(bits);
    }
  }

  // For floats, and for integers of up to 16 bits, where NaN becomes zero.
  template <typename V>
  static JAXINTERP_INLINE auto narrow(V x) {
    constexpr int kN = kLanesOf<V>;
    if constexpr (kDtype == Dtype::kF16) {
      return to_float16<kN>(convert<float>(x));
    } else if constexpr (kDtype == Dtype::kBF16) {
      using U = Vec<uint32_t, kN>;
      const auto single = convert<float>(x);
      const U bits = U(single), rounded = bits + 0x7fff + (bits >> 16 & 1);
      return convert<uint16_t>((single == single ? rounded : bits | 0x400000) >> 16);
    } else if constexpr (sizeof(Bits) < 4) {
      constexpr int kHighest = (1 << (8 * sizeof(Bits) - std::is_signed_v<Bits>)) - 1;
      constexpr int kLowest = std::is_signed_v<Bits> ? ~kHighest : 0;
      x = min(max(x == x ? x : V{}, broadcast<V>(kLowest)), broadcast<V>(kHighest));
      // Twice the number, cut towards zero, is odd where its fraction is a half or more.
      return convert<Bits>(convert<int32_t>(x + x) - convert<int32_t>(x));
    } else {
      return convert<Bits>(x);
    }
  }
};

template <typename T>
using Plain = Stored<kDtypeOf<T>, T>;

// Calls `f` with the `Stored` of a dtype of up to 16 bits.
template <typename F>
JAXINTERP_INLINE void with_narrow_dtype(Dtype dtype, F f) {
  if (dtype == Dtype::kF16) return f(Stored<Dtype::kF16, uint16_t>());
  if (dtype == Dtype::kBF16) return f(Stored<Dtype::kBF16, uint16_t>());
  if (dtype == Dtype::kI8) return f(Stored<Dtype::kI8, int8_t>());
  if (dtype == Dtype::kU8) return f(Stored<Dtype::kU8, uint8_t>());
  if (dtype == Dtype::kI16) return f(Stored<Dtype::kI16, int16_t>());
  f(Stored<Dtype::kU16, uint16_t>());
}

// The same for any dtype other than T that is no wider.
template <typename T, typename F>
JAXINTERP_INLINE void with_other_dtype(Dtype dtype, F f) {
  if constexpr (sizeof(T) == 8) {
    if (dtype == Dtype::kF32) return f(Plain<float>());
    if (dtype == Dtype::kI64) return f(Stored<Dtype::kI64, int64_t>());
    if (dtype == Dtype::kU64) return f(Stored<Dtype::kU64, uint64_t>());
  }
  if (dtype == Dtype::kI32) return f(Stored<Dtype::kI32, int32_t>());
  if (dtype == Dtype::kU32) return f(Stored<Dtype::kU32, uint32_t>());
  with_narrow_dtype(dtype, f);
}

}  // namespace jaxinterp::JAXINTERP_ISA
