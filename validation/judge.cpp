#include "validation/judge.h"

#include "oracle/algebra/domains.h"
#include "oracle/algebra/freivalds.h"
#include "oracle/encoding.h"
#include "oracle/factorisations/factors.h"
#include "oracle/reference/exact.h"

namespace assay {
namespace {

using Kind = Finding::Kind;
using Author = Observation::Author;

/// For the parts of an output that a partial call wrote.
constexpr double most_partial_work = 1e7;
constexpr double most_sampled_work = 5e7;

bool is_nan_at(const Tensor& tensor, int64_t offset) {
  return is_float(tensor.type) && std::isnan(oracle::value_at<double>(tensor, offset));
}

/// A result is undefined if it is NaN although no input is.
oracle::Subgraph without_nan(oracle::Subgraph subgraph) {
  for (auto& [node, leaf] : subgraph.leaves) {
    if (!is_float(leaf.type)) continue;
    leaf = dense_copy(leaf);
    for (int64_t at = 0; at < leaf.count(); ++at) {
      if (is_nan_at(leaf, at)) oracle::store_value(leaf, at, 1);
    }
  }
  return subgraph;
}

}  // namespace

Failure wrong_elements(const Observation& observed, const oracle::Mismatch& first,
                       std::vector<int64_t> all) {
  const Tensor& got = observed.got;
  if (all.empty()) all = {first.position};
  if (got.bits(got.offset_of(first.position)) == observed.poison)
    return failure_in(observed, Kind::unwritten_output, std::move(all), " was not written");
  const auto text = [&](long double value) { return oracle::value_text(value, got.type); };
  Failure failure = failure_in(
      observed, Kind::mismatch, std::move(all),
      fmt::format(" is {}, but should be {} ({})", text(first.got), text(first.expected),
                  first.least < first.got && first.got < first.greatest
                      ? fmt::format("only some values from {} to {} are admitted",
                                    text(first.least), text(first.greatest))
                  : first.least < first.greatest
                      ? fmt::format("{} to {} is admitted", text(first.least), text(first.greatest))
                      : "exactly"));
  failure.element = first;
  return failure;
}

std::string Observation::element_name(int64_t position) const {
  return name + (got.shape.empty() ? "" : extents_text(indices_of(position, got.shape)));
}

Observation observe_output(const Graph& graph, const Port& port, const Case& call,
                           const std::vector<Tensor>& inputs, const Tensor& got,
                           const std::map<NodeId, Tensor>& choices) {
  Observation made;
  made.step = *port.output;
  made.name = graph.outputs[made.step].name;
  made.expected = {&graph, call.dims, port.result, port.type, choices};
  for (size_t position = 0; position < inputs.size(); ++position)
    made.expected.leaves[graph.inputs[position].node] = inputs[position];
  made.got = got;
  if (!port.is_input()) made.poison = port.poison_bits(call.poison);
  return made;
}

Failure failure_in(const Observation& observed, Kind kind, std::vector<int64_t> wrong,
                   const std::string& what) {
  Failure failure{kind, observed.element_name(std::ranges::min(wrong)) + what, observed.step};
  failure.wrong = std::move(wrong);
  failure.observed = observed;
  return failure;
}

std::optional<Failure> Judge::operator()(const Observation& observed, const Case& call,
                                         StepOutcome& tally) const {
  std::optional<Failure> failure;
  if (observed.author != Author::user && oracle::is_factorisation(observed.expected)) {
    const oracle::Residuals found =
        oracle::judge_factors(observed.expected, model_, observed.got, &tally.sensitivity);
    tally.elements += observed.got.count();
    tally.bound_used = std::max(tally.bound_used, found.bound_used);
    if (!found.fault.empty()) failure = {Kind::mismatch, found.fault, observed.step};
  } else if (observed.author == Author::oracle) {
    failure = compare_with_exact(observed, call, tally);
  } else if (!passes_at_random(observed, tally)) {
    failure = compare(observed, call, tally);
  }
  ++tally.cases;
  return failure;
}

Tensor Judge::approximate(const oracle::Subgraph& subgraph) const {
  return oracle::approximate(subgraph, model_, threads_);
}

/// False if the test does not apply, or fails: the comparison then says what is wrong, and where.
bool Judge::passes_at_random(const Observation& observed, StepOutcome& tally) const {
  if (full_comparison_ || observed.author == Author::user) return false;
  const auto test = oracle::test_product(observed.expected, model_, observed.got, threads_);
  if (!test || !test->passed) return false;
  tally.elements += observed.got.count();
  tally.randomised = {tally.randomised.cases + 1, test->rounds, test->error_probability};
  if (test->saw_nonzero) tally.sensitivity.zeros = oracle::MutantStatus::killed;
  return true;
}

std::optional<Failure> Judge::compare(const Observation& observed, const Case& call,
                                      StepOutcome& tally) const {
  const auto& [step, name, expected, got, poison, author, longest_chain, only] = observed;
  oracle::ErrorModel model = author == Author::user ? users_model_ : model_;
  model.accumulating.longest_chain = longest_chain;
  oracle::CompareOptions options{
      .threads = threads_, .lists_wrong = true, .one_in = call.one_in, .turn = call.turn};
  oracle::Comparison found =
      !only ? oracle::compare(expected, model, got, options, &tally.sensitivity)
      : call.mode == Mode::sampled
          ? oracle::compare_some(expected, model, got, *only, most_sampled_work, &tally.sensitivity)
          : oracle::compare_some(expected, model, got, *only, most_partial_work);
  // A sample that shows a fault is followed by all the elements, for its extent.
  if (found.first_wrong && std::exchange(options.one_in, 1) > 1)
    found = oracle::compare(expected, model, got, options, &tally.sensitivity);
  if (found.first_wrong && author == Author::user && std::isnan(found.first_wrong->expected)) {
    if (only) return std::nullopt;
    const Tensor defined = approximate(without_nan(expected));
    const Tensor excused = dense_copy(got);
    for (const int64_t position : found.all_wrong) {
      if (is_nan_at(defined, position)) oracle::store_value(excused, position, NAN);
    }
    found = oracle::compare(expected, model, excused, options);
  }
  tally.elements += found.compared;
  tally.uncompared += got.count() - found.compared;
  tally.unbounded += found.unbounded;
  tally.without_tolerance += found.without_tolerance;
  tally.bound_used = std::max(tally.bound_used, found.bound_used);
  tally.worst.add(found.worst);
  tally.guessed = tally.guessed || found.guessed;
  if (!tally.first_error) tally.first_error = {found.greatest_error, found.greatest_value};
  if (!found.first_wrong) return std::nullopt;
  return wrong_elements(observed, *found.first_wrong, std::move(found.all_wrong));
}

/// The oracle's own results mostly come from its fast path, so a sample is held to its reference.
std::optional<Failure> Judge::compare_with_exact(const Observation& observed, const Case& call,
                                                 StepOutcome& tally) const {
  constexpr int64_t sample = 8;
  const Tensor& result = observed.got;
  // The reference has no scans of its own, and the record says so.
  const auto is_a_scan = [](const oracle::Vertex& vertex) {
    return vertex.leaf == nullptr && vertex.node->op == Op::recurrence;
  };
  if (std::ranges::any_of(oracle::vertices_of(observed.expected), is_a_scan)) return std::nullopt;
  oracle::Exact exact(
      oracle::with_domains_computed(observed.expected, threads_, oracle::Portion::factors));
  // Neighbours share most of their work.
  const int64_t count = std::min(result.count(), sample);
  const int64_t first = Random(call.seed).below(result.count() - count + 1);
  for (int64_t position = first; position < first + count; ++position) {
    const auto got = oracle::value_at<long double>(result, result.offset_of(position));
    const long double expected = exact.result(position);
    ++tally.elements;
    if (got != expected && !(std::isnan(got) && std::isnan(expected)))
      return wrong_elements(observed, {position, got, expected, expected, expected}, {});
  }
  return std::nullopt;
}

}  // namespace assay
