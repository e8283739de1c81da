#include "validation/gate/gate.h"

#include <filesystem>
#include <span>

#include "evidence/sources.h"
#include "support/cache.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/log.h"
#include "support/parallel.h"
#include "support/process.h"
#include "support/text.h"

namespace assay::gate {
namespace {

namespace fs = std::filesystem;

constexpr double most_task_seconds = 6 * 3600;

std::string entry_for(const Task& task) {
  return "gate-" + digest({source_digest(), task.item.id, task.key});
}

/// A header that is new under a name which the kernel includes may be the one that it gets now.
bool is_shadowed(const Task& task, const std::vector<SourceRecord>& sources) {
  std::error_code unseen;
  for (const SourceRecord& header : sources) {
    for (const std::string& directory : task.search_path) {
      const fs::path rival = directory / fs::path(header.path).filename();
      const auto is_it = [&](const SourceRecord& each) {
        return fs::equivalent(each.path, rival, unseen);
      };
      if (header.role == "header" && fs::exists(rival, unseen) &&
          std::ranges::none_of(sources, is_it))
        return true;
    }
  }
  return false;
}

std::optional<Record> kept_result(const Task& task, const Cache& cache) {
  const auto text = task.key.empty() ? std::nullopt : cache.read(entry_for(task));
  if (!text) return std::nullopt;
  Record record = parse_record(*text, "the cache");
  const auto is_gone = [](const Finding& finding) {
    std::error_code unseen;
    return !finding.counterexample.empty() && !fs::exists(finding.counterexample, unseen);
  };
  if (!std::ranges::all_of(record.sources, is_current) || is_shadowed(task, record.sources) ||
      std::ranges::any_of(record.gate->items.at(0).findings, is_gone))
    return std::nullopt;
  record.gate->items[0].reused = true;
  return record;
}

/// What may be the machine's doing is tried again next time.
bool is_lasting(const GateItem& item) {
  const auto is_chance = [](const Finding& finding) {
    return finding.kind == Finding::Kind::timeout || finding.kind == Finding::Kind::crash;
  };
  return item.verdict == Verdict::pass ||
         (!item.findings.empty() && std::ranges::none_of(item.findings, is_chance));
}

Record record_of(Decision decision) {
  Record record{
      .verdict = decision.item.verdict, .command = "gate", .sources = std::move(decision.sources)};
  record.gate = {.total = 1, .items = {std::move(decision.item)}};
  return record;
}

Record work_apart(const Task& task, std::vector<std::string> command, const Cache& cache) {
  const TemporaryDirectory directory(cache.workspace());
  const std::string file = directory.file("result.json");
  command.insert(command.end(), {"--worker=" + task.item.id, "--json", file});
  const ProcessResult result = run_process(command, most_task_seconds);
  if (std::error_code unseen; fs::exists(file, unseen)) {
    Record record = read_record(file);
    if (record.gate) return record;
  }
  Decision lost{task.item};
  lost.item.verdict = Verdict::fail;
  lost.item.message = fmt::format("its check ended with status {}: {}", result.status,
                                  printable(result.output, 400));
  lost.item.findings = {
      {result.timed_out ? Finding::Kind::timeout : Finding::Kind::crash, lost.item.message}};
  return record_of(std::move(lost));
}

std::string plan_hash_of(const std::vector<Task>& tasks) {
  // Shards may run on different machines, so this leaves out their toolchains.
  return digest(
      {source_digest(), join(tasks, "\n", [](const Task& task) {
         return digest({task.item.id, join(task.item.supports), task.policy.text(), task.subject});
       })});
}

}  // namespace

Record work(const Task& task) {
  const Stopwatch watch;
  Decision decision{task.item};
  try {
    task.run(decision);
  } catch (const std::exception& error) {
    decision.item.verdict = Verdict::fail;
    decision.item.message = error.what();
  }
  decision.item.seconds = watch.seconds();
  return record_of(std::move(decision));
}

void run(Record& record, const std::vector<Task>& tasks, const Options& options) {
  const Cache cache;
  std::vector<const Task*> own;
  for (auto at = static_cast<size_t>(options.shard - 1); at < tasks.size(); at += options.shards)
    own.push_back(&tasks[at]);
  std::vector<std::optional<Record>> results(own.size());
  std::vector<size_t> open;
  for (size_t i = 0; i < own.size(); ++i) {
    if (options.reuses) results[i] = kept_result(*own[i], cache);
    if (!results[i]) open.push_back(i);
  }
  Progress progress("gating", std::ssize(open));
  const int jobs = options.worker.empty() ? 1 : options.jobs;
  parallel_for(std::ssize(open), 1, jobs, [&](int64_t first, int64_t last, int) {
    for (const size_t i : std::span(open).subspan(first, last - first)) {
      const Task& task = *own[i];
      results[i] = options.worker.empty() ? work(task) : work_apart(task, options.worker, cache);
      if (!task.key.empty() && is_lasting(results[i]->gate->items.at(0)))
        cache.write(entry_for(task), to_json(*results[i]));
      progress.advance();
    }
  });

  if (!record.gate) record.gate.emplace();
  GateRecord& gate = *record.gate;
  gate = {gate.policy, plan_hash_of(tasks), options.shard, options.shards, std::ssize(tasks)};
  for (size_t i = 0; i < own.size(); ++i) {
    enforce(own[i]->policy, gate.items.emplace_back(results[i]->gate->items[0]));
    add_sources(record, results[i]->sources);
  }
  settle(record);
}

void add_sources(Record& record, const std::vector<SourceRecord>& sources) {
  for (const SourceRecord& source : sources) {
    if (std::ranges::count(record.sources, source.path, &SourceRecord::path) == 0)
      record.sources.push_back(source);
  }
}

void settle(Record& record) {
  const GateRecord& gate = *record.gate;
  record.command = "gate";
  record.findings.clear();
  std::vector<std::string> failed;
  for (const GateItem& item : gate.items) {
    if (item.verdict != Verdict::pass) failed.push_back(item.id);
    for (Finding finding : item.findings) {
      finding.message.insert(0, item.id + ": ");
      record.findings.push_back(std::move(finding));
    }
    // The weakest place that any kernel ran in.
    if (record.executed_on != Venue::emulator && item.executed_on != Venue::none)
      record.executed_on = item.executed_on == Venue::emulator
                               ? Venue::emulator
                               : std::max(record.executed_on, item.executed_on);
  }
  const auto note = [&](const std::string& claim) {
    if (!contains(record.non_claims, claim)) record.non_claims.push_back(claim);
  };
  note("values are tested on these cases, not proved for all");
  if (record.executed_on == Venue::emulator) note("not run on a GPU");
  if (gate.shards > 1) note(std::string(other_shards_note));
  record.verdict = !failed.empty() || !gate.lost.empty() ? Verdict::fail
                   : record.unsupported.empty()          ? Verdict::pass
                                                         : Verdict::unsupported;
  record.message =
      !failed.empty()
          ? fmt::format("{} of {} failed: {}", failed.size(), counted(gate.items.size(), "item"),
                        printable(join(failed), 200))
      : !gate.lost.empty() ? "support was lost: " + printable(join(gate.lost, "; "), 200)
      : record.unsupported.empty()
          ? ""
          : "a backend cannot be checked here; --backend picks one that can";
}

}  // namespace assay::gate
