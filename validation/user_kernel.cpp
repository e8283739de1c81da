#include "validation/user_kernel.h"

#include <filesystem>

#include "evidence/record/sources.h"
#include "support/log.h"
#include "support/text.h"
#include "validation/counterexample.h"
#include "validation/explain.h"
#include "validation/random_search.h"
#include "validation/recording/recording.h"
#include "validation/toolchains/loaded.h"

namespace assay::search {
namespace {

using harness::UserKernel;

/// Each takes a whole search.
constexpr size_t most_permissions_tried = 3;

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

Record record_build(const Specification& specification, const UserKernel& built,
                    const KernelOptions& kernel, int threads) {
  Record record = record_graph(specification);
  record.backend = built.backend;
  if (kernel.backend != "auto" && kernel.backend != record.backend)
    fail("{} is a kernel for {}, not for --backend {}", built.source.path, record.backend,
         printable(kernel.backend));
  if (!contains(std::array{"", "device", "emulator"}, kernel.on) ||
      (!kernel.on.empty() && record.backend == "cpu"))
    fail("--on is device or emulator, and only for a GPU's kernel");
  record.target = built.target;
  record.toolchain = built.toolchain;
  record.threads = threads;
  record.kernel = {built.source.path, built.source.entry, built.source.flags, built.source_hash};
  if (built.unsupported) record.unsupported.push_back(*built.unsupported);
  if (kernel.on == "device")
    record.unsupported.push_back({"kernel", record.backend, Reason::no_device,
                                  "a kernel of your own runs on the emulator only"});
  return record;
}

void look_for_launches(UserKernel& built, const Specification& specification, const Call& call) {
  const Subject subject{specification, built};
  const bool launches = Tester(subject).run(call).instructions > 0;
  harness::settle_python_target(built, launches);
}

bool is_unsupported(Record& record, const UserKernel& built) {
  if (record.unsupported.empty()) return false;
  record_sources(record, built);
  record.verdict = Verdict::unsupported;
  record.message = "the kernel cannot be run here";
  return true;
}

void record_execution_target(Record& record, const UserKernel& built) {
  record.executed_on = built.on_emulator ? ExecutionTarget::emulator : ExecutionTarget::host;
  std::vector<std::string>& claims = record.non_claims;
  claims.emplace_back("values are tested on these cases, not proved for all");
  if (built.on_emulator) {
    claims.emplace_back("not run on a GPU");
    claims.emplace_back(
        built.has_machine_code
            ? "the machine code: ptxas built it, but the emulator ran the PTX"
            : "the machine code, and whether a block's registers fit: the emulator ran the PTX");
  }
  claims.insert(claims.end(), built.non_claims.begin(), built.non_claims.end());
}

/// Tested only if a detector watched, or if nothing that was loaded can start a thread.
Obligation race_freedom(const UserKernel& built, const SearchOutcome& outcome,
                        const harness::Loaded& loaded) {
  if (built.on_emulator || outcome.calls_by_variant.contains(Variant::threads))
    return {Claim::race_free, Status::tested};
  if (built.python || built.language == harness::Language::library)
    return {Claim::race_free, Status::not_run};
  if (loaded.starter_of_threads.empty())
    return {Claim::race_free, Status::tested, "it calls nothing that starts a thread"};
  return {Claim::race_free, Status::not_run,
          loaded.starter_of_threads + " may start threads, and no race detector watched them"};
}

void record_steps(Record& record, const Subject& subject, const SearchOutcome& outcome,
                  const harness::Loaded& loaded) {
  const Graph& graph = subject.graph();
  const auto tested_if = [&](Variant variant) {
    return subject.built.on_emulator || outcome.calls_by_variant.contains(variant)
               ? Status::tested
               : Status::not_run;
  };
  for (const Output& output : graph.outputs) {
    StepRecord& step = record.steps.emplace_back(StepRecord{
        output.name,
        name_of(output.type, graph[output.node].domain) + graph.text(graph[output.node].shape),
        output.into ? "into " + graph.inputs[*output.into].name : "output",
        operators_behind(graph, output.node), subject.built.source.entry, record.backend});
    step.source_hash = subject.built.source_hash;
    for (const Input& input : graph.inputs) step.reads.push_back(input.name);
    step.line = graph[output.node].place.line;
    step.obligations = {{Claim::in_bounds, tested_if(Variant::addresses)},
                        {Claim::aligned, tested_if(Variant::addresses)},
                        race_freedom(subject.built, outcome, loaded),
                        {Claim::matches_oracle}};
    if (!outcome.findings.empty()) {
      constexpr std::array kinds = {Finding::Kind::out_of_bounds, Finding::Kind::misaligned,
                                    Finding::Kind::race};
      for (size_t i = 0; i < kinds.size(); ++i)
        step.obligations[i].status =
            outcome.findings[0].kind == kinds[i] ? Status::refuted : Status::not_run;
    }
  }
}

void record_coverage(Record& record, const Subject& subject, const SearchOutcome& outcome) {
  UserKernelRecord& kernel = *record.kernel;
  kernel.partial_cases = outcome.partial;
  kernel.lines_never_run = outcome.idle_lines;
  for (const StepOutcome& step : outcome.steps) kernel.without_tolerance += step.without_tolerance;
  for (const auto& [variant, count] : outcome.calls_by_variant) {
    if (variant != Variant::plain)
      kernel.sanitizers.emplace_back(
          variant == Variant::threads ? "ThreadSanitizer" : "AddressSanitizer", count);
  }
  record.non_claims.insert(record.non_claims.end(), outcome.notes.begin(), outcome.notes.end());
  if (outcome.calls_by_variant.contains(Variant::threads))
    record.non_claims.emplace_back("more than 17 threads");
  const Graph& graph = subject.graph();
  const auto work = [&](const Call& call) {
    return call.mode == Mode::whole ? operations(graph, call.dims) : 0;
  };
  if (outcome.cases > 0 && outcome.findings.empty()) {
    const DimValues& largest = std::ranges::max_element(outcome.history, {}, work)->dims;
    if (operations(graph, largest) < operations(graph, outcome.greatest))
      record.non_claims.push_back(
          "a whole call with all dims at their greatest; the largest was at " +
          dims_text(graph, largest));
  }
  const bool said =
      subject.built.language == harness::Language::library && !subject.built.on_emulator;
  if (!outcome.idle_lines && outcome.findings.empty() && !said)
    record.non_claims.emplace_back("which lines ran");
}

/// Says which permission would admit the kernel, if a whole search under it finds nothing.
void add_permission(Finding& finding, const Subject& subject, const SearchOutcome& outcome,
                    const DrawOptions& options, const GivenInputs& given) {
  std::vector<std::vector<Permission>> candidates =
      permissions_for(subject, outcome.history.back(), outcome.last);
  for (size_t tries = 0; tries < most_permissions_tried && !candidates.empty(); ++tries) {
    const std::vector<Permission> tried = candidates.front();
    Specification looser = subject.specification;
    looser.contract.permissions.insert(tried.begin(), tried.end());
    const SearchOutcome again =
        search({looser, subject.built, subject.threads, subject.timeout_seconds}, options, given);
    if (!again.last.failure) {
      if (again.last.unsupported || !again.is_conclusive()) return;
      finding.hint = permission_text(tried);
      for (const Permission each : tried) finding.permissions.emplace_back(name_of(each));
      return;
    }
    const auto still = permissions_for(subject, again.history.back(), again.last);
    std::erase_if(candidates, [&](const auto& each) { return !contains(still, each); });
  }
}

Finding finding_of(const Subject& subject, const SearchOutcome& outcome,
                   const KernelOptions& kernel, const FixedDims& fixed) {
  const Graph& graph = subject.graph();
  const Call& first = outcome.history.back();
  std::optional<Counterexample> found =
      shrink(subject, outcome.history, *outcome.last.failure, fixed);
  const bool recurs = found.has_value();
  if (!recurs) {
    found = {{first}, outcome.last};
    found->calls[0].variants = {outcome.last.failure->variant};
  }
  Finding finding = explain(subject, *found);
  if (auto map = wrong_map_of(graph, first, *outcome.last.failure)) finding.wrong_map = map;
  if (!recurs)
    finding.details.emplace_back(
        "it did not fail again in a fresh process, so it may depend on timing");
  const std::string pattern = pattern_in(graph, first, *outcome.last.failure);
  if (!pattern.empty() && first.dims != found->calls.back().dims)
    finding.details.push_back(
        fmt::format("first seen at {}, in {}", dims_text(graph, first.dims), pattern));
  try {
    finding.counterexample = save(
        subject, *found, kernel.output_directory.empty() ? "assay-out" : kernel.output_directory);
  } catch (const Error& error) {
    log_warning(fmt::format("the counterexample was not saved: {}", error.what()));
  }
  return finding;
}

/// On the host, threads that no detector watches may go wrong in one run of many.
Counterexample run_until_failure(const Subject& subject, const std::vector<Call>& calls) {
  constexpr double seconds_of_retries = 1;
  const Stopwatch watch;
  for (;;) {
    Counterexample run = run_afresh(subject, calls);
    if (run.result.failure || subject.built.on_emulator || watch.seconds() > seconds_of_retries ||
        harness::loaded_by(subject.built).starter_of_threads.empty())
      return run;
  }
}

}  // namespace

Record check_kernel(const Specification& specification, const KernelOptions& kernel,
                    const CheckOptions& options) {
  const Graph& graph = specification.graph;
  for (const auto& [position, tensor] : options.inputs)
    as_declared(graph, position, tensor,
                nearest_dims(graph, options.dims, DimValues(graph.dims.size(), INT32_MAX)));
  const Stopwatch watch;
  UserKernel built = harness::build(graph, kernel.source, Cache());
  const double seconds = watch.seconds();
  Record record = check_kernel(specification, built, kernel, options);
  record.compile_seconds = seconds;
  return record;
}

Record check_kernel(const Specification& specification, UserKernel& built,
                    const KernelOptions& kernel, const CheckOptions& options) {
  const Graph& graph = specification.graph;
  if (built.python && built.on_emulator) {
    Call first = draw_calls(graph, {options.dims, options.seed, 1, true}).usual.at(0);
    first.inputs = options.inputs;
    look_for_launches(built, specification, first);
  }
  Record record = record_build(specification, built, kernel, options.threads);
  record.seed = options.seed;
  record.kernel->search = search_record(specification, kernel, options);
  if (is_unsupported(record, built)) return record;

  const Stopwatch watch;
  const Subject subject{specification, built, options.threads, kernel.timeout_seconds};
  DrawOptions draws{options.dims, options.seed, options.cases, built.on_emulator};
  draws.examples = kernel.examples;
  if (built.language != harness::Language::library)
    draws.tiles = numbers_in(map_file(built.source.path).bytes);
  if (!built.on_emulator) draws.narrow_indices = built.narrow_indices;
  if (built.on_emulator) draws.tiles.insert(shared_rows.begin(), shared_rows.end());
  SearchOutcome outcome = search(subject, draws, options.inputs);
  if (outcome.last.unsupported) record.unsupported.push_back(*outcome.last.unsupported);
  if (is_unsupported(record, built)) return record;
  if (outcome.last.failure) {
    Finding& finding =
        outcome.findings.emplace_back(finding_of(subject, outcome, kernel, options.dims));
    if (finding.kind == Finding::Kind::mismatch)
      add_permission(finding, subject, outcome, draws, options.inputs);
  }
  outcome.settle_verdict();
  const harness::Loaded loaded = record_sources(record, built);
  record_steps(record, subject, outcome, loaded);
  record_execution_target(record, built);
  if (loaded.library_starts_threads && !built.on_emulator)
    record.non_claims.push_back("races in the threads of " + loaded.starter_of_threads +
                                ", which was not built for the race detector");
  record_cases(record, graph, outcome, options.dims);
  record_coverage(record, subject, outcome);
  withhold_pass(record, outcome);
  record.check_seconds = watch.seconds();
  return record;
}

Record replay(const std::string& path, const KernelOptions& kernel, int threads) {
  Saved saved = load(path);
  const harness::KernelSource& given = kernel.source;
  if (!given.path.empty()) saved.source.path = given.path;
  if (!given.entry.empty()) saved.source.entry = given.entry;
  if (!given.target.empty()) saved.source.target = given.target;
  saved.source.flags.insert(saved.source.flags.end(), given.flags.begin(), given.flags.end());
  UserKernel built = harness::build(saved.specification.graph, saved.source, Cache());
  if (built.python && built.on_emulator)
    look_for_launches(built, saved.specification, saved.calls.back());
  Record record = record_build(saved.specification, built, kernel, threads);
  // A saved case holds its imports.
  std::erase_if(record.sources, [](const SourceRecord& source) { return source.role == "import"; });
  record.sources.push_back(
      source_of("input", std::filesystem::path(record.graph).replace_filename("case.json")));
  if (is_unsupported(record, built)) return record;
  for (Call& call : saved.calls) {
    if (!built.binaries.contains(call.variants[0])) call.variants = {Variant::plain};
  }
  const Subject subject{saved.specification, built, threads, kernel.timeout_seconds};
  const Counterexample found = run_until_failure(subject, saved.calls);
  if (found.result.undefined) throw Error(*found.result.undefined);
  if (found.result.unsupported) record.unsupported.push_back(*found.result.unsupported);
  if (is_unsupported(record, built)) return record;
  record_sources(record, built);
  record_execution_target(record, built);
  record.cases = std::ssize(found.calls);
  record.least_dims = record.greatest_dims = record.dims =
      named_dims(subject.graph(), found.calls.back().dims);
  if (found.result.failure) {
    record.verdict = Verdict::fail;
    record.findings.push_back(explain(subject, found));
    locate_findings(record);
  } else if (found.result.extent == harness::Completion::abandoned) {
    record.verdict = Verdict::inconclusive;
    record.message =
        "the saved case is too large to run whole, and the part that ran shows nothing";
  } else {
    record.message = "the saved case does not fail";
  }
  record.non_claims.emplace_back("any case but the saved one");
  if (saved.uses_the_copy && given.path.empty())
    record.non_claims.emplace_back(
        "the kernel as it is now: it is no longer where it was, so the saved copy ran");
  return record;
}

}  // namespace assay::search
