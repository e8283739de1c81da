// The sizes at which a proof is tried, from the least work to the most.
#pragma once

#include "validation/cases/sizes.h"

namespace assay {

struct ProofSizes {
  std::vector<DimValues> sizes;
  bool is_every_size = false;  ///< That the graph has, given the fixed dims.
};

/// A few small ragged ones. If it `is_thorough`, all where they are few, or else the edge sizes
/// too.
ProofSizes proof_sizes(const Graph& graph, const FixedDims& fixed, bool is_thorough);

}  // namespace assay
