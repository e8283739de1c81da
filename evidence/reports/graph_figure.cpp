// Draws a plan from top to bottom, a step to a row. Inputs come in from the right, and a value
// that skips rows runs down a lane on the left, so no line crosses a box at any size.
#include "evidence/reports/figures.h"
#include "evidence/reports/summary.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr double letter_width = 7.25;
constexpr double box_width = 470;
constexpr double box_height = 54;
constexpr double row_height = 74;
constexpr double inputs_width = 250;

/// The steps from `first` up to `end`.
struct Row {
  size_t first = 0;
  size_t end = 0;
  std::vector<std::string> inputs;
  std::set<size_t> readers;  ///< Later rows.
};

std::vector<bool> steps_to_show(const Record& record) {
  constexpr size_t most_of_a_tone = 3;
  const size_t count = record.steps.size();
  std::vector<bool> shown(count);
  std::map<std::string_view, size_t> seen;
  for (size_t step = 0; step < count; ++step) {
    const std::string_view tone = tone_of(record, step);
    if (step < 4 || step + 1 == count) shown[step] = true;
    if (tone == "pass" || tone == "idle" || ++seen[tone] > most_of_a_tone) continue;
    for (size_t near = step - std::min<size_t>(step, 1); near < std::min(step + 2, count); ++near)
      shown[near] = true;
  }
  return shown;
}

std::vector<Row> rows_of(const Record& record, bool folded) {
  const std::vector<bool> shown =
      folded ? steps_to_show(record) : std::vector(record.steps.size(), true);
  const std::map<std::string, std::string> types(record.inputs.begin(), record.inputs.end());
  std::map<std::string, size_t> makers;
  std::vector<Row> rows;
  for (size_t number = 0; number < record.steps.size(); ++number) {
    if (number == 0 || shown[number] || shown[number - 1]) rows.push_back({number});
    Row& row = rows.back();
    row.end = number + 1;
    for (const std::string& name : record.steps[number].reads) {
      const auto maker = makers.find(name);
      if (maker == makers.end() || record.kernel) {
        row.inputs.push_back(types.contains(name) ? name + ": " + types.at(name) : name);
      } else if (maker->second + 1 < rows.size()) {
        rows[maker->second].readers.insert(rows.size() - 1);
      }
    }
    makers[record.steps[number].result] = rows.size() - 1;
  }
  return rows;
}

/// The lane of each row that a row other than the next reads. The shortest spans lie innermost.
std::map<size_t, size_t> lanes_of(const std::vector<Row>& rows) {
  constexpr size_t most_lanes = 40;
  std::set<std::pair<size_t, size_t>> spans;
  for (size_t at = 0; at < rows.size(); ++at) {
    const std::set<size_t>& readers = rows[at].readers;
    if (!readers.empty() && *readers.rbegin() > at + 1) spans.emplace(*readers.rbegin() - at, at);
  }
  std::vector<std::map<size_t, size_t>> taken(most_lanes);
  std::map<size_t, size_t> lanes;
  for (const auto& [length, start] : spans) {
    size_t lane = 0;
    for (; lane + 1 < most_lanes; ++lane) {
      const auto next = taken[lane].lower_bound(start + length);
      if (next == taken[lane].begin() || std::prev(next)->second <= start) break;
    }
    taken[lane][start] = start + length;
    lanes[start] = lane;
  }
  return lanes;
}

Markup operator_chips(const StepRecord& step, double room) {
  const std::vector<std::string> names =
      step.operators.empty() ? std::vector<std::string>{"copy"} : step.operators;
  Markup svg;
  double left = 12;
  for (size_t i = 0; i < names.size(); ++i) {
    std::string name = well_formed(names[i], 18);
    const auto width = [&] { return static_cast<double>(name.size()) * letter_width + 12; };
    const bool fits = left + width() + (i + 1 < names.size() ? 40 : 0) <= room;
    if (!fits) name = fmt::format("+{}", names.size() - i);
    svg.add(
        R"(<rect class="chip" x="{:.0f}" y="29" width="{:.0f}" height="18" rx="9"/><text x="{:.0f}" y="42">{}</text>)",
        left, width(), left + 6, name);
    left += width() + 4;
    if (!fits) break;
  }
  return svg;
}

