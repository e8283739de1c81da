#include "api/job.h"

#include <malloc.h>

#include "support/parallel.h"
#include "support/stopwatch.h"
#include "support/text.h"
#include "validation/cases/sweep.h"
#include "validation/certificates/skips.h"
#include "validation/first_run.h"
#include "validation/plan_check.h"
#include "validation/recording/covered.h"
#include "validation/recording/execution.h"
#include "validation/recording/recording.h"
#include "validation/tuning.h"

namespace assay {
namespace {

constexpr int most_threads = 1024;
constexpr int64_t most_cases = 1'000'000;

double median_seconds(const Graph& graph, Session& session, const std::vector<Tensor>& values) {
  constexpr double warm_seconds = 0.1;
  constexpr double timed_seconds = 0.4;
  constexpr size_t least_runs = 5;
  // An input that a run overwrites is restored, or the values would drift from run to run.
  std::vector<std::pair<Tensor, Tensor>> originals;
  for (const Output& output : graph.outputs) {
    if (output.into) originals.emplace_back(dense_copy(values[*output.into]), values[*output.into]);
  }
  session.run(values);
  const auto one_run = [&] {
    for (const auto& [original, input] : originals) copy_elements(original, input);
    return session.time_again(values);
  };
  for (const Stopwatch warming; warming.seconds() < warm_seconds;) one_run();
  std::vector<double> times;
  for (const Stopwatch timing; timing.seconds() < timed_seconds || times.size() < least_runs;)
    times.push_back(one_run());
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

int threads_of(const api::Options& options) {
  const int threads = options.threads.value_or(default_threads());
  if (threads < 1 || threads > most_threads)
    fail("the number of threads must be from 1 to {}", most_threads);
  return threads;
}

CheckOptions check_options(const Graph& graph, const api::Options& options, GivenInputs given) {
  CheckOptions made{.inputs = std::move(given),
                    .seed = options.seed,
                    .cases = options.cases,
                    .threads = threads_of(options),
                    .full_comparison = options.full_comparison,
                    .proof_effort = options.prove ? ProofEffort::thorough : ProofEffort::quick,
                    .needs_proof = options.prove};
  if (options.cases.value_or(1) < 1 || options.cases.value_or(1) > most_cases)
    fail("the number of cases must be from 1 to {}", most_cases);
  made.dims = dims_from(graph, made.inputs, options.dims);
  if (!contains(made.dims, std::nullopt))
    check_dims(graph, nearest_dims(graph, made.dims, DimValues(graph.dims.size())));
  return made;
}

Job::Job(Specification specification, const api::Options& options, GivenInputs given, bool one_size,
         const Choices& choices)
    : named_dims_(options.dims),
      in_files_(choices.in_files),
      read_again_(choices.read_again),
      checking_(check_options(specification.graph, options, std::move(given))) {
  if (one_size) fix_dims(dims_to_run(specification.graph, checking_.inputs, checking_.dims));
  checking_.needs_sensitivity = !one_size || checking_.cases;
  checking_.output_directory = choices.counterexamples;
  const Stopwatch watch;
  CompileOptions compiling{options.backend, options.target, options.fallback, checking_.dims,
                           options.on};
  compiling.threads = checking_.threads;
  compiling.lowerings = choices.lowerings;
  compiling.preferences.forced = choices.forced_rules;
  compiling.preferences.frozen = choices.frozen;
  const Measurements measured =
      choices.tunes ? measure_rules(specification, compiling, checking_, cache_) : Measurements{};
  for (const auto& [step, fastest_first] : measured)
    compiling.preferences.measured[step] = fastest_first.front().first;
  compiling.print_after = choices.print_after;
  executable_ = plan_and_prove(std::move(specification), compiling, cache_);
  record = record_plan(executable_, cache_);
  for (const auto& [step, times] : measured) record.steps[step].costs = times;
  if (choices.tunes && executable_.execution_target() == ExecutionTarget::emulator)
    record.non_claims.emplace_back("any tuning: the emulator's speed is no GPU's, so costs chose");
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

void Job::if_supported(const std::function<void()>& checking) {
  try {
    if (load()) checking();
  } catch (const UnsupportedInstruction& lacking) {
    record.verdict = Verdict::unsupported;
    record.message = "the emulator cannot run a kernel";
    record.unsupported.push_back({"kernel", record.backend, Reason::instruction, lacking.what()});
  }
}

std::vector<Tensor> Job::check(bool proves) {
  std::vector<Tensor> outputs;
  if_supported([&] { outputs = check_plan(record, executable_, checking_, proves); });
  return outputs;
}

std::map<size_t, size_t> Job::put_weights_away() {
  constexpr int64_t least_bytes = 1 << 16;
  std::map<size_t, size_t> checksums;
  for (const size_t position : in_files_) {
    Tensor& weight = checking_.inputs.at(position);
    const Input& input = executable_.graph().inputs[position];
    if (input.complex || executable_.graph()[input.node].domain.is_exact() ||
        weight.count() * byte_size(weight.type) < least_bytes)
      continue;
    checksums[position] = checksum(weight);
    weight = {};
    if (const auto own = executable_.specification.weights.find(input.name);
        own != executable_.specification.weights.end())
      own->second = {};
  }
  malloc_trim(0);
  return checksums;
}

void Job::take_weights_back(const std::map<size_t, size_t>& checksums) {
  if (checksums.empty()) return;
  malloc_trim(0);
  const GivenInputs again = read_again_();
  for (const auto& [position, sum] : checksums) {
    const Input& input = executable_.graph().inputs[position];
    const auto found = again.find(position);
    if (found == again.end() || checksum(found->second) != sum)
      fail("the file that holds '{}' changed during the check; try again", input.name);
    checking_.inputs[position] = found->second;
    if (executable_.specification.weights.contains(input.name))
      executable_.specification.weights[input.name] = found->second;
  }
  malloc_trim(0);
}

void Job::validate_first_run() {
  if_supported([&] {
    const std::vector<Step>& steps = executable_.plan.steps;
    if (std::ranges::all_of(steps, &Step::is_oracle)) return;
    std::map<size_t, size_t> checksums;
    const Outcome outcome = assay::validate_first_run(executable_, checking_, cache_,
                                                      [&] { checksums = put_weights_away(); });
    take_weights_back(checksums);
    checked_dims_ = outcome.dims;
    record_outcome(record, executable_, outcome, checking_.dims);
  });
  validated_ = passes();
}

void Job::prepare() {
  ensure(validated_, "no program runs unchecked");
  if (!checked_dims_) return;
  GivenInputs frozen;
  for (const size_t position : executable_.options.preferences.frozen) {
    frozen.insert(checking_.inputs.extract(position));
    // A model's integers may settle its shapes, so a call may give them again.
    if (is_float(frozen[position].type))
      executable_.specification.weights.erase(executable_.graph().inputs[position].name);
  }
  if (frozen.empty()) return;
  prepared_ = assay::prepare(executable_, std::move(frozen), *checked_dims_, checking_.threads);
  for (const size_t position : executable_.options.preferences.frozen)
    checking_.inputs[position] = prepared_->values.at(position);
}

Session& Job::session_at(const DimValues& dims) {
  ensure(validated_, "no program runs unchecked");
  last_shapes_.clear();
  if (!session_ || session_->dims() != dims) {
    earlier_outputs_ = {};
    // One that fails half way is not used again.
    std::unique_ptr<Session> session = std::move(session_);
    if (session && session->device() == nullptr) {
      session->resize(dims);
    } else {
      session = std::make_unique<Session>(executable_, dims, checking_.threads);
      if (prepared_) session->use(*prepared_);
    }
    session_ = std::move(session);
  }
  record.executed_on = executable_.execution_target();
  record_execution(record, executable_, dims);
  record.dims = named_dims(executable_.graph(), dims);
  return *session_;
}

std::vector<Tensor> Job::blank_outputs() {
  const auto is_free = [](const Tensor& output) { return output.owner.use_count() <= 1; };
  auto& [latest, older] = earlier_outputs_;
  if (!std::ranges::all_of(latest, is_free)) std::swap(latest, older);
  if (latest.empty() || !std::ranges::all_of(latest, is_free))
    latest = allocate_outputs(executable_.graph(), session_->dims());
  return latest;
}

std::vector<Tensor> Job::run(const GivenInputs& inputs, bool certifies,
                             const std::set<size_t>& lent) {
  const Graph& graph = executable_.graph();
  const auto is_alike = [](const auto& input, const auto& last) {
    return input.first == last.first && input.second.shape == last.second;
  };
  if (last_shapes_.empty() || !std::ranges::equal(inputs, last_shapes_, is_alike)) {
    session_at(dims_to_run(graph, inputs, dims_from(graph, inputs, named_dims_)));
    for (const auto& [position, tensor] : inputs) last_shapes_[position] = tensor.shape;
  }
  Session& session = *session_;
  const DimValues& dims = session.dims();
  std::vector<Tensor> laid;
  laid.reserve(inputs.size());
  for (const auto& [position, tensor] : inputs)
    laid.push_back(prepared_ && is_frozen(position) ? Tensor{}
                   : lent.contains(position)        ? as_lent(graph, position, tensor, dims)
                                                    : as_declared(graph, position, tensor, dims));
  require_apart(graph, laid, lent);
  const std::vector<Tensor> blank = blank_outputs();
  const std::vector<Tensor>& values = session.borrow(laid, blank);
  const std::function<void(size_t)> certify = [&](size_t number) {
    const Step& step = executable_.plan.steps[number];
    const CertifiedSkips found = certify_skips(step, dims, leaves_of(step, values),
                                               values[step.writes], session.workspaces(number));
    record.steps[number].skips = found.certificate;
    if (found.fault.empty()) return;
    record.verdict = Verdict::fail;
    record.findings.push_back({Finding::Kind::mismatch,
                               fmt::format("step {} ({}): {}", number, step.rule.id, found.fault),
                               record.dims, number});
  };
  const auto skips_tiles = [](const Step& step) {
    return step.lowered && step.lowered->skipped_tiles;
  };
  session.run(values, certifies && std::ranges::any_of(executable_.plan.steps, skips_tiles)
                          ? certify
                          : nullptr);
  if (session.guessed() && !contains(record.non_claims, undecided_note))
    record.non_claims.emplace_back(undecided_note);
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Output& output : graph.outputs) {
    const size_t position = outputs.size();
    outputs.push_back(
        as_delivered(graph, position, output.into ? laid[*output.into] : blank[position]));
  }
  return outputs;
}

void Job::bench() {
  // An emulator would take minutes over the typical sizes.
  const bool emulated = executable_.execution_target() == ExecutionTarget::emulator;
  const DimValues dims =
      emulated ? affordable_dims(executable_.graph(), executable_.plan, checking_.dims)
               : executable_.typical;
  fix_dims(dims);
  validate_first_run();
  if (!passes()) return;
  const Graph& graph = executable_.graph();
  const std::vector<Tensor> inputs = laid_inputs(
      graph,
      {.dims = dims, .seed = checking_.seed, .inputs = checking_.inputs, .borrows_inputs = true});
  prepare();
  Session& session = session_at(dims);
  const std::vector<Tensor> values = session.bind(inputs, allocate_outputs(graph, dims));
  if (emulated) {
    session.run(values);
    record_traffic(record, *session.device());
    record.non_claims.emplace_back("any time: the emulator counts, and its own speed is no GPU's");
    return;
  }
  record.median_seconds = median_seconds(graph, session, values);
  if (executable_.execution_target() == ExecutionTarget::host) {
    size_t number = 0;
    for (const double seconds : session.time_steps(values))
      record.steps[number++].seconds = seconds;
  }
  if (executable_.plan.transfers.empty() || !executable_.plan.unsupported.empty()) return;
  record.non_claims.emplace_back("the time of the transfers: only the kernels are timed");
}

api::Report report_of(const Record& record) {
  return {std::string(name_of(record.verdict)), to_text(record), to_json(record)};
}

}  // namespace assay
