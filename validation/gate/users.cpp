#include "validation/gate/users.h"

#include <filesystem>

#include "evidence/sources.h"
#include "formats/models/models.h"
#include "support/hash.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::gate {
namespace {

namespace fs = std::filesystem;

/// Lines of which a narrower spec has fewer, or has narrower ranges in.
std::vector<std::string> supports_of(const Entry& entry, const Specification& specification) {
  const Graph& graph = specification.graph;
  std::vector<std::string> lines = {"passes"};
  const FixedDims fixed = fix_dims(graph, entry.dims, {});
  const DimValues least = nearest_dims(graph, fixed, DimValues(fixed.size(), 0));
  const DimValues greatest = nearest_dims(graph, fixed, DimValues(fixed.size(), INT64_MAX));
  for (size_t dim = 0; dim < fixed.size(); ++dim)
    lines.push_back(fmt::format("{} in {}..{} step {}", graph.dims[dim].name, least[dim],
                                greatest[dim], graph.dims[dim].step));
  for (const Input& input : graph.inputs) {
    const long double low = input.range ? input.range->first.value(greatest) : -HUGE_VALL;
    const long double high = input.range ? input.range->second.value(greatest) : HUGE_VALL;
    lines.push_back(fmt::format("{} as {} in {}..{}", input.name, graph[input.node].type_name(),
                                static_cast<double>(low), static_cast<double>(high)));
    lines.push_back(fmt::format("{} at alignments in {}..inf", input.name, input.layout.alignment));
    for (const double special : input.specials)
      lines.push_back(fmt::format("{} with {}", input.name, special));
    if (input.layout.strides != row_major_strides(graph[input.node].shape))
      lines.push_back(input.name + " with strides");
  }
  for (const Output& output : graph.outputs)
    lines.push_back(
        fmt::format("{} as {}", output.name, name_of(output.type, graph[output.node].domain)));
  for (const Permission each : all_permissions) {
    if (!specification.contract.allows(each))
      lines.push_back(fmt::format("without allow {}", name_of(each)));
  }
  if (specification.contract.reproducible) lines.emplace_back("reproducible");
  for (std::string& line : lines) line.insert(0, entry.id + ": ");
  return lines;
}

/// Whichever of them builds the kernel, and what -march=native means here.
std::string compilers() {
  std::string text = cpu::target_named("").name + environment("CPATH");
  for (const std::string& name :
       {environment("ASSAY_CXX", "g++"), environment("ASSAY_NVCC", "nvcc"),
        environment("ASSAY_HIPCC", "hipcc"),
        environment("CUDA_HOME", "/usr/local/cuda") + "/bin/nvcc", std::string("c++"),
        std::string("clang++")}) {
    const auto path = find_program(name);
    text += '\n' + (path ? program_fingerprint(*path) : "");
  }
  return text;
}

/// Why a stored record does not speak for this lowering as it is now; empty if it does.
std::string flaw_in(const Record& record, const Entry& entry, const Specification& specification) {
  const Graph& graph = specification.graph;
  const harness::KernelSource& source = entry.kernel.source;
  if (!record.seal.holds()) return "cannot be trusted: " + record.seal.fault;
  if (!entry.policy.signer.empty() && !record.seal.is_signed_by(entry.policy.signer))
    return "is not signed by the policy's key";
  if (record.command != "check" || !record.kernel) return "is not that of a kernel's check";
  const Contract& contract = specification.contract;
  if (record.graph_hash != graph.hash() || record.contract.name() != contract.name() ||
      record.contract.permissions != contract.permissions)
    return "is stale: " + entry.spec + " is not the graph that was checked";
  const auto without_paths = [](std::vector<std::string> flags) {
    std::erase_if(flags, [](const std::string& flag) { return flag.starts_with("-I"); });
    return flags;
  };
  if (record.kernel->entry != source.entry ||
      without_paths(record.kernel->flags) != without_paths(source.flags) ||
      (!source.target.empty() && source.target != record.target))
    return "is stale: it was made with another entry, target or flags";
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
  if (record.cases < entry.cases.value_or(0))
    return "is too weak: it has " + counted(static_cast<size_t>(record.cases), "case");
  const FixedDims fixed = fix_dims(graph, entry.dims, {});
  for (size_t dim = 0; dim < fixed.size() && dim < record.least_dims.size(); ++dim) {
    const int64_t least = record.least_dims[dim].second;
    const int64_t greatest = record.greatest_dims.at(dim).second;
    if (fixed[dim] ? *fixed[dim] < least || *fixed[dim] > greatest : least == greatest)
      return fmt::format("is too weak: it has only {} = {}..{}", graph.dims[dim].name, least,
                         greatest);
  }
  return "";
}

void take(Decision& decision, const Record& record) {
  GateItem& item = decision.item;
  absorb(item, record);
  item.backend = record.backend;
  item.target = record.target;
  // For a merge button, a check that could not be made is as bad as one that failed.
  if (item.verdict == Verdict::pass || item.verdict == Verdict::fail) return;
  item.message = fmt::format("its evidence is missing, as the check was {}: {}",
                             name_of(item.verdict), item.message);
}

void read_stored(Decision& decision, const Entry& entry, const Specification& specification) {
  if (std::error_code unseen; entry.evidence.empty() || !fs::exists(entry.evidence, unseen)) {
    fail("its evidence is missing: {}", entry.evidence.empty()
                                            ? "the policy needs a signed record, and it names none"
                                            : "there is no file " + entry.evidence);
  }
  const Record record = read_record(entry.evidence);
  const std::string flaw = flaw_in(record, entry, specification);
  if (!flaw.empty()) fail("the evidence {} {}", entry.evidence, flaw);
  decision.sources = {source_of("graph", entry.spec),
                      source_of("kernel", entry.kernel.source.path)};
  take(decision, record);
}

}  // namespace

