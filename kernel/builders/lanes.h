// Operations across the lanes of vectors, built from shuffles.
// They serve any power-of-two number of lanes.
#pragma once

#include <vector>

#include "kernel/builders/modular.h"

namespace assay::kernel {

/// Each lane gets the value of the lane whose number differs in the bit `distance`.
Value exchanged(Value a, int distance);

/// The sum of all lanes, in every lane.
Value lane_sum(Value a);

/// Lane l gets the sum of lanes 0 to l.
Value lane_prefix_sums(Value a, Modulus modulus = {});

/// As many rows as there are lanes.
std::vector<Value> transposed(std::vector<Value> rows);

}  // namespace assay::kernel
