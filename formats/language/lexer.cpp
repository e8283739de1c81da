#include "formats/language/lexer.h"

#include <algorithm>

#include "support/text.h"

namespace assay {
namespace {

constexpr size_t longest_token = 400;
constexpr int greatest_exponent = 4000;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool is_name_letter(char letter) {
  return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

size_t skip(std::string_view text, size_t from, bool (*matches)(char)) {
  while (from < text.size() && matches(text[from])) ++from;
  return from;
}

size_t number_length(std::string_view text) {
  size_t end = skip(text, 0, is_digit);
  if (text.substr(end).starts_with('.') && !text.substr(end).starts_with("..")) {
    end = skip(text, end + 1, is_digit);
  }
  if (end < text.size() && (text[end] == 'e' || text[end] == 'E')) {
    const std::string_view rest = text.substr(end + 1);
    const size_t digits = end + 1 + (rest.starts_with('-') || rest.starts_with('+') ? 1 : 0);
    end = skip(text, digits, is_digit);
    if (end == digits) fail("the exponent has no digits");
    if (end - digits > 5 ||
        std::stoi(std::string(text.substr(digits, end - digits))) > greatest_exponent) {
      fail("the exponent is beyond the limit of {}", greatest_exponent);
    }
  }
  if (end < text.size() && is_name_letter(text[end])) {
    fail("'{}' is not a number", printable(text.substr(0, skip(text, end, is_name_letter))));
  }
  return end;
}

/// The token that `text` starts with.
std::pair<Token::Kind, size_t> next_token(std::string_view text) {
  using TokenKind = Token::Kind;
  if (is_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_digit(text[1]))) {
    return {TokenKind::number, number_length(text)};
  }
  if (is_name_letter(text[0])) return {TokenKind::name, skip(text, 0, is_name_letter)};
  if (text[0] == '"') {
    const size_t close = text.find('"', 1);
    if (close == std::string_view::npos) fail("the string has no closing quote");
    return {TokenKind::string, close + 1};
  }
  for (const std::string_view pair : {"..", "<=", ">=", "==", "!="}) {
    if (text.starts_with(pair)) return {TokenKind::symbol, 2};
  }
  if (contains(std::string_view("()[],:=+-*/<>&"), text[0])) return {TokenKind::symbol, 1};
  const auto byte = static_cast<unsigned char>(text[0]);
  if (byte >= 0x80) fail("only comments and strings may hold characters outside ASCII");
  if (byte < ' ' || byte == 0x7f) fail("unexpected control character 0x{:02x}", byte);
  fail("unexpected '{}'", text[0]);
}

/// Editors and web pages put no-break spaces where a person sees a space.
size_t blank_length(std::string_view text) {
  if (text.starts_with("\xc2\xa0")) return 2;
  return contains(std::string_view(" \t\f\v"), text[0]) ? 1 : 0;
}

}  // namespace

Tokens::Tokens(const Source& source, std::string_view line, int line_number)
    : source_(source), line_(line) {
  size_t at = 0;
  size_t end = 0;
  while (at < line.size() && line[at] != '#') {
    const std::string_view rest = line.substr(at);
    if (const size_t blank = blank_length(rest); blank > 0) {
      at += blank;
      continue;
    }
    const Place place{line_number, static_cast<int>(at) + 1};
    const auto [kind, length] = at_place(source, place, [&] { return next_token(rest); });
    const size_t quote = kind == Token::Kind::string ? 1 : 0;
    tokens_.push_back({kind, std::string(rest.substr(quote, length - 2 * quote)), place});
    if (length > longest_token) {
      fail_at(tokens_.back(), fmt::format("longer than the limit of {} characters", longest_token));
    }
    end = at += length;
  }
  tokens_.push_back({Token::Kind::end, "", {line_number, static_cast<int>(end) + 1}});
}

const Token& Tokens::peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

Token Tokens::take() {
  Token token = peek();
  ++next_;
  return token;
}

bool Tokens::at(std::string_view text, size_t ahead) const {
  return peek(ahead).kind != Token::Kind::string && peek(ahead).text == text;
}

bool Tokens::accept(std::string_view text) {
  if (!at(text)) return false;
  ++next_;
  return true;
}

void Tokens::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
}

Token Tokens::expect(Token::Kind kind, std::string_view what) {
  if (peek().kind != kind) fail_expecting(what);
  return take();
}

void Tokens::each_item(std::string_view close, const std::function<void()>& item) {
  while (!accept(close)) {
    item();
    if (!at(close) && !accept(",")) fail_expecting(fmt::format("',' or '{}'", close));
  }
}

void Tokens::fail_at(const Token& token, const std::string& cause) const {
  throw Error(source_, token.place, cause);
}

void Tokens::fail_expecting(std::string_view what) const {
  const bool ended = peek().kind == Token::Kind::end;
  fail_at(peek(), fmt::format("expected {}, but {}", what,
                              ended ? "the line ends" : "found '" + printable(peek().text) + "'"));
}

int for_each_line(const Source& source, const std::function<void(Tokens&)>& read) {
  int line = 0;
  for (std::string_view rest = source.text; !rest.empty();) {
    const size_t end = std::min(rest.find('\n'), rest.size() - 1) + 1;
    Tokens tokens(source, rest.substr(0, rest.find('\n')), ++line);
    rest.remove_prefix(end);
    if (tokens.peek().kind == Token::Kind::end) continue;
    at_place(source, tokens.peek().place, [&] { read(tokens); });
  }
  return line;
}

std::string normalised_text(const std::string& name, std::string_view text) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    fail("{}:1: the file is in UTF-16; save it as UTF-8", name);
  }
  return with_plain_lines(text);
}

}  // namespace assay
