#include "validation/user_kernel.h"

#include <filesystem>

#include "evidence/record/sources.h"
#include "support/log.h"
#include "support/text.h"
#include "validation/cases/random_search.h"
#include "validation/counterexample.h"
#include "validation/executors/plan.h"
#include "validation/executors/user_kernel.h"
#include "validation/explanation/cause.h"
#include "validation/explanation/explain.h"
#include "validation/explanation/magnitudes.h"
#include "validation/explanation/permissions.h"
#include "validation/recording/covered.h"
#include "validation/recording/proofs.h"
#include "validation/recording/recording.h"
#include "validation/toolchains/device.h"
#include "validation/toolchains/loaded.h"

namespace assay {
namespace {

using harness::UserKernel;

/// Once the kernel has run, since it may load more as it does.
harness::Loaded record_sources(Record& record, const UserKernel& built) {
  harness::Loaded loaded = harness::loaded_by(built);
  record.sources.insert(record.sources.end(), loaded.sources.begin(), loaded.sources.end());
  record.installed = loaded.installed;
  if (!built.unsupported) record.builds = {loaded.build};
  return loaded;
}

SearchRecord search_record(const Specification& specification, const KernelOptions& kernel,
                           const CheckOptions& options) {
  const Graph& graph = specification.graph;
  SearchRecord made{.cases = options.cases, .timeout_seconds = kernel.timeout_seconds};
  for (size_t dim = 0; dim < options.dims.size(); ++dim) {
    if (options.dims[dim]) made.fixed_dims.emplace_back(graph.dims[dim].name, *options.dims[dim]);
  }
  for (const auto& [position, tensor] : options.inputs) {
    const std::string& name = graph.inputs[position].name;
    if (!specification.weights.contains(name)) made.given_inputs.push_back(name);
  }
  return made;
}

/// Those that the user called on the way to a node.
std::vector<std::string> operators_behind(const Graph& graph, NodeId root) {
  std::vector<bool> needed(graph.nodes.size());
  needed[root] = true;
  Region region;
  for (NodeId id = root; id >= 0; --id) {
    if (!needed[id]) continue;
    note_operator(region, graph[id]);
    for (const NodeId operand : graph[id].operands) needed[operand] = true;
  }
  return region.operators;
}

void record_place(Record& record, const UserKernel& built) {
  record.backend = built.backend;
  record.target = built.target;
}

Record record_build(const Specification& specification, const UserKernel& built,
                    const KernelOptions& kernel, int threads) {
  Record record = record_graph(specification);
  record_place(record, built);
  if (kernel.backend != "auto" && kernel.backend != record.backend)
    fail("{} is a kernel for {}, not for --backend {}", built.source.path, record.backend,
         printable(kernel.backend));
  if (!contains(std::array{"", "device", "emulator"}, kernel.on) ||
      (!kernel.on.empty() && record.backend == "cpu" && !built.unsupported))
    fail("--on is device or emulator, and only for a GPU's kernel");
  record.toolchain = built.toolchain;
  record.threads = threads;
  record.kernel = {built.source.path, built.source.entry, built.source.flags, built.source_hash};
  record.kernel->waivers = built.source.waivers;
  if (built.unsupported) record.unsupported.push_back(*built.unsupported);
  return record;
}

/// With `--on device` the kernel runs there alone. By default a GPU joins the emulator, if it can.
void choose_device(Record& record, UserKernel& built, const std::string& on) {
  if (on == "emulator" || built.backend == "cpu" || built.unsupported) return;
  const std::optional<std::string> lack = harness::attach_device(built);
  if (on != "device") return log_debug(lack.value_or("a GPU joins the emulator"));
  if (lack)
    return record.unsupported.push_back({"kernel", built.backend, Reason::no_device, *lack});
  built.on_emulator = false;
}

bool is_beyond_the_emulator(const Graph& graph, const CheckOptions& options) {
  const Draws draws = draw_cases(graph, {options.dims, options.seed, 1, true});
  return draws.usual.empty() && draws.sampled.empty();
}

void vet(const KernelOptions& kernel) {
  if (!(kernel.timeout_seconds >= 0.1 && kernel.timeout_seconds <= 86400))
    fail("--timeout must be from 0.1 to 86400 seconds");
}

/// Only a call shows what a Python function is. One that is not plainly for a GPU may need the
/// host's tensors, as one that hands them to NumPy does.
void look_for_launches(UserKernel& built, const Specification& specification, const Case& call) {
  if (!built.source.task.empty()) return;
  const auto try_once = [&] {
    const KernelExecutor executor(specification, built, KernelOptions().timeout_seconds);
    return run_afresh({specification, executor, {}}, {call}).result;
  };
  const auto gets_nowhere = [](const CaseResult& result) {
    return result.unsupported || (result.failure && result.failure->kind == Finding::Kind::crash);
  };
  // Without tensors on the device, a launch is rare, and shows in the search.
  if (!built.takes_cuda_tensors)
    return harness::settle_python_target(built, built.python->names_a_gpu());
  const CaseResult first = try_once();
  const bool is_for_a_gpu = built.python->names_a_gpu();
  if (first.instructions <= 1 && gets_nowhere(first) && !is_for_a_gpu) {
    built.takes_cuda_tensors = false;
    built.takes_cuda_tensors = gets_nowhere(try_once());
    return harness::settle_python_target(built, false);
  }
  harness::settle_python_target(built,
                                first.instructions > 0 || (is_for_a_gpu && gets_nowhere(first)));
}

bool is_unsupported(Record& record, const UserKernel& built) {
  if (record.unsupported.empty()) return false;
  record_sources(record, built);
  record.verdict = Verdict::unsupported;
  record.message = "the kernel cannot be run here";
  return true;
}

/// `on_device`: some case ran there.
void record_execution_target(Record& record, const UserKernel& built, bool on_device) {
  record.executed_on = on_device           ? ExecutionTarget::device
                       : built.on_emulator ? ExecutionTarget::emulator
                                           : ExecutionTarget::host;
  std::vector<std::string>& claims = record.non_claims;
  claims.emplace_back(only_tested_note);
  if (on_device) {
    record.execution = {.device = built.device->description.name,
                        .driver = built.device->description.driver,
                        .code = built.has_machine_code || built.python ? "cubin" : "ptx"};
    claims.emplace_back(built.on_emulator
                            ? "races and stray accesses at sizes that only the GPU ran"
                            : "races, stray accesses that changed no result, and 32-bit overflow: "
                              "only the emulator sees them");
  } else if (built.on_emulator) {
    claims.emplace_back("not run on a GPU");
    claims.emplace_back(
        built.has_machine_code
            ? "the machine code: ptxas built it, but the emulator ran the PTX"
            : "the machine code, and whether a block's registers fit: the emulator ran the PTX");
  }
  claims.insert(claims.end(), built.non_claims.begin(), built.non_claims.end());
}

/// Tested only if a detector watched, or if nothing that was loaded can start a thread.
Obligation race_freedom(const UserKernel& built, const Outcome& outcome,
                        const harness::Loaded& loaded) {
  const auto is_of_a_race = [](const std::string& waiver) { return waiver.starts_with("race"); };
  if (built.on_emulator || outcome.cases_by_variant.contains(Variant::threads))
    return {
        Claim::race_free, Status::tested,
        std::ranges::any_of(built.source.waivers, is_of_a_race) ? "but for what is waived" : ""};
  if (built.device || built.python || built.language == harness::Language::library)
    return {Claim::race_free, Status::not_run};
  if (loaded.starter_of_threads.empty())
    return {Claim::race_free, Status::tested, "it calls nothing that starts a thread"};
  return {Claim::race_free, Status::not_run,
          loaded.starter_of_threads + " may start threads, and no race detector watched them"};
}

void record_steps(Record& record, const Graph& graph, const UserKernel& built,
                  const Outcome& outcome, const harness::Loaded& loaded) {
  const auto tested_if = [&](Variant variant) {
    return built.on_emulator || outcome.cases_by_variant.contains(variant) ? Status::tested
                                                                           : Status::not_run;
  };
  for (const Output& output : graph.outputs) {
    StepRecord& step = record.steps.emplace_back(StepRecord{
        output.name,
        name_of(output.type, graph[output.node].domain) + graph.text(graph[output.node].shape),
        output.into ? "into " + graph.inputs[*output.into].name : "output",
        operators_behind(graph, output.node), built.source.entry, record.backend});
    step.source_hash = built.source_hash;
    for (const Input& input : graph.inputs) step.reads.push_back(input.name);
    step.line = graph[output.node].place.line;
    step.obligations = {{Claim::in_bounds, tested_if(Variant::addresses)},
                        {Claim::aligned, tested_if(Variant::addresses)},
                        race_freedom(built, outcome, loaded),
                        {Claim::matches_oracle}};
    if (!outcome.findings.empty()) {
      constexpr std::array kinds = {Finding::Kind::out_of_bounds, Finding::Kind::misaligned,
                                    Finding::Kind::race};
      for (size_t i = 0; i < kinds.size(); ++i)
        step.obligations[i] = {step.obligations[i].claim, outcome.findings[0].kind == kinds[i]
                                                              ? Status::refuted
                                                              : Status::not_run};
    }
  }
}

void record_coverage(Record& record, const Graph& graph, const UserKernel& built,
                     const Outcome& outcome) {
  UserKernelRecord& kernel = *record.kernel;
  kernel.partial_cases = outcome.partial;
  kernel.lines_never_run = outcome.idle_lines;
  for (size_t output = 0; output < outcome.steps.size(); ++output) {
    const StepOutcome& step = outcome.steps[output];
    const std::string& name = graph.outputs[output].name;
    kernel.without_tolerance += step.without_tolerance;
    kernel.shadowed += step.shadowed;
    if (!outcome.findings.empty()) continue;
    if (step.has_strayed_shadows)
      record.non_claims.push_back(fmt::format(
          "the shadow values of {} in some cases: its results did not follow them", name));
    if (step.sensitivity.scale == oracle::MutantStatus::killed &&
        step.sensitivity.slight_scale != oracle::MutantStatus::killed)
      record.non_claims.push_back(
          fmt::format("that a scale which is off by 1 part in 10,000 would show in {}", name));
  }
  for (const auto& [variant, count] : outcome.cases_by_variant) {
    if (variant == Variant::addresses || variant == Variant::threads)
      kernel.sanitizers.emplace_back(
          variant == Variant::threads ? "ThreadSanitizer" : "AddressSanitizer", count);
  }
  record.non_claims.insert(record.non_claims.end(), outcome.notes.begin(), outcome.notes.end());
  if (outcome.cases_by_variant.contains(Variant::threads))
    record.non_claims.emplace_back("more than 17 threads");
  if (outcome.cases > 0 && outcome.findings.empty()) {
    const DimValues& largest = outcome.largest;
    if (operations(graph, largest) < operations(graph, outcome.greatest))
      record.non_claims.push_back(
          "a whole call with all dims at their greatest; the largest was at " +
          dims_text(graph, largest));
  }
  const bool said = built.language == harness::Language::library && !built.on_emulator;
  if (!outcome.idle_lines && outcome.findings.empty() && !said)
    record.non_claims.emplace_back("which lines ran");
}

/// A GPU does not say whose kernels it ran. The emulator runs only the user's.
bool launches_on_emulator(const UserKernel& built, const Specification& specification,
                          const CheckOptions& options) {
  const KernelExecutor executor(specification, built, KernelOptions().timeout_seconds);
  const Draws draws = draw_cases(specification.graph, {options.dims, options.seed, 8, true});
  return std::ranges::any_of(draws.usual, [&](const Case& call) {
    const CaseResult result = run_afresh({specification, executor, {}}, {call}).result;
    return result.instructions > 0;
  });
}

/// A function may launch only at some sizes. A solution that never does has left all to PyTorch.
void settle_after_search(Record& record, UserKernel& built, Outcome& outcome, bool has_launched) {
  const bool launches = has_launched || outcome.instructions > 0;
  if (built.source.task.empty()) {
    if (built.is_only_on_device()) return;
    if (launches || outcome.findings.empty()) harness::settle_python_target(built, launches);
    return record_place(record, built);
  }
  if (launches) return;
  const std::string cause = built.source.path + " launches no kernel of its own";
  if (!outcome.findings.empty()) return outcome.findings[0].details.push_back(cause);
  outcome.verdict = Verdict::inconclusive;
  for (StepOutcome& step : outcome.steps) step.doubt = cause;
}

/// On the host or a GPU, threads that no detector watches may go wrong in one run of many.
Counterexample run_until_failure(const Subject& subject, const UserKernel& built,
                                 const std::vector<Case>& calls) {
  constexpr double seconds_of_retries = 1;
  const Stopwatch watch;
  for (;;) {
    Counterexample run = run_afresh(subject, calls);
    const bool may_vary =
        built.is_only_on_device() || calls.back().variants[0] == Variant::device ||
        (!built.on_emulator && !harness::loaded_by(built).starter_of_threads.empty());
    if (run.result.failure || !may_vary || watch.seconds() > seconds_of_retries) return run;
  }
}

void record_replay(Record& record, const Subject& subject, const Counterexample& found) {
  if (found.result.undefined) throw Error(*found.result.undefined);
  record.cases = std::ssize(found.calls);
  record.least_dims = record.greatest_dims = record.dims =
      named_dims(subject.graph(), found.calls.back().dims);
  if (found.result.failure) {
    record.verdict = Verdict::fail;
    record.findings.push_back(explain(subject, found, !found.result.failure->is_final));
    locate_findings(record);
  } else if (found.result.extent == harness::Completion::abandoned) {
    record.verdict = Verdict::inconclusive;
    record.message =
        "the saved case is too large to run whole, and the part that ran shows nothing";
  } else {
    const Origin origin = subject.executor.origin();
    const auto* source = std::get_if<harness::KernelSource>(&origin);
    record.message =
        "the saved case does not fail" + (source != nullptr ? " in " + source->path : "");
  }
  record.non_claims.emplace_back("any case but the saved one");
}

void record_saved_files(Record& record) {
  // A saved case holds its imports.
  std::erase_if(record.sources, [](const SourceRecord& source) { return source.role == "import"; });
  record.sources.push_back(
      source_of("input", std::filesystem::path(record.graph).replace_filename("case.json")));
}

Record replay_plan(SavedCounterexample saved, const KernelOptions& kernel, CheckOptions options) {
  if (!kernel.source.path.empty())
    fail("this counterexample is of assay's own kernels, so it takes no --kernel");
  CompileOptions& compiling = std::get<CompileOptions>(saved.origin);
  compiling.on = kernel.on;
  const Cache cache;
  Executable executable = plan_and_prove(std::move(saved.specification), compiling, cache);
  Record record = record_plan(executable, cache);
  record_saved_files(record);
  if (record.verdict != Verdict::pass) return record;
  load_kernels(executable, cache);
  options.beyond_ranges = options.full_comparison = true;
  const std::unique_ptr<Executor> executor = plan_executor(executable, options);
  for (Case& call : saved.calls) fit_to_plan(call, *executor);
  const Subject subject{executable.specification, *executor, options};
  record.executed_on = executable.execution_target();
  record_replay(record, subject, run_afresh(subject, saved.calls));
  return record;
}

}  // namespace

Record check_kernel(const Specification& specification, const KernelOptions& kernel,
                    const CheckOptions& options) {
  vet(kernel);
  const Graph& graph = specification.graph;
  for (const auto& [position, tensor] : options.inputs)
    as_declared(graph, position, tensor,
                nearest_dims(graph, options.dims, DimValues(graph.dims.size(), INT32_MAX)));
  const Stopwatch watch;
  UserKernel built = harness::build(
      graph, kernel.on == "emulator" ? kernel.source : harness::aimed_at_the_gpu(kernel.source),
      Cache());
  const double seconds = watch.seconds();
  Record record = check_kernel(specification, built, kernel, options);
  record.compile_seconds = seconds;
  return record;
}

Record check_kernel(const Specification& specification, UserKernel& built,
                    const KernelOptions& kernel, const CheckOptions& options) {
  const Graph& graph = specification.graph;
  if (built.python && built.source.task.empty()) {
    Draws draws = draw_cases(graph, {options.dims, options.seed, 1, true});
    if (!draws.usual.empty()) {
      draws.usual[0].inputs = options.inputs;
      look_for_launches(built, specification, draws.usual[0]);
    }
  }
  const bool has_launched = kernel.on == "device" && !built.source.task.empty() &&
                            !built.unsupported &&
                            launches_on_emulator(built, specification, options);
  Record record = record_build(specification, built, kernel, options.threads);
  choose_device(record, built, kernel.on);
  if (built.device && is_beyond_the_emulator(graph, options)) built.on_emulator = false;
  record.seed = options.seed;
  record.kernel->search = search_record(specification, kernel, options);
  if (is_unsupported(record, built)) return record;

  const Stopwatch watch;
  CheckOptions checking = options;
  checking.output_directory =
      kernel.output_directory.empty() ? "assay-out" : kernel.output_directory;
  const KernelExecutor executor(specification, built, kernel.timeout_seconds);
  const Subject subject{specification, executor, checking};
  DrawOptions draws{options.dims, options.seed, options.cases, built.on_emulator};
  draws.examples = kernel.examples;
  draws.samples_early = !built.source.task.empty();
  draws.has_a_gpu = built.device.has_value();
  draws.narrow_indices = executor.traits.narrow_indices;
  if (built.on_emulator) draws.tiles.insert(shared_rows.begin(), shared_rows.end());
  ProofSearch proofs(subject, executor.traits.variants.contains(Variant::symbolic)
                                  ? std::vector<std::optional<size_t>>(1)
                                  : std::vector<std::optional<size_t>>());
  const Search search = proofs.after([&](Engine& running) { random_search(running, draws); });
  Engine engine(subject);
  Outcome outcome = check(engine, search);
  if (outcome.unsupported) record.unsupported.push_back(*outcome.unsupported);
  if (is_unsupported(record, built)) return record;
  if (!outcome.findings.empty() && outcome.findings[0].kind == Finding::Kind::mismatch) {
    Finding& finding = outcome.findings[0];
    add_permission(finding, engine, search);
    if (finding.hint.empty()) add_passing_range(finding, engine, search);
  }
  if (built.python) settle_after_search(record, built, outcome, has_launched);
  const harness::Loaded loaded = record_sources(record, built);
  record_steps(record, graph, built, outcome, loaded);
  const bool fails_on_device =
      engine.last.failure && engine.last.failure->variant == Variant::device;
  if (fails_on_device)
    outcome.findings[0].details.push_back("it was seen on " + built.device->description.name);
  record_execution_target(record, built,
                          built.is_only_on_device() || fails_on_device ||
                              outcome.cases_by_variant.contains(Variant::device));
  if (loaded.library_starts_threads && built.backend == "cpu")
    record.non_claims.push_back("races in the threads of " + loaded.starter_of_threads +
                                ", which was not built for the race detector");
  record_cases(record, graph, outcome, options.dims);
  record_covered(record, specification, outcome, options.inputs);
  record_coverage(record, graph, built, outcome);
  if (built.on_emulator) record_proofs(record, engine, proofs);
  if (options.needs_proof) demand_proofs(record);
  record.check_seconds = watch.seconds();
  return record;
}

Record replay(const std::string& path, const KernelOptions& kernel, const CheckOptions& options) {
  vet(kernel);
  SavedCounterexample saved = load_counterexample(path);
  if (std::holds_alternative<CompileOptions>(saved.origin))
    return replay_plan(std::move(saved), kernel, options);
  auto& source = std::get<harness::KernelSource>(saved.origin);
  const harness::KernelSource& given = kernel.source;
  if (!given.path.empty()) source.path = given.path;
  source.python = given.python;
  if (!given.entry.empty()) source.entry = given.entry;
  if (!given.target.empty()) source.target = given.target;
  source.waivers.insert(source.waivers.end(), given.waivers.begin(), given.waivers.end());
  source.flags.insert(source.flags.end(), given.flags.begin(), given.flags.end());
  UserKernel built = harness::build(saved.specification.graph, source, Cache());
  if (built.python && saved.calls.back().mode == Mode::whole)
    look_for_launches(built, saved.specification, saved.calls.back());
  Record record = record_build(saved.specification, built, kernel, options.threads);
  if (kernel.on == "device" || saved.calls.back().variants[0] == Variant::device)
    choose_device(record, built, kernel.on.empty() ? "device" : kernel.on);
  record_saved_files(record);
  if (is_unsupported(record, built)) return record;
  const KernelExecutor executor(saved.specification, built, kernel.timeout_seconds);
  for (Case& call : saved.calls) {
    if (call.variants[0] == Variant::reference ||
        !executor.traits.variants.contains(call.variants[0]))
      call.variants = {Variant::plain};
  }
  const Subject subject{saved.specification, executor, options};
  Counterexample found = run_until_failure(subject, built, saved.calls);
  if (found.result.failure) find_cause(subject, found, Case(found.calls.back()));
  if (found.result.unsupported) record.unsupported.push_back(*found.result.unsupported);
  if (is_unsupported(record, built)) return record;
  record_sources(record, built);
  record_execution_target(record, built, built.device.has_value());
  record_replay(record, subject, found);
  if (record.verdict == Verdict::pass && built.is_only_on_device() &&
      saved.kind != name_of(Finding::Kind::mismatch)) {
    record.verdict = Verdict::inconclusive;
    record.message += fmt::format(", but a GPU may hide its '{}'", printable(saved.kind));
  }
  if (saved.uses_the_copy && given.path.empty())
    record.non_claims.emplace_back(
        "the kernel as it is now: it is no longer where it was, so the saved copy ran");
  return record;
}

}  // namespace assay
