#include "formats/mapped.h"

#include <bit>

#include "support/error.h"

namespace assay {

static_assert(std::endian::native == std::endian::little, "the readers assume little-endian");

Tensor mapped_tensor(const MappedFile& file, std::string_view bytes, Type type,
                     const Extents& shape) {
  if (shape.size() > most_axes)
    fail("{} axes are more than the limit of {}", shape.size(), most_axes);
  const int64_t needed = element_count(shape) * byte_size(type);
  if (static_cast<int64_t>(bytes.size()) != needed) {
    fail("{}{} takes {} bytes, but there are {}", name_of(type), extents_text(shape), needed,
         bytes.size());
  }
  // The mapping is read-only, and nothing writes to a tensor that it was given.
  auto* data = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
  Tensor tensor{type, shape, dense_strides(shape), data, file.owner};
  if (reinterpret_cast<uintptr_t>(data) % byte_size(type) == 0) return tensor;
  // A piece at a time, so that memory never holds a model's weights twice.
  constexpr size_t piece_bytes = 1 << 20;
  Tensor copy = allocate(type, shape);
  for (size_t at = 0; at < bytes.size(); at += piece_bytes) {
    const std::string_view piece = bytes.substr(at, piece_bytes);
    std::memcpy(copy.data + at, piece.data(), piece.size());
    file.release(piece);
  }
  return copy;
}

}  // namespace assay
