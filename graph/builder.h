// Adds core nodes to a graph, checking shapes and promoting types as it goes.
// Equal nodes are made once, and complex values become their parts. Mistakes are Errors.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace assay {

struct Derivative;
struct ScanParts;
struct Sheaves;

class GraphBuilder {
 public:
  static constexpr size_t most_nodes = 1'000'000;
  static constexpr size_t most_dims = 64;

  Graph graph;
  /// Stamped on each new node and requirement.
  Place place;
  std::string origin;
  /// For the nodes whose operators have a rule of their own. See derivatives.h.
  std::unordered_map<NodeId, std::shared_ptr<const Derivative>> derivatives;
  std::shared_ptr<Sheaves> sheaves;  ///< See sheaves.h.

  const Node& operator[](NodeId id) const { return graph[id]; }
  [[nodiscard]] int rank(NodeId id) const { return static_cast<int>(graph[id].shape.size()); }
  [[nodiscard]] Size extent(NodeId id, int axis) const;
  /// Counts a negative axis from the end.
  [[nodiscard]] int checked_axis(NodeId id, int64_t axis) const;

  /// Returns the dim as a size.
  Size add_dim(Dim dim);
  /// Fills in the node, and row-major strides if the input has none. Returns its value, which for
  /// a complex type is not the input's own node.
  NodeId add_input(Input input, Type type, const Shape& shape);
  /// An input of gf is stored as its coefficients, along one more axis.
  NodeId add_input(Input input, const Domain& domain, Shape shape);
  /// A value in an exact domain leaves in that domain: cast it first for any other type.
  void add_output(Output output);

  /// Fails now if `slack >= 0` can never hold, and else leaves it to be checked with the sizes.
  void require(const Size& slack, const std::string& message);
  /// min and max, decided here where the ranges of the dims decide them.
  [[nodiscard]] Size least(const Size& left, const Size& right) const;
  [[nodiscard]] Size greatest(const Size& left, const Size& right) const;

  NodeId number(const std::string& text);
  NodeId number(const Size& size);
  NodeId iota(const Shape& shape, int axis);
  NodeId table(const std::vector<int32_t>& indices);
  /// Of a dense vector.
  NodeId table(const Tensor& values);

  /// Broadcasts and promotes the operands.
  NodeId apply(Primitive primitive, std::vector<NodeId> operands);
  NodeId cast(NodeId value, Type type);
  NodeId cast(NodeId value, Domain domain);
  /// To the other value's type or domain.
  NodeId cast_like(NodeId value, NodeId like);
  /// Between a float and the unsigned integer of its size. A computed float is rounded first.
  NodeId reinterpret(NodeId value, Type type);
  NodeId reduce(Reduction reduction, NodeId value, int axis);
  NodeId scan(NodeId value, int axis);
  /// Broadcasts the leading axes.
  NodeId contract(NodeId left, NodeId right, bool causal = false);
  NodeId transpose(NodeId value, const std::vector<int>& permutation);
  NodeId reshape(NodeId value, const Shape& shape);
  NodeId broadcast(NodeId value, const Shape& shape);
  NodeId slice(NodeId value, int axis, const Size& start, const Size& count, int64_t step);
  NodeId concat(std::vector<NodeId> parts, int axis);
  NodeId reverse(NodeId value, int axis);
  /// The index has one axis, or else the value's shape outside `axis`.
  NodeId gather(NodeId value, NodeId index, int axis);
  NodeId scatter_add(NodeId value, NodeId index, NodeId source, int axis);
  NodeId scatter(NodeId value, NodeId index, NodeId source, int axis);
  /// Stable either way. NaN counts as the greatest.
  NodeId argsort(NodeId value, int axis, bool descending = false);
  NodeId nonzero(NodeId value);
  /// The packed node. The two solvers broadcast their leading axes.
  NodeId factor(Factorisation factorisation, std::vector<NodeId> operands);

  // In recurrence.cpp.
  NodeId placeholder(Type type, const Shape& shape, NodeId source = -1);
  /// A value of the loop's body at every step, or else the state with that placeholder at the end.
  NodeId recurrence(const ScanParts& loop, NodeId result, bool is_stacked);

  /// The caller has checked the operands, and broadcast them. A plain `domain` gives an i64.
  NodeId algebra(Algebra algebra, std::vector<NodeId> operands, Domain domain, Shape shape);
  /// Brings the operands to their one exact domain, which it returns. Plain if none has one.
  Domain unify_domains(std::vector<NodeId>& operands);

  /// Broadcasts the parts.
  NodeId complex(NodeId real_part, NodeId imaginary_part);
  /// Of any value: a real one has the imaginary part 0.
  NodeId real(NodeId value);
  NodeId imaginary(NodeId value);

  /// Marks `body` as that operator, for bounds and lowering rules that know it as a whole.
  NodeId call(Composite composite, std::vector<NodeId> operands, NodeId body, int axis = 0,
              bool causal = false);
  /// The same value in a node with this tag, which no untagged node is merged with: a copy
  /// of an elementwise node, or else, and always if `as_view`, a reshape that changes nothing.
  NodeId tagged(NodeId value, const Tag& tag, bool as_view = false);

  [[nodiscard]] Shape broadcast_shape(const Shape& left, const Shape& right) const;

 private:
  NodeId add(Node node);
  /// A node of `value`'s type and shape, with `value` as its operand.
  [[nodiscard]] Node derived(Op op, NodeId value) const;
  /// Brings the operands to one type, and returns it.
  Type unify(std::vector<NodeId>& operands);
  /// As an i8, if it has only 4 bits.
  NodeId computable(NodeId value);
  NodeId integer_literal(NodeId literal, Type type);
  /// The shape of what the index names.
  [[nodiscard]] Shape indexed_shape(NodeId value, NodeId index, int axis) const;
  NodeId scattered(Op op, NodeId value, NodeId index, NodeId source, int axis);
  void check_shape(const Shape& shape);

  // In complex.cpp.
  [[nodiscard]] bool any_complex(const std::vector<NodeId>& values) const;
  /// A linear function of complex values, applied to their real and to their imaginary parts.
  NodeId by_parts(const std::vector<NodeId>& values,
                  const std::function<NodeId(const std::vector<NodeId>&)>& linear);
  /// A product that is linear in each operand, by the rule for (a + bi)(c + di).
  NodeId complex_product(NodeId left, NodeId right,
                         const std::function<NodeId(NodeId, NodeId)>& product);
  NodeId complex_apply(Primitive primitive, const std::vector<NodeId>& operands);
  NodeId complex_input(Input input, Type type, Shape shape);
  Output interleaved(Output output);

  // In exact.cpp.
  [[nodiscard]] bool any_exact(const std::vector<NodeId>& values) const;
  NodeId exact_literal(NodeId literal, const Domain& domain, int depth = 0);
  NodeId exact_exponent(NodeId exponent);
  NodeId exact_apply(Primitive primitive, std::vector<NodeId> operands);
  /// For the operations that need an order, which only `int` and `rational` have.
  void check_ordered(NodeId value) const;
  Output exact_output(Output output);

  std::unordered_map<std::string, NodeId> known_;
  int placeholders_ = 0;
};

}  // namespace assay
