// What a backend and each of its lowering rules declare that they can do, as plain data.
// The planner reads nothing else, and the conformance tests are generated from it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "contracts/obligation.h"
#include "contracts/unsupported.h"
#include "domains/algebra/domain.h"

namespace assay {

/// The kinds of step. Each is named for the operator at its heart.
enum class Pattern : uint8_t {
  elementwise,
  reduction,
  scan,
  matmul,
  /// A float sum over blocks, of a function of each block's product of narrow integers.
  block_matmul,
  /// A product or a reduction of a function of attention's scores, which are computed again and not
  /// kept. Records and rule ids call it `chain`.
  recomputed_attention,
  convolution,  ///< With its padding, and what follows it element by element.
  depthwise,    ///< The same where each channel stands alone, as in a pooling too.
  attention,
  gather,
  scatter_add,
  concat,
  scatter,
  sort,
  nonzero,
  factor,
  recurrence,
};

inline constexpr std::array all_patterns = {
    Pattern::elementwise, Pattern::reduction,    Pattern::scan,
    Pattern::matmul,      Pattern::block_matmul, Pattern::recomputed_attention,
    Pattern::convolution, Pattern::depthwise,    Pattern::attention,
    Pattern::gather,      Pattern::scatter_add,  Pattern::concat,
    Pattern::scatter,     Pattern::sort,         Pattern::nonzero,
    Pattern::factor,      Pattern::recurrence};

constexpr std::string_view name_of(Pattern pattern) {
  constexpr std::array names = {
      "elementwise", "reduction", "scan",      "matmul", "block_matmul", "chain",
      "convolution", "depthwise", "attention", "gather", "scatter_add",  "concat",
      "scatter",     "sort",      "nonzero",   "factor", "recurrence"};
  return names[static_cast<size_t>(pattern)];
}

/// The layouts of its operands that a rule covers.
enum class Layouts : uint8_t { any, right_rows_contiguous, crossed, tensor_maps };

constexpr std::string_view name_of(Layouts layouts) {
  constexpr std::array names = {"any strides", "right operand's rows contiguous",
                                "an operand runs across the result's rows",
                                "up to 5 axes of up to 2^30, and heads of up to 128"};
  return names[static_cast<size_t>(layouts)];
}

constexpr std::string_view name_of(Domain::Kind kind) {
  constexpr std::array names = {"plain", "int", "rational", "mod", "gf", "zp", "qp"};
  return names[static_cast<size_t>(kind)];
}

struct RequiredEvidence {
  Claim claim;
  Status status;
};

struct RuleDeclaration {
  std::string id;
  std::vector<Pattern> patterns;
  std::vector<Type> types;
  Layouts layouts = Layouts::any;
  std::vector<Claim> obligations;
  std::vector<RequiredEvidence> required_evidence;
  /// If there are any, it covers only products whose operands may be multiplied in one of these
  /// types. f32 stands for TF32.
  std::vector<Type> operand_types;
  /// The patterns whose floats it can compute in the order of `contract reproducible`.
  std::vector<Pattern> reproduces;
  bool flushes_operands = false;  ///< So for floats it needs `allow ftz`.
  /// The exact domains that it covers. A kernel holds them only as residues below 2^63.
  std::vector<Domain::Kind> domains;
  bool only_in_domains = false;  ///< It covers no step whose core is not in one of them.
};

struct PrimitiveSupport {
  std::string primitive;
  std::vector<Type> types;  ///< Of its operands.
};

struct Capabilities {
  std::string backend;
  std::string target;
  bool reproducible_floats = false;
  std::vector<PrimitiveSupport> primitives;
  /// Why the backend can take no step on this machine.
  std::optional<Unsupported> unavailable;
  bool has_own_memory = false;  ///< Its operands must be copied to it.
  bool stores_narrow = false;   ///< It uses `allow narrow`.
};

}  // namespace assay
