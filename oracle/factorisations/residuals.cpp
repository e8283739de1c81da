// Holds a factorisation's results against the conditions that docs/reference/contracts.md states.
#include <set>

#include "oracle/encoding.h"
#include "oracle/factorisations/factors.h"
#include "oracle/factorisations/matrix.h"

namespace assay::oracle {
namespace {

using Real = long double;

/// What one matrix of the batch must satisfy.
class Conditions {
 public:
  Conditions(const Precision& precision, const Precision& stored, Residuals& found)
      : precision_(precision), stored_(stored), found_(found) {}

  void cholesky(const Matrix& a, const Matrix& l) {
    require(l.lower(false).elements() == l.elements(), "L is not zero above its diagonal");
    for (int64_t i = 0; i < l.rows; ++i) require(l(i, i) > 0, "L's diagonal is not positive");
    by_terms("L L' - A", l, l, a, 2);
  }

  void triangular_solve(const Matrix& a, const Matrix& b, const Matrix& x) {
    by_terms("A X - B", a, x.transposed(), b, 1);
  }

  void solve(const Matrix& a, const Matrix& b, const Matrix& x) {
    const Matrix columns = x.transposed();
    std::vector<Real> sums(static_cast<size_t>(x.columns));
    std::vector<Real> peaks(sums.size());
    x.for_each([&](int64_t i, int64_t j) {
      sums[j] += std::abs(x(i, j));
      peaks[j] = std::max(peaks[j], std::abs(x(i, j)));
    });
    std::vector<Real> rows(static_cast<size_t>(a.rows));
    Real norm = 0;
    a.for_each([&](int64_t i, int64_t j) { norm = std::max(norm, rows[i] += std::abs(a(i, j))); });
    const Real peak = a.greatest_magnitude();
    within("A X - B", a, columns, b, 1, [&](int64_t j, Real) {
      return normwise(a) * std::min(peak * sums[j], norm * peaks[j]);
    });
  }

  void lu(const Matrix& a, const Matrix& packed) {
    const int64_t rank = std::min(a.rows, a.columns);
    Matrix l = Matrix::identity(a.rows, rank);
    Matrix u_columns(a.columns, rank);
    a.for_each([&](int64_t i, int64_t j) { (j < i ? l(i, j) : u_columns(j, i)) = packed(i, j); });
    require(l.greatest_magnitude() <= 1 + 2 * static_cast<Real>(precision_.unit),
            "L has an element above 1, so a pivot was not the greatest");
    std::set<Real> unused;
    for (int64_t i = 0; i < a.rows; ++i) unused.insert(static_cast<Real>(i));
    for (int64_t i = 0; i < a.rows; ++i) unused.erase(packed(i, a.columns));
    require(unused.empty(), "P is no permutation");
    if (!unused.empty()) return;
    Matrix permuted = a;
    a.for_each([&](int64_t i, int64_t j) {
      permuted(i, j) = a(static_cast<int64_t>(packed(i, a.columns)), j);
    });
    by_terms("L U - P A", l, u_columns, permuted, 2);
  }

  void qr(const Matrix& a, const Matrix& packed) {
    const Matrix q = packed.band(0, a.rows);
    const Matrix r_columns = packed.band(a.rows, a.columns);
    require(r_columns.lower(false).elements() == r_columns.elements(),
            "R is not zero below its diagonal");
    for (int64_t k = 0; k < q.columns; ++k)
      require(r_columns(k, k) >= 0, "R's diagonal is negative");
    orthonormal("Q' Q - I", q, a);
    const std::vector<Real> lengths = column_lengths(a);
    within("Q R - A", q, r_columns, a, 2,
           [&](int64_t j, Real) { return normwise(a) * lengths[j]; });
  }

  void svd(const Matrix& a, const Matrix& packed) {
    const Matrix u = packed.band(0, a.rows);
    const Matrix v = packed.band(a.rows + 1, a.columns);
    const std::vector<Real> s = packed.band(a.rows, 1).elements();
    require(std::is_sorted(s.rbegin(), s.rend()), "the singular values do not fall");
    require(s.empty() || s.back() >= 0, "a singular value is negative");
    orthonormal("U' U - I", u, a);
    orthonormal("V' V - I", v, a);
    spectral("U S V' - A", u, s, v, a);
  }

  void eigh(const Matrix& a, const Matrix& packed) {
    const Matrix v = packed.band(1, a.rows);
    const std::vector<Real> values = packed.band(0, 1).elements();
    require(std::is_sorted(values.begin(), values.end()), "the eigenvalues do not rise");
    orthonormal("V' V - I", v, a);
    spectral("V W V' - A", v, values, v, a);
  }

  void require(bool holds, const char* otherwise) {
    if (!holds && found_.fault.empty()) found_.fault = otherwise;
  }

 private:
  [[nodiscard]] Real normwise(const Matrix& a) const {
    return precision_.growth(static_cast<Real>(8 * std::max(a.rows, a.columns) + 128));
  }

  static std::vector<Real> column_lengths(const Matrix& a) {
    std::vector<Real> lengths(static_cast<size_t>(a.columns));
    a.for_each([&](int64_t i, int64_t j) { lengths[j] += a(i, j) * a(i, j); });
    for (Real& length : lengths) length = std::sqrt(length);
    return lengths;
  }

