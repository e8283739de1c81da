// Arithmetic in gf<p,k>, rewritten on coefficients modulo p, where there are kernels.
#include <map>
#include <set>

#include "domains/algebra/number_theory.h"
#include "domains/tensor/tensor.h"
#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

using enum Primitive;

/// The table of products has k^3 entries, and each elementwise product takes as many steps.
constexpr int greatest_rewritten_degree = 16;

Shape with_last(Shape shape, const Size& extent) {
  shape.push_back(extent);
  return shape;
}

class Rewriter {
 public:
  explicit Rewriter(Symbolic root)
      : root_(root),
        builder_(*root.builder),
        field_(root->domain),
        prime_field_(Domain::residues(field_.base)),
        degree_(field_.exponent) {}

  Symbolic run() {
    std::set<NodeId> needed = {root_.id};
    // Operands have lower numbers, so each is met after all its users.
    for (auto each = needed.end(); each != needed.begin();) {
      const Node& node = builder_[*--each];
      for (const NodeId operand : node.operands) {
        if (can_rewrite(node) && builder_[operand].domain == field_) needed.insert(operand);
      }
    }
    const Place place = builder_.place;
    const std::string origin = builder_.origin;
    for (const NodeId id : needed) {
      const Node node = builder_[id];
      builder_.place = node.place;
      builder_.origin = node.origin;
      const NodeId made = done_[id] = rewritten(id, node).id;
      if (node.is_operator_result() && builder_[made].op != Op::input)
        builder_.graph.nodes[static_cast<size_t>(made)].rounding = RoundingPoint::operator_result;
    }
    builder_.place = place;
    builder_.origin = origin;
    return root_.with(done_.at(root_.id));
  }

 private:
  [[nodiscard]] bool can_rewrite(const Node& node) const {
    const auto is_deep = [&](NodeId id) { return builder_[id].shape.size() >= most_axes; };
    if (std::ranges::any_of(node.operands, is_deep)) return false;
    const bool multiplies = degree_ <= greatest_rewritten_degree;
    switch (node.op) {
      case Op::elementwise:
        return node.primitive() == mul
                   ? multiplies
                   : contains(std::array{add, sub, neg, where}, node.primitive());
      case Op::contract: return multiplies && !node.is_causal();
      case Op::reduce: return node.reduction() == Reduction::sum;
      case Op::gather: return builder_.rank(node.operands[1]) == 1;
      case Op::algebra: return node.algebra() == Algebra::pack;
      default:
        return node.is_index_map() ||
               contains(std::array{Op::constant, Op::cast, Op::scan, Op::concat}, node.op);
    }
  }

  [[nodiscard]] Symbolic embedded(Symbolic residue) const {
    return masked(is_zero(root_.range(degree_)), residue.cast_to(prime_field_).unsqueezed(-1));
  }

  /// [k, k * k]: at (j, i * k + m), coefficient m of x^(i + j).
  [[nodiscard]] Symbolic products() const {
    const auto k = static_cast<size_t>(degree_);
    const auto along = [&](int axis) { return root_.with(builder_.iota(Shape(3, degree_), axis)); };
    const Symbolic exponent = along(0) + along(1);
    const Symbolic entry = exponent * root_.number(degree_) + along(2);
    Symbolic table = equal(exponent, along(2)).cast_to(prime_field_);
    Polynomial power(k);
    power.back() = 1;
    for (size_t high = k; high + 1 < 2 * k; ++high) {
      Polynomial x(k);
      x[1] = 1;
      power = multiply_mod(power, x, field_.polynomial, field_.base);
      for (size_t m = 0; m < k; ++m) {
        if (power[m] == 0) continue;
        table = select(equal(entry, root_.number(std::to_string(high * k + m))),
                       root_.number(std::to_string(power[m])), table);
      }
    }
    return table.reshaped({degree_, degree_ * degree_});
  }

  /// Multiplying by an element is a linear map. These are the matrices, as [..., k, k].
  [[nodiscard]] Symbolic matrices(Symbolic b, const Shape& leading) const {
    return product(b.reshaped({element_count(leading), degree_}), products())
        .reshaped(with_last(with_last(leading, degree_), degree_));
  }

  [[nodiscard]] Symbolic contracted(Symbolic a, Symbolic b, const Shape& shape) const {
    const Shape batch(shape.begin(), shape.end() - 2);
    const Size depth = a.extent(-2);
    const Symbolic right =
        matrices(b, {element_count(batch) * depth, shape.back()})
            .permuted({0, 2, 1, 3})
            .reshaped(with_last(with_last(batch, depth * degree_), shape.back() * degree_));
    return product(a.reshaped(with_last(with_last(batch, a.extent(-3)), depth * degree_)), right);
  }

  [[nodiscard]] Symbolic rewritten(NodeId id, const Node& node) const {
    const Shape shape = with_last(node.shape, degree_);
    if (!can_rewrite(node))
      return root_.with(builder_.algebra(Algebra::unpack, {id}, prime_field_, shape));
    if (node.op == Op::constant) return embedded(root_.number(node.constant()));
    std::vector<Symbolic> operands;
    operands.reserve(node.operands.size());
    for (const NodeId operand : node.operands)
      operands.push_back(root_.with(done_.contains(operand) ? done_.at(operand) : operand));
    const Symbolic x = operands[0];
    switch (node.op) {
      case Op::algebra: return x;
      case Op::cast: return embedded(x);
      case Op::reduce: return x.summed(node.axis());
      case Op::scan: return x.with(builder_.scan(x.id, node.axis()));
      case Op::contract: return contracted(x, operands[1], node.shape).reshaped(shape);
      case Op::reshape: return x.reshaped(shape);
      case Op::broadcast: return x.repeated(shape);
      case Op::concat: return joined(operands, node.axis());
      case Op::gather: return x.with(builder_.gather(x.id, operands[1].id, node.axis()));
      case Op::slice:
        return x.with(builder_.slice(x.id, node.axis(), node.slice().start,
                                     shape[static_cast<size_t>(node.axis())], node.slice().step));
      case Op::transpose: {
        std::vector<int> order = node.permutation();
        order.push_back(x.rank() - 1);
        return x.permuted(order);
      }
      default: break;
    }
    if (node.primitive() == where) return select(x.unsqueezed(-1), operands[1], operands[2]);
    if (node.primitive() == neg) return -x;
    if (node.primitive() != mul) return apply(node.primitive(), x, operands[1]);
    const Size count = element_count(node.shape);
    return (x.reshaped({count, degree_, 1}) * matrices(operands[1], {count}))
        .summed(1)
        .reshaped(shape);
  }

  Symbolic root_;
  GraphBuilder& builder_;
  Domain field_;
  Domain prime_field_;
  int degree_;
  std::map<NodeId, NodeId> done_;
};

}  // namespace

Symbolic coefficients_of(Symbolic x) { return Rewriter(x).run(); }

}  // namespace assay
