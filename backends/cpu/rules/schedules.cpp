#include "backends/cpu/rules/schedules.h"

#include <span>

namespace assay::cpu {

std::vector<Rule> rules_by_schedule(const std::function<Rule(const ScheduleVariant&)>& make) {
  std::vector<Rule> rules = {make(schedule_variants[0])};
  for (const ScheduleVariant& variant : std::span(schedule_variants).subspan(1)) {
    Rule& rule = rules.emplace_back(make(variant));
    rule.declaration.id += variant.suffix;
    rule.declaration.types = {Type::f32};
    rule.declaration.reproduces = {};
    rule.cost = [usual = rules[0].cost](const Region& region, const DimValues& typical) {
      return 1.1 * usual(region, typical);
    };
  }
  return rules;
}

}  // namespace assay::cpu
