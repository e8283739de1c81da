// A PTX module as it is written: its variables, its functions, and a body's statements.
// Bodies are parsed only when they are needed, so that a large module loads quickly.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "emulator/ptx/lexer.h"
#include "emulator/ptx/types.h"
#include "emulator/report.h"

namespace assay::emulator {

/// A place in an initialiser that holds the address of a variable or a function.
struct Relocation {
  size_t offset = 0;
  PtxToken symbol;
  uint64_t addend = 0;
  int shift = 0;  ///< Where only one byte of the address is wanted.
};

struct Variable {
  std::string_view name;
  Place place;
  Space space = Space::global;
  PtxType type;
  uint32_t vector = 1;
  uint32_t numbered = 0;  ///< For %r<12>, 12.
  size_t bytes = 0;
  size_t alignment = 1;
  bool external = false;
  bool managed = false;
  bool opaque = false;  ///< A texture, sampler or surface.
  std::vector<std::byte> initial;
  std::vector<Relocation> relocations;
};

struct PtxFunction {
  std::string_view name;
  uint32_t number = 0;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<PtxToken> body;  ///< Its opening brace.
  uint32_t max_threads = 0;
  std::optional<Dim3> required_block;
  std::optional<Dim3> required_cluster;
  bool needs_a_cluster = false;  ///< .explicitcluster
  bool counts_clusters = false;  ///< .blocksareclusters: the grid is given in them.
  uint32_t most_cluster_blocks = 0;
};

struct ModuleSyntax {
  int target = 0;  ///< 80 for sm_80.
  std::deque<Variable> variables;
  std::deque<PtxFunction> functions;
  std::unordered_map<std::string_view, const Variable*> variable_named;
  std::unordered_map<std::string_view, PtxFunction*> function_named;
  std::map<uint32_t, std::string> files;
};

struct PtxTerm {
  enum class Form : uint8_t { name, number, address, list };
  Form form = Form::name;
  bool negated = false;   ///< !p
  std::string_view name;  ///< Empty in an address that is only a number.
  PtxNumber number;       ///< Also the offset from a name.
  std::vector<PtxTerm> items;
  std::string_view partner;  ///< The q of p|q.
  Place place;
};

/// What one .loc says.
struct PtxLocation {
  uint32_t file = 0;
  uint32_t line = 0;
  int inlined_at = -1;  ///< An earlier location of the same body.
};

struct PtxStatement {
  std::string_view opcode;
  std::optional<PtxTerm> guard;
  std::vector<PtxTerm> operands;
  Place place;
  int scope = 0;
  int location = -1;
};

struct PtxScope {
  int parent = -1;
  std::unordered_map<std::string_view, const Variable*> variables;
  std::unordered_map<std::string_view, const Variable*> numbered;
  std::unordered_map<std::string_view, size_t> labels;  ///< The statement that follows each.
  std::unordered_map<std::string_view, std::vector<PtxTerm>> target_lists;
};

struct Body {
  std::deque<Variable> variables;
  std::vector<PtxScope> scopes;
  std::vector<PtxStatement> statements;
  std::vector<PtxLocation> locations;
  Place end;
};

ModuleSyntax parse_module(const Source& source);
Body parse_body(const Source& source, const PtxFunction& function);

/// One declaration from its state space on. In a parameter list it declares only one name.
std::vector<Variable> parse_variables(Lexer& lexer, bool is_parameter);

/// The bits of a literal as a value of `type`.
uint64_t bits_as(PtxNumber number, PtxType type);

}  // namespace assay::emulator
