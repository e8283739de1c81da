#include "support/error.h"

#include <algorithm>

#include "support/text.h"

namespace assay {
namespace {

std::string_view line_of(std::string_view text, int line) {
  for (int skipped = 1; skipped < line; ++skipped) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  return text.substr(0, text.find('\n'));
}

std::string with_caret(const Source& source, Place place, const std::string& cause) {
  if (place.line == 0) return cause;
  constexpr size_t context = 80;
  const std::string_view line = line_of(source.text, place.line);
  const size_t column = std::min(static_cast<size_t>(std::max(place.column, 1) - 1), line.size());
  const size_t first = column > context ? column - context : 0;
  std::string shown(line.substr(first, 2 * context));
  std::replace(shown.begin(), shown.end(), '\t', ' ');
  return fmt::format("{}:{}:{}: {}\n  {}\n  {}^", source.name, place.line, place.column, cause,
                     printable(shown, 2 * context), std::string(column - first, ' '));
}

}  // namespace

Error::Error(const Source& source, Place place, const std::string& cause)
    : std::runtime_error(with_caret(source, place, cause)), place_(place) {}

}  // namespace assay
