// Works out small tensors while a model is read, since models compute their shapes as tensors.
// It only decides shapes and attributes. No result of a graph comes from it unchecked.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "domains/tensor/tensor.h"
#include "graph/graph.h"

namespace assay::models {

/// Integers and bools are sizes, so they may depend on dims. No size holds -2^63, so that is a
/// real.
using KnownNumber = std::variant<Size, double>;

std::optional<double> real_of(const KnownNumber& number);

/// Nothing for a tensor that is large, or of a type that no shape has.
std::optional<std::vector<KnownNumber>> numbers_in(const Tensor& tensor);

struct KnownValue {
  std::optional<std::vector<KnownNumber>> numbers;  ///< In row-major order.
  std::set<std::string> inputs;                     ///< The model's own, that they follow from.
};

class KnownValues {
 public:
  /// For an input node, before it is asked about.
  void set(NodeId input, KnownValue knowledge) { inputs_[input] = std::move(knowledge); }
  const KnownValue& of(const Graph& graph, NodeId id);

 private:
  std::map<NodeId, KnownValue> inputs_;
  std::vector<KnownValue> nodes_;
};

}  // namespace assay::models
