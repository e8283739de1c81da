#include "gate/stored.h"

#include <filesystem>

#include "backends/cuda/target.h"
#include "evidence/record/sources.h"
#include "support/hash.h"
#include "support/text.h"
#include "validation/recording/recording.h"

namespace assay::gate {
namespace {

namespace fs = std::filesystem;

bool has_same_graph_text(const Record& record, const Specification& specification) {
  const std::vector<SourceRecord> now = record_graph(specification).sources;
  return !now.empty() && first_unknown(now, record.sources) == nullptr;
}

std::string weakness_of(const Record& record, const ManifestEntry& entry, const Graph& graph,
                        const CheckOptions& asked) {
  if (record.cases < entry.cases.value_or(0))
    return "it has " + counted(static_cast<size_t>(record.cases), "case");
  const auto is_quick = [](const StepRecord& step) {
    return step.proof && !step.proof->is_thorough;
  };
  if (asked.proof_effort == ProofEffort::thorough && std::ranges::any_of(record.steps, is_quick))
    return "the policy needs a proof, and it was made without --prove";
  const std::optional<SearchRecord>& search = record.kernel->search;
  for (size_t dim = 0; dim < asked.dims.size() && dim < record.least_dims.size(); ++dim) {
    const auto& [name, least] = record.least_dims[dim];
    const int64_t greatest = record.greatest_dims.at(dim).second;
    const std::optional<int64_t>& fixed = asked.dims[dim];
    const bool was_fixed =
        search ? contains(search->fixed_dims, record.least_dims[dim]) : least == greatest;
    if (fixed ? *fixed < least || *fixed > greatest : was_fixed)
      return fmt::format("it has only {} = {}..{}", graph.dims[dim].name, least, greatest);
  }
  if (!search) return "";
  if (!search->given_inputs.empty()) return "it is of given inputs";
  if (search->cases && (!asked.cases || *search->cases < *asked.cases))
    return fmt::format("its search was limited to {}", counted(*search->cases, "case"));
  return "";
}

}  // namespace

std::string flaw_in(const Record& record, const ManifestEntry& entry,
                    const Specification& specification, const CheckOptions& asked) {
  const harness::KernelSource& source = entry.kernel.source;
  if (!record.seal.holds()) return "cannot be trusted: " + record.seal.fault;
  if (!entry.policy.signer.empty() && !record.seal.is_signed_by(entry.policy.signer))
    return "is not signed by the policy's key";
  if (record.command != "check" || !record.kernel) return "is not that of a kernel's check";
  const Contract& contract = specification.contract;
  // Another build of assay may hash the same graph otherwise.
  if ((record.graph_hash != specification.graph.hash() &&
       !has_same_graph_text(record, specification)) ||
      record.contract.name() != contract.name() ||
      record.contract.permissions != contract.permissions)
    return "is stale: " + entry.spec + " is not the graph that was checked";
  const auto without_paths = [](std::vector<std::string> flags) {
    std::erase_if(flags, [](const std::string& flag) { return flag.starts_with("-I"); });
    return flags;
  };
  if (record.kernel->entry != source.entry ||
      without_paths(record.kernel->flags) != without_paths(source.flags) ||
      (!source.target.empty() && cuda::plain_target_name(source.target) != record.target))
    return "is stale: it was made with another entry, target or flags";
  const auto is_granted = [&](const std::string& waiver) {
    return contains(source.waivers, waiver);
  };
  if (!std::ranges::all_of(record.kernel->waivers, is_granted))
    return "is too weak: it waives a finding that the gate's file does not";
  if (std::ranges::count(record.sources, "kernel", &SourceRecord::role) == 0)
    return "names no kernel";
  for (SourceRecord each : record.sources) {
    if (each.role == "input" || each.role == "weights") return "is too weak: it is of given inputs";
    if (each.role != "kernel" && each.role != "header") continue;
    if (each.role == "kernel") each.path = source.path;
    if (each.role == "header" && !each.from_evidence.empty())
      each.path = fs::path(entry.evidence).parent_path() / each.from_evidence;
    if (!is_current(each)) return "is stale: " + each.path + " has changed";
  }
  if (record.verdict != Verdict::pass) return "";
  const std::string weakness = weakness_of(record, entry, specification.graph, asked);
  return weakness.empty() ? "" : "is too weak: " + weakness;
}

std::string stale_source(const Record& record, const harness::Loaded& loaded) {
  // Such a record lists only some of its files.
  if (record.builds.empty()) return "";
  std::vector<SourceRecord> own = loaded.sources;
  // A library that lies outside the checkout may be the machine's own.
  std::erase_if(own, [](const SourceRecord& each) {
    return each.role == "library" && each.path.starts_with('/');
  });
  const SourceRecord* unknown = first_unknown(own, record.sources);
  return unknown == nullptr
             ? ""
             : fmt::format("is stale: the kernel now takes {}, which it is not of", unknown->path);
}

std::string doubt_about(const Record& record, const ManifestEntry& entry,
                        const Specification& specification, const harness::UserKernel& built,
                        const harness::Loaded& loaded) {
  if (record.builds.empty() || !record.kernel->search)
    return "does not say what its kernel consumed";
  if (record.assay_source_hash != source_digest()) return "is of another build of assay";
  // The graph's hash ignores the order of declarations, which is that of a kernel's parameters.
  if (record.graph_hash != specification.graph.hash() ||
      !has_same_graph_text(record, specification))
    return "is of another text of the graph";
  if (record.kernel->search->timeout_seconds != entry.kernel.timeout_seconds)
    return "was made with another time-out";
  const BuildRecord& then = record.builds.front();
  const BuildRecord& now = loaded.build;
  if (then.platform != now.platform) return "is of another compiler or processor";
  if (!record.target.empty() && record.target != built.target) return "is of another target";
  if (then.options != now.options || then.preprocessed != now.preprocessed)
    return "is of another preprocessed source, or of other options";
  if (loaded.looks_outside && !built.python) return "cannot cover what the kernel opens as it runs";
  std::vector<SourceRecord> late = record.sources;
  std::erase_if(late, [](const SourceRecord& each) {
    return each.role != "library" && each.role != "module";
  });
  const auto is_still_absent = [&](const std::string& path) {
    std::error_code unseen;
    return !fs::exists(fs::path(built.source.path).parent_path() / path, unseen);
  };
  if (first_unknown(loaded.sources, record.sources) != nullptr ||
      first_unknown(late, loaded.sources) != nullptr ||
      first_unknown(loaded.installed, record.installed) != nullptr ||
      !std::ranges::all_of(record.installed, is_current) ||
      !std::ranges::all_of(then.absent, is_still_absent) ||
      !std::ranges::all_of(now.absent,
                           [&](const std::string& path) { return contains(then.absent, path); }))
    return "is of other libraries or modules than the kernel loads here";
  return "";
}

}  // namespace assay::gate
