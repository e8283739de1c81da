// What a kernel's comparisons saw in one call, for a search that steers by them.
// The programs link none of assay, so it is all here.
#pragma once

#include <cmath>
#include <map>

#include "validation/executors/protocol.h"

namespace assay::harness {

/// What it keeps does not depend on the order in which threads compare.
class ComparisonTable {
 public:
  void add(uint64_t site, double left, double right, bool are_floats) {
    if (std::isnan(left) || std::isnan(right)) return;
    const ComparisonSite seen{site, are_floats, left, right};
    ComparisonSite& known = sites_.try_emplace(site, seen).first->second;
    known.outcomes |= left < right ? 1 : left == right ? ComparisonSite::equal : 4;
    known.left_varies |= left != known.left;
    known.right_varies |= right != known.right;
    if (std::tuple(std::abs(left - right), left, right) <
        std::tuple(std::abs(known.left - known.right), known.left, known.right))
      std::tie(known.left, known.right) = std::tie(left, right);
  }

  std::vector<ComparisonSite> take() {
    std::vector<ComparisonSite> all;
    all.reserve(sites_.size());
    for (const auto& [site, known] : sites_) all.push_back(known);
    sites_.clear();
    return all;
  }

 private:
  std::map<uint64_t, ComparisonSite> sites_;
};

}  // namespace assay::harness
