// The plot of errors against their bounds, and the heat map of wrong elements.
#include <algorithm>
#include <cmath>

#include "evidence/record/wrong_map.h"
#include "evidence/reports/figures.h"
#include "evidence/reports/summary.h"

namespace assay {
namespace {

/// Maps powers of ten to pixels.
struct Axis {
  int low = 0;
  int high = 0;
  double from = 0;
  double to = 0;

  [[nodiscard]] double at(double power) const {
    return from + (to - from) * (std::clamp<double>(power, low, high) - low) / (high - low);
  }
};

struct Point {
  double bound = 0;  ///< Both as powers of ten.
  double share = 0;
  size_t step = 0;
  ErrorSample sample;
};

std::string share_label(int power) {
  if (power > 3) return fmt::format("1e{}\u00d7", power);
  if (power > 0) return fmt::format("{:.0f}\u00d7", std::pow(10, power));
  return fmt::format("{:g}%", std::pow(10, power + 2));
}

}  // namespace

Markup error_figure(const Record& record) {
  std::vector<Point> points;
  for (size_t step = 0; step < record.steps.size(); ++step) {
    for (const ErrorSample& each : record.steps[step].errors) {
      if (each.error > 0 && each.bound > 0)
        points.push_back(
            {std::log10(each.bound), std::log10(each.error) - std::log10(each.bound), step, each});
    }
  }
  if (points.empty()) return {};
  const auto [left, right] = std::ranges::minmax(points, {}, &Point::bound);
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &Point::share);
  const Axis x{static_cast<int>(std::floor(left.bound - 0.1)),
               static_cast<int>(std::ceil(right.bound + 0.1)), 66, 440};
  const Axis y{std::clamp(static_cast<int>(std::floor(lowest.share)), -4, -1),
               std::max(static_cast<int>(std::ceil(highest.share)), 1), 232, 12};
  Markup svg = markup(R"(<rect class="beyond" x="{}" y="{}" width="{}" height="{:.1f}"/>)", x.from,
                      y.to, x.to - x.from, y.at(0) - y.to);
  for (int power = y.low; power <= y.high; ++power) {
    if (power % ((y.high - y.low) / 8 + 1) != 0) continue;
    svg.add(
        R"(<path class="{}" d="M{} {:.1f}H{}"/><text class="end dim" x="{}" y="{:.1f}">{}</text>)",
        power == 0 ? "limit" : "grid", x.from, y.at(power), x.to, x.from - 7, y.at(power) + 4,
        (power == y.low && lowest.share < power ? "\u2264" : "") + share_label(power));
  }
  for (int power = x.high; power >= x.low; power -= (x.high - x.low) / 6 + 1) {
    svg.add(
        R"(<path class="grid" d="M{0:.1f} {1}v5"/><text class="middle dim" x="{0:.1f}" y="{2}">1e{3}</text>)",
        x.at(power), y.from, y.from + 19, power);
  }
  // Hundreds of steps put thousands of points on the same few pixels.
  std::set<std::tuple<long, long, bool>> drawn;
  for (const Point& point : points) {
    const double across = x.at(point.bound);
    const double down = y.at(point.share);
    if (!drawn.emplace(std::lround(across / 4), std::lround(down / 4), point.share > 0).second)
      continue;
    svg.add(
        R"(<circle class="dot {}" cx="{:.1f}" cy="{:.1f}" r="3.2"><title>step {} ({}): error {:.3g}, bound {:.3g}</title></circle>)",
        point.share > 0 ? "over" : "under", across, down, point.step,
        well_formed(record.steps[point.step].result, 40), point.sample.error, point.sample.bound);
  }
  return markup(
      R"(<svg class="plot" role="img" aria-label="Error against bound" viewBox="0 0 464 276">{})"
      R"(<text class="ink fail" x="{}" y="{:.1f}">outside the bound</text>)"
      R"(<text class="middle dim" x="{}" y="271">the element's bound</text></svg>)",
      svg, x.from + 6, y.at(0) - 6, (x.from + x.to) / 2);
}

Markup wrong_figure(const WrongMap& map) {
  const auto [rows, columns] = extent_of(map);
  const auto across = static_cast<double>(map.counts[0].size());
  const auto down = static_cast<double>(map.counts.size());
  const double cell_width = std::min(28.0, 384 / across);
  const double cell_height = std::min({28.0, std::max(cell_width, 48 / down), 240 / down});
  // The last cell of a row or a column may stand for fewer elements than the others.
  const auto extent = [](size_t cell, int64_t size, int64_t all) {
    return std::clamp(
        static_cast<double>(all) - static_cast<double>(cell) * static_cast<double>(size), 1.0,
        static_cast<double>(size));
  };
  Markup cells;
  double wrong = 0;
  for (size_t row = 0; row < map.counts.size(); ++row) {
    for (size_t column = 0; column < map.counts[row].size(); ++column) {
      const auto count = static_cast<double>(map.counts[row][column]);
      if (count == 0) continue;
      wrong += count;
      const double share =
          count / extent(row, map.cell_rows, rows) / extent(column, map.cell_columns, columns);
      cells.add(R"(<rect x="{}" y="{}" width=".9" height=".9" opacity="{:.2f}"/>)", column, row,
                0.3 + 0.7 * std::min(share, 1.0));
    }
  }
  const double width = cell_width * across;
  const double height = cell_height * down;
  Markup svg = markup(
      R"svg(<rect class="ground" width="{:.1f}" height="{:.1f}"/><g class="wrong" transform="scale({:.4f} {:.4f})">{}</g>)svg"
      R"(<text class="dim" y="-6">0</text><text class="end dim" x="-6" y="10">0</text>)",
      width, height, cell_width, cell_height, cells);
  if (columns > 1)
    svg.add(R"(<text class="end dim" x="{:.1f}" y="-6">{}</text>)", width, columns - 1);
  if (rows > 1) svg.add(R"(<text class="end dim" x="-6" y="{:.1f}">{}</text>)", height, rows - 1);
  Markup caption = markup(
      "{:.0f} of {:.0f} elements of <code>{}</code> are wrong{}{}. The last axis runs across.",
      wrong, static_cast<double>(rows) * static_cast<double>(columns), map.value,
      map.dims.empty() ? "" : " in the first failing case, ", dims_text(map.dims));
  if (map.cell_rows > 1 || map.cell_columns > 1)
    caption.add(" A cell is {} \u00d7 {} elements, and stronger where more are wrong.",
                map.cell_rows, map.cell_columns);
  return markup(
      R"(<figure><svg class="plot heat" role="img" aria-label="Heat map of the wrong elements" viewBox="-56 -20 446 {:.0f}">{}</svg><figcaption>{}</figcaption></figure>)",
      height + 24, svg, caption);
}

}  // namespace assay
