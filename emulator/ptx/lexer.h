// PTX text as tokens, with one token of look-ahead, and its constant expressions.
// Tokens are views of the source, which must outlive them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "support/error.h"

namespace assay::emulator {

/// How deep braces and parentheses may nest.
inline constexpr int nesting_limit = 200;

enum class TokenKind : uint8_t { end, word, directive, number, string, symbol };

struct PtxToken {
  TokenKind kind = TokenKind::end;
  std::string_view text;
  Place place;
  size_t offset = 0;
};

struct PtxNumber {
  enum class Form : uint8_t { integer, single, real };
  Form form = Form::integer;
  uint64_t bits = 0;  ///< Of a 64-bit integer, a float or a double.
};

class Lexer {
 public:
  explicit Lexer(const Source& source);
  /// Resumes at a token that an earlier lexer gave.
  Lexer(const Source& source, const PtxToken& start);

  [[nodiscard]] const PtxToken& peek() const { return token_; }
  [[nodiscard]] bool at(std::string_view text) const { return token_.text == text; }
  PtxToken next();
  bool take(std::string_view text);
  void expect(std::string_view text);
  PtxToken expect(TokenKind kind, std::string_view what);

  PtxNumber expression(int depth = 0) { return binary(0, depth); }
  /// An expression that must be an integer from 0 to `limit`.
  uint64_t natural(uint64_t limit, std::string_view what);

  /// From an opening brace to just past its partner, without making tokens.
  void skip_braces();
  void skip_line();

  [[noreturn]] void reject(Place place, const std::string& cause) const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  void advance();
  void skip_space();
  void skip_string();
  void skip_number();
  [[nodiscard]] char ahead(size_t distance = 0) const;
  [[nodiscard]] Place here() const;
  PtxNumber binary(int precedence, int depth);
  PtxNumber unary(int depth);
  [[nodiscard]] PtxNumber literal(const PtxToken& token) const;

  const Source& source_;
  std::string_view text_;
  size_t offset_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
  PtxToken token_;
};

}  // namespace assay::emulator
