#include "evidence/record/sources.h"

#include "evidence/record/locations.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr size_t most_text_bytes = 256 << 10;

bool is_data(const std::string& role) {
  return role == "input" || role == "weights" || role == "model" || role == "library";
}

/// A package's libraries may take gigabytes. Their start holds the linker's hash of the whole.
std::string installed_hash(const std::string& path) {
  constexpr size_t most_bytes = 1 << 20;
  const MappedFile file = map_file(path);
  if (file.bytes.size() <= most_bytes || !file.bytes.starts_with("\177ELF"))
    return content_hash(file.bytes);
  return digest({file.bytes.substr(0, most_bytes), std::to_string(file.bytes.size())});
}

}  // namespace

SourceRecord source_of(const std::string& role, const std::string& path, std::string_view bytes) {
  if (is_data(role) || bytes.find('\0') != std::string_view::npos)
    return {role, path, content_hash(bytes)};
  // A checkout that only changes the line endings changes no meaning.
  std::string text = with_plain_lines(bytes);
  SourceRecord source{role, path, content_hash(text)};
  if (role != "emitted" && role != "module" && text.size() <= most_text_bytes)
    source.text = std::move(text);
  return source;
}

SourceRecord source_of(const std::string& role, const std::string& path) {
  if (is_data(role)) return {role, path, file_hash(path)};
  if (role == "package" || role == "runtime") return {role, path, installed_hash(path)};
  return source_of(role, path, map_file(path).bytes);
}

bool is_current(const SourceRecord& source) {
  try {
    return source_of(source.role, source.path).hash == source.hash;
  } catch (const Error&) {
    return false;
  }
}

const SourceRecord* first_unknown(const std::vector<SourceRecord>& sources,
                                  const std::vector<SourceRecord>& known) {
  const auto identity = [](const SourceRecord& each) {
    const bool is_found_by_name = each.role != "graph" && each.role != "kernel";
    return each.hash + (is_found_by_name ? each.path.substr(each.path.rfind('/') + 1) : "");
  };
  std::multiset<std::string> left;
  for (const SourceRecord& each : known) left.insert(identity(each));
  const auto found = std::ranges::find_if(
      sources, [&](const SourceRecord& each) { return left.extract(identity(each)).empty(); });
  return found == sources.end() ? nullptr : &*found;
}

std::vector<std::string_view> lines_of(const Record& record, const std::string& path) {
  const auto source = std::ranges::find(record.sources, path, &SourceRecord::path);
  std::vector<std::string_view> lines;
  if (source == record.sources.end()) return lines;
  for (std::string_view rest = source->text; !rest.empty();) {
    lines.push_back(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(rest.size(), lines.back().size() + 1));
  }
  return lines;
}

void locate_findings(Record& record) {
  for (Finding& finding : record.findings) {
    finding.locations = locations_in(finding.message + '\n' + join(finding.details, "\n"), record);
    if (!finding.locations.empty()) continue;
    if (record.kernel) finding.locations.push_back({record.kernel->file, line_of_entry(record)});
    if (finding.step < record.steps.size() && record.steps[finding.step].line > 0)
      finding.locations.push_back({record.graph, record.steps[finding.step].line});
  }
}

}  // namespace assay
