#include "evidence/reports/summary.h"

#include <fmt/core.h>

#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

/// As a shell would need it.
std::string quoted(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains(std::string_view("_-./+"), letter);
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + '\'';
}

std::string gate_reason(const Record& record) {
  const GateRecord& gate = *record.gate;
  const GateTally tally(gate);
  std::string text = fmt::format("{} of {} passed, {} reused", tally.all.passed,
                                 counted(tally.all.total, "item"), tally.reused);
  if (!gate.lost.empty()) text += fmt::format(", {} lost since the baseline", gate.lost.size());
  if (gate.shards > 1)
    text += fmt::format(" (shard {}/{} of {} items)", gate.shard, gate.shards, gate.total);
  return record.message.empty() ? text : record.message + "; " + text;
}

}  // namespace

std::string plan_hash(const Record& record) {
  if (record.gate) return record.gate->plan_hash;
  if (record.graph_hash.empty()) return "";
  // Values are known by their numbers: like the graph's hash, this one ignores names.
  std::map<std::string, size_t> numbers;
  size_t count = 0;
  for (const auto& [name, type] : record.inputs) numbers[name] = count++;
  std::string choices;
  for (const StepRecord& step : record.steps) {
    const auto number = [&](const std::string& name) { return std::to_string(numbers[name]); };
    choices += digest({step.rule, step.backend, join(step.operators), join(step.rewrites),
                       join(step.reads, " ", number)});
    numbers[step.result] = count++;
  }
  if (const auto& kernel = record.kernel)
    choices += digest({kernel->source_hash, kernel->entry, join(kernel->flags, "\n")});
  return digest({record.graph_hash, record.contract.name(),
                 join(record.contract.permission_names()), record.backend, record.target, choices});
}

Standing standing_of(const Record& record, size_t step) {
  for (const Finding& finding : record.findings) {
    if (finding.step == step) return Standing::fail;
  }
  const StepRecord& it = record.steps[step];
  if (it.rule.empty()) return Standing::unsupported;
  const auto status_of = [&](Claim claim) {
    const auto found = std::ranges::find(it.obligations, claim, &Obligation::claim);
    return found == it.obligations.end() ? Status::not_run : found->status;
  };
  const Status matches = status_of(Claim::matches_oracle);
  if (matches == Status::unknown) return Standing::inconclusive;
  if (is_weaker(matches, Status::tested)) return Standing::not_run;
  for (const RequiredEvidence& required : it.required_evidence) {
    if (record.verdict != Verdict::pass && is_weaker(status_of(required.claim), required.status))
      return Standing::inconclusive;
  }
  return Standing::pass;
}

bool is_fallback(const Record& record, const StepRecord& step) {
  return !step.backend.empty() && step.backend != record.backend;
}

std::string subject_of(const Record& record) {
  if (record.kernel) return record.kernel->file + " against " + record.graph;
  return record.graph.empty() ? "assay " + record.command : record.graph;
}

std::string reason_of(const Record& record) {
  if (record.gate) return gate_reason(record);
  if (!record.message.empty()) return record.message;
  if (record.kernel && !record.findings.empty())
    return fmt::format("{} does not meet {}", record.kernel->file, record.graph);
  if (record.cases > 0 || record.kernel) return coverage_text(record);
  if (record.steps.empty()) return counted(record.findings.size(), "finding");
  if (!record.findings.empty()) return "in the first case";
  return (record.executed_on != ExecutionTarget::none ? "the oracle computed " : "planned ") +
         counted(record.steps.size(), "step");
}

std::string backend_text(const std::string& backend, const std::string& target) {
  if (backend.empty()) return "any backend";
  return target.empty() ? backend : fmt::format("{} ({})", backend, target);
}

std::string execution_target_text(ExecutionTarget execution_target) {
  constexpr std::array texts = {"nothing was run", "run on the host", "run on the emulator",
                                "run on a device"};
  return texts[static_cast<size_t>(execution_target)];
}

std::string seal_text(const Seal& seal) {
  if (!seal.holds()) return "this record cannot be trusted: " + seal.fault;
  return fmt::format(
      "sealed as {}, {}", seal.hash.substr(0, 12),
      seal.signer.empty() ? "not signed" : "signed by the key " + seal.signer.substr(0, 12));
}

