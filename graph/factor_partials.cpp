// The tangents of the factorisations, packed as their results are. Only the solvers spell out
// their transposes; the others' are derived.
#include "graph/derivatives.h"

namespace assay {
namespace {

using enum Factorisation;

Formula solved(Factorisation solver, Formula matrix, Formula right) {
  return matrix.with(matrix.builder->factor(solver, {matrix.id, right.id}));
}

Formula upside_down(Formula x) { return x.with(x.builder->reverse(x.id, x.rank() - 2)); }

/// X with A' X = B. Read backwards, an upper triangle is a lower one.
Formula solved_transposed(Factorisation solver, Formula matrix, Formula right) {
  if (solver == solve) return solved(solver, transposed(matrix), right);
  const Formula backwards = upside_down(transposed(upside_down(matrix)));
  return upside_down(solved(solver, backwards, upside_down(right)));
}

/// X with X L' = B.
Formula divided_by_transposed(Formula right, Formula lower) {
  return transposed(solved(triangular_solve, lower, transposed(right)));
}

Formula on_diagonal(Formula square) {
  return equal(square.range(square.extent(-1), 1), square.range(square.extent(-1)));
}

/// The symmetric matrix that a lower triangle stands for.
Formula mirrored(Formula x) { return lower_triangle(x) + transposed(lower_triangle(x, -1)); }

/// Entry (i, j) over row[j] - row[i], and 0 on the diagonal.
Formula over_gaps(Formula square, Formula row) {
  const Formula same = on_diagonal(square);
  return select(same, row.number(0), square / select(same, row.number(1), row - transposed(row)));
}

/// The spectrum, once it is known that its vectors have derivatives. A solve of one equation, which
/// is singular if they have none, makes that an error.
Formula if_distinct(Formula row, bool may_be_zero) {
  const Formula same = equal(row, transposed(row));
  const Formula one = row.filled(1, {});
  const Formula own = may_be_zero ? row.number(0) : masked(is_zero(row), one);
  const Formula faults = select(on_diagonal(same), own, masked(same, one)).summed(-1).summed(-2);
  const std::string cause =
      may_be_zero ? "a repeated eigenvalue" : "a repeated or zero singular value";
  const Formula sound = tagged(masked(is_zero(faults), one),
                               "error: has " + cause + ", so its vectors have no derivative");
  return row * solved(solve, sound, sound.filled(1, sound.shape()));
}

Formula diagonal_row(Formula square) { return masked(on_diagonal(square), square).summed(-2); }

std::vector<Partial> of_solver(Factorisation solver, Formula x, Formula a, Formula b) {
  const auto read = [=](Formula matrix) {
    return solver == solve ? matrix : lower_triangle(matrix);
  };
  const LinearMap back = [=](Formula g) { return solved_transposed(solver, a, g); };
  return {{a.id, [=](Formula tangent) { return -solved(solver, a, product(read(tangent), x)); },
           [=](Formula g) { return -read(product(back(g), transposed(x))); }},
          {b.id, [=](Formula tangent) { return solved(solver, a, tangent); }, back}};
}

Formula cholesky_tangent(Formula lower, Formula change) {
  const Formula inner =
      divided_by_transposed(solved(triangular_solve, lower, mirrored(change)), lower);
  return product(lower,
                 select(on_diagonal(inner), inner * inner.number("0.5"), lower_triangle(inner)));
}

Formula lu_tangent(Formula packed, Formula change) {
  const Size size = change.extent(-1);
  if (change.extent(-2) != size) fail("lu has a derivative only for square matrices");
  const Formula both = packed.sliced(-1, 0, size);
  const Formula lower = select(on_diagonal(both), both.number(1), lower_triangle(both));
  const Formula upper_transposed = lower_triangle(transposed(both));
  const Formula rows = packed.sliced(-1, size, 1).cast_to(Type::i64).repeated(change.shape());
  const Formula pivoted =
      change.with(change.builder->gather(change.id, rows.id, change.rank() - 2));
  const Formula inner =
      divided_by_transposed(solved(triangular_solve, lower, pivoted), upper_transposed);
  const Formula below = lower_triangle(inner, -1);
  return padded(product(lower, below) + product(inner - below, transposed(upper_transposed)), -1, 0,
                1, change.number(0));
}

Formula qr_tangent(Formula packed, Formula change) {
  const Size rows = change.extent(-2);
  const Size columns = change.extent(-1);
  change.builder->require(rows - columns, "qr has no derivative with more columns than rows");
  if (packed.extent(-1) != columns)
    fail("for a derivative of qr, the dims must show rows >= columns");
  const Formula q = packed.sliced(-2, 0, rows);
  const Formula r_transposed = packed.sliced(-2, rows, columns);
  const Formula c = divided_by_transposed(change, r_transposed);
  const Formula e = product(transposed(q), c);
  const Formula upper = e - (lower_triangle(e, -1) - transposed(lower_triangle(e, -1)));
  return joined({c - product(q, upper), product(r_transposed, transposed(upper))}, -2);
}

Formula eigh_tangent(Formula packed, Formula change) {
  const Formula v = packed.sliced(-2, 1, change.extent(-1));
  const Formula e = product(product(transposed(v), mirrored(change)), v);
  return joined(
      {diagonal_row(e), product(v, over_gaps(e, if_distinct(packed.sliced(-2, 0, 1), true)))}, -2);
}

Formula svd_tangent(Formula packed, Formula change) {
  const Size rows = change.extent(-2);
  const Formula u = packed.sliced(-2, 0, rows);
  const Formula s = if_distinct(packed.sliced(-2, rows, 1), false);
  const Formula v = packed.sliced(-2, rows + 1, change.extent(-1));
  const Formula e = product(transposed(u), product(change, v));
  // `moved` is the change times the other side's vectors, and `inside` its part along these.
  const auto turned = [&](Formula vectors, Formula moved, Formula inside) {
    const Formula within = product(vectors, over_gaps(inside * s + transposed(inside * s), s * s));
    if (vectors.extent(-2) == vectors.extent(-1)) return within;
    return within + (moved - product(vectors, inside)) / s;
  };
  return joined({turned(u, product(change, v), e), diagonal_row(e),
                 turned(v, product(transposed(change), u), transposed(e))},
                -2);
}

}  // namespace

Formula with_spectrum_rule(Formula values, Formula packed) {
  const Formula a = packed.with(packed->operands.front());
  const bool is_eigh = packed->factorisation == eigh;
  const Formula v = packed.sliced(-2, is_eigh ? Size(1) : a.extent(-2) + 1, a.extent(-1));
  const Formula u = is_eigh ? v : packed.sliced(-2, 0, a.extent(-2));
  return with_rule(values, {{a.id, [=](Formula change) {
                               const Formula moved =
                                   product(is_eigh ? mirrored(change) : change, v);
                               return (u * moved).summed(-2).reshaped(values.shape());
                             }}});
}

std::vector<Partial> factor_partials(Formula packed) {
  const Formula a = packed.with(packed->operands.front());
  const auto by = [&](Formula (*tangent)(Formula, Formula)) {
    return std::vector<Partial>{{a.id, [=](Formula change) { return tangent(packed, change); }}};
  };
  switch (packed->factorisation) {
    case cholesky: return by(cholesky_tangent);
    case lu: return by(lu_tangent);
    case qr: return by(qr_tangent);
    case svd: return by(svd_tangent);
    case eigh: return by(eigh_tangent);
    case triangular_solve:
    case solve: break;
  }
  return of_solver(packed->factorisation, packed, a, packed.with(packed->operands.back()));
}

}  // namespace assay
