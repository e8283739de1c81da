#include "validation/cases/guidance.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace assay {

using harness::ComparisonSite;

namespace {

constexpr int64_t most_steps_along_a_dim = 1 << 16;
constexpr int64_t most_periods_tried = 64;
/// For one comparison. The first may be a case of its own, as 1 is among the sizes of 4096k + 1.
constexpr size_t most_periods_met = 3;

/// Between the sides of a comparison that depends on the sizes alone.
std::optional<double> gap_of_sizes(const CallTrace& trace, uint64_t site) {
  const auto seen = std::ranges::lower_bound(trace, site, {}, &ComparisonSite::site);
  if (seen == trace.end() || seen->site != site || seen->are_floats || seen->left_varies ||
      seen->right_varies)
    return std::nullopt;
  return seen->left - seen->right;
}

/// A gap that is linear in each of two dims, by its values at the corners of one step in both.
struct BilinearGap {
  SizePair base;
  std::array<DimRange, 2> ranges;
  std::vector<double> corners;

  [[nodiscard]] double at(SizePair sizes) const {
    const auto steps = [&](size_t dim) {
      return static_cast<double>(sizes[dim] - base[dim]) / static_cast<double>(ranges[dim].step);
    };
    const double near = corners[0] + steps(0) * (corners[1] - corners[0]);
    const double far = corners[2] + steps(0) * (corners[3] - corners[2]);
    return near + steps(1) * (far - near);
  }

  [[nodiscard]] std::optional<SizePair> sizes_giving(double wanted) const {
    const auto& [one, other] = ranges;
    const int64_t last = std::min(one.high, one.low + most_steps_along_a_dim * one.step);
    for (int64_t size = one.low; size <= last; size += one.step) {
      const double near = at({size, base[1]});
      const double steps = (wanted - near) / (at({size, base[1] + other.step}) - near);
      const double second = static_cast<double>(base[1]) + steps * static_cast<double>(other.step);
      if (steps == std::round(steps) && static_cast<double>(other.low) <= second &&
          second <= static_cast<double>(other.high))
        return SizePair{size, std::llround(second)};
    }
    return std::nullopt;
  }
};

}  // namespace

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

std::set<SizePair> Guidance::joint_meeting_points(
    const std::map<SizePair, const CallTrace*>& traces, SizePair base,
    const std::array<DimRange, 2>& ranges) {
  std::set<SizePair> points;
  for (const ComparisonSite& first : *traces.at(base)) {
    BilinearGap gap{base, ranges, {}};
    for (int64_t corner = 0; corner < 4; ++corner) {
      const SizePair sizes = {base[0] + corner % 2 * ranges[0].step,
                              base[1] + corner / 2 * ranges[1].step};
      if (const auto seen = gap_of_sizes(*traces.at(sizes), first.site))
        gap.corners.push_back(*seen);
    }
    if (gap.corners.size() < 4 || gap.corners[1] == gap.corners[0] ||
        gap.corners[2] == gap.corners[0])
      continue;
    // A remainder falls short of its dividend by whole periods.
    int64_t period = 0;
    for (const auto& [sizes, trace] : traces) {
      const std::optional<double> seen = gap_of_sizes(*trace, first.site);
      if (seen && std::abs(gap.at(sizes) - *seen) < 0x1p53)
        period = std::gcd(period, std::llround(gap.at(sizes) - *seen));
    }
    const double least = gap.at({ranges[0].low, ranges[1].low});
    const double stride = std::copysign(static_cast<double>(period), gap.at(base) - least);
    const double start = period > 1 ? std::ceil(least / stride) * stride : 0;
    size_t met = 0;
    for (int64_t turn = 0; turn < (period > 1 ? most_periods_tried : 1) && met < most_periods_met;
         ++turn) {
      if (const auto sizes = gap.sizes_giving(start + static_cast<double>(turn) * stride)) {
        points.insert(*sizes);
        ++met;
      }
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