std::string share_text(double share) {
  if (share < 10) return fmt::format("{:.1f}%", 100 * share);
  return share < 1e7 ? fmt::format("{:.0f}\u00d7", share) : fmt::format("{:.0e}\u00d7", share);
}

std::vector<std::string> dim_ranges(const NamedDims& least, const NamedDims& greatest) {
  std::vector<std::string> ranges;
  for (size_t i = 0; i < std::min(least.size(), greatest.size()); ++i) {
    ranges.push_back(fmt::format("{}={}", least[i].first, least[i].second));
    if (least[i] != greatest[i]) ranges.back() += fmt::format("..{}", greatest[i].second);
  }
  return ranges;
}

uint64_t elements_checked(const Record& record) {
  uint64_t elements = 0;
  for (const StepRecord& step : record.steps) elements += step.elements_checked;
  return elements;
}

std::vector<std::string> finding_lines(const Finding& finding, bool shrunk) {
  std::vector<std::string> lines;
  const auto add = [&](const char* label, const std::string& what) {
    if (!what.empty()) lines.push_back(label + what);
  };
  add(shrunk ? "smallest failing case: " : "at ", dims_text(finding.dims));
  add("wrong: ", finding.pattern);
  for (const std::string& detail : finding.details) add("", detail);
  add("it ", finding.hint);
  if (!finding.counterexample.empty()) add("replay: assay replay ", quoted(finding.counterexample));
  return lines;
}

std::vector<std::string> proved_lines(const std::vector<Obligation>& obligations) {
  std::map<std::string, std::vector<std::string>> claims;
  for (const Obligation& each : obligations) {
    if (each.status == Status::proved && each.detail.starts_with("at "))
      claims[each.detail].emplace_back(name_of(each.claim));
  }
  std::vector<std::string> lines;
  lines.reserve(claims.size());
  for (const auto& [sizes, names] : claims)
    lines.push_back(fmt::format("proved for all input values: {}, {}", join(names), sizes));
  return lines;
}

std::vector<std::string> proof_lines(const Record& record) {
  // Steps that came to the same share a line.
  std::vector<std::pair<std::string, std::vector<std::string>>> results;
  for (const StepRecord& step : record.steps) {
    std::vector<std::string> own = proved_lines(step.obligations);
    if (step.proof && !step.proof->constants.empty())
      own.push_back("the proof takes " + printable(join(step.proof->constants, "; "), 400));
    for (const Obligation& each : step.obligations) {
      if (each.claim == Claim::equals_spec && each.status != Status::proved &&
          record.findings.empty())
        own.push_back("not proved: equals_spec: " + each.detail);
    }
    for (const std::string& line : own) {
      auto same = std::ranges::find(results, line, &decltype(results)::value_type::first);
      if (same == results.end()) same = results.insert(same, {line, {}});
      same->second.push_back(step.result);
    }
  }
  std::vector<std::string> lines;
  lines.reserve(results.size());
  for (const auto& [line, names] : results)
    lines.push_back(
        names.size() == record.steps.size() ? line : printable(join(names), 100) + ": " + line);
  return lines;
}

std::vector<std::string> covered_lines(const Record& record) {
  std::vector<std::string> kinds;
  std::map<std::string, std::vector<std::string>> names;
  for (const auto& [name, values, layout] : record.covered) {
    const std::string kind = fmt::format("{}; {}", values, layout);
    if (names[kind].empty()) kinds.push_back(kind);
    names[kind].push_back(name);
  }
  std::vector<std::string> lines;
  lines.reserve(kinds.size() + record.exhaustive.size());
  for (const std::string& kind : kinds)
    lines.push_back(fmt::format("covered {}: {}", printable(join(names[kind]), 100), kind));
  for (const std::string& each : record.exhaustive) lines.push_back("exhaustive: " + each);
  for (const std::string& line : proof_lines(record)) lines.push_back(line);
  return lines;
}

std::string finding_text(const Finding& finding, bool shrunk) {
  std::string text = fmt::format("{}: {}\n", name_of(finding.kind), finding.message);
  for (const std::string& line : finding_lines(finding, shrunk)) text += "  " + line + '\n';
  return text;
}

