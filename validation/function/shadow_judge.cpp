#include "validation/function/shadow_judge.h"

#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/choices/choices.h"
#include "validation/function/constants.h"

namespace assay {
namespace {

/// A polynomial that is right to 2^-15 stands for its function, as it may in a 16-bit kernel.
constexpr double roundings_of_a_polynomial = 512;
/// Fewer elements fit too many constants for one to be named.
constexpr size_t least_elements_for_blame = 8;

Graph without_conversions(Graph graph) {
  for (Node& node : graph.nodes) {
    node.rounding = RoundingPoint::none;
    if (node.op != Op::cast || !is_float(node.type) || bit_size(node.type) < 16) continue;
    const Node& source = graph[node.operands[0]];
    // The compiler may have rounded a literal, so that cast stays, as one that may be left out.
    if (source.literal) continue;
    is_float(source.type) ? void(node.op = Op::reshape) : void(node.type = Type::f32);
  }
  return graph;
}

oracle::ErrorModel model_without_rounding(const Graph& ideal) {
  oracle::ErrorModel model =
      oracle::ErrorModel(ideal, {false, {Permission::eager}}).for_a_user(ideal);
  model.accumulating.longest_chain = 0;
  model.most_rescales = 0;
  model.narrows_operands = false;
  return model;
}

std::vector<Deviation> deviations_of(const oracle::Margins& margins, const OutputShadows& shadows) {
  std::vector<Deviation> found;
  for (int64_t at = 0; at < margins.exact.count(); ++at) {
    const auto exact = margins.exact.read<double>(at);
    const auto least = margins.least.read<double>(at);
    const auto greatest = margins.greatest.read<double>(at);
    const double radius = (greatest - least) / 2 + 0x1p-22 * std::abs(exact) + 0x1p-120;
    if (std::isfinite(shadows.values[at]) && std::isfinite(radius))
      found.push_back({at, exact, shadows.values[at], (least + greatest) / 2, radius});
  }
  return found;
}

double real_at(const Observation& observed, int64_t position) {
  return oracle::value_at<double>(observed.got, observed.got.offset_of(position));
}

/// Code that rounds on purpose, in a way that went unnoticed, has results that are nearer the truth
/// than their shadows.
bool results_follow_shadows(const Observation& observed, const std::vector<Deviation>& wrong) {
  const oracle::Precision stored = oracle::Precision::of(observed.got.type, true);
  const auto speaks_against = [&](const Deviation& each) {
    const double real = real_at(observed, each.position);
    return !(std::abs(each.shadow - real) <=
             4 * (std::abs(real - each.exact) + stored.unit * std::abs(real)) + stored.floor);
  };
  return 4 * std::ranges::count_if(wrong, speaks_against) < std::ssize(wrong);
}

std::string number_text(double value) { return fmt::format("{:.7g}", value); }

Failure wrong_function(const Observation& observed, const std::vector<Deviation>& wrong) {
  std::vector<int64_t> positions;
  positions.reserve(wrong.size());
  for (const Deviation& each : wrong) positions.push_back(each.position);
  const Deviation& first = wrong.front();
  Failure failure = failure_in(observed, Finding::Kind::mismatch, std::move(positions),
                               fmt::format(" would be {} without any rounding, but should be {}",
                                           number_text(first.shadow), number_text(first.exact)));
  failure.cause = Finding::Cause::function;
  return failure;
}

void blame_constants(Failure& failure, std::vector<WrongConstant> culprits,
                     std::optional<Type> narrow) {
  for (const auto& [given, right, beats_rounding] : culprits) {
    if (!narrow || std::abs(right / given.value - 1) > rounding_share(given.value, *narrow))
      continue;
    failure.cause = Finding::Cause::rounding;
    failure.names_a_constant = true;
    failure.losses = {{harness::Loss::rounds, std::string(name_of(*narrow)), given.place}};
    failure.evidence = fmt::format("its constant {} is {} rounded to {}", number_text(given.value),
                                   number_text(right), name_of(*narrow));
    return;
  }
  // An epsilon can make up for any small scale, on one row. So a large change must be a plain slip:
  // of the sign, or by a power of two or of ten.
  std::erase_if(culprits, [](const WrongConstant& each) {
    const double ratio = each.right / each.given.value;
    const auto is_whole = [](double power) { return std::abs(std::remainder(power, 1)) < 2e-3; };
    return std::abs(ratio - 1) > 0.25 && !is_whole(std::log2(std::abs(ratio))) &&
           !is_whole(std::log10(std::abs(ratio)));
  });
  if (culprits.empty() || culprits.size() > 3) return;
  failure.names_a_constant = true;
  failure.evidence =
      "the results would be right if " + join(culprits, ", or if ", [](const WrongConstant& each) {
        return fmt::format("the constant {} at {} were {:.6g}", number_text(each.given.value),
                           each.given.place, each.right);
      });
}

}  // namespace

bool ShadowJudge::applies_to(const Graph& graph) {
  const auto reads_bits = [&](const Node& node) {
    return node.op == Op::elementwise && node.primitive() == Primitive::bitcast &&
           !is_float(node.type);
  };
  const auto has_shadows = [](const Output& output) {
    return is_half(output.type) || output.type == Type::f32;
  };
  return graph.working_type() != Type::f64 && !leaves_choices(graph) &&
         std::ranges::none_of(graph.nodes, reads_bits) &&
         std::ranges::none_of(graph.nodes,
                              [](const Node& node) { return node.domain.is_exact(); }) &&
         std::ranges::any_of(graph.outputs, has_shadows);
}

ShadowJudge::ShadowJudge(const Specification& specification, int threads)
    : ideal_(without_conversions(specification.graph)),
      model_(model_without_rounding(ideal_)),
      admits_narrow_constants_(specification.contract.allows(Permission::narrow) ||
                               specification.contract.allows(Permission::narrow_accumulate) ||
                               specification.contract.allows(Permission::eager)),
      threads_(threads) {
  if (const Type type = specification.graph.narrowest_input_type(); is_half(type)) narrow_ = type;
}

oracle::Margins ShadowJudge::margins_of(const Observation& observed,
                                        double library_roundings) const {
  oracle::Subgraph expected = observed.expected;
  expected.graph = &ideal_;
  oracle::ErrorModel model = model_;
  model.library_roundings = library_roundings;
  return oracle::margins(expected, model, threads_);
}

std::optional<Failure> ShadowJudge::operator()(const Observation& observed, const ShadowRun& run,
                                               const Nudge& nudge, StepOutcome& tally) const {
  const OutputShadows& shadows = run.outputs[observed.step];
  if (std::ranges::none_of(shadows.values, [](double each) { return std::isfinite(each); }))
    return std::nullopt;
  const oracle::Margins margins = margins_of(observed, model_.library_roundings);
  const std::vector<Deviation> elements = deviations_of(margins, shadows);
  tally.shadowed += std::ssize(elements);
  // What a loose contract's bounds would let through, the shadows may not.
  if (std::ssize(elements) == margins.exact.count() && !tally.surviving_mutants().empty()) {
    const oracle::Subgraph& whole = observed.expected;
    oracle::compare({&ideal_, whole.dims, whole.root, Type::f64, whole.leaves}, model_,
                    margins.exact, {.threads = threads_}, &tally.sensitivity);
  }
  const auto shows_a_scale = [](const Deviation& each) {
    return oracle::slightly_wrong_scale * std::abs(each.exact) > 4 * each.radius;
  };
  if (std::ranges::any_of(elements, shows_a_scale))
    tally.sensitivity.scale = tally.sensitivity.slight_scale = oracle::MutantStatus::killed;
  const auto is_off = [](const Deviation& each) {
    return std::abs(each.error()) > 2 * each.radius;
  };
  if (std::ranges::none_of(elements, is_off)) return std::nullopt;

  const ConstantFit fit(elements, observed.step, run.constants, nudge,
                        admits_narrow_constants_ ? narrow_ : std::nullopt);
  std::vector<Deviation> wrong;
  std::vector<double> excesses;
  for (size_t at = 0; at < elements.size(); ++at) {
    if (fit.unexplained(at) <= 2 * elements[at].radius) continue;
    wrong.push_back(elements[at]);
    excesses.push_back(fit.unexplained(at));
  }
  std::vector<Deviation> off;
  std::ranges::copy_if(elements, std::back_inserter(off), is_off);
  std::vector<WrongConstant> culprits;
  if (off.size() >= least_elements_for_blame) culprits = fit.culprits();
  // What the other constants may move can hide a wrong one, but does not fit its errors' shape.
  if (wrong.size() < least_elements_for_blame)
    std::erase_if(culprits, [](const WrongConstant& each) { return !each.beats_rounding; });
  if (!culprits.empty() && wrong.size() < least_elements_for_blame) wrong = off;
  if (culprits.empty() && !wrong.empty()) {
    const oracle::Margins loose = margins_of(observed, roundings_of_a_polynomial);
    std::erase_if(wrong, [&, at = size_t{0}](const Deviation& each) mutable {
      return 2 * (excesses[at++] - 2 * each.radius) <=
             loose.greatest.read<double>(each.position) - loose.least.read<double>(each.position);
    });
  }
  if (wrong.empty()) return std::nullopt;
  if (!results_follow_shadows(observed, wrong)) {
    tally.has_strayed_shadows = true;
    return std::nullopt;
  }
  Failure failure = wrong_function(observed, wrong);
  blame_constants(failure, culprits, narrow_);
  return failure;
}

void ShadowJudge::find_cause(Failure& failure, const ShadowRun& run) const {
  const OutputShadows& shadows = run.outputs[failure.step];
  if (!failure.element || shadows.values.empty()) return;
  const int64_t position = failure.element->position;
  const double shadow = shadows.values[position];
  const double real = real_at(*failure.observed, position);
  const auto exact =
      margins_of(*failure.observed, model_.library_roundings).exact.read<double>(position);
  if (!std::isfinite(shadow) || !std::isfinite(exact)) return;
  const double error = std::abs(shadow - exact);
  const bool is_rounding =
      std::isfinite(real) ? 2 * error < std::abs(real - exact) : error <= std::abs(exact) / 1024;
  failure.cause = is_rounding ? Finding::Cause::rounding : Finding::Cause::function;
  failure.evidence = "without any rounding it would be " + number_text(shadow);
  for (size_t bit = 0; bit < run.losses.size() && is_rounding; ++bit) {
    if ((shadows.losses[position] >> bit & 1) != 0) failure.losses.push_back(run.losses[bit]);
  }
}

}  // namespace assay
