#include "api/gating.h"

#include <sys/prctl.h>

#include <charconv>
#include <csignal>
#include <filesystem>

#include "api/job.h"
#include "evidence/record/sources.h"
#include "gate/built_in.h"
#include "gate/gate.h"
#include "gate/users.h"
#include "support/text.h"

namespace assay {
namespace {

void read_shard(const std::string& text, gate::GateOptions& options) {
  const char* const end = text.data() + text.size();
  const char* slash = std::from_chars(text.data(), end, options.shard).ptr;
  const bool well_formed = slash != text.data() && slash + 1 < end && *slash == '/' &&
                           std::from_chars(slash + 1, end, options.shards).ptr == end;
  if (!well_formed || options.shard < 1 || options.shard > options.shards || text.size() > 13)
    fail("--shard is I/N, with I from 1 to N; got '{}'", printable(text));
}

/// With what decides the tasks, and nothing else.
std::vector<std::string> worker_for(const Request& request) {
  const GateRequest& asked = request.gate;
  std::vector<std::string> words = {std::filesystem::read_symlink("/proc/self/exe"), "gate",
                                    "--threads=1", fmt::format("--seed={}", request.options.seed),
                                    "--backend=" + request.options.backend};
  if (!request.subject.empty())
    words.push_back((request.subject.starts_with('-') ? "./" : "") + request.subject);
  for (const std::string& target : asked.targets) words.push_back("--target=" + target);
  if (asked.afresh) words.emplace_back("--afresh");
  if (asked.quick) words.emplace_back("--quick");
  if (request.options.cases) words.push_back(fmt::format("--cases={}", *request.options.cases));
  if (!request.output_directory.empty()) words.push_back("--output=" + request.output_directory);
  return words;
}

std::vector<gate::Task> tasks_for(const Request& request, Record& record) {
  const GateRequest& asked = request.gate;
  const CheckOptions options = check_options({}, request.options, {});
  gate::Policy policy;
  for (const std::string& demand : asked.required) policy.require(demand);
  record.gate = {policy.text()};
  if (request.subject.empty())
    return built_in_tasks(
        {request.options.backend, asked.targets, asked.quick, options.seed, options.cases}, policy,
        record);
  if (asked.quick || !asked.targets.empty() || request.options.backend != "auto")
    fail("--backend, --target and --quick are for the built-in gate, which takes no file");
  const gate::Manifest manifest = read_manifest(request.subject, policy);
  record.gate = {manifest.policy.text()};
  record.sources = {source_of("manifest", request.subject)};
  std::vector<gate::Task> tasks;
  for (const gate::ManifestEntry& entry : manifest.entries) {
    if (asked.worker.empty() || asked.worker == entry.id)
      tasks.push_back(gate::task_for(entry, {options, request.output_directory, !asked.afresh}));
  }
  return tasks;
}

}  // namespace

Record gate_command(const Request& request) {
  const GateRequest& asked = request.gate;
  Record record;
  std::vector<gate::Task> tasks;
  if (!asked.merge.empty()) {
    record = gate::merged(asked.merge);
  } else {
    gate::GateOptions options{.jobs = threads_of(request.options),
                              .reuses = !asked.afresh,
                              .worker = worker_for(request)};
    if (!asked.shard.empty()) read_shard(asked.shard, options);
    tasks = tasks_for(request, record);
    if (!asked.worker.empty()) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      const auto task = std::ranges::find_if(
          tasks, [&](const gate::Task& each) { return each.item.id == asked.worker; });
      if (task == tasks.end()) fail("the gate has no item '{}'", printable(asked.worker));
      return work(*task);
    }
    // A baseline that cannot be read should not cost a whole run.
    if (Record trial = record; !asked.baseline.empty()) hold_against(asked.baseline, trial, tasks);
    run(record, tasks, options);
  }
  if (!asked.baseline.empty()) hold_against(asked.baseline, record, tasks);
  return record;
}

}  // namespace assay
