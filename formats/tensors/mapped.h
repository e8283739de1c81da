// Makes a tensor of bytes in a mapped file.
// Shared by the readers of .npy, safetensors and models.
#pragma once

#include "domains/tensor/tensor.h"
#include "support/files.h"

namespace assay {

/// `bytes` lie in `file`, and must be exactly the dense tensor's. They are copied, so saving the
/// file again cannot change the tensor.
Tensor mapped_tensor(const MappedFile& file, std::string_view bytes, Type type,
                     const Extents& shape);

}  // namespace assay