Task task_for(const Entry& entry, const CheckOptions& options,
              const std::string& output_directory) {
  const auto specification = std::make_shared<Specification>(read_graph(entry.spec));
  const Graph& graph = specification->graph;
  Task task{.item = {entry.id, "lowering"},
            .policy = entry.policy,
            .search_path = entry.include_directories};
  task.subject = digest({graph.hash(), map_file(entry.kernel.source.path).bytes});
  task.item.supports = supports_of(entry, *specification);
  if (!entry.evidence.empty() || !entry.policy.signer.empty()) {
    task.run = [=](Decision& decision) { read_stored(decision, entry, *specification); };
    return task;
  }
  const CheckOptions own{.dims = fix_dims(graph, entry.dims, {}),
                         .seed = entry.seed.value_or(options.seed),
                         .cases = entry.cases ? entry.cases : options.cases,
                         .threads = options.threads};
  search::KernelOptions kernel = entry.kernel;
  kernel.output_directory = output_directory;
  const harness::KernelSource& source = kernel.source;
  task.search_path.push_back(fs::path(source.path).parent_path());
  // What is linked in or imported from elsewhere is not among the sources.
  const bool links =
      source.path.ends_with(".py") ||
      std::ranges::any_of(source.flags, [](const std::string& word) {
        return !word.starts_with('-') || word.starts_with("-l") || word.starts_with("-Wl");
      });
  static const std::string toolchains = compilers();
  const std::string dims =
      join(own.dims, " ", [](const auto& dim) { return std::to_string(dim.value_or(-1)); });
  task.key = links ? ""
                   : digest({task.subject, graph.source.text, entry.spec, source.path, source.entry,
                             join(source.flags, "\n"), source.target, toolchains, dims,
                             fmt::format("{} {} {}", own.seed, own.cases.value_or(0),
                                         kernel.timeout_seconds)});
  task.run = [=](Decision& decision) {
    const Record record = search::check_kernel(*specification, kernel, own);
    decision.sources = record.sources;
    take(decision, record);
  };
  return task;
}

}  // namespace assay::gate
