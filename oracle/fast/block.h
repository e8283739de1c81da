// The interval evaluator works on boxes of a tensor at a time, so that its memory stays small.
// A Block gives the estimates within a box, by their indices in the whole tensor.
#pragma once

#include <functional>
#include <memory>

#include "oracle/fast/primitives.h"

namespace assay::oracle {

struct Box {
  Extents first;
  Extents extent;

  static Box whole(const Extents& shape) { return {Extents(shape.size(), 0), shape}; }
  [[nodiscard]] int64_t count() const { return element_count(extent); }
  [[nodiscard]] Box with_axis(size_t axis, int64_t from, int64_t length) const {
    Box box = *this;
    box.first[axis] = from;
    box.extent[axis] = length;
    return box;
  }
  bool operator==(const Box&) const = default;
};

template <class Real>
struct EstimateBlock {
  const Tensor* leaf = nullptr;  ///< Its elements are read in place. Otherwise there are `values`.
  bool flushes = false;          ///< A kernel may read the leaf's subnormals as zeros.
  std::shared_ptr<Estimate<Real>[]> values;  // NOLINT(modernize-avoid-c-arrays)
  Extents strides;
  int64_t origin = 0;  ///< The offset that the index (0, ..., 0) would have.
  /// In place of `values`, for a line too long to hold. It is quick at neighbouring offsets.
  std::function<Estimate<Real>(int64_t offset)> on_demand;

  /// With room for a box, in row-major order.
  static EstimateBlock over(const Box& box) {
    EstimateBlock block;
    // Large pages spare a large block most of its page faults.
    constexpr int64_t many = 1 << 14;
    if (box.count() < many) {
      block.values.reset(new Estimate<Real>[static_cast<size_t>(box.count())]);
    } else {
      const auto bytes = allocate_bytes(box.count() * int64_t{sizeof(Estimate<Real>)});
      block.values = {bytes, reinterpret_cast<Estimate<Real>*>(bytes.get())};
    }
    block.strides = dense_strides(box.extent);
    block.origin = -offset_at(box.first, block.strides);
    return block;
  }

  [[nodiscard]] Real leaf_value(int64_t offset) const {
    const Real value = value_at<Real>(*leaf, offset);
    return is_float(leaf->type) ? value : checked_integer(value);
  }

  [[nodiscard, gnu::always_inline]] Estimate<Real> operator[](int64_t offset) const {
    if (leaf == nullptr) return values ? values[offset] : on_demand(offset);
    Estimate<Real> element = Estimate<Real>::of(leaf_value(offset));
    if (flushes &&
        element.exact.magnitude() < std::ldexp(1.0, format_of(leaf->type).min_exponent)) {
      element.admitted = hull(element.admitted, Interval<Real>::of(0));
    }
    return element;
  }
};

/// The offsets of a box's elements in a block, in row-major order.
class Walk {
 public:
  Walk(const Box& box, const Extents& strides, int64_t origin = 0)
      : cursor_(box.extent, strides), start_(origin + offset_at(box.first, strides)) {}
  template <class Real>
  Walk(const Box& box, const EstimateBlock<Real>& block) : Walk(box, block.strides, block.origin) {}

  int64_t next() {
    const int64_t offset = start_ + cursor_.offset();
    cursor_.advance();
    return offset;
  }

 private:
  Cursor cursor_;
  int64_t start_;
};

}  // namespace assay::oracle
