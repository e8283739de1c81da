#include "domains/tensor/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace assay {
namespace {

constexpr int64_t most_elements = int64_t{1} << 48;

int64_t within_limit(WideInt elements, const Extents& shape) {
  if (elements > most_elements || elements < -most_elements) {
    fail("a tensor of shape {} spans more than the limit of 2^48 elements", extents_text(shape));
  }
  return static_cast<int64_t>(elements);
}

}  // namespace

int64_t element_count(const Extents& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) {
    count = within_limit(WideInt{count} * std::max<int64_t>(extent, 1), shape);
  }
  return contains(shape, 0) ? 0 : count;
}

Extents dense_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = within_limit(WideInt{strides[axis - 1]} * shape[axis - 1], shape);
  }
  return strides;
}

Extents indices_of(int64_t position, const Extents& shape) {
  Extents indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0 && position != 0;) {
    indices[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return indices;
}

int64_t offset_at(const Extents& indices, const Extents& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < indices.size(); ++axis) offset += indices[axis] * strides[axis];
  return offset;
}

std::string extents_text(const Extents& extents) {
  return '[' + join(extents, ", ", [](int64_t extent) { return std::to_string(extent); }) + ']';
}

MemorySpan footprint(const Extents& shape, const Extents& strides) {
  if (element_count(shape) == 0) return {};
  MemorySpan span{0, 1};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t& end = strides[axis] < 0 ? span.first : span.last;
    end = within_limit(end + WideInt{strides[axis]} * (shape[axis] - 1), shape);
  }
  return span;
}

bool may_overlap(const Extents& shape, const Extents& strides) {
  if (element_count(shape) == 0) return false;
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1) axes.emplace_back(std::abs(strides[axis]), shape[axis]);
  }
  std::sort(axes.begin(), axes.end());
  WideInt reach = 0;
  for (const auto& [stride, extent] : axes) {
    if (stride <= reach) return true;
    reach += WideInt{stride} * (extent - 1);
  }
  return false;
}

int64_t Tensor::count() const { return element_count(shape); }

bool Tensor::has_layout(const Extents& wanted) const {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != wanted[axis]) return count() == 0;
  }
  return true;
}

bool Tensor::is_dense() const { return has_layout(dense_strides(shape)); }

MemorySpan Tensor::byte_span() const {
  const MemorySpan span = footprint(shape, strides);
  return {span.first * byte_size(type), span.last * byte_size(type)};
}

std::string_view Tensor::bytes() const {
  ensure(is_dense(), "only a dense tensor is a run of bytes");
  return {reinterpret_cast<const char*>(data), static_cast<size_t>(count() * byte_size(type))};
}

int64_t Tensor::offset_of(int64_t position) const {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0 && position != 0; position /= shape[axis])
    offset += position % shape[axis] * strides[axis];
  return offset;
}

std::shared_ptr<std::byte> allocate_bytes(int64_t count) {
  constexpr int64_t huge_page = int64_t{2} << 20;
  static const int64_t installed = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  const bool large = count >= huge_page;
  const auto size = static_cast<size_t>(std::max<int64_t>(count, 1));
  void* memory = nullptr;
  if (count > installed || ::posix_memalign(&memory, large ? huge_page : 4096, size) != 0) {
    fail("cannot allocate {} MiB for a tensor: this machine has {} MiB", count >> 20,
         installed >> 20);
  }
  if (large) ::madvise(memory, size, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [](std::byte* block) { std::free(block); }};
}

size_t checksum(const Tensor& tensor) {
  const MemorySpan span = tensor.byte_span();
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(tensor.data) + span.first,
                                        static_cast<size_t>(span.last - span.first)});
}

Tensor allocate(Type type, const Extents& shape) {
  return allocate(type, shape, dense_strides(shape));
}

Tensor allocate(Type type, const Extents& shape, const Extents& strides) {
  const MemorySpan span = footprint(shape, strides);
  const auto memory = allocate_bytes((span.last - span.first) * byte_size(type));
  return {type, shape, strides, memory.get() - span.first * byte_size(type), memory};
}

void copy_elements(const Tensor& from, const Tensor& to) {
  ensure(from.type == to.type && from.shape == to.shape, "a copy keeps type and shape");
  if (is_complex(from.type)) return copy_elements(as_pairs(from), as_pairs(to));
  const int64_t count = from.count();
  if (count == 0) return;
  if (from.is_dense() && to.is_dense()) {
    std::memmove(to.data, from.data, from.bytes().size());
    return;
  }
  // Contiguous rows are copied whole.
  const bool by_rows = from.strides.back() == 1 && to.strides.back() == 1;
  Extents starts = from.shape;
  const int64_t run = by_rows ? std::exchange(starts.back(), 1) : 1;
  const int64_t size = byte_size(from.type);
  Cursor source(starts, from.strides);
  Cursor target(starts, to.strides);
  for (int64_t i = 0; i < count; i += run, source.advance(), target.advance()) {
    by_rows
        ? void(std::memmove(to.data + target.offset() * size, from.data + source.offset() * size,
                            static_cast<size_t>(run * size)))
        : to.set_bits(target.offset(), from.bits(source.offset()));
  }
}

Tensor dense_copy(const Tensor& tensor) {
  Tensor copy = allocate(tensor.type, tensor.shape);
  copy_elements(tensor, copy);
  return copy;
}

bool same_bits(const Tensor& left, const Tensor& right) {
  if (left.type != right.type || left.shape != right.shape) return false;
  if (left.is_dense() && right.is_dense()) return left.bytes() == right.bytes();
  Cursor one(left.shape, left.strides);
  Cursor other(right.shape, right.strides);
  for (int64_t left_over = left.count(); left_over > 0; --left_over) {
    if (left.bits(one.offset()) != right.bits(other.offset())) return false;
    one.advance();
    other.advance();
  }
  return true;
}

Tensor as_pairs(Tensor complex) {
  complex.type = part_type(complex.type);
  for (int64_t& stride : complex.strides) stride *= 2;
  complex.shape.push_back(2);
  complex.strides.push_back(1);
  return complex;
}

Tensor as_complex(Tensor pairs) {
  ensure(pairs.shape.back() == 2 && (pairs.strides.back() == 1 || pairs.count() == 0),
         "a number's parts are neighbours");
  pairs.type = complex_type(pairs.type);
  pairs.shape.pop_back();
  pairs.strides.pop_back();
  for (int64_t& stride : pairs.strides) stride /= 2;
  return pairs;
}

Cursor::Cursor(const Extents& shape, const Extents& strides, int64_t position)
    : rank_(shape.size()) {
  ensure(rank_ <= axes_.size(), "ranks are limited");
  for (size_t axis = rank_; axis-- > 0;) {
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    axes_[axis] = {extent, extent > 1 ? strides[axis] : 0, position % extent};
    offset_ += axes_[axis].index * axes_[axis].stride;
    position /= extent;
  }
}

}  // namespace assay
