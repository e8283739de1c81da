// Factorisations and solvers. Each unpacks the one matrix that its core node gives.
#include "graph/autodiff/derivatives.h"

namespace assay {
namespace {

using enum Primitive;

Symbolic factored(Factorisation factorisation, Symbolic a) {
  return a.with(a.builder->factor(factorisation, {a.id}));
}

/// Along the rows (-2) or the columns (-1).
Symbolic part(Symbolic x, int axis, const Size& first, const Size& count) {
  return x.with(x.builder->slice(x.id, x.rank() + axis, first, count, 1));
}

Symbolic row(Symbolic x, const Size& which) {
  Shape shape = x->shape;
  shape.erase(shape.end() - 2);
  return part(x, -2, which, 1).reshaped(shape);
}

Symbolic reversed(Symbolic x, int axis) {
  return x.with(x.builder->reverse(x.id, x.rank() + axis));
}

Symbolic positions(Symbolic x, const Size& rows, const Size& columns, int axis) {
  return x.with(x.builder->iota({rows, columns}, axis));
}

/// A right side with one axis is a column.
NodeId solved(const OperatorCall& call, Factorisation factorisation, bool upper) {
  Symbolic a = operand(call, "a");
  const Symbolic given = operand(call, "b");
  Symbolic b = given.rank() == 1 ? given.reshaped({given.extent(0), 1}) : given;
  // Read from its last element backwards, an upper triangle is a lower one.
  const bool backwards = upper && a.rank() >= 2 && b.rank() >= 2;
  if (backwards) {
    a = reversed(reversed(a, -1), -2);
    b = reversed(b, -2);
  }
  const bool is_exact = a->domain.is_exact() && factorisation == Factorisation::solve;
  Symbolic x =
      is_exact ? solved_exactly(a, b) : a.with(call.builder().factor(factorisation, {a.id, b.id}));
  if (backwards) x = reversed(x, -2);
  return given.rank() == 1 ? x.reshaped({x->shape.begin(), x->shape.end() - 1}).id : x.id;
}

Results lu(const OperatorCall& call) {
  const Symbolic a = operand(call, "a");
  const Symbolic packed = factored(Factorisation::lu, a);
  const Size rows = a.extent(-2);
  const Size columns = a.extent(-1);
  const Size rank = call.builder().least(rows, columns);
  const Symbolic zero = a.number(0);
  const Symbolic chosen = apply(eq, part(packed, -1, columns, 1), positions(a, rows, rows, 1));
  const Symbolic p = a.with(call.builder().cast(chosen.id, packed->type));
  const Symbolic down = positions(a, rows, rank, 0);
  const Symbolic across = positions(a, rows, rank, 1);
  const Symbolic l = apply(where, apply(lt, across, down), part(packed, -1, 0, rank),
                           apply(where, apply(eq, across, down), a.number(1), zero));
  const Symbolic above = apply(le, positions(a, rank, columns, 0), positions(a, rank, columns, 1));
  return {p.id, l.id,
          apply(where, above, part(part(packed, -1, 0, columns), -2, 0, rank), zero).id};
}

Results qr(const OperatorCall& call) {
  const Symbolic a = operand(call, "a");
  const Symbolic packed = factored(Factorisation::qr, a);
  return {part(packed, -2, 0, a.extent(-2)).id,
          transposed(part(packed, -2, a.extent(-2), a.extent(-1))).id};
}

Results svd(const OperatorCall& call) {
  const Symbolic a = operand(call, "a");
  const Symbolic packed = factored(Factorisation::svd, a);
  const Size rows = a.extent(-2);
  return {part(packed, -2, 0, rows).id, with_spectrum_rule(row(packed, rows), packed).id,
          transposed(part(packed, -2, rows + 1, a.extent(-1))).id};
}

Results eigh(const OperatorCall& call) {
  const Symbolic a = operand(call, "a");
  const Symbolic packed = factored(Factorisation::eigh, a);
  return {with_spectrum_rule(row(packed, 0), packed).id, part(packed, -2, 1, a.extent(-1)).id};
}

}  // namespace

std::vector<Operator> matrix_operators() {
  using enum Factorisation;
  return {
      {"cholesky", "a",
       [](const OperatorCall& call) { return factored(cholesky, operand(call, "a")).id; },
       "The lower L with a = L L'. It reads the lower triangle of a positive definite matrix."},
      {"triangular_solve", "a, b, upper?",
       [](const OperatorCall& call) { return solved(call, triangular_solve, call.flag("upper")); },
       "X with a X = b. It reads the lower triangle of a, or the upper one."},
      {"solve", "a, b", [](const OperatorCall& call) { return solved(call, solve, false); },
       "X with a X = b, in floats or an exact field. A singular matrix is an error."},
      {"lu", "a", assay::lu, "P, L and U with P a = L U, by partial pivoting. L's diagonal is 1."},
      {"qr", "a", assay::qr, "The thin Q and R with a = Q R. R's diagonal is not negative."},
      {"svd", "a", assay::svd, "The thin U, s and V' with a = U diag(s) V'. s falls."},
      {"eigh", "a", assay::eigh,
       "The rising eigenvalues, and their vectors as columns. It reads the lower triangle."},
  };
}

}  // namespace assay
