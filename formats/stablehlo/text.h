// The functions of a StableHLO module, from MLIR's text as JAX prints it.
// It keeps each operation's operands, attributes and types, and gives none of them a meaning.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "domains/tensor/tensor.h"
#include "support/error.h"

namespace assay::models {

struct HloOperation;

struct HloBlock {
  struct Argument {
    std::string_view name;
    std::string_view type;
    std::string_view label;  ///< What JAX called it, if the text says.
  };

  std::vector<Argument> arguments;
  std::vector<HloOperation> operations;
  std::vector<std::string_view> result_labels;
};

struct HloOperation {
  std::string_view name;  ///< Without "stablehlo." in front.
  Place place;
  std::vector<std::string> results;
  std::vector<std::string_view> operands;
  /// Tokens other than brackets, by the innermost key before them. The key "" has the rest.
  std::map<std::string_view, std::vector<std::string_view>> attributes;
  std::vector<std::string_view> types;  ///< The results' come last.
  std::vector<HloBlock> regions;

  [[nodiscard]] const std::vector<std::string_view>& tokens(std::string_view key) const;
  /// Those of `[0] x [1]` are in two halves.
  [[nodiscard]] Extents integers(std::string_view key, int half = 0) const;
  [[nodiscard]] int64_t integer(std::string_view key) const;
};

/// By name, with its @. The views are into the source's text.
std::map<std::string_view, HloBlock> functions_in(const Source& source);

/// Of "tensor<2x3xf32>".
std::pair<Type, Extents> hlo_type(std::string_view text);
std::string hlo_type(Type type, const Extents& shape);

}  // namespace assay::models
