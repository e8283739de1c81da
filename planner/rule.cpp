#include "planner/rule.h"

#include "planner/passes/operand_types.h"
#include "support/text.h"

namespace assay {
namespace {

/// Of two views, with nothing after it.
bool is_bare_product(const Region& region) {
  return region.pattern == Pattern::matmul && region.views.size() == 2 && region.terms.size() == 3;
}

bool fits_tensor_maps(const Region& region) {
  const bool is_attention = region.pattern == Pattern::attention;
  const auto is_long = [&](const Size& size) {
    return region.may_exceed(longest_mapped_axis, size);
  };
  // A product's result has an axis for the depth, which its operands share.
  return region.result.shape.size() <= kernel::most_mapped_axes + (is_attention ? 0 : 1) &&
         std::ranges::none_of(region.iteration_space, is_long) &&
         std::ranges::none_of(
             region.views,
             [&](const View& view) { return std::ranges::any_of(view.shape, is_long); }) &&
         !(is_attention && region.may_exceed(widest_mapped_head, region.views[0].shape.back()));
}

}  // namespace

bool rounds_floats(const Region& region) {
  if (contains(std::array{Pattern::gather, Pattern::concat, Pattern::scatter, Pattern::sort},
               region.pattern))
    return false;
  if (!region.has_iteration_space()) return is_float(region.core->type);
  return std::any_of(region.terms.begin(), region.terms.end(), [](const Term& term) {
    return is_float(term.type) && term.op != Op::input && term.op != Op::cast;
  });
}

RuleDeclaration reproducing(RuleDeclaration rule, std::vector<Pattern> patterns) {
  rule.reproduces = patterns.empty() ? rule.patterns : std::move(patterns);
  return rule;
}

Size Lowered::in_dims(const kernel::Index& index) const {
  return index.substitute([&](int symbol) {
    const auto found =
        std::find_if(kernel.parameters.begin(), kernel.parameters.end(),
                     [&](const kernel::Parameter& each) { return each.symbol == symbol; });
    return arguments.at(static_cast<size_t>(found - kernel.parameters.begin()));
  });
}

Lowered in_order(std::vector<Lowered> kernels) {
  Lowered last = std::move(kernels.back());
  kernels.pop_back();
  last.before = std::move(kernels);
  return last;
}

RuleDeclaration declare(std::string id, std::vector<Pattern> patterns, Layouts layouts) {
  RuleDeclaration rule{
      std::move(id), std::move(patterns), {all_types.begin(), all_types.end()}, layouts};
  rule.obligations.assign(kernel_claims.begin(), kernel_claims.end());
  rule.obligations.insert(rule.obligations.end(), {Claim::rewrites_hold, Claim::matches_oracle});
  for (const Claim claim : rule.obligations)
    rule.required_evidence.push_back(
        {claim, claim == Claim::matches_oracle ? Status::tested : Status::proved});
  // Lowering and Reducer do all the arithmetic of these.
  using enum Pattern;
  const auto takes_residues = [](Pattern pattern) {
    return contains(std::array{elementwise, reduction, scan, gather, concat, scatter}, pattern);
  };
  return std::ranges::all_of(rule.patterns, takes_residues) ? with_residues(rule) : rule;
}

RuleDeclaration with_residues(RuleDeclaration rule) {
  rule.domains = {Domain::Kind::mod, Domain::Kind::zp};
  return rule;
}

RuleDeclaration declare_modular_product(std::string id, std::vector<Domain::Kind> kinds) {
  RuleDeclaration rule = declare(std::move(id), {Pattern::matmul});
  rule.domains = std::move(kinds);
  rule.only_in_domains = true;
  rule.obligations.push_back(Claim::no_value_overflow);
  rule.required_evidence.push_back({Claim::no_value_overflow, Status::proved});
  return rule;
}

std::vector<PrimitiveSupport> lowered_primitives() {
  std::vector<PrimitiveSupport> primitives;
  for (const Primitive primitive : all_primitives()) {
    PrimitiveSupport& support = primitives.emplace_back();
    support.primitive = name_of(primitive);
    for (const Type type : all_types) {
      if (accepts(primitive, type)) support.types.push_back(type);
    }
  }
  return primitives;
}

double bytes_moved(const Region& region, const DimValues& typical) {
  double bytes = elements(region.result.shape, typical) * byte_size(region.result.type);
  for (const View& view : region.views)
    bytes += elements(view.shape, typical) * byte_size(view.type);
  return bytes;
}

double term_steps(const Region& region) {
  double steps = 0;
  for (const Term& term : region.terms) {
    steps += term.op == Op::elementwise && is_transcendental(term.node->primitive()) ? 20 : 1;
  }
  return steps;
}

bool covers(const RuleDeclaration& rule, const Region& region) {
  for (const Domain& domain : region.domains) {
    // Only the rules that are made for it hold an `int`.
    const bool named = rule.only_in_domains && domain.kind == Domain::Kind::integer &&
                       contains(rule.domains, domain.kind) && is_bare_product(region);
    if (rule.domains.empty() || (domain.has_handles() && !named)) return false;
  }
  if (rule.only_in_domains &&
      (region.core == nullptr || !contains(rule.domains, region.core->domain.kind)))
    return false;
  const std::vector<Type> types = region.types();
  if (!contains(region.reproducible ? rule.reproduces : rule.patterns, region.pattern) ||
      !std::all_of(types.begin(), types.end(),
                   [&](Type type) { return contains(rule.types, type); })) {
    return false;
  }
  const auto takes = [&](std::optional<Type> type) {
    return type && contains(rule.operand_types, *type);
  };
  if (!rule.operand_types.empty() && !takes(region.operand_type) &&
      !takes(fp8_operand_type(region)))
    return false;
  if (rule.flushes_operands && is_float(*region.operand_type) && !region.may_flush) return false;
  if (rule.layouts == Layouts::any) return true;
  if (rule.layouts == Layouts::tensor_maps) return fits_tensor_maps(region);
  if (rule.layouts == Layouts::crossed) return crossing_of(region).has_value();
  return region.views[region.operand_view(1)].strides[region.iteration_space.size() - 2] == 1;
}

std::optional<Unsupported> refusal(const Backend& backend, const Region& region) {
  const Capabilities& can = backend.capabilities;
  Unsupported report{region.operators.empty() ? "copy" : join(region.operators, "+"), can.backend};
  if (can.unavailable) {
    report.reason = can.unavailable->reason;
    report.message = can.unavailable->message;
    return report;
  }
  const auto applies = [&](const Rule& rule) { return covers(rule.declaration, region); };
  if (!region.domains.empty() && std::ranges::none_of(backend.rules, applies)) {
    report.reason = std::ranges::any_of(region.domains, &Domain::is_padic)
                        ? Reason::padic_precision
                        : Reason::nonstandard_domain;
    report.message = fmt::format("no rule covers this step in {}",
                                 join(region.domains, ", ", std::mem_fn(&Domain::name)));
    return report;
  }
  for (const Term& term : region.terms) {
    if (term.op != Op::elementwise) continue;
    const std::string_view name = name_of(term.node->primitive());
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
  if (const auto rule = std::ranges::find_if(backend.rules, applies); rule != backend.rules.end()) {
    if (!rule->library || rule->library()) return std::nullopt;
    report.reason = Reason::no_toolchain;
    report.message = rule->missing;
    return report;
  }
  Region loose = region;
  if (std::exchange(loose.reproducible, false) && !refusal(backend, loose)) {
    report.reason = Reason::contract;
    report.message = fmt::format("its {} is not reproducible", name_of(region.pattern));
    return report;
  }
  report.message =
      fmt::format("no rule covers this {} in {}", name_of(region.pattern),
                  join(region.types(), ", ", [](Type type) { return std::string(name_of(type)); }));
  return report;
}

}  // namespace assay
