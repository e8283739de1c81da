// Indented C-family source text, and the names that printers give to the IR's symbols and values.
// It knows nothing of any target.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

namespace assay::kernel {

inline std::string symbol_name(int symbol) { return fmt::format("n{}", symbol); }
inline std::string value_name(int id) { return fmt::format("v{}", id); }

struct Listing {
  std::string text;
  size_t depth = 0;

  template <class... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text.append(2 * depth, ' ');
    text += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  /// Indents what `body` writes, and closes the brace that the last line opened.
  template <class Body>
  void nest(Body body) {
    ++depth;
    body();
    --depth;
    line("}}");
  }
};

}  // namespace assay::kernel
