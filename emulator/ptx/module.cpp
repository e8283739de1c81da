// The top level of a module: its header, its variables and the heads of its functions.
#include <charconv>

#include "emulator/ptx/syntax.h"
#include "support/text.h"

namespace assay::emulator {
namespace {

constexpr size_t text_limit = size_t{1} << 30;

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.take("(")) return parameters;
  while (!lexer.take(")")) {
    if (!parameters.empty()) lexer.expect(",");
    parameters.push_back(parse_variables(lexer, true).front());
  }
  return parameters;
}

Dim3 parse_extents(Lexer& lexer) {
  Dim3 extents;
  extents.x = lexer.natural(1 << 16, "an extent");
  if (lexer.take(",")) extents.y = lexer.natural(1 << 16, "an extent");
  if (lexer.take(",")) extents.z = lexer.natural(1 << 16, "an extent");
  return extents;
}

void parse_tuning(Lexer& lexer, PtxFunction& function) {
  while (true) {
    if (lexer.take(".maxntid")) {
      function.max_threads = std::min<uint64_t>(parse_extents(lexer).count(), 1 << 16);
    } else if (lexer.take(".reqntid")) {
      function.required_block = parse_extents(lexer);
    } else if (lexer.take(".reqnctapercluster")) {
      function.required_cluster = parse_extents(lexer);
    } else if (lexer.take(".explicitcluster")) {
      function.needs_a_cluster = true;
    } else if (lexer.take(".blocksareclusters")) {
      function.counts_clusters = true;
    } else if (lexer.take(".maxclusterrank")) {
      function.most_cluster_blocks = lexer.natural(1 << 16, "a count");
    } else if (lexer.take(".minnctapersm") || lexer.take(".maxnctapersm") ||
               lexer.take(".maxnreg") || lexer.take(".abi_preserve") ||
               lexer.take(".abi_preserve_control")) {
      lexer.natural(1 << 16, "a count");
    } else if (lexer.take(".pragma")) {
      while (lexer.peek().kind == TokenKind::string || lexer.at(",")) lexer.next();
      lexer.expect(";");
    } else if (!lexer.take(".noreturn")) {
      break;
    }
  }
}

void parse_function(Lexer& lexer, ModuleSyntax& module) {
  PtxFunction function;
  function.is_kernel = lexer.next().text == ".entry";
  if (!function.is_kernel) function.results = parse_parameters(lexer);
  const PtxToken name = lexer.expect(TokenKind::word, "a function's name");
  function.name = name.text;
  function.parameters = parse_parameters(lexer);
  parse_tuning(lexer, function);
  if (!lexer.take(";")) {
    function.body = lexer.peek();
    lexer.skip_braces();
  }

  PtxFunction*& known = module.function_named[name.text];
  if (known == nullptr) {
    function.number = module.functions.size();
    known = &module.functions.emplace_back(std::move(function));
  } else if (function.body) {
    if (known->body) lexer.reject(name.place, fmt::format("'{}' is defined twice", name.text));
    function.number = known->number;
    *known = std::move(function);
  }
}

void parse_header(Lexer& lexer, ModuleSyntax& module) {
  if (!lexer.take(".version")) lexer.expected("'.version', with which PTX starts");
  lexer.expect(TokenKind::number, "a version");
  lexer.expect(".target");
  const Place place = lexer.peek().place;
  do {
    const std::string_view word = lexer.expect(TokenKind::word, "a target").text;
    if (word.starts_with("sm_") || word.starts_with("compute_")) {
      std::from_chars(word.data() + word.find('_') + 1, word.data() + word.size(), module.target);
    }
  } while (lexer.take(","));
  if (module.target <= 0) lexer.reject(place, "expected a target such as sm_80");
  if (!lexer.take(".address_size") || !lexer.take("64")) {
    lexer.expected("'.address_size 64' (32-bit addresses are not supported)");
  }
}

void parse_file(Lexer& lexer, ModuleSyntax& module) {
  const auto number = static_cast<uint32_t>(lexer.natural(UINT32_MAX, "a file's number"));
  const std::string_view quoted = lexer.expect(TokenKind::string, "a file's name").text;
  module.files[number] = printable(quoted.substr(1, quoted.size() - 2), 4096);
  while (lexer.take(",")) lexer.expression();
}

void parse_alias(Lexer& lexer, ModuleSyntax& module) {
  const PtxToken alias = lexer.expect(TokenKind::word, "a name");
  lexer.expect(",");
  const auto found = module.function_named.find(lexer.peek().text);
  if (found == module.function_named.end()) lexer.expected("a function's name");
  PtxFunction* const function = found->second;
  module.function_named[alias.text] = function;
  lexer.next();
  lexer.expect(";");
}

void add_variables(Lexer& lexer, ModuleSyntax& module, bool external) {
  for (Variable& variable : parse_variables(lexer, false)) {
    variable.external = external;
    if (variable.space == Space::registers || variable.space == Space::parameter ||
        variable.space == Space::local) {
      lexer.reject(variable.place, "this kind of variable belongs inside a function");
    }
    const Variable*& known = module.variable_named[variable.name];
    if (known != nullptr && external) continue;
    if (known != nullptr && !known->external) {
      lexer.reject(variable.place, fmt::format("'{}' is defined twice", variable.name));
    }
    known = &module.variables.emplace_back(std::move(variable));
  }
}

}  // namespace

ModuleSyntax parse_module(const Source& source) {
  if (source.text.size() > text_limit) fail("{}: PTX may be at most 1 GiB", source.name);
  Lexer lexer(source);
  ModuleSyntax module;
  parse_header(lexer, module);
  while (lexer.peek().kind != TokenKind::end) {
    if (lexer.take(".file")) {
      parse_file(lexer, module);
    } else if (lexer.take(".section")) {
      lexer.next();
      lexer.skip_braces();
    } else if (lexer.at(".pragma") || lexer.at(".loc")) {
      lexer.skip_line();
    } else if (lexer.take(".alias")) {
      parse_alias(lexer, module);
    } else {
      const bool external = lexer.take(".extern");
      while (lexer.at(".visible") || lexer.at(".weak") || lexer.at(".common")) lexer.next();
      if (lexer.at(".entry") || lexer.at(".func")) {
        parse_function(lexer, module);
      } else {
        add_variables(lexer, module, external);
      }
    }
  }
  return module;
}

}  // namespace assay::emulator
