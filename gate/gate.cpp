#include "gate/gate.h"

#include <csignal>
#include <filesystem>
#include <span>

#include "support/cache.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/parallel.h"
#include "support/process.h"
#include "support/text.h"
#include "validation/toolchains/build.h"

namespace assay::gate {
namespace {

namespace fs = std::filesystem;

constexpr double most_task_seconds = 6 * 3600;

Decision work_apart(const Task& task, std::vector<std::string> command, const Cache& cache) {
  const TemporaryDirectory directory(cache.workspace());
  const std::string file = directory.file("result.json");
  command.insert(command.end(), {"--worker=" + task.item.id, "--json", file});
  const ProcessResult result = run_process(command, most_task_seconds);
  if (std::error_code unseen; fs::exists(file, unseen)) {
    const Record record = read_record(file);
    if (record.gate) return {record.gate->items.at(0), record};
  }
  Decision lost;
  lost.item = task.item;
  lost.item.message = fmt::format("its check ended with status {}: {}", result.status,
                                  printable(result.output, 400));
  // It could not write its record, or the system took its memory back.
  const bool is_the_machine =
      !result.timed_out && (result.status == exit_status(Verdict::error) ||
                            result.status == 128 + SIGKILL || result.status == 128 + SIGXFSZ);
  lost.item.verdict = is_the_machine ? Verdict::error : Verdict::fail;
  if (!is_the_machine)
    lost.item.findings = {
        {result.timed_out ? Finding::Kind::timeout : Finding::Kind::crash, lost.item.message}};
  return lost;
}

Decision decide(const Task& task) {
  const Stopwatch watch;
  Decision decision;
  decision.item = task.item;
  try {
    task.run(decision);
  } catch (const std::exception& error) {
    const bool is_the_machine = harness::is_shortage(error.what()) ||
                                dynamic_cast<const harness::Interference*>(&error) != nullptr;
    decision.item.verdict = is_the_machine ? Verdict::error : Verdict::fail;
    decision.item.message = error.what();
  }
  if (!decision.item.reused) decision.item.seconds = watch.seconds();
  return decision;
}

/// A rule of assay's own that cannot take what it declares is at fault. A user's kernel that assay
/// cannot run is not.
Verdict verdict_for_gate(const GateItem& item) {
  const bool is_at_fault = item.verdict == Verdict::inconclusive ||
                           (item.verdict == Verdict::unsupported && item.kind != "lowering");
  return is_at_fault ? Verdict::fail : item.verdict;
}

std::string plan_hash_of(const std::vector<Task>& tasks) {
  // Shards may run on different machines, so this leaves out their toolchains.
  return digest(
      {source_digest(), join(tasks, "\n", [](const Task& task) {
         return digest({task.item.id, join(task.item.supports), task.policy.text(), task.subject});
       })});
}

}  // namespace

Record work(const Task& task) { return record_of(decide(task)); }

void run(Record& record, const std::vector<Task>& tasks, const GateOptions& options) {
  const Cache cache;
  std::vector<const Task*> own;
  for (auto at = static_cast<size_t>(options.shard - 1); at < tasks.size(); at += options.shards)
    own.push_back(&tasks[at]);
  std::vector<std::optional<Decision>> results(own.size());
  std::vector<size_t> open;
  for (size_t i = 0; i < own.size(); ++i) {
    if (options.reuses && !own[i]->key.empty()) results[i] = recall(own[i]->item, own[i]->key);
    if (!results[i]) open.push_back(i);
  }
  Progress progress("gating", std::ssize(open));
  const int jobs = options.worker.empty() ? 1 : options.jobs;
  parallel_for(std::ssize(open), 1, jobs, [&](int64_t first, int64_t last, int) {
    for (const size_t i : std::span(open).subspan(first, last - first)) {
      const Task& task = *own[i];
      results[i] = options.worker.empty() ? decide(task) : work_apart(task, options.worker, cache);
      if (!task.key.empty()) remember(*results[i], task.key);
      progress.advance();
    }
  });

  if (!record.gate) record.gate.emplace();
  GateRecord& gate = *record.gate;
  gate = {gate.policy, plan_hash_of(tasks), options.shard, options.shards, std::ssize(tasks)};
  for (size_t i = 0; i < own.size(); ++i) {
    enforce(own[i]->policy, gate.items.emplace_back(results[i]->item));
    add_subject(record, results[i]->subject);
  }
  settle(record);
}

void settle(Record& record) {
  const GateRecord& gate = *record.gate;
  record.command = "gate";
  record.findings.clear();
  std::map<Verdict, std::vector<const GateItem*>> by_verdict;
  for (const GateItem& item : gate.items) {
    by_verdict[verdict_for_gate(item)].push_back(&item);
    for (Finding finding : item.findings) {
      finding.message.insert(0, item.id + ": ");
      record.findings.push_back(std::move(finding));
    }
    // The weakest place that any kernel ran in.
    if (record.executed_on != ExecutionTarget::emulator &&
        item.executed_on != ExecutionTarget::none)
      record.executed_on = item.executed_on == ExecutionTarget::emulator
                               ? ExecutionTarget::emulator
                               : std::max(record.executed_on, item.executed_on);
  }
  const auto note = [&](const std::string& claim) {
    if (!contains(record.non_claims, claim)) record.non_claims.push_back(claim);
  };
  note("values are tested on these cases, not proved for all");
  if (record.executed_on == ExecutionTarget::emulator) note("not run on a GPU");
  if (gate.shards > 1) note(std::string(other_shards_note));
  const auto conclude = [&](Verdict verdict, std::string message) {
    record.verdict = verdict;
    record.message = std::move(message);
  };
  const auto tally = [&](Verdict verdict, std::string_view outcome) {
    const std::vector<const GateItem*>& items = by_verdict[verdict];
    return fmt::format(
        "{} of {} {}: {}", items.size(), counted(gate.items.size(), "item"), outcome,
        printable(join(items, ", ", [](const GateItem* item) { return item->id; }), 200));
  };
  if (by_verdict.contains(Verdict::fail))
    return conclude(Verdict::fail, tally(Verdict::fail, "failed"));
  if (!gate.lost.empty())
    return conclude(Verdict::fail, "support was lost: " + printable(join(gate.lost, "; "), 200));
  for (const Verdict verdict : {Verdict::error, Verdict::unsupported}) {
    if (by_verdict.contains(verdict))
      return conclude(verdict, tally(verdict, "could not be checked") + "; " +
                                   printable(by_verdict[verdict][0]->message, 300));
  }
  if (record.unsupported.empty()) return conclude(Verdict::pass, "");
  conclude(Verdict::unsupported, "a backend cannot be checked here; --backend picks one that can");
}

}  // namespace assay::gate
