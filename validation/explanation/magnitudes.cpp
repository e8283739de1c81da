#include "validation/explanation/magnitudes.h"

#include "oracle/encoding.h"
#include "support/text.h"
#include "validation/cases/conforming.h"
#include "validation/explanation/permissions.h"

namespace assay {
namespace {

/// Values up to this are ordinary, and no fault at them is blamed on their size.
constexpr double ordinary_magnitude = 8;
/// Each is a search, which most often fails in its first cases.
constexpr int most_ranges_tried = 8;

/// The float inputs whose ranges could be narrowed.
std::vector<size_t> narrowable(const Subject& subject) {
  const Graph& graph = subject.graph();
  std::vector<size_t> found;
  for (size_t position = 0; position < graph.inputs.size(); ++position) {
    const Input& input = graph.inputs[position];
    const bool follows_a_dim =
        input.range && (input.range->first.number.empty() || input.range->second.number.empty());
    if (is_float(graph[input.node].type) && !follows_a_dim && !has_structure(graph, position) &&
        !subject.options.inputs.contains(position))
      found.push_back(position);
  }
  return found;
}

/// Sets `greatest` to the magnitude that it had.
Case clamped(const Subject& subject, Case call, double limit, double& greatest) {
  call = with_inputs(subject.graph(), subject.executor.ports(call), call);
  greatest = 0;
  for (const size_t position : narrowable(subject)) {
    const Tensor& tensor = call.inputs.at(position);
    for (int64_t at = 0; at < tensor.count(); ++at) {
      const auto value = oracle::value_at<double>(tensor, at);
      if (!std::isfinite(value)) continue;
      greatest = std::max(greatest, std::abs(value));
      oracle::store_value(tensor, at,
                          oracle::cast_value(std::clamp(value, -limit, limit), tensor.type));
    }
  }
  return call;
}

/// To within 2%, the least to which the call's values can be cut so that it still fails.
std::optional<double> least_failing_magnitude(const Subject& subject, const Case& call) {
  double high = 0;
  double unused = 0;
  const auto fails = [&](const Case& cut) {
    return run_afresh(subject, {cut}).result.failure.has_value();
  };
  if (call.mode != Mode::whole) return std::nullopt;
  const Case ordinary = clamped(subject, call, ordinary_magnitude, high);
  if (high <= ordinary_magnitude || fails(ordinary)) return std::nullopt;
  for (double low = ordinary_magnitude; high > 1.02 * low;) {
    const double middle = std::sqrt(low) * std::sqrt(high);
    (fails(clamped(subject, call, middle, unused)) ? high : low) = middle;
  }
  return high;
}

/// An error in the last bits comes and goes with any change of the values, whatever their size.
bool is_a_near_miss(const Failure& failure) {
  if (!failure.element || !is_float(failure.observed->got.type)) return false;
  const int precision = format_of(failure.observed->got.type).precision;
  return std::abs(failure.element->got - failure.element->expected) <
         std::ldexp(std::abs(failure.element->expected), 3 - precision);
}

/// The greatest number of one digit that is clearly below it.
double round_below(double value) {
  const double unit = std::pow(10, std::floor(std::log10(value / 1.03)));
  return std::floor(value / 1.03 / unit) * unit;
}

/// Narrows the ranges, and gives the clauses that have changed. Nothing if one would be empty.
std::optional<std::string> narrow_ranges(Graph& graph, const std::vector<size_t>& inputs,
                                         double limit) {
  std::vector<std::string> clauses;
  for (const size_t position : inputs) {
    Input& input = graph.inputs[position];
    const Limit high{fmt::format("{:g}", limit)};
    const Limit low{'-' + high.number};
    auto [first, last] = input.range.value_or(std::pair{low, high});
    if (first.value({}) > limit || last.value({}) < -limit) return std::nullopt;
    if (input.range && first.value({}) >= -limit && last.value({}) <= limit) continue;
    if (limit >= oracle::greatest_finite(format_of(graph[input.node].type))) continue;
    input.range = {first.value({}) < -limit ? low : first, last.value({}) > limit ? high : last};
    clauses.push_back(fmt::format("`in {}..{}` on {}", input.range->first.number,
                                  input.range->second.number, input.name));
  }
  return join(clauses, " and ");
}

}  // namespace

void add_passing_range(Finding& finding, const Engine& failed, const Search& search) {
  const Subject& subject = failed.subject;
  const std::vector<Case>& calls = failed.smallest.value().calls;
  if (is_a_near_miss(failed.smallest->result.failure.value())) return;
  std::optional<double> least =
      calls.size() == 1 ? least_failing_magnitude(subject, calls[0]) : std::nullopt;
  double limit = HUGE_VAL;
  for (int tries = 0; least && tries < most_ranges_tried; ++tries) {
    // A fault that one case shows late, another may show much sooner.
    limit = round_below(std::min(*least, limit / std::max(1, tries - 1)));
    Specification narrower = subject.specification;
    const std::optional<std::string> clauses =
        narrow_ranges(narrower.graph, narrowable(subject), limit);
    if (!clauses || limit < ordinary_magnitude / 2) return;
    const std::unique_ptr<Executor> executor = subject.executor.under(narrower);
    const Subject within{narrower, *executor, subject.options};
    Engine again(within);
    try {
      search(again);
    } catch (const Error&) {
      // An example lies outside the narrower range, so that would not do.
      return;
    }
    if (has_passed(again)) {
      finding.details.push_back(fmt::format(
          "it needs large values: it fails from a magnitude of about {:.3g}, and passes with {}",
          *least, *clauses));
      return;
    }
    if (!again.last.failure) return;
    least = least_failing_magnitude(within, again.history.back());
  }
}

}  // namespace assay
