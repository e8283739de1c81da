// A record as a comment on a pull request: the verdict, what is wrong, and a short table.
// Every list and line is cut, and the whole fits GitHub's 65,536 letters.
#include "evidence/record/sources.h"
#include "evidence/reports/markup.h"
#include "evidence/reports/report.h"
#include "evidence/reports/summary.h"
#include "support/text.h"

namespace assay {
namespace {

using Lines = std::vector<std::string>;

constexpr size_t most_failures = 10;
constexpr size_t most_rows = 20;
constexpr size_t most_section_bytes = 10'000;

/// On one line, with no tag, link, mention or emphasis.
std::string plain(std::string_view text, size_t most = 400) {
  const std::string line = well_formed(text, most);
  const auto is_word_at = [&](size_t at) {
    return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
  };
  std::string made;
  for (size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    const std::string_view so_far = std::string_view(line).substr(0, at + 1);
    const bool opens_a_list = at == 0 ? contains(std::string_view("-+="), letter)
                                      : (letter == '.' || letter == ')') &&
                                            line.find_first_not_of("0123456789") == at &&
                                            !is_word_at(at + 1);
    if (opens_a_list || contains(std::string_view("\\`*[]|~#$"), letter) ||
        (letter == '_' && !(is_word_at(at - 1) && is_word_at(at + 1))))
      made += '\\';
    if (letter == '\n' || letter == '\t' || letter == ' ') {
      if (!made.empty()) made += ' ';
    } else {
      made += contains(std::string_view("<>&"), letter) ? Markup(so_far.substr(at)).source()
                                                        : std::string(1, letter);
    }
    // GitHub looks for these after it has undone the escapes. A space of no width hides them.
    if (letter == '@' || letter == '#' || so_far.ends_with(":/") || so_far.ends_with("www"))
      made += "&#8203;";
  }
  return made;
}

/// As many parts as fit, and how many did not.
template <class Show>
std::string some_of(size_t count, size_t most, Show show) {
  std::string text;
  for (size_t i = 0; i < count; ++i) {
    const std::string part = i < most ? show(i) : "";
    if (i >= most || text.size() + part.size() > most_section_bytes)
      return text + fmt::format("\nAnd {} more.\n", count - i);
    text += part;
  }
  return text;
}

std::string markdown_bullets(const Lines& lines, size_t most = most_rows) {
  return some_of(lines.size(), most, [&](size_t i) { return "- " + plain(lines[i]) + '\n'; });
}

std::string markdown_table(const std::vector<Lines>& rows) {
  const auto cell = [](const std::string& text) { return plain(text, 60); };
  return some_of(rows.size(), most_rows + 1, [&](size_t i) {
    const std::string rule =
        '|' + join(rows[i], "", [](const std::string&) { return " --- |"; }) + '\n';
    return "| " + join(rows[i], " | ", cell) + " |\n" + (i == 0 ? rule : "");
  });
}

std::string section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n**{}**\n\n{}", title, body);
}

/// Each line starts with its number, so none can close the fence.
std::string excerpt(const Record& record, const Location& location) {
  const std::vector<std::string_view> lines = lines_of(record, location.path);
  if (location.line < 1 || location.line > std::ssize(lines)) return "";
  std::string text;
  for (int64_t line = std::max<int64_t>(1, location.line - 2);
       line <= std::min(std::ssize(lines), location.line + 2); ++line)
    text += fmt::format("{} {:>4}  {}\n", line == location.line ? '>' : ' ', line,
                        well_formed(lines[line - 1], 140));
  return fmt::format("\n{}, line {}:\n\n```text\n{}```\n", plain(location.path), location.line,
                     text);
}

std::string findings_text(const Record& record) {
  return some_of(record.findings.size(), most_failures, [&](size_t i) {
    const Finding& finding = record.findings[i];
    return fmt::format("\n**{}**: {}\n\n{}{}", name_of(finding.kind), plain(finding.message),
                       markdown_bullets(finding_lines(finding, is_shrunk(record)), 10),
                       finding.locations.empty() ? "" : excerpt(record, finding.locations[0]));
  });
}

std::string markdown_steps(const Record& record) {
  // In a long table, those that need a look come first.
  std::vector<std::pair<int, size_t>> order;
  for (size_t number = 0; number < record.steps.size(); ++number) {
    const Standing standing = standing_of(record, number);
    const int rank = standing != Standing::pass && standing != Standing::not_run ? 0
                     : is_fallback(record, record.steps[number])                 ? 1
                                                                                 : 2;
    order.emplace_back(record.steps.size() > most_rows ? rank : 0, number);
  }
  std::ranges::sort(order);
  std::vector<Lines> rows = {
      {"step", "result", "operators", "rule", "bound used", "proved", "verdict"}};
  for (const auto& [rank, number] : order) {
    const StepRecord& step = record.steps[number];
    rows.push_back(
        {std::to_string(number), step.result, join(step.operators, " "),
         step.rule + (is_fallback(record, step) ? " (fallback)" : ""),
         step.bound_used ? share_text(*step.bound_used) : "",
         fmt::format("{} of {}",
                     std::ranges::count(step.obligations, Status::proved, &Obligation::status),
                     step.obligations.size()),
         std::string(name_of(standing_of(record, number)))});
  }
  return order.empty() ? "" : '\n' + markdown_table(rows);
}

std::string items_text(const GateRecord& gate) {
  std::vector<const GateItem*> open;
  for (const Verdict verdict :
       {Verdict::fail, Verdict::error, Verdict::inconclusive, Verdict::unsupported}) {
    for (const GateItem& item : gate.items) {
      if (item.verdict == verdict) open.push_back(&item);
    }
  }
  const auto item_text = [&](size_t i) {
    return fmt::format("\n**{}**: {}\n\n{}", name_of(open[i]->verdict), plain(item_name(*open[i])),
                       markdown_bullets(item_lines(*open[i]), 6));
  };
  return some_of(open.size(), most_failures, item_text) +
         section("Lost since the baseline", markdown_bullets(gate.lost)) +
         (gate.items.empty() ? "" : '\n' + markdown_table(GateTally(gate).table())) +
         "\nPolicy: " + plain(gate.policy) + '\n';
}

}  // namespace

