// What a kernel's comparisons saw in one call, for a search that steers by them.
// The programs link none of assay, so it is all here.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_set>

#include "validation/executors/protocol.h"

namespace assay::harness {

/// What it keeps does not depend on the order in which threads compare.
class ComparisonTable {
 public:
  void add(uint64_t site, double left, double right, bool are_floats) {
    if (std::isnan(left) || std::isnan(right)) return;
    if (are_floats && floats_.size() < most_floats)
      floats_.insert({static_cast<float>(left), static_cast<float>(right)});
    const ComparisonSite seen{site, are_floats, left, right};
    ComparisonSite& known = sites_.try_emplace(site, seen).first->second;
    known.outcomes |= left < right ? 1 : left == right ? ComparisonSite::equal : 4;
    known.left_varies |= left != known.left;
    known.right_varies |= right != known.right;
    if (std::tuple(std::abs(left - right), left, right) <
        std::tuple(std::abs(known.left - known.right), known.left, known.right))
      std::tie(known.left, known.right) = std::tie(left, right);
  }

  void move_into(Reply& reply) {
    for (const auto& [site, known] : sites_) reply.comparisons.push_back(known);
    if (floats_.size() < most_floats) reply.compared_floats.assign(floats_.begin(), floats_.end());
    std::ranges::sort(reply.compared_floats);
    *this = {};
  }

 private:
  static constexpr size_t most_floats = 1 << 20;

  std::map<uint64_t, ComparisonSite> sites_;
  std::unordered_set<float> floats_;
};

}  // namespace assay::harness
