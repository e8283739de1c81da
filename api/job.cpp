#include "api/job.h"

#include "support/parallel.h"
#include "support/stopwatch.h"
#include "support/text.h"
#include "validation/admission.h"
#include "validation/arena.h"
#include "validation/recording.h"

namespace assay {
namespace {

constexpr int most_threads = 1024;
constexpr int64_t most_cases = 1'000'000;

}  // namespace

Job::Job(Specification specification, const api::Options& options, GivenInputs given, bool one_size)
    : named_dims_(options.dims),
      checking_{.inputs = std::move(given),
                .seed = options.seed,
                .cases = options.cases,
                .threads = options.threads.value_or(default_threads())} {
  if (checking_.threads < 1 || checking_.threads > most_threads)
    fail("the number of threads must be from 1 to {}", most_threads);
  if (options.cases.value_or(1) < 1 || options.cases.value_or(1) > most_cases)
    fail("the number of cases must be from 1 to {}", most_cases);
  const Graph& graph = specification.graph;
  checking_.dims = dims_from(graph, checking_.inputs, options.dims);
  if (one_size) fix_dims(dims_to_run(graph, checking_.inputs, checking_.dims));
  if (!contains(checking_.dims, std::nullopt))
    check_dims(graph, nearest_dims(graph, checking_.dims, DimValues(graph.dims.size())));

  const Stopwatch watch;
  executable_ =
      plan_and_prove(std::move(specification),
                     {options.backend, options.target, options.fallback, checking_.dims}, cache_);
  record = record_plan(executable_, cache_);
  record.threads = checking_.threads;
  record.seed = options.seed;
  record.compile_seconds = watch.seconds();
}

void Job::fix_dims(const DimValues& dims) { checking_.dims.assign(dims.begin(), dims.end()); }

bool Job::load() {
  if (!passes()) return false;
  if (std::exchange(loaded_, true)) return true;
  const Stopwatch watch;
  load_kernels(executable_, cache_);
  record.compile_seconds = record.compile_seconds.value_or(0) + watch.seconds();
  return true;
}

std::vector<Tensor> Job::check() {
  if (!load()) return {};
  Outcome outcome = assay::check(executable_, checking_);
  record_outcome(record, executable_, outcome, checking_.dims);
  record.check_seconds = outcome.seconds;
  return std::move(outcome.outputs);
}

void Job::admit() {
  if (!load()) return;
  const std::vector<Step>& steps = executable_.plan.steps;
  if (std::any_of(steps.begin(), steps.end(),
                  [](const Step& step) { return step.lowered.has_value(); })) {
    record_outcome(record, executable_, assay::admit(executable_, checking_, cache_),
                   checking_.dims);
  }
  admitted_ = passes();
}

Session& Job::session_at(const DimValues& dims) {
  ensure(admitted_, "no program runs unchecked");
  if (!session_ || session_->dims() != dims)
    session_ = std::make_unique<Session>(executable_, dims, checking_.threads);
  record.executed = true;
  record.dims = named_dims(executable_.graph(), dims);
  return *session_;
}

std::vector<Tensor> Job::run(const GivenInputs& inputs) {
  const Graph& graph = executable_.graph();
  const DimValues dims = dims_to_run(graph, inputs, dims_from(graph, inputs, named_dims_));
  std::vector<Tensor> laid;
  for (const auto& [position, tensor] : inputs)
    laid.push_back(as_declared(graph, position, tensor, dims));
  Session& session = session_at(dims);
  const std::vector<Tensor> values = session.bind(laid, allocate_outputs(graph, dims));
  session.run(values);
  if (session.guessed() && !contains(record.non_claims, undecided_note))
    record.non_claims.emplace_back(undecided_note);
  std::vector<Tensor> outputs;
  for (const size_t value : executable_.plan.outputs) outputs.push_back(values[value]);
  return outputs;
}

double Job::time() {
  constexpr double warm_seconds = 0.1;
  constexpr double timed_seconds = 0.4;
  constexpr size_t least_runs = 5;
  const Graph& graph = executable_.graph();
  const DimValues dims = nearest_dims(graph, checking_.dims, executable_.typical);
  Session& session = session_at(dims);
  const std::vector<Tensor> inputs =
      Arena(graph, {dims, Design::typical, checking_.seed}).inputs(checking_.inputs);
  const std::vector<Tensor> values = session.bind(inputs, allocate_outputs(graph, dims));
  // An input that a run overwrites is restored, or the values would drift from run to run.
  std::vector<std::pair<Tensor, Tensor>> originals;
  for (const Output& output : graph.outputs) {
    if (output.into) originals.emplace_back(dense_copy(inputs[*output.into]), inputs[*output.into]);
  }
  const auto one_run = [&] {
    for (const auto& [original, input] : originals) copy_elements(original, input);
    const Stopwatch watch;
    session.run(values);
    return watch.seconds();
  };
  for (const Stopwatch warming; warming.seconds() < warm_seconds;) one_run();
  std::vector<double> times;
  for (const Stopwatch timing; timing.seconds() < timed_seconds || times.size() < least_runs;)
    times.push_back(one_run());
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

api::Report report_of(const Record& record) {
  return {std::string(name_of(record.verdict)), to_text(record), to_json(record)};
}

}  // namespace assay
