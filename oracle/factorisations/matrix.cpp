#include "oracle/factorisations/matrix.h"

#include "oracle/encoding.h"
#include "oracle/oracle.h"

namespace assay::oracle {

Matrix::Matrix(const Tensor& tensor, int64_t batch)
    : Matrix(tensor.shape[tensor.shape.size() - 2], tensor.shape.back()) {
  Cursor cursor(tensor.shape, tensor.strides, batch * rows * columns);
  for (long double& element : elements_) {
    element = value_at<long double>(tensor, cursor.offset());
    cursor.advance();
  }
}

Matrix Matrix::identity(int64_t height, int64_t width) {
  Matrix result(height, width);
  for (int64_t i = 0; i < std::min(height, width); ++i) result(i, i) = 1;
  return result;
}

Matrix Matrix::transposed() const {
  Matrix result(columns, rows);
  for_each([&](int64_t i, int64_t j) { result(j, i) = (*this)(i, j); });
  return result;
}

Matrix Matrix::band(int64_t first, int64_t count) const {
  Matrix result(count, columns);
  result.for_each([&](int64_t i, int64_t j) { result(i, j) = (*this)(first + i, j); });
  return result;
}

Matrix Matrix::lower(bool mirrored) const {
  Matrix result = *this;
  for_each([&](int64_t i, int64_t j) {
    if (j > i) result(i, j) = mirrored ? (*this)(j, i) : 0;
  });
  return result;
}

long double Matrix::greatest_magnitude() const {
  long double greatest = 0;
  for (const long double element : elements_) greatest = std::max(greatest, std::abs(element));
  return greatest;
}

bool Matrix::is_finite() const {
  return std::all_of(elements_.begin(), elements_.end(),
                     [](long double element) { return std::isfinite(element); });
}

Problems::Problems(const Subgraph& subgraph, const ErrorModel& error_model) : subgraph_(subgraph) {
  for (const NodeId operand : node().operands) {
    operands_.push_back(approximate(
        {subgraph.graph, subgraph.dims, operand, Type::f64, subgraph.leaves}, error_model, 1));
  }
}

int64_t Problems::count() const {
  const Extents& shape = operands_[0].shape;
  return element_count(Extents(shape.begin(), shape.end() - 2));
}

Matrix Problems::operand(size_t which, int64_t batch) const {
  using enum Factorisation;
  const Factorisation kind = node().factorisation();
  Matrix matrix(operands_[which], batch);
  if (which == 0 && (kind == cholesky || kind == eigh || kind == triangular_solve))
    matrix = matrix.lower(kind != triangular_solve);
  if (!matrix.is_finite()) fail(batch, "has an infinity or a NaN");
  return matrix;
}

void Problems::fail(int64_t batch, const std::string& cause) const {
  const Extents& shape = operands_[0].shape;
  const Extents batches(shape.begin(), shape.end() - 2);
  // A definition that solves only to test a condition tags the matrix with its own words.
  const Tag& tag = subgraph_.graph->underlying(node().operands[0]).tag;
  throw DomainError(
      subgraph_.graph->source, node().place,
      fmt::format("{}: the matrix{} {}", node().origin,
                  batches.empty() ? "" : " " + extents_text(indices_of(batch, batches)),
                  tag.kind == Tag::Kind::condition ? tag.text : cause));
}

}  // namespace assay::oracle