bool is_shrunk(const Record& record) {
  if (record.kernel) return record.command == "check";
  return !record.findings.empty() && !record.findings[0].counterexample.empty();
}

std::string unsupported_text(const Unsupported& unsupported) {
  return fmt::format(
      "unsupported on {}: {} ({}: {}); {}", unsupported.backend, unsupported.op,
      name_of(unsupported.reason), unsupported.message,
      unsupported.fallback.empty() ? "no fallback" : "falls back to " + unsupported.fallback);
}

std::string obligation_text(const Obligation& obligation) {
  return fmt::format("{} is {}{}{}", name_of(obligation.claim), name_of(obligation.status),
                     obligation.detail.empty() ? "" : ": ", obligation.detail);
}

std::string item_name(const GateItem& item) {
  if (item.backend.empty() || item.id.starts_with(item.target + '/')) return item.id;
  return item.id + " on " + backend_text(item.backend, item.target);
}

std::vector<std::string> item_lines(const GateItem& item) {
  std::vector<std::string> lines;
  const auto add = [&](const std::string& line, const std::string& gist) {
    const auto says_it = [&](const std::string& each) {
      return each.find(gist) != std::string::npos;
    };
    if (!line.empty() && std::ranges::none_of(lines, says_it)) lines.push_back(line);
  };
  const auto is_its_message = [&](const Finding& finding) {
    return finding.message == item.message;
  };
  if (std::ranges::none_of(item.findings, is_its_message)) add(item.message, item.message);
  for (const Finding& finding : item.findings) {
    add(fmt::format("{}: {}", name_of(finding.kind), finding.message), finding.message);
    for (const std::string& line : finding_lines(finding, false)) lines.push_back(line);
  }
  for (const Obligation& obligation : item.obligations) {
    // After a finding, that a claim is refuted or was not reached is no news.
    const bool is_news = item.findings.empty() || !obligation.detail.empty();
    const std::string line = obligation_text(obligation);
    if (is_weaker(obligation.status, Status::tested) && is_news)
      add(line, obligation.detail.empty() ? line : obligation.detail);
  }
  for (const std::string& line : proved_lines(item.obligations))
    lines.push_back(line + "; rounding is tested");
  return lines;
}

std::map<Status, size_t> obligation_tally(const Record& record) {
  std::map<Status, size_t> tally;
  const auto count = [&](const auto& owners) {
    for (const auto& owner : owners) {
      for (const Obligation& obligation : owner.obligations) ++tally[obligation.status];
    }
  };
  count(record.steps);
  if (record.gate) count(record.gate->items);
  return tally;
}

std::string GateTally::Cell::text() const {
  if (total == 0) return "-";
  return passed == total ? std::to_string(total) : fmt::format("{} of {}", passed, total);
}

GateTally::GateTally(const GateRecord& gate) {
  for (const GateItem& item : gate.items) {
    if (!contains(kinds, item.kind)) kinds.push_back(item.kind);
    for (Cell* cell : {&all, &rows[backend_text(item.backend, item.target)][item.kind]}) {
      ++cell->total;
      cell->passed += item.verdict == Verdict::pass ? 1 : 0;
    }
    reused += item.reused ? 1 : 0;
  }
}

std::vector<std::vector<std::string>> GateTally::table() const {
  std::vector<std::vector<std::string>> table = {{"passed"}};
  table[0].insert(table[0].end(), kinds.begin(), kinds.end());
  for (auto [backend, cells] : rows) {
    table.push_back({backend});
    for (const std::string& kind : kinds) table.back().push_back(cells[kind].text());
  }
  return table;
}

SupportRecord support_of(const Capabilities& capabilities,
                         const std::vector<RuleDeclaration>& rules) {
  SupportRecord support{capabilities.backend, capabilities.target};
  if (capabilities.unavailable) support.unavailable = capabilities.unavailable->message;
  for (const Pattern pattern : all_patterns) {
    std::vector<std::string> types;
    for (const Type type : all_types) {
      const auto covers = [&](const RuleDeclaration& rule) {
        return contains(rule.patterns, pattern) && contains(rule.types, type);
      };
      if (std::ranges::any_of(rules, covers)) types.emplace_back(name_of(type));
    }
    support.patterns.emplace_back(name_of(pattern), types);
  }
  return support;
}

}  // namespace assay
