// Small helpers for building messages and reports.
// Nothing here knows about graphs.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace assay {

template <class Items, class Show>
std::string join(const Items& items, std::string_view separator, Show show) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += show(item);
    first = false;
  }
  return text;
}

std::string join(const std::vector<std::string>& items, std::string_view separator = ", ");

template <class Items, class Item>
bool contains(const Items& items, const Item& item) {
  return std::find(std::begin(items), std::end(items), item) != std::end(items);
}

/// Foreign text made safe for a terminal: no control characters, at most `limit` bytes.
std::string printable(std::string_view text, size_t limit = 80);

/// Without a byte-order mark, and with every line ending as "\n".
std::string with_plain_lines(std::string_view text);

/// "; did you mean 'x'?" if one of `known` is close to `word`, else nothing.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

/// "1 case", "2 cases".
std::string counted(size_t count, std::string_view noun);

/// A duration in the unit that suits it, such as "1.25 ms".
std::string duration_text(double seconds);

/// Rows of cells as aligned columns.
std::string table_text(const std::vector<std::vector<std::string>>& rows);

/// Overloads lambdas, for std::visit.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

}  // namespace assay