Markup step_box(const Record& record, size_t number, const Row& row) {
  const StepRecord& step = record.steps[number];
  const std::string standing(name_of(standing_of(record, number)));
  const std::string rule = well_formed(step.rule.empty() ? "no rule" : step.rule, 26);
  const std::string name = well_formed(step.result, 20);
  Markup svg = markup(
      R"(<title>step {0}: {1} = {2} of {3}; {4}, line {5}</title><rect class="box {6}" width="{7}" height="{8}" rx="8"/>)"
      R"(<text x="12" y="20"><tspan class="dim">{0}</tspan> <tspan class="strong">{9}</tspan> <tspan class="dim">{10}</tspan></text>)"
      R"(<text class="end strong ink {6}" x="{11}" y="20">{12}</text><text class="end dim" x="{11}" y="42">{13}</text>)",
      number, step.result, join(step.operators), join(step.reads), step.rule, step.line,
      tone_of(record, number), box_width, box_height, name,
      well_formed(step.type, 36 - std::min<size_t>(name.size(), 20)), box_width - 12,
      is_fallback(record, step) ? "fallback, " + standing : standing, rule);
  svg += operator_chips(step, box_width - 24 - static_cast<double>(rule.size()) * letter_width);
  const size_t lines = std::min<size_t>(row.inputs.size(), 4);
  for (size_t i = 0; i < lines; ++i) {
    const bool rest = i == 3 && row.inputs.size() > lines;
    svg.add(
        R"(<text class="dim" x="{}" y="{}">{}</text>)", box_width + 30,
        box_height / 2 + 11 + 14 * static_cast<double>(i) - 7 * static_cast<double>(lines),
        rest ? fmt::format("and {} more", row.inputs.size() - i) : well_formed(row.inputs[i], 30));
  }
  if (lines > 0)
    svg.add(R"(<path class="edge" d="M{} {}h-22m5 -4l-5 4l5 4"/>)", box_width + 24, box_height / 2);
  return svg;
}

Markup folded_box(const Record& record, const Row& row) {
  std::map<std::string, size_t> counts;
  for (size_t number = row.first; number < row.end; ++number) {
    ++counts[std::string(name_of(standing_of(record, number)))];
    if (is_fallback(record, record.steps[number])) ++counts["fall back"];
  }
  return markup(
      R"(<rect class="box folded" width="{}" height="{}" rx="8"/><text class="strong" x="12" y="22">steps {} to {}</text>)"
      R"(<text class="dim" x="12" y="41">{}</text>)",
      box_width, box_height, row.first, row.end - 1, join(counts, ", ", [](const auto& each) {
        return fmt::format("{} {}", each.second, each.first);
      }));
}

}  // namespace

std::string_view tone_of(const Record& record, size_t step) {
  const Standing standing = standing_of(record, step);
  if (standing == Standing::fail) return "fail";
  if (standing == Standing::inconclusive || standing == Standing::unsupported) return "open";
  if (is_fallback(record, record.steps[step])) return "fallback";
  return standing == Standing::pass ? "pass" : "idle";
}

Markup graph_figure(const Record& record, bool folded) {
  const std::vector<Row> rows = rows_of(record, folded);
  if (rows.empty()) return {};
  const std::map<size_t, size_t> lanes = lanes_of(rows);
  double count = 0;
  for (const auto& [row, lane] : lanes) count = std::max(count, static_cast<double>(lane + 1));
  const double spacing = std::min(12.0, 120 / std::max(count, 1.0));
  const auto top = [](size_t row) { return 6 + static_cast<double>(row) * row_height; };
  Markup svg;
  for (size_t at = 0; at < rows.size(); ++at) {
    const Row& row = rows[at];
    for (const size_t reader : row.readers) {
      if (reader == at + 1) {
        svg.add(R"(<path class="edge" d="M40 {}v{}m-4 -5l4 5l4 -5"/>)", top(at) + box_height,
                row_height - box_height - 2);
        continue;
      }
      svg.add(R"(<path class="edge" d="M0 {}H{:.1f}q-6 0 -6 6V{}q0 6 6 6H-2m-5 -4l5 4l-5 4"/>)",
              top(at) + 38, -10 - spacing * static_cast<double>(lanes.at(at)), top(reader) + 10);
    }
    svg.add(R"svg(<g transform="translate(0 {})">{}</g>)svg", top(at),
            row.end - row.first > 1 ? folded_box(record, row) : step_box(record, row.first, row));
  }
  const double left = count > 0 ? 8 + spacing * count : 2;
  return markup(
      R"(<div class="wide"><svg class="graph" role="img" aria-label="The graph's steps" viewBox="{0:.0f} 0 {1:.0f} {2:.0f}" width="{1:.0f}" height="{2:.0f}">{3}</svg></div>)",
      -left, left + box_width + inputs_width, top(rows.size()) - 14, svg);
}

}  // namespace assay
