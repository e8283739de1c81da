// What the builder does where a value is in an exact domain: literals, casts and primitives.
#include "domains/algebra/number_theory.h"
#include "domains/algebra/value_table.h"
#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

using enum Primitive;
using Kind = Domain::Kind;

constexpr int deepest_exact_literal = 500;

/// None unless the text is a whole number.
std::optional<uint64_t> residue_of(std::string_view text, uint64_t modulus) {
  const bool negative = text.starts_with('-');
  WideInt residue = 0;
  for (const char digit : text.substr(negative ? 1 : 0)) {
    if (digit < '0' || digit > '9') return std::nullopt;
    residue = (residue * 10 + (digit - '0')) % modulus;
  }
  return static_cast<uint64_t>(negative ? (modulus - residue) % modulus : residue);
}

bool is_residue(const Domain& domain) {
  return domain.kind == Kind::mod || domain.kind == Kind::zp;
}

/// Whether the modulus of one ring of residues divides that of another.
bool divides(const Domain& part, const Domain& whole) {
  if (const auto modulus = part.word_modulus())
    return power_mod(whole.base % *modulus, static_cast<uint64_t>(whole.exponent), *modulus) == 0;
  return part.base == whole.base && part.exponent <= whole.exponent;
}

/// A cast either keeps sums and products, or takes a value's representative.
bool can_cast(const Domain& from, const Domain& to) {
  if (from.is_ordered()) return true;
  if (from.kind == Kind::gf) return false;
  if (to.is_ordered()) return from.kind != Kind::qp || to.kind == Kind::rational;
  if (from.kind == Kind::qp || to.kind == Kind::qp)
    return from.is_padic() && to.is_padic() && from.base == to.base;
  return divides(is_residue(to) ? to : Domain::residues(to.base), from);
}

