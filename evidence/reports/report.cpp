#include "evidence/reports/report.h"

#include <filesystem>

#include "support/error.h"
#include "support/text.h"

namespace assay {

ReportFormat format_named(const std::string& name) {
  const std::vector<std::string> names = {"html", "markdown", "junit", "sarif"};
  if (name == "md") return ReportFormat::markdown;
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    fail("there is no report format '{}'; there are {}", printable(name), join(names));
  return static_cast<ReportFormat>(found - names.begin());
}

ReportFormat format_of_file(const std::string& path) {
  std::string name = std::filesystem::path(path).filename();
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name.ends_with(".html") || name.ends_with(".htm")) return ReportFormat::html;
  if (name.ends_with(".md") || name.ends_with(".markdown")) return ReportFormat::markdown;
  if (name.ends_with(".xml")) return ReportFormat::junit;
  if (name.ends_with(".sarif") || name.ends_with(".sarif.json")) return ReportFormat::sarif;
  fail("'{}': a report's name must end in .html, .md, .xml (JUnit) or .sarif",
       printable(path, 400));
}

std::string to_report(const Record& record, ReportFormat format) {
  constexpr std::array renderers = {to_html, to_markdown, to_junit, to_sarif};
  return renderers[static_cast<size_t>(format)](record);
}

}  // namespace assay
