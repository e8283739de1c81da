// A tensor amid poison: before it, after it and in its gaps. It shows a stray write, and an element
// that was never written. Its address is as badly aligned as its declaration allows.
#pragma once

#include "domains/tensor/tensor.h"

namespace assay {

class GuardedTensor {
 public:
  /// The elements start as poison too.
  GuardedTensor(Type type, const Extents& shape, const Extents& strides, int64_t alignment);

  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  /// Whether all but the elements is still poison.
  [[nodiscard]] bool is_intact() const;

 private:
  Tensor tensor_;
  Tensor whole_;  ///< Elements, gaps and guards, as one row.
};

/// A NaN in every float type, and an unlikely integer.
uint64_t poison_bits(Type type);

void poison(const Tensor& tensor);

}  // namespace assay
