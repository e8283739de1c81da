#include "formats/language/library.h"

#include <algorithm>
#include <sstream>

#include "formats/language/importer.h"
#include "graph/operators/operators.h"

namespace assay {
namespace {

void add_entries(const std::string& library, const std::string& text,
                 std::vector<OperatorEntry>& entries) {
  std::istringstream lines(text);
  std::string comment;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("def ") && !line.starts_with("def _")) {
      const size_t open = line.find('(');
      entries.push_back({line.substr(4, open - 4),
                         line.substr(open + 1, line.find(") = ") - open - 1), comment, library});
    }
    if (line.starts_with("# ")) {
      comment += line.substr(comment.empty() ? 2 : 1);
    } else {
      comment.clear();
    }
  }
}

}  // namespace

const std::map<std::string, std::string>& library_texts() {
  static const std::map<std::string, std::string> texts = {
#include "library_text.inc"
  };
  return texts;
}

const Definitions& library_definitions() {
  static const Definitions all = [] {
    const Imports no_files;
    Importer importer("", &no_files);
    Definitions definitions;
    for (const auto& [name, text] : library_texts()) {
      const Definitions& own = importer.import(name);
      definitions.insert(own.begin(), own.end());
    }
    return definitions;
  }();
  return all;
}

std::vector<OperatorEntry> operator_reference() {
  std::vector<OperatorEntry> entries;
  for (const Operator& each : all_operators())
    entries.push_back({each.name, each.parameters, each.summary});
  for (const auto& [name, text] : library_texts()) add_entries(name, text, entries);
  std::ranges::sort(entries, {}, &OperatorEntry::name);
  return entries;
}

std::string operator_reference_text() {
  std::string text;
  for (const auto& [name, parameters, summary, library] : operator_reference()) {
    text += fmt::format("{}({}){}\n  {}\n", name, parameters,
                        library.empty() ? "" : " in \"" + library + '"', summary);
  }
  return text;
}

}  // namespace assay
