// Declarations of variables and parameters, with their initialisers.
#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/ptx/syntax.h"

namespace assay::emulator {
namespace {

constexpr size_t variable_limit = size_t{1} << 34;
constexpr size_t initializer_limit = size_t{1} << 28;

void parse_attribute_list(Lexer& lexer, Variable& variable) {
  lexer.expect("(");
  do {
    if (lexer.take(".managed")) {
      variable.managed = true;
    } else if (lexer.take(".unified")) {
      lexer.expect("(");
      lexer.expression();
      lexer.expect(",");
      lexer.expression();
      lexer.expect(")");
    } else {
      lexer.expected("'.managed' or '.unified'");
    }
  } while (lexer.take(","));
  lexer.expect(")");
}

void parse_attributes(Lexer& lexer, Variable& variable) {
  bool describes_pointee = false;
  while (lexer.peek().kind == TokenKind::directive) {
    const PtxToken token = lexer.next();
    const std::string_view word = token.text.substr(1);
    if (word == "align") {
      const size_t alignment = lexer.natural(1 << 16, "an alignment");
      if (!std::has_single_bit(alignment)) {
        lexer.reject(token.place, "an alignment must be a power of two");
      }
      if (!describes_pointee) variable.alignment = alignment;
    } else if (word == "v2" || word == "v4" || word == "v8") {
      variable.vector = word[1] - '0';
    } else if (word == "ptr" || (describes_pointee && space_named(word))) {
      describes_pointee = true;
    } else if (word == "attribute") {
      parse_attribute_list(lexer, variable);
    } else if (word == "texref" || word == "samplerref" || word == "surfref") {
      variable.opaque = true;
      variable.type = b64;
    } else if (const auto type = type_named(word); type && (type->bits >= 8 || type == pred)) {
      variable.type = *type;
    } else {
      lexer.reject(token.place, fmt::format("'{}' is not a type", token.text));
    }
  }
  if (variable.type.bits == 0) lexer.expected("a type");
  if (variable.type == pred && variable.space != Space::registers) {
    lexer.reject(lexer.peek().place, "only a register can be a predicate");
  }
}

Relocation parse_address(Lexer& lexer, size_t offset) {
  const bool wrapped = lexer.take("generic");
  if (wrapped) lexer.expect("(");
  Relocation relocation{offset, lexer.expect(TokenKind::word, "a name")};
  if (wrapped) lexer.expect(")");
  if (lexer.at("+") || lexer.at("-")) relocation.addend = lexer.expression().bits;
  return relocation;
}

void parse_element(Lexer& lexer, Variable& variable, size_t offset) {
  const size_t bytes = variable.type.bits / 8;
  if (offset + bytes > initializer_limit) {
    lexer.reject(lexer.peek().place, "an initialiser may cover at most 256 MiB");
  }
  if (variable.initial.size() < offset + bytes) variable.initial.resize(offset + bytes);
  if (lexer.peek().kind == TokenKind::word) {
    variable.relocations.push_back(parse_address(lexer, offset));
    return;
  }
  uint64_t bits = bits_as(lexer.expression(), variable.type);
  if (lexer.take("(")) {  // 0xff00(x) is the second byte of x.
    const int shift = std::countr_zero(bits) & 63;
    if (lexer.peek().kind == TokenKind::word) {
      variable.relocations.push_back(parse_address(lexer, offset));
      variable.relocations.back().shift = shift;
    } else {
      bits = (lexer.expression().bits & bits) >> shift;
    }
    lexer.expect(")");
  }
  std::memcpy(&variable.initial[offset], &bits, std::min(bytes, sizeof bits));
}

/// `sizes[level]` is the size of what a brace at that level holds. Returns the bytes covered.
size_t parse_initializer(Lexer& lexer, Variable& variable, const std::vector<size_t>& sizes,
                         size_t level, size_t offset) {
  if (level + 1 == sizes.size() || !lexer.take("{")) {
    parse_element(lexer, variable, offset);
    return sizes.back();
  }
  size_t used = 0;
  while (!lexer.take("}")) {
    if (used > 0) lexer.expect(",");
    if (used >= sizes[level]) lexer.reject(lexer.peek().place, "too many initial values");
    const bool nested = lexer.at("{");
    parse_initializer(lexer, variable, sizes, level + 1, offset + used);
    used += nested ? sizes[level + 1] : sizes.back();
  }
  return used;
}

void parse_declarator(Lexer& lexer, Variable& variable) {
  const PtxToken name = lexer.expect(TokenKind::word, "a name");
  variable.name = name.text;
  variable.place = name.place;
  if (lexer.take("<")) {
    variable.numbered = lexer.natural(1 << 24, "a count of registers");
    lexer.expect(">");
  }
  std::vector<size_t> extents;
  while (lexer.take("[")) {
    if (extents.size() == 16) lexer.reject(name.place, "an array has at most 16 dimensions");
    extents.push_back(lexer.at("]") ? 0 : lexer.natural(variable_limit, "an array's size"));
    lexer.expect("]");
  }
  if (variable.vector > 1) extents.push_back(variable.vector);

  std::vector<size_t> sizes = {std::max<size_t>(variable.type.bits / 8, 1)};
  variable.alignment = std::max(variable.alignment, sizes[0] * variable.vector);
  for (size_t level = extents.size(); level-- > 0;) {
    if (extents[level] == 0 && level > 0) lexer.reject(name.place, "an inner size is missing");
    if (extents[level] > variable_limit / sizes[0]) {
      lexer.reject(name.place, "a variable may take at most 16 GiB");
    }
    sizes.insert(sizes.begin(), sizes[0] * extents[level]);
  }
  variable.bytes = sizes[0];
  if (!lexer.take("=")) return;
  if (variable.opaque) return lexer.skip_braces();
  if (variable.space != Space::global && variable.space != Space::constant) {
    lexer.reject(name.place, "only .global and .const variables can have initial values");
  }
  if (variable.bytes == 0) sizes[0] = initializer_limit;
  const size_t covered = parse_initializer(lexer, variable, sizes, 0, 0);
  variable.bytes = std::max({variable.bytes, covered, variable.initial.size()});
}

}  // namespace

uint64_t bits_as(PtxNumber number, PtxType type) {
  using enum PtxNumber::Form;
  if (number.form == integer && type.kind != Kind::f32 && type.kind != Kind::f64)
    return number.bits;
  if (number.form == (type.bits == 64 ? real : single) || type.count > 1) return number.bits;
  const double value = number.form == integer ? static_cast<double>(sign_extend(number.bits, 64))
                       : number.form == real
                           ? std::bit_cast<double>(number.bits)
                           : std::bit_cast<float>(static_cast<uint32_t>(number.bits));
  return type.bits == 64 ? std::bit_cast<uint64_t>(value)
                         : std::bit_cast<uint32_t>(static_cast<float>(value));
}

std::vector<Variable> parse_variables(Lexer& lexer, bool is_parameter) {
  const auto space = lexer.peek().kind == TokenKind::directive
                         ? space_named(lexer.peek().text.substr(1))
                         : std::nullopt;
  if (!space || (is_parameter && space != Space::parameter && space != Space::registers)) {
    lexer.expected(is_parameter ? "'.param' or '.reg'" : "a declaration");
  }
  lexer.next();
  Variable common{.space = *space};
  parse_attributes(lexer, common);
  std::vector<Variable> variables;
  do {
    parse_declarator(lexer, variables.emplace_back(common));
  } while (!is_parameter && lexer.take(","));
  if (!is_parameter) lexer.expect(";");
  return variables;
}

}  // namespace assay::emulator
