// What the oracle is asked about: a subgraph, and the tensors at its edge.
// The oracle never learns how the subgraph was planned or computed.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "contracts/contract.h"
#include "domains/tensor/tensor.h"
#include "graph/dims.h"
#include "graph/graph.h"

namespace assay::oracle {

struct Subgraph {
  const Graph* graph = nullptr;
  DimValues dims;
  NodeId root = -1;
  Type type = Type::f32;  ///< The root's value is cast to this.
  std::map<NodeId, Tensor> leaves;
  /// For leaves that a kernel computes: how far it may be from each element, as f64 in the same
  /// layout.
  std::map<NodeId, Tensor> radii;
};

/// A node of a subgraph, at the subgraph's sizes.
struct Vertex {
  NodeId id = -1;
  const Node* node = nullptr;
  Extents shape;
  /// Positions in the list of vertices. A call has its body, then its argument if the whole of
  /// its definition lies inside the subgraph.
  std::vector<size_t> operands;
  const Tensor* leaf = nullptr;
  const Tensor* radii = nullptr;
  int64_t size = 0;  ///< The value of the node's size attribute, if it has one.

  [[nodiscard]] size_t axis() const { return static_cast<size_t>(node->axis()); }
  /// A whole mean, variance or softmax, whose stable algorithms are no regrouping of its
  /// definition.
  [[nodiscard]] bool has_own_bound() const { return node->op == Op::call && operands.size() == 2; }
};

/// The subgraph's type, if its result is the vertex's value or a view of that.
std::optional<Type> output_type(const Subgraph& subgraph, const Vertex& vertex);

/// In topological order, so the root is last.
std::vector<Vertex> vertices_of(const Subgraph& subgraph);

/// Throw a DomainError that points at the operator.
[[noreturn]] void fail_on_index(const Subgraph& subgraph, const Vertex& vertex, WideInt index,
                                int64_t extent);
[[noreturn]] void fail_on_integer(const Subgraph& subgraph, const Vertex& vertex);

}  // namespace assay::oracle
