// Cuts one line of a graph file into tokens, and hands them out in turn.
// Every error that it raises points at a token.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace assay {

struct Token {
  enum class Kind : uint8_t { name, number, string, symbol, end };

  Kind kind = Kind::end;
  std::string text;  ///< Of a string, without its quotes.
  Place place;
};

class Tokens {
 public:
  Tokens(const Source& source, std::string_view line, int line_number);

  [[nodiscard]] const Token& peek(size_t ahead = 0) const;
  Token take();
  /// Whether the token is this symbol or this word.
  [[nodiscard]] bool at(std::string_view text, size_t ahead = 0) const;
  /// Takes the next token if it is this symbol or this word.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  /// `what` describes the token for the error message.
  Token expect(Token::Kind kind, std::string_view what);
  /// Calls `item` for each of some items between commas, and takes the symbol that closes them.
  void each_item(std::string_view close, const std::function<void()>& item);

  [[nodiscard]] const Source& source() const { return source_; }
  [[nodiscard]] std::string_view line() const { return line_; }
  [[noreturn]] void fail_at(const Token& token, const std::string& cause) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  const Source& source_;
  std::string_view line_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

/// Calls `read` for each line that has a token, and returns the number of lines. An Error without
/// a place gets the line's.
int for_each_line(const Source& source, const std::function<void(Tokens&)>& read);

/// The text without a byte-order mark, with every line ending as "\n".
std::string normalised_text(const std::string& name, std::string_view text);

}  // namespace assay