  /// Each element of left right' - expected is at most `bound(column, sum of the terms' sizes)`.
  /// So many of each term's factors are results, whose last rounding comes on top of that.
  template <class Bound>
  void within(const char* name, const Matrix& left, const Matrix& right, const Matrix& expected,
              int results, Bound bound) {
    const auto depth = static_cast<Real>(left.columns);
    const Real underflow = (depth + 1) * (precision_.floor + stored_.floor) *
                           (1 + left.greatest_magnitude() + right.greatest_magnitude());
    // Our own roundings count against the result, so that a pass is never due to them.
    const Real doubt = (depth + 4) * std::numeric_limits<Real>::epsilon();
    expected.for_each([&](int64_t i, int64_t j) {
      if (!found_.fault.empty()) return;
      Real sum = 0;
      Real mass = 0;
      for (int64_t k = 0; k < left.columns; ++k) {
        const Real term = left(i, k) * right(j, k);
        sum += term;
        mass += std::abs(term);
      }
      const Real error = std::abs(sum - expected(i, j)) * (1 + doubt) + doubt * mass;
      const Real share = stored_.growth(static_cast<Real>(results));
      const Real limit =
          (bound(j, mass) * (1 + share) + share * mass + underflow) * (1 - 4 * doubt);
      found_.bound_used = std::max(found_.bound_used, static_cast<double>(error / limit));
      if (error <= limit) return;
      found_.fault = fmt::format("{} is {:.3g} at [{}, {}], where {:.3g} is admitted", name,
                                 sum - expected(i, j), i, j, limit);
    });
  }

  /// The bound of an elimination, in any order, with reciprocals and a square root of 4 ulp.
  void by_terms(const char* name, const Matrix& left, const Matrix& right, const Matrix& expected,
                int results) {
    const Real share = precision_.growth(static_cast<Real>(left.columns + 18));
    within(name, left, right, expected, results, [&](int64_t, Real mass) { return share * mass; });
  }

  void orthonormal(const char* name, const Matrix& columns, const Matrix& a) {
    const Matrix lines = columns.transposed();
    within(name, lines, lines, Matrix::identity(lines.rows, lines.rows), 2,
           [&](int64_t, Real) { return normwise(a); });
  }

  void spectral(const char* name, Matrix left, const std::vector<Real>& values, const Matrix& right,
                const Matrix& a) {
    left.for_each([&](int64_t i, int64_t k) { left(i, k) *= values[k]; });
    Real norm = 0;
    for (const Real length : column_lengths(a)) norm = std::hypot(norm, length);
    within(name, left, right, a, 3, [&](int64_t, Real) { return normwise(a) * norm; });
  }

  const Precision& precision_;
  const Precision& stored_;
  Residuals& found_;
};

Residuals judged(const Problems& problems, const ErrorModel& error_model, const Precision& stored,
                 const Tensor& got) {
  Residuals found;
  Conditions conditions(error_model.working, stored, found);
  for (int64_t batch = 0; batch < problems.count() && found.fault.empty(); ++batch) {
    const Matrix a = problems.operand(0, batch);
    const Matrix b = problems.node().operands.size() == 2 ? problems.operand(1, batch) : a;
    const Matrix result(got, batch);
    conditions.require(result.is_finite(), "an element is infinite or NaN");
    if (!found.fault.empty()) break;
    switch (problems.node().factorisation()) {
      case Factorisation::cholesky: conditions.cholesky(a, result); break;
      case Factorisation::triangular_solve: conditions.triangular_solve(a, b, result); break;
      case Factorisation::solve: conditions.solve(a, b, result); break;
      case Factorisation::lu: conditions.lu(a, result); break;
      case Factorisation::qr: conditions.qr(a, result); break;
      case Factorisation::svd: conditions.svd(a, result); break;
      case Factorisation::eigh: conditions.eigh(a, result); break;
    }
  }
  return found;
}

}  // namespace

Residuals judge_factors(const Subgraph& subgraph, const ErrorModel& error_model, const Tensor& got,
                        Sensitivity* sensitivity, const Precision& stored) {
  const Problems problems(subgraph, error_model);
  Residuals found = judged(problems, error_model, stored, got);
  if (sensitivity == nullptr || !found.fault.empty()) return found;
  const auto try_wrong = [&](MutantStatus& status, bool zeros) {
    if (status == MutantStatus::killed) return;
    const Tensor wrong = allocate(got.type, got.shape);
    bool changed = false;
    for (int64_t i = 0, count = got.count(); i < count; ++i) {
      wrong.set_bits(i, zeros ? 0 : got.bits(got.offset_of((i + 1) % count)));
      changed = changed || value_at<Real>(wrong, i) != value_at<Real>(got, got.offset_of(i));
    }
    if (changed)
      status = judged(problems, error_model, stored, wrong).fault.empty() ? MutantStatus::survived
                                                                          : MutantStatus::killed;
  };
  try_wrong(sensitivity->zeros, true);
  try_wrong(sensitivity->shifted_index, false);
  return found;
}

}  // namespace assay::oracle
