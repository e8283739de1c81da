// HTML, SVG and XML that cannot be mistaken for text: a string becomes Markup only by being
// escaped, and tags come only from format strings, which are literals.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace assay {

/// Valid UTF-8 of at most `most` letters, without what XML forbids or what turns text around.
std::string well_formed(std::string_view text, size_t most = SIZE_MAX);

class Markup {
 public:
  Markup() = default;
  explicit Markup(std::string_view text);

  /// Numbers and Markup go in as they are, and all else as text.
  template <size_t Size, class... Arguments>
  Markup& add(
      const char (&format)[Size],  // NOLINT(modernize-avoid-c-arrays): only a literal is one
      const Arguments&... arguments) {
    source_ += fmt::format(fmt::runtime(format), safe(arguments)...);
    return *this;
  }

  Markup& operator+=(const Markup& more) {
    source_ += more.source_;
    return *this;
  }

  [[nodiscard]] const std::string& source() const { return source_; }
  [[nodiscard]] bool empty() const { return source_.empty(); }

 private:
  template <class Argument>
  static auto safe(const Argument& argument) {
    if constexpr (std::is_arithmetic_v<Argument>) {
      return argument;
    } else {
      return Markup(argument).source_;
    }
  }

  std::string source_;
};

template <class Format, class... Arguments>
Markup markup(const Format& format, const Arguments&... arguments) {
  Markup made;
  made.add(format, arguments...);
  return made;
}

}  // namespace assay
