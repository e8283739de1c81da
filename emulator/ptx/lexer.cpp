#include "emulator/ptx/lexer.h"

#include <array>
#include <bit>
#include <charconv>

#include "support/text.h"

namespace assay::emulator {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool in_word(char letter) {
  const char lower = static_cast<char>(letter | 0x20);
  return (lower >= 'a' && lower <= 'z') || is_digit(letter) || letter == '_' || letter == '$';
}

int precedence_of(const PtxToken& token) {
  if (token.kind != TokenKind::symbol) return 0;
  constexpr std::array<std::pair<std::string_view, int>, 9> operators = {
      {{"|", 1}, {"^", 2}, {"&", 3}, {"<<", 4}, {">>", 4}, {"+", 5}, {"-", 5}, {"*", 6}, {"/", 6}}};
  for (const auto& [text, precedence] : operators) {
    if (token.text == text) return precedence;
  }
  return 0;
}

template <class Value, class... Base>
bool read_whole(std::string_view text, Value& value, Base... base) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && end == text.data() + text.size();
}

}  // namespace

Lexer::Lexer(const Source& source) : source_(source), text_(source.text) {
  if (text_.starts_with("\xef\xbb\xbf")) offset_ = line_start_ = 3;
  advance();
}

Lexer::Lexer(const Source& source, const PtxToken& start)
    : source_(source),
      text_(source.text),
      offset_(start.offset),
      line_start_(start.offset + 1 - start.place.column),
      line_(start.place.line) {
  advance();
}

char Lexer::ahead(size_t distance) const {
  return offset_ + distance < text_.size() ? text_[offset_ + distance] : '\0';
}

Place Lexer::here() const { return {line_, static_cast<int>(offset_ - line_start_ + 1)}; }

void Lexer::reject(Place place, const std::string& cause) const {
  throw Error(source_, place, cause);
}

void Lexer::expected(std::string_view what) const {
  const std::string found = token_.kind == TokenKind::end
                                ? "the end of the text"
                                : fmt::format("'{}'", printable(token_.text));
  reject(token_.place, fmt::format("expected {}, found {}", what, found));
}

void Lexer::skip_space() {
  const auto step = [&] {
    if (text_[offset_++] != '\n') return;
    ++line_;
    line_start_ = offset_;
  };
  while (true) {
    const char letter = ahead();
    if (letter == ' ' || (letter >= '\t' && letter <= '\r')) {
      step();
    } else if (letter == '/' && ahead(1) == '/') {
      offset_ = std::min(text_.find('\n', offset_), text_.size());
    } else if (letter == '/' && ahead(1) == '*') {
      const size_t end = text_.find("*/", offset_ + 2);
      if (end == std::string_view::npos) reject(here(), "this comment never ends");
      while (offset_ < end + 2) step();
    } else {
      return;
    }
  }
}

void Lexer::skip_string() {
  const Place start = here();
  for (++offset_; ahead() != '"'; ++offset_) {
    if (ahead() == '\\') ++offset_;
    if (offset_ >= text_.size() || ahead() == '\n') reject(start, "this string never ends");
  }
  ++offset_;
}

void Lexer::skip_number() {
  const bool decimal = ahead() != '0' || ahead(1) == '.' || !in_word(ahead(1));
  while (in_word(ahead()) || ahead() == '.') {
    const bool exponent = decimal && (ahead() | 0x20) == 'e';
    offset_ += exponent && (ahead(1) == '-' || ahead(1) == '+') ? 2 : 1;
  }
}

void Lexer::advance() {
  skip_space();
  token_ = {TokenKind::symbol, {}, here(), offset_};
  const char letter = ahead();
  if (offset_ >= text_.size()) {
    token_.kind = TokenKind::end;
  } else if (is_digit(letter) || (letter == '.' && is_digit(ahead(1)))) {
    token_.kind = TokenKind::number;
    skip_number();
  } else if (in_word(letter) || ((letter == '%' || letter == '.') && in_word(ahead(1)))) {
    // A word keeps its dots, as in ld.shared::cta.f32 and %tid.x. A directive ends at the next.
    token_.kind = letter == '.' ? TokenKind::directive : TokenKind::word;
    for (++offset_;; ++offset_) {
      if (ahead() == ':' && ahead(1) == ':') {
        ++offset_;
      } else if (!in_word(ahead()) && (ahead() != '.' || letter == '.')) {
        break;
      }
    }
  } else if (letter == '"') {
    token_.kind = TokenKind::string;
    skip_string();
  } else if (letter == '#') {
    reject(here(), "preprocessor lines are not supported; run the preprocessor first");
  } else if (letter < '!' || letter > '~') {
    reject(here(), fmt::format("byte 0x{:02x} cannot appear in PTX", static_cast<uint8_t>(letter)));
  } else {
    offset_ += (letter == '<' || letter == '>') && ahead(1) == letter ? 2 : 1;
  }
  token_.text = text_.substr(token_.offset, offset_ - token_.offset);
}

