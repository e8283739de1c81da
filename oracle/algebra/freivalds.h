// Freivalds' test of a large product of word residues: A (B r) = C r, for random vectors r.
// It is exact, never rejects a right result, and is sound for composite moduli too.
#pragma once

#include "oracle/oracle.h"

namespace assay::oracle {

struct ProductTest {
  bool passed = false;
  int64_t rounds = 0;
  double error_probability = 0;  ///< At most, that a wrong result passes. Never above 2^-64.
  bool saw_nonzero = false;
};

/// None unless the subgraph is such a product, perhaps with something added to it, and is large
/// enough for the test to save time.
std::optional<ProductTest> test_product(const Subgraph& subgraph, const ErrorModel& error_model,
                                        const Tensor& got, int threads);

}  // namespace assay::oracle
