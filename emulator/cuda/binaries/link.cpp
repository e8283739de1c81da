#include "emulator/cuda/binaries/link.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <span>
#include <string_view>

#include "support/error.h"
#include "support/text.h"

namespace assay::emulator::cuda {
namespace {

struct PtxToken {
  std::string_view before;  ///< White space and comments.
  std::string_view text;
};

bool is_word_character(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '$' ||
         letter == '%';
}

std::vector<PtxToken> tokens_of(std::string_view ptx) {
  const auto past = [&](std::string_view closer, size_t from) {
    const size_t found = ptx.find(closer, from);
    return found == std::string_view::npos ? ptx.size() : found + closer.size();
  };
  std::vector<PtxToken> tokens;
  for (size_t previous = 0, at = 0; at < ptx.size();) {
    if (std::isspace(static_cast<unsigned char>(ptx[at])) != 0) {
      ++at;
    } else if (ptx.substr(at, 2) == "//" || ptx.substr(at, 2) == "/*") {
      at = past(ptx[at + 1] == '/' ? "\n" : "*/", at + 2);
    } else {
      size_t end = ptx[at] == '"' ? past("\"", at + 1) : at + 1;
      if (ptx[at] == '.' || is_word_character(ptx[at])) {
        while (end < ptx.size() && is_word_character(ptx[end])) ++end;
      }
      tokens.push_back({ptx.substr(previous, at - previous), ptx.substr(at, end - at)});
      previous = at = end;
    }
  }
  return tokens;
}

/// Something at a module's top level.
struct PtxStatement {
  std::span<const PtxToken> tokens;
  std::string_view name;  ///< Of the function or variable, if it declares one.
  bool defines = false;

  [[nodiscard]] bool starts_with(std::string_view word) const { return tokens[0].text == word; }
  [[nodiscard]] bool is_local() const {
    return !name.empty() &&
           !contains(std::array{".visible", ".weak", ".common", ".extern"}, tokens[0].text);
  }
};

PtxStatement first_statement(std::span<const PtxToken> tokens) {
  const std::string_view first = tokens[0].text;
  size_t length = 1;
  if (contains(std::array{".version", ".target", ".address_size", ".file"}, first)) {
    while (length < tokens.size() && !contains(tokens[length].before, '\n')) ++length;
    return {tokens.first(length)};
  }
  PtxStatement statement;
  bool has_body = first == ".section";
  int depth = 0;
  for (length = 0; length < tokens.size();) {
    const std::string_view text = tokens[length++].text;
    if (text == ".func" || text == ".entry") has_body = true;
    if (text == "{" || text == "(") ++depth;
    if (text == "}" || text == ")") --depth;
    if (depth != 0) continue;
    const bool is_name =
        is_word_character(text[0]) && std::isdigit(static_cast<unsigned char>(text[0])) == 0;
    if (is_name && statement.name.empty() && first != ".alias") statement.name = text;
    statement.defines = first != ".extern" && (text == "}" || !has_body);
    if (text == ";" || (text == "}" && has_body)) break;
  }
  statement.tokens = tokens.first(length);
  return statement;
}

struct Unit {
  std::vector<PtxToken> tokens;
  std::vector<PtxStatement> statements;
};

/// The one definition of each symbol that modules share.
std::map<std::string_view, const PtxStatement*> definitions_in(const std::vector<Unit>& units) {
  std::map<std::string_view, const PtxStatement*> definitions;
  for (const Unit& unit : units) {
    for (const PtxStatement& statement : unit.statements) {
      if (statement.name.empty() || statement.is_local() || !statement.defines) continue;
      const PtxStatement*& chosen = definitions[statement.name];
      const bool strong = statement.starts_with(".visible");
      if (chosen != nullptr && strong && chosen->starts_with(".visible")) {
        fail("{} is defined in two modules", printable(statement.name));
      }
      if (chosen == nullptr || strong) chosen = &statement;
    }
  }
  return definitions;
}

class Writer {
 public:
  explicit Writer(const std::vector<Unit>& units) : definitions_(definitions_in(units)) {
    for (const auto& definition : definitions_) owners_.emplace(definition.first, -1);
    for (const Unit& unit : units) write(unit);
  }

  [[nodiscard]] std::string text() const { return header_ + rest_; }

 private:
  void write(const Unit& unit) {
    renamed_.clear();
    for (const PtxStatement& statement : unit.statements) {
      if (statement.is_local() &&
          owners_.try_emplace(statement.name, unit_).first->second != unit_) {
        renamed_[statement.name] = fmt::format("{}$unit{}", statement.name, unit_);
      }
    }
    for (const PtxStatement& statement : unit.statements) write(statement);
    ++unit_;
  }

  void write(const PtxStatement& statement) {
    if (contains(std::array{".version", ".target", ".address_size"}, statement.tokens[0].text)) {
      if (unit_ == 0) append(statement, header_);
      return;
    }
    if (statement.starts_with(".section")) return;
    const auto definition = definitions_.find(statement.name);
    const bool shared = !statement.is_local() && definition != definitions_.end();
    if (shared && definition->second != &statement) return;
    append(statement, rest_);
  }

  void append(const PtxStatement& statement, std::string& text) const {
    constexpr int files_in_a_unit = 10000;
    std::string_view previous;
    for (const PtxToken& token : statement.tokens) {
      text += previous.empty() && token.before.empty() ? "\n" : token.before;
      if (previous == ".file" || previous == ".loc" || previous == "inlined_at") {
        text += std::to_string(unit_ * files_in_a_unit +
                               std::strtoul(std::string(token.text).c_str(), nullptr, 10));
      } else {
        const auto renamed = renamed_.find(token.text);
        text += renamed == renamed_.end() ? token.text : renamed->second;
      }
      previous = token.text;
    }
  }

  std::map<std::string_view, const PtxStatement*> definitions_;
  std::map<std::string_view, int> owners_;  ///< The first unit to use each name keeps it.
  std::map<std::string_view, std::string> renamed_;
  int unit_ = 0;
  std::string header_;
  std::string rest_;
};

}  // namespace

std::string link_ptx(const std::vector<std::string>& modules) {
  if (modules.size() == 1) return modules.front();
  std::vector<Unit> units(modules.size());
  for (size_t index = 0; index < modules.size(); ++index) {
    Unit& unit = units[index];
    unit.tokens = tokens_of(modules[index]);
    for (std::span<const PtxToken> rest = unit.tokens; !rest.empty();) {
      unit.statements.push_back(first_statement(rest));
      rest = rest.subspan(unit.statements.back().tokens.size());
    }
  }
  return Writer(units).text();
}

}  // namespace assay::emulator::cuda
