// The plainest stable algorithm for each factorisation. Their results are judged like any other's.
#include "oracle/factorisations/factors.h"

#include <numeric>
#include <utility>

#include "oracle/encoding.h"
#include "oracle/factorisations/matrix.h"

namespace assay::oracle {
namespace {

using Real = long double;
using Blocks = std::vector<Matrix>;  ///< To be packed, one over another.

constexpr Real epsilon = std::numeric_limits<Real>::epsilon();
constexpr int most_sweeps = 100;

/// None unless the matrix is positive definite with this share taken off its diagonal.
std::optional<Matrix> cholesky(Matrix a, Real margin) {
  for (int64_t i = 0; i < a.rows; ++i) {
    a(i, i) *= 1 - margin;
    for (int64_t j = 0; j <= i; ++j) {
      for (int64_t k = 0; k < j; ++k) a(i, j) -= a(i, k) * a(j, k);
      if (j == i && !(a(i, i) > 0)) return std::nullopt;
      a(i, j) = j == i ? std::sqrt(a(i, i)) : a(i, j) / a(j, j);
    }
  }
  return a.lower(false);
}

/// Eliminates in the first `width` columns. Those from `updated` on only move with their rows.
Matrix eliminated(Matrix a, int64_t width, int64_t updated) {
  for (int64_t k = 0; k < std::min(a.rows, width); ++k) {
    int64_t pivot = k;
    for (int64_t i = k; i < a.rows; ++i)
      pivot = std::abs(a(i, k)) > std::abs(a(pivot, k)) ? i : pivot;
    for (int64_t j = 0; j < a.columns; ++j) std::swap(a(k, j), a(pivot, j));
    for (int64_t i = k + 1; i < a.rows && a(k, k) != 0; ++i) {
      a(i, k) /= a(k, k);
      for (int64_t j = k + 1; j < updated; ++j) a(i, j) -= a(i, k) * a(k, j);
    }
  }
  return a;
}

Matrix beside(const Matrix& left, const Matrix& right) {
  Matrix both(left.rows, left.columns + right.columns);
  left.for_each([&](int64_t i, int64_t j) { both(i, j) = left(i, j); });
  right.for_each([&](int64_t i, int64_t j) { both(i, left.columns + j) = right(i, j); });
  return both;
}

Matrix lu(const Matrix& a) {
  Matrix positions(a.rows, 1);
  positions.for_each([&](int64_t i, int64_t) { positions(i, 0) = static_cast<Real>(i); });
  return eliminated(beside(a, positions), a.columns, a.columns);
}

/// Solves with one triangle of `a`. None if it is singular.
std::optional<Matrix> substituted(const Matrix& a, Matrix x, bool upper) {
  for (int64_t step = 0; step < x.rows; ++step) {
    const int64_t i = upper ? x.rows - 1 - step : step;
    if (a(i, i) == 0) return std::nullopt;
    for (int64_t k = upper ? i + 1 : 0; k < (upper ? x.rows : i); ++k) {
      for (int64_t j = 0; j < x.columns; ++j) x(i, j) -= a(i, k) * x(k, j);
    }
    for (int64_t j = 0; j < x.columns; ++j) x(i, j) /= a(i, i);
  }
  return x;
}

std::optional<Matrix> solve(const Matrix& a, const Matrix& b) {
  const Matrix both = eliminated(beside(a, b), a.columns, a.columns + b.columns);
  return substituted(both, both.transposed().band(a.columns, b.columns).transposed(), true);
}

/// Householder's. Gives Q, and R transposed.
Blocks qr(const Matrix& a) {
  const int64_t rank = std::min(a.rows, a.columns);
  Matrix r = a.transposed();
  Matrix mirrors(rank, a.rows);
  const auto reflect = [&](int64_t k, Matrix& lines) {
    for (int64_t line = 0; line < lines.rows; ++line) {
      Real along = 0;
      for (int64_t i = k; i < a.rows; ++i) along += mirrors(k, i) * lines(line, i);
      for (int64_t i = k; i < a.rows; ++i) lines(line, i) -= along * mirrors(k, i);
    }
  };
  for (int64_t k = 0; k < rank; ++k) {
    Real length = 0;
    for (int64_t i = k; i < a.rows; ++i) length = std::hypot(length, r(k, i));
    if (length == 0) continue;
    const Real scale = std::sqrt(length) * std::sqrt(length + std::abs(r(k, k)));
    for (int64_t i = k; i < a.rows; ++i) mirrors(k, i) = r(k, i) / scale;
    mirrors(k, k) += std::copysign(length, r(k, k)) / scale;
    reflect(k, r);
  }
  Matrix q = Matrix::identity(rank, a.rows);
  for (int64_t k = rank; k-- > 0;) reflect(k, q);
  const Matrix signs = r;
  q.for_each([&](int64_t k, int64_t i) { q(k, i) *= signs(k, k) < 0 ? -1 : 1; });
  Matrix triangle(a.columns, rank);
  triangle.for_each(
      [&](int64_t j, int64_t k) { triangle(j, k) = r(j, k) * (signs(k, k) < 0 ? -1 : 1); });
  return {q.transposed(), triangle.lower(false)};
}

/// Jacobi's rotation, which makes the symmetric [[first, cross], [cross, second]] diagonal.
struct Rotation {
  Real cosine;
  Real sine;

