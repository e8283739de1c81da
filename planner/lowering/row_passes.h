// Sorts the terms of a reduction or a scan into passes along the iteration space's last axis.
// Each level of reductions takes one pass, and the result another: softmax takes three.
#pragma once

#include <set>
#include <vector>

#include "planner/region.h"

namespace assay {

class RowPasses {
 public:
  explicit RowPasses(const Region& region);

  /// Whether the term changes along the axis.
  [[nodiscard]] bool varies(size_t term) const { return varies_[term]; }
  /// How many passes of reductions the result has to wait for.
  [[nodiscard]] int levels() const { return levels_.back(); }
  [[nodiscard]] std::vector<size_t> reductions_at(int level) const;
  /// The result is one value for each row, and needs no pass of its own.
  [[nodiscard]] bool ends_in_one_value() const;
  /// Too slow to compute again in each pass.
  [[nodiscard]] bool is_costly(size_t term) const;

  /// The terms that computing `roots` involves. It stops at those that are `kept` from an earlier
  /// pass, and at those that do not vary.
  template <class Kept>
  [[nodiscard]] std::set<size_t> involved(const std::vector<size_t>& roots,
                                          const Kept& kept) const {
    std::set<size_t> found(roots.begin(), roots.end());
    for (size_t at = region_.terms.size(); at-- > 0;) {
      if (!found.contains(at) || !varies_[at] || kept.contains(at)) continue;
      found.insert(region_.terms[at].operands.begin(), region_.terms[at].operands.end());
    }
    return found;
  }

  /// What the reductions take.
  [[nodiscard]] std::vector<size_t> operands_of(const std::vector<size_t>& reductions) const;
  /// What the passes after this level compute.
  [[nodiscard]] std::vector<size_t> roots_after(int level) const;

 private:
  const Region& region_;
  std::vector<bool> varies_;
  std::vector<int> levels_;
};

}  // namespace assay
