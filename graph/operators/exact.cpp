// The operators that only the exact domains have: inverses, elimination and the p-adic ones.
#include "graph/operators/definitions.h"
#include "support/text.h"

namespace assay {
namespace {

using Kind = Domain::Kind;

Symbolic algebra(Algebra wanted, const std::vector<Symbolic>& operands, const Domain& domain,
                 const Shape& shape) {
  std::vector<NodeId> ids;
  ids.reserve(operands.size());
  for (const Symbolic each : operands) ids.push_back(each.id);
  return operands[0].with(operands[0].builder->algebra(wanted, ids, domain, shape));
}

Symbolic padic(Symbolic x) {
  if (!x->domain.is_padic()) fail("needs zp or qp, but got {}", x->type_name());
  return x;
}

Symbolic valuation(Symbolic x) { return algebra(Algebra::valuation, {padic(x)}, {}, x.shape()); }

Symbolic precision(Symbolic x) {
  if (padic(x)->domain.kind == Kind::qp) return algebra(Algebra::precision, {x}, {}, x.shape());
  return x.number(x->domain.exponent).cast_to(Type::i64).repeated(x.shape());
}

Results padic_div(const OperatorCall& call) {
  auto [x, y] = exact_operands(call, "x", "y");
  if (padic(x)->domain.kind == Kind::qp) {
    const Symbolic quotient = x / y;
    return {quotient.id, precision(quotient).id};
  }
  const Shape shape = call.builder().broadcast_shape(x.shape(), y.shape());
  x = x.repeated(shape);
  y = y.repeated(shape);
  const Domain domain = x->domain;
  return {algebra(Algebra::padic_div, {x, y}, domain, shape).id,
          (x.number(domain.exponent) - valuation(y)).id};
}

NodeId truncate(const OperatorCall& call) {
  const Symbolic x = padic(operand(call));
  Domain fewer = x->domain;
  const int64_t digits = call.integer("n");
  if (digits < 1 || digits > fewer.exponent)
    fail("'n' must be from 1 to {}, since precision never rises", fewer.exponent);
  fewer.exponent = static_cast<int>(digits);
  return x.cast_to(fewer).id;
}

Symbolic padic_product(const OperatorCall& call) {
  const auto [a, b] = exact_operands(call, "a", "b");
  return matrix_product(padic(a), b);
}

NodeId padic_dot(const OperatorCall& call) {
  for (const Symbolic each : {operand(call, "a"), operand(call, "b")}) {
    if (each.rank() != 1) fail("needs two vectors, but got {}", each.shape_text());
  }
  return padic_product(call).id;
}

NodeId inverse(const OperatorCall& call) {
  const Symbolic x = operand(call);
  if (!x->domain.is_exact()) fail("needs an exact domain, but got {}; write 1 / x", x->type_name());
  return (x->domain.kind == Kind::integer ? apply(Primitive::pow, x, x.number(-1))
                                          : x.number(1) / x)
      .id;
}

/// Checks the matrices, and returns the shape of their batch.
Shape batch_of(Symbolic a, bool square) {
  if (!a->domain.is_field()) {
    fail("needs an exact field (rational, mod<p> for a prime p, gf or qp), but got {}",
         a->type_name());
  }
  if (a.rank() < 2) fail("needs at least two axes, but got {}", a.shape_text());
  if (square && a.extent(-1) != a.extent(-2))
    fail("needs a square matrix, but got {}", a.shape_text());
  return {a->shape.begin(), a->shape.end() - 2};
}

/// A matrix of int has the determinant and the rank that it has as rationals.
Symbolic over_a_field(Symbolic a) {
  return a->domain.kind == Kind::integer ? a.cast_to(Domain{Kind::rational}) : a;
}

NodeId determinant(const OperatorCall& call) {
  const Symbolic given = operand(call, "a");
  const Symbolic a = over_a_field(given);
  return algebra(Algebra::det, {a}, a->domain, batch_of(a, true)).cast_like(given).id;
}

NodeId rank(const OperatorCall& call) {
  const Symbolic a = over_a_field(operand(call, "a"));
  return algebra(Algebra::rank, {a}, {}, batch_of(a, false)).id;
}

NodeId coefficients(const OperatorCall& call) {
  const Symbolic x = operand(call);
  if (x->domain.kind != Kind::gf) fail("needs gf, but got {}", x->type_name());
  return coefficients_of(x).id;
}

NodeId from_coefficients(const OperatorCall& call) {
  const auto field = domain_named(call.argument("to").word);
  if (!field || field->kind != Kind::gf) fail("'to' must be a gf<p,k>");
  const Symbolic x = operand(call).cast_to(Domain::residues(field->base));
  if (x.rank() == 0 || x.extent(-1) != field->exponent)
    fail("the last axis must have {}, but the shape is {}", counted(field->exponent, "coefficient"),
         x.shape_text());
  return algebra(Algebra::pack, {x}, *field, {x->shape.begin(), x->shape.end() - 1}).id;
}

}  // namespace

std::pair<Symbolic, Symbolic> exact_operands(const OperatorCall& call, const std::string& first,
                                             const std::string& second) {
  GraphBuilder& builder = call.builder();
  std::vector<NodeId> both = {call.tensor(first), call.tensor(second)};
  if (!builder.unify_domains(both).is_exact())
    fail("needs an exact domain, but got {}; cast it first", builder[both[0]].type_name());
  return {{&builder, both[0]}, {&builder, both[1]}};
}

Symbolic solved_exactly(Symbolic a, Symbolic b) {
  std::vector<NodeId> both = {a.id, b.id};
  const Domain field = a.builder->unify_domains(both);
  a = a.with(both[0]);
  b = b.with(both[1]);
  const Shape own_batch = batch_of(a, true);
  const Shape batch = a.builder->broadcast_shape(own_batch, batch_of(b, false));
  if (a.extent(-2) != b.extent(-2)) {
    fail("the right side {} must have as many rows as the matrix {}", b.shape_text(),
         a.shape_text());
  }
  for (Symbolic* each : {&a, &b}) {
    Shape shape = batch;
    shape.insert(shape.end(), {each->extent(-2), each->extent(-1)});
    *each = each->repeated(shape);
  }
  return algebra(Algebra::solve, {a, b}, field, b.shape());
}

std::vector<Operator> exact_operators() {
  return {
      {"inverse", "x", inverse,
       "Each element's inverse, in an [exact domain](exact.md). A non-unit is an error."},
      {"det", "a", determinant, "The determinant, over an exact field or `int`."},
      {"rank", "a", rank, "The rank as i64, over an exact field or `int`."},
      {"valuation", "x", [](const OperatorCall& call) { return valuation(operand(call)).id; },
       "The greatest e with pᵉ dividing x, as far as x is known, as i64. In `zp`, 0 gives N."},
      {"precision", "x", [](const OperatorCall& call) { return precision(operand(call)).id; },
       "The e, as i64, such that x is known modulo pᵉ."},
      {"padic_div", "x, y", padic_div,
       "x/y and its precision. In `zp` it needs v(y) < N and v(x) ≥ v(y), and gives the residue "
       "modulo p^(N − v(y))."},
      {"truncate", "x, n", truncate, "x with n digits, for n ≤ N: a `zp<p,n>` or a `qp<p,n>`."},
      {"padic_dot", "a, b", padic_dot, "The dot product of two p-adic vectors."},
      {"padic_matmul", "a, b", [](const OperatorCall& call) { return padic_product(call).id; },
       "`matmul` of p-adic matrices."},
      {"padic_matmul_add", "a, b, c",
       [](const OperatorCall& call) { return (padic_product(call) + operand(call, "c")).id; },
       "`padic_matmul(a, b) + c`."},
      {"coefficients", "x", coefficients,
       "Of `gf<p,k>`: a last axis of k values of `mod<p>`, lowest degree first."},
      {"from_coefficients", "x, to", from_coefficients, "The reverse, into the field `to`."},
  };
}

}  // namespace assay
