#include "validation/cases/guarded.h"

namespace assay {

uint64_t poison_bits(Type type) {
  constexpr uint64_t pattern = 0xffffa5c3'ffa5'ffa5;
  return byte_size(type) == 8 ? pattern : pattern & ((uint64_t{1} << (8 * byte_size(type))) - 1);
}

void poison(const Tensor& tensor) {
  const uint64_t bits = poison_bits(tensor.type);
  const int64_t count = tensor.count();
  if (tensor.is_dense() && count > 0) {
    // Doubling what is filled makes this a few large copies.
    tensor.set_bits(0, bits);
    const size_t size = tensor.bytes().size();
    for (auto filled = static_cast<size_t>(byte_size(tensor.type)); filled < size; filled *= 2) {
      std::memcpy(tensor.data + filled, tensor.data, std::min(filled, size - filled));
    }
    return;
  }
  Cursor cursor(tensor.shape, tensor.strides);
  for (int64_t i = 0; i < count; ++i, cursor.advance()) tensor.set_bits(cursor.offset(), bits);
}

GuardedTensor::GuardedTensor(Type type, const Extents& shape, const Extents& strides,
                             int64_t alignment) {
  const int64_t size = byte_size(type);
  const MemorySpan span = footprint(shape, strides);
  // The first element sits at an odd multiple of the alignment.
  const int64_t step = std::max(alignment / size, int64_t{1});
  const int64_t guard = 4096 / size;
  const int64_t origin = (guard - span.first + 2 * step - 1) / (2 * step) * (2 * step) + step;
  whole_ = allocate(type, {origin + span.last + guard});
  poison(whole_);
  tensor_ = {type, shape, strides, whole_.data + origin * size, whole_.owner};
}

bool GuardedTensor::is_intact() const {
  const int64_t origin = (tensor_.data - whole_.data) / byte_size(tensor_.type);
  const auto is_poison = [](const Tensor& row, int64_t first, int64_t last) {
    while (first < last && row.bits(first) == poison_bits(row.type)) ++first;
    return first == last;
  };
  if (tensor_.is_dense()) {
    return is_poison(whole_, 0, origin) &&
           is_poison(whole_, origin + tensor_.count(), whole_.shape[0]);
  }
  const Tensor copy = dense_copy(whole_);
  poison({tensor_.type, tensor_.shape, tensor_.strides, copy.data + (tensor_.data - whole_.data)});
  return is_poison(copy, 0, copy.shape[0]);
}

}  // namespace assay