PtxToken Lexer::next() {
  const PtxToken token = token_;
  advance();
  return token;
}

bool Lexer::take(std::string_view text) {
  if (!at(text)) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!take(text)) expected(fmt::format("'{}'", text));
}

PtxToken Lexer::expect(TokenKind kind, std::string_view what) {
  if (token_.kind != kind) expected(what);
  return next();
}

void Lexer::skip_braces() {
  if (!at("{")) expected("'{'");
  for (size_t depth = 1; depth > 0;) {
    if (offset_ >= text_.size()) reject(token_.place, "this brace is never closed");
    const char letter = text_[offset_];
    if (letter == '"') {
      skip_string();
    } else if (letter == '\n' || (letter == '/' && (ahead(1) == '/' || ahead(1) == '*'))) {
      skip_space();
    } else {
      depth += static_cast<int>(letter == '{') - static_cast<int>(letter == '}');
      ++offset_;
    }
  }
  advance();
}

void Lexer::skip_line() {
  const int line = token_.place.line;
  while (token_.kind != TokenKind::end && token_.place.line == line) advance();
}

PtxNumber Lexer::literal(const PtxToken& token) const {
  std::string_view text = token.text;
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | 0x20) : '\0';
  PtxNumber number;
  bool good = false;
  if (prefix == 'f' || prefix == 'd') {
    number.form = prefix == 'f' ? PtxNumber::Form::single : PtxNumber::Form::real;
    good = text.size() == (prefix == 'f' ? 10 : 18) && read_whole(text.substr(2), number.bits, 16);
  } else if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    good = read_whole(text, value);
    number = {PtxNumber::Form::real, std::bit_cast<uint64_t>(value)};
  } else {
    if (text.ends_with('U')) text.remove_suffix(1);
    const int base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : text[0] == '0' ? 8 : 10;
    good = read_whole(text.substr(base == 16 || base == 2 ? 2 : 0), number.bits, base);
  }
  if (!good) reject(token.place, fmt::format("'{}' is not a number", printable(token.text)));
  return number;
}

PtxNumber Lexer::unary(int depth) {
  if (depth > nesting_limit) reject(token_.place, "this expression is nested too deeply");
  if (take("(")) {
    const PtxNumber inner = binary(0, depth + 1);
    expect(")");
    return inner;
  }
  if (!at("-") && !at("+") && !at("~") && !at("!")) {
    return literal(expect(TokenKind::number, "a number"));
  }
  const PtxToken sign = next();
  PtxNumber number = unary(depth + 1);
  if (sign.text == "+") return number;
  if (number.form == PtxNumber::Form::integer) {
    number.bits = sign.text == "-"   ? -number.bits
                  : sign.text == "~" ? ~number.bits
                                     : static_cast<uint64_t>(number.bits == 0);
  } else if (sign.text == "-") {
    number.bits ^= uint64_t{1} << (number.form == PtxNumber::Form::single ? 31 : 63);
  } else {
    reject(sign.place, "this operator needs an integer");
  }
  return number;
}

PtxNumber Lexer::binary(int precedence, int depth) {
  PtxNumber left = unary(depth);
  while (precedence_of(token_) > precedence) {
    const PtxToken sign = next();
    const PtxNumber right = binary(precedence_of(sign), depth + 1);
    if (left.form != PtxNumber::Form::integer || right.form != PtxNumber::Form::integer) {
      reject(sign.place, "this operator needs integers");
    }
    const auto signed_left = static_cast<int64_t>(left.bits);
    const auto signed_right = static_cast<int64_t>(right.bits);
    switch (sign.text[0]) {
      case '|': left.bits |= right.bits; break;
      case '^': left.bits ^= right.bits; break;
      case '&': left.bits &= right.bits; break;
      case '<': left.bits <<= right.bits & 63; break;
      case '>': left.bits = signed_left >> (right.bits & 63); break;
      case '+': left.bits += right.bits; break;
      case '-': left.bits -= right.bits; break;
      case '*': left.bits *= right.bits; break;
      default:
        if (right.bits == 0) reject(sign.place, "division by zero");
        left.bits = signed_right == -1 ? -left.bits : signed_left / signed_right;
    }
  }
  return left;
}

uint64_t Lexer::natural(uint64_t limit, std::string_view what) {
  const Place place = token_.place;
  const PtxNumber number = expression();
  if (number.form != PtxNumber::Form::integer || number.bits > limit) {
    reject(place, fmt::format("{} must be an integer from 0 to {}", what, limit));
  }
  return number.bits;
}

}  // namespace assay::emulator
