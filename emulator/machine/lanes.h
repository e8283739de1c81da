// Sets of lanes as bit masks, and the attribute that builds a hot loop for AVX2 as well.
// The library itself asks for no more than the baseline of its architecture.
#pragma once

#include <bit>
#include <cstdint>

#include "emulator/decode/code.h"

#if defined(__x86_64__) && !defined(__clang__)
#define ASSAY_CLONED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define ASSAY_CLONED
#endif

namespace assay::emulator {

/// Lanes are worked on in runs of this many, which every warp's width is a multiple of.
inline constexpr int run_lanes = 32;

constexpr Mask bit(int lane) { return Mask{1} << lane; }
constexpr bool has(Mask mask, int lane) { return (mask >> lane & 1) != 0; }
constexpr int first_lane(Mask mask) { return std::countr_zero(mask); }

/// For `for (const int lane : each(mask))`.
struct LaneRange {
  Mask rest;

  [[nodiscard]] LaneRange begin() const { return *this; }
  [[nodiscard]] static LaneRange end() { return {0}; }
  int operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const LaneRange&) const = default;
};

constexpr LaneRange each(Mask mask) { return {mask}; }

/// The lanes that one vector of the host holds.
inline constexpr int octet_lanes = 8;
using Octet = uint32_t __attribute__((vector_size(4 * octet_lanes)));
using UnalignedOctet =
    uint32_t __attribute__((vector_size(4 * octet_lanes), aligned(1), may_alias));

[[gnu::always_inline]] inline const UnalignedOctet& octet_at(const void* words) {
  return *static_cast<const UnalignedOctet*>(words);
}

[[gnu::always_inline]] inline bool is_zero(const Octet& octet) {
  using Quad = uint64_t __attribute__((vector_size(sizeof(Octet))));
  const auto quad = reinterpret_cast<Quad>(octet);
  const auto pair =
      __builtin_shufflevector(quad, quad, 0, 1) | __builtin_shufflevector(quad, quad, 2, 3);
  return (pair[0] | pair[1]) == 0;
}

/// Copies the words of those lanes.
void blend(uint32_t* to, const uint32_t* from, Mask lanes, int width);

/// The lanes whose word is odd.
Mask true_lanes(const uint32_t* words, int width);

}  // namespace assay::emulator
