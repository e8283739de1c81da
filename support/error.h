// The two ways to fail: Error blames the user's input, Bug blames assay.
// Source and Place let an Error show the offending line with a caret.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace assay {

/// A position in a text. Lines and columns count from 1; line 0 means "nowhere".
struct Place {
  int line = 0;
  int column = 0;
};

struct Source {
  std::string name;
  std::string text;
};

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause) : std::runtime_error(cause) {}
  Error(const Source& source, Place place, const std::string& cause);

  [[nodiscard]] Place place() const { return place_; }

 private:
  Place place_;
};

/// Values on which an operator has no result: an index out of range, an integer divided by zero.
class DomainError : public Error {
 public:
  using Error::Error;
};

class Bug : public std::logic_error {
 public:
  explicit Bug(std::string_view what)
      : std::logic_error(fmt::format("internal error in assay: {}", what)) {}
};

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Checks an invariant of our own code.
inline void ensure(bool holds, const char* invariant) {
  if (!holds) throw Bug(invariant);
}

/// Runs `action`, and gives `place` to any Error from it that has none yet.
template <class Action>
auto at_place(const Source& source, Place place, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (error.place().line != 0) throw;
    throw Error(source, place, error.what());
  }
}

}  // namespace assay
