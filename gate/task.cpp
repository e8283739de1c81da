#include "gate/task.h"

#include <filesystem>

#include "evidence/record/sources.h"
#include "support/cache.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay::gate {
namespace {

std::string entry_for(const GateItem& item, const std::string& key) {
  return "gate-" + digest({source_digest(), item.id, key});
}

bool is_lasting(const GateItem& item) {
  const auto is_chance = [](const Finding& finding) {
    return finding.kind == Finding::Kind::timeout || finding.kind == Finding::Kind::crash;
  };
  return item.verdict == Verdict::pass ||
         (!item.findings.empty() && std::ranges::none_of(item.findings, is_chance));
}

void add_files(std::vector<SourceRecord>& files, const std::vector<SourceRecord>& more) {
  std::set<std::string> known;
  for (const SourceRecord& file : files) known.insert(file.hash + file.path);
  for (const SourceRecord& file : more) {
    if (known.insert(file.hash + file.path).second) files.push_back(file);
  }
}

}  // namespace

void add_sources(Record& record, const std::vector<SourceRecord>& sources) {
  add_files(record.sources, sources);
}

void add_subject(Record& record, const Record& other) {
  add_files(record.sources, other.sources);
  add_files(record.installed, other.installed);
  for (const BuildRecord& build : other.builds) {
    if (!contains(record.builds, build)) record.builds.push_back(build);
  }
}

Record record_of(const Decision& decision) {
  Record record{.verdict = decision.item.verdict, .command = "gate"};
  add_subject(record, decision.subject);
  record.gate = {.total = 1, .items = {decision.item}};
  return record;
}

std::optional<Decision> recall(const GateItem& item, const std::string& key) {
  const auto text = Cache().read(entry_for(item, key));
  if (!text) return std::nullopt;
  const Record record = parse_record(*text, "the cache");
  Decision decision{record.gate->items.at(0), record};
  const auto is_gone = [](const Finding& finding) {
    std::error_code unseen;
    return !finding.counterexample.empty() &&
           !std::filesystem::exists(finding.counterexample, unseen);
  };
  if (!std::ranges::all_of(record.sources, is_current) ||
      std::ranges::any_of(decision.item.findings, is_gone))
    return std::nullopt;
  decision.item.reused = true;
  return decision;
}

void remember(const Decision& decision, const std::string& key) {
  if (is_lasting(decision.item))
    Cache().write(entry_for(decision.item, key), to_json(record_of(decision)));
}

void absorb(GateItem& item, const Record& record) {
  for (const StepRecord& step : record.steps) {
    for (const Obligation& obligation : step.obligations)
      record_answer(item.obligations, obligation);
  }
  item.findings.insert(item.findings.end(), record.findings.begin(), record.findings.end());
  item.executed_on = std::max(item.executed_on, record.executed_on);
  item.cases += record.cases;
  item.least_dims = record.least_dims;
  item.greatest_dims = record.greatest_dims;
  const std::string own = record.seal.holds() ? record.seal.hash : digest({to_json(record)});
  item.evidence = item.evidence.empty() ? own : digest({item.evidence, own});
  if (item.verdict != Verdict::pass || record.verdict == Verdict::pass) return;
  item.verdict = record.verdict;
  item.message = !record.findings.empty()      ? record.findings.front().message
                 : !record.unsupported.empty() ? record.unsupported.front().message
                                               : record.message;
}

}  // namespace assay::gate
