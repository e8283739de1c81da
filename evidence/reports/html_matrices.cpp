// The HTML report's two matrices: rules by obligations, and backends by what they support.
#include "evidence/reports/html_parts.h"
#include "evidence/reports/summary.h"
#include "support/text.h"

namespace assay::html {
namespace {

constexpr size_t most_open_rows = 32;

/// Rows and columns keep the order in which they first appear.
class Matrix {
 public:
  Markup& at(const std::string& row, const std::string& column) {
    if (!cells_.contains(row)) rows_.push_back(row);
    if (!contains(columns_, column)) columns_.push_back(column);
    return cells_[row][column];
  }

  [[nodiscard]] Markup html(const std::string& corner) {
    std::vector<std::string> headings = columns_;
    headings.insert(headings.begin(), corner);
    std::vector<Cells> rows;
    for (const std::string& row : rows_) {
      rows.push_back({markup("<code>{}</code>", row)});
      for (const std::string& column : columns_) rows.back().push_back(cells_[row][column]);
    }
    const Markup whole = table(headings, rows);
    return rows.size() > most_open_rows
               ? folded(fmt::format("All {} rows, by {}", rows.size(), corner), whole)
               : whole;
  }

 private:
  std::vector<std::string> rows_;
  std::vector<std::string> columns_;
  std::map<std::string, std::map<std::string, Markup>> cells_;
};

Markup status_badge(Status status, const std::string& text) {
  constexpr std::array tones = {"pass", "pass", "tested", "open", "open", "idle", "fail"};
  static_assert(tones.size() == status_names.size());
  return badge(tones[static_cast<size_t>(status)], text);
}

std::string spaced(std::string_view name) {
  std::string text(name);
  std::ranges::replace(text, '_', ' ');
  return text;
}

Markup declared_support(const Record& record) {
  Matrix matrix;
  std::set<std::string> types;
  for (const SupportRecord& backend : record.support) {
    for (const auto& [pattern, covered] : backend.patterns)
      types.insert(covered.begin(), covered.end());
  }
  std::vector<std::string> absent;
  for (const SupportRecord& backend : record.support) {
    const std::string name = backend_text(backend.backend, backend.target);
    if (!backend.unavailable.empty())
      absent.push_back(name + " is unavailable here: " + backend.unavailable);
    for (const auto& [pattern, covered] : backend.patterns) {
      matrix.at(pattern, name) =
          covered.empty()
              ? badge("idle", "none")
              : Markup(covered.size() == types.size() ? "all types" : join(covered, " "));
    }
  }
  return matrix.html("kind of step") += bullets(absent);
}

/// Where each of the graph's operators went.
Markup used_support(const Record& record) {
  Matrix matrix;
  const std::string asked = backend_text(record.backend, record.target);
  std::map<std::pair<std::string, std::string>, size_t> steps;
  std::map<std::string, std::set<std::string>> refusals;
  for (const StepRecord& step : record.steps) {
    for (const std::string& name : step.operators) {
      if (!step.backend.empty()) ++steps[{name, step.backend}];
      if (step.backend != record.backend) refusals[name].insert(step.backend);
    }
  }
  for (const auto& [name, takers] : refusals) matrix.at(name, asked) = badge("open", "unsupported");
  for (const auto& [where, count] : steps) {
    const bool fell_back = where.second != record.backend;
    matrix.at(where.first, fell_back ? where.second : asked)
        .add(" {}", badge(fell_back ? "fallback" : "tested", counted(count, "step")));
  }
  return matrix.html("operator");
}

/// A built-in item's id is TARGET/NAME/TYPE. This gives the last two, or else the whole id.
std::pair<std::string, std::string> name_and_type(const GateItem& item) {
  const size_t name = item.target.size() + 1;
  const size_t type = item.id.rfind('/') + 1;
  if (!item.id.starts_with(item.target + '/') || type <= name) return {item.id, ""};
  return {item.id.substr(name, type - name - 1), item.id.substr(type)};
}

Markup gate_support(const GateRecord& gate) {
  Matrix matrix;
  std::map<std::string, std::set<std::string>> supported;
  for (const GateItem& item : gate.items) {
    const std::string where = backend_text(item.backend, item.target);
    const auto [name, type] = name_and_type(item);
    if (!type.empty()) {
      matrix.at(name, where)
          .add("{} ", badge(tone_of(item.verdict),
                            item.verdict == Verdict::pass
                                ? type
                                : type + ": " + std::string(name_of(item.verdict))));
    } else if (item.kind == "rule" || item.kind == "lowering") {
      matrix.at(name, where)
          .add("{} {}", badge(item.verdict), join(dim_ranges(item.least_dims, item.greatest_dims)));
    }
    if (item.verdict == Verdict::pass && !item.supports.empty())
      supported[where].insert(item.supports.begin(), item.supports.end());
  }
  Markup html = matrix.html("rule");
  for (const auto& [where, lines] : supported)
    html +=
        folded(fmt::format("{}: {} shown to be supported", where, counted(lines.size(), "thing")),
               markup(R"(<div class="columns">{}</div>)", bullets({lines.begin(), lines.end()})));
  return html;
}

}  // namespace

Markup obligation_matrix(const Record& record) {
  std::map<Claim, std::map<std::string, Status>> weakest;
  std::set<std::string> notes;
  std::set<std::string> theorems;
  const auto add = [&](const std::string& rule, const std::vector<Obligation>& obligations) {
    for (const Obligation& each : obligations) {
      Status& status = weakest[each.claim].try_emplace(rule, each.status).first->second;
      if (is_weaker(each.status, status)) status = each.status;
      if (!each.detail.empty()) notes.insert(rule + ": " + obligation_text(each));
      theorems.insert(each.theorems.begin(), each.theorems.end());
    }
  };
  for (const StepRecord& step : record.steps) add(step.rule, step.obligations);
  if (record.gate) {
    for (const GateItem& item : record.gate->items) {
      const bool has_a_row = item.kind == "rule" || item.kind == "lowering";
      add(has_a_row ? name_and_type(item).first : "each " + item.kind, item.obligations);
    }
  }
  if (weakest.empty()) return {};
  Matrix matrix;
  for (const auto& [claim, rules] : weakest) {
    for (const auto& [rule, status] : rules)
      matrix.at(rule, spaced(name_of(claim))) = status_badge(status, spaced(name_of(status)));
  }
  Markup tally;
  for (const auto& [status, count] : obligation_tally(record))
    tally += status_badge(status, fmt::format("{} {}", count, spaced(name_of(status))));
  Markup html = markup("<p>{}</p>{}", tally, matrix.html("rule"));
  html.add(
      R"(<p class="note">A cell has the weakest status among a rule's uses. <b>Proved</b> holds for all sizes; <b>tested</b> held on the cases that ran.</p>)");
  html += folded(counted(notes.size(), "detail"), bullets({notes.begin(), notes.end()}));
  return html += folded(counted(theorems.size(), "theorem") + " cited",
                        bullets({theorems.begin(), theorems.end()}));
}

Markup support_matrix(const Record& record) {
  if (record.gate) return gate_support(*record.gate);
  if (record.kernel) {
    return table({"kernel", "on", "graph", "sizes tried", "verdict"},
                 {{markup("<code>{}</code>", record.kernel->file),
                   Markup(backend_text(record.backend, record.target)),
                   markup("<code>{}</code>", record.graph),
                   Markup(join(dim_ranges(record.least_dims, record.greatest_dims))),
                   badge(record.verdict)}});
  }
  if (record.steps.empty()) return declared_support(record);
  return markup(
      R"(<div class="pair"><figure>{}<figcaption>Where this graph's operators went.</figcaption></figure>)"
      "<figure>{}<figcaption>What the backends declare.</figcaption></figure></div>",
      used_support(record), declared_support(record));
}

}  // namespace assay::html
