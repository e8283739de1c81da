#include "formats/tensors/mapped.h"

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
  Tensor tensor = allocate(type, shape);
  file.copy(bytes, tensor.data);
  return tensor;
}

}  // namespace assay
