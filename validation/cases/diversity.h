// Whether a set of calls varies enough to support a pass, and which few of many calls vary most.
// Nothing is asked of a check that the calls on offer could not give.
#pragma once

#include <set>

#include "validation/cases/case.h"
#include "validation/cases/sizes.h"

namespace assay {

/// The sizes and distributions of some calls.
class Diversity {
 public:
  Diversity(const Graph& graph, const FixedDims& fixed);

  void add_sizes(const DimValues& dims);
  void add_distribution(const Case& call);
  void add(const Case& call);

  /// What keeps these calls from a pass, given those on offer: a free dim that has not moved or has
  /// left no tile partly empty, and a needed distribution that is missing.
  [[nodiscard]] std::vector<std::string> gaps(const Diversity& offered) const;
  /// How many of those gaps the call would close.
  [[nodiscard]] size_t closed_by(const Case& call, const Diversity& offered) const;
  [[nodiscard]] std::vector<Distribution> distributions_left_out(const Diversity& offered) const;
  /// No free dim is so small that a row is one element, where a distribution shows little.
  [[nodiscard]] bool is_roomy(const DimValues& dims) const;
  /// A pass needs ordinary values, values with exact results and the whole range. It also needs the
  /// infinities and NaN that the graph declares, and the numbers that it compares with.
  [[nodiscard]] bool needs(Distribution distribution) const {
    return needed_.contains(distribution);
  }
  [[nodiscard]] const std::vector<size_t>& free_dims() const { return free_; }

 private:
  struct Seen {
    int64_t least = INT64_MAX;
    int64_t greatest = 0;
    int twos = 64;  ///< The fewest factors of two in any size above 1.
  };

  const Graph* graph_;
  DimValues tops_;
  std::vector<size_t> free_;
  std::vector<Seen> seen_;
  std::set<Distribution> distributions_;
  std::set<Distribution> needed_ = {Distribution::typical, Distribution::integers,
                                    Distribution::wide};
};

/// At most `count` of the calls, in their order. They stay within `work` unless a gap needs more.
/// The first call is always among them.
std::vector<Case> most_varied(const std::vector<Case>& calls, const Diversity& none,
                              const Sizes& sizes, int64_t count, double work);

}  // namespace assay
