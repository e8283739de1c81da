#include "planner/rule.h"

#include "support/text.h"

namespace assay {
namespace {

/// Results that only move or compare floats have the same bits wherever they are computed.
bool rounds_floats(const Region& region) {
  if (region.pattern == Pattern::gather || region.pattern == Pattern::concat) return false;
  if (!region.has_frame()) return is_float(region.core->type);
  return std::any_of(region.terms.begin(), region.terms.end(), [](const Term& term) {
    return is_float(term.type) && term.op != Op::input && term.op != Op::cast;
  });
}

}  // namespace

bool covers(const RuleDeclaration& rule, const Region& region) {
  const std::vector<Type> types = region.types();
  if (!contains(rule.patterns, region.pattern) ||
      !std::all_of(types.begin(), types.end(),
                   [&](Type type) { return contains(rule.types, type); })) {
    return false;
  }
  if (rule.layouts == Layouts::any) return true;
  return region.views[region.factor_view(1)].strides[region.frame.size() - 2] == 1;
}

std::optional<Unsupported> refusal(const Backend& backend, const Region& region,
                                   const Contract& contract) {
  const Capabilities& can = backend.capabilities;
  Unsupported report{region.operators.empty() ? "copy" : join(region.operators, "+"), can.backend};
  if (can.unavailable) {
    report.reason = can.unavailable->reason;
    report.message = can.unavailable->message;
    return report;
  }
  if (contract.reproducible && !can.reproducible_floats && rounds_floats(region)) {
    report.reason = Reason::contract;
    report.message = "its float kernels are not reproducible across vector widths";
    return report;
  }
  for (const Term& term : region.terms) {
    if (term.op != Op::elementwise) continue;
    const std::string_view name = name_of(term.node->primitive);
    const Type type = region.terms[term.operands.back()].type;
    const auto declares = [&](const PrimitiveSupport& support) {
      return support.primitive == name && contains(support.types, type);
    };
    if (std::any_of(can.primitives.begin(), can.primitives.end(), declares)) continue;
    report.op = term.node->origin;
    report.line = term.node->place.line;
    report.message = fmt::format("it has no {} for {}", name, name_of(type));
    return report;
  }
  const auto applies = [&](const Rule& rule) { return covers(rule.declaration, region); };
  if (std::any_of(backend.rules.begin(), backend.rules.end(), applies)) return std::nullopt;
  report.message =
      fmt::format("no rule covers this {} in {}", name_of(region.pattern),
                  join(region.types(), ", ", [](Type type) { return std::string(name_of(type)); }));
  return report;
}

}  // namespace assay
