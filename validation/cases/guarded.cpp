#include "validation/cases/guarded.h"

#include <malloc.h>

namespace assay {

void fill_with_bits(const Tensor& tensor, uint64_t bits) {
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

Tensor Guards::poisoned(const Port& port, Poison poison) {
  constexpr int64_t guard_bytes = 4096;
  const int64_t size = byte_size(port.type);
  const MemorySpan span = port.span();
  // The first element sits at an odd multiple of the alignment.
  const int64_t step = std::max(port.alignment / size, int64_t{1});
  const int64_t guard = guard_bytes / size;
  const int64_t origin = (guard - span.first + 2 * step - 1) / (2 * step) * (2 * step) + step;
  // So large a block is not taken from the heap, whose free pages would then add to the peak.
  if ((span.last - span.first) * size >= 32 << 20) malloc_trim(0);
  const Tensor whole = allocate(port.type, {origin + span.last + guard});
  fill_with_bits(whole, port.poison_bits(poison));
  guarded_.push_back(
      {port.name,
       {port.type, port.shape, port.strides, whole.data + origin * size, whole.owner},
       whole,
       port.poison_bits(poison)});
  return guarded_.back().tensor;
}

std::optional<std::string> Guards::damaged() const {
  const auto found = std::ranges::find(guarded_, false, &Guarded::is_intact);
  return found == guarded_.end() ? std::nullopt : std::optional(found->name);
}

bool Guards::Guarded::is_intact() const {
  const int64_t origin = (tensor.data - whole.data) / byte_size(tensor.type);
  const auto is_poison = [this](const Tensor& row, int64_t first, int64_t last) {
    // The first element is poison, and each of the others is like the one before it.
    const int64_t size = byte_size(row.type);
    const std::byte* const start = row.data + first * size;
    return first == last ||
           (row.bits(first) == poison &&
            std::memcmp(start, start + size, static_cast<size_t>((last - first - 1) * size)) == 0);
  };
  if (tensor.is_dense())
    return is_poison(whole, 0, origin) && is_poison(whole, origin + tensor.count(), whole.shape[0]);
  const Tensor copy = dense_copy(whole);
  fill_with_bits(
      {tensor.type, tensor.shape, tensor.strides, copy.data + (tensor.data - whole.data)}, poison);
  return is_poison(copy, 0, copy.shape[0]);
}

}  // namespace assay
