// Factorisations by the system's LAPACK, which is loaded when a plan first needs it.
// It works in f64 whatever the graph's type, and its results are checked like a kernel's.
#include <algorithm>
#include <climits>
#include <cmath>

#include "backends/cpu/rules/rules.h"
#include "support/hash.h"
#include "support/library.h"
#include "support/process.h"

namespace assay::cpu {
namespace {

/// By columns, as LAPACK has them.
struct Matrix {
  int rows;
  int columns;
  int stride = std::max(rows, 1);
  std::vector<double> elements = std::vector<double>(size_t{1} * stride * std::max(columns, 1));

  double& operator()(int row, int column) { return elements[size_t{1} * column * stride + row]; }
  double* data() { return elements.data(); }

  /// In row-major order.
  template <class Visit>
  void for_each(Visit visit) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) visit(row, column, (*this)(row, column));
    }
  }
  /// The first rows and columns of its transpose.
  Matrix transposed(int height, int width) {
    Matrix result{height, width};
    result.for_each([&](int i, int j, double& element) { element = (*this)(j, i); });
    return result;
  }
  void clear_above() {
    for_each([](int i, int j, double& element) { element = j > i ? 0 : element; });
  }
  [[nodiscard]] bool is_finite() const {
    return std::ranges::all_of(elements, [](double element) { return std::isfinite(element); });
  }
};

Matrix matrix_of(const Tensor& tensor, int64_t batch) {
  const int64_t rows = tensor.shape[tensor.shape.size() - 2];
  const int64_t columns = tensor.shape.back();
  // LAPACK counts its workspaces, of a few times this size, in 32 bits.
  if (std::max<int64_t>(rows, 1) * std::max<int64_t>(columns, 1) > INT_MAX / 8)
    fail("a matrix of {} by {} is above LAPACK's limit of 2^28 elements", rows, columns);
  Matrix matrix{static_cast<int>(rows), static_cast<int>(columns)};
  Cursor cursor(tensor.shape, tensor.strides, batch * rows * columns);
  matrix.for_each([&](int, int, double& element) {
    element = tensor.type == Type::f64 ? tensor.read<double>(cursor.offset())
                                       : tensor.read<float>(cursor.offset());
    cursor.advance();
  });
  return matrix;
}

using Blocks = std::vector<Matrix>;  ///< To be packed, one over another.

class Routines {
 public:
  explicit Routines(const Library& library) : library_(library) {}

  /// Whether every routine has had an answer.
  bool succeeded = true;

  Blocks answer(Factorisation kind, Matrix a, Matrix b) {
    switch (kind) {
      case Factorisation::cholesky:
        call<1>("dpotrf_", "L", &a.rows, a.data(), &a.stride);
        return {a};
      case Factorisation::triangular_solve:
        call<3>("dtrtrs_", "L", "N", "N", &a.rows, &b.columns, a.data(), &a.stride, b.data(),
                &b.stride);
        return {b};
      case Factorisation::solve: {
        std::vector<int> pivots(static_cast<size_t>(a.stride));
        call<0>("dgesv_", &a.rows, &b.columns, a.data(), &a.stride, pivots.data(), b.data(),
                &b.stride);
        return {b};
      }
      case Factorisation::lu: return {lu(a)};
      case Factorisation::qr: return qr(a);
      case Factorisation::svd: return svd(a);
      case Factorisation::eigh: break;
    }
    Matrix values{1, a.rows};
    with_workspace<2>("dsyev_", "V", "L", &a.rows, a.data(), &a.stride, values.data());
    return {values, a};
  }

 private:
  /// After the status, Fortran takes the length of each of the `letters` arguments that are text.
  template <size_t letters, class... Arguments>
  void call(const char* routine, Arguments... arguments) {
    int status = 0;
    [&]<size_t... each>(std::index_sequence<each...>) {
      library_.call<void>(routine, arguments..., &status, std::min<size_t>(each + 1, 1)...);
    }
    (std::make_index_sequence<letters>());
    succeeded = succeeded && status == 0;
  }

  template <size_t letters, class... Arguments>
  void with_workspace(const char* routine, Arguments... arguments) {
    double wanted = 1;
    int size = -1;
    call<letters>(routine, arguments..., &wanted, &size);
    size = static_cast<int>(std::clamp<double>(wanted, 1, INT_MAX));
    std::vector<double> workspace(static_cast<size_t>(size));
    call<letters>(routine, arguments..., workspace.data(), &size);
  }