  Rotation(Real first, Real cross, Real second) {
    const Real ratio = (second - first) / (2 * cross);
    const Real tangent = std::copysign(1 / (std::abs(ratio) + std::hypot(ratio, Real{1})), ratio);
    cosine = 1 / std::hypot(tangent, Real{1});
    sine = tangent * cosine;
  }
  void turn(Real& x, Real& y) const {
    const Real first = x;
    x = cosine * first - sine * y;
    y = sine * first + cosine * y;
  }
  void turn_rows(Matrix& a, int64_t p, int64_t q) const {
    for (int64_t k = 0; k < a.columns; ++k) turn(a(p, k), a(q, k));
  }
};

/// Calls `rotate(p, q)` for all pairs, until it returns false for all.
template <class Rotate>
void sweep_pairs(int64_t count, Rotate rotate) {
  bool moved = true;
  for (int sweep = 0; sweep < most_sweeps && std::exchange(moved, false); ++sweep) {
    for (int64_t p = 0; p < count; ++p) {
      for (int64_t q = p + 1; q < count; ++q) moved = rotate(p, q) || moved;
    }
  }
}

/// Row k of `lines` becomes the column that has the place of key k, by rising keys.
Matrix sorted_by(const std::vector<Real>& keys, const Matrix& lines) {
  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t i, int64_t j) { return keys[i] < keys[j]; });
  Matrix result(lines.columns, lines.rows);
  result.for_each([&](int64_t i, int64_t k) { result(i, k) = lines(order[k], i); });
  return result;
}

Blocks eigh(Matrix a) {
  Matrix vectors = Matrix::identity(a.rows, a.rows);
  const Real negligible = epsilon * a.greatest_magnitude();
  sweep_pairs(a.rows, [&](int64_t p, int64_t q) {
    if (std::abs(a(p, q)) <= negligible) return false;
    const Rotation rotation(a(p, p), a(p, q), a(q, q));
    rotation.turn_rows(a, p, q);
    for (int64_t k = 0; k < a.rows; ++k) rotation.turn(a(k, p), a(k, q));
    rotation.turn_rows(vectors, p, q);
    return true;
  });
  Matrix values(a.rows, 1);
  values.for_each([&](int64_t k, int64_t) { values(k, 0) = a(k, k); });
  return {sorted_by(values.elements(), values), sorted_by(values.elements(), vectors)};
}

/// Rotates the columns until they are orthogonal. QR then completes those that are zero.
Blocks svd(const Matrix& a) {
  if (a.rows < a.columns) {
    const Blocks mirrored = svd(a.transposed());
    return {mirrored.rbegin(), mirrored.rend()};
  }
  Matrix lines = a.transposed();
  Matrix vectors = Matrix::identity(a.columns, a.columns);
  const auto dot = [&](int64_t p, int64_t q) {
    Real sum = 0;
    for (int64_t k = 0; k < a.rows; ++k) sum += lines(p, k) * lines(q, k);
    return sum;
  };
  const Real negligible = std::pow(epsilon * a.greatest_magnitude(), 2);
  sweep_pairs(a.columns, [&](int64_t p, int64_t q) {
    const Real first = dot(p, p);
    const Real cross = dot(p, q);
    const Real second = dot(q, q);
    if (std::abs(cross) <= 16 * epsilon * std::sqrt(first * second) + negligible) return false;
    const Rotation rotation(first, cross, second);
    rotation.turn_rows(lines, p, q);
    rotation.turn_rows(vectors, p, q);
    return true;
  });
  Matrix values(a.columns, 1);
  std::vector<Real> falling;
  values.for_each(
      [&](int64_t k, int64_t) { falling.push_back(-(values(k, 0) = std::sqrt(dot(k, k)))); });
  return {qr(sorted_by(falling, lines))[0], sorted_by(falling, values),
          sorted_by(falling, vectors)};
}

Blocks answer(const Problems& problems, int64_t batch, Real margin) {
  const Matrix a = problems.operand(0, batch);
  const auto or_fail = [&](const std::optional<Matrix>& result, const char* cause) {
    if (!result) problems.fail(batch, cause);
    return Blocks{*result};
  };
  switch (problems.node().factorisation()) {
    case Factorisation::cholesky: return or_fail(cholesky(a, margin), "is not positive definite");
    case Factorisation::triangular_solve:
      return or_fail(substituted(a, problems.operand(1, batch), false), "is singular");
    case Factorisation::solve:
      if (margin > 0) {
        const Matrix inverse =
            or_fail(solve(a, Matrix::identity(a.rows, a.rows)), "is singular")[0];
        if (!(inverse.greatest_magnitude() * a.greatest_magnitude() * margin < 1))
          problems.fail(batch, "is singular to working precision");
      }
      return or_fail(solve(a, problems.operand(1, batch)), "is singular");
    case Factorisation::lu: return {lu(a)};
    case Factorisation::qr: return qr(a);
    case Factorisation::svd: return svd(a);
    case Factorisation::eigh: return eigh(a);
  }
  throw Bug("every factorisation has an algorithm");
}

}  // namespace

void factorise(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& result,
               Wariness wariness) {
  const Problems problems(subgraph, error_model);
  const Real largest = error_model.working.largest / (wariness == Wariness::none ? 1 : 4);
  const Real order =
      (*subgraph.graph)[problems.node().operands[0]].shape.back().evaluate(subgraph.dims);
  // A backward error that covers an elimination in f64, or a usual one in the working type.
  const Real margin = wariness == Wariness::none  ? 0
                      : wariness == Wariness::f64 ? order * (order + 1) * 0x1p-51L
                                                  : 4 * (order + 1) * error_model.working.unit;
  Cursor cursor(result.shape, result.strides);
  for (int64_t batch = 0; batch < problems.count(); ++batch) {
    for (const Matrix& block : answer(problems, batch, margin)) {
      if (!block.is_finite() || block.greatest_magnitude() > largest)
        problems.fail(batch, "has a result that overflows");
      for (const Real element : block.elements()) {
        store_value(result, cursor.offset(), cast_value(element, result.type));
        cursor.advance();
      }
    }
  }
}

}  // namespace assay::oracle
