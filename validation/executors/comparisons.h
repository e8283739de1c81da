// What a kernel's comparisons saw in one call, for a search that steers by them.
// The programs link none of assay, so it is all here.
#pragma once

#include <algorithm>
#include <array>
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
    if (are_floats && left != right && beaten_[0].size() + beaten_[1].size() < most_floats) {
      beaten_[0].insert(static_cast<float>(std::min(left, right)));
      beaten_[1].insert(static_cast<float>(std::max(left, right)));
    }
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
    reply.lesser_floats.assign(beaten_[0].begin(), beaten_[0].end());
    reply.greater_floats.assign(beaten_[1].begin(), beaten_[1].end());
    *this = {};
  }

 private:
  static constexpr size_t most_floats = 1 << 21;

  std::map<uint64_t, ComparisonSite> sites_;
  std::array<std::unordered_set<float>, 2> beaten_;
};

}  // namespace assay::harness