  Matrix lu(Matrix& a) {
    std::vector<int> pivots(static_cast<size_t>(a.stride));
    call<0>("dgetrf_", &a.rows, &a.columns, a.data(), &a.stride, pivots.data());
    succeeded = true;  // A zero pivot is reported, but the factors are whole.
    Matrix packed{a.rows, a.columns + 1};
    packed.for_each([&](int i, int j, double& element) { element = j < a.columns ? a(i, j) : i; });
    for (int k = 0; k < std::min(a.rows, a.columns); ++k)
      std::swap(packed(k, a.columns), packed(pivots[static_cast<size_t>(k)] - 1, a.columns));
    return packed;
  }

  Blocks qr(Matrix& a) {
    int rank = std::min(a.rows, a.columns);
    Matrix scales{rank, 1};
    with_workspace<0>("dgeqrf_", &a.rows, &a.columns, a.data(), &a.stride, scales.data());
    Matrix r = a.transposed(a.columns, rank);
    with_workspace<0>("dorgqr_", &a.rows, &rank, &rank, a.data(), &a.stride, scales.data());
    a.columns = rank;
    for (int k = 0; k < rank; ++k) scales(k, 0) = r(k, k) < 0 ? -1 : 1;
    const auto turn = [&](int, int k, double& element) { element *= scales(k, 0); };
    a.for_each(turn);
    r.for_each(turn);
    r.clear_above();
    return {a, r};
  }

  Blocks svd(Matrix& a) {
    const int rank = std::min(a.rows, a.columns);
    Matrix u{a.rows, rank};
    Matrix s{1, rank};
    Matrix v{rank, a.columns};
    with_workspace<2>("dgesvd_", "S", "S", &a.rows, &a.columns, a.data(), &a.stride, s.data(),
                      u.data(), &u.stride, v.data(), &v.stride);
    return {u, s, v.transposed(a.columns, rank)};
  }

  const Library& library_;
};

bool factorise(const Library& library, const Node& node, const std::vector<Tensor>& operands,
               const Tensor& result) {
  using enum Factorisation;
  const Factorisation kind = node.factorisation();
  const int64_t batches = element_count(Extents(result.shape.begin(), result.shape.end() - 2));
  Cursor cursor(result.shape, result.strides);
  Routines routines(library);
  bool finite = true;
  const auto store = [&](int, int, double element) {
    if (result.type == Type::f32) element = static_cast<float>(element);
    finite = finite && std::isfinite(element);
    result.type == Type::f32 ? result.write(cursor.offset(), static_cast<float>(element))
                             : result.write(cursor.offset(), element);
    cursor.advance();
  };
  for (int64_t batch = 0; batch < batches && routines.succeeded; ++batch) {
    Matrix a = matrix_of(operands[0], batch);
    const Matrix b = operands.size() == 2 ? matrix_of(operands[1], batch) : Matrix{0, 0};
    if (kind == cholesky || kind == triangular_solve || kind == eigh) a.clear_above();
    // Some routines would never finish on a NaN.
    if (!a.is_finite() || !b.is_finite()) return false;
    for (Matrix& block : routines.answer(kind, a, b)) block.for_each(store);
  }
  return routines.succeeded && finite;
}

std::optional<LibraryCall> load() {
  const std::optional<Library> library =
      Library::open(environment("ASSAY_LAPACK", "liblapack.so.3"));
  if (!library || library->find("dgesvd_") == nullptr) return std::nullopt;
  return LibraryCall{
      file_hash(library->path()),
      [library](const Node& node, const std::vector<Tensor>& operands, const Tensor& result) {
        return factorise(*library, node, operands, result);
      }};
}

}  // namespace

std::vector<Rule> lapack_rules(const Target& /*target*/) {
  Rule rule{{.id = "cpu.lapack",
             .patterns = {Pattern::factor},
             .types = {Type::f64, Type::f32},
             .obligations = {Claim::matches_oracle},
             .required_evidence = {{Claim::matches_oracle, Status::tested}}}};
  rule.cost = [](const Region& region, const DimValues& typical) {
    const Shape& matrix = region.views[0].shape;
    return elements(region.result.shape, typical) * elements({matrix.back()}, typical) *
           seconds_per_vector_step;
  };
  rule.library = load;
  rule.missing = "no LAPACK was found; install liblapack3 or set ASSAY_LAPACK";
  return {rule};
}

}  // namespace assay::cpu
