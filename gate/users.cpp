#include "gate/users.h"

#include <filesystem>

#include "evidence/record/sources.h"
#include "formats/models/models.h"
#include "gate/stored.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/recording/recording.h"
#include "validation/toolchains/loaded.h"
#include "validation/toolchains/task.h"

namespace assay::gate {
namespace {

namespace fs = std::filesystem;

/// Lines of which a narrower spec has fewer, or has narrower ranges in.
std::vector<std::string> supports_of(const ManifestEntry& entry,
                                     const Specification& specification) {
  const Graph& graph = specification.graph;
  std::vector<std::string> lines = {"passes"};
  const FixedDims fixed = fix_dims(graph, entry.dims, {});
  const DimValues least = nearest_dims(graph, fixed, DimValues(fixed.size(), 0));
  const DimValues greatest = nearest_dims(graph, fixed, DimValues(fixed.size(), INT64_MAX));
  for (size_t position = 0; position < fixed.size(); ++position) {
    const Dim& dim = graph.dims[position];
    const auto add = [&](int64_t low, int64_t high) {
      lines.push_back(fmt::format("{} in {}..{} step {}", dim.name, low, high,
                                  dim.values.empty() ? dim.step : 1));
    };
    if (dim.values.empty() || fixed[position]) {
      add(least[position], greatest[position]);
    } else {
      for (const int64_t value : dim.values) add(value, value);
    }
  }
  for (const Input& input : graph.inputs) {
    const long double low = input.range ? input.range->first.value(greatest) : -HUGE_VALL;
    const long double high = input.range ? input.range->second.value(greatest) : HUGE_VALL;
    const std::string promised = join(input.promises.words(), " ");
    lines.push_back(fmt::format("{} as {} in {}..{}{}", input.name, graph[input.node].type_name(),
                                static_cast<double>(low), static_cast<double>(high),
                                promised.empty() ? "" : " if " + promised));
    lines.push_back(fmt::format("{} at alignments in {}..inf", input.name, input.layout.alignment));
    for (const double special : input.specials)
      lines.push_back(fmt::format("{} with {}", input.name, special));
    if (input.layout.strides != row_major_strides(graph[input.node].shape))
      lines.push_back(input.name + " with strides");
    if (input.layout.is_free) lines.push_back(input.name + " with any strides");
    if (input.garbage) lines.push_back(input.name + " with garbage");
  }
  for (const Output& output : graph.outputs)
    lines.push_back(
        fmt::format("{} as {}", output.name, name_of(output.type, graph[output.node].domain)));
  for (const Permission each : all_permissions) {
    if (!specification.contract.allows(each))
      lines.push_back(fmt::format("without allow {}", name_of(each)));
  }
  if (specification.contract.reproducible) lines.emplace_back("reproducible");
  if (entry.kernel.source.waivers.empty()) lines.emplace_back("with nothing waived");
  for (std::string& line : lines) line.insert(0, entry.id + ": ");
  return lines;
}

void take(Decision& decision, const Record& record) {
  GateItem& item = decision.item;
  absorb(item, record);
  item.backend = record.backend;
  item.target = record.target;
  if (item.verdict == Verdict::pass || item.verdict == Verdict::fail) return;
  item.message = fmt::format("its evidence is missing, as the check was {}: {}",
                             name_of(item.verdict), item.message);
}

/// One lowering's task.
struct Decider {
  ManifestEntry entry;
  Specification specification;
  CheckOptions options;
  bool reuses = true;
  std::shared_ptr<harness::UserKernel> built;

  void decide(Decision& decision) const {
    const std::optional<Record> stored = read_stored();
    if (stored && stored->verdict != Verdict::pass) {
      take(decision, *stored);
      if (stored->verdict != Verdict::inconclusive) decision.item.verdict = Verdict::fail;
      return;
    }
    *built = harness::build(specification.graph, entry.kernel.source, Cache());
    const harness::Loaded loaded = harness::load_once(*built);
    if (!stored || built->unsupported) return check(decision, loaded);
    refuse_stored(stale_source(*stored, loaded));
    const std::string doubt = doubt_about(*stored, entry, specification, *built, loaded);
    if (doubt.empty()) {
      decision.subject = subject_of(loaded);
      return take(decision, *stored);
    }
    check(decision, loaded);
    if (decision.item.verdict == Verdict::pass)
      decision.item.message =
          fmt::format("checked here, since the evidence {} {}", entry.evidence, doubt);
  }

