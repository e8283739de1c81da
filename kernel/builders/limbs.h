// Products of residues from products of their limbs, whose sums a narrow multiplier keeps exact.
// Residues are centred on zero and cut into signed limbs; with equal cuts, Karatsuba saves
// products.
#pragma once

#include <vector>

#include "kernel/builders/modular.h"

namespace assay::kernel {

/// A residue is the sum of limb i times 2^(i * bits), modulo the modulus.
struct Cut {
  Modulus modulus;
  int count = 1;
  int bits = 0;

  /// The sum of these limbs of a residue, as an i32, which it must fit.
  [[nodiscard]] Value sum_of(const std::vector<int>& limbs, Value residue) const;
  /// The most that its size can be.
  [[nodiscard]] WideInt greatest(const std::vector<int>& limbs) const;
};

/// a b is the sum, over the parts, of the weight times the two sums of limbs.
struct LimbScheme {
  struct Part {
    std::array<std::vector<int>, 2> limbs;
    uint64_t weight = 1;
  };

  std::array<Cut, 2> cuts;
  std::vector<Part> parts;

  [[nodiscard]] WideInt greatest_factor() const;
  [[nodiscard]] WideInt greatest_product() const;
};

/// With one to three limbs on each side.
std::vector<LimbScheme> limb_schemes(Modulus modulus);

/// For a multiplier that takes residues whole, and gives the low half of their product or the high
/// one. Those are the two parts.
LimbScheme product_halves(Modulus modulus);

}  // namespace assay::kernel
