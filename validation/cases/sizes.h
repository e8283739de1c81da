// Which sizes of a graph are worth a case, and which a check can afford.
// Work is counted in elements that the oracle's interval evaluator evaluates: some 40 million a
// second.
#pragma once

#include <optional>
#include <set>

#include "graph/dims.h"
#include "support/random.h"

namespace assay {

struct Budget {
  double usual = 0;       ///< For most cases.
  double most = 0;        ///< For one that a dim's size needs.
  double products = 1;    ///< How many multiply-adds of a product take as long as one element.
  double row_weight = 1;  ///< The work of each element of the longest row, for its memory's sake.
  double slowdown = 1;
  double span_weight = 0.25;  ///< Gaps between elements have to be poisoned and watched.
};

/// The most terms of any reduction, product, scan or sort.
double longest_row(const Graph& graph, const DimValues& dims);

class Sizes {
 public:
  /// The powers of two are tiles too. The budget grows until the least sizes are within it.
  Sizes(const Graph& graph, const FixedDims& fixed, const Budget& budget, std::set<int64_t> tiles,
        Random& random);

  [[nodiscard]] const Budget& budget() const { return budget_; }
  /// Whether some size that was asked about is one at which the graph has no meaning.
  [[nodiscard]] bool skips_undefined() const { return skips_undefined_; }

  /// The nearest that the ranges allow.
  [[nodiscard]] DimValues at(const DimValues& wanted) const;
  [[nodiscard]] DimValues tops() const;
  [[nodiscard]] double work(const DimValues& dims) const;
  bool is_valid(const DimValues& dims);

  /// Halves the largest of the other dims until the case takes at most this share of the usual.
  [[nodiscard]] DimValues shrunk(DimValues wanted, std::optional<size_t> kept = {},
                                 double share = 1) const;
  std::optional<DimValues> random_size();
  /// Within the usual work. Throws if the graph has a meaning at no size that was tried.
  DimValues largest_valid();
  /// Sizes that between them put each free dim at the ends of its range and on both sides of every
  /// tile, as far as is affordable. The other dims make way for a `share` of the usual work.
  std::vector<DimValues> edge_sizes(double share = 1);

 private:
  [[nodiscard]] std::vector<int64_t> candidates(size_t dim) const;

  const Graph& graph_;
  const FixedDims& fixed_;
  Budget budget_;
  std::set<int64_t> edges_;
  Random& random_;
  bool skips_undefined_ = false;
  std::optional<Error> first_refusal_;
};

}  // namespace assay
