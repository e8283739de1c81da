// The schedules that `--tune` tries for a product or a convolution. Each is a rule of its own, so
// it is proved and checked as any other.
#pragma once

#include <array>
#include <string_view>

#include "planner/rule.h"

namespace assay::cpu {

/// How a schedule departs from the cost model's.
struct ScheduleVariant {
  std::string_view suffix;
  int vectors = 0;   ///< In a row of the register tile, beyond the model's.
  double depth = 1;  ///< Of a block, as a multiple of the model's.
  double lines = 1;  ///< The same for the rows or the pixels that a task may take.

  [[nodiscard]] int64_t deepest(int64_t usual) const { return scaled(usual, depth); }
  [[nodiscard]] int64_t most_lines(int64_t usual) const { return scaled(usual, lines); }

 private:
  static int64_t scaled(int64_t usual, double factor) {
    return std::max<int64_t>(static_cast<int64_t>(static_cast<double>(usual) * factor), 1);
  }
};

inline constexpr std::array<ScheduleVariant, 6> schedule_variants = {{
    {""},
    {".wide", 1},
    {".tall", -1},
    {".deep", 0, 2},
    {".shallow", 0, 0.25},
    {".small", 0, 1, 0.25},
}};

/// A rule for each variant. All but the first take only f32, and cost a little more than it.
std::vector<Rule> rules_by_schedule(const std::function<Rule(const ScheduleVariant&)>& make);

}  // namespace assay::cpu
