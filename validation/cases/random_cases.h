// The calls that a check makes: each distribution at several sizes, every edge of every range, and
// then random ones. They depend on the graph and the seed, and nothing else.
#pragma once

#include "validation/cases/diversity.h"

namespace assay {

/// The lengths at which a row of 8, 4 or 2 bytes an element fills a block's usual shared memory.
inline constexpr std::array<int64_t, 3> shared_rows = {6144, 12288, 24576};

struct Draws {
  Diversity offered;            ///< Of all whole calls, before any were left out.
  std::optional<Case> example;  ///< On the values that the user gave for it.
  std::vector<Case> usual;
  std::vector<Case> costly;  ///< From the least work to the most.
  std::vector<Case> huge;    ///< Too large to run on ordinary memory.
  /// For each port in turn, from the largest size down. One that runs makes the smaller needless.
  std::vector<Case> streamed;
  std::vector<Case>
      sampled;             ///< In place of all those, at fixed sizes that are too large for them.
  std::vector<Case> full;  ///< At sizes that only a real GPU affords.
  std::vector<DimValues> ragged;  ///< Sizes to aim further cases from, the smaller first.
  bool skips_undefined_sizes = false;
};

struct DrawOptions {
  FixedDims dims;
  uint64_t seed = 0;
  std::optional<int64_t> cases;
  bool on_emulator = false;
  NarrowIndices narrow_indices = NarrowIndices::none;  ///< Of a host kernel.
  std::set<int64_t> tiles;  ///< Sizes at which the kernel may change its ways.
  GivenInputs examples;
  /// A task's sizes are meant for a GPU, so they are sampled sooner than a graph file's.
  bool samples_early = false;
  bool has_a_gpu = false;
};

Draws draw_cases(const Graph& graph, const DrawOptions& options);

/// What a search of a user's kernel affords.
Budget usual_budget();

}  // namespace assay
