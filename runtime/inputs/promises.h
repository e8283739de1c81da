// An input's promises about its elements' order, and a matrix's structure: whether a tensor keeps
// them.
#pragma once

#include <functional>

#include "domains/tensor/tensor.h"
#include "graph/dims.h"

namespace assay {

bool is_special(const Input& input, long double value);

/// Calls `visit` with the offsets of each row's elements, or of all if `everywhere`. It leaves out
/// those that hold a special value.
void for_each_row(const Input& input, const Tensor& tensor, bool everywhere,
                  const std::function<void(const Extents&)>& visit);

/// The offset of an element of the matrix numbered `batch`, in the last two axes.
int64_t matrix_offset(const Tensor& tensor, int64_t batch, int64_t row, int64_t column);

/// How the tensor breaks a promise, as "it holds 3 twice". Empty if it keeps them all.
std::string broken_promise(const Input& input, const Tensor& tensor, const DimValues& dims);

}  // namespace assay