  [[nodiscard]] std::optional<Record> read_stored() const {
    if (entry.evidence.empty() && entry.policy.signer.empty()) return std::nullopt;
    if (std::error_code unseen; entry.evidence.empty() || !fs::exists(entry.evidence, unseen)) {
      fail("its evidence is missing: {}",
           entry.evidence.empty() ? "the policy needs a signed record, and it names none"
                                  : "there is no file " + entry.evidence);
    }
    Record record = read_record(entry.evidence);
    refuse_stored(flaw_in(record, entry, specification, options));
    return record;
  }

  void refuse_stored(const std::string& flaw) const {
    if (!flaw.empty()) fail("the evidence {} {}", entry.evidence, flaw);
  }

  [[nodiscard]] Record subject_of(const harness::Loaded& loaded) const {
    Record record = record_graph(specification);
    record.sources.insert(record.sources.end(), loaded.sources.begin(), loaded.sources.end());
    record.builds = {loaded.build};
    record.installed = loaded.installed;
    return record;
  }

  [[nodiscard]] std::string key_for(const harness::Loaded& loaded) const {
    const auto files = [](const std::vector<SourceRecord>& sources) {
      return join(sources, "\n", [](const SourceRecord& each) { return each.path + each.hash; });
    };
    const harness::KernelSource& source = entry.kernel.source;
    return digest(
        {specification.graph.hash(), specification.graph.source.text, entry.spec, built->key,
         source.entry, join(source.waivers, "\n"), built->target, built->toolchain,
         join(built->non_claims), files(loaded.sources), files(loaded.installed),
         join(loaded.build.absent),
         join(options.dims, " ", [](const auto& dim) { return std::to_string(dim.value_or(-1)); }),
         fmt::format("{} {} {} {}", options.seed, options.cases.value_or(0),
                     entry.kernel.timeout_seconds, static_cast<int>(options.proof_effort)),
         built->backend == "cuda"
             ? find_real_gpu("cuda").device.value_or(gpu::DeviceDescription{}).name
             : ""});
  }

  void check(Decision& decision, const harness::Loaded& loaded) const {
    const std::string key = key_for(loaded);
    if (auto kept = reuses && !loaded.looks_outside ? recall(decision.item, key) : std::nullopt) {
      decision = std::move(*kept);
      return;
    }
    decision.subject = check_kernel(specification, *built, entry.kernel, options);
    if (const SourceRecord* gone = first_unknown(loaded.sources, decision.subject.sources))
      throw harness::Interference(gone->path + " changed while the kernel was being checked");
    take(decision, decision.subject);
    const bool loaded_no_more =
        first_unknown(decision.subject.sources, subject_of(loaded).sources) == nullptr;
    if (!loaded.looks_outside && loaded_no_more) remember(decision, key);
  }
};

/// Tracing a task takes seconds, so that is left to whichever shard decides it.
Task task_for_solution(const std::shared_ptr<Decider>& decider) {
  const ManifestEntry& entry = decider->entry;
  const auto decide = [decider](Decision& decision) {
    Decider own = *decider;
    try {
      own.specification =
          harness::read_task(own.entry.spec, own.entry.dims, own.entry.kernel.source);
    } catch (const UnsupportedModel& refusal) {
      return take(decision, {.verdict = Verdict::unsupported, .message = refusal.what()});
    }
    give_own_weights(own.options.inputs, own.specification);
    own.decide(decision);
    add_sources(decision.subject, {source_of("model", own.entry.spec)});
  };
  Task task{
      .item = {entry.id, "lowering"},
      .run = decide,
      .policy = entry.policy,
      .subject = digest({map_file(entry.spec).bytes, map_file(entry.kernel.source.path).bytes})};
  task.item.supports = {entry.id + ": passes"};
  return task;
}

}  // namespace

Task task_for(const ManifestEntry& entry, const UserOptions& options,
              const std::shared_ptr<harness::UserKernel>& built) {
  const auto decider = std::make_shared<Decider>();
  decider->entry = entry;
  decider->reuses = options.reuses;
  decider->built = built;
  decider->entry.kernel.output_directory = options.output_directory;
  decider->options = {
      .seed = entry.seed.value_or(options.check.seed),
      .cases = entry.cases ? entry.cases : options.check.cases,
      .threads = options.check.threads,
      .proof_effort = entry.policy.needs_a_proof() ? ProofEffort::thorough : ProofEffort::quick};
  if (harness::is_task(entry.spec)) return task_for_solution(decider);
  decider->specification = read_graph(entry.spec);
  const Graph& graph = decider->specification.graph;
  decider->options.dims = fix_dims(graph, entry.dims, {});
  Task task{.item = {entry.id, "lowering"},
            .run = [decider](Decision& decision) { decider->decide(decision); },
            .policy = entry.policy,
            .subject = digest({graph.hash(), map_file(entry.kernel.source.path).bytes})};
  task.item.supports = supports_of(entry, decider->specification);
  return task;
}

}  // namespace assay::gate
