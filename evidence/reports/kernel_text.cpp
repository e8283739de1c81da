// The record of a user's kernel as text: a failure and its cause, or what a pass covered.
#include <fmt/core.h>

#include "evidence/reports/summary.h"
#include "support/text.h"

namespace assay {
namespace {

/// As "12, 20-23".
std::string ranges_text(const std::set<int64_t>& lines) {
  std::vector<std::string> ranges;
  for (const int64_t first : lines) {
    if (lines.contains(first - 1)) continue;
    int64_t last = first;
    while (lines.contains(last + 1)) ++last;
    ranges.push_back(last == first ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(ranges);
}

std::string covered_text(const Record& record) {
  const UserKernelRecord& kernel = *record.kernel;
  std::string text;
  int64_t elements = 0;
  for (const StepRecord& step : record.steps) {
    elements += step.elements_checked;
    if (step.bound_used)
      text += fmt::format("{}: the largest error was {:.1f}% of its bound\n", step.result,
                          100 * *step.bound_used);
  }
  if (elements > 0) {
    text += fmt::format(
        "{}% of the elements had to match exactly{}\n", 100 * kernel.without_tolerance / elements,
        record.verdict == Verdict::pass
            ? "; the bounds would reject zeros, a dropped term, a shifted index and a wrong scale"
            : "");
  }
  if (kernel.shadowed > 0)
    text += fmt::format("{} also judged without their rounding, by shadow values\n",
                        counted(static_cast<size_t>(kernel.shadowed), "element"));
  for (const std::string& line : covered_lines(record)) text += line + '\n';
  for (const auto& [name, cases] : kernel.sanitizers)
    text += fmt::format("{} ran under {}\n", counted(static_cast<size_t>(cases), "case"), name);
  for (const PartialCase& each : kernel.partial_cases) {
    text += fmt::format(
        "partial{}: {}{}\n", each.dims.empty() ? "" : ", at " + dims_text(each.dims), each.extent,
        each.elements_checked > 0
            ? "; " + counted(static_cast<size_t>(each.elements_checked), "element") + " compared"
            : "");
  }
  if (const auto& idle = kernel.lines_never_run) {
    for (const auto& [file, lines] : *idle)
      text += fmt::format("never ran: {}:{}\n", file, ranges_text(lines));
    if (idle->empty())
      text += record.executed_on == ExecutionTarget::emulator ? "every line of device code ran\n"
                                                              : "every line ran\n";
  }
  for (const std::string& claim : record.non_claims)
    text += fmt::format("not claimed: {}\n", claim);
  return text;
}

}  // namespace

std::string kernel_text(const Record& record) {
  std::string text;
  for (const Unsupported& each : record.unsupported)
    text += fmt::format("unsupported ({}): {}\n", name_of(each.reason), each.message);
  for (const Finding& finding : record.findings) text += finding_text(finding, is_shrunk(record));
  if (record.findings.empty()) text += covered_text(record);
  return text + fmt::format("{}: {}{}\n", name_of(record.verdict), reason_of(record),
                            record.executed_on == ExecutionTarget::emulator
                                ? ", on the emulator (" + record.target + ')'
                            : record.executed_on == ExecutionTarget::device && record.execution
                                ? ", on " + printable(record.execution->device)
                                : "");
}

}  // namespace assay
