#include "formats/stablehlo/text.h"

#include <charconv>

#include "formats/models/translation.h"
#include "support/text.h"

namespace assay::models {
namespace {

constexpr int deepest_region = 16;

/// In the order of Type.
constexpr std::array element_names = {
    "f64",      "f32",      "f16", "bf16", "f8E4M3FN", "f8E5M2",       "f8E8M0FNU",   "f6E2M3FN",
    "f6E3M2FN", "f4E2M1FN", "i8",  "i16",  "i32",      "i64",          "ui8",         "ui16",
    "ui32",     "ui64",     "i4",  "ui4",  "i1",       "complex<f32>", "complex<f64>"};

std::optional<int64_t> integer_in(std::string_view text) {
  int64_t value = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (problem != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

bool is_in_a_word(unsigned char letter) {
  return (letter < 128 && std::isalnum(letter) != 0) ||
         contains(std::string_view("_.$%@#^!+-"), letter);
}

std::string_view unquoted(std::string_view text) {
  return text.size() > 1 && text.starts_with('"') ? text.substr(1, text.size() - 2) : text;
}

struct Word {
  std::string_view text;
  Place place;
  std::string_view label;  ///< Of a `loc("name")` that follows it.
};

class Lexer {
 public:
  explicit Lexer(const Source& source) : source_(source), text_(source.text) {}

  std::vector<Word> words() {
    std::vector<Word> all;
    while (at_ < text_.size()) {
      const Place place{line_, static_cast<int>(at_ - line_start_) + 1};
      const std::string_view word = at_place(source_, place, [&] { return next(); });
      if (word.starts_with("loc(\"") && word.ends_with("\")") && !all.empty()) {
        all.back().label = word.substr(5, word.size() - 7);
      } else if (!word.empty() && !word.starts_with("loc(")) {
        all.push_back({word, place});
      }
    }
    all.push_back({"", {line_, 1}});
    return all;
  }

 private:
  void skip_string() {
    for (++at_; at_ < text_.size() && text_[at_] != '"' && text_[at_] != '\n'; ++at_) {
      if (text_[at_] == '\\') ++at_;
    }
    if (at_ >= text_.size() || text_[at_] != '"') fail("the string has no closing quote");
    ++at_;
  }

  void skip_brackets(char open, char close) {
    int64_t depth = 0;
    do {
      if (at_ >= text_.size() || text_[at_] == '\n') fail("a '{}' is not closed", open);
      if (text_[at_] == '"') {
        skip_string();
      } else {
        depth += text_[at_] == open ? 1 : text_[at_] == close ? -1 : 0;
        ++at_;
      }
    } while (depth > 0);
  }

  /// Empty for blanks and comments.
  std::string_view next() {
    const size_t first = at_;
    const std::string_view rest = text_.substr(at_);
    if (rest.starts_with("//")) {
      at_ = std::min(text_.find('\n', at_), text_.size());
      return "";
    }
    if (contains(std::string_view(" \t\n"), rest[0])) {
      if (text_[at_++] == '\n') std::tie(line_, line_start_) = std::pair(line_ + 1, at_);
      return "";
    }
    if (rest[0] == '"' || rest.starts_with("@\"")) {
      at_ += rest.find('"');
      skip_string();
    } else if (rest.starts_with("->")) {
      at_ += 2;
    } else if (rest.starts_with("tensor<") || rest.starts_with("loc(")) {
      at_ += rest.find_first_of("<(");
      skip_brackets(text_[at_], text_[at_] == '<' ? '>' : ')');
    } else {
      while (at_ < text_.size() && is_in_a_word(text_[at_])) ++at_;
      at_ = std::max(at_, first + 1);
    }
    return text_.substr(first, at_ - first);
  }

  const Source& source_;
  std::string_view text_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  int line_ = 1;
};

int nesting_of(std::string_view word) {
  if (word.size() != 1) return 0;
  return contains(std::string_view("([{<"), word[0])   ? 1
         : contains(std::string_view(")]}>"), word[0]) ? -1
                                                       : 0;
}

class Parser {
 public:
  explicit Parser(const Source& source) : source_(source), words_(Lexer(source).words()) {}

  std::map<std::string_view, HloBlock> functions() {
    std::map<std::string_view, HloBlock> all;
    while (!peek().empty()) {
      if (take() != "func.func") continue;
      if (!peek().starts_with('@')) take();
      if (!peek().starts_with('@')) fail_here("expected the function's name");
      HloBlock& function = all[take()] = {};
      read_arguments(function);
      read_result_labels(function);
      read_operations(function, 0);
    }
    return all;
  }

 private:
  [[nodiscard]] std::string_view peek(size_t ahead = 0) const {
    return words_[std::min(next_ + ahead, words_.size() - 1)].text;
  }
  [[noreturn]] void fail_here(const std::string& cause) const {
    throw Error(source_, words_[next_].place, cause);
  }
  std::string_view take() {
    if (peek().empty()) fail_here("the text ends inside a function, so it is truncated");
    return words_[next_++].text;
  }
  void expect(std::string_view word) {
    if (peek() != word && !peek().empty()) fail_here(fmt::format("expected '{}'", word));
    take();
  }

  void read_arguments(HloBlock& block) {
    expect("(");
    for (int depth = 1; depth > 0;) {
      if (depth == 1 && peek().starts_with('%') && peek(1) == ":")
        block.arguments.push_back({peek(), peek(2)});
      if (!words_[next_].label.empty() && !block.arguments.empty())
        block.arguments.back().label = words_[next_].label;
      depth += nesting_of(take());
    }
  }

  /// Stops before the body.
  void read_result_labels(HloBlock& function) {
    for (int depth = 0; depth > 0 || peek() != "{" || words_[next_ - 1].text == "attributes";) {
      if (peek().starts_with("tensor<")) function.result_labels.emplace_back();
      if (peek() == "jax.result_info" && !function.result_labels.empty())
        function.result_labels.back() = unquoted(peek(2));
      depth += nesting_of(take());
    }
  }

  void read_operations(HloBlock& block, int depth) {
    if (depth > deepest_region)
      fail_here(fmt::format("regions nest deeper than the limit of {}", deepest_region));
    expect("{");
    if (peek().starts_with('^')) {
      take();
      read_arguments(block);
      expect(":");
    }
    while (peek() != "}") block.operations.push_back(operation(depth));
    take();
  }

  void read_results(HloOperation& made) {
    constexpr int64_t most_results = 4096;
    while (peek().starts_with('%')) {
      const std::string name(take());
      if (peek() == ":") {
        take();
        const int64_t count = integer_in(peek()).value_or(0);
        if (count < 1 || count > most_results) fail_here("expected a number of results");
        for (int64_t i = 0; i < count; ++i) made.results.push_back(fmt::format("{}#{}", name, i));
        take();
      } else {
        made.results.push_back(name);
      }
      expect(peek() == "," ? "," : "=");
    }
  }

  [[nodiscard]] bool starts_a_region() const {
    return peek() == "{" && (peek(1).starts_with('%') || peek(1).starts_with('^') ||
                             (peek(1).ends_with("return") && peek(2) != "="));
  }

  /// An operation ends with its line, unless a bracket is open or a region follows.
  [[nodiscard]] bool is_at_the_end() const {
    const bool goes_on = peek() == "reducer" || peek() == "cond" || peek() == "do";
    return peek() == "}" || (words_[next_].place.line > words_[next_ - 1].place.line && !goes_on);
  }

  HloOperation operation(int regions) {
    HloOperation made;
    read_results(made);
    made.place = words_[next_].place;
    made.name = unquoted(take());
    for (const std::string_view dialect : {"stablehlo.", "func."}) {
      if (made.name.starts_with(dialect)) made.name.remove_prefix(dialect.size());
    }
    std::string_view key;
    int key_depth = 0;
    bool in_types = false;
    for (int depth = 0; depth > 0 || !is_at_the_end();) {
      if (peek() == "reducer" || starts_a_region()) {
        HloBlock& region = made.regions.emplace_back();
        if (peek() == "reducer") take();
        while (peek() == "(") read_arguments(region);
        read_operations(region, regions + 1);
        continue;
      }
      const std::string_view word = take();
      depth += nesting_of(word);
      if (depth < key_depth || (word == "," && depth == key_depth)) key = "";
      in_types = in_types || (word == ":" && depth == 0);
      if (in_types) {
        if (word.starts_with("tensor<")) made.types.push_back(word);
      } else if (word.starts_with('%')) {
        made.operands.push_back(word);
      } else if (peek() == "=") {
        take();
        std::tie(key, key_depth) = std::pair(word, depth);
        made.attributes[key];
      } else if (nesting_of(word) == 0) {
        made.attributes[key].push_back(word);
      }
    }
    return made;
  }

  const Source& source_;
  std::vector<Word> words_;
  size_t next_ = 0;
};

}  // namespace

const std::vector<std::string_view>& HloOperation::tokens(std::string_view key) const {
  static const std::vector<std::string_view> none;
  return attributes.contains(key) ? attributes.at(key) : none;
}

Extents HloOperation::integers(std::string_view key, int half) const {
  Extents found;
  for (const std::string_view word : tokens(key)) {
    if (word == "x") --half;
    const auto value = integer_in(word == "true" ? "1" : word == "false" ? "0" : word);
    if (value && (*value > INT32_MAX || *value < -INT32_MAX))
      fail("'{}' cannot hold {}", key, *value);
    if (value && half == 0) found.push_back(*value);
  }
  return found;
}

int64_t HloOperation::integer(std::string_view key) const {
  const Extents all = integers(key);
  if (all.size() != 1) fail("expected '{}' and one number", key);
  return all[0];
}

std::map<std::string_view, HloBlock> functions_in(const Source& source) {
  return Parser(source).functions();
}

std::pair<Type, Extents> hlo_type(std::string_view text) {
  constexpr std::string_view opening = "tensor<";
  if (!text.starts_with(opening)) beyond("assay has no type like '{}'", printable(text));
  text = text.substr(opening.size(), text.size() - opening.size() - 1);
  if (contains(text, '?')) beyond("a size varies; export the function at fixed sizes");
  Extents shape;
  while (const auto extent = integer_in(text.substr(0, text.find('x')))) {
    if (*extent < 0 || !contains(text, 'x')) fail("'{}' is no shape and type", printable(text));
    shape.push_back(*extent);
    text.remove_prefix(text.find('x') + 1);
  }
  const auto* found = std::ranges::find(element_names, text);
  if (found == element_names.end()) beyond("assay has no type like '{}'", printable(text));
  return {static_cast<Type>(found - element_names.begin()), shape};
}

std::string hlo_type(Type type, const Extents& shape) {
  return fmt::format("tensor<{}{}>",
                     join(shape, "", [](int64_t extent) { return fmt::format("{}x", extent); }),
                     element_names.at(static_cast<size_t>(type)));
}

}  // namespace assay::models
