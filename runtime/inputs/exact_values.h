// Values of the exact domains at assay's edge: from integer arrays and text, and back to them.
// Inside, they are residues or handles.
#pragma once

#include <optional>

#include "domains/tensor/tensor.h"
#include "formats/tensors/csv.h"
#include "graph/dims.h"

namespace assay {

/// Gives the word that stores a cell's value.
CellReader exact_cells(const Graph& graph, const Domain& domain);

/// A tensor of any integer type as the input's storage. An Error names the element that has none.
Tensor from_integers(const Graph& graph, const Input& input, const Tensor& integers);

/// For an input of int or rational.
void check_exact_range(const Graph& graph, const Input& input, const Tensor& tensor,
                       const DimValues& dims);

/// Of a tensor of handles.
struct ExactOutput {
  std::vector<std::string> texts;  ///< In row-major order.
  std::optional<Tensor> integers;  ///< As i64 for int and u64 for zp, if all fit.
  int64_t short_of_digits = 0;     ///< The elements of qp that have fewer than N.
};

ExactOutput exact_output(const Graph& graph, const Domain& domain, const Tensor& tensor);

}  // namespace assay
