// Writes small random graph files that use every operator, type and layout.
// With one compiler, a seed always gives the same text.
#pragma once

#include <cstdint>
#include <string>

namespace assay::test {

/// With `free_dims`, sizes are ranges; without, they are small and fixed.
std::string random_graph(uint64_t seed, bool free_dims);

}  // namespace assay::test
