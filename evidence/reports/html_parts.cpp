#include "evidence/reports/html_parts.h"

#include "evidence/record/sources.h"
#include "support/text.h"

namespace assay::html {
namespace {

/// A wrong value has no line of its own, so its finding points at the kernel's entry function.
bool is_entry(const Record& record, const Finding& finding, const Location& location) {
  const auto source = std::ranges::find(record.sources, location.path, &SourceRecord::path);
  return source != record.sources.end() && source->role == "kernel" &&
         (finding.message + join(finding.details)).find(location.path + ':') == std::string::npos;
}

/// What a page says of the lines of one file.
class Listing {
 public:
  Listing(const Record& record, const std::string& path) : lines_(lines_of(record, path)) {
    if (record.kernel && record.kernel->lines_never_run &&
        record.kernel->lines_never_run->contains(path)) {
      for (const int64_t line : record.kernel->lines_never_run->at(path))
        marks_[line] = {"unreached", "never ran"};
    }
    for (const Finding& finding : record.findings) {
      for (const Location& location : finding.locations) {
        if (location.path != path) continue;
        marks_[location.line] = is_entry(record, finding, location)
                                    ? Mark{"entry", "entry function"}
                                    : Mark{"offending", name_of(finding.kind)};
      }
    }
  }

  [[nodiscard]] int64_t size() const { return std::ssize(lines_); }
  [[nodiscard]] size_t marks() const { return marks_.size(); }

  /// Those lines of the range that exist.
  [[nodiscard]] Markup lines(int64_t first, int64_t last) const {
    Markup html;
    for (int64_t line = std::max<int64_t>(first, 1); line <= std::min(last, size()); ++line) {
      const auto mark = marks_.find(line);
      if (mark == marks_.end()) {
        html.add(R"(<span class="line"><i>{}</i>{}</span>)", line, lines_[line - 1]);
      } else {
        html.add(R"(<span class="line {}"><i>{}</i>{}<mark>{}</mark></span>)", mark->second.tone,
                 line, lines_[line - 1], mark->second.note);
      }
    }
    return html;
  }

 private:
  struct Mark {
    std::string_view tone;
    std::string_view note;
  };

  std::vector<std::string_view> lines_;
  std::map<int64_t, Mark> marks_;
};

}  // namespace

Markup table(const std::vector<std::string>& headings, const std::vector<Cells>& rows) {
  if (rows.empty()) return {};
  Markup head;
  for (const std::string& heading : headings) head.add("<th>{}</th>", heading);
  Markup body = headings.empty() ? Markup() : markup("<tr>{}</tr>\n", head);
  for (const Cells& row : rows) {
    body.add("<tr>");
    for (const Markup& cell : row) body.add("<td>{}</td>", cell);
    body.add("</tr>\n");
  }
  return markup(R"(<div class="wide"><table>{}</table></div>)", body);
}

Markup bullets(const std::vector<std::string>& lines) {
  Markup items;
  for (const std::string& line : lines) items.add("<li>{}</li>\n", line);
  return lines.empty() ? items : markup("<ul>{}</ul>", items);
}

Markup folded(const std::string& summary, const Markup& body) {
  return body.empty() ? body
                      : markup("<details><summary>{}</summary>{}</details>\n", summary, body);
}

Markup badge(std::string_view tone, std::string_view text) {
  return markup(R"(<span class="badge {}">{}</span>)", tone, text);
}

Markup badge(Verdict verdict) { return badge(tone_of(verdict), name_of(verdict)); }

std::string_view tone_of(Verdict verdict) {
  constexpr std::array tones = {"pass", "fail", "fail", "open", "open"};
  return tones[static_cast<size_t>(verdict)];
}

Markup excerpts(const Record& record, const Finding& finding) {
  constexpr int64_t around = 3;
  std::map<std::string, std::set<int64_t>> marked;
  for (const Location& each : finding.locations) {
    if (!is_entry(record, finding, each)) marked[each.path].insert(each.line);
  }
  Markup html;
  for (const auto& [path, lines] : marked) {
    const Listing listing(record, path);
    Markup shown;
    int64_t last = 0;
    for (const int64_t line : lines) {
      if (line > listing.size()) break;
      if (last > 0 && line - around > last + 1)
        shown.add(R"(<span class="line"><i>&#8942;</i></span>)");
      shown += listing.lines(std::max(last + 1, line - around), line + around);
      last = line + around;
    }
    if (!shown.empty())
      html.add(R"(<p class="file">{}</p><pre><code>{}</code></pre>)", path, shown);
  }
  return html;
}

Markup listings(const Record& record) {
  constexpr int64_t most_open_lines = 120;
  Markup html;
  for (const SourceRecord& source : record.sources) {
    if (source.text.empty()) continue;
    const Listing listing(record, source.path);
    html.add(
        "<details{}><summary><code>{}</code>: {}, "
        "{}{}</summary><pre><code>{}</code></pre></details>\n",
        listing.marks() > 0 && source.role != "graph" && listing.size() <= most_open_lines ? " open"
                                                                                           : "",
        source.path, source.role, counted(listing.size(), "line"),
        listing.marks() == 0 ? "" : fmt::format(", {} marked", listing.marks()),
        listing.lines(1, listing.size()));
  }
  return html;
}

}  // namespace assay::html
