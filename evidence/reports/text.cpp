// Records as short text for a terminal.
#include "support/text.h"

#include <fmt/core.h>

#include <cmath>
#include <map>

#include "evidence/reports/summary.h"

namespace assay {
namespace {

using Rows = std::vector<std::vector<std::string>>;

std::string proved_text(const StepRecord& step) {
  std::vector<std::string> proved;
  for (const Obligation& obligation : step.obligations) {
    if (obligation.status == Status::proved) proved.emplace_back(name_of(obligation.claim));
  }
  return proved.empty() ? "-" : join(proved);
}

std::string steps_text(const Record& record) {
  const bool planned = record.command == "plan";
  Rows rows = {{"step", "result", "operators", "rule"}};
  for (const char* heading : planned ? std::vector{"cost", "memory", "proved"}
                                     : std::vector{"bound used", "time", "verdict"}) {
    rows[0].emplace_back(heading);
  }
  // Only a plan shows its transfers: for a check they would bury the verdicts.
  const auto transfers_before = [&](size_t number) {
    for (const TransferRecord& each :
         planned&& record.execution ? record.execution->transfers : std::vector<TransferRecord>{}) {
      if (each.before != number) continue;
      rows.push_back({"", each.value, "transfer",
                      each.to_device ? "host to device" : "device to host", "",
                      fmt::format("{} bytes", each.bytes), ""});
    }
  };
  for (size_t number = 0; number < record.steps.size(); ++number) {
    transfers_before(number);
    const StepRecord& step = record.steps[number];
    auto& row = rows.emplace_back();
    row = {std::to_string(number), planned ? step.result + ": " + step.type : step.result,
           step.operators.empty() ? "copy" : printable(join(step.operators, " "), 44),
           step.rule.empty() ? "-" : step.rule};
    if (planned) {
      row.insert(row.end(), {step.costs.empty() ? "-" : duration_text(step.costs[0].second),
                             step.memory, proved_text(step)});
    } else {
      row.insert(row.end(), {step.bound_used ? fmt::format("{:.1f}%", 100 * *step.bound_used) : "-",
                             step.seconds ? duration_text(*step.seconds) : "-",
                             std::string(name_of(standing_of(record, number)))});
    }
  }
  transfers_before(record.steps.size());
  return table_text(rows);
}

std::string kernels_text(const Record& record) {
  Rows rows = {{"step", "blocks", "threads", "shared", "registers", "spills", "sectors/request",
                "coalesced", "bank conflicts"}};
  for (size_t number = 0; number < record.steps.size(); ++number) {
    for (const KernelRecord& kernel : record.steps[number].kernels) {
      auto& row = rows.emplace_back();
      for (const int64_t value :
           {static_cast<int64_t>(number), kernel.blocks, kernel.threads, kernel.shared_bytes,
            kernel.registers.value_or(0), kernel.spill_bytes.value_or(0)})
        row.push_back(std::to_string(value));
      const Traffic counted = kernel.traffic.value_or(Traffic{});
      const auto sectors = static_cast<double>(counted.sectors);
      const bool known = counted.sectors > 0;
      row.insert(
          row.end(),
          {known ? fmt::format("{:.2f}", sectors / static_cast<double>(counted.global_requests))
                 : "-",
           known ? fmt::format(
                       "{:.1f}%",
                       std::floor(1000 * static_cast<double>(counted.least_sectors) / sectors) / 10)
                 : "-",
           known ? fmt::format("{} in {} requests", counted.bank_conflicts, counted.shared_requests)
                 : "-"});
    }
  }
  return table_text(rows) + '\n';
}

std::string place_text(const Record& record) {
  if (!record.execution) return counted(static_cast<size_t>(record.threads), "thread");
  return (record.executed_on == ExecutionTarget::none ? "for " : "run on ") +
         record.execution->device;
}

std::string operand_name(Type type) {
  return std::string(type == Type::f32 ? "tf32" : name_of(type));
}

std::string types_text(const std::vector<Type>& types) {
  if (types.size() == all_types.size()) return "all types";
  return join(types, " ", [](Type type) { return std::string(name_of(type)); });
}

}  // namespace

std::string dims_text(const NamedDims& dims) {
  return join(dims, ", ",
              [](const auto& dim) { return fmt::format("{}={}", dim.first, dim.second); });
}

std::string coverage_text(const Record& record) {
  std::vector<std::string> parts = {counted(static_cast<size_t>(record.cases), "case"),
                                    counted(elements_checked(record), "element")};
  for (const std::string& range : dim_ranges(record.least_dims, record.greatest_dims)) {
    if (range.find("..") != std::string::npos) parts.push_back(range);
  }
  return fmt::format("{}, seed {}", join(parts), record.seed);
}

std::string to_text(const Record& record) {
  if (record.gate) return gate_text(record);
  if (record.verdict == Verdict::error) return record.message + '\n';
  if (record.kernel) return kernel_text(record);
  std::string text;
  const bool brief = record.command == "run" && record.verdict == Verdict::pass;
  if (!brief && !record.steps.empty()) {
    text += fmt::format("{} on {}{}, {}{}\n\n{}\n", record.graph, record.backend,
                        record.target.empty() ? "" : " (" + record.target + ')', place_text(record),
                        record.dims.empty() ? "" : ", at " + dims_text(record.dims),
                        steps_text(record));
    if (record.command == "bench" && record.execution && record.verdict == Verdict::pass)
      text += kernels_text(record);
  }
  for (const Unsupported& each : record.unsupported) {
    text += fmt::format("{}:{}: {}\n", record.graph, each.line, unsupported_text(each));
  }
  for (const Finding& finding : record.findings) text += finding_text(finding, is_shrunk(record));
  if (record.command == "plan" && record.temporary_bytes)
    text += fmt::format("temporaries: {} bytes\n", *record.temporary_bytes);
  for (size_t number = 0; number < record.steps.size() && !brief; ++number) {
    const auto& seen = record.steps[number].agreement;
    if (!seen || !record.findings.empty()) continue;
    text += fmt::format("step {}: the sections were compatible in {}, and not in {}\n", number,
                        counted(static_cast<size_t>(seen->compatible), "case"), seen->incompatible);
  }
  if (record.end_to_end && !brief) {
    text += fmt::format(
        "end to end: error at most {:.2g}, on values up to {:.2g} (measured on one case)\n",
        record.end_to_end->greatest_error, record.end_to_end->greatest_value);
  }
  for (const StepRecord& step : record.steps) {
    if (!step.skips || brief) continue;
    text += fmt::format("{}: {} of {} terms vanish and were skipped, by a checked certificate\n",
                        step.result, step.skips->skipped_terms,
                        step.skips->skipped_terms + step.skips->evaluated_terms);
  }
  if (record.median_seconds) {
    text += fmt::format("median {}; compiled in {}\n", duration_text(*record.median_seconds),
                        duration_text(record.compile_seconds.value_or(0)));
  }
  for (const std::string& line : brief ? std::vector<std::string>{} : covered_lines(record))
    text += line + '\n';
  for (const std::string& claim : brief ? std::vector<std::string>{} : record.non_claims)
    text += fmt::format("not claimed: {}\n", claim);
  for (const std::string& file : record.files) text += fmt::format("wrote {}\n", file);
  return text + fmt::format("{}: {}{}\n", name_of(record.verdict), reason_of(record),
                            record.executed_on == ExecutionTarget::emulator ? ", on the emulator"
                            : record.executed_on == ExecutionTarget::device && record.execution
                                ? ", on " + printable(record.execution->device)
                                : "");
}

std::string to_text(const ProgramRecord& record) {
  std::string text;
  for (const ProgramRecord::Fault& each : record.findings) {
    text += fmt::format("{}: {}\n", name_of(each.kind), each.message);
    if (each.occurrences > 1) text += fmt::format("  {} times\n", each.occurrences);
  }
  for (const Unsupported& each : record.unsupported)
    text += fmt::format("unsupported: {}\n", each.message);
  for (const std::string& claim : record.non_claims)
    text += fmt::format("not claimed: {}\n", claim);
  return text + fmt::format("{}: {} on the emulator ({}), {}{}; the program's status was {}\n",
                            name_of(record.verdict), counted(record.kernels, "kernel"),
                            record.target, counted(record.findings.size(), "finding"),
                            record.was_interrupted ? " before it was interrupted" : "",
                            record.exit_status);
}

std::string to_text(const std::vector<BackendRecord>& backends,
                    const std::vector<ToolRecord>& tools,
                    const std::vector<std::string>& operators) {
  Rows needs = {{"tool", "needed for", "here"}};
  for (const ToolRecord& tool : tools)
    needs.push_back(
        {tool.name, tool.needed_for, tool.found.empty() ? "missing: " + tool.remedy : tool.found});
  Rows found = {{"backend", "target", "status"}};
  Rows rules = {{"rule", "covers", "types", "layouts"}};
  std::map<std::string, std::vector<std::string>> primitives;
  std::vector<std::string> shown;
  std::vector<RuleDeclaration> listed;
  for (const auto& [can, declared, toolchain, execution_target, device, is_default] : backends) {
    found.push_back({can.backend, can.target.empty() ? "-" : can.target,
                     can.unavailable ? "unavailable: " + can.unavailable->message
                     : toolchain.empty()
                         ? "available"
                         : fmt::format("available{}{}, with {}", device.empty() ? "" : " on ",
                                       device, toolchain)});
    for (const RuleDeclaration& rule : declared) {
      const std::string patterns =
          join(rule.patterns, ", ", [](Pattern pattern) { return std::string(name_of(pattern)); });
      const std::string domains =
          join(rule.domains, " ", [](Domain::Kind kind) { return std::string(name_of(kind)); });
      const std::vector<std::string> row = {
          rule.id, rule.patterns.size() == all_patterns.size() ? "everything" : patterns,
          rule.only_in_domains ? domains
          : rule.operand_types.empty()
              ? types_text(rule.types) + (domains.empty() ? "" : ", " + domains)
              : fmt::format("from {}: {}", can.target, join(rule.operand_types, " ", operand_name)),
          std::string(name_of(rule.layouts))};
      const auto alike = [&](const RuleDeclaration& other) {
        return other.id == rule.id && other.operand_types == rule.operand_types;
      };
      if (std::none_of(listed.begin(), listed.end(), alike)) rules.push_back(row);
      listed.push_back(rule);
    }
    if (contains(shown, can.backend)) continue;
    shown.push_back(can.backend);
    for (const PrimitiveSupport& support : can.primitives)
      primitives[can.backend + ", " + types_text(support.types)].push_back(support.primitive);
  }
  std::string text =
      table_text(found) + '\n' + table_text(needs) + '\n' + table_text(rules) + "\nprimitives\n";
  for (const auto& [where, names] : primitives)
    text += fmt::format("  {}: {}\n", where, join(names, " "));
  return text + fmt::format("\noperators\n  {}\n", join(operators, " "));
}

}  // namespace assay
