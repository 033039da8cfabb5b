// Reading a block's taps into planes, with one load for a whole run and a transpose in registers.
// Gather instructions are several times slower on AMD's processors, and on Intel's that have the
// Downfall fix.
#pragma once

#include "microkernels.h"
#include "simd/addresses.h"
#include "simd/dtypes.h"
#include "simd/vec.h"

namespace jaxinterp::JAXINTERP_ISA {

// Takes the lower (kHalf = 0) or upper 16 bytes of each 32, from two vectors in turn.
template <int kHalf, int kPiece>
struct Halves {
  static constexpr int at(int i, int n) {
    return i / kPiece % 2 * n + (i / kPiece / 2 * 2 + kHalf) * kPiece + i % kPiece;
  }
};

// Transposes each 16 bytes of as many vectors as those have lanes.
template <typename V>
JAXINTERP_INLINE void transpose_pieces(V* v) {
  constexpr int kPiece = 16 / sizeof(Lane<V>);
  JAXINTERP_UNROLL
  for (int round = 1; round < kPiece; round *= 2) {
    V next[kPiece];
    JAXINTERP_UNROLL
    for (int k = 0; k < kPiece / 2; ++k) {
      next[2 * k] = shuffle<Within<Zip<0>, kPiece>>(v[k], v[k + kPiece / 2]);
      next[2 * k + 1] = shuffle<Within<Zip<1>, kPiece>>(v[k], v[k + kPiece / 2]);
    }
    JAXINTERP_UNROLL
    for (int k = 0; k < kPiece; ++k) v[k] = next[k];
  }
}

// The most words that one load takes from an address.
template <typename T>
constexpr int kWidestLoad = (kVectorBytes == 64 ? 32 : 16) / sizeof(T);

// How many words to load at once, if this many are left.
template <typename T>
constexpr int words_in_load(int left) {
  return left <= 2 ? left : left <= int{16 / sizeof(T)} ? 16 / sizeof(T) : kWidestLoad<T>;
}

// `v[w]` gets word w from each `address(lane)`. Up to three more may be read and set.
template <typename T, int kWanted, int kDone = 0, typename F>
JAXINTERP_INLINE void load_words(F address, Vec<T>* v) {
  using V = Vec<T>;
  constexpr int kPiece = 16 / sizeof(T), kWords = words_in_load<T>(kWanted - kDone);
  using Piece = Vec<T, kPiece>;
  auto at = [&](int lane) JAXINTERP_LAMBDA {
    return reinterpret_cast<const T*>(address(lane) + kDone * sizeof(T));
  };
  if constexpr (kWords == 1) {
    v[0] = join_all<V, Piece>([&](int q) JAXINTERP_LAMBDA {
      auto word = [&](int k) JAXINTERP_LAMBDA {
        T x;
        __builtin_memcpy(&x, static_cast<const void*>(at(q * kPiece + k)), sizeof(x));
        return x;
      };
      if constexpr (kPiece == 4) return Piece{word(0), word(1), word(2), word(3)};
      if constexpr (kPiece == 2) return Piece{word(0), word(1)};
    });
  } else if constexpr (kWords < kPiece) {
    auto pairs = [&](int k) JAXINTERP_LAMBDA {
      return join_all<V, Piece>(
          [&](int q) JAXINTERP_LAMBDA { return load_pairs(at(4 * q + k), at(4 * q + k + 1)); });
    };
    const V low = pairs(0), high = pairs(2);
    v[0] = shuffle<Within<Unzip<0>, 4>>(low, high), v[1] = shuffle<Within<Unzip<1>, 4>>(low, high);
  } else if constexpr (kWords == kPiece) {
    JAXINTERP_UNROLL
    for (int k = 0; k < kPiece; ++k) {
      v[k] = join_all<V, Piece>([&](int q)
                                    JAXINTERP_LAMBDA { return load<Piece>(at(q * kPiece + k)); });
    }
    transpose_pieces(v);
  } else {
    using Two = Vec<T, 2 * kPiece>;
    JAXINTERP_UNROLL
    for (int k = 0; k < kPiece; ++k) {
      const V even = join<V>(load<Two>(at(k)), load<Two>(at(2 * kPiece + k)));
      const V odd = join<V>(load<Two>(at(kPiece + k)), load<Two>(at(3 * kPiece + k)));
      v[k] = shuffle<Halves<0, kPiece>>(even, odd);
      v[kPiece + k] = shuffle<Halves<1, kPiece>>(even, odd);
    }
    transpose_pieces(v), transpose_pieces(v + kPiece);
  }
  if constexpr (kDone + kWords < kWanted)
    load_words<T, kWanted, kDone + kWords>(address, v + kWords);
}

// Plane w of `words` gets word w from each address plus `shift`.
template <typename T, int kWords>
__attribute__((noinline)) void fetch_words(const uintptr_t* addresses, uintptr_t shift, int count,
                                           int pitch, T* __restrict words) {
  for (int i = 0; i < count; i += kLanes<T>) {
    Vec<T> v[kWords];
    load_words<T, kWords>([&](int lane) JAXINTERP_LAMBDA { return addresses[i + lane] + shift; },
                          v);
    JAXINTERP_UNROLL
    for (int w = 0; w < kWords; ++w) store(words + w * pitch + i, v[w]);
  }
}

// Element e of a run, from the word that holds it.
template <typename T, typename S>
JAXINTERP_INLINE Vec<T> element(Vec<T> word, int e) {
  using Bits = typename S::Bits;
  using Signed = Mask<Vec<T>>;
  using Unsigned = Vec<std::make_unsigned_t<Lane<Signed>>>;
  constexpr int kBits = 8 * sizeof(Bits), kRest = 8 * sizeof(T) - kBits;
  if constexpr (kRest == 0) {
    return S::template widen<T>(Vec<Bits>(word));
  } else {
    const Unsigned top = Unsigned(word) << (kRest - e * kBits % (kRest + kBits));
    const auto bits =
        convert<int32_t>(std::is_signed_v<Bits> ? Signed(top) >> kRest : Signed(top >> kRest));
    if constexpr (kBits == 32) return S::template widen<T>(Vec<Bits, kLanes<T>>(bits));
    if constexpr (kBits < 32) return S::template widen<T>(bits);
  }
}

// Spreads the `elements` that planes of words hold over planes of their own, in place.
template <typename T, typename S>
__attribute__((noinline)) void unpack(int elements, int count, int pitch, T* planes) {
  for (int e = elements - 1; e >= 0; --e) {
    const T* from = planes + e * sizeof(typename S::Bits) / sizeof(T) * pitch;
    for (int i = 0; i < count; i += kLanes<T>)
      store(planes + e * pitch + i, element<T, S>(load<Vec<T>>(from + i), e));
  }
}

// Copies the taps of each broken run side by side into `slots`, and points its address there.
template <typename T>
void mend(const Locations<T>& at, const Footprints& footprints, int64_t stride, int node_bytes,
          uintptr_t* addresses, char* slots) {
  static constexpr char kZeros[kMaxNarrow * sizeof(T)] = {};
  for (int group = 0; group * kGroup < at.count; ++group) {
    for (uint64_t broken = footprints.broken[group]; broken; broken &= broken - 1) {
      const int i = group * kGroup + __builtin_ctzll(broken);
      for (int r = 0; r < footprints.runs; ++r) {
        uintptr_t& address = addresses[r * at.pitch + i];
        if (is_spare(address, footprints)) continue;
        const char* run = reinterpret_cast<const char*>(address);
        address = reinterpret_cast<uintptr_t>(slots);
        for (int j = 0; j < footprints.span; ++j, slots += node_bytes) {
          const int32_t along = footprints.along[j][i];
          copy_few<sizeof(kZeros)>(slots, along == kUndefined ? kZeros : run + along * stride,
                                   node_bytes);
        }
      }
    }
  }
}

template <typename T>
void fetch(const Locations<T>& at, const Footprints& footprints, const Region& region,
           int64_t stride, Plane plane, void* scratch, T* nodes) {
  constexpr int kPiece = 16 / sizeof(T);
  const int pitch = at.pitch, count = at.count, size = kDtypeBytes[int(region.dtype)];
  const int elements = footprints.span * plane.channels;
  const int words = (elements * size + sizeof(T) - 1) / sizeof(T);

  Prefetcher<0>(footprints, pitch, elements * size, count, plane.shift);
  uintptr_t* addresses = footprints.addresses;
  if (footprints.edges) {
    addresses = static_cast<uintptr_t*>(scratch);
    shift_addresses(at, footprints, plane.shift, addresses);
    char* slots = reinterpret_cast<char*>(addresses + footprints.runs * pitch);
    mend(at, footprints, stride, plane.channels * size, addresses, slots);
    plane.shift = 0;
  }
  for (int r = 0; r < footprints.runs; ++r, nodes += elements * pitch) {
    for (int done = 0, piece; done < words; done += piece) {
      piece = words_in_load<T>(words - done);
      specialise<1, 2, kPiece, kWidestLoad<T>>(piece, [&](auto known) JAXINTERP_LAMBDA {
        fetch_words<T, known>(addresses + r * pitch, plane.shift + done * sizeof(T), count, pitch,
                              nodes + done * pitch);
      });
    }
    if (region.dtype == kDtypeOf<T>) continue;
    with_other_dtype<T>(region.dtype, [&](auto stored) JAXINTERP_LAMBDA {
      unpack<T, decltype(stored)>(elements, count, pitch, nodes);
    });
  }
}

}  // namespace jaxinterp::JAXINTERP_ISA
