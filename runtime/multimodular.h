// A product of integers of any size, from products of their residues and the Chinese remainders.
// It takes as many moduli as the values need, and cuts values that need more into digits.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "domains/algebra/value_table.h"
#include "domains/tensor/tensor.h"

namespace assay {

struct ResidueProducts {
  std::vector<uint64_t> moduli;  ///< Pairwise coprime, and below 2^32.
  /// For the modulus with this number: the two factors and the result, as dense u32.
  std::function<void(size_t, const std::array<Tensor, 3>&)> multiply;
};

/// The tensors hold handles. Returns false, having written nothing, if the values have so many
/// digits that multiplying them whole is quicker.
bool multiply_integers(const std::array<Tensor, 2>& factors, const Tensor& result, int64_t depth,
                       ValueTable& table, const ResidueProducts& products, int threads);

}  // namespace assay
