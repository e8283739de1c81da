// The terms of mma on integers. Those of floats come with their shadows.
#pragma once

#include "emulator/instructions/matrix/registers.h"
#include "emulator/symbolic/symbols.h"

namespace assay::emulator {

/// Of a * b + c, in row-major order.
std::vector<symbolic::Term> integer_product_terms(const Warp& warp, const MatrixShape& shape,
                                                  const Factor& a, const Factor& b, const Sums& c,
                                                  bool saturates);

void write_integer_sums(Warp& warp, const Sums& d, int columns,
                        const std::vector<symbolic::Term>& sums);

}  // namespace assay::emulator
