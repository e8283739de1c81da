#include "emulator/tensor_map.h"

#include <fmt/core.h>

namespace assay::emulator {
namespace {

constexpr uint32_t longest_box = 256;
constexpr uint32_t most_pixels = 1024;
constexpr uint32_t longest_step = 8;

std::optional<std::string> objection_to_axes(const TensorMap& map, uint64_t alignment) {
  for (int axis = 0; axis <= map.last_axis; ++axis) {
    if (map.sizes[axis] == 0) return fmt::format("axis {} has no elements", axis);
    if (axis > 0 && (map.strides[axis - 1] % alignment != 0 || map.strides[axis - 1] >> 40 != 0)) {
      return fmt::format(
          "the stride of axis {} is {} bytes, but must be a multiple of {} below 2^40", axis,
          map.strides[axis - 1], alignment);
    }
    if (map.steps[axis] - 1U >= longest_step)
      return fmt::format("the element stride of axis {} must be from 1 to {}", axis, longest_step);
    const bool has_tiles = map.mode == TensorMap::Mode::tiles;
    const uint32_t most = has_tiles || axis == 0 ? longest_box : most_pixels;
    if ((has_tiles || axis < 2) && map.box[axis] - 1U >= most)
      return fmt::format("axis {} of the box must have from 1 to {} elements", axis, most);
  }
  return std::nullopt;
}

}  // namespace

uint32_t TensorMap::element_bits() const {
  constexpr std::array<uint32_t, 16> bits = {8,  16, 32, 32, 64, 64, 16, 32,
                                             32, 64, 16, 32, 32, 4,  4,  6};
  return bits[static_cast<size_t>(element) % bits.size()];
}

SwizzleMode TensorMap::swizzle() const {
  const uint32_t atom = atomicity == Atomicity::of_16   ? 16
                        : atomicity == Atomicity::of_64 ? 64
                                                        : 32;
  return {16U << swizzle_mode % 4, swizzle_mode == 3 ? atom : 16};
}

std::optional<std::string> TensorMap::objection() const {
  if (mark != signature) return "it was never encoded";
  if (last_axis >= most_tensor_axes) return "it must have from 1 to 5 axes";
  if ((interleave != 0 || mode != Mode::tiles) && last_axis < 2)
    return "an interleaved or im2col tensor must have at least 3 axes";
  const uint64_t alignment = is_padded() || interleave == 2 ? 32 : 16;
  if (address % alignment != 0)
    return fmt::format("its address is {} past a multiple of {}", address % alignment, alignment);
  if (auto cause = objection_to_axes(*this, alignment)) return cause;
  if (is_padded() && (box[0] != 128 || sizes[0] % 128 != 0))
    return "with padded elements, the box must have 128 along axis 0, and the tensor a multiple";
  if (interleave == 0 && box[0] * element_bits() % 128 != 0)
    return fmt::format("a row of the box has {} bytes, which is no multiple of 16", row_bytes());
  if (interleave == 0 && swizzle_mode % 4 != 0 && row_bytes() > swizzle().span) {
    return fmt::format("a row of the box has {} bytes, which is more than its swizzle's {}",
                       row_bytes(), swizzle().span);
  }
  if (fills_with_nan != 0 && (element < MapElement::f16 || element >= MapElement::packed_4))
    return "only floats can be filled with NaN";
  return std::nullopt;
}

}  // namespace assay::emulator
