// NumPy's .npy files, in either byte order and either element order.
// A tensor that was read has memory of its own.
#pragma once

#include <string>

#include "domains/tensor/tensor.h"

namespace assay {

/// Two-byte void elements, which is how ml_dtypes saves them, are read as bf16.
Tensor read_npy(const std::string& path);

/// The floats that NumPy lacks are written as the f32 values that they equal, and 4-bit integers as
/// i8.
void write_npy(const std::string& path, const Tensor& tensor);

/// Whether `write_npy` may stand a tensor of the type `wide` for one of `narrow`.
bool is_stored_as(Type narrow, Type wide);
/// Such a tensor in the narrow type, if that holds every element exactly.
std::optional<Tensor> as_narrow(const Tensor& tensor, Type type);

}  // namespace assay
