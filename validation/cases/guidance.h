// Steers sizes and values by what a kernel's comparisons saw, as libFuzzer does.
#pragma once

#include "validation/cases/sizes.h"
#include "validation/executors/protocol.h"

namespace assay {

using CallTrace = std::vector<harness::ComparisonSite>;
using SizePair = std::array<int64_t, 2>;

class Guidance {
 public:
  /// Returns whether some comparison came out in a new way.
  bool learn(const CallTrace& trace);
  /// Numbers that code holds whose comparisons cannot be watched. Any may be a size or a value.
  void learn(const std::vector<harness::Literal>& literals);

  /// The values of one dim at which some comparison's two sides would first meet, by the secant
  /// through two calls that differ in that dim alone.
  [[nodiscard]] std::set<int64_t> meeting_points(const CallTrace& base, int64_t base_size,
                                                 const CallTrace& probe, int64_t probe_size) const;
  /// The sizes of two dims at which a comparison of sizes would be equal, if its gap is linear in
  /// each, or is a remainder of what is. `traces` has calls at the base, a step on in either dim
  /// and in both, and any others, which show a remainder's period.
  [[nodiscard]] static std::set<SizePair> joint_meeting_points(
      const std::map<SizePair, const CallTrace*>& traces, SizePair base,
      const std::array<DimRange, 2>& ranges);
  /// The numbers that values which vary are compared with.
  [[nodiscard]] std::vector<long double> thresholds() const;
  [[nodiscard]] const std::set<double>& literals() const { return literals_; }

 private:
  std::map<uint64_t, harness::ComparisonSite> sites_;
  std::set<double> literals_;
};

}  // namespace assay
