// NumPy's .npy files, in either byte order and either element order.
// A tensor that was read has memory of its own.
#pragma once

#include <string>

#include "domains/tensor/tensor.h"

namespace assay {

/// Two-byte void elements, which is how ml_dtypes saves them, are read as bf16.
Tensor read_npy(const std::string& path);

/// NumPy has no bf16, so those are written as the f32 values that they equal.
void write_npy(const std::string& path, const Tensor& tensor);

/// An f32 tensor as bf16, if every element is one exactly.
std::optional<Tensor> as_bf16(const Tensor& tensor);
/// The same for an 8-bit float, which is written as f32 too.
std::optional<Tensor> as_fp8(const Tensor& tensor, Type type);

}  // namespace assay
