// The parts of the search of a user's kernel that follow the drawn cases: those that aim at what
// the kernel was seen to do, and the sweeps.
#pragma once

#include "validation/cases/distributions.h"
#include "validation/cases/sizes.h"
#include "validation/check.h"

namespace assay {

/// What they need of the search.
struct SearchContext {
  Engine& engine;
  Sizes& sizes;
  std::vector<size_t> free_dims;
  std::vector<DimValues> bases;  ///< Ragged sizes that are cheap, the smaller first.
  /// Makes a whole case. It gives nothing once the search is over, or if the case had no result.
  std::function<const CaseResult*(Case)> make;
  /// In seconds of a usual machine, as counts foretell it. The clock plays no part.
  std::function<double(const DimValues&)> cost;
  Random random{0};

  [[nodiscard]] const Graph& graph() const { return engine.subject.graph(); }
  Case case_at(const DimValues& dims, Distribution distribution) {
    return {dims, distribution, static_cast<uint64_t>(random.below(INT32_MAX))};
  }
  /// A case whose inputs are drawn already, so that values can be planted in them.
  Case typical_inputs_at(const DimValues& dims);
  /// With the other dims halved until it costs no more than `seconds`, if that can be done.
  [[nodiscard]] std::optional<DimValues> affordable(DimValues dims, std::optional<size_t> kept,
                                                    double seconds) const;
  /// Whether any value in the input's range may be put anywhere in it.
  [[nodiscard]] bool may_plant_in(size_t input, const InputRole& role) const;
};

/// Sizes at which the sides of the kernel's comparisons meet, and values that it compares with.
void follow_comparisons(SearchContext& search);
/// Cases in which elements that the kernel never read, or dropped, would matter, and in which
/// each place of a row holds its greatest value in turn.
void test_reach(SearchContext& search);
/// Inputs without a range take magnitudes up to their types' greatest.
void try_large_values(SearchContext& search);
/// Every size, and every value of a 16-bit input, where that is cheap.
void sweep_sizes(SearchContext& search);
void sweep_values(SearchContext& search);

/// Of a type of at most 16 bits, the finite ones that are allowed, from the least magnitude up.
std::vector<uint64_t> every_pattern(Type type, const Allowed& allowed);

}  // namespace assay