Symbolic by_squaring(Symbolic x, uint64_t exponent) {
  if (exponent < 2) return exponent == 0 ? x.filled(1, x.shape()) : x;
  const Symbolic root = by_squaring(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

}  // namespace

bool accepts(Primitive primitive, const Domain& domain) {
  if (contains(std::array{add, sub, mul, div, neg, square, pow, eq, ne, where}, primitive))
    return true;
  if (primitive == sqrt || primitive == log2) return domain.kind == Kind::integer;
  return domain.is_ordered() &&
         contains(std::array{abs, maximum, minimum, floor, remainder, lt, le}, primitive);
}

bool GraphBuilder::any_exact(const std::vector<NodeId>& values) const {
  return std::ranges::any_of(values, [&](NodeId id) { return graph[id].domain.is_exact(); });
}

void GraphBuilder::check_ordered(NodeId value) const {
  const Domain& domain = graph[value].domain;
  if (domain.is_exact() && !domain.is_ordered()) fail("{} has no order", domain.name());
}

NodeId GraphBuilder::add_input(Input input, const Domain& domain, Shape shape) {
  if (domain.kind == Kind::gf) {
    const Shape declared = shape;
    add_inner_axis(input.layout, shape, domain.exponent);
    shape.emplace_back(domain.exponent);
    const NodeId coefficients = add_input(std::move(input), Domain::residues(domain.base), shape);
    return algebra(Algebra::pack, {coefficients}, domain, declared);
  }
  if (input.range && domain.has_handles() && !domain.is_ordered())
    fail("{} has no order, so it takes no range", domain.name());
  const NodeId id = add_input(std::move(input), domain.storage(), shape);
  graph.nodes[static_cast<size_t>(id)].domain = domain;
  if (domain.has_handles() && !graph.values) graph.values = std::make_shared<ValueTable>();
  return id;
}

Output GraphBuilder::exact_output(Output output) {
  if (const Node node = graph[output.node]; node.domain.kind == Kind::gf) {
    if (!output.layout.strides.empty())
      add_inner_axis(output.layout, node.shape, node.domain.exponent);
    output.node = coefficients_of({this, output.node}).id;
  }
  output.type = graph[output.node].type;
  return output;
}

NodeId GraphBuilder::exact_literal(NodeId literal, const Domain& domain, int depth) {
  const Node node = graph[literal];
  if (node.op == Op::size) return cast(integer_literal(literal, Type::i64), domain);
  if (node.op == Op::constant) {
    const auto modulus = domain.word_modulus();
    const auto residue = residue_of(node.constant(), modulus.value_or(1));
    const bool has_fractions = domain.kind == Kind::rational || domain.kind == Kind::qp;
    if (!residue && (!has_fractions || node.constant().find_first_of("in") != std::string::npos))
      fail("{} is not a value of {}", printable(node.constant()), domain.name());
    return add({.op = Op::constant,
                .type = domain.storage(),
                .attributes = Constant{modulus ? std::to_string(*residue) : node.constant()},
                .domain = domain});
  }
  // A literal may use another many times over.
  const std::string key = fmt::format("literal {} in {}", literal, domain.name());
  if (known_.contains(key)) return known_[key];
  if (depth > deepest_exact_literal)
    fail("a literal is nested deeper than the limit of {}", depth - 1);
  if (node.primitive() == div && domain.kind == Kind::integer)
    fail("a literal with a fraction cannot meet int; cast the tensor to rational first");
  if (!accepts(node.primitive(), domain) || node.primitive() == sqrt || node.primitive() == log2)
    fail("a literal with {} in it cannot meet {}", name_of(node.primitive()), domain.name());
  std::vector<NodeId> operands = node.operands;
  for (size_t i = 0; i < (node.primitive() == pow ? 1 : operands.size()); ++i)
    operands[i] = exact_literal(operands[i], domain, depth + 1);
  const NodeId made = exact_apply(node.primitive(), operands);
  return known_[key] = made;
}

NodeId GraphBuilder::exact_exponent(NodeId exponent) {
  const Node node = graph[exponent];
  if (node.literal) {
    const bool is_word = node.op == Op::size ||
                         (node.op == Op::constant && Argument::number(*this, node.constant()).size);
    return is_word ? integer_literal(exponent, Type::i64)
                   : exact_literal(exponent, {Kind::integer});
  }
  if (!is_integer(node.type) || (node.domain.is_exact() && node.domain.kind != Kind::integer))
    fail("the exponent must be an integer, but is {}", node.type_name());
  return exponent;
}

Domain GraphBuilder::unify_domains(std::vector<NodeId>& operands) {
  const auto first = std::ranges::find_if(operands, [&](NodeId id) { return any_exact({id}); });
  if (first == operands.end()) return {};
  Domain domain = graph[*first].domain;
  for (NodeId& id : operands) {
    const Node& node = graph[id];
    if (node.domain != domain && !node.literal && node.type != Type::boolean)
      fail("{} and {} do not mix; cast one first", domain.name(), node.type_name());
    id = cast(id, domain);
  }
  return domain;
}

NodeId GraphBuilder::exact_apply(Primitive primitive, std::vector<NodeId> operands) {
  if (primitive == square) return exact_apply(mul, {operands[0], operands[0]});
  Node node{.op = Op::elementwise, .operands = operands, .attributes = primitive};
  if (primitive == where && graph[operands[0]].type != Type::boolean)
    fail("the condition must be bool, but is {}", graph[operands[0]].type_name());
  if (primitive == where) operands.erase(operands.begin());
  if (primitive == pow) {
    node.operands[1] = exact_exponent(operands[1]);
    if (!graph[operands[0]].literal && any_exact({operands[0]})) operands.pop_back();
  }
  const Domain domain = unify_domains(operands);
  std::ranges::copy(operands, node.operands.begin() + (primitive == where ? 1 : 0));
  if (domain.kind == Kind::integer && (primitive == floor || primitive == round))
    return operands[0];
  if (!accepts(primitive, domain)) fail("is not defined for {}", domain.name());

  // With a constant, these two are products, which have kernels.
  const Node last = graph[node.operands.back()];
  if (const auto modulus = domain.word_modulus(); modulus && last.op == Op::constant) {
    const Symbolic x{this, operands[0]};
    if (primitive == pow && !last.domain.is_exact() && !last.constant().starts_with('-'))
      return by_squaring(x, std::stoull(last.constant())).id;
    if (primitive == div) {
      const auto inverse = inverse_mod(std::stoull(last.constant()), *modulus);
      if (!inverse)
        fail("{} is not a unit of {}, so it has no inverse", last.constant(), domain.name());
      return (x * x.number(std::to_string(*inverse))).id;
    }
  }
  node.type = is_comparison(primitive) ? Type::boolean : domain.storage();
  if (!is_comparison(primitive)) node.domain = domain;
  for (const NodeId id : node.operands) node.shape = broadcast_shape(node.shape, graph[id].shape);
  for (NodeId& id : node.operands) id = broadcast(id, node.shape);
  return add(node);
}

NodeId GraphBuilder::cast(NodeId value, Domain domain) {
  const Node& from = graph[value];
  if (from.domain == domain) return value;
  if (from.literal) return exact_literal(value, domain);
  if (is_float(part_type(from.type)))
    fail("{} has no cast to {}; cast it to an integer first", from.type_name(), domain.name());
  if (from.domain.is_exact() && !can_cast(from.domain, domain)) {
    fail(
        "{} has no cast to {}{}", from.type_name(), domain.name(),
        is_residue(from.domain) ? "; to take its representative, cast it to int or u64 first" : "");
  }
  Node node = derived(Op::cast, value);
  node.type = domain.storage();
  node.domain = std::move(domain);
  return add(node);
}

NodeId GraphBuilder::cast_like(NodeId value, NodeId like) {
  return any_exact({like}) ? cast(value, graph[like].domain) : cast(value, graph[like].type);
}

NodeId GraphBuilder::algebra(Algebra algebra, std::vector<NodeId> operands, Domain domain,
                             Shape shape) {
  check_shape(shape);
  return add({.op = Op::algebra,
              .type = domain.is_exact() ? domain.storage() : Type::i64,
              .shape = std::move(shape),
              .operands = std::move(operands),
              .attributes = algebra,
              .domain = std::move(domain)});
}

}  // namespace assay
