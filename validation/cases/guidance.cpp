#include "validation/cases/guidance.h"

#include <bit>
#include <cmath>

namespace assay {

using harness::ComparisonSite;

bool Guidance::learn(const CallTrace& trace) {
  bool is_new = false;
  for (const ComparisonSite& seen : trace) {
    const auto [entry, is_first] = sites_.try_emplace(seen.site, seen);
    ComparisonSite& known = entry->second;
    is_new = is_new || is_first || (!seen.are_floats && (seen.outcomes & ~known.outcomes) != 0);
    known.outcomes |= seen.outcomes;
    known.left_varies |= seen.left_varies || seen.left != known.left;
    known.right_varies |= seen.right_varies || seen.right != known.right;
  }
  return is_new;
}

void Guidance::learn(const std::vector<harness::Literal>& literals) {
  for (const harness::Literal& each : literals) literals_.insert(each.value);
}

std::set<int64_t> Guidance::meeting_points(const CallTrace& base, int64_t base_size,
                                           const CallTrace& probe, int64_t probe_size) const {
  std::set<int64_t> points;
  for (const ComparisonSite& before : base) {
    const auto after = std::ranges::lower_bound(probe, before.site, {}, &ComparisonSite::site);
    if (before.are_floats || after == probe.end() || after->site != before.site) continue;
    // A test of the sizes alone may be one half of a condition, whose other half has not held yet.
    const bool is_of_sizes = !before.left_varies && !before.right_varies;
    if (!is_of_sizes && (sites_.at(before.site).outcomes & ComparisonSite::equal) != 0) continue;
    const double gap = before.left - before.right;
    const double slope =
        (after->left - after->right - gap) / static_cast<double>(probe_size - base_size);
    const double point = static_cast<double>(base_size) - gap / slope;
    if (slope != 0 && point >= 0 && point < 0x1p40) points.insert(std::llround(point));
  }
  return points;
}

std::set<std::array<int64_t, 2>> Guidance::joint_meeting_points(
    const std::array<CallTrace, 4>& traces, std::array<int64_t, 2> base,
    const std::array<DimRange, 2>& ranges) const {
  constexpr int64_t most_steps = 1 << 16;
  const auto& [one, other] = ranges;
  std::set<std::array<int64_t, 2>> points;
  for (const ComparisonSite& first : traces[0]) {
    std::vector<double> gaps;
    for (const CallTrace& trace : traces) {
      const auto seen = std::ranges::lower_bound(trace, first.site, {}, &ComparisonSite::site);
      if (seen != trace.end() && seen->site == first.site && !seen->are_floats &&
          !seen->left_varies && !seen->right_varies)
        gaps.push_back(seen->left - seen->right);
    }
    if (gaps.size() < traces.size() || gaps[1] == gaps[0] || gaps[2] == gaps[0] ||
        (sites_.at(first.site).outcomes & ComparisonSite::equal) != 0)
      continue;
    const int64_t last = std::min(one.high, one.low + most_steps * one.step);
    for (int64_t size = one.low; size <= last; size += one.step) {
      const double along = static_cast<double>(size - base[0]) / static_cast<double>(one.step);
      const double gap = gaps[0] + along * (gaps[1] - gaps[0]);
      const double across = gap / (gap - (gaps[2] + along * (gaps[3] - gaps[2])));
      const double wanted = static_cast<double>(base[1]) + across * static_cast<double>(other.step);
      if (across != std::round(across) ||
          !(static_cast<double>(other.low) <= wanted && wanted <= static_cast<double>(other.high)))
        continue;
      points.insert({size, std::llround(wanted)});
      break;
    }
  }
  return points;
}

std::vector<long double> Guidance::thresholds() const {
  std::set<long double> floats(literals_.begin(), literals_.end());
  std::set<long double> integers;
  for (const auto& [site, known] : sites_) {
    if (known.left_varies == known.right_varies) continue;
    const double value = known.left_varies ? known.right : known.left;
    (known.are_floats ? floats : integers).insert(value);
    // It may be a float's bits.
    if (!known.are_floats && std::abs(value) >= 0x1p23 && std::abs(value) < 0x1p32)
      if (const auto held =
              std::bit_cast<float>(static_cast<uint32_t>(static_cast<int64_t>(value)));
          std::isfinite(held))
        floats.insert(held);
  }
  std::vector<long double> all(floats.begin(), floats.end());
  all.insert(all.end(), integers.begin(), integers.end());
  std::erase_if(all, [](long double value) { return !std::isfinite(value) || value == 0; });
  return all;
}

}  // namespace assay
