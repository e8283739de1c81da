// A model of how tensor cores add up products, after published measurements. A block of exact
// products and the accumulator are aligned to the largest exponent, cut off, and added.
#pragma once

#include <span>

#include "emulator/instructions/arithmetic/formats.h"

namespace assay::emulator {

struct Adder {
  int terms = 0;          ///< Products in a block.
  int fraction_bits = 0;  ///< Kept below the largest exponent.
  int sum_bits = 23;      ///< The fraction bits of an f32 sum that are not cut off.
  /// There is no fp8 mma in hardware. Two f16 products, of alternate pairs of terms, are summed
  /// from zero, and an ordinary addition brings in the accumulator.
  bool through_f16 = false;
};

Adder adder_of(int compute_capability, Kind input);

/// For wgmma and tcgen05.mma, which take all of an instruction's terms in one block.
Adder async_adder_of(int compute_capability, Kind input);

struct FactorKinds {
  Kind a;
  Kind b;

  FactorKinds(Kind both) : a(both), b(both) {}  // NOLINT(google-explicit-constructor)
  FactorKinds(Kind left, Kind right) : a(left), b(right) {}
};

/// One element of a product. Sums are truncated to f32, or rounded to f16. Each term is first
/// multiplied by 2^`scale`.
float accumulate(const Adder& adder, const float* a, const float* b, int b_stride, int count,
                 float c, FactorKinds input, Kind output, int scale = 0);

/// The exact sum of 16 products of 4-bit floats, times their two scales.
struct ScaledGroup {
  double value = 0;
  int exponent = 0;  ///< The sum of the scales' own, by which it is aligned.
};

float accumulate_groups(std::span<const ScaledGroup> groups, float c);

inline constexpr int tile_columns = 8;

/// The same for `rows` by 8 elements with f32 sums, but vectorised. `a` is rows by `count`, and
/// `b` is `count` by 8. False, with `c` unchanged, if it cannot hold a value or a block.
bool accumulate_tile(const Adder& adder, const float* a, const float* b, int rows, int count,
                     float* c, FactorKinds input);

}  // namespace assay::emulator
