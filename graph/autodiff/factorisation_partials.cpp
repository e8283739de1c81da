// The tangents of the factorisations, packed as their results are. Only the solvers spell out
// their transposes; the others' are derived.
#include "graph/autodiff/derivatives.h"

namespace assay {
namespace {

using enum Factorisation;

Symbolic solved(Factorisation solver, Symbolic matrix, Symbolic right) {
  return matrix.with(matrix.builder->factor(solver, {matrix.id, right.id}));
}

Symbolic upside_down(Symbolic x) { return x.with(x.builder->reverse(x.id, x.rank() - 2)); }

/// X with A' X = B. Read backwards, an upper triangle is a lower one.
Symbolic solved_transposed(Factorisation solver, Symbolic matrix, Symbolic right) {
  if (solver == solve) return solved(solver, transposed(matrix), right);
  const Symbolic backwards = upside_down(transposed(upside_down(matrix)));
  return upside_down(solved(solver, backwards, upside_down(right)));
}

/// X with X L' = B.
Symbolic divided_by_transposed(Symbolic right, Symbolic lower) {
  return transposed(solved(triangular_solve, lower, transposed(right)));
}

Symbolic on_diagonal(Symbolic square) {
  return equal(square.range(square.extent(-1), 1), square.range(square.extent(-1)));
}

/// The symmetric matrix that a lower triangle stands for.
Symbolic mirrored(Symbolic x) { return lower_triangle(x) + transposed(lower_triangle(x, -1)); }

/// Entry (i, j) over row[j] - row[i], and 0 on the diagonal.
Symbolic over_gaps(Symbolic square, Symbolic row) {
  const Symbolic same = on_diagonal(square);
  return select(same, row.number(0), square / select(same, row.number(1), row - transposed(row)));
}

/// The spectrum, once it is known that its vectors have derivatives. A solve of one equation, which
/// is singular if they have none, makes that an error.
Symbolic if_distinct(Symbolic row, bool may_be_zero) {
  const Symbolic same = equal(row, transposed(row));
  const Symbolic one = row.filled(1, {});
  const Symbolic own = may_be_zero ? row.number(0) : masked(is_zero(row), one);
  const Symbolic faults = select(on_diagonal(same), own, masked(same, one)).summed(-1).summed(-2);
  const std::string cause =
      may_be_zero ? "a repeated eigenvalue" : "a repeated or zero singular value";
  const Symbolic sound =
      tagged(masked(is_zero(faults), one), "has " + cause + ", so its vectors have no derivative",
             Tag::Kind::condition);
  return row * solved(solve, sound, sound.filled(1, sound.shape()));
}

Symbolic diagonal_row(Symbolic square) { return masked(on_diagonal(square), square).summed(-2); }

std::vector<Partial> of_solver(Factorisation solver, Symbolic x, Symbolic a, Symbolic b) {
  const auto read = [=](Symbolic matrix) {
    return solver == solve ? matrix : lower_triangle(matrix);
  };
  const LinearMap back = [=](Symbolic g) { return solved_transposed(solver, a, g); };
  return {{a.id, [=](Symbolic tangent) { return -solved(solver, a, product(read(tangent), x)); },
           [=](Symbolic g) { return -read(product(back(g), transposed(x))); }},
          {b.id, [=](Symbolic tangent) { return solved(solver, a, tangent); }, back}};
}

Symbolic cholesky_tangent(Symbolic lower, Symbolic change) {
  const Symbolic inner =
      divided_by_transposed(solved(triangular_solve, lower, mirrored(change)), lower);
  return product(lower,
                 select(on_diagonal(inner), inner * inner.number("0.5"), lower_triangle(inner)));
}

Symbolic lu_tangent(Symbolic packed, Symbolic change) {
  const Size size = change.extent(-1);
  if (change.extent(-2) != size) fail("lu has a derivative only for square matrices");
  const Symbolic both = packed.sliced(-1, 0, size);
  const Symbolic lower = select(on_diagonal(both), both.number(1), lower_triangle(both));
  const Symbolic upper_transposed = lower_triangle(transposed(both));
  const Symbolic rows = packed.sliced(-1, size, 1).cast_to(Type::i64).repeated(change.shape());
  const Symbolic pivoted =
      change.with(change.builder->gather(change.id, rows.id, change.rank() - 2));
  const Symbolic inner =
      divided_by_transposed(solved(triangular_solve, lower, pivoted), upper_transposed);
  const Symbolic below = lower_triangle(inner, -1);
  return padded(product(lower, below) + product(inner - below, transposed(upper_transposed)), -1, 0,
                1, change.number(0));
}

Symbolic qr_tangent(Symbolic packed, Symbolic change) {
  const Size rows = change.extent(-2);
  const Size columns = change.extent(-1);
  change.builder->require(rows - columns, "qr has no derivative with more columns than rows");
  if (packed.extent(-1) != columns)
    fail("for a derivative of qr, the dims must show rows >= columns");
  const Symbolic q = packed.sliced(-2, 0, rows);
  const Symbolic r_transposed = packed.sliced(-2, rows, columns);
  const Symbolic c = divided_by_transposed(change, r_transposed);
  const Symbolic e = product(transposed(q), c);
  const Symbolic upper = e - (lower_triangle(e, -1) - transposed(lower_triangle(e, -1)));
  return joined({c - product(q, upper), product(r_transposed, transposed(upper))}, -2);
}

Symbolic eigh_tangent(Symbolic packed, Symbolic change) {
  const Symbolic v = packed.sliced(-2, 1, change.extent(-1));
  const Symbolic e = product(product(transposed(v), mirrored(change)), v);
  return joined(
      {diagonal_row(e), product(v, over_gaps(e, if_distinct(packed.sliced(-2, 0, 1), true)))}, -2);
}

Symbolic svd_tangent(Symbolic packed, Symbolic change) {
  const Size rows = change.extent(-2);
  const Symbolic u = packed.sliced(-2, 0, rows);
  const Symbolic s = if_distinct(packed.sliced(-2, rows, 1), false);
  const Symbolic v = packed.sliced(-2, rows + 1, change.extent(-1));
  const Symbolic e = product(transposed(u), product(change, v));
  // `moved` is the change times the other side's vectors, and `inside` its part along these.
  const auto rotated = [&](Symbolic vectors, Symbolic moved, Symbolic inside) {
    const Symbolic within = product(vectors, over_gaps(inside * s + transposed(inside * s), s * s));
    if (vectors.extent(-2) == vectors.extent(-1)) return within;
    return within + (moved - product(vectors, inside)) / s;
  };
  return joined({rotated(u, product(change, v), e), diagonal_row(e),
                 rotated(v, product(transposed(change), u), transposed(e))},
                -2);
}

}  // namespace

Symbolic with_spectrum_rule(Symbolic values, Symbolic packed) {
  const Symbolic a = packed.with(packed->operands.front());
  const bool is_eigh = packed->factorisation() == eigh;
  const Symbolic v = packed.sliced(-2, is_eigh ? Size(1) : a.extent(-2) + 1, a.extent(-1));
  const Symbolic u = is_eigh ? v : packed.sliced(-2, 0, a.extent(-2));
  return with_rule(values, {{a.id, [=](Symbolic change) {
                               const Symbolic moved =
                                   product(is_eigh ? mirrored(change) : change, v);
                               return (u * moved).summed(-2).reshaped(values.shape());
                             }}});
}

std::vector<Partial> factor_partials(Symbolic packed) {
  const Symbolic a = packed.with(packed->operands.front());
  const auto by = [&](Symbolic (*tangent)(Symbolic, Symbolic)) {
    return std::vector<Partial>{{a.id, [=](Symbolic change) { return tangent(packed, change); }}};
  };
  switch (packed->factorisation()) {
    case cholesky: return by(cholesky_tangent);
    case lu: return by(lu_tangent);
    case qr: return by(qr_tangent);
    case svd: return by(svd_tangent);
    case eigh: return by(eigh_tangent);
    case triangular_solve:
    case solve: break;
  }
  return of_solver(packed->factorisation(), packed, a, packed.with(packed->operands.back()));
}

}  // namespace assay
