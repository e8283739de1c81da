// The 128 opaque bytes that describe a tensor to the instructions that copy boxes of it.
// The layout is ours. All zeros, with each field then replaced, must make a valid map.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace assay::emulator {

inline constexpr uint32_t tensor_map_bytes = 128;
inline constexpr uint32_t tensor_map_alignment = 64;
inline constexpr int most_tensor_axes = 5;

/// Numbered as tensormap.replace has them.
enum class MapElement : uint8_t {
  u8,
  u16,
  u32,
  s32,
  u64,
  s64,
  f16,
  float32,
  float32_flushed,
  float64,
  bf16,
  tf32,
  tf32_flushed,
  packed_4,  ///< Two to a byte, in shared memory too.
  padded_4,  ///< Sixteen take 8 bytes of the tensor, and 16 of shared memory.
  padded_6,  ///< Sixteen take 12 bytes of the tensor, and 16 of shared memory.
};

/// Permutes the atoms of each 128 bytes of shared memory, by the address of those.
struct SwizzleMode {
  uint32_t span = 16;  ///< The bytes within which atoms change places.
  uint32_t atom = 16;
  uint32_t first_line = 0;

  [[nodiscard]] uint32_t operator()(uint32_t offset) const {
    return offset ^ ((offset / 128 - first_line) & (span / atom - 1)) * atom;
  }
};

struct TensorMap {
  enum class Mode : uint8_t { tiles, columns, wide_columns };
  enum class Atomicity : uint8_t { of_16, of_32, of_32_flipped, of_64 };
  static constexpr uint32_t signature = 0x7a5e11a9;

  uint64_t address = 0;
  uint64_t unused = 0;  ///< CUTLASS and Triton clear a bit here, for a fault in some drivers.
  std::array<uint64_t, most_tensor_axes - 1> strides{};  ///< In bytes, from the second axis on.
  std::array<uint32_t, most_tensor_axes> sizes{};
  uint32_t mark = 0;                             ///< `signature`, once it has an address.
  std::array<uint16_t, most_tensor_axes> box{};  ///< With columns: the channels and the pixels.
  std::array<int16_t, most_tensor_axes - 2> lower{};
  std::array<int16_t, most_tensor_axes - 2> upper{};
  std::array<uint8_t, most_tensor_axes> steps{};
  uint8_t last_axis = 0;
  MapElement element = MapElement::u8;
  uint8_t interleave = 0;
  uint8_t swizzle_mode = 0;  ///< None, or over 32, 64, 128 or 96 bytes.
  Atomicity atomicity = Atomicity::of_16;
  uint8_t fills_with_nan = 0;
  Mode mode = Mode::tiles;

  /// In the tensor.
  [[nodiscard]] uint32_t element_bits() const;
  [[nodiscard]] bool is_padded() const { return element >= MapElement::padded_4; }
  /// Of the box's first axis, in shared memory.
  [[nodiscard]] uint32_t row_bytes() const {
    return is_padded() ? box[0] : box[0] * element_bits() / 8;
  }
  [[nodiscard]] SwizzleMode swizzle() const;
  /// The first rule that it breaks.
  [[nodiscard]] std::optional<std::string> objection() const;
};

static_assert(sizeof(TensorMap) <= tensor_map_bytes);

}  // namespace assay::emulator
