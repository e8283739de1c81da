// A gate's record as text: what did not pass in full, a tally of the rest, and the verdict.
#include <fmt/core.h>

#include "evidence/reports/summary.h"
#include "support/text.h"

namespace assay {

std::string gate_text(const Record& record) {
  const GateRecord& gate = *record.gate;
  std::string text;
  // A missing toolchain would say the same of hundreds of items.
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const GateItem& item : gate.items) {
    if (item.verdict == Verdict::unsupported)
      unsupported[backend_text(item.backend, item.target) + ": " + item.message].push_back(item.id);
    if (item.verdict == Verdict::unsupported || item.verdict == Verdict::pass) continue;
    text += fmt::format("{}: {} {}\n", name_of(item.verdict), item.kind, item_name(item));
    for (const std::string& line : item_lines(item)) text += "  " + line + '\n';
  }
  for (const auto& [cause, ids] : unsupported)
    text += fmt::format("unsupported on {}\n  {}: {}\n", cause, counted(ids.size(), "item"),
                        printable(join(ids), 160));
  for (const std::string& line : gate.lost) text += fmt::format("lost: {}\n", line);
  if (!text.empty()) text += '\n';
  if (!gate.items.empty()) text += table_text(GateTally(gate).table()) + '\n';
  for (const GateItem& item : gate.items) {
    for (const std::string& line : proved_lines(item.obligations))
      text += fmt::format("{}: {}; rounding is tested\n", item_name(item), line);
  }
  if (!gate.policy.empty()) text += fmt::format("policy: {}\n", gate.policy);
  for (const std::string& claim : record.non_claims)
    text += fmt::format("not claimed: {}\n", claim);
  for (const std::string& file : record.files) text += fmt::format("wrote {}\n", file);
  return text + fmt::format("{}: {}\n", name_of(record.verdict), reason_of(record));
}

}  // namespace assay