std::string to_markdown(const Record& record) {
  std::string text = fmt::format("### {} {}: {}\n\n",
                                 record.verdict == Verdict::pass   ? "\u2705"
                                 : record.verdict == Verdict::fail ? "\u274c"
                                                                   : "\u26a0\ufe0f",
                                 name_of(record.verdict), plain(subject_of(record), 200));
  if (!record.seal.holds()) text += fmt::format("> **Warning:** {}.\n\n", seal_text(record.seal));
  text += plain(reason_of(record));
  if (!record.backend.empty() && !record.gate)
    text += fmt::format("; {}, {}", plain(backend_text(record.backend, record.target), 80),
                        execution_target_text(record.executed_on));
  text += '\n' +
          (record.gate ? items_text(*record.gate) : findings_text(record) + markdown_steps(record));
  const auto tally = obligation_tally(record);
  const auto count = [](const auto& each) {
    return fmt::format("{} {}", each.second, name_of(each.first));
  };
  if (!tally.empty()) text += "\nObligations: " + join(tally, ", ", count) + '\n';
  Lines unsupported;
  for (const Unsupported& each : record.unsupported) unsupported.push_back(unsupported_text(each));
  text += section("Unsupported", markdown_bullets(unsupported, most_failures)) +
          section("Covered", markdown_bullets(covered_lines(record))) +
          section("Not claimed", markdown_bullets(record.non_claims));
  if (record.seal.holds())
    text +=
        fmt::format("\nassay {}; {}\n", plain(record.assay_version, 40), seal_text(record.seal));
  return text;
}

}  // namespace assay
