// A record as one page, with the verdict first and the reasons to doubt it next.
// It has no script and loads nothing, and its policy forbids both.
#include "evidence/reports/figures.h"
#include "evidence/reports/html_parts.h"
#include "evidence/reports/report.h"
#include "evidence/reports/summary.h"
#include "support/text.h"

namespace assay::html {
namespace {

constexpr std::string_view style =
#include "evidence/reports/style.inc"
    ;

constexpr size_t most_drawn_steps = 16;
constexpr size_t most_open_failures = 8;

Markup code(std::string_view text) { return markup("<code>{}</code>", text); }

/// As "1,234,567".
std::string grouped(uint64_t number) {
  return number < 1000 ? std::to_string(number)
                       : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

/// The steps that have a bound, from the one that used most of it.
std::vector<std::pair<double, size_t>> by_bound_used(const Record& record) {
  std::vector<std::pair<double, size_t>> steps;
  for (size_t number = 0; number < record.steps.size(); ++number) {
    if (const auto& used = record.steps[number].bound_used) steps.emplace_back(*used, number);
  }
  std::ranges::stable_sort(steps, std::greater(), &std::pair<double, size_t>::first);
  return steps;
}

Markup tiles(const Record& record) {
  // The search of a kernel stops at its first finding, so its counts say nothing.
  if (record.kernel && !record.findings.empty()) return {};
  Markup html;
  const auto add = [&](const std::string& figure, std::string_view label) {
    html.add("<div><b>{}</b>{}</div>", figure, label);
  };
  if (record.gate) {
    const GateTally tally(*record.gate);
    add(fmt::format("{} / {}", tally.all.passed, tally.all.total), "items passed");
    add(grouped(tally.reused), "reused");
    uint64_t cases = 0;
    for (const GateItem& item : record.gate->items) cases += item.cases;
    add(grouped(cases), "cases");
  } else if (record.cases > 0) {
    add(grouped(record.cases), record.cases == 1 ? "case" : "cases");
    if (elements_checked(record) > 0) add(grouped(elements_checked(record)), "elements compared");
  }
  if (const auto used = by_bound_used(record);
      !used.empty() && (record.findings.empty() || used[0].first > 1))
    add(share_text(used[0].first),
        used[0].first < 10 ? "of the bound, at worst" : "the bound, at worst");
  auto statuses = obligation_tally(record);
  size_t obligations = 0;
  for (const auto& [status, count] : statuses) obligations += count;
  const Status best = statuses[Status::proved] == 0 && statuses[Status::tested] > 0
                          ? Status::tested
                          : Status::proved;
  if (obligations > 0)
    add(grouped(statuses[best]) + " / " + grouped(obligations),
        "obligations " + std::string(name_of(best)));
  if (!record.steps.empty() && !record.kernel) {
    const auto fallbacks = std::ranges::count_if(
        record.steps, [&](const auto& step) { return is_fallback(record, step); });
    add(counted(record.steps.size(), "step"),
        fallbacks == 0 ? "no fallback" : counted(fallbacks, "fallback"));
  }
  if (record.median_seconds) add(duration_text(*record.median_seconds), "median of warm runs");
  return html.empty() ? html : markup(R"(<div class="tiles">{}</div>)", html);
}

Markup banner(const Record& record) {
  std::vector<std::string> facts;
  if (record.gate) {
    facts.push_back("policy: " + record.gate->policy);
  } else if (!record.backend.empty()) {
    facts = {"assay " + record.command, backend_text(record.backend, record.target),
             execution_target_text(record.executed_on)};
  }
  if (record.seal.holds()) facts.push_back(seal_text(record.seal));
  const bool has_finding = !record.gate && !record.findings.empty();
  const std::string reason = has_finding ? fmt::format("{}: {}", name_of(record.findings[0].kind),
                                                       well_formed(record.findings[0].message, 200))
                                         : reason_of(record);
  Markup html;
  if (!record.seal.holds())
    html.add(R"(<p class="alarm" role="alert">Warning: {}.</p>)", seal_text(record.seal));
  return html.add(
      R"(<header class="{}"><h1><span id="verdict">{}</span> {}</h1><p class="{}">{}</p><p class="note">{}</p></header>{})",
      tone_of(record.verdict), name_of(record.verdict), subject_of(record),
      record.verdict == Verdict::error && !record.gate ? "message" : "reason", reason,
      join(facts, " \u00b7 "), tiles(record));
}

/// `html` is what is said of the finding in words.
Markup with_pictures(Markup html, const Record& record, const Finding& finding) {
  if (const auto& wrong = finding.element) {
    const std::string indices =
        join(wrong->indices, ", ", [](int64_t index) { return std::to_string(index); });
    html += table({"element", "got", "expected", "least admitted", "greatest admitted"},
                  {{code(wrong->output + '[' + indices + ']'), badge("fail", wrong->got),
                    code(wrong->expected), code(wrong->least), code(wrong->greatest)}});
  }
  if (finding.wrong_map)
    html = markup(R"(<div class="pair"><div>{}</div>{}</div>)", html,
                  wrong_figure(*finding.wrong_map));
  return html += excerpts(record, finding);
}

/// The first few in full, and the rest a click away.
Markup cards(const std::vector<Markup>& all) {
  Markup first;
  Markup rest;
  for (size_t i = 0; i < all.size(); ++i)
    (i < most_open_failures ? first : rest).add("<article>{}</article>\n", all[i]);
  return rest.empty()
             ? first
             : first += folded(fmt::format("{} more", all.size() - most_open_failures), rest);
}

Markup failures(const Record& record) {
  std::vector<Markup> all;
  if (!record.gate) {
    for (const Finding& finding : record.findings) {
      all.push_back(markup(
          R"(<p class="message">{}{}</p>{})", badge("fail", name_of(finding.kind)), finding.message,
          with_pictures(bullets(finding_lines(finding, is_shrunk(record))), record, finding)));
    }
    return cards(all);
  }
  for (const Verdict verdict : {Verdict::fail, Verdict::error, Verdict::inconclusive}) {
    for (const GateItem& item : record.gate->items) {
      if (item.verdict != verdict) continue;
      Markup body = bullets(item_lines(item));
      for (const Finding& finding : item.findings) body = with_pictures(body, record, finding);
      all.push_back(markup(R"(<p class="message">{}{} <b>{}</b></p>{})", badge(verdict), item.kind,
                           item_name(item), body));
    }
  }
  return cards(all);
}

Markup unsupported(const Record& record) {
  std::map<std::string, std::vector<std::string>> places;
  for (const Unsupported& each : record.unsupported) {
    std::vector<std::string>& lines = places[unsupported_text(each)];
    if (each.line > 0) lines.push_back(fmt::format("line {}", each.line));
  }
  for (const GateItem& item : record.gate ? record.gate->items : std::vector<GateItem>{}) {
    if (item.verdict == Verdict::unsupported)
      places[backend_text(item.backend, item.target) + ": " + item.message].push_back(item.id);
  }
  std::vector<std::string> lines;
  lines.reserve(places.size());
  for (const auto& [text, where] : places)
    lines.push_back(where.empty() ? text
                                  : fmt::format("{} ({})", text, well_formed(join(where), 100)));
  return lines.size() > most_open_failures ? folded(counted(lines.size(), "cause"), bullets(lines))
                                           : bullets(lines);
}

Markup steps_table(const Record& record) {
  std::vector<Cells> rows;
  for (size_t number = 0; number < record.steps.size(); ++number) {
    const StepRecord& step = record.steps[number];
    const auto cost = [](const auto& each) {
      return each.first + ' ' + duration_text(each.second);
    };
    rows.push_back({markup(R"(<span id="step-{0}">{0}</span>)", number), code(step.result),
                    Markup(join(step.operators, " ")), code(step.rule),
                    Markup(join(step.costs, ", ", cost)), Markup(join(step.rewrites)),
                    Markup(step.bound_used ? share_text(*step.bound_used) : ""),
                    badge(assay::tone_of(record, number), name_of(standing_of(record, number)))});
  }
  return table({"step", "result", "operators", "rule", "candidates and their costs", "rewrites",
                "bound used", "verdict"},
               rows);
}

Markup graph(const Record& record) {
  const size_t count = record.steps.size();
  if (count == 0) return {};
  Markup html;
  if (count > most_drawn_steps) {
    Markup squares;
    for (size_t number = 0; number < count; ++number) {
      squares.add(R"(<a class="{0}" href="#step-{1}" title="step {1}: {2}, {3}"></a>)",
                  assay::tone_of(record, number), number, record.steps[number].result,
                  name_of(standing_of(record, number)));
    }
    html.add(
        R"(<p class="note">A square for each step: {}{}{}{}{}</p><nav class="squares">{}</nav>)",
        badge("pass", "pass"), badge("fallback", "fallback"), badge("fail", "fail"),
        badge("open", "undecided"), badge("idle", "not run"), squares);
  }
  html += graph_figure(record, count > most_drawn_steps);
  html.add(R"(<p class="note">{} Inputs come from the right.</p>)",
           record.kernel ? "A box is an output of the kernel, with the operators behind it."
                         : "A box is one step, with the operators that it fuses.");
  if (count > most_drawn_steps)
    html += folded(fmt::format("The drawing of all {} steps", count), graph_figure(record, false));
  return html += folded("Each step, and the choices behind it", steps_table(record));
}

Markup errors(const Record& record) {
  constexpr size_t most_bars = 10;
  auto steps = by_bound_used(record);
  if (steps.empty()) return {};
  if (steps[0].first == 0)
    return record.findings.empty() ? markup("<p>No element that was compared had any error.</p>")
                                   : Markup();
  const std::string which = steps.size() > most_bars
                                ? fmt::format("the {} worst of {} steps", most_bars, steps.size())
                                : "each step";
  steps.resize(std::min(steps.size(), most_bars));
  Markup bars;
  for (const auto& [used, number] : steps) {
    bars.add(
        R"(<code>{} {}</code><span class="bar"><span class="{}" style="width:{:.1f}%"></span></span><span>{}</span>)",
        number, well_formed(record.steps[number].result, 16), used > 1 ? "over" : "under",
        100 * std::clamp(used, 0.0, 1.0), share_text(used));
  }
  Markup plot = error_figure(record);
  if (!plot.empty())
    plot = markup(
        "<figure>{}<figcaption>Error as a share of its bound. A dot is a step's worst element "
        "among those with bounds of that size.</figcaption></figure>",
        plot);
  return markup(
      R"(<div class="pair">{}<figure><div class="bars">{}</div><figcaption>The largest error of {}, as a share of its bound.</figcaption></figure></div>)",
      plot, bars, which);
}

Markup gate_items(const GateRecord& gate) {
  GateTally tally(gate);
  std::vector<Cells> rows;
  for (auto& [backend, cells] : tally.rows) {
    rows.push_back({Markup(backend)});
    for (const std::string& kind : tally.kinds) {
      const GateTally::Cell& cell = cells[kind];
      rows.back().push_back(cell.total == 0
                                ? Markup()
                                : badge(cell.passed == cell.total ? "pass" : "fail", cell.text()));
    }
  }
  Markup html = table(tally.table()[0], rows);
  rows.clear();
  for (const GateItem& item : gate.items) {
    rows.push_back({badge(item.verdict), Markup(item.kind), code(item_name(item)),
                    Markup(name_of(item.executed_on)), Markup(grouped(item.cases)),
                    Markup(join(dim_ranges(item.least_dims, item.greatest_dims))),
                    Markup(item.reused ? "reused" : duration_text(item.seconds)),
                    code(item.evidence.substr(0, 12))});
  }
  return html +=
         folded("All " + counted(rows.size(), "item"),
                table({"verdict", "kind", "item", "ran on", "cases", "sizes", "time", "evidence"},
                      rows));
}

Markup provenance(const Record& record) {
  std::vector<Cells> rows;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (!value.empty())
      rows.push_back({Markup(name), markup(R"(<code class="long">{}</code>)", value)});
  };
  if (!record.graph.empty()) {
    std::vector<std::string> contract = record.contract.permission_names();
    contract.emplace(contract.begin(), record.contract.name());
    add("contract", join(contract));
    add("seed", std::to_string(record.seed));
  }
  add("sizes tried", join(dim_ranges(record.least_dims, record.greatest_dims)));
  add("toolchain", record.toolchain);
  if (record.execution) add("device", record.execution->device);
  if (record.kernel) {
    add("flags", join(record.kernel->flags, " "));
    for (const auto& [name, cases] : record.kernel->sanitizers) add(name, counted(cases, "case"));
    for (const PartialCase& each : record.kernel->partial_cases)
      add("partial case", dims_text(each.dims) + ": " + each.extent);
  }
  add("graph hash", record.graph_hash);
  add("plan hash", plan_hash(record));
  for (const SourceRecord& source : record.sources)
    add(source.role, source.path + ' ' + source.hash);
  add("assay " + record.assay_version, record.assay_source_hash);
  add("seal", record.seal.hash);
  add("signed by", record.seal.signer);
  Markup html = table({}, rows);
  return html.add(
      R"(<p class="note">This page is a view of a record, and proves nothing itself. <code>assay verify</code> checks the record.</p>)");
}

}  // namespace
}  // namespace assay::html

namespace assay {

std::string to_html(const Record& record) {
  Markup body = html::banner(record);
  const auto add = [&](const char* id, const char* title, const Markup& content) {
    if (!content.empty())
      body.add("\n<section id=\"{}\"><h2>{}</h2>{}</section>", id, title, content);
  };
  add("findings", "What is wrong", html::failures(record));
  if (record.gate) add("lost", "Support lost since the baseline", html::bullets(record.gate->lost));
  add("unsupported", "Unsupported", html::unsupported(record));
  add("covered", "Covered", html::bullets(covered_lines(record)));
  add("non-claims", "Not claimed", html::bullets(record.non_claims));
  if (record.gate) add("items", "Items", html::gate_items(*record.gate));
  add("graph", "Graph", html::graph(record));
  add("obligations", "Obligations", html::obligation_matrix(record));
  add("errors", "Error against bound", html::errors(record));
  add("source", "Source", html::listings(record));
  add("support", "Support matrix", html::support_matrix(record));
  add("provenance", "Provenance", html::provenance(record));
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}: {}</title>
<style>{}</style></head>
<body><main>{}</main></body></html>
)",
                     name_of(record.verdict), Markup(subject_of(record)).source(), html::style,
                     body.source());
}

}  // namespace assay
