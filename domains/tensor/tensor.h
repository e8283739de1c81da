// A strided view of memory with an element type, and ways to walk and copy one.
// Elements are only bit patterns here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "domains/tensor/size.h"
#include "domains/tensor/type.h"

namespace assay {

inline constexpr size_t most_axes = 8;

/// The offsets [first, last) between which a layout's elements lie.
struct MemorySpan {
  int64_t first = 0;
  int64_t last = 0;
};

struct Tensor {
  Type type = Type::f32;
  Extents shape;
  Extents strides;            ///< In elements. They may be zero or negative.
  std::byte* data = nullptr;  ///< The element whose indices are all zero.
  std::shared_ptr<void> owner;

  [[nodiscard]] int64_t count() const;
  [[nodiscard]] bool has_layout(const Extents& wanted) const;
  [[nodiscard]] bool is_dense() const;
  /// Its footprint, in bytes.
  [[nodiscard]] MemorySpan byte_span() const;
  /// For a dense tensor.
  [[nodiscard]] std::string_view bytes() const;

  /// The offset of the element at this position in row-major order.
  [[nodiscard]] int64_t offset_of(int64_t position) const;

  [[nodiscard]] uint64_t bits(int64_t offset) const {
    switch (byte_size(type)) {
      case 1: return read<uint8_t>(offset);
      case 2: return read<uint16_t>(offset);
      case 4: return read<uint32_t>(offset);
      default: return read<uint64_t>(offset);
    }
  }

  void set_bits(int64_t offset, uint64_t bits) const {
    switch (byte_size(type)) {
      case 1: return write(offset, static_cast<uint8_t>(bits));
      case 2: return write(offset, static_cast<uint16_t>(bits));
      case 4: return write(offset, static_cast<uint32_t>(bits));
      default: return write(offset, bits);
    }
  }

  template <class Element>
  [[nodiscard]] Element read(int64_t offset) const {
    Element element;
    std::memcpy(&element, data + offset * int64_t{sizeof element}, sizeof element);
    return element;
  }

  template <class Element>
  void write(int64_t offset, Element element) const {
    std::memcpy(data + offset * int64_t{sizeof element}, &element, sizeof element);
  }
};

MemorySpan footprint(const Extents& shape, const Extents& strides);
int64_t element_count(const Extents& shape);
Extents dense_strides(const Extents& shape);
Extents indices_of(int64_t position, const Extents& shape);
int64_t offset_at(const Extents& indices, const Extents& strides);
std::string extents_text(const Extents& extents);

/// False only if no two elements share an address. Interleaved axes count as overlapping.
bool may_overlap(const Extents& shape, const Extents& strides);

/// Uninitialised memory at a multiple of 4096. More than the machine has is an Error.
std::shared_ptr<std::byte> allocate_bytes(int64_t count);

Tensor allocate(Type type, const Extents& shape);
Tensor allocate(Type type, const Extents& shape, const Extents& strides);

/// Between tensors of one type and shape.
void copy_elements(const Tensor& from, const Tensor& to);
Tensor dense_copy(const Tensor& tensor);
bool same_bits(const Tensor& left, const Tensor& right);
/// Of all the memory from its first element to its last. It shows an accident, and no more.
size_t checksum(const Tensor& tensor);

/// A complex tensor as reals, with a last axis of 2, and back. Both are views of the same memory.
/// Most of the functions above take only the real view.
Tensor as_pairs(Tensor complex);
Tensor as_complex(Tensor pairs);

/// Walks a layout in row-major order, from any position.
class Cursor {
 public:
  Cursor(const Extents& shape, const Extents& strides, int64_t position = 0);

  [[nodiscard]] int64_t offset() const { return offset_; }

  void advance() {
    for (size_t axis = rank_; axis-- > 0;) {
      Axis& walked = axes_[axis];
      offset_ += walked.stride;
      if (++walked.index < walked.extent) return;
      offset_ -= walked.stride * walked.extent;
      walked.index = 0;
    }
  }

 private:
  struct Axis {
    int64_t extent, stride, index;
  };
  // Definitions may add an axis or two to what users declare.
  std::array<Axis, most_axes + 2> axes_{};
  size_t rank_;
  int64_t offset_ = 0;
};

}  // namespace assay
