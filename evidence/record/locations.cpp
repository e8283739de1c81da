#include "evidence/record/locations.h"

#include <charconv>
#include <filesystem>

#include "evidence/record/sources.h"
#include "support/text.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

constexpr size_t most_locations = 8;
constexpr size_t longest_path = 4096;
constexpr size_t npos = std::string_view::npos;

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

/// Whether the text ends in the path, and not in a longer one.
bool ends_in_path(std::string_view text, std::string_view path) {
  if (path.empty() || !text.ends_with(path)) return false;
  const char before = text.size() > path.size() ? text[text.size() - path.size() - 1] : ' ';
  return !is_word_letter(before) && !contains(std::string_view("/.-"), before);
}

/// The source whose path ends the text. A message may leave out folders in front, so the one that
/// is named most fully is taken, and none if two are named alike.
std::string source_ending(std::string_view text, const Record& record) {
  std::string found;
  std::pair<size_t, bool> best;
  for (const SourceRecord& source : record.sources) {
    const std::string normal = fs::path(source.path).lexically_normal();
    std::pair<size_t, bool> fit;
    if (ends_in_path(text, source.path)) fit = {source.path.size(), true};
    for (size_t from = 0; fit.first == 0; ++from) {
      if (ends_in_path(text, std::string_view(normal).substr(from)))
        fit = {normal.size() - from, from == 0};
      from = normal.find('/', from);
      if (from == npos) break;
    }
    if (fit.first == 0 || fit < best || (fit == best && source.path == found)) continue;
    found = fit == best ? "" : source.path;
    best = fit;
  }
  return found;
}

/// Of a line that starts "FILE:LINE: " or "FILE:LINE:COLUMN: ", or as nvcc has it "FILE(LINE): ".
/// Words and a colon may come first.
std::optional<Location> location_starting(std::string_view line) {
  for (size_t end = 0; (end = line.find(": ")) != npos; line.remove_prefix(end + 2)) {
    std::string_view path = line.substr(0, end);
    int64_t number = 0;
    const auto take_number = [&](char mark) {
      const size_t at = path.rfind(mark);
      const char* const last = path.data() + path.size();
      int64_t value = 0;
      if (at == npos || std::from_chars(path.data() + at + 1, last, value).ptr != last ||
          value <= 0)
        return false;
      number = value;
      path = path.substr(0, at);
      return true;
    };
    if (path.ends_with(')')) {
      path.remove_suffix(1);
      take_number('(');
    } else if (take_number(':')) {
      take_number(':');
    }
    if (number > 0 && contains(path, '.')) return Location{std::string(path), number};
  }
  return std::nullopt;
}

/// With blanks for comments and strings, and the same lines.
std::string code_of(std::string text, bool is_python) {
  const std::vector<std::pair<std::string_view, std::string_view>> marks =
      is_python ? decltype(marks){{"#", "\n"}, {R"(""")", R"(""")"}}
                : decltype(marks){{"//", "\n"}, {"/*", "*/"}, {"\"", "\""}};
  for (size_t at = 0; at < text.size(); ++at) {
    for (const auto& [open, close] : marks) {
      if (text.compare(at, open.size(), open) != 0) continue;
      const size_t closed = std::min(text.find(close, at + open.size()), text.size());
      for (size_t each = at; each < std::min(closed + close.size(), text.size()); ++each)
        text[each] = text[each] == '\n' ? '\n' : ' ';
    }
  }
  return text;
}

}  // namespace

std::vector<Location> locations_in(std::string_view text, const Record& record) {
  std::vector<Location> found;
  std::optional<std::string> first_file;
  for (size_t at = 1; at < text.size() && found.size() < most_locations; ++at) {
    const std::string_view before = text.substr(0, at).substr(at - std::min(at, longest_path));
    const bool follows_file = before.ends_with(':');
    if (!follows_file && !before.ends_with("(line ") && !before.ends_with(" line ")) continue;
    Location location;
    std::from_chars(text.data() + at, text.data() + text.size(), location.line);
    if (location.line <= 0) continue;
    if (follows_file) {
      location.path = source_ending(before.substr(0, before.size() - 1), record);
      first_file = first_file.value_or(location.path);
    } else {
      location.path = first_file.value_or("");
    }
    if (!location.path.empty() && !contains(found, location)) found.push_back(location);
  }
  return found;
}

std::optional<Location> location_of_error(std::string_view message) {
  for (bool is_first = true; !message.empty(); is_first = false) {
    const std::string_view line = message.substr(0, message.find('\n'));
    message.remove_prefix(std::min(line.size() + 1, message.size()));
    if (!is_first && line.find(" error") == npos) continue;
    if (auto location = location_starting(line)) return location;
  }
  return std::nullopt;
}

int64_t line_of_entry(const Record& record) {
  const std::string& entry = record.kernel->entry;
  const bool is_python = record.kernel->file.ends_with(".py");
  const std::string code = code_of(
      join(lines_of(record, record.kernel->file), "\n", [](auto line) { return line; }), is_python);
  size_t found = npos;
  for (size_t at = 0; !entry.empty() && (at = code.find(entry, at)) != npos; at += entry.size()) {
    const size_t open = code.find_first_not_of(" \t\n", at + entry.size());
    if ((at > 0 && is_word_letter(code[at - 1])) || open == npos || code[open] != '(') continue;
    // A declaration or a call stands in, until the definition is seen.
    const size_t end = code.find_first_of(";{", open);
    const bool defines = is_python ? std::string_view(code).substr(0, at).ends_with("def ")
                                   : end != npos && code[end] == '{';
    if (found == npos || defines) found = at;
    if (defines) break;
  }
  return found == npos ? 1 : 1 + std::ranges::count(code.substr(0, found), '\n');
}

std::optional<Location> location_of_lowering(const Record& record, const std::string& id) {
  const auto manifest = std::ranges::find(record.sources, "manifest", &SourceRecord::role);
  if (manifest == record.sources.end()) return std::nullopt;
  int64_t number = 0;
  for (const std::string_view line : lines_of(record, manifest->path)) {
    ++number;
    std::string tight(line.substr(0, line.find('#')));
    std::erase_if(tight, [](char letter) { return letter == ' ' || letter == '\t'; });
    std::ranges::replace(tight, '\'', '"');
    if (tight.find("id=\"" + id + '"') != npos) return Location{manifest->path, number};
  }
  return std::nullopt;
}

}  // namespace assay
